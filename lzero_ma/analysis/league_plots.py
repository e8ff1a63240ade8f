"""Plots of leagues, populations, clones and tournaments."""

from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.analysis.figures import panels
from lzero_ma.analysis.tables import Table, as_text
from lzero_ma.storage.metrics import Row

_NAMED_LINES = 12  # more than this would bury a plot under its legend


def draw_league(rows: list[Row], folder: Path) -> None:
    """league.png and lineage.png, for the runs that have something to show in them."""
    collected = [row for row in rows if row["kind"] == "collect" and "member" not in row]
    shown = [
        name
        for name in ("win_rate", "games", "pool_size", "stage", "levels_seen")
        if any(name in row for row in collected)
    ]
    if shown:
        with panels(len(shown), folder / "league.png", columns=2) as all_axes:
            for axes, name in zip(all_axes, shown, strict=True):
                _draw_lines(axes, collected, name)
                for row in rows:
                    if row["kind"] == "promote" and ("stage" in row) == (name == "stage"):
                        axes.axvline(row["env_step"], color="0.85", linewidth=0.7, zorder=0)
    if exploits := [row for row in rows if row["kind"] == "exploit"]:
        _draw_lineage(exploits, folder / "lineage.png")


def draw_cloning(rows: list[Row], path: Path) -> None:
    with panels(2, path) as all_axes:
        for axes, name in zip(all_axes, ("loss", "accuracy"), strict=True):
            for prefix, label in (("", "training"), ("held_out_", "held out")):
                axes.plot(
                    [row["epoch"] for row in rows],
                    [row[prefix + name] for row in rows],
                    label=label,
                )
            axes.set(xlabel="epoch", ylabel=name)
            axes.legend()


def tournament_table(result: dict[str, Any]) -> Table:
    """Between partners, a row fills the first seat. Between opponents, cells are the row's."""
    players, (_, texts) = result["players"], _cells(result)
    ratings = result.get("ratings", {})
    table = [
        ["", *(f"[{n}]" for n in range(1, len(players) + 1)), *(["rating"] if ratings else [])]
    ]
    for number, (name, row) in enumerate(zip(players, texts, strict=True), 1):
        rating = ["{mu:.1f} ± {sigma:.1f}".format(**ratings[name])] if ratings else []
        table.append([f"[{number}] {name}", *row, *rating])
    return table


def tournament_text(result: dict[str, Any]) -> str:
    title = "wins-draws-losses (mean return) of each row against each column"
    if result["cooperative"]:
        title = "mean return ± standard error, with the row in the first seat"
    return f"{title}\n{as_text(tournament_table(result))}"


def draw_tournament(result: dict[str, Any], path: Path) -> None:
    players, (values, texts) = result["players"], _cells(result)
    side = min(30.0, 4 + 0.9 * len(players))
    colours = {"cmap": "YlGn"} if result["cooperative"] else {"cmap": "RdBu", "vmin": 0, "vmax": 1}
    with panels(1, path, size=(side + 1, side - 1)) as (axes,):
        image = axes.imshow(values, alpha=0.7, **colours)
        axes.figure.colorbar(image, label="mean return" if result["cooperative"] else "row's score")
        axes.set_xticks(range(len(players)), players, rotation=30, ha="right")
        axes.set_yticks(range(len(players)), players)
        for row, column in np.ndindex(values.shape) if len(players) <= 25 else ():
            axes.text(
                column,
                row,
                texts[row][column].replace(" ", "\n", 1),
                ha="center",
                va="center",
                fontsize=8,
            )


def _cells(result: dict[str, Any]) -> tuple[np.ndarray, list[list[str]]]:
    players = result["players"]
    values, texts = np.full((len(players),) * 2, np.nan), [[""] * len(players) for _ in players]
    for match in result["matches"]:
        a, b = players.index(match["a"]), players.index(match["b"])
        if result["cooperative"]:
            # With more than two seats, or a player beside itself, there is no one other way round.
            both = match["by_seat"] if len(match["by_seat"]) == 2 and a != b else [match] * 2
            for (row, column), cell in zip(((a, b), (b, a)), both, strict=True):
                error = "" if cell["return_se"] is None else f" ± {cell['return_se']:.3g}"
                values[row, column], texts[row][column] = (
                    cell["return_mean"],
                    f"{cell['return_mean']:.4g}{error}",
                )
            continue
        wins, draws, losses = match["wins"], match["draws"], match["losses"]
        values[a, b] = (wins + draws / 2) / (wins + draws + losses)
        values[b, a] = 1 - values[a, b]
        texts[a][b] = f"{wins}-{draws}-{losses} ({match['return_mean']:.3g})"
        texts[b][a] = f"{losses}-{draws}-{wins} ({match['other_return_mean']:.3g})"
    return values, texts


def _draw_lines(axes: Any, rows: list[Row], name: str) -> None:
    """One line for a number, or one for each key of a dict."""
    lines: dict[str, list[tuple[int, float]]] = {}
    for row in rows:
        found = row.get(name, {})
        for key, value in found.items() if isinstance(found, dict) else [("", found)]:
            lines.setdefault(key, []).append((row["env_step"], value))
    for key, points in lines.items():
        axes.plot(*zip(*points, strict=True), label=key)
    axes.set(xlabel="env steps", ylabel=name.replace("_", " "))
    if any(lines) and len(lines) <= _NAMED_LINES:
        axes.legend(fontsize=7)


def _draw_lineage(exploits: list[Row], path: Path) -> None:
    keys = list(exploits[0]["mutated"])
    with panels(2 + len(keys), path, columns=2) as (scores, family, *option_axes):
        _draw_lines(scores, exploits, "scores")
        for axes, key in zip(option_axes, keys, strict=True):
            values = [
                {**row, key: {n: own[key] for n, own in row["options"].items()}} for row in exploits
            ]
            _draw_lines(axes, values, key)
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:.2g}")
            axes.yaxis.set_minor_formatter("")
        for member in range(len(exploits[0]["scores"])):
            family.plot([0, exploits[-1]["env_step"]], [member] * 2)
        for row in exploits:
            ends = (row["env_step"], row["replaced"]), (row["env_step"], row["parent"])
            family.annotate("", *ends, arrowprops={"arrowstyle": "->"})
        family.set(xlabel="env steps", ylabel="member; an arrow is a copy")
        family.yaxis.get_major_locator().set_params(integer=True)
