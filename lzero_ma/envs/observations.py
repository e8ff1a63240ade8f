"""An observation space as one flat vector: its images first, then everything else."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.errors import InputError

MASK_KEY = "action_mask"
MAX_OBSERVATION_SIZE = 2**21
BOARD_SIDES = range(5, 20)


@dataclass(frozen=True)
class Leaf:
    path: tuple[Any, ...]  # keys and indices from the whole observation down to this part
    space: Any
    size: int
    image: tuple[int, int, int] | None  # channels, height, width
    channels_last: bool = False


@dataclass(frozen=True)
class Board:
    """A grid that is too small to be an image. Its entries stay in the space's own order."""

    channels: int
    height: int
    width: int
    channels_last: bool

    @property
    def cells(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.cells

    def channel_of_entries(self) -> np.ndarray:
        entry = np.arange(self.size)
        return entry % self.channels if self.channels_last else entry // self.cells


class ObservationCodec:
    def __init__(self, space: spaces.Space[Any], max_last_channels: int | None = None) -> None:
        self.space = space
        self.has_mask = isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
        leaves = list(_leaves(space, (), max_last_channels))
        unmasked = [leaf for leaf in leaves if leaf.path[:1] != (MASK_KEY,)]
        self.leaves = sorted(unmasked or leaves, key=lambda leaf: leaf.image is None)
        self.size = sum(leaf.size for leaf in self.leaves)
        if not 1 <= self.size <= MAX_OBSERVATION_SIZE:
            raise InputError(
                f"it has {self.size:,} entries; from 1 to {MAX_OBSERVATION_SIZE:,} can be used"
            )
        self.images = tuple(leaf.image for leaf in self.leaves if leaf.image)
        self.board = _board(self.leaves)
        self.fits_bytes = all(_fits_bytes(leaf.space) for leaf in self.leaves)

    def least_scale(self) -> np.ndarray:
        """[size] what normalising divides by at least, so that a rare one-hot is not blown up."""
        scales = [_least_scale(leaf) for leaf in self.leaves]
        return np.repeat(scales, [leaf.size for leaf in self.leaves])

    def write(self, observation: Any, out: np.ndarray) -> None:
        """Fills the start of `out`. Raises ValueError if the observation does not fit its space."""
        start = 0
        for leaf in self.leaves:
            value = observation
            try:
                for key in leaf.path:
                    value = value[key]
                _write_leaf(leaf, np.asarray(value), out[start : start + leaf.size])
            except (KeyError, IndexError, TypeError, ValueError) as error:
                place = "".join(f"[{key!r}]" for key in leaf.path)
                cause = f"no {error}" if isinstance(error, KeyError) else error
                raise ValueError(
                    f"its observation{place} does not fit {leaf.space}: {cause}"
                ) from None
            start += leaf.size


def _write_leaf(leaf: Leaf, value: np.ndarray, out: np.ndarray) -> None:
    space = leaf.space
    if value.dtype.kind not in "biuf":
        raise ValueError("it holds something other than numbers")
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        if value.size != leaf.size:
            raise ValueError(f"it has shape {value.shape}")
        if leaf.channels_last:
            value = np.moveaxis(value.reshape(space.shape), -1, -3)
        flat = value.reshape(-1)
        out[:] = flat
        if out.dtype == np.uint8 and value.dtype != np.uint8 and (out != flat).any():
            raise ValueError("it holds values that are not whole numbers from 0 to 255")
        return
    counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int)
    index = value.reshape(len(counts)) - np.ravel(space.start).astype(int)
    if ((index < 0) | (index >= counts) | (index % 1 != 0)).any():
        raise ValueError(f"it is {value}")
    out[:] = 0
    out[np.cumsum(counts) - counts + index.astype(int)] = 1


def _leaves(space: spaces.Space[Any], path: tuple[Any, ...], most: int | None) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            yield from _leaves(part, (*path, key), most)
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            yield from _leaves(part, (*path, index), most)
    elif isinstance(space, spaces.Box):
        yield Leaf(path, space, space.low.size, *_image_shape(space, most))
    elif isinstance(space, spaces.Discrete):
        yield Leaf(path, space, int(space.n), None)
    elif isinstance(space, spaces.MultiDiscrete):
        yield Leaf(path, space, int(space.nvec.sum(dtype=float)), None)
    elif isinstance(space, spaces.MultiBinary):
        yield Leaf(path, space, int(np.prod(space.shape)), None)
    else:
        raise InputError(
            f"{type(space).__name__} cannot be read; observations must be made of Box, Discrete, "
            "MultiDiscrete, MultiBinary, Dict and Tuple"
        )


def _image_shape(space: spaces.Box, most: int | None) -> tuple[tuple[int, int, int] | None, bool]:
    """Pixels get strided convolutions, which would blur a board or another small grid."""
    shape = space.shape
    if len(shape) < 2:
        return None, False
    # The channels are the shorter end, or the odd one beside two equal sides.
    channels_last = len(shape) > 2 and shape[-2] != shape[-1] and shape[-1] <= (most or shape[-1])
    channels_last = channels_last and (shape[-1] < shape[-3] or shape[-3] == shape[-2])
    height, width = shape[-3:-1] if channels_last else shape[-2:]
    is_pixels = space.dtype == np.uint8 and (space.high == 255).all()
    if min(height, width) < (8 if is_pixels else 32):
        return None, False
    return (space.low.size // (height * width), height, width), channels_last


def _board(leaves: list[Leaf]) -> Board | None:
    """Where the whole observation is one."""
    shape = leaves[0].space.shape
    if len(leaves) > 1 or leaves[0].image or len(shape) not in (2, 3):
        return None
    if not isinstance(leaves[0].space, spaces.Box | spaces.MultiBinary):
        return None
    first, middle, last = (*shape, 1)[:3]
    # The sides are the two neighbouring axes that are most alike.
    channels_last = len(shape) == 2 or abs(first - middle) <= abs(middle - last)
    channels, *sides = (last, first, middle) if channels_last else (first, middle, last)
    if any(side not in BOARD_SIDES for side in sides):
        return None
    return Board(channels, sides[0], sides[1], channels_last)


def _least_scale(leaf: Leaf) -> float:
    if leaf.image:
        span = float(leaf.space.high.max()) - float(leaf.space.low.min())
        return span / 4 if 0 < span <= 65_535 else 1.0
    return 1e-8 if _is_float(leaf.space) else 0.5


def _is_float(space: spaces.Space[Any]) -> bool:
    return bool(np.issubdtype(np.dtype(space.dtype), np.floating))


def _fits_bytes(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box):
        return True
    return not _is_float(space) and bool((space.low >= 0).all() and (space.high <= 255).all())
