"""Interquartile means with bootstrap intervals (Agarwal et al. 2021)."""

import numpy as np

from lzero_ma.seeding import generator

_RESAMPLES = 2000


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis. A run that straddles a quartile counts for its part inside."""
    count = len(values)
    edges = np.clip(np.arange(count + 1), count / 4, 3 * count / 4)
    return np.tensordot(np.diff(edges) / (count / 2), np.sort(values, axis=0), 1)


def bootstrap_interval(values: np.ndarray) -> np.ndarray:
    """[2, ...] the middle 95% of that mean, when the runs are drawn again with replacement."""
    draws = generator(0, "bootstrap").integers(len(values), size=(_RESAMPLES, len(values)))
    values = np.sort(values, axis=0)  # so that the order of the runs does not matter
    return np.quantile([interquartile_mean(values[draw]) for draw in draws], [0.025, 0.975], axis=0)
