"""A space of tasks: values for some of the environment's arguments."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lzero_ma.config.option import brief
from lzero_ma.errors import InputError
from lzero_ma.rollout.matches import Task

_DEFAULT_STAGES = 5


@dataclass(frozen=True)
class _Range:
    low: float
    high: float

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def draw(self, random: np.random.Generator) -> float:
        low, high = sorted([self.low, self.high])
        if self.whole:
            return int(random.integers(int(low), int(high), endpoint=True))
        return float(random.uniform(low, high))

    def at(self, share: float) -> float:
        value = (1 - share) * self.low + share * self.high
        return round(value) if self.whole else value


class TaskSpace:
    def __init__(self, tasks: Mapping[str, Any]) -> None:
        if not tasks:
            raise InputError(
                'a curriculum needs curriculum.tasks, such as {"mass": {"low": 0.5, "high": 2.0}}'
            )
        self._axes = {name: _axis(name, values) for name, values in tasks.items()}

    def draw(self, random: np.random.Generator) -> Task:
        return {
            name: axis.draw(random)
            if isinstance(axis, _Range)
            else axis[random.integers(len(axis))]
            for name, axis in self._axes.items()
        }

    def levels(self, count: int, random: np.random.Generator) -> list[Task]:
        """Every task, if there are at most `count`; otherwise that many draws, less repeats."""
        if math.prod(map(_size, self._axes.values())) <= count:
            tasks = itertools.product(*map(_values, self._axes.values()))
            drawn = [dict(zip(self._axes, values, strict=True)) for values in tasks]
        else:
            drawn = [self.draw(random) for _ in range(count)]
        return list({repr(task): task for task in drawn}.values())

    def stages(self) -> list[Task]:
        lengths = {len(axis) for axis in self._axes.values() if isinstance(axis, list)}
        if len(lengths) > 1 or lengths == {1}:
            raise InputError(
                "for stages, each list in curriculum.tasks needs a value for every stage, and "
                f"there must be at least two; the lengths are {sorted(lengths)}"
            )
        count = next(iter(lengths), _DEFAULT_STAGES)
        return [self._task_at(stage / (count - 1)) for stage in range(count)]

    def corners(self) -> list[Task]:
        """Tasks that between them hold each range's ends, and the values of each short list."""
        longest = max(len(axis) if isinstance(axis, list) else 2 for axis in self._axes.values())
        return [
            self._task_at(share) for share in np.linspace(0, 1, min(max(longest, 2), 20)).tolist()
        ]

    def _task_at(self, share: float) -> Task:
        return {
            name: axis.at(share)
            if isinstance(axis, _Range)
            else axis[round(share * (len(axis) - 1))]
            for name, axis in self._axes.items()
        }


def _axis(name: str, values: Any) -> _Range | list[Any]:
    if isinstance(values, list) and values:
        return values
    if isinstance(values, dict) and values.keys() == {"low", "high"}:
        ends = values["low"], values["high"]
        if all(type(end) in (int, float) and abs(end) < 2**62 for end in ends):
            return _Range(*ends)
    raise InputError(
        f'curriculum.tasks.{name} must be a list of values or {{"low": a, "high": b}} of two '
        f"numbers, not {brief(values)}"
    )


def _size(axis: _Range | list[Any]) -> float:
    if isinstance(axis, list):
        return len(axis)
    return abs(axis.high - axis.low) + 1 if axis.whole else math.inf


def _values(axis: _Range | list[Any]) -> Any:
    if isinstance(axis, list):
        return axis
    return range(int(min(axis.low, axis.high)), int(max(axis.low, axis.high)) + 1)
