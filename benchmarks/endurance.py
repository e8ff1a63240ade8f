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

from lzero_ma.training.checkpoint import Checkpoints
from lzero_ma.training.metrics import read_rows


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


def kills(work: Path) -> None:
    """With a checkpoint in every round, so that many of the kills fall inside one."""
    steps, options = (
        60_000,
        ["eval.every_env_steps=2000", "eval.episodes=2", "log.every_env_steps=400"],
    )
    random, mid_write = np.random.default_rng(0), 0
    for _ in range(20):
        process = start(work / "killed", steps, *options, "log.checkpoint_minutes=0")
        time.sleep(random.uniform(2, 10))
        if process.poll() is not None:
            sys.exit("the run ended before its twentieth kill")
        process.kill()
        process.wait()
        mid_write += bool(list(work.rglob("*.partial")))
    reached = read_rows(work / "killed")[-1]["env_step"]
    for name in ("killed", "whole"):
        start(work / name, steps, *options).wait()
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
        time.sleep(0.2)
        rows = read_rows(work) if (work / "metrics.jsonl").exists() else []
        if rows and rows[-1]["env_step"] >= mark:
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
