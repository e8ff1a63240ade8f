"""How the trainer meets whatever learns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from lzero_ma.buffer.segment import GameSegment
from lzero_ma.config.policy import PolicyConfig
from lzero_ma.model.features import Inputs
from lzero_ma.policy.base import Policy, Weights


class Request(NamedTuple):
    """Positions for the workers to search again: the arguments of the policy's `reanalyse`."""

    inputs: Inputs
    legal: np.ndarray  # [N, W]
    seed: np.ndarray  # [N]

    def part(self, rows: slice) -> "Request":
        return Request(self.inputs[rows], self.legal[rows], self.seed[rows])


class Learner(ABC):
    """A round is: `request`, collection, `absorb` and `learn`.

    A learner that `overlaps` has `learn` called during the collection, so before `absorb`.
    """

    overlaps: bool
    policy: Policy  # the one that acts, is evaluated and is saved
    config: PolicyConfig  # the trainer may replace it between rounds
    shaping_weight = 0.0
    updates = 0

    def start_from(self, weights: Weights) -> None:
        self.policy.load_weights(weights)

    def request(self, env_step: int, round_steps: int) -> Request | None:
        return None

    @abstractmethod
    def absorb(self, segment: GameSegment, answer: np.ndarray | None, env_step: int) -> None:
        """Takes the round's data and the answer to its request; `env_step` counts that data."""

    @abstractmethod
    def learn(self, env_step: int) -> dict[str, float]:
        """Updates, and returns figures for the log."""

    @abstractmethod
    def brain(self) -> dict[str, Any]:
        """Weights, under `policy`, and optimisers: what another learner can `inherit`."""

    @abstractmethod
    def inherit(self, brain: dict[str, Any]) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return self.brain() | {"updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.inherit(state)
        self.updates = state["updates"]


class Optimiser:
    """AdamW and gradient clipping, reading its settings from the options at every round."""

    def __init__(self, parameters: Iterable[torch.nn.Parameter], epsilon: float = 1e-8) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.adam = torch.optim.AdamW(self.parameters, eps=epsilon, fused=True)
        self._clip = math.inf

    def configure(self, config: PolicyConfig, env_step: int) -> float:
        """Returns the learning rate."""
        rate = config.learning_rate
        if config.lr_decay_env_steps:
            progress = min(1.0, env_step / config.lr_decay_env_steps)
            rate *= 0.55 + 0.45 * math.cos(math.pi * progress)
        self.adam.param_groups[0].update(lr=rate, weight_decay=config.weight_decay)
        self._clip = config.grad_clip_value
        return rate

    def step(self, losses: Sequence[torch.Tensor]) -> torch.Tensor:
        """Descends the sum of `losses`; returns the gradient's norm before clipping."""
        for parameter in self.parameters:
            parameter.grad = None
        torch.autograd.backward(list(losses))
        norm = torch.nn.utils.clip_grad_norm_(self.parameters, self._clip, foreach=True)
        self.adam.step()
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {
            str(index): {name: value.cpu().numpy().copy() for name, value in moments.items()}
            for index, moments in self.adam.state_dict()["state"].items()
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restored = {
            int(index): {name: torch.tensor(value) for name, value in moments.items()}
            for index, moments in state.items()
        }
        self.adam.load_state_dict(self.adam.state_dict() | {"state": restored})
