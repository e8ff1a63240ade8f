"""Holds the values that the learner predicted while acting against what then happened."""

import numpy as np


class ValueCheck:
    def __init__(self, envs: int, seats: int) -> None:
        self.discount = 1.0  # the collector keeps it at the learner's
        self.tally = np.zeros((envs, 6, seats))

    def add(
        self,
        seen: np.ndarray,
        first: np.ndarray,
        acting: np.ndarray,
        terminated: np.ndarray,
        reward: np.ndarray,
        value: np.ndarray,
    ) -> None:
        """One row of each environment; all are [N, A]."""
        self.tally *= ~first[:, None]
        at_start, realised, weight, last, error, steps = np.moveaxis(self.tally, 1, 0)
        at_start[first], weight[first] = value[first], 1
        later = seen & ~first
        realised += later * weight * reward
        weight[later] *= self.discount
        # At a time limit the next value is unknown, so that step has no error.
        judged = later & (acting | terminated)
        error += judged * np.abs(reward + self.discount * value * acting - last)
        steps += judged
        last[seen] = value[seen]

    def take(self, index: int) -> dict[str, float]:
        """The metrics of the episode that this environment has just finished."""
        at_start, realised, weight, _, error, steps = self.tally[index].copy()
        self.tally[index] = 0
        played = (weight > 0) | (steps > 0)
        if not played.any():
            return {}
        return {
            "value_at_start": float(at_start[played].mean()),
            "discounted_return": float(realised[played].mean()),
            "value_error": float(error.sum() / max(steps.sum(), 1)),
        }
