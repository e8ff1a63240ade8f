"""The `policy.*` options that all algorithms share. Each algorithm's `config` adds its own."""

import importlib
from dataclasses import dataclass
from typing import Any, ClassVar

from lzero_ma.config.option import SET, group, option

PLANNER_TYPE = "sampled_efficientzero"
# Each `policy.type`, and its folder under lzero_ma/algorithms.
ALGORITHMS = {PLANNER_TYPE: "efficientzero", "ippo": "ppo", "mappo": "ppo"}


def algorithm_module(policy_type: str, name: str) -> Any:
    """Its `config`, which must not need torch, or its `algorithm`."""
    return importlib.import_module(f"lzero_ma.algorithms.{ALGORITHMS[policy_type]}.{name}")


@dataclass(frozen=True)
class ModelConfig:
    hidden_size: int = option(
        None,
        "Width of every hidden layer. None: 128, but the planner's is 64 where a task has at most "
        "32 inputs and 3 continuous actions.",
        4,
        4096,
    )
    hidden_layers: int = option(2, "Hidden layers in each network.", 1, 16)
    frame_stack_num: int = option(
        None,
        "Observations that an agent sees at once, the newest included. None: 3 for a planning "
        "team under `env.observe=local`, otherwise 1.",
        1,
        64,
    )
    custom_class: str | None = option(
        None,
        "A subclass of `SampledEfficientZeroModel`: the class itself, or `module:Class`.",
        when={"policy.type": (PLANNER_TYPE,)},
    )


@dataclass(frozen=True)
class PolicyConfig:
    LR_HALVING_ENV_STEPS: ClassVar = 200_000

    type: str = option(PLANNER_TYPE, "The planner, or a PPO baseline.", choices=tuple(ALGORITHMS))
    multi_agent: bool = option(
        None, "Use the multi-agent classes. None: if the environment has several agents."
    )
    model_path: str | None = option(
        None, "A run folder or policy file to start from. The run takes its model's sizes."
    )
    share_parameters: bool = option(True, "One network for agents that are alike, or one each.")
    discount_factor: float | None = option(
        None,
        "Discount for each of an agent's decisions. None: the planner's rises from 0.98 to 0.997 "
        "in the first 60,000 env steps, and PPO's is 0.99.",
        0,
        1,
    )
    optim_type: str = option(
        "SOAP",
        "SOAP is AdamW in the eigenbasis of each layer's gradients.",
        choices=("SOAP", "AdamW"),
    )
    learning_rate: float = option(3e-3, "The optimiser's step size.", 0, 1)
    lr_decay_env_steps: int | None = option(
        None,
        "The learning rate falls along a cosine to a tenth over this many env steps. None: it "
        "halves in the first 200,000 (PPO: two million), and falls ever more slowly to a tenth.",
        1,
        10**12,
    )
    weight_decay: float = option(0.05, "Decoupled weight decay.", 0, 10)
    grad_clip_value: float = option(10.0, "Greatest norm of a gradient.", 1e-6, 1e9)
    game_segment_length: int = option(
        10, "Steps of each environment in a round, between two hand-overs of weights.", 1, 100_000
    )
    eval_temperature: float = option(
        None,
        "Randomness of a trained policy's choices: 0 takes the best action, 1 samples. None: 0, "
        "but 1 against opponents that move at the same time.",
        0,
        100,
        search=True,
    )
    shaping_weight: float = option(
        0.0, 'Weight of `info["shaped_reward"]` in training. Evaluation never uses it.', 0, 1e6
    )
    shaping_env_steps: int | None = option(
        None,
        "That weight falls evenly to zero over this many env steps. None: it stays.",
        1,
        10**12,
        when={"policy.shaping_weight": SET},
    )
    policy_entropy_weight: float = option(
        None,
        "Weight of an entropy bonus. None: 0, but 0.01 for PPO with discrete actions.",
        0,
        1000,
    )
    model: ModelConfig = group(ModelConfig)

    def shaping_at(self, env_step: int) -> float:
        if self.shaping_env_steps is None:
            return self.shaping_weight
        return self.shaping_weight * max(0.0, 1 - env_step / self.shaping_env_steps)
