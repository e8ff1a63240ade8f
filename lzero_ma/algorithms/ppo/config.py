"""The options of IPPO and MAPPO."""

from dataclasses import dataclass
from typing import ClassVar

from lzero_ma.config.option import group, option
from lzero_ma.config.policy import PolicyConfig


@dataclass(frozen=True)
class PpoConfig:
    epochs: int = option(5, "Passes over each round's data.", 1, 1000)
    lstm: bool = option(False, "Give actor and critic an LSTM.")


@dataclass(frozen=True)
class Config(PolicyConfig):
    LR_HALVING_ENV_STEPS: ClassVar = 2_000_000  # it needs about ten times the planner's steps

    ppo: PpoConfig = group(PpoConfig)


# Of the options that all algorithms share, under any preset.
DEFAULTS = {
    "policy.discount_factor": 0.99,
    "policy.optim_type": "AdamW",
    "policy.learning_rate": 5e-4,
    "policy.weight_decay": 0.0,
    "policy.game_segment_length": 100,
    "policy.model.hidden_size": 128,
}
