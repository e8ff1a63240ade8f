"""The one training loop. `step` plays a round; docs/architecture.md draws its schedule."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lzero_ma.buffer.segment import GameSegment
from lzero_ma.errors import InputError
from lzero_ma.files import replace_bytes
from lzero_ma.policy.build import build_learner
from lzero_ma.policy.learner import Request
from lzero_ma.policy.player import Manner
from lzero_ma.policy.snapshot import POLICY_FILE, Snapshot
from lzero_ma.training.backends import start_crew
from lzero_ma.training.checkpoint import Checkpoints
from lzero_ma.training.coach import Coach
from lzero_ma.training.collector import Harvest, Progress, advance
from lzero_ma.training.curve import draw_curve
from lzero_ma.training.evaluator import play_matches
from lzero_ma.training.matches import LEARNER, Episode, Match, Odds
from lzero_ma.training.metrics import Metrics
from lzero_ma.training.run_folder import METRICS_FILE, RunFolder
from lzero_ma.training.setup import Setup, one_thread
from lzero_ma.training.station import PROGRESS, SETUP, Station
from lzero_ma.training.tally import Tally
from lzero_ma.training.wandb_logger import wandb_logger
from lzero_ma.training.workers import Job, Supply

_REANALYSIS_ROWS = 960  # in one job: small, so that whoever is free can take the next
log = logging.getLogger("lzero_ma")


class Trainer:
    """Opens or resumes the run in `run_dir`, and holds it until `close`."""

    def __init__(self, setup: Setup, run_dir: Path, coach: Coach | None = None) -> None:
        self._started = time.monotonic()
        self.setup, self.config, self.coach = setup, setup.config, coach or Coach(setup)
        self.round_steps = (
            self.config.env.collector_env_num * self.config.policy.game_segment_length
        )
        self.env_step = 0
        self.progress: list[Progress] = [{} for _ in range(self.config.env.collector_env_num)]
        self.seconds: dict[str, float] = defaultdict(float)
        self._collected, self._learnt = Tally(), Tally()
        self._evaluated_at = self._logged_at = self._saved_at = 0
        self._best_return: float | None = None
        self._best_policy = b""
        self._hand_overs = 0
        with ExitStack() as stack:
            self.folder = RunFolder(run_dir, self.config, setup.spec)
            stack.callback(self.folder.close)
            self.crew = start_crew(self.config.workers)
            stack.callback(self.crew.close)
            stack.enter_context(one_thread())
            self.learner = build_learner(self.config, setup.build_policy())
            self._checkpoints = Checkpoints(self.folder.path / "ckpt")
            self._open(stack)
            self.close = stack.pop_all().close

    @property
    def wall_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def finished(self) -> bool:
        minutes = self.config.max_minutes
        out_of_time = minutes is not None and self.wall_s >= 60 * minutes
        goal, best = self.config.eval.stop_return, self._best_return
        reached = goal is not None and best is not None and best >= goal
        return (
            out_of_time
            or reached
            or self.coach.finished
            or self.env_step >= self.config.max_env_step
        )

    @property
    def last_return(self) -> float | None:
        """Of the newest evaluation; before the first, of the newest training episodes."""
        for kind in ("eval", "collect"):
            for row in reversed(self.metrics.rows):
                if row["kind"] == kind and "return_mean" in row:
                    return float(row["return_mean"])
        return self._collected.means().get("return_mean")

    def step(self) -> None:
        """One round, and whatever falls due with it."""
        learner = self.learner
        with self._timed("replay"):
            collections = self._collection_jobs(self.coach.odds(self))
            request = learner.request(self.env_step, self.round_steps)
            finish = self.crew.start(collections, self._reanalysis_jobs(request))
        if learner.overlaps:
            self._learn()
        with self._timed("help_or_wait"):
            results = finish()
        self.env_step += self.round_steps
        with self._timed("replay"):
            episodes = self._absorb(results[: len(collections)], results[len(collections) :])
        if not learner.overlaps:
            self._learn()
        self.hand_over()
        self.coach.after_round(self, episodes)
        if self.is_due(self.config.log.every_env_steps):
            self._log_progress()
        if self.is_due(self.config.eval.every_env_steps):
            self._evaluate()
        if self.wall_s - self._saved_wall_s >= 60 * self.config.log.checkpoint_minutes:
            self.save()

    def conclude(self) -> None:
        """Ends with an evaluation and a checkpoint; does nothing if the run already has."""
        if self._evaluated_at < self.env_step or self._best_return is None:
            if self._logged_at < self.env_step:
                self._log_progress()
            self._evaluate()
        elif self._saved_at == self.env_step:
            return
        self.save()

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
        with self._timed("evaluate"):
            return play_matches(self.crew, matches, self.supply, Manner())

    def record(self, kind: str, figures: dict[str, Any]) -> None:
        counters = {"env_step": self.env_step, "train_iter": self.learner.updates}
        self.metrics.add({"kind": kind, **counters, "wall_s": round(self.wall_s, 3), **figures})

    def supply(self, name: str) -> Supply:
        if name == SETUP:
            return Supply(0, lambda: self.setup)
        if name == LEARNER:
            weights = self._weights
            return Supply(self._hand_overs, lambda: weights)
        return self.coach.supply(self, name)

    def players_under_way(self) -> set[str]:
        return {name for entry in self.progress for name in entry.get("match", {}).get("seats", ())}

    def save(self) -> None:
        with self._timed("save"):
            self.metrics.sync()
            self._saved_at = self.env_step
            self._checkpoints.save(self.env_step, self._state_dict())
            self.coach.after_checkpoint(self)
            if self.env_step:
                draw_curve(
                    self.metrics.rows, self.config.env.env_id, self.folder.path / "curve.png"
                )
                if self._best_return is None:  # stopped before any evaluation
                    self.snapshot().save(self.folder.path / POLICY_FILE)
        self._saved_wall_s = self.wall_s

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
        decided = segment.seen & segment.acted
        if "gain" in segment.notes and decided.any():
            self._collected.add({"search_gain": float(segment.notes["gain"][decided].mean())})
        return episodes

    def _learn(self) -> None:
        with self._timed("learn"), _without_subnormals():
            self._learnt.add(self.learner.learn(self.env_step))

    def _log_progress(self) -> None:
        collected: dict[str, Any] = self._collected.means()
        collected["episodes"] = self._collected.count("return_mean")
        if collected["episodes"]:
            collected["return_std"] = self._collected.deviation("return_mean")
        seconds = {name: round(total, 3) for name, total in self.seconds.items()}
        self.record("collect", collected | {"seconds": seconds})
        if learnt := self._learnt.means():
            self.record("learn", learnt)
        self._collected, self._learnt, self._logged_at = Tally(), Tally(), self.env_step

    def _evaluate(self) -> None:
        figures = self.coach.evaluate(self)
        self.record("eval", figures)
        self._evaluated_at, score = self.env_step, figures["return_mean"]
        if self._best_return is None or score >= self._best_return or not self.coach.keeps_best:
            self._best_return = score
            self._best_policy = self.snapshot(return_mean=score).to_bytes()
            replace_bytes(self.folder.path / POLICY_FILE, self._best_policy)
        if self._saved_at == 0:
            draw_curve(self.metrics.rows, self.config.env.env_id, self.folder.path / "curve.png")

    def _open(self, stack: ExitStack) -> None:
        path, state = self.folder.path, self._checkpoints.load()
        if (
            state is None
            and (path / METRICS_FILE).exists()
            and (path / METRICS_FILE).stat().st_size
        ):
            raise InputError(f"{path} holds a run without its ckpt folder, so it cannot resume")
        start = self.setup.starting_point() if state is None else None
        self.folder.write_config()
        self.metrics = Metrics(path, keep=state["rows"] if state else 0)
        if self.config.log.wandb:
            self.metrics.mirror = stack.enter_context(wandb_logger(self.folder, self.metrics.rows))
        if state is not None:
            self._load_state_dict(state)
            if self._best_policy:
                replace_bytes(path / POLICY_FILE, self._best_policy)
        elif start is not None:
            self.learner.start_from(start.weights)
        self.hand_over()
        self._saved_wall_s = self.wall_s
        if state is None:
            self.coach.start(self)
            self.save()

    def _parts(self) -> dict[str, Any]:
        tallies = {"collected": self._collected, "learnt": self._learnt}
        return {"learner": self.learner, "coach": self.coach, **tallies}

    def _state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()} | {
            "env_step": self.env_step,
            "wall_s": self.wall_s,
            "seconds": dict(self.seconds),
            "rows": len(self.metrics.rows),
            "progress": self.progress,
            "evaluated_at": self._evaluated_at,
            "logged_at": self._logged_at,
            "best_return": self._best_return,
            "best_policy": np.frombuffer(self._best_policy, np.uint8),
        }

    def _load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        self.env_step = self._saved_at = state["env_step"]
        self._started -= state["wall_s"]
        self.seconds, self.progress = defaultdict(float, state["seconds"]), state["progress"]
        self._evaluated_at, self._logged_at = state["evaluated_at"], state["logged_at"]
        self._best_return, self._best_policy = state["best_return"], state["best_policy"].tobytes()

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start


@contextmanager
def _without_subnormals() -> Iterator[None]:
    """Adam's moments decay into them, and they are slow. Environments keep the usual arithmetic."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
