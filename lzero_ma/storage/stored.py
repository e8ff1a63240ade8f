"""A stored policy, set up to play in its own environment again or to start a new run."""

import dataclasses
import importlib.machinery
import os
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lzero_ma.algorithms.base import ModelClass
from lzero_ma.algorithms.build import complete
from lzero_ma.config.option import brief
from lzero_ma.config.policy import PLANNER_TYPE
from lzero_ma.config.resolve import belongs, flatten, replace, to_flat, unmet_condition
from lzero_ma.config.schema import OPTIONS
from lzero_ma.envs.probe import examine
from lzero_ma.envs.source import ENV_PACKAGES, FAMILIES, EnvLike, find_env, import_named, name_of
from lzero_ma.errors import InputError
from lzero_ma.rollout.setup import Setup, binding, find_model_class, given_options, prepare
from lzero_ma.storage.checkpoint import Checkpoints
from lzero_ma.storage.migrations import last_weights
from lzero_ma.storage.run_folder import CONFIG_FILE
from lzero_ma.storage.snapshot import LAST_POLICY_FILE, Snapshot, policy_file

_ENV_FACTORIES = ("env", "parallel_env", "raw_env")
_SIZES = {
    f"policy.model.{name}"
    for name in ("hidden_size", "hidden_layers", "latent_state_dim", "frame_stack_num")
}
_SHAPING_KEYS = (
    *("policy.type", "policy.model.", "policy.share_parameters", "policy.teammates"),
    *("policy.ppo.lstm", "env.observe", "env.teams"),
)


def load_snapshot(
    path: str | os.PathLike[str],
    model: Any = None,
    which: str = "best",
    options: Mapping[str, Any] | None = None,
) -> Snapshot:
    if which not in ("best", "last"):
        raise InputError(f'which must be "best" or "last", not {brief(which)}')
    model_class = None if model is None else find_model_class(model)
    snapshot = (Snapshot.load if which == "best" else _last)(Path(path), model_class)
    if model is not None and not snapshot.config.policy.model.custom_class:
        raise InputError(f"{path} was trained with the built-in model, not with {name_of(model)}")
    changes = flatten({} if options is None else options)
    for key in changes:
        if key not in OPTIONS or not OPTIONS[key].search:
            allowed = ", ".join(key for key, option in OPTIONS.items() if option.search)
            raise InputError(f"a trained policy keeps its {key}; only these can be set: {allowed}")
    config = complete(replace(snapshot.config, changes), snapshot.spec)
    for key in changes:
        if unmet := unmet_condition(config, key):
            raise InputError(f"{key} has no effect unless {unmet}")
    return dataclasses.replace(snapshot, config=config)


def _last(folder: Path, model_class: ModelClass | None) -> Snapshot:
    if (folder / LAST_POLICY_FILE).is_file():
        return Snapshot.load(folder / LAST_POLICY_FILE, model_class)
    best, state = Snapshot.load(folder, model_class), Checkpoints(folder / "ckpt").load()
    if state is None:
        raise InputError(f"only a training run's folder has a last policy, and {folder} is none")
    return dataclasses.replace(
        best, weights=last_weights(state), facts={"env_step": state["env_step"]}
    )


def prepare_new(env: EnvLike | None, *layers: Mapping[str, Any]) -> Setup:
    """A new run. The sizes that it leaves open are those of the policy that it starts from."""
    given, _ = given_options(env, *layers)
    path, kind = given.get("policy.model_path"), given.get("policy.type", PLANNER_TYPE)
    theirs = to_flat(Snapshot.load(path).config) if path else {}
    sizes = {k: theirs[k] for k in _SIZES & theirs.keys() if belongs(k, kind) and not given.get(k)}
    return dataclasses.replace(prepare(env, *layers, sizes), given=binding(given))


def starting_point(setup: Setup) -> Snapshot | None:
    """The policy that `policy.model_path` names, once it is known to fit this run."""
    if (path := setup.config.policy.model_path) is None:
        return None
    start = Snapshot.load(path, setup.model_class)
    if cause := start.spec.difference(setup.spec):
        raise InputError(f"policy.model_path={path} is for another environment: {cause}")
    ours, theirs = to_flat(setup.config), to_flat(start.config)
    shapes = {name: array.shape for name, array in setup.build_policy().weights().items()}
    if shapes != {name: array.shape for name, array in start.weights.items()}:
        keys = [
            key
            for key in ours
            if key.startswith(_SHAPING_KEYS) and ours[key] != theirs.get(key, ours[key])
        ]
        needed = ", ".join(f"{key}={theirs[key]}" for key in keys)
        raise InputError(f"policy.model_path={path} holds another model; it has {needed}")
    return start


def setup_for(
    snapshot: Snapshot, path: Path, env: EnvLike | None, kwargs: Mapping[str, Any] | None = None
) -> Setup:
    """In `env`, or else in the environment that the file names. It runs on the CPU."""
    stored = snapshot.config.env
    if env is None:
        check_harmless(stored.env_id, path, "--env")
    same = env is None or name_of(env) == stored.env_id
    kwargs = {**(stored.kwargs if same else {}), **(kwargs or {})}
    config = replace(
        snapshot.config,
        {"device": "cpu", "env.env_id": name_of(env or stored.env_id), "env.kwargs": kwargs},
    )
    source = find_env(env or stored.env_id, config.env.kwargs)
    spec, traits = examine(source, config, snapshot.spec)
    if cause := snapshot.spec.difference(spec):
        raise InputError(f"{path} cannot play in {config.env.env_id}: {cause}")
    return Setup(config, source, snapshot.spec, traits, snapshot.model_class)


def check_harmless(name: str, path: Path, flag: str) -> None:
    """A file from elsewhere must not be able to call any function that it likes.

    Without being told to, we run a registered environment, a known package's, or the user's own.
    """
    module, colon, attribute = name.partition(":")
    if not colon or module in FAMILIES or name.startswith("<"):
        return
    package = module.partition(".")[0]
    if package in ENV_PACKAGES and attribute in _ENV_FACTORIES:
        return
    if module != "ding" and "." not in attribute and _is_users_own(package, path):
        factory = import_named(name) if attribute.isidentifier() else None
        if factory is None or _is_users_own(getattr(factory, "__module__", "").split(".")[0], path):
            return
    raise InputError(f"{path} names {name}. To run that code, pass {flag} {name}")


def _is_users_own(package: str, path: Path) -> bool:
    """Neither installed, nor shipped inside the run folder."""
    found = importlib.machinery.PathFinder.find_spec(package, [*sys.path, os.getcwd()])
    if not package or package in sys.builtin_module_names or found is None:
        return False
    place = Path(found.origin or next(iter(found.submodule_search_locations or "."))).resolve()
    foreign = [
        Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib")
    ]
    if ((folder := policy_file(path).resolve().parent) / CONFIG_FILE).exists():
        foreign.append(folder)
    installed = package == "lzero_ma" or {"site-packages", "dist-packages"} & {*place.parts}
    return not installed and not any(place.is_relative_to(root) for root in foreign)
