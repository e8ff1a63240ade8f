"""Randomness that lasts. Noise that is fresh at every step averages out, and goes nowhere."""

import numpy as np

from lzero_ma.algorithms.player import View
from lzero_ma.seeding import mix

RANDOM_HOLDS = (1, 2, 4, 8, 16, 32)
HOLDS = (1,)
_HOLD, _TOSS = 2**32, 2**32 + 1  # name random streams beside those that actions are drawn from


def held_seeds(view: View, holds: tuple[int, ...]) -> np.ndarray:
    """[N] seeds that stay the same for some steps; each episode draws how many."""
    assert view.episode is not None and view.step is not None
    steps = np.array(holds)[mix(view.episode, _HOLD) % np.uint64(len(holds))]
    return mix(view.episode, view.seat, view.step // steps)


def tossed(seeds: np.ndarray, share: float) -> np.ndarray:
    """[N] which decisions are left to chance."""
    return mix(seeds, _TOSS) / 2.0**64 < share
