"""From what an agent observes to the normalised vector that its network reads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.mlp import Mlp

_CLIP = 10.0  # stds


@dataclass(frozen=True)
class Inputs:
    """What N agents know when they decide."""

    observation: np.ndarray  # [N, history, O], oldest first
    state: np.ndarray  # [N, S]
    seat: np.ndarray  # [N]

    def __getitem__(self, rows: np.ndarray | slice) -> "Inputs":
        return Inputs(self.observation[rows], self.state[rows], self.seat[rows])


class Normaliser(nn.Module):
    """Running means and variances, [groups, size], in double precision."""

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    scale: Tensor

    def __init__(self, least_scale: np.ndarray) -> None:
        super().__init__()
        self._least_scale = least_scale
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
        step = values.mean(0, dtype=float) - mean
        variance = (1 - share) * (variance + share * step**2) + share * values.var(0, dtype=float)
        mean = mean + share * step
        # The last bound keeps the rounding of a constant from being read as a signal.
        std = np.maximum(np.maximum(variance**0.5, self._least_scale[group]), 1e-6 * abs(mean))
        self.count[group] = count
        self.mean[group] = self.shift[group] = torch.from_numpy(mean)
        self.variance[group] = torch.from_numpy(variance)
        self.scale[group] = torch.from_numpy(1 / std)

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

    def __init__(self, spec: EnvSpec, group: AgentGroup, history: int) -> None:
        super().__init__()
        self.group = group
        self.register_buffer("members", torch.from_numpy(group.member_index.clip(0)), False)
        self.images = [(history * channels, *sides) for channels, *sides in group.images]
        self._observed = max(spec.observations[seat].size for seat in group.members)
        self._parts = [math.prod(shape) for shape in group.images]
        self._parts.append(self._observed - sum(self._parts))
        self.size = history * self._observed
        least_scale = np.ones((len(group.members), self._observed))
        for row, seat in zip(least_scale, group.members, strict=True):
            row[: spec.observations[seat].size] = spec.observations[seat].least_scale()
        self.observation = Normaliser(least_scale)

    def update(self, observation: np.ndarray, state: np.ndarray, seen: np.ndarray) -> None:
        """Learns from `observation` [R, A, O] where `seen` [R, A], and from `state` [R, S]."""
        for index, seat in enumerate(self.group.members):
            self.observation.update(index, observation[seen[:, seat], seat, : self._observed])

    def forward(self, inputs: Inputs) -> Tensor:
        """[N, size]"""
        observed = inputs.observation[..., : self._observed]
        normalised = self.observation(observed, self._member(inputs))
        if not self.images:
            return normalised.flatten(1)
        return torch.cat([part.flatten(1) for part in normalised.split(self._parts, 2)], 1)

    def _member(self, inputs: Inputs) -> Tensor:
        return self.members.index_select(0, torch.as_tensor(inputs.seat).to(self.members.device))


class TeamFeatures(Features):
    """Adds the global state, where it is observed, and a one-hot id, where a network is shared."""

    ids: Tensor

    def __init__(self, spec: EnvSpec, group: AgentGroup, history: int) -> None:
        super().__init__(spec, group, history)
        state_size, members = spec.state_size, len(group.members)
        self.state = Normaliser(np.full((1, state_size), 1e-8)) if state_size else None
        self.register_buffer("ids", torch.eye(members)[:, : members * (members > 1)], False)
        self.size += state_size + self.ids.shape[1]

    def update(self, observation: np.ndarray, state: np.ndarray, seen: np.ndarray) -> None:
        super().update(observation, state, seen)
        if self.state is not None:
            self.state.update(0, state[seen[:, self.group.members].any(1)])

    def forward(self, inputs: Inputs) -> Tensor:
        parts = [super().forward(inputs), self.ids.index_select(0, self._member(inputs))]
        if self.state is not None:
            parts.append(self.state(inputs.state[:, None]).flatten(1))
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
        *images, rest = x.split(self._parts, 1)
        seen = zip(self.convolutions, images, self._shapes, strict=True)
        encoded = [layers(image.reshape(-1, *shape)) for layers, image, shape in seen]
        return self.mlp(torch.cat([*encoded, rest], 1))
