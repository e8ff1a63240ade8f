"""How one option is declared and how a value for it is checked."""

import copy
import dataclasses
import json
import os
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue, TypeAdapter

from lzero_ma.errors import InputError

# Other options' keys, and the values of each under which this option has an effect.
# `SET` stands for any value but that option's default.
Condition = Mapping[str, tuple[Any, ...]]
SET = ("set",)


@dataclass(frozen=True)
class Option:
    key: str
    annotation: Any
    default: Any
    doc: str
    low: float | None
    high: float | None
    choices: tuple[Any, ...] | None
    when: Condition
    free: bool  # may change when a run resumes, because results do not depend on it
    search: bool  # may change when a trained policy is loaded

    @property
    def types(self) -> tuple[Any, ...]:
        """A default of None may also stand for a value that `complete` infers."""
        is_union = typing.get_origin(self.annotation) is types.UnionType
        first = typing.get_args(self.annotation)[0] if is_union else self.annotation
        return (first, type(None)) if is_union or self.default is None else (first,)

    def check(self, value: Any) -> Any:
        """`value` in the option's own type, or an InputError that says what is allowed."""
        if value is None and type(None) in self.types:
            return None
        try:
            # Through JSON, so that a resumed run gets exactly what the first one got.
            plain = json.loads(text := json.dumps(value, default=_plain, allow_nan=False))
            if self.types[0] is int and isinstance(plain, float) and plain.is_integer():
                text = str(int(plain))
            elif typing.get_origin(self.types[0]) is tuple and isinstance(plain, str):
                text = f"[{text}]"
            if _has_other_keys(value):
                raise TypeError
            return self._adapter.validate_json(text, strict=True)
        except (TypeError, ValueError, RecursionError):
            raise InputError(f"{self.key} must be {self.allowed()}, not {brief(value)}") from None

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        wanted: Any = Literal[self.choices] if self.choices else self.types[0]
        wanted = dict[str, JsonValue] if typing.get_origin(wanted) is dict else wanted
        return TypeAdapter(Annotated[wanted, Field(ge=self.low, le=self.high)])

    def allowed(self) -> str:
        text = f"one of {', '.join(self.choices)}" if self.choices else _describe(self.types[0])
        if self.low is not None and self.high is not None:
            text += f" from {_figure(self.low)} to {_figure(self.high)}"
        return text + (", or None" if type(None) in self.types else "")


def option(
    default: Any,
    doc: str,
    low: float | None = None,
    high: float | None = None,
    *,
    choices: tuple[Any, ...] | None = None,
    when: Condition | None = None,
    free: bool = False,
    search: bool = False,
) -> Any:
    """A dataclass field that users can set."""
    rules = {"default": default, "doc": doc, "low": low, "high": high, "choices": choices}
    rules |= {"when": when or {}, "free": free, "search": search}
    return dataclasses.field(default_factory=lambda: copy.copy(default), metadata=rules)


def group(annotation: type, when: Condition | None = None) -> Any:
    """A dataclass field that holds more options, all under the condition `when`."""
    return dataclasses.field(default_factory=annotation, metadata={"when": when or {}})


def options_of(
    annotation: type, prefix: str = "", when: Condition | None = None
) -> dict[str, Option]:
    """Every option under a dataclass, by its dotted key."""
    found: dict[str, Option] = {}
    for field in dataclasses.fields(annotation):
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


def _figure(number: float) -> str:
    return f"{int(number):,}" if number == int(number) and abs(number) < 1e20 else str(number)


def _describe(annotation: Any) -> str:
    if typing.get_origin(annotation) is tuple:
        return f"a list, each item {_describe(typing.get_args(annotation)[0])}"
    if typing.get_origin(annotation) is dict:
        return "a dict of finite numbers, text, lists and dicts"
    return {bool: "True or False", int: "a whole number", float: "a number", str: "text"}[
        annotation
    ]


def _plain(value: Any) -> Any:
    """Paths, and NumPy's scalars and arrays."""
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


def _has_other_keys(value: Any) -> bool:
    """Than text, into which JSON would silently turn them."""
    if isinstance(value, dict):
        return any(not isinstance(key, str) or _has_other_keys(value[key]) for key in value)
    return isinstance(value, list | tuple) and any(map(_has_other_keys, value))
