"""Signals that ask a run to stop: they are noted, so that it can save first."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

GRACE_S = 20.0  # for the work in hand to end; Slurm and Kubernetes kill after 30
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stop:
    """The handler. A second Ctrl-C stops at once."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self.listeners: list[Callable[[], None]] = []
        # Called on the main thread, with its frame, every second once the grace is over.
        self.on_overdue: Callable[[FrameType | None], None] | None = None
        self.ended = threading.Event()
        self.reminder = threading.Thread(target=self._remind, daemon=True)
        self._process, self._overdue = os.getpid(), False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # a simulator that was forked from us
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # Schedulers repeat SIGTERM, and wrappers pass it on; that is no reason to lose work.
        if self.signal is not None and number == signal.SIGINT:
            raise KeyboardInterrupt
        if self.signal is None:
            self.signal = number
            self.reminder.start()
        for listener in self.listeners:
            listener()
        if self._overdue and self.on_overdue:
            self.on_overdue(frame)

    def _remind(self) -> None:
        self._overdue = not self.ended.wait(GRACE_S)
        while self.on_overdue and not self.ended.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            self.ended.wait(1)


@contextmanager
def deferred_signals(*listeners: Callable[[], None]) -> Iterator[Stop]:
    """On leaving, it raises KeyboardInterrupt or SystemExit for a signal that came meanwhile."""
    stop = Stop()
    stop.listeners += listeners
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return
    # Under nohup, a hang-up is meant to change nothing.
    ignored = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    previous = {number: signal.signal(number, stop) for number in _SIGNALS[: 3 - ignored]}
    try:
        yield stop
    finally:
        stop.ended.set()
        # A thread that frees tensors while Python exits aborts the process.
        if stop.reminder.is_alive():
            stop.reminder.join()
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
    if stop.signal == signal.SIGINT:
        raise KeyboardInterrupt
    if stop.signal is not None:
        raise SystemExit(128 + stop.signal)
