"""The `policy.*` options: what learns, and how."""

import math
from dataclasses import dataclass

from lzero_ma.config.option import SET, Condition, group, option

FIRST_DISCOUNT, SHORT_EPISODE_STEPS = 0.98, 100
PLANNER_TYPE = "sampled_efficientzero"
PLANNER: Condition = {"policy.type": (PLANNER_TYPE,)}
PPO: Condition = {"policy.type": ("ippo", "mappo")}
HALVING: Condition = {**PLANNER, "policy.search_rule": ("halving",)}
PUCT: Condition = {**PLANNER, "policy.search_rule": ("puct",)}
PREFIX: Condition = {**PLANNER, "policy.model.value_prefix": (True,)}
PRIORITY: Condition = {**PLANNER, "policy.use_priority": (True, None)}
MIXED: Condition = {**PLANNER, "policy.value_target": ("mixed",)}


@dataclass(frozen=True)
class ModelConfig:
    hidden_size: int = option(64, "Width of every hidden layer.", 4, 4096)
    hidden_layers: int = option(2, "Hidden layers in each network.", 1, 16)
    frame_stack_num: int | None = option(
        None,
        "Observations that an agent sees at once, the newest included. None: 3 for a planning "
        "team under `env.observe=local`, otherwise 1.",
        1,
        64,
    )
    latent_state_dim: int = option(32, "Size of the latent state.", 4, 4096, when=PLANNER)
    num_of_sampled_actions: int | None = option(
        None,
        "Candidate actions at a node; a search tries at most `num_simulations` of them. None: 8 "
        "for continuous actions, and up to 16 for discrete ones.",
        1,
        4096,
        when=PLANNER,
    )
    value_support_size: int = option(31, "Bins of the value head.", 3, 2001, when=PLANNER)
    reward_support_size: int = option(15, "Bins of the reward head.", 3, 2001, when=PLANNER)
    min_std: float = option(
        0.1, "Least deviation of a continuous policy, before its squash.", 1e-3, 1, when=PLANNER
    )
    max_std: float | None = option(
        None,
        "Greatest such deviation, away from the ends of the Box. None: 1.7 over the number of "
        "continuous actions of all agents together, and at least twice `min_std`.",
        1e-3,
        10,
        when=PLANNER,
    )
    value_prefix: bool = option(
        False, "Predict sums of rewards with an LSTM, not single rewards.", when=PLANNER
    )
    lstm_hidden_size: int = option(64, "Width of the value prefix's LSTM.", 4, 4096, when=PREFIX)
    custom_class: str | None = option(
        None,
        "A subclass of `SampledEfficientZeroModel`: the class itself, or `module:Class`.",
        when=PLANNER,
    )


@dataclass(frozen=True)
class PpoConfig:
    epochs: int = option(5, "Passes over each round's data.", 1, 1000)
    minibatches: int = option(4, "Updates in each pass.", 1, 10_000)
    clip: float = option(0.2, "Clip range of the probability ratio and the value.", 1e-3, 10)
    gae_lambda: float = option(0.95, "Lambda of the advantage estimate.", 0, 1)
    entropy_weight: float | None = option(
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
class PolicyConfig:
    type: str = option(
        PLANNER_TYPE, "The planner, or a PPO baseline.", choices=(PLANNER_TYPE, "ippo", "mappo")
    )
    multi_agent: bool | None = option(
        None, "Use the multi-agent classes. None: if the environment has several agents."
    )
    model_path: str | None = option(
        None, "A run folder or policy file to start from. Its model's sizes must be this run's."
    )
    share_parameters: bool = option(True, "One network for agents of a kind, or one each.")
    teammates: str = option(
        "predict",
        "`predict`: the dynamics takes the joint action, and an agent's search fills in the "
        "others' from its own prediction. `ignore`: it takes the agent's own action alone.",
        choices=("predict", "ignore"),
        when=PLANNER,
    )
    discount_factor: float = option(0.997, "Discount for each of an agent's decisions.", 0, 1)
    discount_warmup_env_steps: int = option(
        150_000,
        f"The discount rises from {FIRST_DISCOUNT} to `discount_factor` over this many env steps.",
        0,
        10**12,
        when=PLANNER,
    )
    optim_type: str = option(
        "SOAP",
        "SOAP is AdamW in the eigenbasis of each layer's gradients.",
        choices=("SOAP", "AdamW"),
    )
    learning_rate: float = option(3e-3, "The optimiser's step size.", 0, 1)
    policy_lr_scale: float | None = option(
        None,
        "The policy network's share of that step. None: 0.2 if all actions are continuous, "
        "otherwise 1.",
        1e-4,
        100,
        when=PLANNER,
    )
    lr_decay_env_steps: int | None = option(
        None,
        "The learning rate falls along a cosine to a tenth over this many env steps. "
        "None: it stays.",
        1,
        10**12,
    )
    weight_decay: float = option(0.05, "Decoupled weight decay.", 0, 10)
    grad_clip_value: float = option(10.0, "Greatest norm of a gradient.", 1e-6, 1e9)
    game_segment_length: int = option(
        10, "Steps of each environment in a round, between two hand-overs of weights.", 1, 100_000
    )
    eval_temperature: float | None = option(
        None,
        "Randomness of a trained policy's choices: 0 takes the best action, 1 samples. None: 0, "
        "but 1 against opponents that move at the same time.",
        0,
        100,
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
    model: ModelConfig = group(ModelConfig)
    ppo: PpoConfig = group(PpoConfig, when=PPO)

    # Search
    search_rule: str = option(
        "halving",
        "Sequential halving at the root, or sampled pUCT.",
        choices=("halving", "puct"),
        when=PLANNER,
    )
    num_simulations: int | None = option(
        None, "Node expansions in a search. None: twice the candidates.", 1, 100_000, when=PLANNER
    )
    collect_with_pure_policy: bool = option(
        False, "Act without search, in training and evaluation. Targets still use it.", when=PLANNER
    )
    temperature: float = option(
        1.0, "Randomness of the choice among candidates while collecting.", 0, 100, when=PLANNER
    )
    sharpness: float = option(
        5.0, "Logits between the best and the worst candidate.", 0, 1000, when=HALVING
    )
    prior_weight: float = option(
        0.8,
        "Share of a discrete policy's logits that its target keeps. Below 1 it stays mixed.",
        0,
        1,
        when=HALVING,
    )
    value_noise_weight: float = option(
        1.0,
        "Discrete candidates' values count as spread over at least this many times the model's "
        "error, so that noise alone does not sharpen the policy.",
        0,
        1000,
        when=HALVING,
    )
    root_noise_weight: float = option(0.25, "Share of Dirichlet noise at a root.", 0, 1, when=PUCT)
    root_dirichlet_alpha: float = option(0.3, "Concentration of that noise.", 1e-3, 1e3, when=PUCT)
    pb_c_init: float = option(1.25, "pUCT's exploration constant.", 0, 1000, when=PUCT)
    pb_c_base: float = option(19652.0, "Visits over which that constant grows.", 1, 1e9, when=PUCT)

    # Replay and targets
    replay_buffer_size: int | None = option(
        None,
        "Env steps that the buffer holds. None: a million, or as many as fit in 4 GB.",
        100,
        10**9,
        when=PLANNER,
    )
    random_env_steps: int | None = option(
        None,
        "Env steps that are collected with random actions. None: 10,000 if all actions are "
        "continuous, otherwise 0.",
        0,
        10**12,
        when=PLANNER,
    )
    random_action_share: float | None = option(
        None,
        "Share of later decisions that are collected at random, so that the model goes on "
        "learning what every action does. None: 0 if all actions are continuous, otherwise 0.05.",
        0,
        1,
        when=PLANNER,
    )
    opening_env_steps: int | None = option(
        None,
        "For this many env steps, `mixed` value targets come from the model alone, and a falling "
        f"share of the environments restarts after {SHORT_EPISODE_STEPS} steps. None: 150,000 if "
        "all actions are continuous, otherwise 0.",
        0,
        10**12,
        when=PLANNER,
    )
    train_start_after_envsteps: int = option(
        1000, "Env steps collected before the first update.", 0, 10**12, when=PLANNER
    )
    replay_ratio: float = option(0.125, "Updates for each env step.", 1e-4, 100, when=PLANNER)
    batch_size: int = option(256, "Agents' positions in an update.", 1, 65_536, when=PLANNER)
    reanalyze_ratio: float | None = option(
        None,
        "Share of a batch's positions that the whole team searches again. None: one over the "
        "team's size, so that an update costs `batch_size` searches.",
        0,
        1,
        when=PLANNER,
    )
    stale_target_weight: float = option(
        0.1,
        "Weight of a stored policy target, beside one that was searched again for this update.",
        1e-6,
        1,
        when=PLANNER,
    )
    num_unroll_steps: int = option(
        2, "Dynamics steps that an update unrolls.", 1, 100, when=PLANNER
    )
    td_steps: int = option(5, "Real rewards in a fresh value target.", 1, 1000, when=PLANNER)
    value_target: str = option(
        "mixed",
        "What an older position gets. `mixed`: a rollout of the model under today's policy. "
        "`n_step`: one real reward fewer for each `fresh_env_steps` of age.",
        choices=("mixed", "n_step"),
        when=PLANNER,
    )
    fresh_env_steps: int = option(
        10_000, "Age up to which a position counts as fresh.", 1, 10**12, when=PLANNER
    )
    rollout_steps: int = option(4, "Model steps in that rollout.", 1, 100, when=MIXED)
    target_update_theta: float = option(
        0.05, "Step of the averaged model, which acts and gives targets.", 1e-4, 1, when=PLANNER
    )
    lstm_horizon_len: int = option(5, "Steps before a value prefix resets.", 1, 100, when=PREFIX)
    use_priority: bool | None = option(
        None,
        "Replay by the size of the value error. None: if all actions are continuous, or if one of "
        "the next two options is changed.",
        when=PLANNER,
    )
    priority_prob_alpha: float = option(0.6, "Exponent of the priorities.", 0, 1, when=PRIORITY)
    priority_prob_beta: float = option(
        0.0,
        "Exponent of their correction. 1 removes the bias that they give to random outcomes.",
        0,
        1,
        when=PRIORITY,
    )

    # Losses
    consistency: str = option(
        "mse",
        "How a predicted latent state is held to the real one.",
        choices=("mse", "simsiam"),
        when=PLANNER,
    )
    unroll_decay: float = option(
        0.8, "Each unrolled step's weight to the last.", 0, 1, when=PLANNER
    )
    value_loss_weight: float = option(2.0, "Weight of the value loss.", 0, 1000)
    reward_loss_weight: float = option(1.0, "Weight of the reward loss.", 0, 1000, when=PLANNER)
    termination_loss_weight: float = option(
        2.0, "Weight of the ending loss.", 0, 1000, when=PLANNER
    )
    policy_loss_weight: float = option(0.25, "Weight of the policy loss.", 0, 1000, when=PLANNER)
    policy_entropy_weight: float = option(0.0, "Weight of an entropy bonus.", 0, 1000, when=PLANNER)
    ssl_loss_weight: float = option(5.0, "Weight of the consistency loss.", 0, 1000, when=PLANNER)

    @property
    def reanalysed_count(self) -> int:
        """The positions at the head of each batch that are searched again."""
        return math.ceil((self.reanalyze_ratio or 0) * self.batch_size)

    def discount_at(self, env_step: int) -> float:
        """The horizon, 1 / (1 - discount), grows by the same factor in every step."""
        if env_step >= self.discount_warmup_env_steps or self.discount_factor <= FIRST_DISCOUNT:
            return self.discount_factor
        progress = env_step / self.discount_warmup_env_steps
        return 1 - (1 - FIRST_DISCOUNT) ** (1 - progress) * (1 - self.discount_factor) ** progress

    def shaping_at(self, env_step: int) -> float:
        if self.shaping_env_steps is None:
            return self.shaping_weight
        return self.shaping_weight * max(0.0, 1 - env_step / self.shaping_env_steps)
