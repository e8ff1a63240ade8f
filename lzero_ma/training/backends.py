"""Starts the workers that the options ask for."""

from lzero_ma.config.schema import WorkersConfig
from lzero_ma.errors import InputError
from lzero_ma.training.local_worker import LocalBackend
from lzero_ma.training.ray_backend import RayBackend
from lzero_ma.training.workers import Backend, Crew


def open_backend(config: WorkersConfig) -> Backend:
    return LocalBackend() if config.backend == "local" else RayBackend(config)


def start_crew(config: WorkersConfig, jobs_are_runs: bool = False) -> Crew:
    if config.backend == "ray" and config.count == 0:
        raise InputError("workers.backend=ray has no effect with workers.count=0")
    backend = open_backend(config)
    try:
        backend.check_room(config.count)
        return Crew([backend.worker(jobs_are_runs) for _ in range(config.count)], backend)
    except BaseException:
        backend.close()
        raise
