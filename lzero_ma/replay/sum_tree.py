"""Draws indices in proportion to their weights, in time logarithmic in their number."""

import numpy as np

_BRANCHES = 8  # one cache line of sums


class SumTree:
    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # leaves first; each [groups, _BRANCHES]
        while size > 1 or not self._levels:
            size = -(-size // _BRANCHES)
            self._levels.append(np.zeros((size, _BRANCHES)))

    @property
    def weights(self) -> np.ndarray:
        return self._levels[0].reshape(-1)

    @property
    def total(self) -> float:
        return float(self._levels[-1].sum())

    def set(self, indices: np.ndarray, weights: np.ndarray | float) -> None:
        """Sums are computed afresh, never adjusted, so they depend on the weights alone."""
        self.weights[indices] = weights
        for level, above in zip(self._levels, self._levels[1:], strict=False):
            indices = np.unique(indices // _BRANCHES)
            above.reshape(-1)[indices] = level[indices].sum(1)

    def load(self, weights: np.ndarray) -> None:
        """Sets the first weights of a new tree."""
        self.weights[: len(weights)] = weights
        groups = len(weights)
        for level, above in zip(self._levels, self._levels[1:], strict=False):
            groups = -(-groups // _BRANCHES)
            above.reshape(-1)[:groups] = level[:groups].sum(1)

    def before(self, index: int) -> float:
        """The sum of the weights below an index."""
        total = 0.0
        for level in self._levels:
            index, branch = divmod(index, _BRANCHES)
            total += level[index, :branch].sum()
        return total

    def sample(self, uniforms: np.ndarray) -> np.ndarray:
        """An index of positive weight for each of `uniforms` in [0, 1)."""
        index, left = np.zeros(len(uniforms), int), uniforms * self.total
        columns = np.arange(len(uniforms))
        for level in reversed(self._levels):
            edges = np.zeros((_BRANCHES + 1, len(index)))
            for branch, weights in enumerate(level.take(index, axis=0).T):
                np.add(edges[branch], weights, out=edges[branch + 1])
            # Rounding must not carry a draw past the last branch that has weight.
            left = np.minimum(left, edges[-1] * (1 - 1e-15))
            chosen = (edges[1:] <= left).sum(0)
            left -= edges[chosen, columns]
            index = index * _BRANCHES + chosen
        return index
