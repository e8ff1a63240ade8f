"""Workers, and how jobs are shared out among them and the calling process."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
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
        result = self._call(stock, job.function, job.arguments)
        self._held |= job.leaves
        return result

    def withdraw(self, name: str) -> None:
        if name in self._held:
            del self._held[name]
            self._withdrawn.add(name)

    @abstractmethod
    def _call(self, stock: dict[str, Any], function: Callable[..., Any], arguments: Any) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...


class InProcessWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._station = Station()

    def _call(self, stock: dict[str, Any], function: Callable[..., Any], arguments: Any) -> Any:
        self._station.stock(stock)
        return function(self._station, *arguments)

    def close(self) -> None:
        self._station.close()


class Crew:
    """Some workers, and last this process, which helps once it has done its own work."""

    def __init__(self, workers: Sequence[Worker]) -> None:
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

    def withdraw(self, name: str) -> None:
        for member in self.members:
            member.withdraw(name)

    def close(self) -> None:
        for member in self.members:
            member.close()
        self._threads.shutdown()


def _next(waiting: deque[int]) -> int | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
