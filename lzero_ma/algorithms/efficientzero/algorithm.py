"""The planner as the runtime meets it."""

import math
from typing import Any

from lzero_ma.algorithms import base
from lzero_ma.algorithms.efficientzero.config import board_of
from lzero_ma.algorithms.efficientzero.learner import WINDOW, PlannerLearner, stored_fields
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.multi_agent.joint import JointPolicy
from lzero_ma.algorithms.efficientzero.multi_agent.learner import MultiAgentPlannerLearner
from lzero_ma.algorithms.efficientzero.multi_agent.policy import (
    MultiAgentSampledEfficientZeroPolicy,
)
from lzero_ma.algorithms.efficientzero.policy import SampledEfficientZeroPolicy
from lzero_ma.config.resolve import replace
from lzero_ma.config.schema import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.nn.boards import PLANES
from lzero_ma.nn.groups import group_seats
from lzero_ma.replay.buffer import row_bytes

DEFAULT_BUFFER_BYTES = 4e9
JOINT_NOISE = 1.7  # the greatest sum of the stds of a joint action's entries


class Algorithm(base.Algorithm):
    def defaults(self, config: Config, spec: EnvSpec) -> dict[str, Any]:
        policy: Any = config.policy
        planning = _planning(policy, spec)
        movers = spec.teams if planning == "joint" else [[seat] for seat in range(spec.agent_count)]
        counts = [
            math.prod(n for seat in seats for n in spec.slots[seat].factors) for seats in movers
        ]
        usual = max(min(16, count) if spec.any_discrete else 0 for count in counts)
        usual = max(usual, spec.any_continuous * (16 if planning == "joint" else 8))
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
        least_std, most_std = policy.model.min_std, policy.model.max_std
        if most_std is not None and most_std < least_std:
            raise InputError(f"policy.model.max_std must be at least its min_std, {least_std}")
        # Noise on every joint adds up: a body that it throws over learns to lie still.
        joints = sum(slot.width for slot in spec.slots if not slot.factors)
        hidden = spec.agent_count > 1 and spec.api != "turns" and not spec.observed_state_size
        small = joints <= 3 and spec.observation_size + spec.observed_state_size <= 32
        width = policy.model.hidden_size or (64 if small else 128)
        board = board_of(spec, planning)
        latent = PLANES * board.cells if board else min(64, max(32, width // 2))
        sizes = {
            "policy.model.hidden_size": width,
            "policy.model.latent_state_dim": policy.model.latent_state_dim or latent,
        }
        sized: Any = replace(config, sizes).policy
        fields = stored_fields(spec, sized)
        fitting = min(10**6, int(DEFAULT_BUFFER_BYTES / row_bytes(spec, fields)))
        return sizes | {
            "policy.model.frame_stack_num": 3 if hidden else 1,
            "policy.model.value_support_size": 101 if spec.any_continuous else 31,
            "policy.model.max_std": max(2 * least_std, JOINT_NOISE / (joints or 1)),
            "policy.planning": planning,
            "policy.policy_entropy_weight": 0.0,
            "policy.model.num_of_sampled_actions": candidates,
            "policy.num_simulations": 2 * candidates,
            "policy.random_env_steps": 0
            if policy.model_path
            else 1000
            if spec.any_discrete
            else 10_000,
            "policy.reanalyze_ratio": 1 / max(len(group.slots) for group in groups),
            "policy.replay_buffer_size": max(least, 100, fitting),
        }

    def policy(self, config: Any, spec: EnvSpec, model_class: Any) -> SampledEfficientZeroPolicy:
        if model_class and not issubclass(model_class, SampledEfficientZeroModel):
            wanted = "lzero_ma.model.SampledEfficientZeroModel"
            raise InputError(f"{model_class.__name__} is not a subclass of {wanted}")
        if config.planning == "joint":
            return JointPolicy(spec, config, model_class)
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
        inputs += policy.model.memory * WINDOW * spec.observation_size
        drawn = policy.batch_size * max(1, config.round_steps * policy.replay_ratio)
        return {
            "policy.replay_buffer_size": rows * row_bytes(spec, stored_fields(spec, policy)),
            "policy.batch_size or policy.replay_ratio": drawn * (12 * inputs + 100),
        }


def _planning(policy: Any, spec: EnvSpec) -> str:
    """The option's value, once it is known to suit the environment."""
    if policy.model.memory and any(codec.images for codec in spec.observations):
        raise InputError("policy.model.memory does not read images; frame_stack_num does")
    needs = {
        "alternating": {
            "a turn-based game of 2 to 16 players": spec.api == "turns"
            and 1 < spec.agent_count <= 16,
            "one network for all players, whose spaces must be alike": len(
                group_seats(spec, policy.share_parameters, False)
            )
            == 1,
            "policy.model.value_prefix=False": not policy.model.value_prefix,
        },
        "joint": {
            "team-mates who move at the same time": spec.api != "turns"
            and max(map(len, spec.teams)) > 1,
            "actions that are all discrete or all continuous": spec.any_discrete
            != spec.any_continuous,
            "policy.teammates=predict": policy.teammates == "predict",
            "policy.train_with_state=False": not policy.train_with_state,
        },
    }
    for need, met in needs.get(policy.planning, {}).items():
        if not met:
            raise InputError(f"policy.planning={policy.planning} needs {need}")
    return policy.planning or (
        "alternating" if all(needs["alternating"].values()) else "independent"
    )
