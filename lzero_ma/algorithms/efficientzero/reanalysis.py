"""Searching stored positions again with recent weights, for new policy targets."""

import itertools
from dataclasses import dataclass

import numpy as np

from lzero_ma.algorithms.efficientzero import search_settings
from lzero_ma.algorithms.efficientzero.policy import SampledEfficientZeroPolicy
from lzero_ma.nn.features import Inputs
from lzero_ma.replay.buffer import Positions, ReplayBuffer

_TASK_ROWS = 960  # small, so that whoever is free can take the next task


@dataclass
class Reanalysis:
    inputs: Inputs
    legal: np.ndarray  # [N, W]
    seed: np.ndarray  # [N]
    name = "reanalyse"

    def __call__(self, policy: SampledEfficientZeroPolicy) -> np.ndarray:
        """[N, 2, W]"""
        plan = search_settings.reanalysing(policy.config)
        return policy.search(self.inputs, self.legal, self.seed, plan).target


def reanalysis_tasks(
    buffer: ReplayBuffer, positions: Positions, random: np.random.Generator
) -> list[Reanalysis]:
    seeds = random.integers(2**63, size=len(positions.row), dtype=np.uint64)
    inputs, legal = buffer.inputs(positions), buffer.legal(positions)
    # Cut between moments, so that a team stays together.
    starts = np.unique(np.searchsorted(positions.row, positions.row[::_TASK_ROWS]))
    parts = itertools.starmap(slice, itertools.pairwise([*starts, len(seeds)]))
    return [Reanalysis(inputs[rows], legal[rows], seeds[rows]) for rows in parts]
