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

from lzero_ma import limits
from lzero_ma.config.schema import WorkersConfig
from lzero_ma.errors import InputError, RunError
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.run_folder import lock_folder
from lzero_ma.workers.folder_transfer import in_temporary_folder, read_files, write_files
from lzero_ma.workers.local import answer, pack, unpack
from lzero_ma.workers.pool import Backend, Job, Worker, WorkerLost
from lzero_ma.workers.state import WorkerState

PATIENCE_S = 25  # for a cluster to answer, and for it to have enough cores
_OBJECT_STORE_BYTES = 200 * 2**20
_RESOURCES = {"num_cpus": "CPU", "num_gpus": "GPU", "memory": "memory"}


def _reservation(run: Setup) -> dict[str, int]:
    if run.device.index:
        raise InputError("Ray gives each run a GPU of its choice: use device=cuda, with no number")
    gpus = int(run.device.type == "cuda")
    return {"num_cpus": run.cores, "num_gpus": gpus, "memory": run.memory_bytes}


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

    def room_for(self, run: Setup) -> int:
        return max(1, self.places(_reservation(run)))

    def places(self, needs: dict[str, int]) -> int:
        """How many jobs with these needs the living nodes could hold."""
        nodes = [node["Resources"] for node in self.ray.nodes() if node["Alive"]]
        asked = [(_RESOURCES[name], need) for name, need in needs.items() if need]
        return sum(int(min(node.get(name, 0) // need for name, need in asked)) for node in nodes)

    def worker(self, run: Setup | None) -> Worker:
        return RayWorker(self, _reservation(run) if run else None)

    def close(self) -> None:
        self._stack.close()

    def _start(self, config: WorkersConfig) -> None:
        self._stack.enter_context(loopback_only())
        self.ray.init(
            "local",
            num_cpus=max(config.count, limits.cores()),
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
            if "token" in cause.lower():
                cause += " Copy the head's ~/.ray/auth_token here; docs/clusters.md has the steps."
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
    def __init__(self, backend: RayBackend, task: dict[str, int] | None) -> None:
        """`task`: what each job reserves. Without it, an actor holds a core and does them all."""
        super().__init__()
        self._backend, self._ray, self._task = backend, backend.ray, task
        self._paths = [os.path.abspath(path) for path in sys.path]
        self._abandoned = self._may_abandon = False
        self._actor = None if task else self._new_actor()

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
        if self._task:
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
            task = ray.remote(max_retries=0, **self._task or {})(_task)
            pending = task.remote(self._paths, message)
        else:
            pending = self._actor.do.remote(message)
        roomy_at = time.monotonic()
        while not ray.wait([pending], timeout=1)[0]:
            if self._closed or (self._abandoned and self._may_abandon):
                ray.cancel(pending, force=self._actor is None)
                return None
            backend = self._backend
            if backend.places(self._task) if self._task else backend.cores >= backend.needed:
                roomy_at = time.monotonic()
            elif time.monotonic() - roomy_at > PATIENCE_S:
                ray.cancel(pending)
                if self._task:
                    raise RunError(f"no node of the Ray cluster has room for a run: {self._task}")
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
