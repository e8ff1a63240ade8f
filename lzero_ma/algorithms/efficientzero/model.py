"""Representation, dynamics and prediction. ctree/src/nn/network.cpp mirrors the inference."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma import ctree
from lzero_ma.algorithms.efficientzero.config import PlannerConfig, board_of
from lzero_ma.algorithms.efficientzero.value_prefix import ValuePrefix
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.boards import LEAST_PLANES, BoardDynamics, BoardEncoder, BoardPolicy, BoardValue
from lzero_ma.nn.features import Features, Inputs, build_encoder
from lzero_ma.nn.fused import layer_norm
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.memory import Memory
from lzero_ma.nn.mlp import Mlp
from lzero_ma.nn.support import Support
from lzero_ma.search.tree_search import Prediction, Transition

if TYPE_CHECKING:
    from lzero_ma.algorithms.efficientzero.batch import Batch

_GOING_ON = 3  # its first logit: most steps do not end an episode


class Unroll(NamedTuple):
    latent: Tensor  # [K + 1, B, L] from the start on
    continuation: Tensor  # [K, B] logits
    reward: Tensor  # [K, B, seats * bins] logits of each reward, or of the value prefix
    mover: Tensor | None  # [K, B, seats] logits of whose turn is next


class SampledEfficientZeroModel(nn.Module):
    """One agent's learned model.

    A subclass overrides any of the four `build_` methods. Each returns a module that maps
    [N, inputs] to [N, outputs].
    """

    continuous: Tensor
    signs: Tensor
    discount: Tensor  # that its values are learnt with, for each of an agent's decisions
    value_noise: Tensor  # the mean error in its value of an action

    def __init__(self, spec: EnvSpec, group: AgentGroup, config: PlannerConfig) -> None:
        super().__init__()
        self.group, self.config = group, config
        sizes = config.model
        self.latent_size = latent = sizes.latent_state_dim
        # Where it models turns, it has a reward and a value for each seat, and a step is one move.
        self.seats = seats = spec.agent_count if config.planning == "alternating" else 1
        self.register_buffer("discount", torch.tensor(config.discount_at(0)))
        board = board_of(spec, config.planning)
        planes, rest = divmod(latent, board.cells) if board else (0, 0)
        self.board = board if planes >= LEAST_PLANES and not rest else None
        # Players see a game as "mine and theirs", so much of a flat state changes sign with a move.
        kept = torch.arange(latent) >= (0 if self.board else latent // 2)
        self.register_buffer("signs", kept * 2.0 - 1, False)
        self.std_range = sizes.min_std, sizes.max_std
        self._hidden = [sizes.hidden_size] * sizes.hidden_layers
        self._patterns = max(4, sizes.hidden_size // 4)  # channels of a board's convolutions
        continuous = np.array([not slot.factors for slot in group.slots])[group.entry_slot]
        self.register_buffer("continuous", torch.from_numpy(continuous), persistent=False)
        self._any_continuous, self._all_continuous = continuous.any(), continuous.all()
        self.register_buffer("value_noise", torch.tensor(0.0))

        self.features = self._build_features(spec, sizes.frame_stack_num)
        if self.board:
            self.features.observation.kinds = self.board.channel_of_entries()
        self.value_support = Support(sizes.value_support_size)
        self.reward_support = Support(sizes.reward_support_size)
        rewards = 0 if sizes.value_prefix else seats * sizes.reward_support_size
        self._dynamics_parts = [latent, 1, rewards, seats * (seats > 1)]
        self.memory = (
            Memory(self.features.observed + spec.slot_width, latent) if sizes.memory else None
        )
        inputs = self.features.size + latent * sizes.memory
        self.representation = self.build_representation(inputs, latent)
        self.dynamics = self.build_dynamics(latent + group.width, sum(self._dynamics_parts))
        self.value = self.build_value(latent, seats * sizes.value_support_size)
        # The lower of two values for every seat would have all sides of a game expect to lose.
        self.twin = self.build_value(latent, sizes.value_support_size) if seats == 1 else None
        self.policy = self.build_policy(latent, group.width * (2 if self._any_continuous else 1))
        self.value_prefix = ValuePrefix(config) if sizes.value_prefix else None
        # Whether the compiled core can stand in for it, which it cannot for anything overridden.
        parts = self.dynamics, self.value, self.twin, self.policy
        self.native = all(type(part) is Mlp for part in parts if part is not None) and all(
            getattr(type(self), name) is getattr(SampledEfficientZeroModel, name)
            for name in ("advance", "predict_policy", "initial_inference", "recurrent_inference")
        )

    @property
    def step_discount(self) -> float:
        return float(self.discount) ** (1 / self.seats)

    def build_representation(self, inputs: int, outputs: int) -> nn.Module:
        """Normalised observations -> the latent state."""
        if self.board:
            history = self.config.model.frame_stack_num
            return BoardEncoder(self.board, history, inputs, outputs, self._patterns)
        return build_encoder(
            self.features, [*self._hidden, outputs], extra=inputs - self.features.size
        )

    def build_dynamics(self, inputs: int, outputs: int) -> nn.Module:
        """Latent state and action -> the change of state, continuation and reward logits."""
        latent = self.latent_size
        if self.board:
            dynamics = BoardDynamics(self.board, latent, inputs, outputs, self._patterns)
            dynamics.logits.layers()[-1][1].detach()[0] = _GOING_ON
            return dynamics
        network = Mlp([inputs, *self._hidden, outputs])
        with torch.no_grad():
            (first, _), *_, (last, bias) = network.layers()
            # A few action entries must be heard beside the whole latent state.
            first[latent:] *= max(1.0, latent / (inputs - latent)) ** 0.5
            last[:, latent:] = 0
            bias[latent] = _GOING_ON
        return network

    def build_value(self, inputs: int, outputs: int) -> nn.Module:
        """Latent state -> value logits."""
        if self.board:
            return BoardValue(self.board, [inputs, *self._hidden, outputs], self._patterns)
        return Mlp([inputs, *self._hidden, outputs], output_scale=0)

    def build_policy(self, inputs: int, outputs: int) -> nn.Module:
        """Latent state -> the policy's parameters."""
        if self.board:
            return BoardPolicy(self.board, [inputs, *self._hidden, outputs], self._patterns)
        return Mlp([inputs, *self._hidden, outputs], output_scale=0)

    def extra_losses(self, batch: "Batch", unroll: Unroll) -> dict[str, Tensor]:
        """Your own losses, one number each. They are added to ours, and logged by their names."""
        return {}

    def value_targets(self, batch: "Batch") -> Tensor:
        """[K + 1, B] what the value network is trained towards."""
        return batch.value

    def _build_features(self, spec: EnvSpec, history: int) -> Features:
        return Features(spec, self.group, history)

    def recall(self, inputs: Inputs) -> Tensor:
        """[N, L] the recurrent state, once it has read the newest observation."""
        assert self.memory is not None and inputs.memory is not None
        kept = torch.as_tensor(inputs.memory).to(self.continuous.device)
        state, action, begun = (
            kept[:, : self.latent_size],
            kept[:, self.latent_size : -1],
            kept[:, -1],
        )
        step = torch.cat([self.features.normalised(inputs)[:, -1], action], 1)
        return self.memory(step[None], begun[None] == 0, state)[0]

    def encode(self, inputs: Inputs) -> Tensor:
        features = self.features(inputs)
        if self.memory is not None:
            features = torch.cat([features, self.recall(inputs)], 1)
        return self.represent(features)

    def represent(self, features: Tensor) -> Tensor:
        return layer_norm(self.representation(features))

    def advance(self, latent: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The next latent state [N, L], and the logits of going on, the reward and the mover."""
        outputs = self.dynamics(torch.cat([latent, action], 1))
        change, continuation, reward, mover = outputs.split_with_sizes(self._dynamics_parts, 1)
        kept = latent * self.signs if self.seats > 1 else latent
        return layer_norm(kept + change), continuation, reward, mover

    def predict_value(self, latent: Tensor, lower: bool = False) -> Tensor:
        """[N], or [N, seats]. `lower`: the less of the two networks' estimates."""
        value = self._mean(self.value_support, self.value(latent))
        if lower and self.twin is not None:
            return value.minimum(self._mean(self.value_support, self.twin(latent)))
        return value

    def predict_policy(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Locations and stds, [N, E] each."""
        outputs = self.policy(latent)
        if not self._any_continuous:
            return outputs, torch.zeros_like(outputs)
        (location, spread), (least, most) = outputs.chunk(2, 1), self.std_range
        mean = ctree.MEAN_LIMIT * torch.tanh(location / ctree.MEAN_LIMIT)
        span = most - least + ctree.WIDENING * (mean.detach().abs() - 1).relu()
        return (
            mean if self._all_continuous else torch.where(self.continuous, mean, location),
            least + span * torch.sigmoid(spread),
        )

    def initial_inference(self, latent: Tensor) -> Prediction:
        memory = 0 if self.value_prefix is None else self.value_prefix.memory_size
        return self._predict(functional.pad(latent, (0, memory)))

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Transition:
        state, memory = state[:, : self.latent_size], state[:, self.latent_size :]
        state, continuation, reward_logits, mover = self.advance(state, action)
        if self.value_prefix is None:
            reward = self._mean(self.reward_support, reward_logits)
        else:
            reward, memory = self.value_prefix.step(state, memory, self.reward_support)
            state = torch.cat([state, memory], 1)
        discount = self.step_discount * torch.sigmoid(continuation[:, 0])
        next_seat = mover.argmax(1).float() if self.seats > 1 else None
        return Transition(reward, discount, self._predict(state), next_seat)

    def cautious_inference(self, state: Tensor, action: Tensor) -> Transition:
        """With the lower value."""
        step = self.recurrent_inference(state, action)
        value = self.predict_value(step.prediction.state[:, : self.latent_size], lower=True)
        return step._replace(prediction=step.prediction._replace(value=value))

    def unroll(self, features: Tensor, actions: Tensor) -> Unroll:
        """From `features` [B, F], with any recurrent state after them, through `actions`."""
        latents, steps = [self.represent(features)], []
        for action in actions:
            latent, *logits = self.advance(latents[-1], action)
            latents.append(latent)
            steps.append(logits)
        latent, (continuation, reward, mover) = torch.stack(latents), zip(*steps, strict=True)
        prefix = self.value_prefix
        return Unroll(
            latent,
            torch.stack(continuation).squeeze(2),
            torch.stack(reward) if prefix is None else prefix.unroll(latent[1:]),
            torch.stack(mover) if self.seats > 1 else None,
        )

    def compiled(self, cautious: bool = False) -> ctree.Network | None:
        """The recurrent inference in compiled form, unless it is on a GPU or is a user's own."""
        if not (self.native and self.continuous.is_cpu):
            return None
        dynamics, value, policy = self.dynamics, self.value, self.policy
        assert isinstance(dynamics, Mlp) and isinstance(value, Mlp) and isinstance(policy, Mlp)
        prefix = self.value_prefix
        return ctree.Network(
            self.group.slots,
            dynamics=dynamics.packed(),
            value=value.packed(),
            twin=self.twin.packed() if cautious and isinstance(self.twin, Mlp) else None,
            policy=policy.packed(),
            value_bins=self.value_support.bins.tolist(),
            reward_bins=self.reward_support.bins.tolist(),
            discount=self.step_discount,
            min_std=self.std_range[0],
            max_std=self.std_range[1],
            seats=self.seats,
            lstm=None if prefix is None else prefix.gates.packed(),
            prefix=None if prefix is None else prefix.head.packed(),
            prefix_horizon=self.config.lstm_horizon_len,
        )

    def _predict(self, state: Tensor) -> Prediction:
        latent = state[:, : self.latent_size]
        policy = torch.stack(self.predict_policy(latent), 1)
        return Prediction(state, self.predict_value(latent), policy)

    def _mean(self, support: Support, logits: Tensor) -> Tensor:
        return support.mean(logits.unflatten(1, (self.seats, -1))).squeeze(1)
