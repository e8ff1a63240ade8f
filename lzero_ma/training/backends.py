"""Starts the workers that the options ask for."""

from lzero_ma.config.schema import WorkersConfig
from lzero_ma.training.local_worker import LocalWorker
from lzero_ma.training.workers import Crew


def start_crew(config: WorkersConfig) -> Crew:
    return Crew([LocalWorker() for _ in range(config.count)])
