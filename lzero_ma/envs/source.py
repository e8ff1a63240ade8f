"""From an environment's name or factory to environments, and to the spec that they share."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import gymnasium
import numpy as np
import pettingzoo

from lzero_ma.config.option import brief
from lzero_ma.config.schema import EnvConfig
from lzero_ma.envs import ding
from lzero_ma.envs.adapters import Adapter, adapt
from lzero_ma.envs.observations import MASK_KEY, MAX_OBSERVATION_SIZE
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError, nearest

EnvLike = str | Callable[..., Any]
# `family:name` calls `make(name, **kwargs)` in the family's module.
FAMILIES = {"mamujoco": "lzero_ma.zoo.multiagent_mujoco.envs"} | {
    family: f"lzero_ma.zoo.{family}.envs"
    for family in ("lasertag", "slimevolley", "volleyball", "overcooked")
}
MAX_DEFAULT_STATE_SIZE = 4096
_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


@dataclass(frozen=True)
class EnvSource:
    """Makes environments, in this process or, once pickled, in a worker."""

    name: str
    factory: Callable[..., Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def make(self, **more_kwargs: Any) -> Adapter:
        try:
            env = self.factory(**{**self.kwargs, **more_kwargs})
        except Exception as error:
            # PettingZoo wraps a failed import in an error of its own.
            unimported = any(isinstance(one, ImportError) for one in (error, error.__cause__))
            if unimported or isinstance(error, gymnasium.error.Error):
                raise InputError(f"cannot make {self.name}: {error}") from error
            if not (isinstance(error, TypeError) and "argument" in str(error)):
                raise
            raise InputError(f"cannot make {self.name} with these env.kwargs: {error}") from error
        return adapt(env)


def find_env(env: EnvLike, kwargs: Mapping[str, Any] | None = None) -> EnvSource:
    kwargs = kwargs or {}
    if isinstance(env, str) and env.startswith("ding:"):
        return EnvSource(env, ding.factory(env.removeprefix("ding:"), kwargs), kwargs)
    return EnvSource(name_of(env), _factory_of(env), kwargs)


def name_of(thing: Any) -> str:
    """`module:name` if that imports to `thing` again, and otherwise a label in angle brackets."""
    if isinstance(thing, str):
        return thing
    inner = thing.func if isinstance(thing, partial) else thing
    module = getattr(inner, "__module__", "")
    name = getattr(inner, "__qualname__", type(inner).__name__)
    importable = module != "__main__" and getattr(sys.modules.get(module), name, None) is thing
    return f"{module}:{name}" if importable else f"<{name}>"


def import_named(path: str) -> Any:
    """The object that `package.module:name` names. The current folder is searched last."""
    if not _IMPORT_PATH.fullmatch(path):
        raise InputError(f"{brief(path)} does not have the form package.module:name")
    module_name, _, name = path.partition(":")
    if os.getcwd() not in sys.path and "" not in sys.path:
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ImportError as error:
        raise InputError(f"cannot import {module_name} for {path}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise InputError(
            f"{module_name} has no {name!r}; did you mean {nearest(name, dir(module))!r}?"
        ) from None


def describe(adapter: Adapter, config: EnvConfig, opposed: bool = False) -> EnvSpec:
    """Resets the environment, because only then does it show its state and masks.

    Agents that nobody has put into teams are one team, unless they are to be `opposed`.
    """
    names = [str(agent) for agent in adapter.agents]
    observation_spaces, action_spaces = adapter.spaces()
    make_spec = partial(EnvSpec, names, observation_spaces, action_spaces, api=adapter.api)
    # This first spec refuses a space before the environment runs.
    if not make_spec().any_continuous and config.action_bins:
        raise InputError("env.action_bins has no effect unless some action is continuous")
    moment = adapter.reset(0)
    teams = _seats_of(config.teams or adapter.attribute("teams"), names)
    return make_spec(
        state_size=_state_size(adapter, config.observe),
        teams=teams or (_guess_sides(names) if opposed else None),
        action_bins=config.action_bins,
        masks_in_info=any(info.get(MASK_KEY) is not None for info in moment.infos.values()),
    )


def _factory_of(env: EnvLike) -> Callable[..., Any]:
    if not isinstance(env, str):
        if not callable(env):
            raise InputError(
                f"env must be a name or a function that makes an environment, not {brief(env)}"
            )
        return env
    if env.startswith("<"):
        raise InputError(f"the environment {env} was a Python callable: pass it, or name it, again")
    family, colon, name = env.partition(":")
    if colon and family in FAMILIES:
        return partial(importlib.import_module(FAMILIES[family]).make, name)
    if _IMPORT_PATH.fullmatch(env):
        factory = import_named(env)
        if not callable(factory):
            raise InputError(f"{env} must be a function or class that makes an environment")
        return factory
    if colon:  # Gymnasium's own `module:Name-v0`, whose module registers the id
        try:
            import_named(f"{family}:__name__")
        except InputError as error:
            raise InputError(f"{error}. The built-in families: {', '.join(FAMILIES)}") from None
        env = name
    for api in ("parallel", "aec"):  # PettingZoo has a registry only in its newer versions
        if env in (registry := getattr(pettingzoo, f"{api}_registry", {})):
            return partial(pettingzoo.make, api, registry[env])
    try:
        # The spec itself travels to the workers, where the id may not be registered.
        return partial(gymnasium.make, gymnasium.spec(env))
    except gymnasium.error.Error as error:
        raise InputError(
            f"unknown environment {brief(env)}: {error} Give a Gymnasium or PettingZoo id, "
            "mamujoco:Hopper-3x1 or package.module:factory."
        ) from None


def _state_size(adapter: Adapter, observe: str | None) -> int:
    if observe == "local":
        return 0
    try:
        size = np.asarray(adapter.state(), np.float32).size
    except (NotImplementedError, AttributeError, TypeError, ValueError):
        size = 0
    if observe is None:
        return size if size <= MAX_DEFAULT_STATE_SIZE and len(adapter.agents) > 1 else 0
    # A lone agent's observation is all the state there is.
    if len(adapter.agents) == 1:
        return 0
    if not 1 <= size <= MAX_OBSERVATION_SIZE:
        raise InputError(
            "env.observe=state needs a state() that returns an array of at most "
            f"{MAX_OBSERVATION_SIZE:,} numbers; use env.observe=local"
        )
    return size


def _guess_sides(names: list[str]) -> list[list[int]]:
    """By name, as in adversary_0, adversary_1 and agent_0; or else each for itself."""
    sides: dict[str, list[int]] = {}
    for seat, name in enumerate(names):
        sides.setdefault(name.rstrip("0123456789"), []).append(seat)
    return list(sides.values()) if len(sides) > 1 else [[seat] for seat in range(len(names))]


def _seats_of(teams: Sequence[Sequence[Any]] | None, names: list[str]) -> list[list[int]] | None:
    if not isinstance(teams, list | tuple) or not all(isinstance(t, list | tuple) for t in teams):
        return None
    listed = [str(agent) for team in teams for agent in team]
    if sorted(listed) != sorted(names) or not all(teams):
        raise InputError(f"env.teams must put each of {names} on one side, but names {listed}")
    return [[names.index(str(agent)) for agent in team] for team in teams]
