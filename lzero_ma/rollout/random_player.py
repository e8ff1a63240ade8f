"""A player that picks evenly among the legal actions."""

from lzero_ma.algorithms.player import ActMode, Decision, View
from lzero_ma.envs.spec import EnvSpec


class RandomPlayer:
    memory_size = 0

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def build(self) -> "RandomPlayer":
        return self

    def act(self, view: View, mode: ActMode) -> Decision:
        action = self.spec.random_actions(view.seat, view.legal, view.seed)
        return Decision(action, view.memory[:, :0])
