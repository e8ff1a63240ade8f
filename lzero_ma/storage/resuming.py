"""From a command to its run folder, and to the options that the run there began with."""

import itertools
import json
import logging
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from lzero_ma.config.resolve import replace, resolve, to_flat
from lzero_ma.config.schema import OPTIONS, RETIRED, Config
from lzero_ma.config.script import Script
from lzero_ma.errors import InputError
from lzero_ma.rollout.setup import Setup, binding, given_options, prepare_config
from lzero_ma.storage.migrations import as_given_then, released_script
from lzero_ma.storage.run_folder import Header, started_header
from lzero_ma.storage.stored import prepare_new

log = logging.getLogger("lzero_ma")


def prepare_run(
    script: Script, options: Mapping[str, Any], run_dir: str | os.PathLike[str] | None
) -> tuple[Setup, Path]:
    """`options` override the script's. The same command names the same folder, and so resumes."""
    given, _ = given_options(script.env, script.options, options)
    named = script.run_dir if run_dir is None else run_dir
    name, seed = given["env.env_id"], given.get("seed", Config().seed)
    if named is not None or not name.startswith("<"):
        folder = Path(f"runs/{slug(name)}_seed{seed}" if named is None else named).absolute()
        return setup_in(folder, script, options), folder
    # Lambdas, partials and closures share their names, so each environment gets its own folder.
    for folder in _numbered(slug(name), seed):
        setup, header = setup_in(folder, script, options), started_header(folder)
        if header is None or not header.other_environment(setup):
            break
    if header and header.identity is None:
        raise InputError(
            f"{folder} holds a run that did not record which {name} it trained on. To resume it, "
            "pass it as run_dir; for a new run, pass another"
        )
    return setup, folder


def setup_in(folder: Path, script: Script, options: Mapping[str, Any]) -> Setup:
    """With the options of the run in `folder` if this command began it; else with today's."""
    given, model_class = given_options(script.env, script.options, options)
    if (header := started_header(folder)) is None:
        if script.hides_budget and not given.keys() & {"max_env_step", "max_minutes"}:
            raise InputError("this script has no global max_env_step: give --max-env-step")
        return prepare_new(script.env, script.options, options)
    released = released_script(script.shipped_name, header.format_version)
    command = given_options(script.env, released, options)[0] if released else given
    if not _began(header, as_given_then(binding(command), header.format_version)):
        return prepare_new(script.env, script.options, options)
    for key in sorted(header.given.keys() & RETIRED.keys()):
        log.warning("%s is no longer an option, so the run goes on without it", key)
    today = _defaults(given) | given
    changes = {key: today[key] for key, option in OPTIONS.items() if option.free}
    setup = prepare_config(replace(header.config, changes), script.env, model_class, header.spec)
    return with_fields(setup, given=binding(given), resumes=True)


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.=-]+", "_", text).strip("_.")[:100]


def _began(header: Header, command: Mapping[str, Any]) -> bool:
    """It contradicts none of the run's options, and leaves out none that made a difference."""
    stored, command = header.written | header.given, json.loads(json.dumps(command))
    defaults = json.loads(json.dumps(_defaults(command)))
    left_out = {key: value for key, value in header.given.items() if key not in command}
    return all(
        (value is None and key not in header.given) or stored.get(key, value) == value
        for key, value in command.items()
    ) and all(defaults.get(key, value) == value for key, value in left_out.items())


def _defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    return to_flat(resolve({key: given[key] for key in ("preset", "policy.type") if key in given}))


def _numbered(name: str, seed: int) -> Iterator[Path]:
    """The folders of this name that there are, and then new ones."""
    runs, pattern = Path("runs").absolute(), rf"{re.escape(name)}(-[0-9]+)?_seed{seed}"
    found = [path for path in sorted(runs.glob("*")) if re.fullmatch(pattern, path.name)]
    yield from sorted(found, key=lambda path: started_header(path) is None)
    for number in itertools.count(1):
        if (path := runs / f"{name}{f'-{number}' * (number > 1)}_seed{seed}") not in found:
            yield path
