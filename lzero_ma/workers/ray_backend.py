"""Workers on Ray: actors for jobs that keep state between them, and tasks for the others."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import torch

from lzero_ma.config.schema import WorkersConfig
from lzero_ma.errors import InputError, RunError
from lzero_ma.storage.run_folder import lock_folder
from lzero_ma.workers.folder_transfer import in_temporary_folder, read_files, write_files
from lzero_ma.workers.local import answer, pack, unpack
from lzero_ma.workers.pool import Backend, Job, Worker, WorkerLost, cores_here
from lzero_ma.workers.state import WorkerState

PATIENCE_S = 25  # for a cluster to answer, and for it to have enough cores
_OBJECT_STORE_BYTES = 200 * 2**20


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray puts in a handler of its own, which would exit without saving, and leaves none."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray nodes that start in here listen on loopback and ask nothing of any other address."""
    # Despite its name, the first is Ray's switch for loopback on every system.
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        patch.dict(os.environ, variables),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # With no dashboard, this process runs only the usage module. That asks three clouds'
        # metadata addresses before it reads its own switch.
        patch("ray._private.node.Node.start_api_server"),
    ):
        yield


class RayBackend(Backend):
    shares_files = False

    def __init__(self, config: WorkersConfig) -> None:
        with ExitStack() as self._stack:
            try:
                import ray
            except ImportError:
                raise InputError("workers.backend=ray needs: pip install 'lzero-ma[ray]'") from None
            self.ray: Any = ray
            if not ray.is_initialized():  # otherwise the caller has chosen a cluster
                with _keeping_sigterm():
                    self._start(config) if config.address is None else self._join(config.address)
                self._stack.callback(_keeping_sigterm()(ray.shutdown))
            self._stack = self._stack.pop_all()
        self.needed = 1

    @property
    def cores(self) -> int:
        return int(self.ray.cluster_resources().get("CPU", 0))

    def check_room(self, count: int) -> None:
        self.needed, deadline = count, time.monotonic() + PATIENCE_S
        while self.cores < count:
            if time.monotonic() > deadline:
                raise InputError(
                    f"{count} workers need a core each, but the Ray cluster has {self.cores}"
                )
            time.sleep(0.5)

    def worker(self, for_runs: bool) -> Worker:
        return RayWorker(self, as_tasks=for_runs)

    def close(self) -> None:
        self._stack.close()

    def _start(self, config: WorkersConfig) -> None:
        self._stack.enter_context(loopback_only())
        self.ray.init(
            "local",
            num_cpus=max(config.count, cores_here()),
            object_store_memory=_OBJECT_STORE_BYTES,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )

    def _join(self, address: str) -> None:
        """Ray itself would keep trying for many minutes."""
        joined: Future[Any] = Future()

        def join() -> None:
            try:
                joined.set_result(self.ray.init(address, logging_level=logging.ERROR))
            except Exception as error:
                joined.set_exception(error)

        try:
            if address != "auto":
                host, _, port = address.rpartition("://")[2].rpartition(":")
                if not (host and port.isdecimal() and int(port) < 2**16):
                    raise ValueError("workers.address must be HOST:PORT or auto")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            threading.Thread(target=join, daemon=True).start()
            joined.result(PATIENCE_S)
        except Exception as error:
            cause = str(error) or f"no answer in {PATIENCE_S} seconds"
            raise InputError(f"cannot reach the Ray cluster at {address}: {cause}") from None


class _Remote:
    """The far side of a worker."""

    def __init__(self, paths: list[str]) -> None:
        sys.path += [path for path in paths if path not in sys.path]
        torch.set_num_threads(1)
        self._state = WorkerState()

    def do(self, message: bytes) -> bytes:
        return answer(self._state, message)


def _task(paths: list[str], message: bytes) -> bytes:
    return _Remote(paths).do(message)


class RayWorker(Worker):
    def __init__(self, backend: RayBackend, as_tasks: bool) -> None:
        super().__init__()
        self._backend, self._ray, self._as_tasks = backend, backend.ray, as_tasks
        self._paths = [os.path.abspath(path) for path in sys.path]
        self._abandoned = self._may_abandon = False
        self._actor = None if as_tasks else self._new_actor()

    def do(self, job: Job) -> Any:
        if job.folder is None:
            return self._do_until_done(job)
        lock = lock_folder(job.folder)
        try:
            arguments = (read_files(job.folder), job.function, job.arguments)
            outcome = self._do_until_done(
                replace(job, function=in_temporary_folder, arguments=arguments, folder=None),
                may_abandon=True,
            )
            if outcome is None:
                return None
            write_files(job.folder, outcome[1])
            return outcome[0]
        finally:
            lock.release()

    def _do_until_done(self, job: Job, may_abandon: bool = False) -> Any:
        self._may_abandon = may_abandon
        if self._as_tasks:
            self._held.clear()
        return super().do(job)

    def _replace(self) -> None:
        if self._actor is not None:
            self._ray.kill(self._actor)
            self._actor = self._new_actor()

    def _call(self, sent: dict[str, Any], job: Job) -> Any:
        try:
            return self._call_remotely(sent, job)
        except self._ray.exceptions.RayTaskError as error:
            raise RunError(f"a Ray worker cannot run lzero-ma: {error.cause!r}") from None
        except self._ray.exceptions.RayError as error:
            raise WorkerLost(str(error).strip().splitlines()[0]) from None

    def _call_remotely(self, sent: dict[str, Any], job: Job) -> Any:
        ray, message = self._ray, pack(sent, job)
        if self._actor is None:
            pending = ray.remote(num_cpus=1, max_retries=0)(_task).remote(self._paths, message)
        else:
            pending = self._actor.do.remote(message)
        roomy_at = time.monotonic()
        while not ray.wait([pending], timeout=1)[0]:
            if self._closed or (self._abandoned and self._may_abandon):
                ray.cancel(pending, force=self._actor is None)
                return None
            if self._backend.cores >= (1 if self._as_tasks else self._backend.needed):
                roomy_at = time.monotonic()
            elif time.monotonic() - roomy_at > PATIENCE_S:
                raise RunError(
                    f"the Ray cluster has {self._backend.cores} cores left, too few to replace a "
                    "lost worker. The same command resumes, with a lower workers.count too"
                )
        return unpack(ray.get(pending))

    def _new_actor(self) -> Any:
        return self._ray.remote(num_cpus=1)(_Remote).remote(self._paths)

    def interrupt(self) -> None:
        """A task cannot be asked to save, so it is dropped: its folder has its last checkpoint."""
        self._abandoned = True

    def close(self) -> None:
        self._closed = True
        if self._actor is not None:
            self._ray.kill(self._actor)
