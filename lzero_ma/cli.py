"""The `lzero-ma` command. Each subcommand imports what it needs, so that `--help` is instant."""

import argparse
import json
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lzero_ma.config.resolve import parse_assignments, resolve
from lzero_ma.config.script import Script, load_script, read_configs
from lzero_ma.errors import InputError, RunError

__all__ = ["main", "train_script"]

_ENV_HELP = "a Gymnasium id, mamujoco:Hopper-3x1 or package.module:factory"


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("lzero-ma", description="Multi-agent RL that plans.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, function: Callable[..., Any], summary: str) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(function=function)
        return subparser

    train = command("train", _train, "Train, or resume a run.")
    train.add_argument("target", metavar="CONFIG.py|ENV", help=f"a config script, or {_ENV_HELP}")
    _add_training_flags(train)

    evaluate = command("eval", _evaluate, "Play a trained policy.")
    evaluate.add_argument("path", type=Path, metavar="PATH", help="a run folder or a policy file")
    evaluate.add_argument("--episodes", type=int, metavar="N", help="default: as in the run")
    evaluate.add_argument("--seed", type=int, metavar="N", help="of the first; default: the run's")
    evaluate.add_argument("--no-search", action="store_true", help="act on the policy head alone")
    evaluate.add_argument("--video", type=Path, metavar="F.mp4|F.gif", help="of the first episode")
    _add_playing_flags(evaluate)

    check = command("check", _check, "Report what training would make of an environment.")
    check.add_argument("target", metavar="ENV", help=f"{_ENV_HELP}, or a config script")
    _add_set_flag(check)

    arguments = parser.parse_args(argv)
    return _reporting_errors(lambda: arguments.function(arguments))


def train_script(main_config: Mapping[str, Any], create_config: Mapping[str, Any]) -> None:
    """Trains from a config script's two dicts, with the flags of `lzero-ma train`."""
    parser = argparse.ArgumentParser(description="Train this config, or resume its run.")
    _add_training_flags(parser)
    arguments = parser.parse_args()
    status = _reporting_errors(lambda: _train(arguments, read_configs(main_config, create_config)))
    if status:
        sys.exit(status)


def _add_training_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--run-dir", metavar="D", help="default: runs/ENV_seedN")
    parser.add_argument("--seed", type=int, metavar="N")
    _add_budget_flags(parser)


def _add_budget_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--max-env-step", type=float, metavar="N")
    parser.add_argument("--max-minutes", type=float, metavar="M")
    parser.add_argument("--device", metavar="D", help="auto (default), cpu, cuda or cuda:N")
    _add_set_flag(parser)


def _add_set_flag(parser: argparse.ArgumentParser, summary: str = "any option") -> None:
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=summary)


def _add_playing_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--env", help=f"default: the policy's own; {_ENV_HELP}")
    parser.add_argument("--model", metavar="MODULE:CLASS", help="if it was trained with your own")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    _add_set_flag(parser, "env.kwargs.NAME, an argument of the environment")


def _reporting_errors(function: Callable[[], int | None]) -> int:
    log, handler = logging.getLogger("lzero_ma"), logging.StreamHandler()
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        return function() or 0
    except (InputError, RunError, OSError, MemoryError) as error:
        print(f"lzero-ma: error: {str(error) or 'out of memory'}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


def _script_of(target: str) -> Script:
    return load_script(Path(target)) if target.endswith(".py") else Script({}, target)


def _flags_as_options(arguments: argparse.Namespace) -> dict[str, Any]:
    options = parse_assignments(arguments.set)
    for key in ("seed", "max_env_step", "max_minutes", "device"):
        value = getattr(arguments, key, None)
        if value is not None and options.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice: by its flag and by --set")
    return options


def _env_kwargs(arguments: argparse.Namespace) -> dict[str, Any]:
    options = parse_assignments(arguments.set)
    if others := [key for key in options if not key.startswith("env.kwargs")]:
        raise InputError(
            f"a trained policy keeps its options; only env.kwargs can be set, not {others[0]}"
        )
    return resolve(options).env.kwargs


def _train(arguments: argparse.Namespace, script: Script | None = None) -> None:
    script, flags = script or _script_of(arguments.target), _flags_as_options(arguments)
    from lzero_ma.analysis.experiment import run_experiment
    from lzero_ma.training.setup import prepare

    run_experiment(prepare(script.env, script.options, flags), arguments.run_dir or script.run_dir)


def _evaluate(arguments: argparse.Namespace) -> None:
    from lzero_ma.analysis.evaluation import evaluate

    result = evaluate(
        arguments.path,
        arguments.env,
        _env_kwargs(arguments),
        arguments.model,
        arguments.episodes,
        arguments.seed,
        False if arguments.no_search else None,
        arguments.video,
    )
    text = "return {return_mean:,.2f} ± {return_std:,.2f} over {episodes} episodes".format(**result)
    print(json.dumps(result) if arguments.json else text)


def _check(arguments: argparse.Namespace) -> int:
    script, flags = _script_of(arguments.target), _flags_as_options(arguments)
    from lzero_ma.analysis.check import check
    from lzero_ma.training.setup import prepare

    findings = check(prepare(script.env, script.options, flags))
    print(findings)
    return int(bool(findings.problems))
