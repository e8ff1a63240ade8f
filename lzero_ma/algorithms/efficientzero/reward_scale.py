"""How large rewards and returns have been, which sets the range of the model's bins."""

import numpy as np

from lzero_ma.replay.segment import GameSegment

_HEADROOM = 2.0  # a value may exceed every return so far, once the policy has improved
_LEAST = 1e-12


class RewardScale:
    """Reads real rewards only, so an overestimating model cannot widen its own range."""

    def __init__(self, envs: int, seats: int) -> None:
        self._running = np.zeros((envs, seats))  # discounted sums of past rewards
        self._largest = np.full((2, seats), _LEAST)  # reward, and such sum

    def update(
        self, segment: GameSegment, shaping_weight: float, discount: float, late: float
    ) -> None:
        """`late` is the largest sum that a seat has been paid since it left."""
        reward = segment.reward + shaping_weight * segment.shaping
        # A time limit does not reset the sum, as it does not cut off the value.
        kept = np.where(segment.seen & ~segment.first, discount, 1.0)
        # A game also ends for a seat that never moved.
        over = segment.terminated.any(1, keepdims=True) & ~segment.acted.any(1, keepdims=True)
        ended = segment.terminated | (over & ~segment.seen)
        place = np.arange(len(segment)) - np.searchsorted(segment.env, segment.env)
        for step in range(place.max(initial=-1) + 1):
            rows = np.flatnonzero(place == step)
            running = self._running[segment.env[rows]] * kept[rows] + reward[rows]
            self._largest[1] = np.maximum(self._largest[1], np.abs(running).max(0))
            self._running[segment.env[rows]] = running * ~ended[rows]
        self._largest[0] = np.maximum(self._largest[0], np.abs(reward).max(0, initial=late))

    def reach(self, seats: np.ndarray) -> tuple[float, float]:
        """The range for these seats' rewards, and for their values."""
        reward, value = self._largest[:, seats].max(1)
        return float(reward), _HEADROOM * float(max(reward, value))

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"running": self._running, "largest": self._largest}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._running[:], self._largest[:] = state["running"], state["largest"]
