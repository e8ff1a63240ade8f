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

from lzero_ma import ctree
from lzero_ma.algorithms.build import build_learner
from lzero_ma.algorithms.player import ActMode
from lzero_ma.replay.segment import GameSegment
from lzero_ma.rollout.collector import Progress, Rollout, advance
from lzero_ma.rollout.matches import LEARNER, Episode, Match, MatchDistribution
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.storage.stored import starting_point
from lzero_ma.training.matchmaker import Matchmaker
from lzero_ma.training.run import Run
from lzero_ma.training.running_means import RunningMeans
from lzero_ma.workers.evaluation import play_matches
from lzero_ma.workers.pool import Job, Resource
from lzero_ma.workers.state import PROGRESS, SETUP, WorkerState

log = logging.getLogger("lzero_ma")
_MEANS = ("collected", "learnt", "by_agent", "info")  # since the last rows


class TrainingRun(Run):
    def __init__(self, setup: Setup, run_dir: Path, matchmaker: Matchmaker) -> None:
        self.matchmaker = matchmaker
        self.keeps_best = self.matchmaker.keeps_best
        self.round_steps = setup.config.round_steps
        self.progress: list[Progress] = [{} for _ in range(setup.config.env.collector_env_num)]
        self._means = {name: RunningMeans() for name in _MEANS}
        self._hand_overs, self._threads = 0, setup.update_threads
        self._interrupted = False  # the round's updates are made, but its data never came
        super().__init__(setup, run_dir)

    def _build(self, fresh: bool) -> None:
        self.learner = build_learner(self.config, self.setup.build_policy())
        if fresh and (start := starting_point(self.setup)):
            self.learner.start_from(start.weights)
        self.hand_over()
        self.matchmaker.start(self.folder.path, self.snapshot() if fresh else None)

    @property
    def updates(self) -> int:
        return self.learner.updates

    @property
    def finished(self) -> bool:
        return super().finished or self.matchmaker.finished

    def step(self) -> None:
        learner = self.learner
        learner.shaping_weight = self.config.policy.shaping_at(self.env_step)
        with self.timed("replay"):
            distribution = self.matchmaker.distribution(self.env_step)
            random, short = learner.episode_shares(self.env_step)
            short_envs = round((len(self.progress) - 1) * short)
            distribution = replace(distribution, random_share=random, short_envs=short_envs)
            collections = self._collection_jobs(distribution)
            tasks = learner.tasks(self.env_step)
            resources = {name: self.resource(name) for name in (SETUP, LEARNER)}
            jobs = [Job(WorkerState.run_task, (task,), resources) for task in tasks]
            finish = self.workers.start(collections, jobs)
        if learner.overlaps:
            self._learn()
        with self.timed("help_or_wait"):
            self._interrupted = True
            results = finish()
            self._interrupted = False
        self.env_step += self.round_steps
        with self.timed("replay"):
            rollouts, done = results[: len(collections)], results[len(collections) :]
            episodes = self._absorb(rollouts, [result for result, _ in done])
        for task, (_, seconds) in zip(tasks, done, strict=True):
            self.seconds[task.name] += seconds
        if not learner.overlaps:
            self._learn()
        self.hand_over()
        if row := self.matchmaker.after_round(episodes):
            self.record("promote", row)
        if self.is_due(self.config.league.every_env_steps):
            trial = self.play(self.matchmaker.trial_matches(self.env_step))
            if row := self.matchmaker.review(self.snapshot(), trial):
                self.record("promote", row)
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
        for name in self.matchmaker.after_checkpoint():
            self.workers.withdraw(name)

    def is_due(self, every_env_steps: int) -> bool:
        return self.env_step % every_env_steps < self.round_steps

    def hand_over(self) -> None:
        """From now on, jobs get the learner's present weights."""
        self._hand_overs += 1
        self._weights = self.learner.policy.weights()

    def snapshot(self, **facts: Any) -> Snapshot:
        facts = {"env_step": self.env_step, **facts}
        weights = self.learner.result()
        return Snapshot(self.config, self.setup.spec, weights, facts, self.setup.model_class)

    def play(self, matches: Sequence[Match]) -> list[Episode]:
        def resource(name: str) -> Resource:
            result = Resource(("result", self._hand_overs), self.learner.result)
            return result if name == LEARNER else self.resource(name)

        with self.timed("evaluate"):
            return play_matches(self.workers, matches, resource, ActMode())

    def resource(self, name: str) -> Resource:
        if name == SETUP:
            return Resource(0, lambda: self.setup)
        if name == LEARNER:
            weights = self._weights
            return Resource(self._hand_overs, lambda: weights)
        return self.matchmaker.resource(name)

    def players_under_way(self) -> set[str]:
        return {name for entry in self.progress for name in entry.get("match", {}).get("seats", ())}

    def _collection_jobs(self, distribution: MatchDistribution) -> list[Job]:
        # A learner that waits for its data can collect a share itself.
        hands = max(1, len(self.workers.members) - self.learner.overlaps)
        count = len(self.progress)
        edges = np.linspace(0, count, min(hands, count) + 1).round().astype(int).tolist()
        names = {SETUP, LEARNER, *self.players_under_way()}.union(*distribution.lineups)
        resources = {name: self.resource(name) for name in names}
        return [
            Job(
                WorkerState.collect,
                (range(start, stop), distribution, self.learner.exploration(self.env_step)),
                resources
                | {PROGRESS: Resource(self.env_step, partial(list, self.progress[start:stop]))},
                leaves={PROGRESS: self.env_step + self.round_steps},
            )
            for start, stop in pairwise(edges)
        ]

    def _absorb(self, rollouts: list[Rollout], results: list[Any]) -> list[Episode]:
        segment = GameSegment.join([rollout.segment for rollout in rollouts])
        self._means["collected"].add(self.learner.absorb(segment, results, self.env_step))
        news = [progress for rollout in rollouts for progress in rollout.progress]
        self.progress = list(map(advance, self.progress, news))
        for rollout in rollouts:
            for name, seconds in rollout.seconds.items():
                self.seconds[name] += seconds
        if dropped := sum(rollout.unrepeatable for rollout in rollouts):
            log.warning(
                "%d unfinished episodes were begun anew: the environment does not follow its seed",
                dropped,
            )
        episodes = [episode for rollout in rollouts for episode in rollout.episodes]
        episodes = [episode for episode in episodes if episode.match.counts]
        for episode in episodes:
            metrics = {"return_mean": episode.return_of(), "length_mean": episode.length}
            self._means["collected"].add(metrics | episode.metrics)
            self._means["info"].add(episode.info)
            self._means["by_agent"].add(
                dict(zip(self.setup.spec.agents, episode.returns, strict=True))
            )
        self._means["collected"].add({"rounds": 1})
        return episodes

    def _learn(self) -> None:
        with self.timed("learn"), _arithmetic(self._threads):
            self._means["learnt"].add(self.learner.learn(self.env_step))

    def log_progress(self) -> None:
        if not self._means["collected"].count("rounds"):
            return
        collected: dict[str, Any] = self._means["collected"].means()
        del collected["rounds"]
        collected["episodes"] = self._means["collected"].count("return_mean")
        if collected["episodes"]:
            collected["return_std"] = self._means["collected"].std("return_mean")
            collected["info"] = self._means["info"].means()
            by_agent = self._means["by_agent"].means()
            if len(self.setup.spec.teams) > 1 or len(set(by_agent.values())) > 1:
                collected["return_by_agent"] = by_agent
        seconds = {name: round(total, 3) for name, total in self.seconds.items()}
        self.record(
            "collect", collected | self.matchmaker.metrics(self.env_step) | {"seconds": seconds}
        )
        if learnt := self._means["learnt"].means():
            self.record("learn", learnt)
        self._means = {name: RunningMeans() for name in _MEANS}

    def play_evaluation(self) -> dict[str, Any]:
        return self.matchmaker.summarise(self.play(self.matchmaker.evaluation_matches()))

    def _parts(self) -> dict[str, Any]:
        return {"learner": self.learner, **self._means}

    def _state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        acting = self._weights if self._interrupted else None
        parts["matchmaker"] = self.matchmaker.state_dict(self.players_under_way())
        return parts | {"progress": self.progress, "acting_weights": acting}

    def _load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = state["progress"]
        self.matchmaker.load_state_dict(state["matchmaker"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.hand_over()
        if state["acting_weights"]:
            self._weights, self._interrupted = state["acting_weights"], True


@contextmanager
def _arithmetic(threads: int) -> Iterator[None]:
    """Adam's moments decay into subnormals, which are slow. Environments keep the usual rules."""
    torch.set_flush_denormal(True)
    ctree.set_threads(threads)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        ctree.set_threads(1)
