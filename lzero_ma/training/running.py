"""Runs a trainer to its end, with a progress bar, and saves when a signal asks it to stop."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from lzero_ma.training.run import Run

log = logging.getLogger("lzero_ma")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stop:
    """The first signal is noted, so that the round can finish. A second one stops at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.listeners: list[Callable[[], None]] = []

    def __call__(self, number: int, _: Any) -> None:
        # Schedulers repeat SIGTERM, and wrappers pass it on; that is no reason to lose work.
        if self.signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = self.signal or number
        for listener in self.listeners:
            listener()

    def raise_if_asked(self) -> None:
        if self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal is not None:
            raise SystemExit(128 + self.signal)


@contextmanager
def deferred_signals() -> Iterator[Stop]:
    stop = Stop()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    previous = {number: signal.signal(number, stop) for number in _SIGNALS}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    stop.raise_if_asked()


def run_to_end(run: Run, stop: Stop, max_updates: int | None = None) -> None:
    config = run.config
    stop.listeners.append(run.crew.interrupt)
    if run.env_step:
        state = "is finished" if run.finished else "resumes"
        log.info("%s %s at env step %s", run.folder.path, state, f"{run.env_step:,}")
    with ProgressBar(config.max_env_step, config.max_minutes, config.log.progress) as bar:
        while not (run.finished or stop.signal):
            if max_updates is not None and run.updates >= max_updates:
                break
            run.step()
            bar.show(run.env_step, run.wall_s, run.last_return)
        if stop.signal:
            run.save()
        else:
            run.conclude()
            bar.show(run.env_step, run.wall_s, run.last_return)
    if stop.signal:
        log.warning("saved at env step %s; the same command resumes", f"{run.env_step:,}")
    else:
        log.info("%s", _summary(run))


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
