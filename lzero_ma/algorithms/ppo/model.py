"""The networks of IPPO and MAPPO."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.algorithms.ppo.config import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.features import Normaliser, TeamFeatures, build_encoder
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.mlp import Mlp, lstm_step


class ActorCritic(nn.Module):
    """MAPPO's critic also reads the team-mates' observations. Any LSTM feeds actor and critic."""

    def __init__(self, spec: EnvSpec, group: AgentGroup, config: Config) -> None:
        super().__init__()
        self.group, (self.slot,) = group, group.slots
        width, history = config.model.hidden_size, config.model.frame_stack_num
        hidden = [width] * config.model.hidden_layers
        self.features = TeamFeatures(spec, group, history)
        self.lstm_size = width if config.ppo.lstm else 0

        # [A, seats] each member's team-mates, as a mask, so that every member's input lines up.
        self._mates = np.zeros((spec.agent_count, spec.agent_count, 1), np.float32)
        for seat in group.members if config.type == "mappo" and spec.api != "turns" else ():
            self._mates[seat, [mate for mate in spec.team_of(seat) if mate != seat]] = 1
        self.team: Normaliser | None = None
        team_size = spec.agent_count * spec.observation_size if self._mates.any() else 0
        if team_size:
            least_scale = np.ones((spec.agent_count, spec.observation_size))
            for row, codec in zip(least_scale, spec.observations, strict=True):
                row[: codec.size] = codec.least_scale()
            self.team = Normaliser(least_scale.reshape(1, -1))

        if self.lstm_size:
            self.actor = build_encoder(self.features, hidden)
            self.gates = Mlp([2 * width, 4 * width])
            self.head = Mlp([2 * width, group.width], output_scale=0.01)
        else:
            self.actor = build_encoder(self.features, [*hidden, group.width], output_scale=0.01)
        self.critic = build_encoder(self.features, [*hidden, 1], extra=team_size + self.lstm_size)
        if not self.slot.factors:
            initial = math.log(0.5)
            self.log_std = nn.Parameter(torch.full((len(group.members), group.width), initial))
        self.returns = Normaliser(np.full((1, 1), 1e-8), mutes_constants=False)

    def team_features(self, everyone: np.ndarray | None, seat: np.ndarray) -> Tensor:
        """From every seat's observation [N, A, O]; [N, 0] for a critic that reads none."""
        device = self.returns.shift.device
        if self.team is None or everyone is None:
            return torch.zeros(len(seat), 0, device=device)
        normalised = self.team(everyone.reshape(len(seat), 1, -1)).view(everyone.shape)
        return (normalised * torch.from_numpy(self._mates[seat]).to(device)).flatten(1)

    def act(self, features: Tensor, memory: Tensor, first: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Means or logits [T * N, E], the LSTM's outputs [T * N, size], and its last memory.

        `features` is [T * N, F], `memory` [N, 2 * size]; `first` [T, N] clears it.
        """
        encoded = self.actor(features)
        if not self.lstm_size:
            return encoded, features[:, :0], memory
        encoded = functional.silu(functional.layer_norm(encoded, (self.lstm_size,)))
        hidden, cell = memory.chunk(2, 1)
        outputs = []
        for x, kept in zip(
            encoded.view(len(first), -1, self.lstm_size), ~first[..., None], strict=True
        ):
            hidden, cell = lstm_step(self.gates, x, hidden * kept, cell * kept)
            outputs.append(hidden)
        remembered = torch.cat(outputs)
        return (
            self.head(torch.cat([encoded, remembered], 1)),
            remembered,
            torch.cat([hidden, cell], 1),
        )

    def normalised_value(self, features: Tensor, team: Tensor, remembered: Tensor) -> Tensor:
        return self.critic(torch.cat([features, team, remembered], 1))[:, 0]

    def to_reward_units(self, value: Tensor) -> Tensor:
        return value / self.returns.scale[0] + self.returns.shift[0]
