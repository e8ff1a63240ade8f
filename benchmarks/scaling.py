"""Env steps a second, updates a second and peak memory, as one size at a time grows tenfold.

python benchmarks/scaling.py [--json]
"""

import argparse
import itertools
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
from unittest import mock

import numpy as np

from lzero_ma.algorithms.efficientzero.learner import PlannerLearner
from lzero_ma.algorithms.efficientzero.targets import Estimator, make_targets
from lzero_ma.league.runs import matchmaker_for
from lzero_ma.replay.buffer import ReplayBuffer
from lzero_ma.rollout.setup import prepare
from lzero_ma.training.trainer import TrainingRun

BASE = {"agents": 2, "simulations": 16, "buffer": 100_000}
ROUNDS = 25


def fill(buffer: ReplayBuffer, added: list[Any]) -> None:
    """With copies of real rounds: what the rows hold does not change what they cost."""
    for call in itertools.cycle(added):
        if buffer.rows >= buffer.capacity:
            return
        buffer.add(*call.args, **call.kwargs)


def sampling_seconds(learner: PlannerLearner) -> float:
    """To draw one batch and gather its inputs and targets, with a model that costs nothing."""
    buffer, config, random = learner.buffer, learner.config, np.random.default_rng(0)
    free = Estimator(lambda x: x.state[:, :1], lambda z, _: z, 0.99)
    times = []
    for _ in range(200):
        start = time.perf_counter()
        positions, _ = buffer.sample(0, random.random(config.batch_size))
        make_targets(learner.views[0], positions, free, config, 0, random)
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
        learner = trainer.learner
        assert isinstance(learner, PlannerLearner)
        with mock.patch.object(learner.buffer, "add", wraps=learner.buffer.add) as spy:
            for _ in range(3):
                trainer.step()
        fill(learner.buffer, spy.call_args_list)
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
