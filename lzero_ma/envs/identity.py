"""Tells environments apart that share a name and spaces, as two lambdas do."""

import hashlib
import types
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import Any

import gymnasium
import numpy as np

_DEPTH, _ITEMS = 5, 200  # how far into a value the description looks


@dataclass(frozen=True)
class Identity:
    """Of the user's own environments. Those of a package are known by their names."""

    factory: str = ""  # a digest of its code and of the values that it holds
    instance: str = ""  # a digest of a new instance's classes and attributes
    trace: list[float] | None = None  # what seeded random play shows; None if that varies

    def difference(self, other: "Identity") -> str | None:
        # Either digest alone can change harmlessly: with a renamed variable, or a new port.
        if self.factory != other.factory and self.instance != other.instance:
            return "it was made with other code or arguments"
        if self.trace is None or other.trace is None:
            return None
        same = len(self.trace) == len(other.trace) and np.allclose(self.trace, other.trace, 1e-4)
        return None if same else "the same seeds and actions give other observations or rewards"


def digest(value: Any) -> str:
    return hashlib.sha256(repr(_described(value, _DEPTH)).encode()).hexdigest()[:16]


def _described(value: Any, depth: int) -> Any:
    if isinstance(value, bool | int | float | str | bytes | PurePath | np.generic | None):
        return value
    if isinstance(value, np.ndarray):
        return value.shape, None if value.dtype.hasobject else digest(value.tobytes())
    if isinstance(value, type | types.ModuleType):
        return value.__name__
    return type(value).__name__, [_described(p, depth - 1) for p in _parts(value)[:_ITEMS] if depth]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, dict):
        return [part for item in value.items() for part in item]
    if isinstance(value, partial):
        return [value.func, *value.args, value.keywords]
    if isinstance(value, gymnasium.Space):  # not its generator, which every sample moves
        return [repr(value)]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, *value.co_consts]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *named]
    return _parts(dict(getattr(value, "__dict__", {})))
