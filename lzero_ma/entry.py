"""The Python interface: `train` and `load_policy`, and LightZero's entry points."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.analysis.evaluation import evaluate, for_evaluation
from lzero_ma.config.script import Script, read_configs
from lzero_ma.envs.source import EnvLike
from lzero_ma.errors import InputError
from lzero_ma.experiment import Trainer, prepare_call, run_experiment
from lzero_ma.rollout.setup import prepare
from lzero_ma.storage.resuming import prepare_run
from lzero_ma.storage.stored import load_snapshot, setup_for
from lzero_ma.team import Team
from lzero_ma.training.callbacks import Callback

__all__ = [
    "Trainer",
    "eval_muzero",
    "load_policy",
    "train",
    "train_muzero",
    "train_muzero_with_gym_env",
    "train_sez_independent_mamujoco",
]

PathLike = str | os.PathLike[str]


def train(
    env: EnvLike,
    run_dir: PathLike | None = None,
    seed: int | None = None,
    max_env_step: int | None = None,
    max_minutes: float | None = None,
    options: Mapping[str, Any] | None = None,
    callbacks: Sequence[Callback] = (),
) -> Team:
    """Trains in `run_dir`, or resumes the run there, and returns its best evaluated policy.

    `env` is a Gymnasium id, `mamujoco:Hopper-3x1`, `package.module:factory` or a callable.
    `options` has dotted or nested keys; docs/options.md lists them, and the defaults.
    Each callback gets each row of metrics, and ends the run, saved, by returning False.
    """
    limits = {"max_env_step": max_env_step, "max_minutes": max_minutes}
    prepared = prepare_call(env, run_dir, options, seed=seed, **limits)
    return Team(run_experiment(*prepared, callbacks=callbacks))


def load_policy(
    path: PathLike, model: Any = None, which: str = "best", options: Mapping[str, Any] | None = None
) -> Team:
    """From a run folder or a policy file, onto the CPU. `model` names your own class, if any.

    `which` is "best" or "last", and `options` may change the search.
    """
    return Team(load_snapshot(path, model, which, options))


def train_muzero(
    input_cfg: Sequence[Mapping[str, Any]],
    seed: int = 0,
    model: Any = None,
    model_path: str | None = None,
    max_train_iter: int | None = int(1e10),
    max_env_step: int | None = int(1e10),
) -> Team:
    """Trains from LightZero's `[main_config, create_config]`, on the `published` preset."""
    script = _read(input_cfg)
    arguments = {"seed": seed, "max_env_step": max_env_step or int(1e10)}
    arguments |= _given({"policy.model.custom_class": model, "policy.model_path": model_path})
    if max_env_step == int(1e10) and "max_env_step" in script.options:
        del arguments["max_env_step"]
    return Team(run_experiment(*prepare_run(script, arguments, None), max_train_iter))


# Every Gymnasium environment is wrapped the same way here.
train_muzero_with_gym_env = train_muzero
# The script's environment type is what selects LightZero's multi-agent proposal.
train_sez_independent_mamujoco = train_muzero


def eval_muzero(
    input_cfg: Sequence[Mapping[str, Any]],
    seed: int = 0,
    model: Any = None,
    model_path: str | None = None,
    num_episodes_each_seed: int = 1,
    print_seed_details: bool = False,
) -> tuple[float, np.ndarray]:
    """The mean return, and the returns [num_episodes_each_seed, n_evaluator_episode].

    Without `model_path`, it evaluates the run in the config's `exp_name`.
    """
    script = _read(input_cfg)
    path = model_path or script.options.get("policy.model_path") or script.run_dir
    if path is None:
        raise InputError("eval_muzero needs model_path: a run folder or a policy file")
    setup = prepare(script.env, script.options)
    episodes = num_episodes_each_seed * setup.config.eval.episodes
    env = script.env or setup.config.env.env_id
    snapshot = load_snapshot(path, model)
    setup = setup_for(snapshot, Path(path), env, setup.config.env.kwargs)
    result = evaluate(snapshot, for_evaluation(setup, Path(path), episodes, seed))
    returns = np.reshape(result["returns"], (num_episodes_each_seed, -1))
    if print_seed_details:
        print(f"seed {seed}: returns {returns.tolist()}")
    return result["return_mean"], returns


def _read(input_cfg: Sequence[Mapping[str, Any]]) -> Script:
    if not isinstance(input_cfg, list | tuple) or len(input_cfg) != 2:
        raise InputError("input_cfg must be the pair [main_config, create_config]")
    return read_configs(input_cfg[0], input_cfg[1], lightzero=True)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
