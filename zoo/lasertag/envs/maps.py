"""Laser tag maps from seeds: `.` is floor, `*` is wall and `S` is a place to spawn."""

import numpy as np

from lzero_ma.seeding import generator

SIDES = (5, 8)  # least and greatest
MAX_WALL_SHARE = 0.25
_SPAWNS = 4


def generate_map(seed: int) -> str:
    """Every floor cell can be reached from every other."""
    random = generator(seed, "laser tag map")
    while True:
        shape = random.integers(*SIDES, size=2, endpoint=True)
        floor = random.random(shape) >= random.uniform(0, MAX_WALL_SHARE)
        reached = _connected_to(floor, int(random.choice(np.flatnonzero(floor))))
        if reached.mean() > 0.6:
            break
    cells = np.where(reached, ".", "*")
    cells.flat[random.choice(np.flatnonzero(reached), _SPAWNS, replace=False)] = "S"
    return "\n".join(map("".join, cells))


def _connected_to(floor: np.ndarray, start: int) -> np.ndarray:
    reached = np.zeros_like(floor)
    reached.flat[start] = True
    while True:
        around = np.pad(reached, 1)
        beside = around[2:, 1:-1] | around[:-2, 1:-1] | around[1:-1, 2:] | around[1:-1, :-2]
        if not (beside & floor & ~reached).any():
            return reached
        reached |= beside & floor
