"""What every run does with its folder: rows, the best policy, checkpoints and resuming."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.errors import EnvError, InputError
from lzero_ma.files import replace_bytes
from lzero_ma.rollout.setup import Setup, one_thread
from lzero_ma.storage.checkpoint import Checkpoints
from lzero_ma.storage.curve import draw_curve
from lzero_ma.storage.metrics import MetricsLog
from lzero_ma.storage.run_folder import METRICS_FILE, RunFolder
from lzero_ma.storage.snapshot import LAST_POLICY_FILE, POLICY_FILE, Snapshot
from lzero_ma.storage.wandb_logger import wandb_logger
from lzero_ma.workers.backends import start_workers


class Run(ABC):
    """Opens or resumes the run in `run_dir`, and holds it until `close`."""

    keeps_best = True  # False where evaluations do not rank policies: then the latest is kept
    jobs_are_runs = False

    def __init__(self, setup: Setup, run_dir: Path) -> None:
        self._started = time.monotonic()
        self.setup, self.config = setup, setup.config
        self.env_step = 0
        self.seconds: dict[str, float] = defaultdict(float)
        self._evaluated_at, self.saved_at = -1, 0
        self._best_return: float | None = None
        self._best_policy = b""
        self._rows_drawn = -1
        with ExitStack() as stack:
            self.folder = RunFolder(run_dir, setup)
            stack.callback(self.folder.close)
            self.checkpoints = Checkpoints(self.folder.path / "ckpt")
            state = self._newest_state()
            self.workers = start_workers(setup, self.jobs_are_runs)
            stack.callback(self.workers.close)
            stack.enter_context(one_thread())
            self._build(fresh=state is None)
            if state is None:
                self.folder.write_config()
            self.log = MetricsLog(self.folder.path, keep=state["rows"] if state else 0)
            if self.config.log.wandb:
                logger = wandb_logger(self.folder, self.log.rows)
                self.log.mirror = stack.enter_context(logger)
            if state is None:
                self.save()
            else:
                self._resume(state)
                self.folder.write_config()
            self.close = stack.pop_all().close

    @property
    @abstractmethod
    def updates(self) -> int: ...

    @abstractmethod
    def step(self) -> None:
        """One round, and whatever falls due with it."""

    @abstractmethod
    def snapshot(self, **facts: Any) -> Snapshot:
        """The policy as it stands."""

    @abstractmethod
    def _build(self, fresh: bool) -> None: ...

    @abstractmethod
    def play_evaluation(self) -> dict[str, Any]: ...

    @abstractmethod
    def _state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def _load_state_dict(self, state: dict[str, Any]) -> None: ...

    @property
    def wall_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def finished(self) -> bool:
        minutes, goal, best = (
            self.config.max_minutes,
            self.config.eval.stop_return,
            self._best_return,
        )
        return (
            self.env_step >= self.config.max_env_step
            or (minutes is not None and self.wall_s >= 60 * minutes)
            or (goal is not None and best is not None and best >= goal)
        )

    @property
    def last_return(self) -> float | None:
        """Of the newest evaluation; before the first, of the newest training episodes."""
        for kind in ("eval", "collect"):
            for row in reversed(self.log.rows):
                if row["kind"] == kind and "return_mean" in row:
                    return float(row["return_mean"])
        return None

    @property
    def checkpoint_due(self) -> bool:
        return self.wall_s - self._saved_wall_s >= 60 * self.config.log.checkpoint_minutes

    def record(self, kind: str, metrics: dict[str, Any]) -> None:
        counters = {"env_step": self.env_step, "train_iter": self.updates}
        self.log.add({"kind": kind, **counters, "wall_s": round(self.wall_s, 3), **metrics})

    def evaluate(self) -> None:
        metrics = self.play_evaluation()
        self.record("eval", metrics)
        self._evaluated_at, score = self.env_step, metrics["return_mean"]
        if self._best_return is None or score >= self._best_return or not self.keeps_best:
            self._best_return = score
            self._best_policy = self.snapshot(return_mean=score).to_bytes()
            replace_bytes(self.folder.path / POLICY_FILE, self._best_policy)
        if self.saved_at == 0:
            self._draw()

    def conclude(self) -> None:
        """Ends with an evaluation and a checkpoint; does nothing if the run already has."""
        if self._evaluated_at < self.env_step:
            self.evaluate()
        elif self.saved_at == self.env_step:
            return
        self.save()

    def save(self) -> None:
        with self.timed("save"):
            self.log.sync()
            common = {
                "env_step": self.env_step,
                "wall_s": self.wall_s,
                "seconds": dict(self.seconds),
                "rows": len(self.log.rows),
                "evaluated_at": self._evaluated_at,
                "best_return": self._best_return,
                "best_policy": np.frombuffer(self._best_policy, np.uint8),
            }
            self.checkpoints.save(self.env_step, common | self._state_dict())
            if self.env_step:
                self._draw()
                self.snapshot().save(self.folder.path / LAST_POLICY_FILE)
                if self._best_return is None:  # stopped before its first evaluation
                    self.snapshot().save(self.folder.path / POLICY_FILE)
        self.saved_at, self._saved_wall_s = self.env_step, self.wall_s

    @contextmanager
    def saving_on_env_error(self) -> Iterator[None]:
        try:
            yield
        except EnvError:
            self.save()
            raise

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start

    def _draw(self) -> None:
        if self._rows_drawn != len(self.log.rows):
            self._rows_drawn = len(self.log.rows)
            draw_curve(self.log.rows, self.config.env.env_id, self.folder.path / "curve.png")

    def _newest_state(self) -> dict[str, Any] | None:
        state = self.checkpoints.load()
        results = [self.folder.path / name for name in (METRICS_FILE, POLICY_FILE)]
        if state is None and any(path.exists() and path.stat().st_size for path in results):
            raise InputError(
                f"{self.folder.path} holds a run without its checkpoints, so it cannot resume; "
                "policy.model_path can start a new run from its policy"
            )
        return state

    def _resume(self, state: dict[str, Any]) -> None:
        self.env_step = self.saved_at = state["env_step"]
        self._started -= state["wall_s"]
        self._saved_wall_s = self.wall_s
        self.seconds, self._evaluated_at = (
            defaultdict(float, state["seconds"]),
            state["evaluated_at"],
        )
        self._best_return, self._best_policy = state["best_return"], state["best_policy"].tobytes()
        if self._best_policy:
            replace_bytes(self.folder.path / POLICY_FILE, self._best_policy)
        self._load_state_dict(state)
