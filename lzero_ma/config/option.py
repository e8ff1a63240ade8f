"""How one option is declared and how a value for it is checked."""

import dataclasses
import json
import numbers
import os
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lzero_ma.errors import InputError

# Other options' keys, and the values of each under which this option has an effect.
# `SET` stands for any value but that option's default.
Condition = Mapping[str, tuple[Any, ...]]
SET = ("set",)
_MAX_DEPTH = 32


@dataclass(frozen=True)
class Option:
    key: str
    kind: Any  # the field's annotation
    default: Any
    doc: str
    low: float | None
    high: float | None
    choices: tuple[Any, ...] | None
    when: Condition
    free: bool  # may change when a run resumes, because results do not depend on it

    @property
    def types(self) -> tuple[Any, ...]:
        return _alternatives(self.kind)

    def check(self, value: Any) -> Any:
        """`value` in the option's own type, or an InputError that says what is allowed."""
        try:
            converted = _convert(value, self.kind)
            if converted is not None and not self._allows(converted):
                raise ValueError
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{self.key} must be {self.allowed()}, not {brief(value)}") from None
        return converted

    def _allows(self, value: Any) -> bool:
        if self.choices is not None:
            return value in self.choices
        return self.low is None or self.low <= value <= self.high

    def allowed(self) -> str:
        kinds = _alternatives(self.kind)
        if self.choices is not None:
            text = "one of " + ", ".join(map(str, self.choices))
        else:
            text = _describe(kinds[0])
        if self.low is not None and self.high is not None:
            text += f" from {_figure(self.low)} to {_figure(self.high)}"
        return text + (", or None" if type(None) in kinds else "")


def option(
    default: Any,
    doc: str,
    low: float | None = None,
    high: float | None = None,
    *,
    choices: tuple[Any, ...] | None = None,
    when: Condition | None = None,
    free: bool = False,
) -> Any:
    """A dataclass field that users can set."""
    rules = {"default": default, "doc": doc, "low": low, "high": high, "choices": choices}
    rules |= {"when": when or {}, "free": free}
    return dataclasses.field(default_factory=lambda: _copy(default), metadata=rules)


def group(kind: type, when: Condition | None = None) -> Any:
    """A dataclass field that holds more options, all under the condition `when`."""
    return dataclasses.field(default_factory=kind, metadata={"when": when or {}})


def options_of(kind: type, prefix: str = "", when: Condition | None = None) -> dict[str, Option]:
    """Every option under a dataclass, by its dotted key."""
    found: dict[str, Option] = {}
    for field in dataclasses.fields(kind):
        key, condition = prefix + field.name, {**(when or {}), **field.metadata["when"]}
        if isinstance(field.type, type) and dataclasses.is_dataclass(field.type):
            found |= options_of(field.type, key + ".", condition)
        else:
            found[key] = Option(key, field.type, **{**field.metadata, "when": condition})
    return found


def brief(value: Any) -> str:
    try:
        text = repr(value)
    except (ValueError, RecursionError):  # too many digits, or too deep
        text = f"this {type(value).__name__}"
    return text if len(text) <= 80 else text[:77] + "..."


def _copy(default: Any) -> Any:
    return dict(default) if isinstance(default, dict) else default


def _figure(number: float) -> str:
    return f"{int(number):,}" if number == int(number) and abs(number) < 1e20 else str(number)


def _alternatives(kind: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(kind) in (types.UnionType, typing.Union)
    return typing.get_args(kind) if is_union else (kind,)


def _describe(kind: Any) -> str:
    if typing.get_origin(kind) is tuple:
        return f"a list, each item {_describe(typing.get_args(kind)[0])}"
    if typing.get_origin(kind) is dict:
        return "a dict of finite numbers, text, lists and dicts"
    return {bool: "True or False", int: "a whole number", float: "a number", str: "text"}[kind]


def _convert(value: Any, kind: Any) -> Any:
    """Raises TypeError or ValueError unless `value` means exactly one value of `kind`."""
    kind, *others = _alternatives(kind)
    if value is None and type(None) in others:
        return None
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        value = value.tolist()
    if kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    if kind in (bool, str) and isinstance(value, kind):
        return value
    if kind in (int, float) and isinstance(value, numbers.Real) and not isinstance(value, bool):
        if kind is int and value != int(float(value)) and not isinstance(value, int):
            raise ValueError
        return kind(value)
    if typing.get_origin(kind) is tuple and isinstance(value, Sequence):
        item = typing.get_args(kind)[0]
        items = [value] if isinstance(value, str) else value
        return tuple(_convert(entry, item) for entry in items)
    if typing.get_origin(kind) is dict and isinstance(value, Mapping):
        return json.loads(json.dumps(_plain(value, 0), allow_nan=False))
    raise TypeError


def _plain(value: Any, depth: int) -> Any:
    """The value as JSON holds it, so that a resumed run gets exactly what the first one got."""
    if depth > _MAX_DEPTH:
        raise ValueError
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError
        return {key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value
