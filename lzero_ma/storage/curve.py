"""curve.png: a run's learning curve so far."""

from pathlib import Path

import numpy as np

from lzero_ma.files import replacing
from lzero_ma.storage.metrics import Row


def draw_curve(rows: list[Row], title: str, path: Path) -> None:
    from matplotlib.figure import Figure  # slow to import, and workers never need it

    figure = Figure(figsize=(6.4, 4))
    figure.subplots_adjust(left=0.14, right=0.96, bottom=0.13, top=0.91)
    axes = figure.subplots()
    for kind, label, style in (("collect", "training", "0.7"), ("eval", "evaluation", "C0.-")):
        chosen = [row for row in rows if row["kind"] == kind and "return_mean" in row]
        steps, mean, spread = (
            np.array([row[name] for row in chosen])
            for name in ("env_step", "return_mean", "return_std")
        )
        axes.plot(steps, mean, style, label=label)
        if kind == "eval":
            axes.fill_between(steps, mean - spread, mean + spread, alpha=0.2)
    axes.set(xlabel="env steps", ylabel="return")
    axes.set_title(title, parse_math=False)
    axes.legend(loc="lower right")
    with replacing(path) as file:
        figure.savefig(file, format="png")
