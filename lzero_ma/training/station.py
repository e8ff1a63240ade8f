"""What a process keeps between jobs, and the jobs that it can be given.

A job's result depends only on its arguments and supplies. So any process may do it, or do it again.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lzero_ma.policy.base import Policy
from lzero_ma.policy.learner import Request
from lzero_ma.policy.player import Manner, Player
from lzero_ma.policy.sampled_efficientzero import SampledEfficientZeroPolicy
from lzero_ma.training.arena import Arena
from lzero_ma.training.collector import Collector, Harvest
from lzero_ma.training.matches import LEARNER, Episode, Match, Odds
from lzero_ma.training.setup import Setup

SETUP, PROGRESS = "setup", "progress"  # names of supplies; every other one is a player's
_BUILT_PLAYERS = 64


class Station:
    def __init__(self) -> None:
        self.interrupted = False
        self.listeners: list[Callable[[], None]] = []
        self._supplies: dict[str, Any] = {}
        self._players: dict[str, Player] = {}
        self._learner: Policy | None = None
        self._collector: Collector | None = None
        self._arena: Arena | None = None

    def interrupt(self) -> None:
        self.interrupted = True
        for listener in self.listeners:
            listener()

    def stock(self, supplies: dict[str, Any]) -> None:
        """Takes new supplies; None withdraws one."""
        for name, supply in supplies.items():
            self._supplies[name] = supply
            self._players.pop(name, None)

    @property
    def setup(self) -> Setup:
        return self._supplies[SETUP]

    def player(self, name: str) -> Player:
        """Built when first needed. Only the learner is ever on a GPU."""
        if name not in self._players:
            if len(self._players) >= _BUILT_PLAYERS:
                del self._players[next(iter(self._players))]
            self._players[name] = (
                self.learner() if name == LEARNER else self._supplies[name].build()
            )
        return self._players[name]

    def learner(self) -> Policy:
        if self._learner is None:
            self._learner = self.setup.build_policy(
                on_cpu=self.setup.config.workers.backend == "ray"
            )
        if LEARNER not in self._players:
            self._learner.load_weights(self._supplies[LEARNER])
            self._players[LEARNER] = self._learner
        return self._learner

    def collect(self, envs: range, odds: Odds) -> Harvest:
        # Frozen players sample too, so that the learner meets more than one line of play.
        def cast(name: str) -> tuple[Player, Manner]:
            return self.player(name), Manner(explore=name == LEARNER, temperature=1.0)

        if (progress := self._supplies.pop(PROGRESS, None)) is not None:
            if self._collector is not None:
                self._collector.arena.close()
            self._collector = Collector(self.setup, envs)
            self._collector.restore(progress, cast)
        assert self._collector is not None
        return self._collector.collect(cast, odds, self.learner())

    def reanalyse(self, request: Request) -> tuple[np.ndarray, float]:
        """The new targets, and the seconds that they took."""
        start, policy = time.perf_counter(), self.learner()
        assert isinstance(policy, SampledEfficientZeroPolicy)
        return policy.reanalyse(*request), time.perf_counter() - start

    def play(self, matches: Sequence[Match], manner: Manner) -> list[Episode]:
        alone = self.setup.one_env_at_a_time
        if alone:
            self.close()
        if self._arena is None or len(self._arena.matches) < len(matches):
            if self._arena is not None:
                self._arena.close()
            self._arena = Arena(self.setup, range(1 if alone else len(matches)), evaluating=True)
        episodes = self._arena.play(matches, lambda name: (self.player(name), manner))
        if alone:
            self.close()
        return episodes

    def close(self) -> None:
        for arena in (self._arena, self._collector and self._collector.arena):
            if arena:
                arena.close()
        self._arena = self._collector = None
