"""Random numbers named by counters, so that a run has no generator state to save or to share."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

# Training draws its episodes' seeds from here up to 2**31; evaluation counts up from below.
FIRST_TRAINING_SEED = 2**30


def generator(seed: int, purpose: str, *counters: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), len(counters), seed, *counters])


def mix(*counters: ArrayLike) -> np.ndarray:
    """One uint64 hash for each element of the broadcast counters (SplitMix64's finaliser)."""
    state = np.zeros(1, np.uint64)
    for counter in counters:
        state = state + np.asarray(counter).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def uniforms(seeds: np.ndarray, count: int) -> np.ndarray:
    """[N, count] values inside (0, 1); row n depends on seeds[n] alone."""
    return ((mix(seeds[:, None], np.arange(count)) >> np.uint64(12)) + 0.5) * 2.0**-52


@contextmanager
def torch_seeded(random: np.random.Generator) -> Iterator[None]:
    """Torch's layers draw from its global generator: seed it, and put the caller's state back."""
    import torch

    devices = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=devices):
        seed = int(random.integers(2**62))
        torch.default_generator.manual_seed(seed)
        if devices:
            torch.cuda.manual_seed(seed)
        yield
