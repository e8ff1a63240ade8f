"""The experiments of docs/results.md, and their curves under benchmarks/results."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    equal_minutes: bool = False  # runs for as long as the planner did, not for as many steps


@dataclass(frozen=True)
class Task:
    label: str
    target: str  # a config script or an environment
    reference: str  # TUNED: the best published return at 1M env steps. UNTUNED: random play's.
    methods: tuple[str, ...] = (CONTROL, "mappo")
    env_steps: int | None = None  # None: the script's own


@dataclass(frozen=True)
class Curve:
    """One seed's evaluations."""

    seed: int
    facts: dict[str, str]  # command, commit and cpu
    env_step: np.ndarray
    minutes: np.ndarray
    returns: np.ndarray


_STEADY_RATE = {"policy.lr_decay_env_steps": None}  # the scripts decay it over their own steps
_MAPPO = {
    "eval.every_env_steps": 100_000,
    "policy.type": "mappo",
    "policy.model.hidden_size": 128,
} | _STEADY_RATE
METHODS = {
    CONTROL: Method("planner", {}),
    "mappo": Method("MAPPO", _MAPPO, True),
    "independent": Method(
        "strictly independent",
        {
            "env.observe": "local",
            "policy.teammates": "ignore",
            "max_env_step": 1_000_000,
            "policy.lr_decay_env_steps": 1_000_000,
        },
    ),
    "no_reanalysis": Method("no reanalysis", {"policy.reanalyze_ratio": 0}),
    "no_search": Method("acting without search", {"policy.collect_with_pure_policy": True}),
    "published": Method("`published` preset", {"preset": "published"} | _STEADY_RATE, True),
    "one_agent": Method(
        "one agent", {"env.env_id": "mamujoco:Hopper", "policy.multi_agent": False}
    ),
    "mappo_discount": Method(
        "MAPPO, the planner's discount of 0.997", _MAPPO | {"policy.discount_factor": 0.997}
    ),
    "mappo_between": Method("MAPPO, discount 0.995", _MAPPO | {"policy.discount_factor": 0.995}),
}
_BODY = "zoo/multiagent_mujoco/config/{}_sez_ma_config.py"
TUNED = {
    "hopper": Task("Hopper 3x1", _BODY.format("hopper"), "2,200", tuple(METHODS)),
    "halfcheetah": Task("HalfCheetah 2x3", _BODY.format("halfcheetah_2x3"), "6,370"),
    "walker2d": Task("Walker2d 2x3", _BODY.format("walker2d"), "2,700"),
    "ant": Task("Ant 4x2", _BODY.format("ant_4x2"), "4,766"),
    "lunarlander": Task("LunarLanderContinuous", "configs/lunarlander_cont_sez_config.py", "170"),
}
UNTUNED = {
    name: Task(target, target, random_play, (CONTROL,), env_steps)
    for name, target, random_play, env_steps in [
        ("pendulum", "Pendulum-v1", "-1,315", 40_000),
        ("acrobot", "Acrobot-v1", "-500", 100_000),
        ("double_pendulum", "InvertedDoublePendulum-v5", "39.4", 100_000),
        ("reacher", "mamujoco:Reacher-2x1", "-43.7", 100_000),
        ("swimmer", "mamujoco:Swimmer-2x1", "-5.03", 200_000),
        ("simple_spread", "mpe2.simple_spread_v4:parallel_env", "-28.6", 200_000),
    ]
}
TASKS = TUNED | UNTUNED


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


def on_cpu(curves: list[Curve], cpu: str) -> list[Curve]:
    """Minutes can be compared only between runs on one kind of processor."""
    return [curve for curve in curves if curve.facts["cpu"] == cpu]
