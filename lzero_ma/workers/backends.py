"""Starts the workers that the options ask for."""

from lzero_ma.config.schema import WorkersConfig
from lzero_ma.errors import InputError
from lzero_ma.rollout.setup import Setup, with_cores
from lzero_ma.workers.local import LocalBackend
from lzero_ma.workers.pool import Backend, WorkerPool
from lzero_ma.workers.ray_backend import RayBackend


def open_backend(config: WorkersConfig) -> Backend:
    return LocalBackend() if config.backend == "local" else RayBackend(config)


def start_workers(setup: Setup, jobs_are_runs: bool = False) -> WorkerPool:
    config = with_cores(setup.config, setup.spec).workers
    if config.backend == "ray" and config.count == 0:
        raise InputError("workers.backend=ray has no effect with workers.count=0")
    backend = open_backend(config)
    try:
        backend.check_room(config.count)
        member = setup.alone() if jobs_are_runs else None
        workers = [backend.worker(member) for _ in range(config.count)]
        return WorkerPool(workers, backend, setup.one_env_at_a_time)
    except BaseException:
        backend.close()
        raise
