"""Representation, dynamics and prediction. ctree/src/nn/network.cpp mirrors the inference."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma import ctree
from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.algorithms.efficientzero.value_prefix import ValuePrefix
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.features import Features, build_encoder
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.mlp import Mlp
from lzero_ma.nn.support import Support
from lzero_ma.search.tree_search import Prediction, Transition

if TYPE_CHECKING:
    from lzero_ma.algorithms.efficientzero.loss import Batch


class Unroll(NamedTuple):
    latent: Tensor  # [K + 1, B, L] from the start on
    continuation: Tensor  # [K, B] logits
    reward: Tensor  # [K, B, bins] logits of each reward, or of the value prefix


class SampledEfficientZeroModel(nn.Module):
    """One agent's learned model.

    A subclass overrides any of the four `build_` methods. Each returns a module that maps
    [N, inputs] to [N, outputs].
    """

    continuous: Tensor
    env_steps: Tensor  # that it has learnt from, in this run and in those that it started from
    discount: Tensor  # at that age
    value_noise: Tensor  # the mean error in its value of an action

    def __init__(self, spec: EnvSpec, group: AgentGroup, config: PlannerConfig) -> None:
        super().__init__()
        self.group, self.config = group, config
        sizes = config.model
        self.latent_size = latent = sizes.latent_state_dim
        self._least_std, self._most_std = sizes.min_std, sizes.max_std
        self._hidden = [sizes.hidden_size] * sizes.hidden_layers
        continuous = np.array([not slot.factors for slot in group.slots])[group.entry_slot]
        self.register_buffer("continuous", torch.from_numpy(continuous), persistent=False)
        self._any_continuous, self._all_continuous = continuous.any(), continuous.all()
        self.register_buffer("env_steps", torch.tensor(0))
        self.register_buffer("discount", torch.tensor(config.discount_at(0), dtype=torch.float64))
        self.register_buffer("value_noise", torch.tensor(0.0))

        self.features = self._build_features(spec, sizes.frame_stack_num)
        self.value_support = Support(sizes.value_support_size)
        self.reward_support = Support(sizes.reward_support_size)
        self._dynamics_parts = [latent, 1, 0 if sizes.value_prefix else sizes.reward_support_size]
        self.representation = self.build_representation(self.features.size, latent)
        self.dynamics = self.build_dynamics(latent + group.width, sum(self._dynamics_parts))
        self.value = self.build_value(latent, sizes.value_support_size)
        self.policy = self.build_policy(latent, group.width * (2 if self._any_continuous else 1))
        self.value_prefix = ValuePrefix(config) if sizes.value_prefix else None
        # Whether the compiled core can stand in for it, which it cannot for anything overridden.
        self.native = all(
            type(part) is Mlp for part in (self.dynamics, self.value, self.policy)
        ) and all(
            getattr(type(self), name) is getattr(SampledEfficientZeroModel, name)
            for name in ("advance", "predict_policy", "initial_inference", "recurrent_inference")
        )

    def build_representation(self, inputs: int, outputs: int) -> nn.Module:
        """Normalised observations -> the latent state."""
        return build_encoder(self.features, [*self._hidden, outputs])

    def build_dynamics(self, inputs: int, outputs: int) -> nn.Module:
        """Latent state and action -> the change of state, continuation and reward logits."""
        network, latent = Mlp([inputs, *self._hidden, outputs]), self.latent_size
        with torch.no_grad():
            (first, _), *_, (last, bias) = network.layers()
            # A few action entries must be heard beside the whole latent state.
            first[latent:] *= max(1.0, latent / (inputs - latent)) ** 0.5
            last[:, latent:] = 0
            bias[latent] = 3  # most steps do not end an episode
        return network

    def build_value(self, inputs: int, outputs: int) -> nn.Module:
        """Latent state -> value logits."""
        return Mlp([inputs, *self._hidden, outputs], output_scale=0)

    def build_policy(self, inputs: int, outputs: int) -> nn.Module:
        """Latent state -> the policy's parameters."""
        return Mlp([inputs, *self._hidden, outputs], output_scale=0)

    def extra_losses(self, batch: "Batch", unroll: Unroll) -> dict[str, Tensor]:
        """Your own losses, one number each. They are added to ours, and logged by their names."""
        return {}

    def value_targets(self, batch: "Batch") -> Tensor:
        """[K + 1, B] what the value network is trained towards."""
        return batch.value

    def _build_features(self, spec: EnvSpec, history: int) -> Features:
        return Features(spec, self.group, history)

    def grow_older(self, env_steps: int) -> None:
        self.env_steps += env_steps
        self.discount.fill_(self.config.discount_at(int(self.env_steps)))

    def represent(self, features: Tensor) -> Tensor:
        return functional.layer_norm(self.representation(features), (self.latent_size,))

    def advance(self, latent: Tensor, action: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The next latent state [N, L], continuation logits [N, 1] and reward logits."""
        outputs = self.dynamics(torch.cat([latent, action], 1))
        change, continuation, reward = outputs.split(self._dynamics_parts, 1)
        return functional.layer_norm(latent + change, (self.latent_size,)), continuation, reward

    def predict_policy(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Locations and stds, [N, E] each."""
        outputs = self.policy(latent)
        if not self._any_continuous:
            return outputs, torch.zeros_like(outputs)
        location, spread = outputs.chunk(2, 1)
        mean = ctree.MEAN_LIMIT * torch.tanh(location / ctree.MEAN_LIMIT)
        span = self._most_std - self._least_std + ctree.WIDENING * (mean.detach().abs() - 1).relu()
        return (
            mean if self._all_continuous else torch.where(self.continuous, mean, location),
            self._least_std + span * torch.sigmoid(spread),
        )

    def initial_inference(self, latent: Tensor) -> Prediction:
        memory = 0 if self.value_prefix is None else self.value_prefix.memory_size
        return self._predict(functional.pad(latent, (0, memory)))

    def recurrent_inference(self, state: Tensor, action: Tensor) -> Transition:
        state, memory = state[:, : self.latent_size], state[:, self.latent_size :]
        state, continuation, reward_logits = self.advance(state, action)
        if self.value_prefix is None:
            reward = self.reward_support.mean(reward_logits)
        else:
            reward, memory = self.value_prefix.step(state, memory, self.reward_support)
            state = torch.cat([state, memory], 1)
        discount = self.discount * torch.sigmoid(continuation[:, 0])
        return Transition(reward, discount, self._predict(state))

    def unroll(self, features: Tensor, actions: Tensor) -> Unroll:
        """From `features` [B, F] through `actions` [K, B, E]."""
        latents, steps = [self.represent(features)], []
        for action in actions:
            steps.append(self.advance(latents[-1], action))
            latents.append(steps[-1][0])
        latent = torch.stack(latents)
        continuation = torch.stack([step[1] for step in steps]).squeeze(2)
        if self.value_prefix is not None:
            return Unroll(latent, continuation, self.value_prefix.unroll(latent[1:]))
        return Unroll(latent, continuation, torch.stack([step[2] for step in steps]))

    def compiled(self) -> ctree.Network | None:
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
            policy=policy.packed(),
            value_bins=self.value_support.bins.tolist(),
            reward_bins=self.reward_support.bins.tolist(),
            discount=float(self.discount),
            min_std=self._least_std,
            max_std=self._most_std,
            lstm=None if prefix is None else prefix.gates.packed(),
            prefix=None if prefix is None else prefix.head.packed(),
            prefix_horizon=self.config.lstm_horizon_len,
        )

    def _predict(self, state: Tensor) -> Prediction:
        latent = state[:, : self.latent_size]
        value = self.value_support.mean(self.value(latent))
        return Prediction(state, value, torch.stack(self.predict_policy(latent), 1))
