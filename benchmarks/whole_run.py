"""Whole runs on all cores, beside MAPPO and the first release. Use an idle machine.

    python benchmarks/whole_run.py profile    where the time of Walker2d 2x3 goes
    python benchmarks/whole_run.py hopper     the minutes that Hopper 3x1 needs to reach 3,000

The first release is taken from git and built, once, under .venv-benchmarks.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from minutes import family_bytes
from timing import flops, matrix_rate, update_flops

import lzero_ma
from lzero_ma.storage.metrics import read_rows

ROOT, FIRST_RELEASE = Path(__file__).resolve().parent.parent, "f6756b5"
# The first release's work for each step.
WORK = {"policy.batch_size": 256, "policy.replay_ratio": 0.125, "policy.num_unroll_steps": 2}
WORK |= {"policy.num_simulations": 16, "policy.model.hidden_size": 64}
WORK |= {"policy.model.latent_state_dim": 32, "policy.model.value_support_size": 31}
WALKER = {"env.observe": "state", "max_env_step": 40_000}
HOPPER = "zoo/multiagent_mujoco/config/hopper_sez_ma_config.py"


class Timed(NamedTuple):
    rows: list[dict[str, Any]]
    seconds: float
    peak_bytes: int


def first_release() -> Path:
    tree = ROOT / ".venv-benchmarks" / FIRST_RELEASE
    if not list(tree.glob("ctree/*.so")):
        tree.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=tree, check=True)
        build = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(build, cwd=tree, check=True)
    return tree


def train(tree: Path, target: str, folder: Path, options: dict[str, Any]) -> Timed:
    command = [sys.executable, "-m", "lzero_ma", "train", target, "--run-dir", str(folder)]
    for key, value in (options | {"log.progress": False}).items():
        command += ["--set", f"{key}={value}"]
    start, peak, variables = time.monotonic(), 0, os.environ | {"PYTHONPATH": str(tree)}
    with subprocess.Popen(command, cwd=tree, env=variables, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, family_bytes(process.pid))
            time.sleep(0.2)
    if process.returncode:
        sys.exit(process.returncode)
    return Timed(read_rows(folder), time.monotonic() - start, peak)


def step_flops(model: Any) -> float:
    """Of one env step: its share of an update, that update's searches and targets, and acting."""
    config = model.config
    start, move = flops(model.representation) + flops(model.policy), flops(model.dynamics)
    # Half of a halving search's nodes get a child, and so need the policy.
    search = start + config.num_simulations * (move + flops(model.value) + flops(model.policy) / 2)
    rollout = start + 3 * (move + 2 * flops(model.value)) + 2 * flops(model.policy)
    drawn = config.batch_size * (search + (config.num_unroll_steps + 1) * rollout)
    return config.replay_ratio * (update_flops(model) + drawn) + len(model.group.members) * search


def walker(tree: Path, folder: Path, options: dict[str, Any]) -> dict[str, float]:
    run = train(tree, "mamujoco:Walker2d-2x3", folder, WALKER | options)
    # After the random steps, which search nothing.
    first, *_, last = (r for r in run.rows if r["kind"] == "collect" and r["env_step"] >= 10_000)
    steps = last["env_step"] - first["env_step"]
    return {
        "env steps/s": steps / (last["wall_s"] - first["wall_s"]),
        "GB": run.peak_bytes / 1e9,
        "seconds to start and end": run.seconds - run.rows[-1]["wall_s"],
        **{
            f"{stage}, ms": 1000 * (seconds - first["seconds"].get(stage, 0)) / steps
            for stage, seconds in last["seconds"].items()
        },
    }


def profile(work: Path) -> None:
    torch.set_num_threads(1)
    peak_rate, rates = len(os.sched_getaffinity(0)) * matrix_rate(), {}
    methods = {
        "first release": (first_release(), WORK),
        "today": (ROOT, WORK),
        "MAPPO": (ROOT, {"policy.type": "mappo"}),
    }
    rounds = [  # in turn, as a shared machine's speed drifts
        {name: walker(tree, work / f"{name}{n}", more) for name, (tree, more) in methods.items()}
        for n in range(3)
    ]
    for name in methods:
        rates[name] = median(runs[name]["env steps/s"] for runs in rounds)
        print(name)
        for key in rounds[0][name]:
            print(f"  {key}: {median(runs[name][key] for runs in rounds):,.2f}")
    model = lzero_ma.load_policy(work / "today0")._policy.models[0]
    print(f"today runs {rates['today'] / rates['first release']:.2f} times as fast")
    print(f"and at {1e-9 * step_flops(model) * rates['today'] / peak_rate:.0%} of the matrix rate")


def hopper(work: Path) -> None:
    medians = {}
    for name, tree in {"first release": first_release(), "today": ROOT}.items():
        minutes = []
        for seed in range(3):
            options = {"seed": seed, "eval.every_env_steps": 10_000, "eval.stop_return": 3000}
            run = train(tree, HOPPER, work / f"{name}{seed}", options)
            last = [row for row in run.rows if row["kind"] == "eval"][-1]
            minutes.append(run.seconds / 60 if last["return_mean"] >= 3000 else float("inf"))
            print(f"{name}, seed {seed}: {minutes[-1]:.1f} minutes, {last['env_step']:,} env steps")
        medians[name] = median(minutes)
    print(f"today needs {medians['today'] / medians['first release']:.2f} of the minutes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Whole runs beside the first release.")
    parser.add_argument("name", choices=["profile", "hopper"])
    with tempfile.TemporaryDirectory() as temporary:
        {"profile": profile, "hopper": hopper}[parser.parse_args().name](Path(temporary))
