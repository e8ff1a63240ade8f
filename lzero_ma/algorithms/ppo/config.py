"""The options of IPPO and MAPPO."""

from dataclasses import dataclass

from lzero_ma.config.option import group, option
from lzero_ma.config.policy import PolicyConfig


@dataclass(frozen=True)
class PpoConfig:
    epochs: int = option(5, "Passes over each round's data.", 1, 1000)
    minibatches: int = option(4, "Updates in each pass.", 1, 10_000)
    clip: float = option(0.2, "Clip range of the probability ratio and the value.", 1e-3, 10)
    gae_lambda: float = option(0.95, "Lambda of the advantage estimate.", 0, 1)
    entropy_weight: float = option(
        None,
        "Weight of the entropy bonus. None: 0 if all actions are continuous, otherwise 0.01.",
        0,
        100,
    )
    initial_std: float = option(0.5, "First deviation of continuous actions.", 1e-3, 10)
    lstm: bool = option(False, "Give actor and critic an LSTM.")
    chunk_length: int = option(
        10, "Steps that gradients flow back through.", 1, 10_000, when={"policy.ppo.lstm": (True,)}
    )


@dataclass(frozen=True)
class Config(PolicyConfig):
    ppo: PpoConfig = group(PpoConfig)


# Of the options that all algorithms share, under any preset.
DEFAULTS = {
    "policy.discount_factor": 0.99,
    "policy.optim_type": "AdamW",
    "policy.learning_rate": 5e-4,
    "policy.weight_decay": 0.0,
    "policy.game_segment_length": 100,
    "policy.model.hidden_size": 128,
    "policy.value_loss_weight": 1.0,
}
