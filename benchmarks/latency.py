"""Milliseconds for `team.act` on one core, from a trained MaMuJoCo policy.

python benchmarks/latency.py POLICY [--scenario Hopper-3x1]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch

import lzero_ma
from lzero_ma.zoo.multiagent_mujoco.envs import make

STEPS = 2000


def milliseconds(policy: Path, scenario: str, alone: bool, search: bool) -> np.ndarray:
    """[STEPS]. When an agent acts alone, only its own call is timed."""
    team, env, times = lzero_ma.load_policy(policy), make(scenario), []
    observations, _ = env.reset(seed=0)
    for _ in range(STEPS):
        state, timed = env.state(), team.agents[:1] if alone else team.agents
        own = {agent: observations.pop(agent) for agent in timed}
        start = time.perf_counter()
        actions = team.act(own, state, search)
        times.append(time.perf_counter() - start)
        observations, *_ = env.step(actions | team.act(observations, state, search))
        if not env.agents:
            observations, _ = env.reset()
            team.reset()
    return 1000 * np.array(times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The time that one decision takes.")
    parser.add_argument("policy", type=Path)
    parser.add_argument("--scenario", default="Hopper-3x1")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for alone in (True, False):
        for search in (True, False):
            times = milliseconds(arguments.policy, arguments.scenario, alone, search)
            print(
                f"{'one agent' if alone else 'the team'}, {'with' if search else 'without'} search:"
                f" median {np.median(times):.2f} ms, 99th percentile {np.percentile(times, 99):.2f}"
            )
