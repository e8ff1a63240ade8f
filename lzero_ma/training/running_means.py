"""What has happened since the last `collect` and `learn` rows."""

from collections.abc import Mapping
from typing import Any


class RunningMeans:
    """Weighted means, by name."""

    def __init__(self) -> None:
        self._sums: dict[str, list[float]] = {}  # weight, total, and total of squares

    def add(self, metrics: Mapping[str, float], weight: float = 1.0) -> None:
        for name, metric in metrics.items():
            sums = self._sums.setdefault(name, [0.0, 0.0, 0.0])
            for power in range(3):
                sums[power] += weight * metric**power

    def count(self, name: str) -> int:
        return round(self._sums.get(name, [0])[0])

    def means(self) -> dict[str, float]:
        return {name: total / weight for name, (weight, total, _) in self._sums.items() if weight}

    def std(self, name: str) -> float:
        weight, total, squares = self._sums[name]
        return float(max(0.0, squares / weight - (total / weight) ** 2) ** 0.5)

    def state_dict(self) -> dict[str, Any]:
        return self._sums

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sums = state
