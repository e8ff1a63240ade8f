"""A softmax over each discrete factor of an encoded action, all in one operation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.envs.actions import Slot

IMPOSSIBLE = -1e9  # a logit; not -inf, so that zero times its logarithm is zero


def likeliest(slot: Slot, logits: Tensor, legal: Tensor) -> Tensor:
    """[N, factors] each factor's category, from logits [N, slot width] and a mask [N, W]."""
    masked = logits.masked_fill(~legal[:, : slot.width], -torch.inf)
    return torch.stack([part.argmax(1) for part in masked.split(slot.factors, 1)], 1).float()


class Factors(nn.Module):
    entries: Tensor  # [factors * widest] where each factor's categories are; E is padding
    places: Tensor  # [E] the inverse

    def __init__(self, slots: Sequence[Slot]) -> None:
        super().__init__()
        spans, width = [], 0
        for slot in slots:
            for offset, size in zip(slot.offsets, slot.factors, strict=False):
                spans.append(np.arange(size) + width + offset)
            width += slot.width
        self.count = len(spans)
        self.cover_all = all(slot.factors for slot in slots)
        self._regular = self.cover_all and len({len(span) for span in spans}) == 1
        entries = np.full((self.count, max(map(len, spans), default=0)), width)
        for row, span in zip(entries, spans, strict=True):
            row[: len(span)] = span
        places = np.full(width + 1, entries.size)
        places[entries.ravel()] = np.arange(entries.size)
        self.register_buffer("entries", torch.from_numpy(entries.ravel()), persistent=False)
        self.register_buffer("places", torch.from_numpy(places[:width]), persistent=False)

    def log_softmax(self, logits: Tensor) -> Tensor:
        """[..., E] -> [..., E]; zero at continuous entries."""
        if not self._regular:
            logits = nn.functional.pad(logits, (0, 1), value=IMPOSSIBLE)[..., self.entries]
        log = logits.unflatten(-1, (self.count, -1)).log_softmax(-1).flatten(-2)
        return log if self._regular else nn.functional.pad(log, (0, 1))[..., self.places]
