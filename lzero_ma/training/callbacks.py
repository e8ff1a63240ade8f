"""A user's functions, which are shown each new row of metrics."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lzero_ma.config.option import brief
from lzero_ma.errors import InputError
from lzero_ma.storage.metrics import Row
from lzero_ma.training.run import Run

Callback = Callable[[Row], Any]


def checked(functions: Sequence[Callback]) -> Sequence[Callback]:
    if not isinstance(functions, list | tuple) or not all(map(callable, functions)):
        raise InputError(f"callbacks must be a list of functions of a row, not {brief(functions)}")
    return functions


class Callbacks:
    """They are called between rounds, where the run can be saved whatever they do."""

    def __init__(self, run: Run, functions: Sequence[Callback]) -> None:
        self._run, self._functions, self._shown = run, functions, len(run.log.rows)
        self.stopped = False

    def notify(self) -> None:
        rows, self._shown = self._run.log.rows[self._shown :], len(self._run.log.rows)
        try:
            for row in rows:
                for function in self._functions:
                    answer = function(copy.deepcopy(row))
                    self.stopped |= answer is False or answer is np.False_
        except BaseException:
            self._run.save()
            raise
