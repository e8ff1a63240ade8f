"""The acting policy of IPPO and MAPPO."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.buffer.game_buffer import encode_actions
from lzero_ma.config.policy import PolicyConfig
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.model.actor_critic import ActorCritic
from lzero_ma.model.kinds import group_seats
from lzero_ma.policy.base import Judgement, Policy
from lzero_ma.policy.factors import IMPOSSIBLE, Factors
from lzero_ma.policy.player import Decision, Manner, View
from lzero_ma.seeding import uniforms


class Given(NamedTuple):
    """A view as one kind's networks read it."""

    features: Tensor  # [N, F]
    team: Tensor  # [N, A * O] or [N, 0]
    memory: Tensor  # [N, 2 * LSTM size]
    first: Tensor  # [N]
    legal: Tensor  # [N, E] for continuous actions, the entries that are not padding
    member: Tensor  # [N]


class PpoPolicy(Policy):
    """Its memory is the earlier observations, then the LSTM's hidden and cell state."""

    def __init__(self, spec: EnvSpec, config: PolicyConfig) -> None:
        super().__init__(spec, config)
        self.kinds = group_seats(spec, config.share_parameters, predict_teammates=False)
        self.models = [ActorCritic(spec, kind, config) for kind in self.kinds]
        self.factors = [Factors(kind.slots) for kind in self.kinds]
        self.networks = nn.ModuleList([*self.models, *self.factors])
        self._history_size = (self.history - 1) * spec.observation_size
        self.memory_size = self._history_size + 2 * self.models[0].lstm_size
        self.central_critic = any(model.team is not None for model in self.models)

    def note_shapes(self) -> dict[str, tuple[int, ...]]:
        memories = dict.fromkeys(("memory_before", "memory_after"), (self.memory_size,))
        return {"sample": (self.spec.slot_width,), "log_probability": (), "value": (), **memories}

    @torch.no_grad()
    def act(self, view: View, manner: Manner) -> Decision:
        count, temperature = len(view.seat), 1.0 if manner.explore else self.temperature(manner)
        action = np.zeros((count, self.spec.action_dimensions), np.float32)
        notes = {
            name: np.zeros((count, *shape), np.float32)
            for name, shape in self.note_shapes().items()
        }
        memory = notes["memory_after"]
        notes["memory_before"] = view.memory[:, : self.memory_size]
        memory[:, : self._history_size] = view.with_history(self.history)[1]
        for kind, rows in self.rows_by_kind(view.seat):
            model, given = self.models[kind], self.given(kind, view[rows])
            outputs, remembered, kept = model.act(given.features, given.memory, given.first[None])
            memory[rows, self._history_size :] = kept.cpu().numpy()
            sample, compact = self._sample(kind, outputs, given, view.seed[rows], temperature)
            action[rows, : model.slot.dimensions] = compact
            if manner.explore:
                notes["sample"][rows, : model.slot.width] = sample
                chosen = torch.from_numpy(sample).to(outputs.device)
                log_probability, _ = self.log_probability(kind, outputs, given, chosen)
                notes["log_probability"][rows] = log_probability.cpu().numpy()
                value = model.normalised_value(given.features, given.team, remembered)
                notes["value"][rows] = model.to_reward_units(value).cpu().numpy()
        return Decision(action, memory, notes)

    @torch.no_grad()
    def value(self, view: View) -> np.ndarray:
        if self.central_critic and view.everyone is None:
            raise InputError("MAPPO's critic is central: give value() every agent's observation")
        values = np.zeros(len(view.seat), np.float32)
        for kind, rows in self.rows_by_kind(view.seat):
            model, given = self.models[kind], self.given(kind, view[rows])
            _, remembered, _ = model.act(given.features, given.memory, given.first[None])
            value = model.normalised_value(given.features, given.team, remembered)
            values[rows] = model.to_reward_units(value).cpu().numpy()
        return values

    def judge(self, kind: int, view: View, action: np.ndarray) -> Judgement:
        model, given = self.models[kind], self.given(kind, view)
        outputs, _, kept = model.act(given.features, given.memory, given.first[None])
        encoded = torch.from_numpy(encode_actions(model.kind, view.seat, action[:, None]))
        log_probability, _ = self.log_probability(kind, outputs, given, encoded.to(outputs.device))
        with torch.no_grad():
            _, likeliest = self._sample(kind, outputs.detach(), given, view.seed, temperature=0)
        memories = [view.with_history(self.history)[1], kept.detach().cpu().numpy()]
        return Judgement(-log_probability, likeliest, np.concatenate(memories, 1))

    def given(self, kind: int, view: View) -> Given:
        model = self.models[kind]
        features = model.features(view.with_history(self.history)[0])
        arrays = (
            view.memory[:, self._history_size : self.memory_size],
            view.first,
            view.legal[:, : model.slot.width],
            model.kind.member_index[view.seat],
        )
        tensors = (torch.from_numpy(array).to(features.device) for array in arrays)
        return Given(features, model.team_features(view.everyone, view.seat), *tensors)

    def log_probability(
        self, kind: int, outputs: Tensor, given: Given, sample: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Of `sample` [N, E], which is one-hot or unclipped; and the policy's entropy. [N] each."""
        model = self.models[kind]
        if model.slot.factors:
            log = self.factors[kind].log_softmax(outputs.masked_fill(~given.legal, IMPOSSIBLE))
            return (log * sample).sum(1), -(log.exp() * log).sum(1)
        log_std = model.log_std.index_select(0, given.member) + 0.5 * math.log(2 * math.pi)
        squared = math.pi * ((sample - outputs) * torch.exp(-log_std)).square()
        return -((squared + log_std) * given.legal).sum(1), ((0.5 + log_std) * given.legal).sum(1)

    def _sample(
        self, kind: int, outputs: Tensor, given: Given, seed: np.ndarray, temperature: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The action as `log_probability` takes it, and its compact form."""
        model, slot = self.models[kind], self.models[kind].slot
        draws, location = uniforms(seed, slot.width), outputs.cpu().numpy()
        if not slot.factors:
            normal = torch.special.ndtri(torch.from_numpy(draws)).numpy()
            deviation = model.log_std[given.member].exp().cpu().numpy()
            sample = (location + temperature * deviation * normal).astype(np.float32)
            return sample, np.clip(sample, -1, 1)
        perturbed = location - temperature * np.log(-np.log(draws))
        scores = np.split(
            np.where(given.legal.cpu().numpy(), perturbed, -np.inf), slot.offsets[1:], 1
        )
        categories = np.stack([score.argmax(1) for score in scores], 1)
        sample = np.zeros(location.shape, np.float32)
        np.put_along_axis(sample, slot.offsets + categories, 1, axis=1)
        return sample, categories
