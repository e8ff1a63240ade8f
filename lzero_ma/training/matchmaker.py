"""Who sits in the other seats, and on which tasks. The trainer calls these hooks with data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.rollout.matches import LEARNER, Episode, Match, MatchDistribution, mean_numbers
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.metrics import Row
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.workers.pool import Resource


class Matchmaker(ABC):
    keeps_best = True

    def __init__(self, setup: Setup) -> None:
        self.setup, self.config = setup, setup.config
        self.all_seats = (LEARNER,) * setup.spec.agent_count

    @property
    def finished(self) -> bool:
        """Ends the run before its limits."""
        return False

    @abstractmethod
    def start(self, run_dir: Path, first: Snapshot | None) -> None:
        """Gets a new run's first policy. For a resumed run, `load_state_dict` follows."""

    @abstractmethod
    def distribution(self, env_step: int) -> MatchDistribution:
        """What the next round's new episodes are drawn from."""

    @abstractmethod
    def resource(self, player: str) -> Resource:
        """A player other than the learner: something whose `build()` gives one."""

    @abstractmethod
    def after_round(self, episodes: Sequence[Episode]) -> Row | None:
        """Takes the training episodes that ended in the round; may return a `promote` row."""

    def trial_matches(self, env_step: int) -> list[Match]:
        """To be played for the next `review`."""
        return []

    def review(self, policy: Snapshot, trial: Sequence[Episode]) -> Row | None:
        """Falls due every `league.every_env_steps`; may return a `promote` row."""
        return None

    @abstractmethod
    def metrics(self, env_step: int) -> Row:
        """More for the `collect` row."""

    @abstractmethod
    def evaluation_matches(self) -> list[Match]: ...

    def summarise(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """The metrics of an `eval` row."""
        returns = [episode.return_of() for episode in episodes]
        return {
            "return_mean": float(np.mean(returns)),
            "return_std": float(np.std(returns)),
            "episodes": len(episodes),
            "length_mean": float(np.mean([episode.length for episode in episodes])),
            "info": mean_numbers(episode.info for episode in episodes),
        } | self._by_agent(episodes)

    def _by_agent(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        returns = np.array([episode.returns for episode in episodes])
        if len(self.setup.spec.teams) == 1 and not np.ptp(returns, axis=1).any():
            return {}
        means = zip(self.setup.spec.agents, returns.mean(0).tolist(), strict=True)
        return {"return_by_agent": dict(means)}

    @abstractmethod
    def after_checkpoint(self) -> list[str]:
        """Returns the players that will never be needed again."""

    @abstractmethod
    def state_dict(self, under_way: set[str]) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
