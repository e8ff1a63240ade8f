"""An action space as the networks see it: numbers in [-1, 1], or a category of each factor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.errors import InputError

MAX_ACTION_WIDTH = 65_536
# An integer Box with longer ranges than this is searched as continuous, and rounded.
MAX_INTEGER_CATEGORIES = 64


@dataclass(frozen=True)
class Slot:
    """One agent's part of an encoded joint action: its numbers, or a one-hot for each factor."""

    width: int
    factors: tuple[int, ...] = ()  # categories of each discrete factor; empty when continuous

    @property
    def dimensions(self) -> int:
        return len(self.factors) or self.width

    @property
    def offsets(self) -> np.ndarray:
        """Where each factor's one-hot starts."""
        return np.cumsum([0, *self.factors[:-1]])


class ActionCodec:
    """Converts between the environment's actions and compact ones, [..., slot.dimensions]."""

    def __init__(self, space: spaces.Space[Any], bins: int | None = None) -> None:
        self.space = space
        low, high = _bounds(space)
        self._low, self._high = low.astype(float).ravel(), high.astype(float).ravel()
        self._whole = not np.issubdtype(np.dtype(space.dtype), np.floating)
        counts = self._high - self._low + 1
        if not np.isfinite(counts).all() or counts.max(initial=0) > 1e30:
            raise InputError("it is unbounded; give the Box finite bounds")
        is_box = isinstance(space, spaces.Box)
        continuous = is_box and not (
            self._whole and counts.max(initial=0) <= MAX_INTEGER_CATEGORIES
        )
        self._binned = bins if continuous else None
        if self._binned:
            continuous, counts = False, np.full(counts.size, bins)
        width = counts.size if continuous else int(counts.sum())
        if not 1 <= width <= MAX_ACTION_WIDTH:
            raise InputError(
                f"it has {width:,} entries; from 1 to {MAX_ACTION_WIDTH:,} can be used"
            )
        self.slot = Slot(width, () if continuous else tuple(int(count) for count in counts))

    def decode(self, compact: np.ndarray) -> list[Any]:
        """The environment's action for each row of `compact` [N, at least slot.dimensions]."""
        values = compact[:, : self.slot.dimensions].astype(float)
        if self.slot.factors and not self._binned:
            values = self._low + values
        else:
            share = values / (self._binned - 1) if self._binned else (values + 1) / 2
            values = (1 - share) * self._low + share * self._high
            values = np.clip(np.rint(values) if self._whole else values, self._low, self._high)
        actions = values.astype(self.space.dtype).reshape(len(values), *(self.space.shape or ()))
        if isinstance(self.space, spaces.Discrete):
            return list(actions.tolist())
        return [actions[row, ...] for row in range(len(actions))]

    def affine(self) -> tuple[np.ndarray, np.ndarray]:
        """`decode` is the first of these plus the second times a compact action, then rounding."""
        span = self._high - self._low
        if not self.slot.factors:
            return self._low + span / 2, span / 2
        return self._low, span / (self._binned - 1) if self._binned else np.ones_like(span)

    def encode(self, action: Any) -> np.ndarray:
        """[slot.dimensions] for one of the environment's actions; raises if it is not one."""
        if np.asarray(action).dtype.kind not in "biuf":
            raise ValueError(f"{action!r} is not in {self.space}")
        values = np.asarray(action, float).ravel()
        slack = 0 if self._whole else 1e-6 * (self._high - self._low)
        fits = values.shape == self._low.shape and not (self._whole and (values % 1).any())
        if not (fits and ((self._low - slack <= values) & (values <= self._high + slack)).all()):
            raise ValueError(f"{action!r} is not in {self.space}")
        if self.slot.factors and not self._binned:
            return values - self._low
        span = np.where(self._high > self._low, self._high - self._low, 1)
        share = np.clip((values - self._low) / span, 0, 1)
        return np.rint(share * (self._binned - 1)) if self._binned else 2 * share - 1

    def flatten_mask(self, mask: Any) -> np.ndarray:
        """[slot.width] for a flat mask, or for one as Gymnasium's `sample` takes it."""
        flat = _concatenated(mask)
        if isinstance(self.space, spaces.MultiBinary) and len(flat) == len(self.slot.factors):
            if not np.isin(flat, (0, 1, 2)).all():
                raise ValueError("its action mask must hold 0, 1, or 2 for either")
            return np.stack([flat != 1, flat != 0], 1).ravel()
        if len(flat) != self.slot.width:
            raise ValueError(f"its action mask has {len(flat)} entries, not {self.slot.width}")
        return np.asarray(flat != 0)


def _concatenated(mask: Any) -> np.ndarray:
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_concatenated(part) for part in mask])
    return np.ravel(mask)


def _bounds(space: spaces.Space[Any]) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(space, spaces.Box):
        if not space.is_bounded():
            raise InputError("it is unbounded; give the Box finite bounds")
        return space.low, space.high
    if isinstance(space, spaces.Discrete):
        return np.array(space.start), np.array(space.start + space.n - 1)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec.astype(np.int64) - 1
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape), np.ones(space.shape)
    raise InputError("actions must be a Box, Discrete, MultiDiscrete or MultiBinary")
