"""Brings what an earlier release stored up to today's format. All that is read passes here."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.config.schema import RETIRED
from lzero_ma.errors import InputError

FORMAT_VERSION = 2


def upgrade_header(header: Mapping[str, Any]) -> dict[str, Any]:
    """For config.json or a policy file's metadata. `format_version` stays as it was written."""
    upgraded = dict(header)
    if _version_of(header) == 1:
        upgraded["given"] = _given_in_format_1(header["options"])
        upgraded["options"] = _options_of_format_1(header["options"])
        upgraded["spec"] = header["spec"] | {"max_last_channels": 4}
        upgraded["spec"] |= {"state_is_privileged": False, "common_reward": False}
    options = upgraded["options"]
    return upgraded | {"options": {key: options[key] for key in options if key not in RETIRED}}


def upgrade_checkpoint(state: dict[str, Any]) -> dict[str, Any]:
    if _version_of({"format_version": 1} | state) == 1:
        state = state | {"acting_weights": None, "by_agent": {}, "info": {}}
        state["matchmaker"] = state.get("coach")
        return dict(_state_of_format_1(state))
    return state


def upgrade_weights(weights: dict[str, np.ndarray], version: int) -> dict[str, np.ndarray]:
    if version != 1:
        return weights
    upgraded = {name: array for name, array in weights.items() if not name.endswith(".env_steps")}
    for name, array in weights.items():
        if (
            found := re.fullmatch(r"(networks\.\d+)\.value\.(.+)", name)
        ) and f"{found[1]}.value_noise" in weights:
            upgraded[f"{found[1]}.twin.{found[2]}"] = array.copy()
        owner = name.removesuffix(".scale")
        if f"{owner}.variance" in weights and not owner.endswith(".returns"):
            # A reading that never moved was magnified a million times; now it is muted.
            magnified = array * np.maximum(1, abs(weights[f"{owner}.mean"])) > 0.99e6
            still = weights[f"{owner}.variance"] * array.astype(float) ** 2 < 0.99
            upgraded[name] = np.where(magnified & still, 0, array)
    return upgraded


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


def _options_of_format_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """With what its retired options said, where today's can say it."""
    new = dict(old)
    new["population.mutate"] = [key for key in old["population.mutate"] if key not in RETIRED]
    if count := old["curriculum.stages"]:
        new["curriculum.tasks"] = {
            name: _steps(values, count) if isinstance(values, dict) else values
            for name, values in old["curriculum.tasks"].items()
        }
    if old["policy.type"].endswith("ppo"):
        del new["policy.use_priority"], new["policy.td_steps"]  # the planner's; they may be None
        return new | {"policy.policy_entropy_weight": old["policy.ppo.entropy_weight"]}
    if old["policy.discount_warmup_env_steps"] and old["policy.discount_factor"] == 0.997:
        new["policy.discount_factor"] = None
    if old["policy.value_target"] == "mixed":
        new["policy.td_steps"] = 0
    if old["policy.random_action_share"]:
        new["policy.random_env_steps"] = max(1, old["policy.random_env_steps"])
    return new | {"policy.planning": "independent"}


def _steps(bounds: dict[str, Any], count: int) -> list[Any]:
    values = np.linspace(bounds["low"], bounds["high"], count)
    whole = all(isinstance(bound, int) for bound in bounds.values())
    return list((values.round().astype(int) if whole else values).tolist())


def _state_of_format_1(part: Any) -> Any:
    """Any part of a checkpoint; each kind is known by its keys."""
    if isinstance(part, list):
        return [_state_of_format_1(one) for one in part]
    if not isinstance(part, dict):
        return part
    if "networks.0.features.observation.count" in part:
        return upgrade_weights(part, 1)
    part = {key: _state_of_format_1(one) for key, one in part.items() if key not in RETIRED}
    # SOAP's moments lay in other bases, and the planner has gained a network. They span a hundred
    # updates, and start again.
    if "optimisers" in part and ("trained" in part or len(part["optimisers"][0]["arrays"]) > 1):
        part["optimisers"] = []
    if "trained" in part:
        part["collecting"] = part["policy"]
    if {"scale", "ready", "buffer"} <= part.keys():
        part["exploration"] = [False, 0]  # the run began without random episodes
    if {"ahead", "behind"} <= part.keys():
        part["next_move"] = np.zeros(len(part["ahead"]), np.int32)  # read by alternating planning
    if {"match", "owed"} <= part.keys():
        part["match"]["limit"] = part["match"].pop("max_steps", None)
        part["late"] = np.zeros_like(part["returns"])
    return part
