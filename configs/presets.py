"""Named sets of options, chosen with `preset`. Options that the user gives override them."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    # The options' own defaults, tuned on two CPU cores.
    "default": {},
    # Sampled MuZero's search with EfficientZero's model and targets, at a size that suits a CPU.
    "published": {
        "policy.discount_factor": 0.997,
        "policy.random_env_steps": 0,
        "policy.search_rule": "puct",
        "policy.num_simulations": 50,
        "policy.model.num_of_sampled_actions": 20,
        "policy.model.max_std": 1.5,
        "policy.model.value_prefix": True,
        "policy.consistency": "simsiam",
        "policy.use_priority": True,
        "policy.num_unroll_steps": 5,
        "policy.td_steps": 5,
        "policy.ssl_loss_weight": 2.0,
        "policy.optim_type": "AdamW",
        "policy.weight_decay": 1e-4,
    },
    # A larger model and batch, for `device=cuda`.
    "gpu": {
        "env.collector_env_num": 50,
        "policy.model.hidden_size": 512,
        "policy.model.latent_state_dim": 128,
        "policy.model.num_of_sampled_actions": 16,
        "policy.batch_size": 1024,
        "policy.replay_ratio": 0.25,
        "policy.learning_rate": 3e-4,
    },
    # Runs every part in seconds and in one process, so that a debugger reaches the environment.
    "debug": {
        "max_env_step": 1000,
        "env.collector_env_num": 4,
        "eval.episodes": 2,
        "eval.every_env_steps": 1000,
        "log.every_env_steps": 200,
        "workers.count": 0,
        "policy.game_segment_length": 10,
        "policy.model.hidden_size": 32,
        "policy.model.latent_state_dim": 16,
        "policy.batch_size": 32,
        "policy.train_start_after_envsteps": 80,
        "policy.random_env_steps": 0,
    },
}
