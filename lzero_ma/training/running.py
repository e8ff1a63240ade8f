"""Runs a trainer to its end, with a progress bar, and saves when a signal asks it to stop."""

import logging
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType

from tqdm import tqdm

from lzero_ma.errors import EnvError
from lzero_ma.training.callbacks import Callbacks
from lzero_ma.training.run import Run
from lzero_ma.workers.signals import Stop

log = logging.getLogger("lzero_ma")
SILENCE_S = 120.0  # without a finished round, before the environment is named


def run_to_end(run: Run, stop: Stop, callbacks: Callbacks, max_updates: int | None = None) -> None:
    config = run.config
    stop.listeners.append(run.workers.interrupt)
    stop.on_overdue = partial(_abandon_round, run)
    if run.env_step:
        state = "is finished" if run.finished else "resumes"
        log.info("%s %s at env step %s", run.folder.path, state, f"{run.env_step:,}")
    bar = ProgressBar(config.max_env_step, config.max_minutes, config.log.progress)
    try:
        with bar, run.saving_on_env_error(), _naming_a_hang(run):
            while not (run.finished or stop.signal or callbacks.stopped):
                if max_updates is not None and run.updates >= max_updates:
                    break
                run.step()
                callbacks.notify()
                bar.show(run.env_step, run.wall_s, run.last_return)
            if stop.signal or (callbacks.stopped and not run.finished):
                run.save()
            else:
                run.conclude()
                callbacks.notify()
                bar.show(run.env_step, run.wall_s, run.last_return)
    except EnvError as error:
        if not stop.signal:
            raise
        log.warning("%s", error)
    finally:
        stop.on_overdue = None
    if stop.signal or (callbacks.stopped and not run.finished):
        log.warning("saved at env step %s; the same command resumes", f"{run.env_step:,}")
    else:
        log.info("%s", _summary(run))


def _abandon_round(run: Run, frame: FrameType | None) -> None:
    if not run.workers.waiting:  # the learner is in the middle of an update, which must end first
        return
    for member in run.workers.members:
        member.show_stack()
    time.sleep(0.2)  # for them to print
    here = "".join(traceback.format_stack(frame, limit=4)).rstrip()
    raise EnvError(
        f"the environment {run.config.env.env_id} seems to hang, so its round is given up. Busy "
        f"workers have printed their stacks; this process was at:\n{here}"
    )


@contextmanager
def _naming_a_hang(run: Run) -> Iterator[None]:
    ended = threading.Event()

    def watch() -> None:
        env_step = run.env_step
        while not ended.wait(SILENCE_S):
            if run.env_step == env_step and run.workers.waiting and not run.jobs_are_runs:
                log.warning(
                    "no round has ended for %d seconds. If the environment %s hangs, Ctrl-C or "
                    "SIGTERM saves the run and shows where",
                    *(SILENCE_S, run.config.env.env_id),
                )
            env_step = run.env_step

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()  # or it may be freeing the run's tensors as Python exits, which aborts


class ProgressBar:
    def __init__(self, max_env_step: int, max_minutes: float | None, shown: bool) -> None:
        self._max_seconds = float("inf") if max_minutes is None else 60 * max_minutes
        self._bar = tqdm(
            total=max_env_step,
            disable=not shown,
            bar_format="{percentage:3.0f}%|{bar}| {n:,}/{total:,} steps{postfix}",
            mininterval=0.5 if sys.stderr and sys.stderr.isatty() else 30,  # spare a log file
            miniters=0,
        )
        self._max_env_step = max_env_step
        self._first: tuple[int, float] | None = None

    def __enter__(self) -> "ProgressBar":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def show(self, env_step: int, wall_s: float, last_return: float | None) -> None:
        self._first = self._first or (env_step, time.monotonic())
        parts = [] if last_return is None else [f"return {last_return:,.1f}"]
        if env_step > self._first[0]:
            rate = (env_step - self._first[0]) / (time.monotonic() - self._first[1])
            left = min((self._max_env_step - env_step) / rate, self._max_seconds - wall_s)
            parts = [f"{rate:,.0f} steps/s", *parts, f"{tqdm.format_interval(max(0, left))} left"]
        if not self._bar.disable:
            self._bar.set_postfix_str(", ".join(parts), refresh=False)
            self._bar.update(min(env_step, self._max_env_step) - self._bar.n)


def _summary(run: Run) -> str:
    spent = ", ".join(f"{name} {seconds:,.0f}" for name, seconds in sorted(run.seconds.items()))
    return (
        f"{run.env_step:,} env steps in {tqdm.format_interval(run.wall_s)}; last evaluation "
        f"{run.last_return:,.1f}; results in {run.folder.path}\n"
        f"seconds, over all processes: {spent}"
    )
