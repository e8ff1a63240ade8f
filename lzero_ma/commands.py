"""What each subcommand does. They import as they go, so that `--help` does not wait for torch."""

import json
import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from lzero_ma.config.flags import parse_assignments, parse_grid
from lzero_ma.config.resolve import resolve
from lzero_ma.config.script import Script, load_script
from lzero_ma.errors import InputError
from lzero_ma.files import replace_bytes

log = logging.getLogger("lzero_ma")
_CLONE_KEYS = (
    *("seed", "device", "preset", "env.", "policy.model", "policy.type", "policy.multi_agent"),
    *("policy.share_parameters", "policy.teammates", "policy.eval_temperature", "policy.ppo.lstm"),
    *("policy.learning_rate", "policy.weight_decay", "policy.grad_clip_value", "eval."),
    *("policy.optim_type", "log.progress"),
)


def train(arguments: Namespace, script: Script | None = None) -> None:
    script, flags = script or _script_of(arguments.target), _flags_as_options(arguments)
    from lzero_ma.experiment import run_experiment
    from lzero_ma.storage.resuming import prepare_run

    run_experiment(*prepare_run(script, flags, arguments.run_dir))


def evaluate(arguments: Namespace) -> None:
    from lzero_ma.analysis import evaluation
    from lzero_ma.league.cloning import score
    from lzero_ma.league.trajectories import read_trajectories
    from lzero_ma.storage.stored import load_snapshot, setup_for

    path, given = arguments.path, parse_assignments(arguments.set)
    options = {key: given.pop(key) for key in list(given) if not key.startswith("env.kwargs")}
    kwargs = resolve(given).env.kwargs
    snapshot = load_snapshot(path, arguments.model, "last" if arguments.last else "best", options)
    if arguments.no_search and (idle := options.keys() - {"policy.eval_temperature"}):
        raise InputError(f"{min(idle)} has no effect with --no-search")
    if arguments.score:
        for flag in ("episodes", "seed", "video", "record", "others", "env"):
            if getattr(arguments, flag) is not None or arguments.set:
                raise InputError(
                    f"--score plays nothing, so --{'set' if arguments.set else flag} has no effect"
                )
        result = score(snapshot.build(), read_trajectories(arguments.score, snapshot.spec))
        text = "loss {loss:.4f} and accuracy {accuracy:.4f} over {decisions:,} decisions"
    else:
        setup = setup_for(snapshot, path, arguments.env, kwargs)
        setup = evaluation.for_evaluation(
            setup, path, arguments.episodes, arguments.seed, arguments.others
        )
        search = False if arguments.no_search else None
        result = evaluation.evaluate(snapshot, setup, search, arguments.video, arguments.record)
        text = "return {return_mean:,.2f} ± {return_std:,.2f} over {episodes} episodes"
        text += "; {win_rate:.0%} won, {loss_rate:.0%} lost" if "win_rate" in result else ""
    print(json.dumps(result) if arguments.json else text.format(**result))


def export(arguments: Namespace) -> None:
    from lzero_ma.export import export_onnx
    from lzero_ma.storage.stored import load_snapshot

    snapshot = load_snapshot(arguments.path, arguments.model, "last" if arguments.last else "best")
    print(f"{arguments.out} takes {', '.join(export_onnx(snapshot, arguments.out))}")


def check(arguments: Namespace) -> int:
    script, flags = _script_of(arguments.target), _flags_as_options(arguments)
    from lzero_ma.analysis.check import check

    findings = check(script, flags)
    print(findings)
    return int(bool(findings.problems))


def sweep(arguments: Namespace) -> int:
    script, flags = _script_of(arguments.target), _flags_as_options(arguments)
    from lzero_ma.analysis.sweep import plan, sweep

    grid = parse_grid(arguments.grid)
    runs, folder = plan(script, flags, arguments.seeds, grid, arguments.run_dir)
    failed = sweep(runs, folder, arguments.jobs)
    print(f"{len(runs) - len(failed)} of {len(runs)} runs finished in {folder}")
    for place, error in failed.items():
        print(f"failed: {place}: {error.splitlines()[-1]}")
    return int(bool(failed))


def report(arguments: Namespace) -> None:
    from lzero_ma.analysis.report import report
    from lzero_ma.analysis.tables import as_text

    table, warnings = report(arguments.runs, arguments.out)
    print(f"{as_text(table)}\nplots and tables are in {arguments.out}")
    for warning in warnings:
        log.warning("warning: %s", warning)


def tournament(arguments: Namespace) -> None:
    from lzero_ma.analysis import league_plots, tables
    from lzero_ma.league.tournament import tournament

    if arguments.out:
        arguments.out.mkdir(parents=True, exist_ok=True)
    search = False if arguments.no_search else None
    options = parse_assignments(arguments.set)
    result = tournament(
        arguments.players,
        arguments.episodes,
        arguments.seed,
        arguments.env,
        options,
        arguments.model,
        search,
    )
    print(json.dumps(result) if arguments.json else league_plots.tournament_text(result))
    if arguments.out:
        table = league_plots.tournament_table(result)
        texts = {
            "json": json.dumps(result),
            "csv": tables.as_csv(table),
            "md": tables.as_markdown(table),
        }
        for suffix, text in texts.items():
            replace_bytes(arguments.out / f"tournament.{suffix}", text.encode())
        league_plots.draw_tournament(result, arguments.out / "tournament.png")


def clone(arguments: Namespace) -> None:
    from lzero_ma.analysis.league_plots import draw_cloning
    from lzero_ma.league import cloning
    from lzero_ma.storage.stored import prepare_new
    from lzero_ma.workers.signals import deferred_signals

    options = _flags_as_options(arguments)
    if idle := [key for key in options if not key.startswith(_CLONE_KEYS)]:
        raise InputError(f"{idle[0]} has no effect on cloning")
    given = {name: getattr(arguments, name) for name in vars(cloning.Schedule())}
    schedule = cloning.Schedule(
        **{name: value for name, value in given.items() if value is not None}
    )
    setup = prepare_new(arguments.env, cloning.DEFAULTS, options)
    with deferred_signals() as stop:
        rows = cloning.clone(arguments.data, setup, arguments.run_dir, schedule, stop)
        draw_cloning(rows, arguments.run_dir / "curve.png")


def _script_of(target: str) -> Script:
    return load_script(Path(target)) if target.endswith(".py") else Script({}, target)


def _flags_as_options(arguments: Namespace) -> dict[str, Any]:
    options = parse_assignments(arguments.set)
    for key in ("seed", "max_env_step", "max_minutes", "device"):
        value = getattr(arguments, key, None)
        if value is not None and options.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice: by its flag and by --set")
    return options
