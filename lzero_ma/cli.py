"""The `lzero-ma` command: its arguments, and its errors."""

import argparse
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lzero_ma import commands
from lzero_ma.config.script import read_configs
from lzero_ma.errors import InputError, RunError

__all__ = ["train_script"]

_ENV_HELP = "a Gymnasium id, mamujoco:Hopper-3x1 or package.module:factory"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("lzero-ma", description="Multi-agent RL that plans.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[..., Any], summary: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(function=function)
        return subparser

    train = command("train", commands.train, "Train, or resume a run.")
    train.add_argument("target", metavar="CONFIG.py|ENV", help=f"a config script, or {_ENV_HELP}")
    _add_training_flags(train)

    evaluate = command("eval", commands.evaluate, "Play a trained policy.")
    _add_policy_flags(evaluate)
    evaluate.add_argument("--episodes", type=int, metavar="N", help="default: as in the run")
    evaluate.add_argument(
        "--seed", type=int, metavar="N", help="of the first; default: a fresh one"
    )
    evaluate.add_argument("--video", type=Path, metavar="F.mp4|F.gif", help="of the first episode")
    evaluate.add_argument("--record", type=Path, metavar="F.jsonl", help="write the trajectories")
    evaluate.add_argument(
        "--score",
        type=Path,
        metavar="DATA",
        help="do not play: give the loss and accuracy on these trajectories",
    )
    evaluate.add_argument(
        "--others", metavar="PLAYER", help="fills the other seats: `self`, or as in a tournament"
    )
    _add_playing_flags(evaluate, "env.kwargs.NAME, or a search option")

    export = command("export", commands.export, "Write a policy, without search, as ONNX.")
    _add_policy_flags(export)
    export.add_argument("--out", type=Path, required=True, metavar="F.onnx")
    export.add_argument("--model", metavar="MODULE:CLASS", help="if it was trained with your own")

    check = command("check", commands.check, "Report what training would make of an environment.")
    check.add_argument("target", metavar="ENV", help=f"{_ENV_HELP}, or a config script")
    _add_set_flag(check)

    sweep = command("sweep", commands.sweep, "Train seeds times a grid of options, or resume that.")
    sweep.add_argument("target", metavar="CONFIG.py|ENV")
    sweep.add_argument("--seeds", type=int, nargs="+", required=True, metavar="N")
    sweep.add_argument("--grid", action="append", default=[], metavar="KEY=A,B")
    sweep.add_argument("--run-dir", type=Path, metavar="D", help="default: runs/ENV_sweep")
    sweep.add_argument("--jobs", type=int, metavar="N", help="runs at once; default: one a core")
    _add_budget_flags(sweep)

    report = command("report", commands.report, "Plot and tabulate runs.")
    report.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="or a folder of runs")
    report.add_argument("--out", type=Path, default=Path("report"), metavar="D")

    tournament = command("tournament", commands.tournament, "Play a round robin.")
    tournament.add_argument(
        "players",
        nargs="+",
        metavar="PLAYER",
        help="a run, a policy file, a pool folder, `random`, a scripted player, "
        "or NAME=PATH,PATH for the seeds of one method",
    )
    tournament.add_argument("--episodes", type=int, default=20, metavar="N", help="for each pair")
    tournament.add_argument("--seed", type=int, default=0, metavar="N", help="of the first")
    tournament.add_argument(
        "--out", type=Path, metavar="D", help="write tables and a heat map here"
    )
    _add_playing_flags(tournament, "env.kwargs.*, env.teams, curriculum.* or workers.*")

    clone = command("clone", commands.clone, "Train a policy to imitate recorded trajectories.")
    clone.add_argument("data", type=Path, metavar="DATA", help="a .jsonl or .jsonl.gz file")
    clone.add_argument("--env", required=True, help=_ENV_HELP)
    clone.add_argument("--run-dir", type=Path, required=True, metavar="D")
    clone.add_argument("--seed", type=int, metavar="N")
    clone.add_argument(
        "--held-out", type=float, metavar="SHARE", help="of the episodes; default 0.15"
    )
    clone.add_argument("--epochs", type=int, metavar="N", help="at most; default 200")
    clone.add_argument("--patience", type=int, metavar="N", help="epochs without gain; default 10")
    clone.add_argument("--batch-size", type=int, metavar="N", help="default 128")
    _add_set_flag(clone)

    arguments = parser.parse_args(argv)
    return _reporting_errors(lambda: arguments.function(arguments))


def train_script(main_config: Mapping[str, Any], create_config: Mapping[str, Any]) -> None:
    """Trains from a config script's two dicts, with the flags of `lzero-ma train`."""
    parser = argparse.ArgumentParser(description="Train this config, or resume its run.")
    _add_training_flags(parser)
    arguments = parser.parse_args()
    path = Path(sys.argv[0])
    status = _reporting_errors(
        lambda: commands.train(arguments, read_configs(main_config, create_config, path))
    )
    if status:
        sys.exit(status)


def _add_policy_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="PATH", help="a run folder or a policy file")
    parser.add_argument("--last", action="store_true", help="a run's last policy, not its best")


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-dir", metavar="D", help="default: runs/ENV_seedN")
    parser.add_argument("--seed", type=int, metavar="N")
    _add_budget_flags(parser)


def _add_budget_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-env-step", type=float, metavar="N")
    parser.add_argument("--max-minutes", type=float, metavar="M")
    parser.add_argument("--device", metavar="D", help="cpu (default), cuda or cuda:N")
    _add_set_flag(parser)


def _add_set_flag(parser: argparse.ArgumentParser, summary: str = "any option") -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=summary)


def _add_playing_flags(parser: argparse.ArgumentParser, settable: str) -> None:
    parser.add_argument("--no-search", action="store_true", help="act on the policy head alone")
    parser.add_argument("--env", help=f"default: the policy's own; {_ENV_HELP}")
    parser.add_argument("--model", metavar="MODULE:CLASS", help="if it was trained with your own")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    _add_set_flag(parser, settable)


def _reporting_errors(function: Callable[[], int | None]) -> int:
    log, handler = logging.getLogger("lzero_ma"), logging.StreamHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return function() or 0
    except (InputError, RunError, OSError, MemoryError) as error:
        unsaid = "out of memory" if isinstance(error, MemoryError) else repr(error)
        print(f"lzero-ma: error: {str(error) or unsaid}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
