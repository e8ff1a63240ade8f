"""The trainer's one hook: who sits in the other seats, and on which tasks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lzero_ma.training.evaluator import summarise
from lzero_ma.training.matches import LEARNER, Episode, Match, Odds
from lzero_ma.training.setup import Setup
from lzero_ma.training.workers import Supply

if TYPE_CHECKING:
    from lzero_ma.training.trainer import Trainer


class Coach:
    """The plain case: the learner fills every seat, on the environment as it was configured."""

    # Whether a higher evaluated return means a better policy. If not, the latest one is kept.
    keeps_best = True
    finished = False  # ends the run before its limits

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.all_seats = (LEARNER,) * setup.spec.agent_count

    def start(self, trainer: "Trainer") -> None:
        """Once, before the run's first round and checkpoint."""

    def odds(self, trainer: "Trainer") -> Odds:
        return Odds([self.all_seats], [1.0])

    def supply(self, trainer: "Trainer", player: str) -> Supply:
        """A player other than the learner: something whose `build()` gives a Player."""
        raise KeyError(player)

    def after_round(self, trainer: "Trainer", episodes: Sequence[Episode]) -> None:
        """Takes the training episodes that ended in the round."""

    def evaluate(self, trainer: "Trainer") -> dict[str, Any]:
        """The figures of an `eval` row."""
        config = self.setup.config.eval
        seeds = range(config.seed, config.seed + config.episodes)
        return summarise(trainer.play([Match(seed, self.all_seats) for seed in seeds]))

    def after_checkpoint(self, trainer: "Trainer") -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass
