"""The searches that a run uses, from its options."""

from lzero_ma.algorithms.efficientzero.config import RULES, PlannerConfig
from lzero_ma.search.tree_search import SearchSettings

OPTIMISM = 0.5  # where the tree chooses for everyone, so that its best edge is what would happen
ROLLOUT_STEPS, ROLLOUT_JITTER = 3, 0.5  # and the share of its noise that the policy keeps there


def reanalysing(config: PlannerConfig, **changes: float) -> SearchSettings:
    values = {name: getattr(config, name) for name, *_ in RULES[config.search_rule]}
    values["candidates"] = config.model.num_of_sampled_actions
    values["optimism"] = 0 if config.planning == "independent" else OPTIMISM
    values |= {"simulations": config.num_simulations, "temperature": config.temperature}
    return SearchSettings(config.search_rule, values | changes)


def exploring(config: PlannerConfig) -> SearchSettings:
    return reanalysing(config, explore=1)


def playing(config: PlannerConfig, temperature: float) -> SearchSettings:
    """With nothing to be learnt, candidates stay close: their noise would enter the action."""
    spread = min(0.5, config.model.min_std / config.model.max_std)
    return reanalysing(config, temperature=temperature, spread=spread)


def bare_policy(sampled: bool) -> SearchSettings:
    """The policy's own mode, or a sample of it."""
    values = {"candidates": 1, "simulations": 0, "prior_weight": 1}
    return SearchSettings("halving", values | {"temperature": sampled, "jitter": sampled})


def rollout() -> SearchSettings:
    """One path under the policy. Its value is the mean of the returns cut off at each step."""
    return SearchSettings(
        "halving", {"candidates": 1, "simulations": ROLLOUT_STEPS, "jitter": ROLLOUT_JITTER}
    )
