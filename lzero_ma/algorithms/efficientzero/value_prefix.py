"""EfficientZero's value prefix: an LSTM that predicts the sum of the rewards since its reset."""

import torch
from torch import Tensor, nn

from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.nn.mlp import Mlp, lstm_step
from lzero_ma.nn.support import Support


class ValuePrefix(nn.Module):
    def __init__(self, config: PlannerConfig) -> None:
        super().__init__()
        sizes = config.model
        self.horizon, self.size = config.lstm_horizon_len, sizes.lstm_hidden_size
        self.gates = Mlp([sizes.latent_state_dim + self.size, 4 * self.size])
        self.head = Mlp([self.size, sizes.hidden_size, sizes.reward_support_size], output_scale=0)
        # Each node carries its own: hidden, cell, the prefix so far, and steps since the reset.
        self._parts = [self.size, self.size, 1, 1]
        self.memory_size = sum(self._parts)

    def step(self, latent: Tensor, memory: Tensor, support: Support) -> tuple[Tensor, Tensor]:
        """The reward [N], which is the step in the prefix, and the next memory."""
        hidden, cell, so_far, steps = memory.split(self._parts, 1)
        hidden, cell = lstm_step(self.gates, latent, hidden, cell)
        prefix = support.mean(self.head(hidden))[:, None]
        memory = torch.cat([hidden, cell, prefix, steps + 1], 1) * (steps + 1 < self.horizon)
        return (prefix - so_far)[:, 0], memory

    def unroll(self, latents: Tensor) -> Tensor:
        """[K, B, L] -> logits [K, B, bins]"""
        outputs = []
        for step, latent in enumerate(latents):
            if step % self.horizon == 0:
                hidden = cell = latent.new_zeros(len(latent), self.size)
            hidden, cell = lstm_step(self.gates, latent, hidden, cell)
            outputs.append(hidden)
        return self.head(torch.cat(outputs)).unflatten(0, latents.shape[:2])
