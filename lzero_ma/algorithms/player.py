"""What the collector needs of anything that fills a seat."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from lzero_ma.nn.features import Inputs


@dataclass(frozen=True)
class View:
    """N seats that must act, each seen through its own eyes alone."""

    seat: np.ndarray  # [N]
    observation: np.ndarray  # [N, O]
    state: np.ndarray  # [N, S]
    legal: np.ndarray  # [N, W]
    first: np.ndarray  # [N] the seat's first decision; its memory means nothing yet
    memory: np.ndarray  # [N, at least memory_size] as the player left it
    seed: np.ndarray  # [N] uint64: this decision's only randomness
    everyone: np.ndarray | None = None  # [N, A, O] for a central critic; never for acting
    at_random: np.ndarray | None = None  # [N] its whole episode is left to chance
    moment: np.ndarray | None = None  # [N] equal for seats that decide together

    def __getitem__(self, rows: np.ndarray | slice) -> "View":
        parts = {name: part[rows] for name, part in vars(self).items() if part is not None}
        return View(**parts)

    @staticmethod
    def join(views: Sequence["View"]) -> "View":
        columns = {name: [getattr(view, name) for view in views] for name in vars(views[0])}
        whole = (name for name in columns if all(part is not None for part in columns[name]))
        return View(**{name: np.concatenate(columns[name]) for name in whole})

    def with_history(self, length: int) -> tuple[Inputs, np.ndarray]:
        """Inputs that hold the last `length` observations, and the memory to keep for the next."""
        newest = self.observation[:, None]
        if length == 1:
            return Inputs(newest, self.state, self.seat), self.memory[:, :0]
        count, size = self.observation.shape
        earlier = self.memory[:, : (length - 1) * size].reshape(count, length - 1, size)
        earlier = np.where(self.first[:, None, None], newest, earlier.astype(newest.dtype))
        history = np.concatenate([earlier, newest], 1)
        return Inputs(history, self.state, self.seat), history[:, 1:].reshape(count, -1)


@dataclass(frozen=True)
class Decision:
    action: np.ndarray  # [N, D] compact
    memory: np.ndarray  # [N, memory_size]
    extras: dict[str, np.ndarray] = field(default_factory=dict)  # [N, ...] each


@dataclass(frozen=True)
class ActMode:
    """How a trained policy plays."""

    explore: bool = False
    at_random: bool = False  # while exploring, it leaves every action to chance
    search: bool | None = None  # None: as its options say
    temperature: float | None = None  # when not exploring; None: its `eval_temperature`


class Player(Protocol):
    memory_size: int

    def act(self, view: View, mode: ActMode) -> Decision: ...
