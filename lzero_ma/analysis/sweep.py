"""`lzero-ma sweep`: seeds times a grid of options, each run in a process of its own."""

import itertools
import logging
import math
import os
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from lzero_ma.analysis.experiment import record_run, slug
from lzero_ma.analysis.league_plots import draw_league
from lzero_ma.config.option import brief
from lzero_ma.config.resolve import flatten, parse_value, replace
from lzero_ma.config.script import Script
from lzero_ma.errors import InputError, RunError
from lzero_ma.files import replace_bytes
from lzero_ma.league.runs import open_run
from lzero_ma.training.backends import open_backend
from lzero_ma.training.running import Stop, deferred_signals
from lzero_ma.training.setup import Setup, prepare
from lzero_ma.training.station import Station
from lzero_ma.training.workers import Backend, Job, Worker

MAX_RUNS = 10_000
ERROR_FILE = "error.txt"
log = logging.getLogger("lzero_ma")


def parse_grid(axes: Sequence[str]) -> dict[str, list[Any]]:
    """`--grid KEY=A,B` arguments. Commas inside brackets or quotes belong to a value."""
    grid: dict[str, list[Any]] = {}
    for axis in axes:
        key, equals, text = axis.partition("=")
        values = parse_value(f"[{text}]")
        if not isinstance(values, list):
            values = [parse_value(part.strip()) for part in text.split(",")]
        if not equals or not values or "" in values:
            raise InputError(f"--grid takes KEY=A,B and so on, not {brief(axis)}")
        if key in grid or key == "seed" or len(set(map(repr, values))) < len(values):
            raise InputError(f"--grid {key} repeats a key or a value (seeds go in --seeds)")
        grid[key] = values
    return grid


def plan(
    script: Script, options: Mapping[str, Any], seeds: Sequence[int], grid: Mapping[str, list[Any]]
) -> dict[Path, Setup]:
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
        setup = prepare(env, {"workers.count": 0}, script.options, options, point)
        for seed in seeds:
            config = replace(setup.config, {"seed": seed})
            runs[Path(*map(_folder_name, point.items()), f"seed{seed}")] = with_fields(
                setup, config=config
            )
    return runs


def sweep(runs: dict[Path, Setup], folder: Path, jobs: int | None) -> dict[Path, str]:
    """Runs, resumes or skips each. Returns the errors of those that failed."""
    workers = next(iter(runs.values())).config.workers
    if jobs is not None and not 1 <= jobs <= 1024:
        raise InputError("--jobs must be from 1 to 1,024")
    with deferred_signals() as stop, closing(open_backend(workers)) as backend:
        count = jobs or max(1, backend.cores // (1 + workers.count))
        active: list[Worker] = []
        with ThreadPoolExecutor(count) as threads:
            started = {
                place: threads.submit(
                    _see_through, backend, (folder / place).absolute(), setup, stop, active
                )
                for place, setup in runs.items()
            }
            try:
                errors = {place: future.result() for place, future in started.items()}
            except BaseException:
                for worker in list(active):
                    worker.close()
                raise
    return {place: error for place, error in errors.items() if error}


def _see_through(
    backend: Backend, folder: Path, setup: Setup, stop: Stop, active: list[Worker]
) -> str | None:
    if stop.signal:
        return None
    alone = replace(setup.config, {"workers.backend": "local", "workers.address": None})
    job = Job(_advance, (with_fields(setup, config=alone), not backend.shares_files), folder=folder)
    with closing(backend.worker(for_runs=True)) as worker:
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


def _advance(station: Station, folder: Path, setup: Setup, report_back: bool) -> float | None:
    """The last evaluation's return; None if it only saved, to be called again."""
    with closing(open_run(setup, folder)) as run:
        opened_at = run.env_step
        station.listeners = [run.crew.interrupt]
        while not run.finished:
            if station.interrupted:
                run.save()
                return None
            # On a cluster, only returning brings a checkpoint home.
            if report_back and run.saved_at == run.env_step > opened_at:
                return None
            run.step()
        run.conclude()
        draw_league(run.metrics.rows, folder)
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
