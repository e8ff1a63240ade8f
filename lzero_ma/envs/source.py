"""From an environment's name or factory to environments, and to the spec that they share."""

import importlib
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any

import gymnasium
import pettingzoo

from lzero_ma.config.option import brief
from lzero_ma.envs import ding
from lzero_ma.envs.adapters import Adapter, adapt, blaming_the_environment
from lzero_ma.errors import InputError, nearest

EnvLike = str | Callable[..., Any]
# `family:name` calls `make(name, **kwargs)` in the family's module.
FAMILIES = {"mamujoco": "lzero_ma.zoo.multiagent_mujoco.envs"} | {
    family: f"lzero_ma.zoo.{family}.envs"
    for family in ("lasertag", "slimevolley", "volleyball", "overcooked")
}
FAMILIES["lightzero"] = "lzero_ma.envs.lightzero"
ENV_PACKAGES = ("pettingzoo", "mpe2")
_REGISTERED_BY = {"Foraging": "lbforaging", "rware": "rware"}  # an id's first word, and its package
_IMPORT_PATH = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_][\w.]*")


@dataclass(frozen=True)
class EnvSource:
    """Makes environments, in this process or, once pickled, in a worker."""

    name: str
    factory: Callable[..., Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_users_own(self) -> bool:
        """It may differ from run to run under one name, and may not bear a second instance."""
        if ":" in self.name or self.name.startswith("<"):
            return self.name.partition(":")[0].partition(".")[0] not in (*FAMILIES, *ENV_PACKAGES)
        entry = getattr(gymnasium.registry.get(self.name), "entry_point", "gymnasium.")
        return not str(entry).startswith("gymnasium.")

    def for_instance(self, number: int, evaluating: bool = False) -> "EnvSource":
        """DI-engine gives each collector and each evaluator a config of its own."""
        if not isinstance(self.factory, ding.Factory):
            return self
        return replace(self, factory=replace(self.factory, number=number, evaluating=evaluating))

    def make(self, **more_kwargs: Any) -> Adapter:
        with blaming_the_environment(lambda: "as it was made"):
            try:
                env = self.factory(**{**self.kwargs, **more_kwargs})
            except Exception as error:
                # PettingZoo wraps a failed import in an error of its own.
                unimported = any(isinstance(one, ImportError) for one in (error, error.__cause__))
                if unimported or isinstance(error, gymnasium.error.Error):
                    raise InputError(f"cannot make {self.name}: {error}") from error
                if isinstance(error, TypeError) and "argument" in str(error):
                    message = f"cannot make {self.name} with these env.kwargs: {error}"
                    raise InputError(message) from error
                raise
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
    if package := _REGISTERED_BY.get(env.partition("-")[0]):
        import_named(f"{package}:__name__")
    for api in ("parallel", "aec"):  # PettingZoo has a registry only in its newer versions
        if env in (registry := getattr(pettingzoo, f"{api}_registry", {})):
            return partial(pettingzoo.make, api, registry[env])
    try:
        # The spec itself travels to the workers, where the id may not be registered.
        spec = gymnasium.spec(env)
        # Gymnasium's checker warns of a list of rewards.
        return partial(gymnasium.make, replace(spec, disable_env_checker=True) if package else spec)
    except gymnasium.error.Error as error:
        raise InputError(
            f"unknown environment {brief(env)}: {error} Give a Gymnasium or PettingZoo id, "
            "mamujoco:Hopper-3x1 or package.module:factory."
        ) from None
