"""The acting policy of IPPO and MAPPO."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.algorithms.base import ActionScore, Policy
from lzero_ma.algorithms.player import ActMode, Decision, View
from lzero_ma.algorithms.ppo.config import Config
from lzero_ma.algorithms.ppo.model import ActorCritic
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.nn.factors import IMPOSSIBLE, Factors, likeliest
from lzero_ma.nn.features import Inputs
from lzero_ma.nn.groups import group_seats
from lzero_ma.replay.views import encode_actions
from lzero_ma.seeding import uniforms


class PpoInputs(NamedTuple):
    """A view as one group's networks read it."""

    features: Tensor  # [N, F]
    team: Tensor  # [N, A * O] or [N, 0]
    memory: Tensor  # [N, 2 * LSTM size]
    first: Tensor  # [N]
    legal: Tensor  # [N, E] for continuous actions, the entries that are not padding
    member: Tensor  # [N]


class PpoPolicy(Policy):
    """Its memory is the earlier observations, then the LSTM's hidden and cell state."""

    def __init__(self, spec: EnvSpec, config: Config) -> None:
        super().__init__(spec, config)
        self.groups = group_seats(spec, config.share_parameters, predict_teammates=False)
        self.models = [ActorCritic(spec, group, config) for group in self.groups]
        self.factors = [Factors(group.slots) for group in self.groups]
        self.networks = nn.ModuleList([*self.models, *self.factors])
        self._history_size = (self.history - 1) * spec.observation_size
        self.memory_size = self._history_size + 2 * self.models[0].lstm_size
        self.central_critic = any(model.team is not None for model in self.models)

    def extra_shapes(self) -> dict[str, tuple[int, ...]]:
        memories = dict.fromkeys(("memory_before", "memory_after"), (self.memory_size,))
        return {"sample": (self.spec.slot_width,), "log_prob": (), "value": (), **memories}

    @torch.no_grad()
    def act(self, view: View, mode: ActMode) -> Decision:
        count, temperature = len(view.seat), 1.0 if mode.explore else self.temperature(mode)
        action = np.zeros((count, self.spec.action_dimensions), np.float32)
        extras = {
            name: np.zeros((count, *shape), np.float32)
            for name, shape in self.extra_shapes().items()
        }
        memory = extras["memory_after"]
        extras["memory_before"] = view.memory[:, : self.memory_size]
        memory[:, : self._history_size] = view.with_history(self.history)[1]
        for group, rows in self.rows_by_group(view.seat):
            model, inputs = self.models[group], self.inputs(group, view[rows])
            outputs, remembered, kept = model.act(
                inputs.features, inputs.memory, inputs.first[None]
            )
            memory[rows, self._history_size :] = kept.cpu().numpy()
            sample, compact = self._sample(group, outputs, inputs, view.seed[rows], temperature)
            action[rows, : model.slot.dimensions] = compact
            if mode.explore:
                extras["sample"][rows, : model.slot.width] = sample
                chosen = torch.from_numpy(sample).to(outputs.device)
                log_prob, _ = self.log_prob(group, outputs, inputs, chosen)
                extras["log_prob"][rows] = log_prob.cpu().numpy()
                value = model.normalised_value(inputs.features, inputs.team, remembered)
                extras["value"][rows] = model.to_reward_units(value).cpu().numpy()
        return Decision(action, memory, extras)

    @torch.no_grad()
    def value(self, view: View) -> np.ndarray:
        if self.central_critic and view.everyone is None:
            raise InputError("MAPPO's critic is central: give value() every agent's observation")
        values = np.zeros(len(view.seat), np.float32)
        for group, rows in self.rows_by_group(view.seat):
            model, inputs = self.models[group], self.inputs(group, view[rows])
            _, remembered, _ = model.act(inputs.features, inputs.memory, inputs.first[None])
            value = model.normalised_value(inputs.features, inputs.team, remembered)
            values[rows] = model.to_reward_units(value).cpu().numpy()
        return values

    def score_actions(self, group: int, view: View, action: np.ndarray) -> ActionScore:
        model, inputs = self.models[group], self.inputs(group, view)
        outputs, _, kept = model.act(inputs.features, inputs.memory, inputs.first[None])
        encoded = torch.from_numpy(encode_actions(model.group, view.seat, action[:, None]))
        log_prob, _ = self.log_prob(group, outputs, inputs, encoded.to(outputs.device))
        with torch.no_grad():
            _, own = self._sample(group, outputs.detach(), inputs, view.seed, temperature=0)
        memories = [view.with_history(self.history)[1], kept.detach().cpu().numpy()]
        return ActionScore(-log_prob, own, np.concatenate(memories, 1))

    def bare_action(
        self, group: int, inputs: Inputs, memory: Tensor, legal: Tensor
    ) -> tuple[Tensor, Tensor]:
        model = self.models[group]
        goes_on = torch.zeros(1, 1, dtype=torch.bool)
        outputs, _, memory = model.act(model.features(inputs), memory, goes_on)
        slot = model.slot
        return likeliest(slot, outputs, legal) if slot.factors else outputs.clamp(-1, 1), memory

    def inputs(self, group: int, view: View) -> PpoInputs:
        model = self.models[group]
        features = model.features(view.with_history(self.history)[0])
        arrays = (
            view.memory[:, self._history_size : self.memory_size],
            view.first,
            view.legal[:, : model.slot.width],
            model.group.member_index[view.seat],
        )
        tensors = (torch.from_numpy(array).to(features.device) for array in arrays)
        return PpoInputs(features, model.team_features(view.everyone, view.seat), *tensors)

    def log_prob(
        self, group: int, outputs: Tensor, inputs: PpoInputs, sample: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Of `sample` [N, E], which is one-hot or unclipped; and the policy's entropy. [N] each."""
        model = self.models[group]
        if model.slot.factors:
            log = self.factors[group].log_softmax(outputs.masked_fill(~inputs.legal, IMPOSSIBLE))
            return (log * sample).sum(1), -(log.exp() * log).sum(1)
        log_std = model.log_std.index_select(0, inputs.member) + 0.5 * math.log(2 * math.pi)
        squared = math.pi * ((sample - outputs) * torch.exp(-log_std)).square()
        return -((squared + log_std) * inputs.legal).sum(1), ((0.5 + log_std) * inputs.legal).sum(1)

    def _sample(
        self, group: int, outputs: Tensor, inputs: PpoInputs, seed: np.ndarray, temperature: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action as `log_prob` takes it, and its compact form."""
        model, slot = self.models[group], self.models[group].slot
        draws, location = uniforms(seed, slot.width), outputs.cpu().numpy()
        if not slot.factors:
            normal = torch.special.ndtri(torch.from_numpy(draws)).numpy()
            std = model.log_std[inputs.member].exp().cpu().numpy()
            sample = (location + temperature * std * normal).astype(np.float32)
            return sample, np.clip(sample, -1, 1)
        perturbed = location - temperature * np.log(-np.log(draws))
        scores = np.split(
            np.where(inputs.legal.cpu().numpy(), perturbed, -np.inf), slot.offsets[1:], 1
        )
        categories = np.stack([score.argmax(1) for score in scores], 1)
        sample = np.zeros(location.shape, np.float32)
        np.put_along_axis(sample, slot.offsets + categories, 1, axis=1)
        return sample, categories
