"""The trainer's one hook: who sits in the other seats, and on which tasks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lzero_ma.training.matches import LEARNER, Episode, Match, Odds
from lzero_ma.training.setup import Setup
from lzero_ma.training.workers import Supply

if TYPE_CHECKING:
    from lzero_ma.training.trainer import Trainer


class Coach(ABC):
    keeps_best = True

    def __init__(self, setup: Setup) -> None:
        self.setup, self.config = setup, setup.config
        self.all_seats = (LEARNER,) * setup.spec.agent_count

    @property
    def finished(self) -> bool:
        """Ends the run before its limits."""
        return False

    def attach(self, trainer: "Trainer", fresh: bool) -> None:
        """Unless the run is `fresh`, `load_state_dict` follows."""
        self.trainer = trainer

    @abstractmethod
    def odds(self) -> Odds:
        """What the next round's new episodes are drawn from."""

    @abstractmethod
    def supply(self, player: str) -> Supply:
        """A player other than the learner: something whose `build()` gives one."""

    @abstractmethod
    def after_round(self, episodes: Sequence[Episode]) -> None:
        """Takes the training episodes that ended in the round."""

    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """More for the `collect` row."""

    @abstractmethod
    def evaluation_matches(self) -> list[Match]: ...

    def summarise(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        """The figures of an `eval` row."""
        returns = [episode.return_of() for episode in episodes]
        return {
            "return_mean": float(np.mean(returns)),
            "return_std": float(np.std(returns)),
            "episodes": len(episodes),
            "length_mean": float(np.mean([episode.length for episode in episodes])),
        } | self._by_agent(episodes)

    def _by_agent(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        returns = np.array([episode.returns for episode in episodes])
        if len(self.setup.spec.teams) == 1 and not np.ptp(returns, axis=1).any():
            return {}
        means = zip(self.setup.spec.agents, returns.mean(0).tolist(), strict=True)
        return {"return_by_agent": dict(means)}

    @abstractmethod
    def after_checkpoint(self) -> None: ...

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
