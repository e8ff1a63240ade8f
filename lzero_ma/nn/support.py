"""Scalars as distributions over bins."""

import torch
from torch import Tensor, nn

from lzero_ma import ctree
from lzero_ma.nn.fused import compiled_loss, is_native


class Support(nn.Module):
    """Bins from -reach to reach, closer together near zero.

    The learner widens `reach` to the rewards and returns that it has seen, so a task's scale needs
    no option. A target is split between its two neighbours in its own units: the mean is unbiased.
    """

    unit_bins: Tensor
    reach: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        even = torch.linspace(-1, 1, size, dtype=torch.float64)
        self.register_buffer("unit_bins", (even * even.abs()).float(), persistent=False)
        self.register_buffer("reach", torch.tensor(1e-12))

    @property
    def bins(self) -> Tensor:
        return self.unit_bins * self.reach

    def widen(self, reach: float) -> None:
        self.reach.clamp_(min=reach)

    def mean(self, logits: Tensor) -> Tensor:
        """[N, size] -> [N]"""
        return (logits.softmax(-1) * self.bins).sum(-1)

    def loss(self, logits: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        """The weighted sum of the cross-entropies against `target` [N], and the means [N]."""
        if is_native(logits):
            return compiled_loss(ctree.two_hot_loss, logits, self.bins, target, weight)
        return self.loss_in_torch(logits, target, weight)

    def loss_in_torch(self, logits: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        bins = self.bins
        target = target.clamp(bins[0], bins[-1])
        upper = torch.bucketize(target, bins, right=True).clamp(1, len(bins) - 1)
        share = (target - bins[upper - 1]) / (bins[upper] - bins[upper - 1])
        pair = logits.log_softmax(-1).gather(1, torch.stack([upper - 1, upper], 1))
        return -torch.lerp(pair[:, 0], pair[:, 1], share).dot(weight), self.mean(logits.detach())
