"""Two long checks: that kills lose nothing, and that memory stays level once the buffer is full.

python benchmarks/endurance.py kills|memory
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from lzero_ma.storage.checkpoint import Checkpoints
from lzero_ma.storage.metrics import read_rows


def start(folder: Path, steps: int, *options: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "lzero_ma", "train", "mamujoco:Hopper-3x1"]
    command += ["--run-dir", str(folder), "--max-env-step", str(steps), "--device", "cpu"]
    flags = [part for option in (*options, "log.progress=False") for part in ("--set", option)]
    return subprocess.Popen([*command, *flags])


def outcome(folder: Path) -> tuple[list[bytes], list[dict[str, object]]]:
    state = Checkpoints(folder / "ckpt").load()
    assert state is not None
    rows = [
        {k: v for k, v in row.items() if k not in ("wall_s", "seconds")}
        for row in read_rows(folder)
    ]
    return [array.tobytes() for array in state["learner"]["policy"].values()], rows


def logged(folder: Path) -> int:
    rows = read_rows(folder) if (folder / "metrics.jsonl").exists() else []
    return rows[-1]["env_step"] if rows else 0


def kills(work: Path) -> None:
    """With a checkpoint in every round, so that some of the kills fall inside one."""
    options = ["eval.every_env_steps=2000", "eval.episodes=2", "log.every_env_steps=400"]
    random, mid_write, start_up = np.random.default_rng(0), 0, 0.0
    for number in range(1, 21):
        before, began = logged(work / "killed"), time.monotonic()
        process = start(work / "killed", 10**6, *options, "log.checkpoint_minutes=0")
        if number % 5:
            while process.poll() is None and logged(work / "killed") <= before:
                time.sleep(0.1)
            start_up = time.monotonic() - began
        time.sleep(random.uniform(0, 3 if number % 5 else start_up))  # a fifth: while resuming
        if process.poll() is not None:
            sys.exit(f"the run ended before kill {number}")
        process.kill()
        process.wait()
        mid_write += bool(list(work.rglob("*.partial")))
    reached = logged(work / "killed")
    for name in ("killed", "whole"):
        start(work / name, reached + 4000, *options).wait()
    same = outcome(work / "killed") == outcome(work / "whole")
    print(
        f"20 kills over {reached:,} env steps, {mid_write} inside a write; "
        f"same weights and rows: {same}"
    )
    sys.exit(not same)


def memory(work: Path) -> None:
    """Few updates, to get through a million steps soon; the trainer and its worker together."""
    options = ["policy.replay_buffer_size=100000", "policy.replay_ratio=0.01"]
    process, mark = start(work, 1_000_000, *options), 100_000
    while mark <= 1_000_000 and process.poll() is None:
        time.sleep(0.5)
        if logged(work) >= mark:
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
            print(
                f"{mark:>9,} env steps: {sum(p.memory_info().rss for p in family) / 1e6:,.0f} MB",
                flush=True,
            )
            mark += 100_000
    process.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Long checks of resuming and memory.")
    parser.add_argument("check", choices=["kills", "memory"])
    with tempfile.TemporaryDirectory() as name:
        {"kills": kills, "memory": memory}[parser.parse_args().check](Path(name))
