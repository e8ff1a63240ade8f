"""Env steps a second on Hopper 3x1, and where the time goes, for each preset on each device.

python benchmarks/devices.py [--seconds 20] [--workers 0] [--presets ...] [--devices ...]
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import closing
from itertools import product
from pathlib import Path

import torch

from lzero_ma.league.runs import matchmaker_for
from lzero_ma.rollout.setup import prepare
from lzero_ma.training.trainer import TrainingRun

UNTIMED_ROUNDS = 3  # in which workers start and the CUDA graph is captured


def measure(preset: str, device: str, workers: int, seconds: float) -> str:
    options = {"preset": preset, "device": device, "workers.count": workers}
    options |= {"env.observe": "state", "policy.train_start_after_envsteps": 0}
    setup = prepare("mamujoco:Hopper-3x1", options)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(TrainingRun(setup, Path(folder), matchmaker_for(setup))) as trainer,
    ):
        for _ in range(UNTIMED_ROUNDS):
            trainer.step()
        before, start, steps = Counter(trainer.seconds), time.perf_counter(), 0
        while (took := time.perf_counter() - start) < seconds:
            trainer.step()
            steps += trainer.round_steps
        stages = (Counter(trainer.seconds) - before).most_common()
    costs = ", ".join(f"{name} {1000 * spent / steps:.2f}" for name, spent in stages)
    return f"{steps / took:,.0f} env steps/s; ms for each: {costs}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Training speed on the CPU and on a GPU.")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--presets", nargs="+", default=["default", "gpu"])
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for preset, device in product(arguments.presets, arguments.devices):
        figures = measure(preset, device, arguments.workers, arguments.seconds)
        print(f"{preset} on {device}: {figures}", flush=True)
