"""Whether a task's rewards give a learner anything to follow."""

import numpy as np

from lzero_ma.replay.buffer import Positions
from lzero_ma.replay.views import AgentView

_SAMPLES, _LEAST_CORRELATION = 4000, 0.15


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
