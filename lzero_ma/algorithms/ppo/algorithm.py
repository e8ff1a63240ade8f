"""IPPO and MAPPO as the runtime meets them."""

from typing import Any

from lzero_ma.algorithms import base
from lzero_ma.algorithms.ppo.learner import PpoLearner
from lzero_ma.algorithms.ppo.policy import PpoPolicy
from lzero_ma.config.schema import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError


class Algorithm(base.Algorithm):
    def defaults(self, config: Config, spec: EnvSpec) -> dict[str, Any]:
        if config.policy.game_segment_length < 2:
            raise InputError("PPO needs a policy.game_segment_length of at least 2")
        # Actions are clipped, so a wider Gaussian earns the bonus at little cost and never narrows.
        return {"policy.policy_entropy_weight": 0.01 if spec.any_discrete else 0.0}

    def policy(self, config: Any, spec: EnvSpec, model_class: Any) -> PpoPolicy:
        return PpoPolicy(spec, config)

    def learner(self, config: Config, policy: PpoPolicy) -> PpoLearner:
        return PpoLearner(policy, config.seed)
