"""From what an agent observes to the normalised vector that its network reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.blocks import in_blocks
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.mlp import Mlp

_CLIP = 10.0  # stds


@dataclass(frozen=True)
class Inputs:
    """What N agents know when they decide."""

    observation: np.ndarray  # [N, history, O], oldest first
    state: np.ndarray  # [N, S]
    seat: np.ndarray  # [N]
    # [N, M + W + 1] the recurrent state and the action at the last decision, and 1 if there was one
    memory: np.ndarray | None = None
    moment: np.ndarray | None = None  # [N] equal for agents that decide together
    privileged: np.ndarray | None = None  # [N, P] what an agent that acts alone cannot see

    def __getitem__(self, rows: np.ndarray | slice) -> "Inputs":
        return Inputs(**{name: part[rows] for name, part in vars(self).items() if part is not None})


def privileged_inputs(
    spec: EnvSpec, everyone: np.ndarray, state: np.ndarray, seat: np.ndarray
) -> np.ndarray:
    """[N, P] the state if only training sees it; else the team's part of `everyone` [N, A, O]."""
    if spec.state_is_privileged:
        return state
    return (everyone * (spec.side[seat, None] == spec.side)[..., None]).reshape(len(seat), -1)


class Normaliser(nn.Module):
    """Running means and variances, [groups, size], in double precision."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, least_scale: np.ndarray, mutes_constants: bool = True) -> None:
        super().__init__()
        self._least_scale, self._mutes = least_scale, mutes_constants
        self.kinds: np.ndarray | None = None  # [size] entries of one kind share their moments
        self.register_buffer("count", torch.zeros(len(least_scale), dtype=torch.float64))
        for name in ("mean", "variance"):
            self.register_buffer(name, torch.zeros(least_scale.shape, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(least_scale.shape))
        self.register_buffer("scale", torch.ones(least_scale.shape))

    def update(self, group: int, values: np.ndarray) -> None:
        if len(values) == 0:
            return
        count = float(self.count[group]) + len(values)
        share = len(values) / count
        mean, variance = (moment[group].cpu().numpy() for moment in (self.mean, self.variance))
        centre, spread = values.mean(0, dtype=float), values.var(0, dtype=float)
        if (kinds := self.kinds) is not None:
            counts = np.bincount(kinds)
            pooled = (np.bincount(kinds, centre) / counts)[kinds]
            spread = (np.bincount(kinds, spread + (centre - pooled) ** 2) / counts)[kinds]
            centre = pooled
        step = centre - mean
        variance = (1 - share) * (variance + share * step**2) + share * spread
        mean = mean + share * step
        # The last bound keeps the rounding of a constant from being read as a signal.
        std = np.maximum(np.maximum(variance**0.5, self._least_scale[group]), 1e-6 * abs(mean))
        self.count[group] = count
        self.mean[group] = self.shift[group] = torch.from_numpy(mean)
        self.variance[group] = torch.from_numpy(variance)
        # A reading that has never moved has taught nothing, and has no scale to judge a move by.
        muted = self._mutes & (self._least_scale[group] < 1e-6) & (std**2 > 1.01 * variance)
        self.scale[group] = torch.from_numpy(np.where(muted, 0, 1 / std))

    def forward(self, values: np.ndarray, groups: Tensor | None = None) -> Tensor:
        """`values` [N, history, size] with each row's group [N]; by default the only group."""
        shift, scale = self.shift, self.scale
        if groups is not None and len(shift) > 1:
            shift, scale = shift.index_select(0, groups), scale.index_select(0, groups)
        centred = torch.as_tensor(values).to(shift.device) - shift[:, None]
        return centred.mul_(scale[:, None]).clamp_(-_CLIP, _CLIP)


class Features(nn.Module):
    """Each image with its history as channels, then the history of everything else."""

    members: Tensor
    privileged: Normaliser | None
    privileged_size = 0

    def __init__(self, spec: EnvSpec, group: AgentGroup, history: int) -> None:
        super().__init__()
        self.group, self.privileged = group, None
        self.register_buffer("members", torch.from_numpy(group.member_index.clip(0)), False)
        self.images = [(history * channels, *sides) for channels, *sides in group.images]
        self.observed = max(spec.observations[seat].size for seat in group.members)
        self._parts = [math.prod(shape) for shape in group.images]
        self._parts.append(self.observed - sum(self._parts))
        self.size = history * self.observed
        least_scale = np.ones((len(group.members), self.observed))
        for row, seat in zip(least_scale, group.members, strict=True):
            row[: spec.observations[seat].size] = spec.observations[seat].least_scale()
        self.observation = Normaliser(least_scale)

    def update(self, observation: np.ndarray, state: np.ndarray, seen: np.ndarray) -> None:
        """Learns from `observation` [R, A, O] where `seen` [R, A], and from `state` [R, S]."""
        for index, seat in enumerate(self.group.members):
            self.observation.update(index, observation[seen[:, seat], seat, : self.observed])

    def forward(self, inputs: Inputs) -> Tensor:
        """[N, size]"""
        normalised = self.normalised(inputs)
        if not self.images:
            return normalised.flatten(1)
        return torch.cat([part.flatten(1) for part in normalised.split(self._parts, 2)], 1)

    def normalised(self, inputs: Inputs) -> Tensor:
        """[N, history, observed]"""
        return self.observation(inputs.observation[..., : self.observed], self._member(inputs))

    def _member(self, inputs: Inputs) -> Tensor:
        return self.members.index_select(0, torch.as_tensor(inputs.seat).to(self.members.device))


class TeamFeatures(Features):
    """Adds a one-hot id where a network is shared, the global state where it is observed, and
    last any privileged inputs, with a 1 that says that they are given."""

    ids: Tensor

    def __init__(
        self, spec: EnvSpec, group: AgentGroup, history: int, sees_team: bool = False
    ) -> None:
        super().__init__(spec, group, history)
        self._spec, privileged = spec, sees_team * spec.agent_count * spec.observation_size
        privileged = spec.state_size if spec.state_is_privileged else privileged
        state_size, members = spec.observed_state_size, len(group.members)
        self.state = Normaliser(np.full((1, state_size), 1e-8)) if state_size else None
        self.privileged = Normaliser(np.full((1, privileged), 1e-8)) if privileged else None
        self.register_buffer("ids", torch.eye(members)[:, : members * (members > 1)], False)
        self.privileged_size = privileged + bool(privileged)
        self.size += state_size + self.ids.shape[1] + self.privileged_size

    def update(self, observation: np.ndarray, state: np.ndarray, seen: np.ndarray) -> None:
        super().update(observation, state, seen)
        if self.state is not None:
            self.state.update(0, state[seen[:, self.group.members].any(1)])
        row, seat = np.nonzero(seen & (self.group.member_index >= 0))
        if self.privileged is not None and len(row) and state.shape[1] == self._spec.state_size:
            self.privileged.update(
                0, privileged_inputs(self._spec, observation[row], state[row], seat)
            )

    def forward(self, inputs: Inputs) -> Tensor:
        parts = [super().forward(inputs), self.ids.index_select(0, self._member(inputs))]
        if self.state is not None:
            parts.append(self.state(inputs.state[:, None]).flatten(1))
        if self.privileged is not None and inputs.privileged is not None:
            given = self.privileged(inputs.privileged[:, None]).flatten(1)
            parts.append(functional.pad(given, (0, 1), value=1))
        elif self.privileged is not None:
            parts[-1] = functional.pad(parts[-1], (0, self.privileged_size))
        return torch.cat(parts, 1)


def build_encoder(
    features: Features, sizes: Sequence[int], output_scale: float = 1, extra: int = 0
) -> nn.Module:
    """An MLP through `sizes` over the features and `extra` more, with convolutions for images."""
    if features.images:
        return _ImageEncoder(features.images, features.size + extra, sizes, output_scale)
    return Mlp([features.size + extra, *sizes], output_scale)


class _ImageEncoder(nn.Module):
    def __init__(
        self,
        images: Sequence[Sequence[int]],
        inputs: int,
        sizes: Sequence[int],
        output_scale: float,
    ) -> None:
        super().__init__()
        self._shapes = images
        self._parts = [math.prod(shape) for shape in self._shapes]
        self._parts.append(inputs - sum(self._parts))
        self.convolutions = nn.ModuleList()
        size = self._parts[-1]
        for channels, height, width in self._shapes:
            layers: list[nn.Module] = []
            while max(height, width) > 6:
                wider = 32 if layers else 16
                layers += [nn.Conv2d(channels, wider, 3, stride=2, padding=1), nn.SiLU()]
                channels, height, width = wider, (height + 1) // 2, (width + 1) // 2
            self.convolutions.append(nn.Sequential(*layers, nn.Flatten()))
            size += channels * height * width
        self.mlp = Mlp([size, *sizes], output_scale)

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(in_blocks(self._convolved, x))

    def _convolved(self, x: Tensor) -> Tensor:
        *images, rest = x.split(self._parts, 1)
        seen = zip(self.convolutions, images, self._shapes, strict=True)
        encoded = [layers(image.reshape(-1, *shape)) for layers, image, shape in seen]
        return torch.cat([*encoded, rest], 1)
