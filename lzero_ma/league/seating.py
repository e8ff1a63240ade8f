"""A matchmaker with a curriculum and other players. Subclasses choose among those players."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from lzero_ma.league.curricula import build_curriculum
from lzero_ma.league.players import Lineup, Roster, places_in, seatings
from lzero_ma.league.pool import Pool
from lzero_ma.rollout.arena import Arena
from lzero_ma.rollout.matches import LEARNER, Episode, Match, MatchDistribution, in_turn
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.training.matchmaker import Matchmaker
from lzero_ma.workers.pool import Resource


class Seating(Matchmaker):
    """On its own, it leaves every seat to the learner."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.curriculum = build_curriculum(self.config)
        self.roster = Roster(setup)
        # The sets of seats that the learner may take while another player fills the rest.
        self.places = places_in(setup.spec)
        # The mean over opposed sides says nothing of a policy's strength.
        if len(setup.spec.teams) > 1 and not self.config.partners.players:
            self.keeps_best = False
        if self.curriculum:  # a task that the environment refuses must fail now, not hours in
            with closing(Arena(setup)) as arena:
                for task in self.curriculum.space.corners():
                    arena.begin(0, Match(0, self.all_seats, task))

    def named_players(self) -> Sequence[str]:
        """Every player that the options name."""
        return ()

    def evaluation_players(self) -> Sequence[str]:
        return (LEARNER,)

    def weights(self, env_step: int) -> dict[str, float]:
        """How often each player is to fill the other seats; the learner means self-play."""
        return {LEARNER: 1.0}

    def start(self, run_dir: Path, first: Snapshot | None) -> None:
        self.pool = Pool(self.roster, run_dir)
        if first:
            self.pool.admit(self.named_players())

    def lineups(self, other: str) -> list[Lineup]:
        if other == LEARNER:
            return [self.all_seats]
        return seatings(LEARNER, other, self.places, len(self.all_seats))

    def distribution(self, env_step: int) -> MatchDistribution:
        weights = {name: weight for name, weight in self.weights(env_step).items() if weight > 0}
        total, lineups, probabilities = sum(weights.values()), [], []
        for name, weight in weights.items():
            lineups += (seated := self.lineups(name))
            probabilities += [weight / total / len(seated)] * len(seated)
        return MatchDistribution(
            lineups, probabilities, self.curriculum.source() if self.curriculum else None
        )

    def resource(self, player: str) -> Resource:
        return self.pool.resource(player)

    def after_round(self, episodes: Sequence[Episode]) -> dict[str, Any] | None:
        return self.curriculum.learn_from(episodes) if self.curriculum else None

    def metrics(self, env_step: int) -> dict[str, Any]:
        return self.curriculum.metrics() if self.curriculum else {}

    def evaluation_matches(self) -> list[Match]:
        lineups = [lineup for name in self.evaluation_players() for lineup in self.lineups(name)]
        return self.matches(lineups, self.config.eval.seeds)

    def matches(self, lineups: Sequence[Lineup], seeds: Iterable[int]) -> list[Match]:
        """On the tasks that evaluation uses."""
        return in_turn(lineups, seeds, self.curriculum.evaluation_task if self.curriculum else None)

    def after_checkpoint(self) -> list[str]:
        return self.pool.prune()

    def state_dict(self, under_way: set[str]) -> dict[str, Any]:
        return {
            "pool": self.pool.state_dict(under_way),
            "curriculum": self.curriculum.state_dict() if self.curriculum else {},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pool.load_state_dict(state["pool"])
        if self.curriculum:
            self.curriculum.load_state_dict(state["curriculum"])
