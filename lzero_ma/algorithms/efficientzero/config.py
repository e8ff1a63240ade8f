"""The planner's options. Those of each search rule are declared with the rule, in ctree."""

import math
from dataclasses import dataclass, make_dataclass
from typing import Any

from lzero_ma import ctree
from lzero_ma.config import policy as common
from lzero_ma.config.option import Condition, group, option
from lzero_ma.envs.observations import Board

# The rules' settings are options, but for these, which stay at their defaults.
_FIXED = ("prior_weight", "root_noise_weight", "root_dirichlet_alpha", "pb_c_base")
RULES = {
    rule: [setting for setting in settings if setting[0] not in _FIXED]
    for rule, settings in ctree.search_rules().items()
}
FIRST_DISCOUNT, LAST_DISCOUNT, DISCOUNT_ENV_STEPS = 0.98, 0.997, 60_000
PREFIX: Condition = {"policy.model.value_prefix": (True,)}


@dataclass(frozen=True)
class ModelConfig(common.ModelConfig):
    latent_state_dim: int = option(
        None,
        "Size of the latent state. None: half the width, from 32 to 64; but 8 for each cell of a "
        "board under `alternating`. There, 4 or more for each cell mean convolutions, and any "
        "other size an MLP.",
        4,
        4096,
    )
    num_of_sampled_actions: int = option(
        None,
        "Candidate actions at a node; a search tries at most `num_simulations` of them. None: 8 "
        "for continuous actions, and up to 16 for discrete ones.",
        1,
        4096,
        search=True,
    )
    value_support_size: int = option(
        None, "Bins of the value head. None: 101, but 31 where all actions are discrete.", 3, 2001
    )
    reward_support_size: int = option(15, "Bins of the reward head.", 3, 2001)
    min_std: float = option(
        0.1, "Least deviation of a continuous policy, before its squash.", 1e-3, 1
    )
    max_std: float = option(
        None,
        "Greatest such deviation, away from the ends of the Box. None: 1.7 over the number of "
        "continuous actions of all agents together, and at least twice `min_std`.",
        1e-3,
        10,
    )
    memory: bool = option(False, "Give each agent a recurrent state, for what it cannot observe.")
    value_prefix: bool = option(False, "Predict sums of rewards with an LSTM, not single rewards.")
    lstm_hidden_size: int = option(64, "Width of the value prefix's LSTM.", 4, 4096, when=PREFIX)


@dataclass(frozen=True)
class PlannerConfig(common.PolicyConfig):
    model: ModelConfig = group(ModelConfig)
    teammates: str = option(
        "predict",
        "`predict`: the dynamics takes the joint action, and an agent's search fills in the "
        "others' from its own prediction. `ignore`: it takes the agent's own action alone.",
        choices=("predict", "ignore"),
    )
    planning: str = option(
        None,
        "Whose moves a tree chooses. `independent`: one agent's. `joint`: its whole team's. "
        "`alternating`: each player's in turn. None: `alternating` where players of one kind take "
        "turns and share a network, otherwise `independent`.",
        choices=("independent", "joint", "alternating"),
    )
    train_with_state: bool = option(
        False, "Under `env.observe=local`, let training, and not acting, see the global state."
    )

    # Search
    search_rule: str = option(
        "halving",
        "Sequential halving at the root, or sampled pUCT.",
        choices=tuple(RULES),
        search=True,
    )
    num_simulations: int = option(
        None, "Node expansions in a search. None: twice the candidates.", 1, 100_000, search=True
    )
    collect_with_pure_policy: bool = option(
        False, "Act without search, in training and evaluation. Targets still use it.", search=True
    )
    temperature: float = option(
        1.0, "Randomness of the choice among candidates while collecting.", 0, 100
    )

    # Replay and targets
    replay_buffer_size: int = option(
        None,
        "Env steps that the buffer holds. None: a million, or as many as fit in 4 GB.",
        100,
        10**9,
    )
    random_env_steps: int = option(
        None,
        "The first env steps, which are collected with random actions. 0 also turns off later "
        "random play and short episodes. None: 10,000, but 1,000 with discrete actions, and 0 from "
        "`model_path`.",
        0,
        10**12,
    )
    train_start_after_envsteps: int = option(
        1000, "Env steps collected before the first update.", 0, 10**12
    )
    replay_ratio: float = option(0.125, "Updates for each env step.", 1e-4, 100)
    batch_size: int = option(256, "Agents' positions in an update.", 1, 65_536)
    reanalyze_ratio: float = option(
        None,
        "Share of a batch's positions that the whole team searches again. None: one over the "
        "team's size, so that an update costs `batch_size` searches.",
        0,
        1,
    )
    num_unroll_steps: int = option(2, "Dynamics steps that an update unrolls.", 1, 100)
    td_steps: int = option(
        0,
        "Real rewards in a value target. 0: three steps of the model under today's policy.",
        0,
        1000,
    )
    target_update_theta: float = option(
        0.05, "Step of the averaged model, which collects and gives targets.", 1e-4, 1
    )
    lstm_horizon_len: int = option(5, "Steps before a value prefix resets.", 1, 100, when=PREFIX)
    use_priority: bool = option(False, "Replay by value error, with importance weights.")

    # Losses
    consistency: str = option(
        "mse", "How a predicted latent state is held to the real one.", choices=("mse", "simsiam")
    )
    ssl_loss_weight: float = option(5.0, "Weight of the consistency and decoder losses.", 0, 1000)

    def discount_at(self, env_step: int) -> float:
        """The horizon, 1 / (1 - discount), grows by the same factor in every step."""
        if self.discount_factor is not None:
            return self.discount_factor
        progress = min(1, env_step / DISCOUNT_ENV_STEPS)
        return 1 - (1 - FIRST_DISCOUNT) ** (1 - progress) * (1 - LAST_DISCOUNT) ** progress

    @property
    def reanalysed_count(self) -> int:
        """The positions at the head of each batch that are searched again."""
        return math.ceil(self.reanalyze_ratio * self.batch_size)


def board_of(spec: Any, planning: str) -> Board | None:
    """The board, if this is a game on one that all players see alike."""
    boards = {codec.board for codec in spec.observations}
    return boards.pop() if planning == "alternating" and len(boards) == 1 else None


def sees_team(spec: Any, config: PlannerConfig) -> bool:
    """A joint search starts from the whole team's observations, unless it has the state."""
    return config.planning == "joint" and not spec.state_size


_RULE_OPTIONS = [
    (
        name,
        float,
        option(default, doc, low, high, when={"policy.search_rule": (rule,)}, search=True),
    )
    for rule, settings in RULES.items()
    for name, default, low, high, doc in settings
]
Config = make_dataclass("Config", _RULE_OPTIONS, bases=(PlannerConfig,), frozen=True)
Config.__module__ = __name__  # for pickle
DEFAULTS: dict[str, Any] = {}
