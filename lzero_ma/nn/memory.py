"""A recurrent state: a GRU whose gate reads only its input (Feng et al. 2024)."""

import math

import torch
from torch import Tensor, nn

from lzero_ma.nn.mlp import Mlp

_SLOWEST = 128  # steps over which the slowest unit at first forgets


class Memory(nn.Module):
    """All steps' gates come from one product, so a long window costs little."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self.gates = size, Mlp([inputs, 2 * size])
        with torch.no_grad():
            self.gates.layers()[0][1][:size] = torch.linspace(1, -math.log(_SLOWEST), size)

    def forward(self, inputs: Tensor, first: Tensor, state: Tensor) -> list[Tensor]:
        """The states [N, size] after each of `inputs` [T, N, in]. `first` [T, N] starts afresh."""
        gate, candidate = self.gates(inputs.flatten(0, 1)).view(*first.shape, -1).chunk(2, 2)
        admitted = torch.sigmoid(gate).masked_fill(first[..., None], 1)
        states = []
        for new, share in zip(candidate.unbind(), admitted.unbind(), strict=True):
            states.append(state := torch.lerp(state, new, share))
        return states
