"""Writes docs/results.md and the curves' figures, from results_template.md and results/."""

from pathlib import Path
from statistics import median, mode
from string import Template
from typing import Any

import numpy as np
from results import CONTROL, METHODS, ROOT, TASKS, TUNED, UNTUNED, Curve, on_cpu, read_method

from lzero_ma.analysis.figures import panels
from lzero_ma.analysis.report import figure

PAGE, IMAGES = ROOT / "docs" / "results.md", ROOT / "docs" / "images"
_AXES = {"env_step": "env steps", "minutes": "minutes on one core"}
_CPUS = [curve.facts["cpu"] for name in TUNED for curve in read_method(name, CONTROL)]
CLOCK = mode(_CPUS)  # the processor whose minutes are shown


def returns_at(curves: list[Curve], env_step: float = np.inf) -> str:
    """The median, then every seed, of the last evaluation up to `env_step`."""
    if not curves:
        return "not run"
    if min(curve.env_step[-1] for curve in curves) < env_step < np.inf:
        return "ends earlier"
    found = [curve.returns[curve.env_step <= env_step][-1] for curve in curves]
    seeds = "; ".join(map(figure, found)) if len(found) > 1 else "one seed"
    return f"**{figure(median(found))}** ({seeds})"


def steps(curves: list[Curve]) -> str:
    return f"{median(curve.env_step[-1] for curve in curves) / 1000:,.0f}k" if curves else ""


def minutes(curves: list[Curve]) -> str:
    timed = on_cpu(curves, CLOCK)
    return f"{median(curve.minutes[-1] for curve in timed):.0f}" if timed else ""


def table(heading: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [heading, ["---"] * len(heading), *rows])


def page() -> str:
    planner, mappo = [], []
    for name, task in TUNED.items():
        ours, theirs = read_method(name, CONTROL), read_method(name, "mappo")
        planner.append([task.label, steps(ours), minutes(ours), returns_at(ours), task.reference])
        early = [returns_at(theirs, env_step) for env_step in (ours[0].env_step[-1], 10**6)]
        mappo.append([task.label, *early, returns_at(theirs), steps(theirs)])
    ablations = [
        [METHODS[method].label, steps(runs), minutes(runs)]
        + [returns_at(runs, env_step) for env_step in (200_000, np.inf)]
        for method in TUNED["hopper"].methods
        if method != "mappo"
        for runs in [read_method("hopper", method)]
    ]
    untuned = [
        [f"`{task.label}`", steps(runs), returns_at(runs), task.reference]
        for name, task in UNTUNED.items()
        for runs in [read_method(name, CONTROL)]
    ]
    costs = ["Env steps", "Minutes"]
    return Template((Path(__file__).parent / "results_template.md").read_text("utf-8")).substitute(
        clock=CLOCK,
        planner=table(["Task", *costs, "Return", "Best published at 1M"], planner),
        mappo=table(["Task", "At equal steps", "At 1M", "At equal minutes", "Its steps"], mappo),
        ablations=table(["Hopper 3x1", *costs, "At 200k", "At the end"], ablations),
        untuned=table(["Environment", "Env steps", "Return", "Random play"], untuned),
    )


def draw(axes: Any, task: str, axis: str) -> None:
    """Every seed of the planner and MAPPO."""
    for method, colour in ((CONTROL, "C0"), ("mappo", "C1")):
        curves = read_method(task, method)
        for number, curve in enumerate(on_cpu(curves, CLOCK) if axis == "minutes" else curves):
            label = None if number else METHODS[method].label
            axes.plot(getattr(curve, axis), curve.returns, colour, lw=1, label=label)
    scale = "log" if axis == "env_step" else "linear"
    axes.set(title=TASKS[task].label, xlabel=_AXES[axis], xscale=scale)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    cells = [(task, axis) for axis in _AXES for task in TUNED]
    with panels(len(cells), IMAGES / "results.png", size=(3, 2.4), columns=len(TUNED)) as all_axes:
        for axes, cell in zip(all_axes, cells, strict=True):
            draw(axes, *cell)
        all_axes[0].legend()
    with panels(1, IMAGES / "hopper.png", size=(4.2, 2.4)) as (axes,):
        draw(axes, "hopper", "minutes")
        axes.set(ylabel="return", title=None)
        axes.legend()
