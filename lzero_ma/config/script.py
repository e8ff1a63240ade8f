"""Config scripts: Python files that define `main_config` and `create_config`."""

import logging
import runpy
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lzero_ma.config.lightzero import PROPOSAL_ENV, PROPOSAL_POLICY, RENAMED, translate
from lzero_ma.config.option import brief
from lzero_ma.config.policy import PLANNER_TYPE
from lzero_ma.config.resolve import flatten
from lzero_ma.config.schema import OPTIONS
from lzero_ma.errors import InputError, nearest

log = logging.getLogger("lzero_ma")
_PARTS = ("env", "policy", "env_manager", "collector", "evaluator", "learner", "replay_buffer")
# LightZero's wrappers of Gymnasium tasks, which we run directly.
_GYMNASIUM_WRAPPERS = ("zoo.box2d.", "zoo.classic_control.", "zoo.mujoco.")


@dataclass(frozen=True)
class Script:
    options: dict[str, Any]
    env: Any = None  # a factory, where the options do not name the environment
    run_dir: str | None = None
    shipped_name: str | None = None  # if it is one of ours, whose options change between releases
    hides_budget: bool = False  # LightZero's, with no global that gives its max_env_step


def load_script(path: Path) -> Script:
    if not path.is_file():
        raise InputError(f"there is no config script {path}")
    # As under `python script.py`, it can import the modules beside it.
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        defined = runpy.run_path(str(path))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    if "main_config" not in defined:
        raise InputError(f"{path} must define main_config")
    create_config = defined.get("create_config", {})
    script = read_configs(defined["main_config"], create_config, path)
    if not _is_lightzeros(create_config) or "max_env_step" in script.options:
        return script
    if "max_env_step" not in defined:
        return replace(script, hides_budget=True)
    return replace(script, options=script.options | {"max_env_step": defined["max_env_step"]})


def read_configs(
    main_config: Any, create_config: Any, path: Path | None = None, lightzero: bool = False
) -> Script:
    """They are read as LightZero's if `lightzero`, or if they import LightZero's policy."""
    main = _dict("main_config", main_config)
    parts = {
        name: _dict(f"create_config.{name}", part)
        for name, part in _dict("create_config", create_config).items()
    }
    for name, part in parts.items():
        if name not in _PARTS:
            closest = nearest(str(name), _PARTS)
            raise InputError(f"unknown part create_config.{name}; did you mean {closest!r}?")
        if unknown := part.keys() - {"type", "import_names"} if name in _PARTS[:2] else None:
            raise InputError(f"create_config.{name} takes type and import_names, not {unknown}")
    if idle := [f"create_config.{name}" for name in parts if name not in _PARTS[:2]]:
        log.warning("no effect here, as there is one trainer: %s", ", ".join(idle))
    env, policy = parts.get("env", {}), parts.get("policy", {})

    run_dir = main.pop("exp_name", None)
    if not isinstance(run_dir, str | Path | None):
        raise InputError(f"exp_name must be the path of the run's folder, not {brief(run_dir)}")
    settings = main["env"] = _dict("main_config.env", main.get("env", {}))
    factory = settings.pop("env_id") if callable(settings.get("env_id")) else None
    env_type = str(env.get("type", ""))
    if env_type != PROPOSAL_ENV and _is_ding_env(
        env, named=bool(factory or settings.keys() & {"env_id", "env_name"})
    ):
        del main["env"]
        main |= _ding_options(env, settings)
        env_type = "ding"
    options = translate(main, env_type) if lightzero or _is_lightzeros(parts) else flatten(main)
    wanted = PLANNER_TYPE if policy.get("type") == PROPOSAL_POLICY else policy.get("type")
    if wanted and options.setdefault("policy.type", wanted) != wanted:
        raise InputError("main_config and create_config give different policy types")
    package = Path(__file__).parents[1]
    ours = path and any(
        path.resolve().is_relative_to((package / name).resolve()) for name in ("zoo", "configs")
    )
    shipped = path.stem if path and ours else None
    return Script(options, factory, None if run_dir is None else str(run_dir), shipped)


def _is_lightzeros(create_config: Mapping[str, Any]) -> bool:
    modules = _import_names(create_config.get("policy", {}))
    proposal = create_config.get("env", {}).get("type") == PROPOSAL_ENV
    return proposal or any(name.startswith("lzero.") for name in modules)


def _dict(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{name} must be a dict, not {brief(value)}")
    return dict(value)


def _import_names(part: dict[str, Any]) -> list[str]:
    names = part.get("import_names", [])
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise InputError(f"import_names must be a list of modules, not {brief(names)}")
    return list(names)


def _is_ding_env(env: dict[str, Any], named: bool) -> bool:
    if "type" not in env:
        return False
    if modules := _import_names(env):
        return not all(module.startswith(_GYMNASIUM_WRAPPERS) for module in modules)
    registry = getattr(sys.modules.get("ding.utils"), "ENV_REGISTRY", ())
    if env["type"] in registry or not named:
        return True
    log.warning("no effect here, as env.env_id names the environment: create_config.env.type")
    return False


def _ding_options(env: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """As in DI-engine, the environment's class is given the whole of `main_config.env`."""
    keys = {RENAMED.get(f"env.{name}", f"env.{name}"): value for name, value in settings.items()}
    kwargs = {**settings, "import_names": _import_names(env)}
    ours = {key: value for key, value in keys.items() if key in OPTIONS}
    return ours | {"env.env_id": f"ding:{env['type']}", "env.kwargs": kwargs}
