"""The searches that a run uses, from its options."""

from lzero_ma.algorithms.efficientzero.config import RULES, PlannerConfig
from lzero_ma.search.tree_search import SearchSettings

_PLAYING_SPREAD = 0.5  # when nothing is to be learnt, candidates stay where the model is sure


def reanalysing(config: PlannerConfig, **changes: float) -> SearchSettings:
    values = {name: getattr(config, name) for name, *_ in RULES[config.search_rule]}
    values["candidates"] = config.model.num_of_sampled_actions
    values |= {"simulations": config.num_simulations, "temperature": config.temperature}
    return SearchSettings(config.search_rule, values | changes)


def exploring(config: PlannerConfig) -> SearchSettings:
    return reanalysing(config, explore=1)


def playing(config: PlannerConfig, temperature: float) -> SearchSettings:
    return reanalysing(config, temperature=temperature, spread=_PLAYING_SPREAD)


def bare_policy(sampled: bool, simulations: int = 0) -> SearchSettings:
    """The policy's own mode, or a sample of it; with simulations, one path under the policy."""
    values = {"candidates": 1, "simulations": simulations, "prior_weight": 1}
    return SearchSettings("halving", values | {"temperature": sampled, "jitter": sampled})
