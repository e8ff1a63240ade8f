"""Which episodes are collected otherwise than by the policy from start to end, and how many."""

from collections.abc import Sequence

import numpy as np

from lzero_ma.algorithms.base import SHORT_EPISODE, EpisodeShares
from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.replay.buffer import Positions
from lzero_ma.replay.views import AgentView

RANDOM_EPISODES, RANDOM_HALVING = 0.2, 50_000  # their first share, and the env steps that halve it
OPENING_ENV_STEPS = 60_000  # over which the share of short episodes falls from all to none
_SAMPLES, _LEAST_CORRELATION = 4000, 0.15


class Exploration:
    """Sparse rewards call for random episodes that go far. Dense ones call for short episodes,
    as a young policy spends long ones stuck; there random ones only teach a body a slow gait."""

    def __init__(self, views: Sequence[AgentView]) -> None:
        self._views = views
        self.sparse: bool | None = None  # judged once, when the random steps are over
        self.longest = 0  # env steps of any episode so far

    def shares(self, config: PlannerConfig, env_step: int) -> EpisodeShares:
        buffer = self._views[0].buffer
        if not config.random_env_steps or len(buffer.spec.teams) > 1:
            return EpisodeShares()
        if self.sparse is None and env_step >= config.random_env_steps:
            known = filter(buffer.can_sample, range(len(self._views)))
            self.sparse = all(looks_sparse(self._views[group], group) for group in known)
        if self.sparse:
            return EpisodeShares(random=RANDOM_EPISODES / (1 + env_step / RANDOM_HALVING))
        if self.sparse is not None and self.longest < SHORT_EPISODE:
            return EpisodeShares()
        return EpisodeShares(short=max(0.0, 1 - env_step / OPENING_ENV_STEPS))


def looks_sparse(view: AgentView, group: int) -> bool:
    """Under independent random actions, only the state can tie one reward to the next. So where
    successive rewards are unrelated, they have shown nothing about where to go."""
    start, _ = view.buffer.sample(group, (np.arange(_SAMPLES) + 0.5) / _SAMPLES)
    path, reached = view.follow(Positions(*start), 2)
    pairs = view.paid("reward", path)[1:, reached[2], 0]
    # By rank, or a few large rewards at endings would drown the others.
    ranks = np.unique(pairs, return_inverse=True)[1].reshape(pairs.shape)
    if not ranks.size or not ranks.std(1).all():
        return True
    return bool(abs(np.asarray(np.corrcoef(ranks))[0, 1]) < _LEAST_CORRELATION)
