"""The text of `--set` and `--grid` as options. Text that could mean two things is refused."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lzero_ma.config.option import brief
from lzero_ma.config.resolve import flatten
from lzero_ma.config.schema import OPTIONS
from lzero_ma.errors import InputError

_TRUTHS = {"true": True, "false": False}
_ANSWERS = {"yes": True, "on": True, "no": False, "off": False}
_NEARLY_VALUES = {*_ANSWERS, "y", "n", "none", "null", "nil", "nan", "inf", "+inf", "-inf"}
_UNCLEAR_NUMBER = re.compile(r"[+-]?(0[0-9]+|[0-9.]+([, '][0-9.]+)+)")


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`--set KEY=VALUE` arguments as options; of two for one key, the later holds."""
    options: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = map(str.strip, assignment.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, not {brief(assignment)}")
        options |= flatten({key: parse_value(key, text)})
    return options


def parse_grid(axes: Sequence[str]) -> dict[str, list[Any]]:
    """`--grid KEY=A,B` arguments. Commas inside brackets or quotes belong to a value."""
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        key, equals, text = map(str.strip, axis.partition("="))
        if not equals or "" in (items := list(_items(text))):
            raise InputError(f"--grid takes KEY=A,B and so on, not {brief(axis)}")
        values = [parse_value(key, item) for item in items]
        if key in grid or key == "seed" or len(set(map(repr, values))) < len(values):
            raise InputError(f"--grid {key} repeats a key or a value (seeds go in --seeds)")
        grid[key] = values
    return grid


def parse_value(key: str, text: str) -> Any:
    """JSON or a Python literal, and otherwise text. An option's type settles what it can."""
    value, word = _literal(text), text.lower()
    wanted = OPTIONS[key].types if key in OPTIONS else ()
    if type(None) in wanted and word in ("none", "null"):
        return None
    if str in wanted:
        return value if isinstance(value, str) else text
    if word in (truths := _TRUTHS | (_ANSWERS if bool in wanted else {})):
        return truths[word]
    if _UNCLEAR_NUMBER.fullmatch(text):
        cause = "write a number without separators or leading zeros, or a list in brackets"
    elif isinstance(value, tuple) and not text.startswith("(") and not wanted:
        cause = "write a list in brackets"
    elif value is text and text.startswith(("[", "{", "(")):
        cause = "it is neither JSON nor a Python literal; text in a list needs quotes"
    elif value is text and word in _NEARLY_VALUES and not wanted:
        cause = "write True, False, None or a finite number"
    else:
        return value
    quoted = "" if wanted else f". For text, quote it: '{key}={json.dumps(text[:80])}'"
    raise InputError(f"{key}={brief(text)} is ambiguous: {cause}{quoted}")


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def _items(text: str) -> Iterator[str]:
    depth, item = 0, ""
    for token in re.findall(r""" "[^"]*" | '[^']*' | . """, text, re.VERBOSE | re.DOTALL):
        depth += (token in "[{(") - (token in "]})")
        if token == "," and depth == 0:
            yield item.strip()
            item = ""
        else:
            item += token
    yield item.strip()
