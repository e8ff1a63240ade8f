"""Writes docs/results.md and the curves' figures, from results_template.md and results/."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from string import Template
from typing import Any

import numpy as np
import small_tasks
from ablations import MECHANISMS, QUICK, read_scores
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter
from results import (
    BASELINES,
    BODIES,
    CONTROL,
    METHODS,
    OTHERS,
    ROOT,
    SETTINGS,
    SPLITS,
    TASKS,
    TEAMS,
    Curve,
    read_method,
)

from lzero_ma.analysis.figures import panels
from lzero_ma.analysis.report import figure

PAGE, IMAGES = ROOT / "docs" / "results.md", ROOT / "docs" / "images"
_AXES = {"env_step": "env steps", "minutes": "minutes on one core"}
_MISSING = "not run"


def summary(found: Sequence[float]) -> str:
    """The median, then every seed."""
    if not found:
        return _MISSING
    seeds = "; ".join(map(figure, found)) if len(found) > 1 else "one seed"
    return f"**{figure(median(found))}** ({seeds})"


def returns(curves: list[Curve], axis: str = "env_step", limit: float = np.inf) -> str:
    """Of each seed's last evaluation up to `limit`."""
    return summary([curve.returns[getattr(curve, axis) <= limit][-1] for curve in curves])


def steps(curves: list[Curve]) -> str:
    return f"{median(curve.env_step[-1] for curve in curves) / 1000:,.0f}k" if curves else ""


def minutes(curves: list[Curve]) -> str:
    return f"{median(curve.minutes[-1] for curve in curves):.0f}" if curves else ""


def at_equal_minutes(name: str, baselines: Sequence[str]) -> list[str]:
    """The planner's returns after the task's minutes, and then each baseline's with its steps."""
    ours, limit = read_method(name, CONTROL), TASKS[name].minutes
    cpus, cells = {curve.seed: curve.facts["cpu"] for curve in ours}, []
    for method in baselines:
        theirs = read_method(name, method)
        if any(cpus.get(c.seed, c.facts["cpu"]) != c.facts["cpu"] for c in theirs):
            raise ValueError(f"{name}/{method} and the planner ran a seed on different processors")
        cells.append(f"{returns(theirs)}, {steps(theirs)} steps" if theirs else _MISSING)
    return [str(limit), returns(ours, "minutes", limit), *cells]


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def body_tables() -> dict[str, str]:
    planner, timed = [], []
    for name, task in BODIES.items():
        for method in (one for one in task.methods if one in (CONTROL, "wide")):
            runs = read_method(name, method)
            width = "default width" if method == CONTROL else METHODS[method].label
            label = f"{task.label}, {width}" if "wide" in task.methods else task.label
            found = returns(runs, limit=200_000), returns(runs)
            planner.append([label, steps(runs), minutes(runs), *found, task.reference])
        if task.body:
            timed.append([task.label, *at_equal_minutes(name, BASELINES)])
    settings = [
        ["shared" if method == CONTROL else METHODS[method].label, minutes(runs)]
        + [returns(runs, limit=limit) for limit in (200_000, np.inf)]
        for method in SETTINGS
        for runs in [read_method("hopper", method)]
    ]
    ends = ["At 200k", "At the end"]
    return {
        "planner": table(["Task", "Env steps", "Minutes", *ends, "Published at 10M"], planner),
        "baselines": table(["Task", "Minutes", "Planner", "MAPPO", "SAC"], timed),
        "settings": table(["Hopper 3x1", "Minutes", *ends], settings),
    }


def team_tables() -> dict[str, str]:
    by_steps, timed = [], []
    for name, task in TEAMS.items():
        ours = read_method(name, CONTROL)
        limit = ours[0].env_step[-1] if ours else np.inf
        found = [returns(read_method(name, method), limit=limit) for method in task.methods]
        by_steps.append([task.label, steps(ours), *found])
        timed.append([task.label, *at_equal_minutes(name, ["mappo"])])
    return {
        "teams": table(["Task", "Env steps", "`joint`", "`independent`", "MAPPO"], by_steps),
        "timed_teams": table(["Task", "Minutes", "`joint`", "MAPPO"], timed),
    }


def unscripted_tables() -> dict[str, str]:
    splits, others = [], []
    for name, task in SPLITS.items():
        theirs = returns(read_method(task.reference, CONTROL), limit=task.options["max_env_step"])
        beside = f"{TASKS[task.reference].label}: {theirs}"
        splits.append([task.label, returns(read_method(name, CONTROL)), beside])
    for name, task in OTHERS.items():
        runs = read_method(name, CONTROL)
        others.append([task.label, steps(runs), returns(runs), task.reference])
    return {
        "splits": table(["Environment", "At 200k", "The other split, at the same width"], splits),
        "others": table(["Environment", "Env steps", "Return", "Random play"], others),
    }


def mechanism_tables() -> dict[str, str]:
    recorded = read_scores()

    def scores(name: str, task: str) -> list[float]:
        return [score for key, score in recorded.items() if key[:2] == (name, task)]

    def listed(name: str, task: str) -> str:
        return "; ".join(map(figure, scores(name, task))) or _MISSING

    known, ablations = [], []
    for name, task in small_tasks.TASKS.items():
        right = " to ".join(map(figure, sorted(set(task.right))))
        known.append([f"`{name}`", f"{task.env_steps // 1000}k", right, listed("default", name)])
    for name, mechanism in MECHANISMS.items():
        quick = [(task, score) for task in QUICK for score in scores(name, task)]
        wrong = {f"`{task}`" for task, score in quick if not small_tasks.TASKS[task].solved(score)}
        verdict = ", ".join(sorted(wrong)) or ("none" if quick else _MISSING)
        larger = "<br>".join(f"`{task}` {listed(name, task)}" for task in mechanism.tasks)
        ablations.append([mechanism.label, verdict, larger])
    return {
        "known": table(["Task", "Env steps", "Right", "Each seed"], known),
        "ablations": table(["Change", "Quick tasks that go wrong", "Each seed's score"], ablations),
    }


def page() -> str:
    curves = [c for name, task in TASKS.items() for m in task.methods for c in read_method(name, m)]
    cpus = " and ".join(sorted({curve.facts["cpu"] for curve in curves}))
    tables = body_tables() | team_tables() | unscripted_tables() | mechanism_tables()
    template = (Path(__file__).parent / "results_template.md").read_text("utf-8")
    return Template(template).substitute(tables, cpus=cpus)


def draw(axes: Any, task: str, axis: str) -> None:
    """Every seed of the planner and the baselines."""
    for colour, method in enumerate((CONTROL, *BASELINES)):
        for number, curve in enumerate(read_method(task, method)):
            label = None if number else METHODS[method].label
            axes.plot(getattr(curve, axis), curve.returns, f".-C{colour}", lw=1, ms=3, label=label)
    axes.set(title=TASKS[task].label.replace("\\", ""), xlabel=_AXES[axis], ylabel="return")
    if axis == "env_step":  # a log axis's own labels are TeX, which our figures leave as text
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter(NullFormatter())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    names = list(BODIES)
    cells = [(task, axis) for row in (names[:3], names[3:]) for axis in _AXES for task in row]
    with panels(len(cells), IMAGES / "results.png", size=(3.4, 2.4)) as all_axes:
        for axes, cell in zip(all_axes, cells, strict=True):
            draw(axes, *cell)
        all_axes[1].legend(fontsize="small", loc="lower right")
    with panels(1, IMAGES / "hopper.png", size=(4.2, 2.4)) as (axes,):
        draw(axes, "hopper", "minutes")
        axes.set(title=None)
        axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
