"""What a process keeps between jobs, and the jobs that it can be given.

A job's result depends only on its arguments and resources. So any process may do or redo it.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

from lzero_ma.algorithms.base import Policy, WorkerTask
from lzero_ma.algorithms.player import ActMode, Player
from lzero_ma.rollout.arena import Arena
from lzero_ma.rollout.collector import Collector, Rollout
from lzero_ma.rollout.matches import LEARNER, Episode, Match, MatchDistribution
from lzero_ma.rollout.setup import Setup

SETUP, PROGRESS = "setup", "progress"  # names of resources; every other one is a player's
_BUILT_PLAYERS = 64


class WorkerState:
    def __init__(self) -> None:
        self.interrupted = False
        self.listeners: list[Callable[[], None]] = []
        self._resources: dict[str, Any] = {}
        self._players: dict[str, Player] = {}
        self._learner: Policy | None = None
        self._collector: Collector | None = None
        self._arena: Arena | None = None

    def interrupt(self) -> None:
        self.interrupted = True
        for listener in self.listeners:
            listener()

    def receive(self, resources: dict[str, Any]) -> None:
        """Takes new resources; None withdraws one."""
        for name, resource in resources.items():
            self._resources[name] = resource
            self._players.pop(name, None)

    @property
    def setup(self) -> Setup:
        return self._resources[SETUP]

    def player(self, name: str) -> Player:
        """Built when first needed. Only the learner is ever on a GPU."""
        if name not in self._players:
            if len(self._players) >= _BUILT_PLAYERS:
                del self._players[next(iter(self._players))]
            self._players[name] = (
                self.learner() if name == LEARNER else self._resources[name].build()
            )
        return self._players[name]

    def learner(self) -> Policy:
        if self._learner is None:
            self._learner = self.setup.build_policy(
                on_cpu=self.setup.config.workers.backend == "ray"
            )
        if LEARNER not in self._players:
            self._learner.load_weights(self._resources[LEARNER])
            self._players[LEARNER] = self._learner
        return self._learner

    def collect(self, envs: range, distribution: MatchDistribution, mode: ActMode) -> Rollout:
        # Frozen players sample too, so that the learner meets more than one line of play.
        def lookup(name: str) -> tuple[Player, ActMode]:
            return self.player(name), mode if name == LEARNER else ActMode(temperature=1.0)

        if (progress := self._resources.pop(PROGRESS, None)) is not None:
            if self._collector is not None:
                self._collector.arena.close()
            self._collector = Collector(self.setup, envs)
            self._collector.restore(progress, lookup)
        assert self._collector is not None
        return self._collector.collect(lookup, distribution, self.learner())

    def run_task(self, task: WorkerTask) -> tuple[Any, float]:
        """Its result, and the seconds that it took."""
        start = time.perf_counter()
        return task(self.learner()), time.perf_counter() - start

    def play(self, matches: Sequence[Match], mode: ActMode) -> list[Episode]:
        alone = self.setup.one_env_at_a_time
        if alone:
            self.close()
        if self._arena is None or len(self._arena.matches) < len(matches):
            if self._arena is not None:
                self._arena.close()
            self._arena = Arena(self.setup, range(1 if alone else len(matches)), evaluating=True)
        episodes = self._arena.play(matches, lambda name: (self.player(name), mode))
        if alone:
            self.close()
        return episodes

    def close(self) -> None:
        for arena in (self._arena, self._collector and self._collector.arena):
            if arena:
                arena.close()
        self._arena = self._collector = None
