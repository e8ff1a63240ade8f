import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

import lzero_ma
from lzero_ma.algorithms.player import ActMode
from lzero_ma.cli import main
from lzero_ma.replay.segment import GameSegment
from lzero_ma.rollout.collector import Collector
from lzero_ma.rollout.matches import LEARNER, MatchDistribution
from lzero_ma.rollout.setup import prepare
from lzero_ma.storage.checkpoint import Checkpoints
from lzero_ma.storage.metrics import read_rows
from lzero_ma.storage.snapshot import Snapshot

ROOT = Path(__file__).parents[1]
QUICK = {"preset": "debug", "log.progress": False, "device": "cpu"}
QUICK_FLAGS = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]
# Enough updates, and large enough ones, to learn a toy in a few hundred steps.
EAGER = {"policy.replay_ratio": 1, "policy.learning_rate": 0.01, "policy.target_update_theta": 0.3}
EAGER["policy.train_start_after_envsteps"] = 200


def setup_of(env, options=None):
    return prepare(env, QUICK, options or {})


def train(env, folder, steps=200, options=None, seed=0):
    return lzero_ma.train(env, folder, seed, steps, options=QUICK | (options or {}))


def learn(env, folder, steps, options=None):
    """The last policy of a run on the default preset."""
    quiet = {"workers.count": 0, "log.progress": False, "eval.every_env_steps": steps}
    lzero_ma.train(env, folder, 0, steps, options=quiet | (options or {}))
    model = (options or {}).get("policy.model.custom_class")
    return lzero_ma.load_policy(folder, model, which="last")


def rows_of(folder, kind=None):
    rows = [json.loads(line) for line in (Path(folder) / "metrics.jsonl").read_text().splitlines()]
    return [row for row in rows if kind in (None, row["kind"])]


def without_times(rows):
    return [{k: v for k, v in row.items() if k not in ("wall_s", "seconds")} for row in rows]


def stirred(policy, seed=0):
    """With arbitrary weights and ranges, since a new policy's heads are all zero."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter += 0.2 * torch.randn(parameter.shape, generator=generator)
        for name, buffer in policy.named_buffers():
            if name.endswith("reach"):
                buffer.fill_(3.0)
    return policy


def collect(setup, rounds=1, policy=None, mode=None):
    """The segments of some rounds of the learner in every seat."""
    policy = policy or setup.build_policy()
    mode = mode or ActMode(explore=True)
    collector = Collector(setup, range(setup.config.env.collector_env_num))
    distribution = MatchDistribution([(LEARNER,) * setup.spec.agent_count], [1.0])
    return [
        collector.collect(lambda _: (policy, mode), distribution, policy).segment
        for _ in range(rounds)
    ]


def joined(setup, rounds=1):
    return GameSegment.join(collect(setup, rounds))


def assert_same_weights(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)


def command(*arguments, **keywords):
    """Starts `lzero-ma` as a process that can import the tests' environments."""
    variables = os.environ | {"PYTHONPATH": str(ROOT)} | keywords.pop("variables", {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    program = [sys.executable, *keywords.pop("program", ["-m", "lzero_ma"]), *map(str, arguments)]
    return subprocess.Popen(program, env=variables, **pipes, **keywords)


def cli(capsys, *arguments):
    """Runs `lzero-ma` in this process; returns its status, output and errors."""
    capsys.readouterr()
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


def cli_json(capsys, *arguments):
    status, out, err = cli(capsys, *arguments, "--json")
    assert status == 0, err
    return json.loads(out)


def final_state(folder):
    return Checkpoints(Path(folder) / "ckpt").load()


def assert_same_run(ours, theirs, kinds=("eval", "promote", "exploit")):
    """The last weights, the best policy, and these kinds of row."""
    for kind in kinds:
        assert without_times(rows_of(ours, kind)) == without_times(rows_of(theirs, kind))
    assert_same_weights(Snapshot.load(ours).weights, Snapshot.load(theirs).weights)
    one, other = (
        state["members"] if "members" in state else [{"weights": state["learner"]["policy"]}]
        for state in map(final_state, (ours, theirs))
    )
    for first, second in zip(one, other, strict=True):
        assert_same_weights(first["weights"], second["weights"])


def wait_for(condition, process, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.02)


def steps_logged(folder):
    """Of a run that may be writing a row just now."""
    if not (Path(folder) / "metrics.jsonl").exists():
        return 0
    return max((row["env_step"] for row in read_rows(Path(folder))), default=0)
