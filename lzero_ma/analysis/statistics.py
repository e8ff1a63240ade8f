"""The interquartile mean, as rliable computes it (Agarwal et al. 2021)."""

import numpy as np


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Over the first axis. A quarter of the runs, rounded down, is cut from each end."""
    cut = len(values) // 4
    return np.asarray(np.sort(values, axis=0)[cut : len(values) - cut].mean(0))
