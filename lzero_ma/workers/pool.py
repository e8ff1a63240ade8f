"""Workers, and how jobs are shared out among them and the calling process."""

import logging
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lzero_ma.errors import EnvError
from lzero_ma.rollout.setup import Setup
from lzero_ma.workers.state import WorkerState

log = logging.getLogger("lzero_ma")


class WorkerLost(Exception):
    """Its process or its node has died."""


class Resource(NamedTuple):
    """Something large that a job needs. A worker is sent it only if it holds another version."""

    version: Any
    fetch: Callable[[], Any]


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]  # of a WorkerState, then `arguments`
    arguments: tuple[Any, ...]
    resources: Mapping[str, Resource] = field(default_factory=dict)
    leaves: Mapping[str, Any] = field(default_factory=dict)  # versions that doing it brings about
    folder: Path | None = None  # that the job reads and writes; it becomes the first argument

    def run(self, worker_state: WorkerState, sent: dict[str, Any]) -> Any:
        worker_state.receive(sent)
        folder = () if self.folder is None else (self.folder,)
        return self.function(worker_state, *folder, *self.arguments)


class Worker(ABC):
    tries = 5  # of one job, before the job itself is taken to kill its workers

    def __init__(self) -> None:
        self._closed = False
        self._held: dict[str, Any] = {}
        self._withdrawn: set[str] = set()

    def do(self, job: Job) -> Any:
        """A dead worker takes nothing with it that a job needs, so its job is done again."""
        for left in reversed(range(self.tries)):
            try:
                return self._do_once(job)
            except WorkerLost as error:
                cause = str(error)
            if self._closed or not left:
                break
            log.warning("a worker was lost, and its job is done again: %s", cause)
            self._held.clear()
            self._replace()
        raise EnvError(f"one job lost {self.tries - left} workers in a row: {cause}")

    def _do_once(self, job: Job) -> Any:
        sent: dict[str, Any] = dict.fromkeys(self._withdrawn)
        self._withdrawn = set()
        for name, resource in job.resources.items():
            if name not in self._held or self._held[name] != resource.version:
                sent[name], self._held[name] = resource.fetch(), resource.version
        result = self._call(sent, job)
        self._held |= job.leaves
        return result

    def interrupt(self) -> None:  # noqa: B027
        """Asks a long job to save and return early. It may be called from a signal handler."""

    def show_stack(self) -> None:  # noqa: B027
        """Has a busy worker print where it is."""

    def _replace(self) -> None:  # noqa: B027
        """Starts a process in the place of a lost one."""

    def withdraw(self, name: str) -> None:
        if name in self._held:
            del self._held[name]
            self._withdrawn.add(name)

    @abstractmethod
    def _call(self, sent: dict[str, Any], job: Job) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...


class InProcessWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._state = WorkerState()

    def _call(self, sent: dict[str, Any], job: Job) -> Any:
        return job.run(self._state, sent)

    def interrupt(self) -> None:
        self._state.interrupt()

    def close(self) -> None:
        self._state.close()


class Backend(ABC):
    """Where workers come from."""

    shares_files: bool  # its workers see this process's file system

    @abstractmethod
    def room_for(self, run: Setup) -> int:
        """How many such runs fit at once, just now."""

    @abstractmethod
    def worker(self, run: Setup | None) -> Worker:
        """With `run`, its jobs are whole runs like that one, and it keeps nothing between them."""

    def check_room(self, count: int) -> None:  # noqa: B027
        """Raises if that many workers can never run at once."""

    def close(self) -> None:  # noqa: B027
        pass


class WorkerPool:
    """Some workers, and last this process, which helps once it has done its own work."""

    def __init__(
        self, workers: Sequence[Worker], backend: Backend | None = None, one_at_a_time: bool = False
    ) -> None:
        self._backend = backend
        self.one_at_a_time = one_at_a_time  # only the first member opens environments
        self.waiting = False  # this process is at a job, or waits for one
        self.members = [*workers, InProcessWorker()]
        self._threads = ThreadPoolExecutor(max(1, len(workers)))  # these only wait on workers

    def start(
        self, pinned: Sequence[Job], shared: Sequence[Job], sharers: int | None = None
    ) -> Callable[[], list[Any]]:
        """Member i does `pinned[i]`; then any of the first `sharers` takes from `shared`.

        Returns a function that joins in, waits, and gives the results in the order of the jobs.
        """
        jobs = [*pinned, *shared]
        results: list[Any] = [None] * len(jobs)
        waiting = deque(range(len(pinned), len(jobs)))

        def work(member: int) -> None:
            try:
                if member < len(pinned):
                    results[member] = self.members[member].do(jobs[member])
                while member < (sharers or member + 1) and (number := _next(waiting)) is not None:
                    results[number] = self.members[member].do(jobs[number])
            except BaseException:
                waiting.clear()
                raise

        here = len(self.members) - 1
        running: list[Future[None]] = [self._threads.submit(work, member) for member in range(here)]

        def finish() -> list[Any]:
            self.waiting = True
            try:
                work(here)
                for done in wait(running, return_when=FIRST_EXCEPTION).done:
                    done.result()
            finally:
                self.waiting = False
            return results

        return finish

    def share(self, jobs: Sequence[Job]) -> list[Any]:
        return self.start([], jobs, 1 if self.one_at_a_time else None)()

    def interrupt(self) -> None:
        for member in self.members:
            member.interrupt()

    def withdraw(self, name: str) -> None:
        for member in self.members:
            member.withdraw(name)

    def close(self) -> None:
        for member in self.members:
            member.close()
        self._threads.shutdown()
        if self._backend is not None:
            self._backend.close()


def _next(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
