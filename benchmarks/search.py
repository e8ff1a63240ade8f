"""Times our search beside LightZero's and mctx's, on one core.

    python benchmarks/search.py [--json] [--only-ours]

The peers are installed, once, into environments of their own under .venv-benchmarks.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

if hasattr(os, "sched_setaffinity"):  # before any library counts the cores; children inherit it
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np
import torch
from gymnasium import spaces
from timing import least_seconds, matrix_rate

from lzero_ma import ctree
from lzero_ma.config.resolve import resolve
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.model import SampledEfficientZeroModel
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.mlp import Mlp
from lzero_ma.search.tree_search import Prediction, Roots, SearchSettings, Transition, TreeSearch

HERE = Path(__file__).resolve().parent
TASK = {"roots": 256, "simulations": 50, "candidates": 20, "actions": 3}
TASK |= {"latent": 64, "hidden": 128, "bins": 51, "repeats": 5}
PEERS = {
    "lightzero": [["torch==2.13.0"], ["torch==2.13.0", "lightzero==0.2.0"]],
    "mctx": [["mctx"]],
}


def build_model() -> SampledEfficientZeroModel:
    sizes = {"latent_state_dim": TASK["latent"], "hidden_size": TASK["hidden"], "hidden_layers": 2}
    sizes |= {"value_support_size": TASK["bins"], "reward_support_size": TASK["bins"]}
    sizes |= {"frame_stack_num": 1, "max_std": 1.5}
    box = spaces.Box(-1, 1, (TASK["actions"],))
    spec = EnvSpec(["agent"], [box], [box], api="gymnasium")
    torch.manual_seed(0)
    model = SampledEfficientZeroModel(
        spec, AgentGroup(spec, {0: [0]}), resolve({"policy.model": sizes}).policy
    )
    for parameter in model.requires_grad_(False).parameters():
        parameter += 0.05 * torch.randn_like(parameter)  # new heads are zero, and would all tie
    model.value_support.widen(10)
    model.reward_support.widen(1)
    return model


def tree_seconds(model: SampledEfficientZeroModel, plan: SearchSettings, roots: Roots) -> float:
    """With the network's outputs drawn beforehand. It includes a Python call for each wave."""
    forest, random = (
        ctree.Forest(model.group.slots, *plan, len(roots.seed)),
        np.random.default_rng(0),
    )
    size = len(roots.seed) * (TASK["simulations"] + 1)
    reward, value = random.normal(size=(2, size)).astype("f")
    discount, policy = (
        np.full(size, 0.99, "f"),
        random.uniform(0.2, 1, (size, 2, TASK["actions"])).astype("f"),
    )

    def search() -> None:
        used = len(roots.seed)
        forest.reset(policy[:used], value[:used], *roots)
        while count := len(forest.next_wave()[0]):
            wave, used = slice(used, used + count), used + count
            forest.backup(reward[wave], discount[wave], value[wave], policy[wave])
        forest.summarise()

    return least_seconds(search)


def parent_count(
    model: SampledEfficientZeroModel, plan: SearchSettings, roots: Roots, root: Prediction
) -> int:
    """Nodes that a search gives a child, told apart by their states."""
    parents: list[torch.Tensor] = []

    def recording(state: torch.Tensor, action: torch.Tensor) -> Transition:
        parents.append(state)
        return model.recurrent_inference(state, action)

    TreeSearch(model.group.slots, plan).run(root, recording, roots)
    return len(torch.cat(parents).unique(dim=0))


@torch.no_grad()
def ours() -> dict[str, Any]:
    model, count = build_model(), TASK["roots"]
    everything, simulations = np.ones((count, TASK["actions"]), bool), count * TASK["simulations"]
    roots, latent = (
        Roots(np.zeros(count), everything, everything, np.arange(count), np.zeros(count)),
        torch.randn(count, TASK["latent"]),
    )
    values = {name: TASK[name] for name in ("candidates", "simulations")}
    puct = SearchSettings("puct", values | {"temperature": 1, "explore": 1})
    figures: dict[str, Any] = {"kernels": ctree.available_kernels()[0]}
    for name, plan in (("puct", puct), ("halving", puct._replace(rule="halving"))):
        search = TreeSearch(model.group.slots, plan)
        network, root = model.compiled(), model.initial_inference(latent)
        assert network is not None
        figures[name] = simulations / least_seconds(
            lambda s=search, n=network: s.run_compiled(n, latent.numpy(), roots)
        )
        figures[f"callback_{name}"] = simulations / least_seconds(
            lambda s=search, r=root: s.run(r, model.recurrent_inference, roots)
        )
        figures[f"tree_us_{name}"] = 1e6 * tree_seconds(model, plan, roots) / simulations
    parts = [part for part in (model.dynamics, model.value, model.policy) if isinstance(part, Mlp)]
    dynamics, value, policy = (sum(a * b for a, b in pairwise(part.sizes)) for part in parts)
    figures["weights"] = dynamics + value + policy
    # The compiled search runs the policy only at nodes that get a child: count no more than that.
    figures["policy_share"] = parent_count(model, puct, roots, root) / simulations
    flops = 2 * (dynamics + value + policy * figures["policy_share"])
    figures["matrix_gflops"] = matrix_rate()
    figures["matrix_rate_share"] = 1e-9 * flops * figures["puct"] / figures["matrix_gflops"]
    return figures


def peer(name: str) -> dict[str, Any]:
    venv = HERE.parent / ".venv-benchmarks" / name
    if not (venv / "ready").exists():
        print(f"installing {name} into {venv}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        for packages in PEERS[name]:
            subprocess.run(
                [venv / "bin/pip", "install", "--quiet", "--quiet", *packages],
                check=True,
                stdout=sys.stderr,
            )
            # As in .ci/ding: DI-engine's setuptools pin must not bring in another torch.
            for path in venv.glob("lib/*/site-packages/torch-*.dist-info/METADATA"):
                path.write_text(
                    path.read_text().replace("Requires-Dist: setuptools", "Unused: setuptools")
                )
        (venv / "ready").touch()
    program = [venv / "bin/python", HERE / "peers" / f"time_{name}.py", json.dumps(TASK)]
    done = subprocess.run(
        program, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Simulations a second on one core.")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--only-ours", action="store_true", help="install and time no peer")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    peers = {} if arguments.only_ours else {name: peer(name) for name in PEERS}
    figures = {"task": TASK} | ours()
    for name, theirs in peers.items():
        figures |= {name: theirs, f"vs_{name}": figures["puct"] / theirs["simulations_per_s"]}
    lines = (
        f"{name}: {f'{value:,.3f}' if isinstance(value, float) else value}"
        for name, value in figures.items()
    )
    print(json.dumps(figures) if arguments.json else "\n".join(lines))


if __name__ == "__main__":
    main()
