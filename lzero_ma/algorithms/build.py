"""From options and a spec to a policy and its learner, whichever the algorithm."""

from lzero_ma.algorithms.base import Algorithm, Learner, ModelClass, Policy
from lzero_ma.config.policy import algorithm_module
from lzero_ma.config.resolve import replace, value_of
from lzero_ma.config.schema import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.seeding import generator, torch_seeded


def algorithm_of(config: Config) -> Algorithm:
    return algorithm_module(config.policy.type, "algorithm").Algorithm()


def complete(config: Config, spec: EnvSpec) -> Config:
    """Fills in the options whose defaults depend on the environment."""
    several = spec.agent_count > 1
    if several and config.policy.multi_agent is False:
        raise InputError(
            f"policy.multi_agent is False, but the environment has {spec.agent_count} agents. For "
            "one agent that drives a whole body, name it without a split, as in mamujoco:Hopper"
        )
    defaults = {
        "policy.multi_agent": several,
        "env.observe": "state" if spec.observed_state_size else "local",
        "policy.model.frame_stack_num": 1,
        "policy.eval_temperature": float(bool(config.league.opponents) and spec.api != "turns"),
    } | algorithm_of(config).defaults(config, spec)
    return replace(config, {k: v for k, v in defaults.items() if value_of(config, k) is None})


def build_policy(config: Config, spec: EnvSpec, model_class: ModelClass | None = None) -> Policy:
    with torch_seeded(generator(config.seed, "weights")):
        policy = algorithm_of(config).policy(config.policy, spec, model_class)
    policy.threads = config.workers.threads
    return policy.eval()


def build_learner(config: Config, policy: Policy) -> Learner:
    return algorithm_of(config).learner(config, policy)
