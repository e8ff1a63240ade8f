"""LightZero's configs as our options. Each key is honoured, reported as idle, or refused."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from lzero_ma.config.option import brief
from lzero_ma.config.resolve import flatten, resolve
from lzero_ma.config.schema import OPTIONS
from lzero_ma.errors import InputError, nearest

log = logging.getLogger("lzero_ma")
PROPOSAL_ENV, PROPOSAL_POLICY = "multiagent_mujoco_lightzero", "sampled_efficientzero_ma"


def _keys(prefix: str, names: str) -> list[str]:
    return [prefix + name for name in names.split()]


RENAMED = {
    "env.env_name": "env.env_id",
    "env.n_evaluator_episode": "eval.episodes",
    "env.stop_value": "eval.stop_return",
    "env.collect_max_episode_steps": "env.max_episode_steps",
    "policy.collector_env_num": "env.collector_env_num",
    "policy.fixed_temperature_value": "policy.temperature",
    "policy.use_wandb": "log.wandb",
    "policy.policy_entropy_loss_weight": "policy.policy_entropy_weight",
    "policy.model.multi_agent": "policy.multi_agent",
}
# Keys that `_task`, `_proposal` and `_convert` turn into options.
CONVERTED = [
    *_keys("env.", "manually_discretization each_dim_disc_size env_type save_replay_gif"),
    *_keys("env.", "continuous rew_clip eval_max_episode_steps"),
    *_keys("env.", "scenario agent_conf agent_obsk episode_limit"),
    *_keys("policy.", "cuda update_per_collect eval_freq cos_lr_scheduler target_update_freq"),
    *_keys("policy.", "ignore_done model.self_supervised_learning_loss"),
]
# Keys that are fine at these values only. Any other would change the task or the algorithm.
REQUIRED: dict[str, tuple[Any, ...]] = {
    "policy.env_type": ("not_board_games",),
    "policy.optim_type": ("AdamW", "Adam", "SOAP"),
    "policy.policy_loss_type": ("cross_entropy",),
    "policy.model.sigma_type": ("conditioned",),
    "policy.random_collect_episode_num": (0,),
    "env.delay_reward_step": (0, 1),
    **dict.fromkeys(("env.action_bins_per_branch", "policy.model.bound_type"), (None,)),
    **dict.fromkeys(
        ("env.act_scale", "policy.sampled_algo", "policy.model.categorical_distribution"), (True,)
    ),
    **dict.fromkeys(
        _keys(
            "policy.",
            """multi_gpu gumbel_algo use_rnd_model gray_scale use_augmentation reuse_search
            manual_temperature_decay eval_sample_action reanalyze_noise piecewise_decay_lr_scheduler
            lr_piecewise_constant_decay normalize_prob_of_sampled_actions model.harmony_balance
            use_ture_chance_label_in_chance_encoder eps.eps_greedy_exploration_in_collect""",
        )
        + _keys("env.", "enable_chance norm_reward.use_norm"),
        (False,),
    ),
}
NO_EFFECT = {
    "spaces are read from the environment": [
        *_keys("env.", "action_clip add_agent_id"),
        *_keys("policy.model.", "observation_shape action_space_size continuous_action_space"),
        *_keys("policy.model.", "agent_num agent_observation_shape global_observation_shape"),
        *_keys("policy.", "model.model_type model.image_channel action_type battle_mode"),
    ],
    "workers step the environments, in rounds of a fixed length": [
        *_keys("env.", "manager evaluator_env_num"),
        *_keys("policy.", "evaluator_env_num n_episode num_segments"),
    ],
    "the model's layers, normalisers and value range are this library's own": [
        *_keys(
            "policy.model.",
            """norm_type res_connection_in_dynamics bias discrete_action_encoding_type support_scale
            num_res_blocks num_channels downsample state_norm last_linear_layer_init_zero activation
            proj_hid proj_out pred_hid pred_out reward_head_hidden_channels
            value_head_hidden_channels policy_head_hidden_channels fc_reward_layers fc_value_layers
            fc_policy_layers reward_support_range value_support_range""",
        ),
        *("env.norm_obs", "policy.init_w", "policy.transform2string", "policy.mcts_ctree"),
    ],
    "this library fixes them (docs/lightzero.md has the values)": _keys(
        "policy.",
        """value_loss_weight reward_loss_weight policy_loss_weight priority_prob_alpha pb_c_base
        priority_prob_beta root_noise_weight root_dirichlet_alpha""",
    ),
    "what they tune is switched off": _keys(
        "policy.",
        """momentum augmentation eps.type eps.start eps.end eps.decay model.fixed_sigma_value
        threshold_training_steps_for_final_temperature threshold_training_steps_for_final_lr
        target_update_freq_for_intrinsic_reward""",
    ),
    "the run folder has its own logs and checkpoints, and `eval --video` records": [
        *_keys("env.", "replay_path replay_path_gif"),
        *_keys("policy.", "learn monitor_extra_statistics eval_offline cal_dormant_ratio"),
        *_keys("policy.", "analysis_sim_norm analysis_dormant_ratio"),
        *_keys("policy.model.", "analysis_sim_norm analysis_dormant_ratio"),
    ],
}
_REASONS = {key: reason for reason, keys in NO_EFFECT.items() for key in keys}
_THEIRS = {*RENAMED, *CONVERTED, *REQUIRED, *_REASONS}
_MUJOCO = {
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum"),
    *("InvertedPendulum", "Pusher", "Reacher", "Swimmer", "Walker2d"),
}
_NESTED = ("env", "env.norm_reward", "policy", "policy.model", "policy.eps")
_COSINE_UPDATES = 10**6  # the length of LightZero's cosine schedule


def translate(main_config: Mapping[str, Any], env_type: str = "") -> dict[str, Any]:
    """Our own keys may stand among LightZero's."""
    given = dict(_leaves(main_config, ""))
    options: dict[str, Any] = {"preset": "published"}
    idle: dict[str, list[str]] = {}
    for key, value in given.items():
        if key in RENAMED:
            if given.get(RENAMED[key], value) != value:
                raise InputError(f"{key} and {RENAMED[key]} disagree")
            options[RENAMED[key]] = value
        elif key in REQUIRED and value not in REQUIRED[key]:
            allowed = " or ".join(map(repr, REQUIRED[key]))
            raise InputError(f"{key}={brief(value)} is not supported; it must be {allowed}")
        elif key in _REASONS:
            idle.setdefault(_REASONS[key], []).append(key)
        elif key not in _THEIRS:
            options |= _ours(key, value)
    options |= (
        _proposal(given, options) if env_type == PROPOSAL_ENV else _task(given, options, env_type)
    )
    options |= _convert(given, options)
    resolve(options)
    for reason, keys in idle.items():
        log.warning("no effect here, as %s: %s", reason, ", ".join(keys))
    return options


def current_id(env_id: str) -> str:
    """Today's version of a Gymnasium id that has been retired."""
    import gymnasium

    name, _, version = env_id.rpartition("-v")
    versions = [spec.version or 0 for spec in gymnasium.registry.values() if spec.name == name]
    if not (versions and version.isdecimal() and int(version) < max(versions)):
        return env_id
    if env_id in gymnasium.registry and not (name in _MUJOCO and int(version) < 4):
        return env_id
    log.warning(
        "%s is retired; using %s-v%d, whose returns can differ", env_id, name, max(versions)
    )
    return f"{name}-v{max(versions)}"


def _task(given: dict[str, Any], options: dict[str, Any], env_type: str) -> dict[str, Any]:
    """The task that LightZero's wrapper of this `env_type` makes of a Gymnasium id."""
    for key in given.keys() & _keys("env.", "scenario agent_conf agent_obsk episode_limit"):
        raise InputError(f"{key} has no effect unless create_config.env.type is {PROPOSAL_ENV}")
    ignore_done = {"ignore_done": True} if given.get("policy.ignore_done") else {}
    if env_type == "ding":
        return {f"env.kwargs.{name}": value for name, value in ignore_done.items()}
    env = resolve(options).env
    env_id, task = current_id(env.env_id), {}
    changes: dict[str, Any] = dict(ignore_done)
    if given.get("env.eval_max_episode_steps", env.max_episode_steps) != env.max_episode_steps:
        raise InputError("env.eval_max_episode_steps must equal env.collect_max_episode_steps")
    if env_id.startswith("Pendulum") and not given.get("env.continuous", True):
        task["env.action_bins"] = 11
    elif given.get("env.manually_discretization") or "_disc" in env_type:
        task["env.action_bins"] = changes["bins"] = given.get("env.each_dim_disc_size", 4)
    if (terrain := given.get("env.env_type", "normal")) not in ("normal", "hardcore"):
        raise InputError(f"env.env_type must be 'normal' or 'hardcore', not {brief(terrain)}")
    if terrain == "hardcore" or env_type == "bipedalwalker_cont_disc":
        task["env.kwargs.hardcore"] = True
    if given.get("env.rew_clip", env_id.startswith("BipedalWalker")):
        changes["min_reward"] = -10
    if changes and (":" in env_id or not env_id):
        raise InputError(f"LightZero's {', '.join(changes)} needs a Gymnasium id as env.env_id")
    task |= {f"env.kwargs.{name}": value for name, value in changes.items()}
    return task | {"env.env_id": f"lightzero:{env_id}" if changes else env_id}


def _proposal(given: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Independent learners on MaMuJoCo, each with its own action, on our own recipe."""
    body = str(given.get("env.scenario") or options.get("env.env_id", "")).partition("-v")[0]
    if not body or "env.agent_conf" not in given:
        raise InputError(f"{PROPOSAL_ENV} needs env.scenario and env.agent_conf")
    for key in ("env.manually_discretization", "env.rew_clip"):
        if given.get(key):
            raise InputError(f"{key} is not supported on {PROPOSAL_ENV}")
    if given.get("policy.ignore_done") and body not in ("HalfCheetah", "Swimmer", "Reacher"):
        raise InputError(f"policy.ignore_done must be False, because {body} has true endings")
    task = {"env.env_id": f"mamujoco:{body}-{given['env.agent_conf']}"}
    task["env.kwargs.agent_obsk"] = given.get("env.agent_obsk", 2)
    if given.get("env.episode_limit", 1000) != 1000:
        task["env.kwargs.max_episode_steps"] = given["env.episode_limit"]
    setting = {"env.observe": "state", "policy.teammates": "ignore"}
    if options.keys() & {"policy.model.lstm_hidden_size", "policy.lstm_horizon_len"}:
        options = {"policy.model.value_prefix": True} | options
    return setting | options | task | {"preset": given.get("preset", "default")}


def _convert(given: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    config: Any = resolve(options)
    converted: dict[str, Any] = {}
    if given.get("env.save_replay_gif"):
        converted["log.video"] = "gif"
    if optimiser := given.get("policy.optim_type"):
        converted["policy.optim_type"] = "SOAP" if optimiser == "SOAP" else "AdamW"
    if not given.get("policy.cuda", True):
        converted["device"] = "cpu"
    if not given.get("policy.model.self_supervised_learning_loss", True):
        converted["policy.ssl_loss_weight"] = 0
    if "policy.model.latent_state_dim" in given and "policy.model.hidden_size" not in given:
        converted["policy.model.hidden_size"] = config.policy.model.latent_state_dim
    if updates := _count(given, "policy.target_update_freq"):
        converted["policy.target_update_theta"] = max(1e-4, 1 / updates)
    ratio = config.policy.replay_ratio
    if updates := _count(given, "policy.update_per_collect"):
        ratio = updates / config.round_steps
        converted["policy.replay_ratio"] = ratio
    if updates := _count(given, "policy.eval_freq"):
        converted["eval.every_env_steps"] = min(10**12, max(1, round(updates / ratio)))
    if given.get("policy.cos_lr_scheduler"):
        converted["policy.lr_decay_env_steps"] = round(_COSINE_UPDATES / ratio)
    return converted


def _count(given: dict[str, Any], key: str) -> float | None:
    value = given.get(key)
    if value is not None and not (isinstance(value, int | float) and 1 <= value <= 1e15):
        raise InputError(f"{key} must be a number of updates, at least 1, not {brief(value)}")
    return value


def _leaves(config: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in config.items():
        key = f"{prefix}{name}"
        if key in _NESTED and isinstance(value, Mapping):
            yield from _leaves(value, key + ".")
        else:
            yield key, value


def _ours(key: str, value: Any) -> dict[str, Any]:
    try:
        return flatten({key: value})
    except InputError:
        if (closest := nearest(key[:200], [*OPTIONS, *sorted(_THEIRS)])) in _THEIRS:
            raise InputError(f"unknown option {brief(key)}; did you mean {closest!r}?") from None
        raise
