"""`lzero-ma sweep`: seeds times a grid of options, each run in a process of its own."""

import itertools
import logging
import math
import os
import time
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from lzero_ma import limits
from lzero_ma.analysis.evaluation import record_run
from lzero_ma.analysis.league_plots import draw_league
from lzero_ma.config.resolve import flatten, merged, replace
from lzero_ma.config.script import Script
from lzero_ma.errors import InputError, RunError
from lzero_ma.files import replace_bytes
from lzero_ma.league.runs import open_run
from lzero_ma.rollout.setup import Setup, given_options
from lzero_ma.storage.resuming import setup_in, slug
from lzero_ma.workers.backends import open_backend
from lzero_ma.workers.pool import Backend, Job, Worker
from lzero_ma.workers.signals import Stop, deferred_signals
from lzero_ma.workers.state import WorkerState

MAX_RUNS = 10_000
ERROR_FILE = "error.txt"
log = logging.getLogger("lzero_ma")


def plan(
    script: Script,
    options: Mapping[str, Any],
    seeds: Sequence[int],
    grid: Mapping[str, list[Any]],
    folder: Path | None,
) -> tuple[dict[Path, Setup], Path]:
    """Each run's setup by its place in the sweep's folder. All are checked before any starts."""
    if len(set(seeds)) < len(seeds):
        raise InputError("--seeds names a seed twice")
    if len(seeds) * math.prod(map(len, grid.values())) > MAX_RUNS:
        raise InputError(f"a sweep may have at most {MAX_RUNS:,} runs")
    if twice := flatten(options).keys() & {*grid, "seed"}:
        raise InputError(f"{min(twice)} is both set and swept")
    runs = {}
    for values in itertools.product(*grid.values()):
        point = dict(zip(grid, values, strict=True))
        env = None if "env.env_id" in point else script.env
        # The runs themselves fill the cores, so each does without workers unless told otherwise.
        alone = {"workers.count": 0}
        own = with_fields(script, env=env, options=merged(alone, script.options))
        name = slug(given_options(env, own.options, options, point)[0]["env.env_id"])
        folder = folder or Path(f"{script.run_dir or Path('runs', name)}_sweep")
        fresh = None
        for seed in seeds:
            place = Path(*map(_folder_name, point.items()), f"seed{seed}")
            flags = {**flatten(options), **point, "seed": seed}
            if fresh is None or (folder / place).exists():
                runs[place] = setup_in(folder / place, own, flags)
                fresh = fresh if runs[place].resumes else runs[place]
            else:
                config = replace(fresh.config, {"seed": seed})
                runs[place] = with_fields(fresh, config=config, given=fresh.given | {"seed": seed})
    assert folder is not None
    return runs, folder


def sweep(runs: dict[Path, Setup], folder: Path, jobs: int | None) -> dict[Path, str]:
    """Runs, resumes or skips each. Returns the errors of those that failed."""
    workers = next(iter(runs.values())).config.workers
    if jobs is not None and not 1 <= jobs <= 1024:
        raise InputError("--jobs must be from 1 to 1,024")
    largest = max(runs.values(), key=lambda setup: (setup.memory_bytes, setup.cores))
    need = min(jobs or 1, len(runs)) * largest.memory_bytes
    if workers.backend == "local" and need > limits.memory_bytes():
        raise InputError(
            f"these runs would need about {need / 1e9:,.1f} GB together, and this process may use "
            f"{limits.memory_bytes() / 1e9:,.1f} GB; lower --jobs"
        )
    with deferred_signals() as stop, closing(open_backend(workers)) as backend:
        active: list[Worker] = []
        started: dict[Path, Future[str | None]] = {}
        running: set[Future[str | None]] = set()
        stop.on_overdue = lambda _: _abandon(active)
        with ThreadPoolExecutor(1024) as threads:
            try:
                for place, setup in runs.items():
                    # Asked again and again, because a cluster's nodes may join late.
                    while len(running) >= (jobs or backend.room_for(largest)):
                        running = wait(running, 1, FIRST_COMPLETED).not_done
                    job = (backend, (folder / place).absolute(), setup, stop, active)
                    started[place] = threads.submit(_see_through, *job)
                    running.add(started[place])
                errors = {place: future.result() for place, future in started.items()}
            except BaseException:
                for worker in list(active):
                    worker.close()
                raise
    return {place: error for place, error in errors.items() if error}


def _abandon(active: list[Worker]) -> None:
    for worker in list(active):
        log.warning("a run's environment seems to hang; that run keeps its last checkpoint")
        worker.show_stack()
        time.sleep(0.2)
        worker.close()


def _see_through(
    backend: Backend, folder: Path, setup: Setup, stop: Stop, active: list[Worker]
) -> str | None:
    if stop.signal:
        return None
    alone = replace(setup.config, {"workers.backend": "local", "workers.address": None})
    local = with_fields(setup, config=alone)
    job = Job(_advance, (local, not backend.shares_files), folder=folder)
    with closing(backend.worker(local)) as worker:
        active.append(worker)
        stop.listeners.append(worker.interrupt)
        try:
            while (result := None if stop.signal else worker.do(job)) is None and not stop.signal:
                pass
        except (InputError, RunError) as error:
            if not stop.signal:
                log.warning("%s failed: %s", os.path.relpath(folder), error)
                if isinstance(error, RunError) and folder.is_dir():
                    _note_error(folder, error)
            return str(error)
        finally:
            active.remove(worker)
    if result is not None:
        (folder / ERROR_FILE).unlink(missing_ok=True)
        log.info("%s finished with return %s", os.path.relpath(folder), f"{result:,.1f}")
    return None


def _advance(
    worker_state: WorkerState, folder: Path, setup: Setup, report_back: bool
) -> float | None:
    """The last evaluation's return; None if it only saved, to be called again."""
    with closing(open_run(setup, folder)) as run, run.saving_on_env_error():
        opened_at = run.env_step
        worker_state.listeners = [run.workers.interrupt]
        while not run.finished:
            if worker_state.interrupted:
                run.save()
                return None
            # On a cluster, only returning brings a checkpoint home.
            if report_back and run.saved_at == run.env_step > opened_at:
                return None
            run.step()
        run.conclude()
        draw_league(run.log.rows, folder)
    record_run(setup, folder)
    return run.last_return


def _note_error(folder: Path, error: Exception) -> None:
    try:
        replace_bytes(folder / ERROR_FILE, f"{error}\n".encode())
    except RunError:  # a full disk, perhaps; the log has the error
        return


def _folder_name(setting: tuple[str, Any]) -> str:
    text = "{}={}".format(*setting)
    return text if slug(text) == text else f"{slug(text)}-{zlib.crc32(text.encode()):08x}"
