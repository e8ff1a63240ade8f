"""The searches that a run uses, from its options."""

from dataclasses import replace

from lzero_ma.config.policy import PolicyConfig
from lzero_ma.ctree import Settings

_PLAYING_SPREAD = 0.5  # when nothing is to be learnt, candidates stay where the model is sure


def exploring(config: PolicyConfig) -> Settings:
    assert config.model.num_of_sampled_actions and config.num_simulations
    return Settings(
        halving=config.search_rule == "halving",
        candidates=config.model.num_of_sampled_actions,
        simulations=config.num_simulations,
        temperature=config.temperature,
        pb_c_init=config.pb_c_init,
        pb_c_base=config.pb_c_base,
        noise_weight=config.root_noise_weight,
        noise_alpha=config.root_dirichlet_alpha,
        sharpness=config.sharpness,
        prior_weight=config.prior_weight,
    )


def reanalysing(config: PolicyConfig) -> Settings:
    return replace(exploring(config), noise_weight=0.0)


def playing(config: PolicyConfig, temperature: float) -> Settings:
    plan, spread = reanalysing(config), _PLAYING_SPREAD
    return replace(plan, temperature=temperature, spread=spread, wide_spread=2 * spread)


def bare_policy(sampled: bool) -> Settings:
    """No simulation: the policy's own mode, or a sample of it."""
    settings = Settings(candidates=1, simulations=0)
    return replace(settings, temperature=1.0, jitter=1.0) if sampled else settings


def rollout(config: PolicyConfig) -> Settings:
    """One path under the policy. Its value is the mean of the returns cut off at each step."""
    return Settings(candidates=1, simulations=config.rollout_steps)
