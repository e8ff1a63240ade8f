"""A player that picks evenly among the legal actions."""

import numpy as np

from lzero_ma.envs.spec import EnvSpec
from lzero_ma.policy.player import Decision, Manner, View
from lzero_ma.seeding import uniforms


class RandomPlayer:
    memory_size = 0

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def build(self) -> "RandomPlayer":
        return self

    def act(self, view: View, manner: Manner) -> Decision:
        draws = uniforms(view.seed, self.spec.slot_width)
        action = np.zeros((len(draws), self.spec.action_dimensions), np.float32)
        for seat in np.unique(view.seat):
            slot, rows = self.spec.slots[seat], view.seat == seat
            if not slot.factors:
                action[rows, : slot.width] = 2 * draws[rows, : slot.width] - 1
                continue
            scores = np.split((draws * view.legal)[rows, : slot.width], slot.offsets[1:], axis=1)
            action[rows, : len(scores)] = np.stack([score.argmax(1) for score in scores], 1)
        return Decision(action, view.memory[:, :0])
