"""What the runtime asks of an algorithm: a policy that acts, and a learner that trains it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.algorithms.player import ActMode, Decision, View
from lzero_ma.config.policy import PolicyConfig
from lzero_ma.config.schema import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.nn.features import Features, Inputs
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.replay.segment import GameSegment

Weights = dict[str, np.ndarray]
ModelClass = type[nn.Module]


class ActionScore(NamedTuple):
    loss: torch.Tensor  # [N] negative log-likelihood; of a continuous action, scaled to [-1, 1]
    likeliest: np.ndarray  # [N, dimensions] the policy's own compact action
    memory: np.ndarray  # [N, memory_size]


SHORT_EPISODE = 100  # env steps


class EpisodeShares(NamedTuple):
    """Of the episodes that begin in a round. Neither kind counts in the logged returns."""

    random: float = 0.0  # the learner holds random actions
    short: float = 0.0  # they are truncated after SHORT_EPISODE


class TreeNode(NamedTuple):
    parent: int  # -1 for the root
    visits: int
    q: float  # of the action that leads here; at the root, the search's value
    prior: float
    chosen: bool  # the root's choice
    action: Any  # in the environment's format


class Policy(nn.Module, ABC):
    """One network for each group of agents that are alike."""

    groups: Sequence[AgentGroup]
    memory_size: int
    central_critic = False  # its values need `View.everyone`
    sees_every_move = False  # it learns from all seats' turns, whoever plays them
    threads = 1  # that a search may use

    def __init__(self, spec: EnvSpec, config: PolicyConfig) -> None:
        super().__init__()
        self.spec, self.config = spec, config
        self.history = config.model.frame_stack_num

    @property
    def discount(self) -> float:
        assert self.config.discount_factor is not None
        return self.config.discount_factor

    @abstractmethod
    def act(self, view: View, mode: ActMode) -> Decision: ...

    @abstractmethod
    def value(self, view: View) -> np.ndarray:
        """[N] each seat's expected discounted return, in the environment's reward units."""

    @abstractmethod
    def score_actions(self, group: int, view: View, action: np.ndarray) -> ActionScore:
        """What the bare policy makes of compact actions [N, D] by seats of one group."""

    @abstractmethod
    def bare_action(
        self, group: int, inputs: Inputs, memory: Tensor, legal: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For export, in torch alone: the likeliest compact action [N, D], and the next memory.

        `inputs` holds tensors. `memory` is what follows the earlier observations; zeros at first.
        """

    def plan(self, view: View, row: int) -> list[TreeNode]:
        """The tree behind that row's decision, parents before their children."""
        raise InputError(f"{self.config.type} has no search, so it has no plan")

    @abstractmethod
    def extra_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape, for one seat, of each extra in an exploring decision."""

    def observe(self, observation: np.ndarray, state: np.ndarray, seen: np.ndarray) -> None:
        """Updates the normalisers; the arguments are those of `Features.update`."""
        for module in self.modules():
            if isinstance(module, Features):
                module.update(observation, state, seen)

    def temperature(self, mode: ActMode) -> float:
        """When not exploring."""
        usual = self.config.eval_temperature or 0.0
        return usual if mode.temperature is None else mode.temperature

    def weights(self) -> Weights:
        return weights_of(self)

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        load_weights(self, weights)

    def rows_by_group(self, seat: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for number, group in enumerate(self.groups):
            if len(rows := np.flatnonzero(group.member_index[seat] >= 0)):
                yield number, rows


class WorkerTask(Protocol):
    """Work that a learner hands to whichever process is free. It is pickled."""

    name: str  # under which its seconds are logged

    def __call__(self, policy: Any) -> Any: ...


class Learner(ABC):
    """A round is: `tasks`, collection, `absorb` and `learn`.

    A learner that `overlaps` has `learn` called during the collection, so before `absorb`.
    """

    overlaps: bool
    policy: Policy  # the one that collects
    config: Any  # its PolicyConfig; a population replaces it between rounds
    shaping_weight = 0.0
    updates = 0

    def start_from(self, weights: Weights) -> None:
        self.policy.load_weights(weights)

    def result(self) -> Weights:
        """The weights that are evaluated and saved."""
        return self.policy.weights()

    def exploration(self, env_step: int) -> ActMode:
        """How the policy is to collect in this round."""
        return ActMode(explore=True)

    def episode_shares(self, env_step: int) -> EpisodeShares:
        return EpisodeShares()

    def tasks(self, env_step: int) -> Sequence[WorkerTask]:
        return ()

    @abstractmethod
    def absorb(self, segment: GameSegment, results: list[Any], env_step: int) -> dict[str, float]:
        """Takes the round's data, which `env_step` counts, and its tasks' results.

        Returns metrics for the `collect` row.
        """

    @abstractmethod
    def learn(self, env_step: int) -> dict[str, float]:
        """Updates, and returns metrics for the `learn` row."""

    @abstractmethod
    def learned_state(self) -> dict[str, Any]:
        """The result, under `policy`, and the rest: what another learner can `inherit`."""

    @abstractmethod
    def inherit(self, state: dict[str, Any]) -> None: ...

    def state_dict(self) -> dict[str, Any]:
        return self.learned_state() | {"updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.inherit(state)
        self.updates = state["updates"]


class Algorithm(ABC):
    """Each algorithm's `algorithm` module has a subclass of this name."""

    @abstractmethod
    def defaults(self, config: Config, spec: EnvSpec) -> dict[str, Any]:
        """Of the options that are None until the environment is known."""

    @abstractmethod
    def policy(self, config: Any, spec: EnvSpec, model_class: ModelClass | None) -> Policy: ...

    @abstractmethod
    def learner(self, config: Config, policy: Any) -> Learner: ...

    def memory(self, config: Config, spec: EnvSpec) -> dict[str, float]:
        """The bytes that it will need beside its networks, by the options that set them."""
        return {}


def weights_of(module: nn.Module) -> Weights:
    """A copy, which later updates leave alone."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
