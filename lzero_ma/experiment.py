"""One whole run, from a checked setup to its policy and its pictures."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any, Self

from lzero_ma.analysis.evaluation import record_run
from lzero_ma.analysis.league_plots import draw_league
from lzero_ma.analysis.video import check_video_path
from lzero_ma.config.resolve import flatten
from lzero_ma.config.script import Script
from lzero_ma.envs.source import EnvLike
from lzero_ma.errors import InputError, RunError
from lzero_ma.league.runs import open_run
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.metrics import Row
from lzero_ma.storage.resuming import prepare_run
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.team import Team
from lzero_ma.training.callbacks import Callback, Callbacks, checked
from lzero_ma.training.run import Run
from lzero_ma.training.running import run_to_end
from lzero_ma.workers.signals import deferred_signals


def run_experiment(
    setup: Setup, folder: Path, max_updates: int | None = None, callbacks: Sequence[Callback] = ()
) -> Snapshot:
    checked(callbacks)
    with deferred_signals() as stop, closing(_open(setup, folder)) as run:
        run_to_end(run, stop, Callbacks(run, callbacks), max_updates)
        draw_league(run.log.rows, folder)
    record_run(setup, folder)
    return Snapshot.load(folder, setup.model_class)


def prepare_call(
    env: EnvLike,
    run_dir: str | PathLike[str] | None,
    options: Mapping[str, Any] | None,
    **arguments: Any,
) -> tuple[Setup, Path]:
    given = flatten({} if options is None else options)
    for key, value in arguments.items():
        if value is not None and given.setdefault(key, value) != value:
            raise InputError(f"{key} is {value!r} as an argument, but {given[key]!r} in options")
    return prepare_run(Script({}, env), given, run_dir)


class Trainer:
    """A run that you step yourself, with `train`'s arguments. Closing it saves."""

    def __init__(
        self,
        env: EnvLike,
        run_dir: str | PathLike[str] | None = None,
        seed: int | None = None,
        max_env_step: int | None = None,
        max_minutes: float | None = None,
        options: Mapping[str, Any] | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        checked(callbacks)
        limits = {"max_env_step": max_env_step, "max_minutes": max_minutes}
        self._run = _open(*prepare_call(env, run_dir, options, seed=seed, **limits))
        self._callbacks, self._open = Callbacks(self._run, callbacks), True

    @property
    def env_step(self) -> int:
        return self._run.env_step

    @property
    def finished(self) -> bool:
        return self._run.finished or self._callbacks.stopped

    @property
    def team(self) -> Team:
        """A copy of the policy as it would be saved now."""
        return Team(self._run.snapshot())

    def step(self) -> None:
        """One round, and whatever falls due with it. A signal takes effect once it is over."""
        run = self._opened()
        if self.finished:
            raise RunError("the run is finished; a higher max_env_step extends it")
        with deferred_signals():
            try:
                with run.saving_on_env_error():
                    run.step()
            except BaseException:  # half a round must not be saved
                self._open = False
                run.close()
                raise
            self._callbacks.notify()

    def evaluate(self) -> Row:
        """The metrics of an `eval` row for `team`. It logs and changes nothing."""
        return self._opened().play_evaluation()

    def close(self) -> None:
        if not self._open:
            return
        self._open = False
        with deferred_signals(), closing(self._run) as run:
            if run.finished:
                run.conclude()
                self._callbacks.notify()
            elif run.saved_at < run.env_step:
                run.save()
            draw_league(run.log.rows, run.folder.path)
        if run.finished:
            record_run(run.setup, run.folder.path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _opened(self) -> Run:
        if not self._open:
            raise RunError("this Trainer is closed; a new one resumes its run")
        return self._run


def _open(setup: Setup, folder: Path) -> Run:
    if setup.config.log.video:
        check_video_path(folder / f"video.{setup.config.log.video}")
    return open_run(setup, folder)
