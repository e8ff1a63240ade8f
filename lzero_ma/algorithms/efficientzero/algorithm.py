"""The planner as the runtime meets it."""

import math
from typing import Any

from lzero_ma.algorithms import base
from lzero_ma.algorithms.efficientzero.learner import PlannerLearner, stored_fields
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.multi_agent.learner import MultiAgentPlannerLearner
from lzero_ma.algorithms.efficientzero.multi_agent.policy import (
    MultiAgentSampledEfficientZeroPolicy,
)
from lzero_ma.algorithms.efficientzero.policy import SampledEfficientZeroPolicy
from lzero_ma.config.resolve import value_of
from lzero_ma.config.schema import OPTIONS, Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.nn.groups import group_seats
from lzero_ma.replay.buffer import row_bytes

DEFAULT_BUFFER_BYTES = 4e9
JOINT_NOISE = 1.7  # the greatest sum of the stds of a joint action's entries


class Algorithm(base.Algorithm):
    def defaults(self, config: Config, spec: EnvSpec) -> dict[str, Any]:
        policy: Any = config.policy
        usual = max(min(16, math.prod(slot.factors)) if slot.factors else 8 for slot in spec.slots)
        candidates = policy.model.num_of_sampled_actions or min(
            usual, policy.num_simulations or usual
        )
        groups = group_seats(spec, policy.share_parameters, policy.teammates == "predict")
        # A round adds a row for each step, and one more for each episode that ends.
        least = 2 * config.round_steps
        if policy.replay_buffer_size is not None and policy.replay_buffer_size < least:
            raise InputError(
                f"policy.replay_buffer_size must be at least {least:,}: twice "
                "env.collector_env_num times policy.game_segment_length"
            )
        fitting = min(10**6, int(DEFAULT_BUFFER_BYTES / row_bytes(spec, stored_fields(spec))))
        exponents = ("policy.priority_prob_alpha", "policy.priority_prob_beta")
        tuned = any(value_of(config, key) != OPTIONS[key].default for key in exponents)
        least_std, most_std = policy.model.min_std, policy.model.max_std
        if most_std is not None and most_std < least_std:
            raise InputError(f"policy.model.max_std must be at least its min_std, {least_std}")
        # Noise on every joint adds up: a body that it throws over learns to lie still.
        joints = sum(slot.width for slot in spec.slots if not slot.factors)
        hidden = spec.agent_count > 1 and spec.api != "turns" and not spec.state_size
        return {
            "policy.model.frame_stack_num": 3 if hidden else 1,
            "policy.model.max_std": max(2 * least_std, JOINT_NOISE / (joints or 1)),
            "policy.use_priority": tuned or not spec.any_discrete,
            "policy.policy_lr_scale": 1.0 if spec.any_discrete else 0.2,
            "policy.model.num_of_sampled_actions": candidates,
            "policy.num_simulations": 2 * candidates,
            "policy.random_env_steps": 0 if spec.any_discrete else 10_000,
            "policy.random_action_share": 0.05 if spec.any_discrete else 0.0,
            "policy.opening_env_steps": 0 if spec.any_discrete else 150_000,
            "policy.reanalyze_ratio": 1 / max(len(group.slots) for group in groups),
            "policy.replay_buffer_size": max(least, 100, fitting),
        }

    def policy(self, config: Any, spec: EnvSpec, model_class: Any) -> SampledEfficientZeroPolicy:
        if model_class and not issubclass(model_class, SampledEfficientZeroModel):
            wanted = "lzero_ma.model.SampledEfficientZeroModel"
            raise InputError(f"{model_class.__name__} is not a subclass of {wanted}")
        if config.multi_agent:
            return MultiAgentSampledEfficientZeroPolicy(spec, config, model_class)
        return SampledEfficientZeroPolicy(spec, config, model_class)

    def learner(self, config: Config, policy: SampledEfficientZeroPolicy) -> PlannerLearner:
        return (MultiAgentPlannerLearner if policy.config.multi_agent else PlannerLearner)(
            policy, config
        )

    def memory(self, config: Config, spec: EnvSpec) -> dict[str, float]:
        policy: Any = config.policy
        rows = min(policy.replay_buffer_size, 2 * config.max_env_step)
        inputs = policy.model.frame_stack_num * spec.observation_size + spec.state_size
        drawn = policy.batch_size * max(1, config.round_steps * policy.replay_ratio)
        return {
            "policy.replay_buffer_size": rows * row_bytes(spec, stored_fields(spec)),
            "policy.batch_size or policy.replay_ratio": drawn * (12 * inputs + 100),
        }
