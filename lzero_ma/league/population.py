"""Population-based training: members train in runs of their own, and the worst is replaced."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.algorithms.player import ActMode
from lzero_ma.config.resolve import unmet_condition, value_of
from lzero_ma.config.schema import OPTIONS
from lzero_ma.errors import InputError
from lzero_ma.files import writing
from lzero_ma.league.member import Orders, Report, advance, member_setup
from lzero_ma.league.players import seatings
from lzero_ma.league.seating import Seating
from lzero_ma.rollout.matches import LEARNER, Episode, Match
from lzero_ma.rollout.setup import Setup
from lzero_ma.seeding import FIRST_TRAINING_SEED, generator
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.storage.stored import starting_point
from lzero_ma.training.run import Run
from lzero_ma.workers.evaluation import play_matches
from lzero_ma.workers.pool import Job, Resource
from lzero_ma.workers.state import SETUP

# The options that a learner reads afresh in every round.
MUTABLE = (
    *("learning_rate", "weight_decay", "grad_clip_value", "target_update_theta"),
    *("ssl_loss_weight", "policy_entropy_weight"),
)
MUTATION = 2.0  # the greatest factor, either way


@dataclass
class _Member:
    options: dict[str, float]
    weights: dict[str, np.ndarray]
    inherited: dict[str, Any] | None = None  # the weights and optimiser that it is to take over
    best_score: float | None = None
    rows: int = 0  # of its own log that ours has copied
    updates: int = 0


class Population(Run):
    """`env_step` counts one member's steps. docs/partners.md describes a round."""

    jobs_are_runs = True

    def __init__(self, setup: Setup, run_dir: Path) -> None:
        self.options = options = setup.config.population
        self._matchmaker = Seating(setup)
        self._cross_play, self.keeps_best = _plays_across(setup), self._matchmaker.keeps_best
        if not (self._cross_play or self.keeps_best):
            raise InputError(
                "members on opposed sides can be ranked only against each other: "
                "population.cross_play must not be False"
            )
        _check_mutations(setup)
        self._members: list[_Member] = []
        self._reports: dict[int, Report] = {}  # of the members that have finished this round
        self._leader = 0
        step = setup.config.round_steps
        self.round_steps = -(-options.round_env_steps // step) * step
        super().__init__(setup, run_dir)

    @property
    def updates(self) -> int:
        return self._members[self._leader].updates

    def _build(self, fresh: bool) -> None:
        if not fresh:
            return
        start = starting_point(self.setup)
        configured = {key: value_of(self.config, key) for key in self.options.mutate}
        for number in range(self.options.size or 0):
            options = self._mutated(configured, "start", number) if number else configured
            own = member_setup(self.setup, number)
            weights = start.weights if start else own.build_policy().weights()
            self._members.append(_Member(options, weights))

    def snapshot(self, **facts: Any) -> Snapshot:
        return self._snapshot_of(self._leader, **facts)

    def step(self) -> None:
        """Returns early, with the round unfinished, if a member's job did: see `advance`."""
        target = self.env_step + self.round_steps
        partners = [member.weights for member in self._members] if self._cross_play else []
        jobs = {}
        for number, member in enumerate(self._members):
            if number not in self._reports:
                own = (member.options, member.weights, member.inherited)
                orders = Orders(self.env_step, target, *own, partners, member.rows)
                folder = self.checkpoints.folder / "members" / str(number)
                jobs[number] = Job(
                    advance, (member_setup(self.setup, number), orders), folder=folder
                )
        with self.timed("members"):
            reports = zip(jobs, self.workers.share(list(jobs.values())), strict=True)
        self._reports |= {number: report for number, report in reports if report}
        if len(self._reports) == len(self._members):
            self.env_step = target
            self._select([self._reports.pop(number) for number in range(len(self._members))])
            self.evaluate()
        self.save()

    def _select(self, reports: list[Report]) -> None:
        for number, (member, report) in enumerate(zip(self._members, reports, strict=True)):
            member.weights, member.inherited = report.learned_state["policy"], None
            member.rows, member.updates = member.rows + len(report.rows), report.updates
            for row in report.rows:
                self.log.add(row | {"member": number, "wall_s": round(self.wall_s, 3)})
        scores = self._scores()
        for number, (member, score) in enumerate(zip(self._members, scores, strict=True)):
            if member.best_score is None or score >= member.best_score:
                member.best_score, folder = score, self.folder.path / "members"
                with writing(folder):
                    folder.mkdir(exist_ok=True)
                self._snapshot_of(number, score=score).save(folder / f"{number}.safetensors")
        order = np.argsort(-np.array(scores), kind="stable").tolist()
        self._leader, last = order[0], order[-1]
        trained = {str(n): member.options for n, member in enumerate(self._members)}
        parent, child = self._members[self._leader], self._members[last]
        child.options = self._mutated(parent.options, "round", self.env_step)
        child.weights, child.inherited = parent.weights, reports[self._leader].learned_state
        metrics = {
            "parent": self._leader,
            "replaced": last,
            "mutated": child.options,
            "options": trained,
        }
        metrics |= {"scores": {str(n): score for n, score in enumerate(scores)}}
        self.record("exploit", metrics | {"total_env_steps": self.env_step * len(scores)})

    def _scores(self) -> list[float]:
        """Each member's mean return beside every member, itself included; all on the same seeds."""
        count, seats = len(self._members), self.setup.spec.agent_count
        random = generator(self.config.seed, "scores", self.env_step)
        seeds = random.integers(FIRST_TRAINING_SEED, 2**31, self.config.eval.episodes).tolist()
        matches, edges = [], [0]
        for number in range(count):
            for other in range(count) if self._cross_play else [number]:
                lineups = seatings(str(number), str(other), self._matchmaker.places, seats)
                matches += self._matchmaker.matches(lineups, seeds)
            edges.append(len(matches))
        episodes = self._play(matches)
        return [
            float(np.mean([episode.return_of(str(number)) for episode in episodes[start:stop]]))
            for number, (start, stop) in enumerate(pairwise(edges))
        ]

    def play_evaluation(self) -> dict[str, Any]:
        return self._matchmaker.summarise(self._play(self._matchmaker.evaluation_matches())) | {
            "member": self._leader
        }

    def _play(self, matches: Sequence[Match]) -> list[Episode]:
        def resource(name: str) -> Resource:
            if name == SETUP:
                return Resource(0, lambda: self.setup)
            if name == LEARNER:
                return Resource(self.env_step, lambda: self._members[self._leader].weights)
            return Resource(self.env_step, lambda: self._snapshot_of(int(name)))

        with self.timed("evaluate"):
            return play_matches(self.workers, matches, resource, ActMode())

    def _snapshot_of(self, number: int, **facts: Any) -> Snapshot:
        member, setup = self._members[number], self.setup
        facts |= {"env_step": self.env_step, "member": number, "options": member.options}
        return Snapshot(self.config, setup.spec, member.weights, facts, setup.model_class)

    def _mutated(self, options: dict[str, float], occasion: str, counter: int) -> dict[str, float]:
        random = generator(self.config.seed, f"mutation at {occasion}", counter)
        return {
            key: float(
                np.clip(
                    value * MUTATION ** random.uniform(-1, 1),
                    OPTIONS[key].low,
                    OPTIONS[key].high,
                )
            )
            for key, value in options.items()
        }

    def _state_dict(self) -> dict[str, Any]:
        return {"leader": self._leader, "members": [vars(member) for member in self._members]}

    def _load_state_dict(self, state: dict[str, Any]) -> None:
        self._leader = state["leader"]
        self._members = [_Member(**member) for member in state["members"]]


def _plays_across(setup: Setup) -> bool:
    asked, several = setup.config.population.cross_play, setup.spec.agent_count > 1
    if asked and not several:
        raise InputError("population.cross_play needs an environment with several agents")
    if asked is not None:
        return asked
    return several and not setup.traits.one_body


def _check_mutations(setup: Setup) -> None:
    config = setup.config
    allowed = [
        f"policy.{name}" for name in MUTABLE if not unmet_condition(config, f"policy.{name}")
    ]
    for key in config.population.mutate:
        if key not in allowed:
            raise InputError(f"population.mutate can name {', '.join(allowed)}; not {key!r}")
        if value_of(config, key) == 0:
            raise InputError(f"population.mutate multiplies {key}, so it must not start at 0")
