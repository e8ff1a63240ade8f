"""What the collector hands to a learner."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np


@dataclass(frozen=True)
class GameSegment:
    """R rows, each a moment of one environment; ordered by environment, then by time.

    An agent's own game segment is its column, at the rows where `seen`: one row for each of its
    decisions and one for its last observation. A row holds the reward that led into it, so rewards
    that arrive during other agents' turns need no row of their own. A reward at a row where the
    seat is not seen was paid after it had left, and is discounted to its last row.

    For a policy that `sees_every_move`, all seats count as the learner's, and a row's rewards are
    what the move before it paid to each.
    """

    env: np.ndarray  # [R] the environment's index
    step: np.ndarray  # [R] env steps since its reset
    observation: np.ndarray  # [R, A, O]
    state: np.ndarray  # [R, S]
    legal: np.ndarray  # [R, A, W]
    seen: np.ndarray  # [R, A] a learning seat that decides here, or has just ended
    first: np.ndarray  # [R, A] its first decision since the reset, or since it joined
    acted: np.ndarray  # [R, A] any seat that decides here
    action: np.ndarray  # [R, A, D] compact
    reward: np.ndarray  # [R, A] since the seat's previous row
    shaping: np.ndarray  # [R, A] likewise
    terminated: np.ndarray  # [R, A] a true ending, not a time limit
    extras: dict[str, np.ndarray]  # [R, A, ...] what the learning policy kept of its decision

    def __len__(self) -> int:
        return len(self.env)

    def __getitem__(self, rows: np.ndarray | slice) -> "GameSegment":
        extras = {name: extra[rows] for name, extra in self.extras.items()}
        return GameSegment(**{name: getattr(self, name)[rows] for name in _ARRAYS}, extras=extras)

    @staticmethod
    def join(segments: Sequence["GameSegment"]) -> "GameSegment":
        arrays = {name: np.concatenate([getattr(s, name) for s in segments]) for name in _ARRAYS}
        names = segments[0].extras
        extras = {name: np.concatenate([s.extras[name] for s in segments]) for name in names}
        return GameSegment(**arrays, extras=extras)

    def late_rewards(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their rows and seats, and the seat's last row if that is in this segment, or else -1."""
        row, seat = np.nonzero(~self.seen & ((self.reward != 0) | (self.shaping != 0)))
        last = self._last_seen()[row, seat]
        return row, seat, np.where(self.env[last] == self.env[row], last, -1)

    def _last_seen(self) -> np.ndarray:
        marks = np.where(self.seen, np.arange(len(self))[:, None], -1)
        last = np.full(marks.shape, -1)
        last[1:] = np.maximum.accumulate(marks, axis=0)[:-1]
        return last

    def previous_rows(self) -> np.ndarray:
        """[R, A] each seen seat's row before this one in the segment; -1 if there is none."""
        previous = self._last_seen()
        linked = self.seen & ~self.first & (self.env[previous] == self.env[:, None])
        return np.where(linked, previous, -1)


_ARRAYS = [field.name for field in fields(GameSegment) if field.name != "extras"]
