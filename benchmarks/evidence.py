"""Reruns the learning curves behind docs/results.md, each run on one core.

    python benchmarks/evidence.py hopper/planner walker2d/mappo [--seeds 0 1] [--jobs N]

A finished run becomes benchmarks/results/TASK/METHOD/seedN.csv. The same command resumes all
but SAC, which needs `pip install stable-baselines3`.
"""

import argparse
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from results import RESULTS, ROOT, TASKS, options_of, write_curve
from timing import processor

from lzero_ma.storage.metrics import read_rows


def command_for(task: str, method: str, seed: int) -> list[str]:
    if method == "sac":
        limits = ["--minutes", str(TASKS[task].minutes), "--seed", str(seed)]
        return ["python", "benchmarks/sac.py", TASKS[task].body, *limits]
    command = ["python", "-m", "lzero_ma", "train", TASKS[task].target, "--seed", str(seed)]
    for key, value in options_of(task, method).items():
        command += ["--set", f"{key}={value}"]
    return [*command, "--device", "cpu"]


def provenance() -> dict[str, str]:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    changed = git("status", "--porcelain", "--", "lzero_ma", "ctree", "zoo", "configs")
    commit = git("rev-parse", "--short", "HEAD") + (" with changes" if changed else "")
    return {"commit": commit, "cpu": processor()}


def run(task: str, method: str, seed: int, runs: Path) -> int:
    command, folder = command_for(task, method, seed), runs / task / method / f"seed{seed}"
    facts = {"command": shlex.join(command), **provenance()}
    command += ["--run-dir", str(folder)]
    command += [] if method == "sac" else ["--set", "log.progress=False"]
    if status := subprocess.call([sys.executable, *command[1:]], cwd=ROOT):
        return status
    rows = [row for row in read_rows(folder) if row["kind"] == "eval"]
    write_curve(RESULTS / task / method / f"seed{seed}.csv", facts, rows)
    print(f"{task}/{method}, seed {seed}: {rows[-1]['return_mean']:,.1f}", flush=True)
    return 0


def main() -> None:
    names = [f"{name}/{method}" for name, task in TASKS.items() for method in task.methods]
    parser = argparse.ArgumentParser(description="Rerun the curves of docs/results.md.")
    parser.add_argument("names", nargs="+", choices=names, metavar="TASK/METHOD")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at once")
    parser.add_argument("--runs", type=Path, default=ROOT / "runs" / "evidence")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        started = [
            pool.submit(run, *name.split("/"), seed, arguments.runs.absolute())
            for name in arguments.names
            for seed in arguments.seeds
        ]
    sys.exit(max(job.result() for job in started))


if __name__ == "__main__":
    main()
