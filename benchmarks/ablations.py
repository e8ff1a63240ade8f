"""What each default mechanism is worth: the same tasks with it and without, each on one core.

    python benchmarks/ablations.py default --tasks quick     the quick suite, in a few minutes
    python benchmarks/ablations.py soap reanalysis [--tasks hopper] [--seeds 0 1] [--jobs N]

Each score joins benchmarks/results/ablations.csv, where it replaces an earlier one.
"""

import argparse
import csv
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from filelock import FileLock
from results import RESULTS
from small_tasks import TASKS, Task

from lzero_ma.analysis.tables import as_csv
from lzero_ma.storage.metrics import read_rows
from lzero_ma.team import Team

SCORES = RESULTS / "ablations.csv"
Key = tuple[str, str, int]  # mechanism, task and seed


def late_return(team: Team, folder: Path) -> float:
    """The mean evaluation of the run's second half, which varies less than the last one."""
    returns = [row["return_mean"] for row in read_rows(folder) if row["kind"] == "eval"]
    return mean(returns[len(returns) // 2 :])


def body(name: str, env_steps: int, width: int) -> Task:
    options = {"eval.every_env_steps": env_steps // 10, "eval.episodes": 4}
    options["policy.model.hidden_size"] = width
    return Task(f"mamujoco:{name}", env_steps, (0, 0), options, late_return)


BODIES = {
    "hopper": body("Hopper-3x1", 150_000, 64),
    "halfcheetah": body("HalfCheetah-2x3", 100_000, 64),
    "ant": body("Ant-4x2", 120_000, 64),
    "humanoid": body("Humanoid-9|8", 120_000, 64),
}
SPARSE = ("mountain_car_continuous", "mountain_car")
QUICK = tuple(name for name in TASKS if name not in (*SPARSE, "cue_30"))


@dataclass(frozen=True)
class Mechanism:
    label: str  # what is done in its place
    options: dict[str, Any] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)  # by their place in the planner
    tasks: tuple[str, ...] = ("hopper", "halfcheetah")  # beside the quick suite


_LARGE = ("ant", "humanoid")
MECHANISMS = {
    "default": Mechanism("The defaults", tasks=(*BODIES, *SPARSE)),
    "soap": Mechanism("AdamW for SOAP", {"policy.optim_type": "AdamW"}),
    "reanalysis": Mechanism("No reanalysis", {"policy.reanalyze_ratio": 0}),
    "search": Mechanism("Acting without search", {"policy.collect_with_pure_policy": True}),
    "rollouts": Mechanism("Five real rewards for rollouts", {"policy.td_steps": 5}),
    "discount": Mechanism("A discount of 0.997 throughout", {"policy.discount_factor": 0.997}),
    "opening": Mechanism("No short episodes", constants={"exploration.OPENING_ENV_STEPS": 1}),
    "recency": Mechanism("Even replay", constants={"learner.RECENCY": 1}),
    "average": Mechanism("No long average", constants={"learner.AVERAGED_SHARE": 0}),
    "two_values": Mechanism("One value", constants={"learner.CAUTIOUS": False}),
    "slow_policy": Mechanism("A full policy step", constants={"learner.POLICY_LR_SCALE": 1}),
    "reconstruction": Mechanism("No reconstruction", constants={"loss.RECONSTRUCTION_WEIGHT": 0}),
    "bins": Mechanism(
        "31 value bins", {"policy.model.value_support_size": 31}, tasks=("hopper", "ant")
    ),
    "noise_cap": Mechanism("Noise up to 1.5", {"policy.model.max_std": 1.5}, tasks=_LARGE),
    "kept_mean": Mechanism("No pull to the centre", constants={"loss.KEPT_MEAN": 1}, tasks=_LARGE),
    "held": Mechanism("No held actions", {}, {"exploration.RANDOM_EPISODES": 0}, SPARSE),
    "random_actions": Mechanism("No random actions", {}, {"policy.RANDOM_ACTIONS": 0}, SPARSE[1:]),
    "value_noise": Mechanism(
        "No floor under values' range", {}, {"policy.NOISE": 0, "policy.MIXING": 0}, SPARSE[1:]
    ),
}


def score(name: str, task_name: str, seed: int) -> float:
    mechanism, task = MECHANISMS[name], (TASKS | BODIES)[task_name]
    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        for place, value in mechanism.constants.items():
            stack.enter_context(patch(f"lzero_ma.algorithms.efficientzero.{place}", value))
        # A task's own options say what the task is.
        return task.run(Path(folder), seed, mechanism.options | task.options)


def read_scores() -> dict[Key, float]:
    rows = list(csv.reader(SCORES.read_text().splitlines()))[1:] if SCORES.exists() else []
    return {(name, task, int(seed)): float(found) for name, task, seed, found in rows}


def record(key: Key, found: float) -> None:
    RESULTS.mkdir(exist_ok=True)
    with FileLock(Path(tempfile.gettempdir()) / "lzero-ma-ablations.lock"):
        rows = [[*key, round(x, 3)] for key, x in sorted((read_scores() | {key: found}).items())]
        SCORES.write_text(as_csv([["mechanism", "task", "seed", "score"], *rows]))


def main() -> None:
    parser = argparse.ArgumentParser(description="Score tasks without one mechanism.")
    parser.add_argument("names", nargs="+", choices=list(MECHANISMS), metavar="MECHANISM")
    parser.add_argument("--tasks", nargs="+", choices=["quick", *TASKS, *BODIES])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs) as pool:
        started = {
            pool.submit(score, name, task, seed): (name, task, seed)
            for name in given.names
            for listed in given.tasks or ("quick", *MECHANISMS[name].tasks)
            for task in (QUICK if listed == "quick" else [listed])
            for seed in given.seeds
        }
        for job in as_completed(started):
            record(started[job], job.result())
            print("{}, {}, seed {}:".format(*started[job]), f"{job.result():,.2f}", flush=True)


if __name__ == "__main__":
    main()
