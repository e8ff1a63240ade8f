"""The searches that a run uses, from its options."""

from dataclasses import replace

from lzero_ma.config.policy import PolicyConfig
from lzero_ma.ctree import Settings


def planning(config: PolicyConfig, temperature: float, noise: bool) -> Settings:
    assert config.model.num_of_sampled_actions and config.num_simulations
    return Settings(
        halving=config.search_rule == "halving",
        candidates=config.model.num_of_sampled_actions,
        simulations=config.num_simulations,
        temperature=temperature,
        pb_c_init=config.pb_c_init,
        pb_c_base=config.pb_c_base,
        noise_weight=config.root_noise_weight if noise else 0.0,
        noise_alpha=config.root_dirichlet_alpha,
        sharpness=config.sharpness,
        prior_weight=config.prior_weight,
    )


def bare_policy(sampled: bool) -> Settings:
    """No simulation: the policy's own mode, or a sample of it."""
    settings = Settings(candidates=1, simulations=0)
    return replace(settings, temperature=1.0, jitter=1.0) if sampled else settings


def rollout(config: PolicyConfig) -> Settings:
    """One path under the policy. Its value is the mean of the returns cut off at each step."""
    return Settings(candidates=1, simulations=config.rollout_steps)
