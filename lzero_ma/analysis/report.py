"""`lzero-ma report`: from run folders to curves and a table."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.analysis.figures import panels
from lzero_ma.analysis.statistics import interquartile_mean
from lzero_ma.analysis.tables import Table, as_csv, as_markdown, markdown_text
from lzero_ma.config.resolve import to_flat, unmet_condition
from lzero_ma.config.schema import Config
from lzero_ma.errors import InputError
from lzero_ma.files import replace_bytes
from lzero_ma.storage.metrics import read_rows
from lzero_ma.storage.run_folder import CONFIG_FILE, Header, read_header

_POINTS = 200  # of a curve, at most
_AXES = {"env_step": "env steps", "minutes": "minutes"}
_ENV_LIBRARIES = (
    "gymnasium",
    "gymnasium-robotics",
    "mujoco",
    "pettingzoo",
    "box2d",
    "mpe2",
    "open-spiel",
)


@dataclass(frozen=True)
class Curve:
    """One run's evaluations."""

    name: str
    env: str
    config: Config
    versions: dict[str, str]
    env_step: np.ndarray
    minutes: np.ndarray
    returns: np.ndarray


Groups = dict[str, dict[str, list[Curve]]]  # by environment, then by what sets them apart


def report(paths: Sequence[Path], out: Path) -> tuple[Table, list[str]]:
    """Writes the report's files, and returns its table and its warnings."""
    curves, warnings = read_curves(paths)
    groups = group(curves)
    warnings += _incomparable(groups)
    out.mkdir(parents=True, exist_ok=True)
    points: list[list[Any]] = [["env", "group", "axis", "x", "iqm", "low", "high", "runs"]]
    for axis, label in _AXES.items():
        with panels(
            len(groups), *(out / f"{label.replace(' ', '_')}.{kind}" for kind in ("png", "pdf"))
        ) as all_axes:
            for axes, (env, methods) in zip(all_axes, groups.items(), strict=True):
                lines = []
                for method, runs in methods.items():
                    x, middle, low, high = aggregate(runs, axis)
                    lines += axes.plot(x, middle, marker="." if len(x) < 30 else None)
                    axes.fill_between(x, low, high, alpha=0.2)
                    points += [
                        [env, method, axis, *point, len(runs)]
                        for point in np.stack([x, middle, low, high], 1).tolist()
                    ]
                axes.set(title=env, xlabel=label, ylabel="return (IQM; range of the seeds)")
                axes.legend(lines, [method[:60] for method in methods], fontsize=7)
    finals = [["env", "group", "run", "seed", "env_step", "minutes", "final_return"]] + [
        [
            env,
            method,
            run.name,
            run.config.seed,
            *(x[-1].item() for x in (run.env_step, run.minutes, run.returns)),
        ]
        for env, methods in groups.items()
        for method, runs in methods.items()
        for run in runs
    ]
    table = _final_table(groups)
    notes = "".join(f"\nWarning: {markdown_text(warning)}\n" for warning in warnings)
    texts = {
        "curves.csv": as_csv(points),
        "runs.csv": as_csv(finals),
        "report.md": as_markdown(table) + notes,
    }
    for name, text in texts.items():
        replace_bytes(out / name, text.encode())
    return table, warnings


def read_curves(paths: Sequence[Path]) -> tuple[list[Curve], list[str]]:
    """Each path is a run folder, or a folder with runs anywhere under it."""
    folders: dict[Path, Path] = {}
    for path in paths:
        if not (found := list(_runs_under(path))):
            raise InputError(f"{path} holds no run: there is no {CONFIG_FILE} in or under it")
        folders |= {folder.resolve(): folder for folder in found}
    curves, warnings = [], []
    seen: list[Header] = []
    for folder in folders.values():
        header, rows = (
            read_header(folder),
            [row for row in read_rows(folder) if row["kind"] == "eval"],
        )
        if not rows:
            warnings.append(f"{folder} has no evaluation yet, and is left out")
            continue
        try:
            returns = np.array([row["return_mean"] for row in rows], float)
        except (KeyError, TypeError, ValueError):
            returns = np.array([np.nan])
        if not np.isfinite(returns).all():
            raise InputError(f"{folder} has an eval row whose return_mean is not a number")
        steps, seconds = (np.array([row[key] for row in rows]) for key in ("env_step", "wall_s"))
        steps *= header.config.population.size or 1  # every member's steps count
        curves.append(
            Curve(
                str(folder),
                _env_name(header, seen),
                header.config,
                header.versions,
                steps,
                seconds / 60,
                returns,
            )
        )
    if not curves:
        raise InputError("none of these runs has an evaluation yet")
    return curves, warnings


def _env_name(header: Header, seen: list[Header]) -> str:
    """Numbered where environments that share a name differ, as lambdas do. Adds to `seen`."""
    env = header.config.env
    namesakes = [other for other in seen if other.config.env.env_id == env.env_id]

    def is_same(other: Header) -> bool:
        if not (other.identity and header.identity):
            return not env.env_id.startswith("<")
        # Other arguments make another method, which `group` names by them.
        return other.config.env.kwargs != env.kwargs or not other.identity.difference(
            header.identity
        )

    number = next((n for n, other in enumerate(namesakes) if is_same(other)), len(namesakes))
    if number == len(namesakes):
        seen.append(header)
    return env.env_id + (f" ({number + 1})" if number else "")


def group(curves: Sequence[Curve]) -> Groups:
    """Runs that differ only in their seed are one method, named by what the others lack."""
    groups: Groups = {}
    for env in dict.fromkeys(curve.env for curve in curves):
        runs = sorted((c for c in curves if c.env == env), key=lambda c: c.config.seed)
        settings = [_settings(run.config) for run in runs]
        for run, own in zip(runs, settings, strict=True):
            # An option that only follows from the learner or the preset would not tell them apart.
            kin = [
                other
                for other in settings
                if all(other[k] == own[k] for k in ("policy.type", "preset"))
            ]
            keys = [
                key for key in own if any(other.get(key, own[key]) != own[key] for other in kin)
            ]
            name = own["policy.type"] + (
                "" if own["preset"] == "default" else f" ({own['preset']})"
            )
            name = ", ".join([name, *(f"{key.removeprefix('policy.')}={own[key]}" for key in keys)])
            groups.setdefault(env, {}).setdefault(name, []).append(run)
    return groups


def aggregate(runs: Sequence[Curve], axis: str) -> tuple[np.ndarray, ...]:
    """x, the interquartile mean, and the seeds' range, over the stretch that every run covers."""
    xs = [getattr(run, axis) for run in runs]
    end = min(x[-1] for x in xs)
    x = np.unique(np.clip(np.concatenate(xs), min(end, max(x[0] for x in xs)), end))
    if len(x) > _POINTS:
        x = np.linspace(x[0], end, _POINTS)
    values = np.array([np.interp(x, own, run.returns) for own, run in zip(xs, runs, strict=True)])
    return x, interquartile_mean(values), values.min(0), values.max(0)


def _final_table(groups: Groups) -> Table:
    table = [
        [
            "Environment",
            "Method",
            "Env steps",
            "Minutes",
            "Final return (IQM)",
            "Range of the seeds",
            "By seed",
        ]
    ]
    for env, methods in groups.items():
        for method, runs in methods.items():
            finals = np.array([run.returns[-1] for run in runs])
            steps = sorted({int(run.env_step[-1]) for run in runs})
            interval = (
                f"{figure(finals.min())} to {figure(finals.max())}" if len(runs) > 1 else "n/a"
            )
            row = [env, method, " to ".join(f"{n:,}" for n in sorted({steps[0], steps[-1]}))]
            row += [
                f"{np.median([run.minutes[-1] for run in runs]):.1f}",
                figure(interquartile_mean(finals)),
            ]
            table.append(
                [
                    *row,
                    interval,
                    "; ".join(f"{run.config.seed}: {figure(run.returns[-1])}" for run in runs),
                ]
            )
    return table


def figure(value: Any) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _incomparable(groups: Groups) -> Iterator[str]:
    for env in groups:
        stem = env.rpartition("-v")[0]
        if versions := [
            other for other in groups if stem and other > env and other.startswith(stem + "-v")
        ]:
            yield f"{env} and {versions[0]} differ in environment version"
    for env, methods in groups.items():
        runs = [run for group in methods.values() for run in group]
        for library in _ENV_LIBRARIES:
            if len(found := {run.versions[library] for run in runs if library in run.versions}) > 1:
                listed = ", ".join(sorted(found))
                yield f"{env}: runs differ in environment version: {library} {listed}"
        if len({run.config.env.observe for run in runs}) > 1:
            yield f"{env}: runs differ in observability: env.observe is both state and local"
        if len({repr(sorted(run.config.env.kwargs.items())) for run in runs}) > 1:
            yield f"{env}: runs differ in env.kwargs, which can change the task or what is seen"
        all_seeds = {run.config.seed for run in runs}
        for method, group in methods.items():
            seeds = [run.config.seed for run in group]
            if missing := sorted(all_seeds - set(seeds)):
                yield f"{env}, {method}: missing seed {', '.join(map(str, missing))}"
            if len(set(seeds)) < len(seeds):
                yield f"{env}, {method}: a seed appears twice"
            for run in group:
                limit = run.config.max_minutes or np.inf
                unfinished = run.env_step[-1] < run.config.max_env_step and run.minutes[-1] < limit
                if unfinished and run.env_step[-1] < max(other.env_step[-1] for other in group):
                    yield f"{run.name} stopped early, at env step {run.env_step[-1]:,}"


def _settings(config: Config) -> dict[str, Any]:
    return {
        key: value
        for key, value in to_flat(config).items()
        if not (key in ("seed", "device") or key.startswith(("log.", "workers.")))
        and not unmet_condition(config, key)
    }


def _runs_under(path: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(path):
        children.sort()
        if CONFIG_FILE in files:
            children.clear()
            yield Path(folder)
