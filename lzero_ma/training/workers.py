"""Workers, and how jobs are shared out among them and the calling process."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lzero_ma.training.station import Station


class Supply(NamedTuple):
    """Something large that a job needs. A worker is sent it only if it holds another version."""

    version: Any
    fetch: Callable[[], Any]


@dataclass(frozen=True)
class Job:
    function: Callable[..., Any]  # of a Station, then `arguments`
    arguments: tuple[Any, ...]
    supplies: Mapping[str, Supply] = field(default_factory=dict)
    leaves: Mapping[str, Any] = field(default_factory=dict)  # versions that doing it brings about
    folder: Path | None = None  # that the job reads and writes; it becomes the first argument

    def run(self, station: Station, stock: dict[str, Any]) -> Any:
        station.stock(stock)
        folder = () if self.folder is None else (self.folder,)
        return self.function(station, *folder, *self.arguments)


class Worker(ABC):
    def __init__(self) -> None:
        self._held: dict[str, Any] = {}
        self._withdrawn: set[str] = set()

    def do(self, job: Job) -> Any:
        stock: dict[str, Any] = dict.fromkeys(self._withdrawn)
        self._withdrawn = set()
        for name, supply in job.supplies.items():
            if name not in self._held or self._held[name] != supply.version:
                stock[name], self._held[name] = supply.fetch(), supply.version
        result = self._call(stock, job)
        self._held |= job.leaves
        return result

    def interrupt(self) -> None:  # noqa: B027
        """Asks a long job to save and return early. It may be called from a signal handler."""

    def withdraw(self, name: str) -> None:
        if name in self._held:
            del self._held[name]
            self._withdrawn.add(name)

    @abstractmethod
    def _call(self, stock: dict[str, Any], job: Job) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...


class InProcessWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._station = Station()

    def _call(self, stock: dict[str, Any], job: Job) -> Any:
        return job.run(self._station, stock)

    def interrupt(self) -> None:
        self._station.interrupt()

    def close(self) -> None:
        self._station.close()


class Backend(ABC):
    """Where workers come from."""

    shares_files: bool  # its workers see this process's file system

    @property
    @abstractmethod
    def cores(self) -> int: ...

    @abstractmethod
    def worker(self, for_runs: bool) -> Worker:
        """`for_runs`: its jobs are long and share nothing, so it need keep nothing between them."""

    def check_room(self, count: int) -> None:  # noqa: B027
        """Raises if that many workers can never run at once."""

    def close(self) -> None:  # noqa: B027
        pass


def cores_here() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Crew:
    """Some workers, and last this process, which helps once it has done its own work."""

    def __init__(self, workers: Sequence[Worker], backend: Backend | None = None) -> None:
        self._backend = backend
        self.members = [*workers, InProcessWorker()]
        self._threads = ThreadPoolExecutor(max(1, len(workers)))  # these only wait on workers

    def start(self, pinned: Sequence[Job], shared: Sequence[Job]) -> Callable[[], list[Any]]:
        """Member i does `pinned[i]`; then whoever is free takes from `shared`.

        Returns a function that joins in, waits, and gives the results in the order of the jobs.
        """
        jobs = [*pinned, *shared]
        results: list[Any] = [None] * len(jobs)
        waiting = deque(range(len(pinned), len(jobs)))

        def work(member: int) -> None:
            try:
                if member < len(pinned):
                    results[member] = self.members[member].do(jobs[member])
                while (number := _next(waiting)) is not None:
                    results[number] = self.members[member].do(jobs[number])
            except BaseException:
                waiting.clear()
                raise

        here = len(self.members) - 1
        running: list[Future[None]] = [self._threads.submit(work, member) for member in range(here)]

        def finish() -> list[Any]:
            work(here)
            for done in wait(running, return_when=FIRST_EXCEPTION).done:
                done.result()
            return results

        return finish

    def share(self, jobs: Sequence[Job]) -> list[Any]:
        return self.start([], jobs)()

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
