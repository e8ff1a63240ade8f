"""Brings what an earlier release stored up to today's format. All that is read passes here."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from lzero_ma.config.schema import RETIRED
from lzero_ma.errors import InputError

FORMAT_VERSION = 2


def upgrade_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """For config.json or a policy file's metadata. `format_version` stays as it was written."""
    upgraded = dict(header)
    if _version_of(header) == 1:
        upgraded["given"] = _given_in_format_1(header["options"])
        upgraded["spec"] = header["spec"] | {"max_last_channels": 4}
        upgraded["spec"] |= {"state_is_privileged": False, "common_reward": False}
    options = upgraded["options"]
    return upgraded | {"options": {key: options[key] for key in options if key not in RETIRED}}


def upgrade_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    if _version_of({"format_version": 1} | state) == 1:
        state = state | {"acting_weights": None, "by_agent": {}, "info": {}}
        state["matchmaker"] = state.get("coach")
    return state


def last_weights(state: dict[str, Any]) -> Any:
    """Format 1 kept its last policy only in its checkpoint."""
    if "members" in state:
        return state["members"][state["leader"]]["weights"]
    return state["learner"]["policy"]


def released_script(name: str | None, version: int) -> dict[str, Any] | None:
    """The options that one of our own config scripts had in the release of an earlier format."""
    return _format_1()["scripts"].get(name) if version == 1 else None


def as_given_then(given: Mapping[str, Any], version: int) -> dict[str, Any]:
    """What a command's options were under an earlier format, as far as that can be told."""
    if version != 1 or given.get("preset") != "published":
        return dict(given)
    # It read a LightZero script's task otherwise, and a run stays with the task that it began on.
    read_otherwise = ("env.kwargs", "env.action_bins", "env.max_episode_steps")
    then = {key: value for key, value in given.items() if key not in read_otherwise}
    return then | {"env.env_id": given["env.env_id"].removeprefix("lightzero:")}


def _version_of(header: Mapping[str, Any]) -> int:
    if (version := header["format_version"]) > FORMAT_VERSION:
        raise InputError(f"its format, {version}, needs a newer lzero-ma")
    return int(version)


@cache
def _format_1() -> dict[str, Any]:
    """That release's defaults, presets and config scripts."""
    return dict(json.loads(Path(__file__).with_name("format_1.json").read_text("utf-8")))


def _given_in_format_1(options: Mapping[str, Any]) -> dict[str, Any]:
    """It did not record the command, but an option off its default must have been given."""
    known = _format_1()
    defaults = known["defaults"] | (known["ppo"] if options["policy.type"].endswith("ppo") else {})
    defaults |= known["presets"][options["preset"]]
    del defaults["policy.discount_warmup_env_steps"]  # it followed from other options
    given = {key: options[key] for key in defaults if options[key] != defaults[key]}
    return as_given_then(given, 1)
