"""The one training loop. `step` plays a round; docs/architecture.md draws its schedule."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lzero_ma.buffer.segment import GameSegment
from lzero_ma.policy.build import build_learner
from lzero_ma.policy.learner import Request
from lzero_ma.policy.player import Manner
from lzero_ma.policy.snapshot import Snapshot
from lzero_ma.training.coach import Coach
from lzero_ma.training.collector import Harvest, Progress, advance
from lzero_ma.training.evaluator import play_matches
from lzero_ma.training.matches import LEARNER, Episode, Match, Odds
from lzero_ma.training.run import Run
from lzero_ma.training.setup import Setup
from lzero_ma.training.station import PROGRESS, SETUP, Station
from lzero_ma.training.tally import Tally
from lzero_ma.training.workers import Job, Supply

_REANALYSIS_ROWS = 960  # in one job: small, so that whoever is free can take the next
log = logging.getLogger("lzero_ma")


class Trainer(Run):
    def __init__(self, setup: Setup, run_dir: Path, coach: Coach) -> None:
        self.coach = coach
        self.keeps_best = self.coach.keeps_best
        self.round_steps = setup.config.round_steps
        self.progress: list[Progress] = [{} for _ in range(setup.config.env.collector_env_num)]
        self._collected, self._learnt, self._by_agent = Tally(), Tally(), Tally()
        self._hand_overs = 0
        self._interrupted = False  # the round's updates are made, but its data never came
        super().__init__(setup, run_dir)

    def _build(self, fresh: bool) -> None:
        self.learner = build_learner(self.config, self.setup.build_policy())
        if fresh and (start := self.setup.starting_point()):
            self.learner.start_from(start.weights)
        self.hand_over()
        self.coach.attach(self, fresh)

    @property
    def updates(self) -> int:
        return self.learner.updates

    @property
    def finished(self) -> bool:
        return super().finished or self.coach.finished

    def step(self) -> None:
        learner = self.learner
        learner.shaping_weight = self.config.policy.shaping_at(self.env_step)
        with self.timed("replay"):
            collections = self._collection_jobs(self._odds())
            request = learner.request(self.env_step)
            finish = self.crew.start(collections, self._reanalysis_jobs(request))
        if learner.overlaps:
            self._learn()
        with self.timed("help_or_wait"):
            self._interrupted = True
            results = finish()
            self._interrupted = False
        self.env_step += self.round_steps
        with self.timed("replay"):
            episodes = self._absorb(results[: len(collections)], results[len(collections) :])
        if not learner.overlaps:
            self._learn()
        self.hand_over()
        self.coach.after_round(episodes)
        if self.is_due(self.config.log.every_env_steps):
            self.log_progress()
        if self.is_due(self.config.eval.every_env_steps):
            self.evaluate()
        if self.checkpoint_due:
            self.save()

    def conclude(self) -> None:
        self.log_progress()
        super().conclude()

    def save(self) -> None:
        super().save()
        self.coach.after_checkpoint()

    def is_due(self, every_env_steps: int) -> bool:
        return self.env_step % every_env_steps < self.round_steps

    def hand_over(self) -> None:
        """From now on, jobs get the learner's present weights."""
        self._hand_overs += 1
        self._weights = self.learner.policy.weights()

    def snapshot(self, **facts: Any) -> Snapshot:
        facts = {"env_step": self.env_step, **facts}
        return Snapshot(self.config, self.setup.spec, self._weights, facts, self.setup.model_class)

    def play(self, matches: Sequence[Match]) -> list[Episode]:
        with self.timed("evaluate"):
            return play_matches(self.crew, matches, self.supply, Manner())

    def supply(self, name: str) -> Supply:
        if name == SETUP:
            return Supply(0, lambda: self.setup)
        if name == LEARNER:
            weights = self._weights
            return Supply(self._hand_overs, lambda: weights)
        return self.coach.supply(name)

    def players_under_way(self) -> set[str]:
        return {name for entry in self.progress for name in entry.get("match", {}).get("seats", ())}

    def _odds(self) -> Odds:
        # One environment always plays whole episodes, so that there are returns to go by.
        short = round((len(self.progress) - 1) * self.learner.opening_left)
        return replace(self.coach.odds(), short_envs=short)

    def _collection_jobs(self, odds: Odds) -> list[Job]:
        # A learner that waits for its data can collect a share itself.
        hands = max(1, len(self.crew.members) - self.learner.overlaps)
        count = len(self.progress)
        edges = np.linspace(0, count, min(hands, count) + 1).round().astype(int).tolist()
        names = {SETUP, LEARNER, *self.players_under_way()}.union(*odds.lineups)
        supplies = {name: self.supply(name) for name in names}
        return [
            Job(
                Station.collect,
                (range(start, stop), odds),
                supplies
                | {PROGRESS: Supply(self.env_step, partial(list, self.progress[start:stop]))},
                leaves={PROGRESS: self.env_step + self.round_steps},
            )
            for start, stop in pairwise(edges)
        ]

    def _reanalysis_jobs(self, request: Request | None) -> list[Job]:
        if request is None:
            return []
        supplies = {name: self.supply(name) for name in (SETUP, LEARNER)}
        parts = [
            slice(i, i + _REANALYSIS_ROWS) for i in range(0, len(request.seed), _REANALYSIS_ROWS)
        ]
        return [Job(Station.reanalyse, (request.part(rows),), supplies) for rows in parts]

    def _absorb(
        self, harvests: list[Harvest], answers: list[tuple[np.ndarray, float]]
    ) -> list[Episode]:
        segment = GameSegment.join([harvest.segment for harvest in harvests])
        targets = np.concatenate([target for target, _ in answers]) if answers else None
        self.learner.absorb(segment, targets, self.env_step)
        news = [progress for harvest in harvests for progress in harvest.progress]
        self.progress = list(map(advance, self.progress, news))
        self.seconds["reanalyse"] += sum(seconds for _, seconds in answers)
        for harvest in harvests:
            for name, seconds in harvest.seconds.items():
                self.seconds[name] += seconds
        if dropped := sum(harvest.unrepeatable for harvest in harvests):
            log.warning(
                "%d unfinished episodes were begun anew: the environment does not follow its seed",
                dropped,
            )
        episodes = [episode for harvest in harvests for episode in harvest.episodes]
        for episode in episodes:
            figures = {"return_mean": episode.return_of(), "length_mean": episode.length}
            self._collected.add(figures | episode.figures)
            self._by_agent.add(dict(zip(self.setup.spec.agents, episode.returns, strict=True)))
        self._collected.add({"rounds": 1})
        decided = segment.seen & segment.acted
        if "gain" in segment.notes and decided.any():
            self._collected.add({"search_gain": float(segment.notes["gain"][decided].mean())})
        return episodes

    def _learn(self) -> None:
        with self.timed("learn"), _without_subnormals():
            self._learnt.add(self.learner.learn(self.env_step))

    def log_progress(self) -> None:
        if not self._collected.count("rounds"):
            return
        collected: dict[str, Any] = self._collected.means()
        del collected["rounds"]
        collected["episodes"] = self._collected.count("return_mean")
        if collected["episodes"]:
            collected["return_std"] = self._collected.deviation("return_mean")
            by_agent = self._by_agent.means()
            if len(self.setup.spec.teams) > 1 or len(set(by_agent.values())) > 1:
                collected["return_by_agent"] = by_agent
        seconds = {name: round(total, 3) for name, total in self.seconds.items()}
        self.record("collect", collected | self.coach.figures() | {"seconds": seconds})
        if learnt := self._learnt.means():
            self.record("learn", learnt)
        self._collected, self._learnt, self._by_agent = Tally(), Tally(), Tally()

    def _play_evaluation(self) -> dict[str, Any]:
        return self.coach.summarise(self.play(self.coach.evaluation_matches()))

    def _parts(self) -> dict[str, Any]:
        tallies = {"collected": self._collected, "learnt": self._learnt, "by_agent": self._by_agent}
        return {"learner": self.learner, "coach": self.coach, **tallies}

    def _state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        acting = self._weights if self._interrupted else None
        return parts | {"progress": self.progress, "acting_weights": acting}

    def _load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = state["progress"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.hand_over()
        if state["acting_weights"]:
            self._weights, self._interrupted = state["acting_weights"], True


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Adam's moments decay into them, and they are slow. Environments keep the usual arithmetic."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
