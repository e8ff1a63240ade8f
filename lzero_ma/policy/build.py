"""From options and a spec to a policy and its learner."""

import math
from typing import Any

from lzero_ma.buffer.game_buffer import GameBuffer, row_bytes
from lzero_ma.buffer.multi_agent import MultiAgentGameBuffer
from lzero_ma.config.policy import PLANNER_TYPE
from lzero_ma.config.resolve import replace, value_of
from lzero_ma.config.schema import OPTIONS, Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.model.kinds import group_seats
from lzero_ma.policy.base import Policy
from lzero_ma.policy.learner import Learner
from lzero_ma.policy.multi_agent import MultiAgentSampledEfficientZeroPolicy
from lzero_ma.policy.planner_learner import PlannerLearner
from lzero_ma.policy.ppo import PpoPolicy
from lzero_ma.policy.ppo_learner import PpoLearner
from lzero_ma.policy.sampled_efficientzero import ModelClass, SampledEfficientZeroPolicy
from lzero_ma.seeding import generator, torch_seeded

DEFAULT_BUFFER_BYTES = 4e9
JOINT_NOISE = 1.7  # the greatest sum of the deviations of a joint action's entries


def complete(config: Config, spec: EnvSpec) -> Config:
    """Fills in the options whose defaults depend on the environment."""
    policy, several = config.policy, spec.agent_count > 1
    if several and policy.multi_agent is False:
        raise InputError(
            f"policy.multi_agent is False, but the environment has {spec.agent_count} agents. For "
            "one agent that drives a whole body, name it without a split, as in mamujoco:Hopper"
        )
    plans = policy.type == PLANNER_TYPE
    if not plans and policy.game_segment_length < 2:
        raise InputError("PPO needs a policy.game_segment_length of at least 2")
    defaults: dict[str, Any] = {
        "policy.multi_agent": several,
        "env.observe": "state" if spec.state_size else "local",
        "policy.model.frame_stack_num": 1,
        "policy.eval_temperature": float(bool(config.league.opponents) and spec.api != "turns"),
    }
    if plans:
        if several and spec.api != "turns" and not spec.state_size:
            defaults["policy.model.frame_stack_num"] = 3
        defaults |= _planner_defaults(config, spec)
    else:
        # Actions are clipped, so a wider Gaussian earns the bonus at little cost and never narrows.
        defaults["policy.ppo.entropy_weight"] = 0.01 if spec.any_discrete else 0.0
    return replace(config, {k: v for k, v in defaults.items() if value_of(config, k) is None})


def _planner_defaults(config: Config, spec: EnvSpec) -> dict[str, Any]:
    policy = config.policy
    usual = max(min(16, math.prod(slot.factors)) if slot.factors else 8 for slot in spec.slots)
    candidates = policy.model.num_of_sampled_actions or min(usual, policy.num_simulations or usual)
    kinds = group_seats(spec, policy.share_parameters, policy.teammates == "predict")
    # A round adds a row for each step, and one more for each episode that ends.
    least = 2 * config.round_steps
    if policy.replay_buffer_size is not None and policy.replay_buffer_size < least:
        raise InputError(
            f"policy.replay_buffer_size must be at least {least:,}: twice env.collector_env_num "
            "times policy.game_segment_length"
        )
    fitting = min(10**6, int(DEFAULT_BUFFER_BYTES / row_bytes(spec)))
    exponents = ("policy.priority_prob_alpha", "policy.priority_prob_beta")
    tuned = any(value_of(config, key) != OPTIONS[key].default for key in exponents)
    least_std, most_std = policy.model.min_std, policy.model.max_std
    if most_std is not None and most_std < least_std:
        raise InputError(f"policy.model.max_std must be at least its min_std, {least_std}")
    # Noise on every joint adds up: a body that it throws over learns to lie still.
    joints = sum(slot.width for slot in spec.slots if not slot.factors)
    return {
        "policy.model.max_std": max(2 * least_std, JOINT_NOISE / (joints or 1)),
        "policy.use_priority": tuned or not spec.any_discrete,
        "policy.policy_lr_scale": 1.0 if spec.any_discrete else 0.2,
        "policy.model.num_of_sampled_actions": candidates,
        "policy.num_simulations": 2 * candidates,
        "policy.random_env_steps": 0 if spec.any_discrete else 10_000,
        "policy.random_action_share": 0.05 if spec.any_discrete else 0.0,
        "policy.opening_env_steps": 0 if spec.any_discrete else 150_000,
        "policy.reanalyze_ratio": 1 / max(len(kind.slots) for kind in kinds),
        "policy.replay_buffer_size": max(least, 100, fitting),
    }


def build_policy(config: Config, spec: EnvSpec, model_class: ModelClass | None = None) -> Policy:
    with torch_seeded(generator(config.seed, "weights")):
        if config.policy.type != PLANNER_TYPE:
            return PpoPolicy(spec, config.policy).eval()
        kind = SampledEfficientZeroPolicy
        if config.policy.multi_agent:
            kind = MultiAgentSampledEfficientZeroPolicy
        return kind(spec, config.policy, model_class).eval()


def build_learner(config: Config, policy: Policy) -> Learner:
    if isinstance(policy, PpoPolicy):
        return PpoLearner(policy, config.seed)
    envs = config.env.collector_env_num
    assert isinstance(policy, SampledEfficientZeroPolicy) and config.policy.replay_buffer_size
    kind = MultiAgentGameBuffer if config.policy.multi_agent else GameBuffer
    buffer = kind(policy.spec, policy.kinds, config.policy.replay_buffer_size, envs, policy.history)
    return PlannerLearner(policy, buffer, config)
