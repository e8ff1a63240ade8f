"""What a config script reaches in so many minutes, with all cores and start-up included.

python benchmarks/minutes.py SCRIPT MINUTES [--seeds 0 1 2] [flags of `lzero-ma train`]
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from lzero_ma.storage.metrics import read_rows

FRESH_SEED = 123_456  # of episodes that neither training nor its evaluations have seen
SPARE_MINUTES = 0.25  # for starting up, and for the last evaluation and checkpoint


def family_bytes(pid: int) -> int:
    """Libraries that the processes share count once for each."""
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        return sum(one.memory_info().rss for one in (parent, *parent.children(recursive=True)))
    return 0


def measure(script: Path, minutes: float, seed: int, folder: Path, flags: list[str]) -> float:
    if folder.exists():
        sys.exit(f"{folder} exists, and a resumed run would not be timed whole")
    command = [sys.executable, str(script), "--seed", str(seed), "--run-dir", str(folder)]
    command += ["--set", f"max_minutes={minutes - SPARE_MINUTES}", "--set", "log.progress=False"]
    start, peak = time.monotonic(), 0
    with subprocess.Popen([*command, *flags]) as process:
        while process.poll() is None:
            peak = max(peak, family_bytes(process.pid))
            time.sleep(0.5)
    if process.returncode:
        sys.exit(process.returncode)
    took = (time.monotonic() - start) / 60
    evaluate = [sys.executable, "-m", "lzero_ma", "eval", str(folder), "--json"]
    fresh = subprocess.check_output([*evaluate, "--episodes", "20", "--seed", str(FRESH_SEED)])
    return_mean = json.loads(fresh)["return_mean"]
    print(
        f"seed {seed}: {return_mean:,.0f} after {read_rows(folder)[-1]['env_step']:,} env steps "
        f"in {took:.1f} minutes and {peak / 1e9:.2f} GB",
        flush=True,
    )
    return return_mean


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The return that some minutes of training buy.")
    parser.add_argument("script", type=Path)
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--runs", type=Path, default=Path("runs/minutes"))
    arguments, flags = parser.parse_known_args()
    runs = arguments.runs / arguments.script.stem
    returns = [
        measure(arguments.script, arguments.minutes, seed, runs / f"seed{seed}", flags)
        for seed in arguments.seeds
    ]
    print(f"median: {median(returns):,.0f}")
