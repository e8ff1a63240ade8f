"""Hopper 3x1 with a local worker and with one on Ray: time, weights, and what travels.

python benchmarks/cluster.py [--env-steps N]
"""

import argparse
import pickle
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

from endurance import outcome, start

from lzero_ma.league.runs import matchmaker_for
from lzero_ma.rollout.setup import prepare
from lzero_ma.training.trainer import TrainingRun
from lzero_ma.workers.pool import InProcessWorker, Job


class CountingWorker(InProcessWorker):
    """Counts the bytes that a worker on another machine would be sent, and send back."""

    def __init__(self) -> None:
        super().__init__()
        self.bytes: Counter[str] = Counter()

    def _call(self, sent: dict[str, Any], job: Job) -> Any:
        result, name = super()._call(sent, job), job.function.__name__
        parts = {"weights": sent, f"{name}, out": job.arguments, f"{name}, back": result}
        self.bytes.update({key: len(pickle.dumps(part)) for key, part in parts.items()})
        return result


def traffic(folder: Path) -> dict[str, int]:
    """Bytes for each env step, once the random steps are over."""
    setup = prepare("mamujoco:Hopper-3x1", {"workers.count": 0, "device": "cpu"})
    with closing(TrainingRun(setup, folder, matchmaker_for(setup))) as trainer:
        worker = trainer.workers.members[0] = CountingWorker()
        for _ in range(2):
            worker.bytes.clear()
            first = trainer.env_step
            while trainer.env_step < first + 10_000:
                trainer.step()
        return {key: total // (trainer.env_step - first) for key, total in worker.bytes.items()}


def seconds(folder: Path, steps: int, backend: str) -> float:
    began = time.monotonic()
    if status := start(folder, steps, "workers.count=1", f"workers.backend={backend}").wait():
        sys.exit(status)
    return time.monotonic() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="What Ray costs beside local workers.")
    parser.add_argument("--env-steps", type=int, default=100_000)
    env_steps = parser.parse_args().env_steps
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        print("bytes an env step:", traffic(work / "counted"))
        local, ray = (seconds(work / backend, env_steps, backend) for backend in ("local", "ray"))
        same = outcome(work / "local") == outcome(work / "ray")
    print(f"local {local:.0f} s, ray {ray:.0f} s ({ray / local - 1:+.1%})")
    print(f"same weights and rows: {same}")
    sys.exit(not same)
