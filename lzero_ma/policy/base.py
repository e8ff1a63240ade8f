"""What every trained policy has, whichever learner made it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from lzero_ma.config.policy import PolicyConfig
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.model.features import Features
from lzero_ma.model.kinds import Kind
from lzero_ma.policy.player import Decision, Manner, View

Weights = dict[str, np.ndarray]


class Judgement(NamedTuple):
    loss: torch.Tensor  # [N] negative log-likelihood; of a continuous action, scaled to [-1, 1]
    likeliest: np.ndarray  # [N, dimensions] the policy's own compact action
    memory: np.ndarray  # [N, memory_size]


class Policy(nn.Module, ABC):
    """One network for each kind of agent."""

    kinds: Sequence[Kind]
    memory_size: int
    central_critic = False  # its values need `View.everyone`
    threads = 1  # that a search may use

    def __init__(self, spec: EnvSpec, config: PolicyConfig) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.history = config.model.frame_stack_num or 1

    @abstractmethod
    def act(self, view: View, manner: Manner) -> Decision: ...

    @abstractmethod
    def value(self, view: View) -> np.ndarray:
        """[N] each seat's expected discounted return, in the environment's reward units."""

    @abstractmethod
    def judge(self, kind: int, view: View, action: np.ndarray) -> Judgement:
        """What the bare policy makes of compact actions [N, D] by seats of one kind."""

    @abstractmethod
    def note_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape, for one seat, of each note in an exploring decision."""

    def observe(self, observation: np.ndarray, state: np.ndarray, seen: np.ndarray) -> None:
        """Updates the normalisers; the arguments are those of `Features.update`."""
        for module in self.modules():
            if isinstance(module, Features):
                module.update(observation, state, seen)

    @property
    def discount(self) -> float:
        """Under which its values were learnt."""
        return self.config.discount_factor

    def temperature(self, manner: Manner) -> float:
        """When not exploring."""
        usual = self.config.eval_temperature or 0.0
        return usual if manner.temperature is None else manner.temperature

    def weights(self) -> Weights:
        return weights_of(self)

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        load_weights(self, weights)

    def rows_by_kind(self, seat: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for number, kind in enumerate(self.kinds):
            if len(rows := np.flatnonzero(kind.member_index[seat] >= 0)):
                yield number, rows


def weights_of(module: nn.Module) -> Weights:
    """A copy, which later updates leave alone."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
