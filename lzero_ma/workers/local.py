"""A worker in a process of its own on this machine.

It is a fresh interpreter, not a fork and not a re-import of the user's script: forks do not mix
with CUDA or OpenGL, and a script then needs no `if __name__ == "__main__"`.
"""

import faulthandler
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch

from lzero_ma import limits
from lzero_ma.errors import InputError, RunError
from lzero_ma.rollout.setup import Setup
from lzero_ma.workers.pool import Backend, Job, Worker, WorkerLost
from lzero_ma.workers.signals import deferred_signals
from lzero_ma.workers.state import WorkerState

_START = """
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_DFL)
descriptor, parent, *sys.path[:] = sys.argv[1:]
from lzero_ma.workers.local import serve
serve(int(descriptor), int(parent))
"""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


class LocalWorker(Worker):
    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self._variables, self._interrupted = variables or {}, False
        self._replace()

    def _replace(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), str(os.getpid()), *sys.path],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                env={**os.environ, **_ONE_THREAD, **self._variables},
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())
        self._ready = False
        self._idle = False  # it has answered all that it was asked, so it can close politely

    def _call(self, sent: dict[str, Any], job: Job) -> Any:
        message = pack(sent, job)
        self._idle = False
        try:
            if not self._ready:
                self._ready = bool(self._connection.recv_bytes())
                if self._interrupted:
                    self.interrupt()
            self._connection.send_bytes(message)
            # The worker's own children may hold the socket open after it has died.
            while not self._connection.poll(1):
                if self._process.poll() is not None:
                    raise EOFError
            answer = self._connection.recv_bytes()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            code = self._kill()
            if self._interrupted and job.folder:  # its run keeps the last checkpoint
                return None
            raise WorkerLost(
                f"it was killed by {signal.Signals(-code).name}"
                if code < 0
                else f"it exited with {code}"
            ) from None
        self._idle = True
        return unpack(answer)

    def interrupt(self) -> None:
        self._interrupted = True
        if self._ready:  # a starting interpreter would die of the signal
            self._process.send_signal(signal.SIGUSR1)

    def show_stack(self) -> None:
        if self._ready and not self._idle:
            self._process.send_signal(signal.SIGUSR2)

    def close(self) -> None:
        self._closed = True
        try:
            if self._idle:
                self._connection.send_bytes(b"")
                self._process.wait(10)
        except (OSError, subprocess.TimeoutExpired):
            pass
        finally:
            self._kill()

    def _kill(self) -> int:
        """With the simulators that it has started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()


class LocalBackend(Backend):
    shares_files = True

    def room_for(self, run: Setup) -> int:
        return max(1, min(limits.cores() // run.cores, limits.memory_bytes() // run.memory_bytes))

    def worker(self, run: Setup | None) -> Worker:
        return LocalWorker()


def pack(sent: dict[str, Any], job: Job) -> bytes:
    try:
        return bytes(cloudpickle.dumps((sent, replace(job, resources={}))))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"the environment's factory cannot be sent to a worker ({error}); name it as "
            "package.module:factory, or set workers.count=0"
        ) from None


def answer(worker_state: WorkerState, message: bytes) -> bytes:
    """Does the job in `message`. A failure is an answer too."""
    try:
        sent, job = pickle.loads(message)
        # A signal ends a worker at once, since its job can be done again; but a run saves first.
        with deferred_signals(worker_state.interrupt) if job.folder else nullcontext():
            result = job.run(worker_state, sent)
        return pickle.dumps((result, None), pickle.HIGHEST_PROTOCOL)
    except (InputError, RunError) as error:
        return pickle.dumps((None, error))
    except Exception:
        return pickle.dumps(
            (None, RunError(f"a worker failed:\n{traceback.format_exc().rstrip()}"))
        )


def unpack(reply: bytes) -> Any:
    result, error = pickle.loads(reply)
    if error is not None:
        raise error
    return result


def serve(descriptor: int, parent: int) -> None:
    torch.set_num_threads(1)
    threading.Thread(target=_exit_with_parent, args=[parent], daemon=True).start()
    connection, worker_state = Connection(descriptor), WorkerState()
    signal.signal(signal.SIGUSR1, lambda *_: worker_state.interrupt())
    faulthandler.register(signal.SIGUSR2)
    try:
        connection.send_bytes(b"ready")
        while message := connection.recv_bytes():
            connection.send_bytes(answer(worker_state, message))
        worker_state.close()
    except (EOFError, ConnectionError):
        _exit_with_simulators()
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGINT)
    sys.stdout.flush()
    os._exit(0)  # unloading torch takes most of a second


def _exit_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    _exit_with_simulators()


def _exit_with_simulators() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)  # a worker leads its own group
