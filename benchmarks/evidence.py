"""Reruns the learning curves behind docs/results.md, each run on one core.

    python benchmarks/evidence.py hopper/planner walker2d/mappo [--seeds 0 1] [--jobs N]

A finished run becomes benchmarks/results/TASK/METHOD/seedN.csv. The same command resumes.
"""

import argparse
import math
import os
import platform
import re
import shlex
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from results import CONTROL, METHODS, RESULTS, ROOT, TASKS, on_cpu, read_method, write_curve

from lzero_ma.storage.metrics import read_rows


def arguments_for(task: str, method: str, seed: int) -> list[str]:
    options = {"workers.count": 0, **METHODS[method].options}
    arguments = ["train", TASKS[task].target, "--seed", str(seed), "--device", "cpu"]
    if METHODS[method].equal_minutes:
        if not (control := on_cpu(read_method(task, CONTROL), provenance()["cpu"])):
            sys.exit(f"{task}/{method} gets the minutes of {task}/{CONTROL} on this CPU: run that")
        minutes = math.ceil(statistics.median(curve.minutes[-1] for curve in control))
        options |= {"max_env_step": 10**9, "max_minutes": minutes}
    elif TASKS[task].env_steps:
        options = {"max_env_step": TASKS[task].env_steps} | options
    return arguments + [
        part for pair in options.items() for part in ("--set", "{}={}".format(*pair))
    ]


def provenance() -> dict[str, str]:
    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).strip()

    changed = git("status", "--porcelain", "--", "lzero_ma", "ctree", "zoo", "configs")
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    return {
        "commit": git("rev-parse", "--short", "HEAD") + (" with changes" if changed else ""),
        "cpu": named[1] if named else platform.processor(),
    }


def run(task: str, method: str, seed: int, runs: Path) -> int:
    arguments, folder = arguments_for(task, method, seed), runs / task / method / f"seed{seed}"
    facts = {"command": shlex.join(["lzero-ma", *arguments]), **provenance()}
    arguments += ["--run-dir", str(folder), "--set", "log.progress=False"]
    if status := subprocess.call([sys.executable, "-m", "lzero_ma", *arguments], cwd=ROOT):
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
