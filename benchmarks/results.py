"""The experiments of docs/results.md, and their curves under benchmarks/results."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.analysis.tables import as_csv

ROOT = Path(__file__).resolve().parent.parent
RESULTS = ROOT / "benchmarks" / "results"
CONTROL = "planner"


@dataclass(frozen=True)
class Method:
    label: str
    options: dict[str, Any]
    timed: bool = False  # runs for its task's minutes, not for its env steps


@dataclass(frozen=True)
class Task:
    label: str
    target: str  # a config script or an environment
    methods: tuple[str, ...] = (CONTROL,)
    options: dict[str, Any] = field(default_factory=dict)
    reference: str = ""  # what others publish, or what random play gets
    minutes: int = 15  # of one core, at which the planner meets the baselines
    mappo: tuple[float, int] = (0.99, 2_000_000)  # its discount, and about the steps that it gets
    body: str = ""  # the same task for one agent


@dataclass(frozen=True)
class Curve:
    """One seed's evaluations."""

    seed: int
    facts: dict[str, str]  # command, commit and cpu
    env_step: np.ndarray
    minutes: np.ndarray
    returns: np.ndarray


_OWN_ACTION = {"policy.teammates": "ignore"}
_INDEPENDENT = _OWN_ACTION | {"env.observe": "local", "policy.share_parameters": False}
_DEFAULT_WIDTH = {"policy.model.hidden_size": 128, "policy.model.latent_state_dim": 64}
_MAPPO = {"policy.type": "mappo", "policy.model.hidden_size": 128, "eval.every_env_steps": 100_000}
METHODS = {
    CONTROL: Method("planner", {}),
    "wide": Method("256 wide", {}),
    "mappo": Method("MAPPO", _MAPPO, True),
    "sac": Method("SAC", {}, True),
    "own_action": Method("own-action", _OWN_ACTION),
    "independent": Method("fully independent", _INDEPENDENT),
    "with_state": Method(
        "fully independent, trained with the state",
        _INDEPENDENT | {"policy.train_with_state": True},
    ),
    "own_trees": Method("`independent`", {"policy.planning": "independent"}),
}
SETTINGS = (CONTROL, "own_action", "independent", "with_state")
BASELINES = ("mappo", "sac")
_ALSO_WIDE = (CONTROL, "wide", *BASELINES)


def _body(label: str, script: str, reference: str, body: str, **more: Any) -> Task:
    script = f"zoo/multiagent_mujoco/config/{script}_sez_ma_config.py"
    more = {"methods": (CONTROL, *BASELINES), "options": {"eval.every_env_steps": 25_000}} | more
    return Task(label, script, reference=reference, body=body, **more)


def _team(label: str, script: str, **more: Any) -> Task:
    script = f"zoo/cooperative/config/{script}_config.py"
    more = {"minutes": 10, "mappo": (0.9, 1_700_000)} | more
    return Task(label, script, (CONTROL, "own_trees", "mappo"), **more)


def _unscripted(target: str, env_steps: int, reference: str = "") -> Task:
    options = {"max_env_step": env_steps, "eval.every_env_steps": min(25_000, env_steps // 4)}
    return Task(f"`{target}`", target, options=options, reference=reference)


BODIES = {
    "hopper": _body(
        "Hopper 3x1",
        "hopper",
        "3,600",
        "Hopper-v5",
        methods=(*SETTINGS, *BASELINES),
        mappo=(0.995, 2_700_000),
    ),
    "halfcheetah": _body(
        "HalfCheetah 2x3",
        "halfcheetah_2x3",
        "8,800",
        "HalfCheetah-v5",
        mappo=(0.995, 3_200_000),
        methods=_ALSO_WIDE,
    ),
    "walker2d": _body("Walker2d 2x3", "walker2d", "7,500", "Walker2d-v5", mappo=(0.995, 2_500_000)),
    "ant": _body(
        "Ant 4x2", "ant_4x2", "5,900", "Ant-v5", mappo=(0.99, 1_600_000), methods=_ALSO_WIDE
    ),
    "humanoid": _body("Humanoid 9\\|8", "humanoid", "", "", methods=(CONTROL, "wide")),
    "lunarlander": Task(
        "LunarLanderContinuous",
        "configs/lunarlander_cont_sez_config.py",
        (CONTROL, *BASELINES),
        minutes=5,
        body="LunarLanderContinuous-v3",
    ),
}
TEAMS = {
    "foraging_8x8": _team("Foraging 8x8-2p-2f-coop", "foraging"),
    "foraging_10x10": _team(
        "Foraging 10x10-3p-3f", "foraging", options={"env.env_id": "Foraging-10x10-3p-3f-v3"}
    ),
    "simple_spread": _team("`simple_spread`", "simple_spread", mappo=(0.9, 1_000_000)),
}
# Each beside another split of its body.
SPLITS = {
    "halfcheetah_6x1": _unscripted("mamujoco:HalfCheetah-6x1", 200_000, "halfcheetah"),
    "ant_2x4": _unscripted("mamujoco:Ant-2x4", 200_000, "ant"),
}
OTHERS = {
    "acrobot": _unscripted("Acrobot-v1", 100_000, "-500"),
    "double_pendulum": _unscripted("InvertedDoublePendulum-v5", 100_000, "39.4"),
    "reacher": _unscripted("mamujoco:Reacher-2x1", 100_000, "-43.7"),
    "swimmer": _unscripted("mamujoco:Swimmer-2x1", 200_000, "-5.03"),
}
TASKS = BODIES | TEAMS | SPLITS | OTHERS


def options_of(task_name: str, method_name: str) -> dict[str, Any]:
    task, method = TASKS[task_name], METHODS[method_name]
    options = {"workers.count": 0} | task.options | method.options
    if method_name == CONTROL and "wide" in task.methods:  # the script is the wide one
        options |= _DEFAULT_WIDTH
    if method.timed:
        discount, env_steps = task.mappo
        options |= {"max_env_step": 10**9, "max_minutes": task.minutes}
        options |= {"policy.discount_factor": discount, "policy.lr_decay_env_steps": env_steps}
    return options


def write_curve(path: Path, facts: Mapping[str, str], rows: Sequence[Mapping[str, Any]]) -> None:
    table = [["env_step", "minutes", "return_mean", "return_std", "episodes"]] + [
        [
            row["env_step"],
            *(round(x, 2) for x in (row["wall_s"] / 60, row["return_mean"], row["return_std"])),
            row["episodes"],
        ]
        for row in rows
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"# {key}: {fact}\n" for key, fact in facts.items()) + as_csv(table))


def read_method(task: str, method: str) -> list[Curve]:
    curves = []
    for path in (RESULTS / task / method).glob("seed*.csv"):
        lines = path.read_text().splitlines()
        facts = dict(line[2:].split(": ", 1) for line in lines if line.startswith("# "))
        rows = list(csv.DictReader(lines[len(facts) :]))
        columns = (
            [float(row[key]) for row in rows] for key in ("env_step", "minutes", "return_mean")
        )
        curves.append(Curve(int(path.stem.removeprefix("seed")), facts, *map(np.array, columns)))
    return sorted(curves, key=lambda curve: curve.seed)
