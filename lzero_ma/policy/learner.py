"""How the trainer meets whatever learns."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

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

    @property
    def opening_left(self) -> float:
        """The share of `policy.opening_env_steps` that is still to come."""
        return 0.0

    def request(self, env_step: int) -> Request | None:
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
