"""Env steps a second, updates a second and peak memory, as one size at a time grows tenfold.

python benchmarks/scaling.py [--json]
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.algorithms.efficientzero.learner import PlannerLearner
from lzero_ma.algorithms.efficientzero.targets import Estimator, make_targets
from lzero_ma.league.runs import matchmaker_for
from lzero_ma.replay.buffer import ReplayBuffer
from lzero_ma.replay.segment import GameSegment
from lzero_ma.rollout.setup import prepare
from lzero_ma.training.trainer import TrainingRun

BASE = {"agents": 2, "simulations": 16, "buffer": 100_000}
ROUNDS = 25


def fill(buffer: ReplayBuffer, segments: list[GameSegment]) -> None:
    """With copies of real rounds: what the rows hold does not change what they cost."""
    while buffer.rows < buffer.capacity:
        buffer.add(segments[buffer.rows // len(segments[0]) % len(segments)], 0)


def sampling_seconds(learner: PlannerLearner) -> float:
    """To draw one batch and gather its inputs and targets, with a model that costs nothing."""
    buffer, config, random = learner.buffer, learner.config, np.random.default_rng(0)
    free = Estimator(lambda x: x.state[:, :1], lambda z: z[:, 0], lambda z, *_: z[:, 0], 0.99)
    times = []
    for _ in range(200):
        start = time.perf_counter()
        positions, _ = buffer.sample(0, random.random(config.batch_size))
        make_targets(buffer, buffer.groups[0], positions, free, config, 0, 0, random)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def measure(agents: int, simulations: int, buffer: int) -> dict[str, float]:
    """In one process, so that the time is all the work and the memory is all the memory."""
    options = {"policy.num_simulations": simulations, "policy.replay_buffer_size": buffer}
    options |= {"workers.count": 0, "device": "cpu", "policy.train_start_after_envsteps": 0}
    setup = prepare(f"mamujoco:ManySegmentSwimmer-{agents}x1", options)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(TrainingRun(setup, Path(folder), matchmaker_for(setup))) as trainer,
    ):
        learner, segments = trainer.learner, []
        assert isinstance(learner, PlannerLearner)
        add = learner.buffer.add
        vars(learner.buffer)["add"] = lambda segment, step: (
            segments.append(segment),
            add(segment, step),
        )
        for _ in range(3):
            trainer.step()
        del vars(learner.buffer)["add"]
        fill(learner.buffer, segments)
        start, updates = time.perf_counter(), trainer.updates
        for _ in range(ROUNDS):
            trainer.step()
        seconds = time.perf_counter() - start
        figures = {"env_steps_per_s": ROUNDS * trainer.round_steps / seconds}
        figures["updates_per_s"] = (trainer.updates - updates) / seconds
        figures["sample_ms"] = 1000 * sampling_seconds(learner)
        start = time.perf_counter()
        trainer.save()
        figures["save_s"] = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"peak_mb": peak / (1e6 if sys.platform == "darwin" else 1e3)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description="How cost grows with agents, simulations and buffer."
    )
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    results: dict[str, Any] = {}
    for name, sizes in {
        "base": BASE,
        **{f"10x {key}": BASE | {key: 10 * BASE[key]} for key in BASE},
    }.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            figures = results[name] = fresh.submit(measure, **sizes).result()
        figures["time_ratio"] = results["base"]["env_steps_per_s"] / figures["env_steps_per_s"]
        if not arguments.json:
            print(f"{name}:", ", ".join(f"{key} {value:,.2f}" for key, value in figures.items()))
    if arguments.json:
        print(json.dumps(results))


if __name__ == "__main__":
    main()
