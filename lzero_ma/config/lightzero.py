"""LightZero's configs as our options. Each key is honoured, reported as idle, or refused."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from lzero_ma.config.option import brief
from lzero_ma.config.resolve import flatten, resolve
from lzero_ma.config.schema import OPTIONS
from lzero_ma.errors import InputError, nearest

log = logging.getLogger("lzero_ma")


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
}
# Keys that `_convert` turns into options.
CONVERTED = [
    *_keys("env.", "manually_discretization each_dim_disc_size env_type save_replay_gif"),
    *_keys("policy.", "cuda update_per_collect eval_freq cos_lr_scheduler target_update_freq"),
    "policy.model.self_supervised_learning_loss",
]
# Keys that are fine at these values only.
REQUIRED: dict[str, tuple[Any, ...]] = {
    "policy.env_type": ("not_board_games",),
    "policy.optim_type": ("AdamW", "Adam", "SOAP"),
    "policy.multi_gpu": (False,),
    "policy.sampled_algo": (True,),
    "policy.gumbel_algo": (False,),
    "policy.use_rnd_model": (False,),
    "env.delay_reward_step": (0, 1),
    "env.action_bins_per_branch": (None,),
    "env.enable_chance": (False,),
}
NO_EFFECT = {
    "spaces are read from the environment": [
        *_keys("env.", "continuous act_scale action_clip"),
        *_keys("policy.model.", "observation_shape action_space_size continuous_action_space"),
        *_keys("policy.", "model.model_type model.image_channel action_type battle_mode"),
    ],
    "workers step the environments, in rounds of a fixed length": [
        *_keys("env.", "manager evaluator_env_num eval_max_episode_steps"),
        *_keys("policy.", "evaluator_env_num n_episode num_segments random_collect_episode_num"),
    ],
    "the model's layers and value range are this library's own": _keys(
        "policy.model.",
        """sigma_type fixed_sigma_value bound_type norm_type res_connection_in_dynamics bias
        discrete_action_encoding_type categorical_distribution support_scale num_res_blocks
        num_channels downsample state_norm last_linear_layer_init_zero activation proj_hid proj_out
        pred_hid pred_out reward_head_hidden_channels value_head_hidden_channels
        policy_head_hidden_channels fc_reward_layers fc_value_layers fc_policy_layers
        reward_support_range value_support_range harmony_balance analysis_sim_norm
        analysis_dormant_ratio""",
    ),
    "rewards are used as they are, and observations are always normalised": [
        *_keys("env.", "rew_clip norm_obs norm_reward"),
        *_keys("policy.", "transform2string gray_scale use_augmentation augmentation"),
    ],
    "time limits always bootstrap, and true endings never do": ["policy.ignore_done"],
    "exploration is by search and a least deviation": _keys(
        "policy.",
        """eps policy_entropy_weight policy_entropy_loss_weight manual_temperature_decay
        threshold_training_steps_for_final_temperature eval_sample_action reanalyze_noise""",
    ),
    "the optimiser is AdamW, with a constant or cosine rate": _keys(
        "policy.",
        """momentum piecewise_decay_lr_scheduler lr_piecewise_constant_decay
        threshold_training_steps_for_final_lr init_w""",
    ),
    "there is one search and one policy loss": _keys(
        "policy.",
        """mcts_ctree reuse_search policy_loss_type normalize_prob_of_sampled_actions
        use_ture_chance_label_in_chance_encoder target_update_freq_for_intrinsic_reward""",
    ),
    "the run folder has its own logs and checkpoints, and `eval --video` records": [
        *_keys("env.", "replay_path replay_path_gif"),
        *_keys("policy.", "learn monitor_extra_statistics eval_offline cal_dormant_ratio"),
        *_keys("policy.", "analysis_sim_norm analysis_dormant_ratio"),
    ],
}
_REASONS = {key: reason for reason, keys in NO_EFFECT.items() for key in keys}
_THEIRS = {*RENAMED, *CONVERTED, *REQUIRED, *_REASONS}
_MUJOCO = {
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup", "InvertedDoublePendulum"),
    *("InvertedPendulum", "Pusher", "Reacher", "Swimmer", "Walker2d"),
}
_COSINE_UPDATES = 10**6  # the length of LightZero's cosine schedule


def translate(main_config: Mapping[str, Any], env_type: str = "") -> dict[str, Any]:
    """Options on the `published` preset. Our own keys may stand among LightZero's."""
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
    if not options.get("policy.use_priority", True):
        for key in options.keys() & {"policy.priority_prob_alpha", "policy.priority_prob_beta"}:
            idle.setdefault("use_priority is False", []).append(key)
            del options[key]
    options |= _convert(given, options, env_type)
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


def _convert(given: dict[str, Any], options: dict[str, Any], env_type: str) -> dict[str, Any]:
    config = resolve(options)
    converted: dict[str, Any] = {"env.env_id": current_id(config.env.env_id)}
    if given.get("env.manually_discretization") or "_disc" in env_type:
        converted["env.action_bins"] = given.get("env.each_dim_disc_size", 4)
    if (terrain := given.get("env.env_type", "normal")) == "hardcore":
        converted["env.kwargs.hardcore"] = True
    elif terrain != "normal":
        raise InputError(f"env.env_type must be 'normal' or 'hardcore', not {brief(terrain)}")
    if given.get("env.save_replay_gif"):
        converted["log.video"] = "gif"
    if given.get("policy.optim_type") == "SOAP":
        converted["policy.optim_type"] = "SOAP"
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
        if key in ("env", "policy", "policy.model") and isinstance(value, Mapping):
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
