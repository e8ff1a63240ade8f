"""AdamW, and SOAP (Vyas et al. 2024): AdamW in the eigenbasis of each weight matrix's gradients.

SOAP fits networks of our size in far fewer updates. This is its one-sided form, which rotates the
rows alone, and a linear layer is read with its inputs as rows. That costs half as much, and learns
as well. It is written here, not imported, because it must see the layers inside an Mlp's flat
parameter, in few torch calls.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lzero_ma.config.policy import PolicyConfig
from lzero_ma.nn.fused import add_product
from lzero_ma.nn.mlp import Mlp

_MOMENTUM = 0.9
_WIDEST_BASIS = 600  # more rows keep their own axes: the eigenvectors would cost too much
_COVARIANCE_EVERY, _COVARIANCE_DECAY = 3, 0.97
_BASIS_EVERY, _FIRST_BASIS = 50, 9
_WARM_UP = 20  # updates


class _Place(NamedTuple):
    owner: nn.Parameter
    start: int
    shape: tuple[int, int]
    transposed: bool = False  # stored column by column


class _Matrix:
    """A part of one parameter. Its rotated gradient and moments are views of the optimiser's."""

    def __init__(self, place: _Place, buffers: Tensor, rotate: bool) -> None:
        self.rotated, self.mean, self.square = (buffer.view(place.shape) for buffer in buffers)
        self._place, self.owner = place, (owner := place.owner)
        self.weights = self.view_of(owner.detach())
        self.rotates = rotate and min(self.weights.shape) > 1 and len(self.weights) <= _WIDEST_BASIS
        size = len(self.weights) * self.rotates
        self.covariance = torch.zeros(size, size, device=owner.device)
        self.basis = torch.eye(size, device=owner.device)

    def view_of(self, tensor: Tensor) -> Tensor:
        _, start, shape, transposed = self._place
        steps = (1, shape[0]) if transposed else (shape[1], 1)
        return tensor.as_strided(shape, steps, tensor.storage_offset() + start)

    def take_gradient(self, measure: bool, renew: bool) -> None:
        if self.owner.grad is None:
            self.rotated.zero_()
            return
        gradient = self.view_of(self.owner.grad.contiguous())
        if not self.rotates:
            self.rotated.copy_(gradient)
            return
        if measure:
            add_product(self.covariance, gradient, gradient.T, _COVARIANCE_DECAY)
        if renew:
            self._renew_basis()
        add_product(self.rotated, self.basis.T, gradient)

    def descend(self, rate: float, kept: float) -> None:
        """By the direction that now stands in `rotated`."""
        if self.rotates and self._place.transposed:
            add_product(self.weights.T, self.rotated.T, self.basis.T, kept, -rate)
        elif self.rotates:
            add_product(self.weights, self.basis, self.rotated, kept, -rate)
        else:
            self.weights.mul_(kept).add_(self.rotated, alpha=-rate)

    def _renew_basis(self) -> None:
        """Finds today's eigenvectors, and carries the moments over to them."""
        covariance = self.covariance.cpu().double().nan_to_num(0, 0, 0)
        basis = torch.linalg.eigh(covariance / (covariance.trace() + 1e-300))[1].to(self.basis)
        rotation = basis.T @ self.basis
        self.basis.copy_(basis)
        self.mean.copy_(rotation @ self.mean)
        self.square.copy_(rotation.square() @ self.square)


class Optimiser:
    """Reads its settings from the options at every round, so that they can change in a run."""

    def __init__(
        self,
        modules: Iterable[nn.Module],
        config: PolicyConfig,
        epsilon: float = 1e-8,
        lr_scales: Mapping[nn.Module, float] | None = None,
    ) -> None:
        scales = (lr_scales or {}).items()
        self._scales = {one: scale for module, scale in scales for one in module.parameters()}
        places = list(_matrices(nn.ModuleList(modules)))
        self._parameters = list(dict.fromkeys(place.owner for place in places))
        sizes = [math.prod(place.shape) for place in places]
        self._buffers = torch.zeros(3, sum(sizes), device=self._parameters[0].device)
        soap = config.optim_type == "SOAP"
        self._matrices = [
            _Matrix(place, buffers, soap)
            for place, buffers in zip(places, self._buffers.split(sizes, 1), strict=True)
        ]
        self._epsilon, self._square_decay = epsilon, 0.99 if soap else 0.999
        self._warm_up = _WARM_UP if soap else 1
        self._steps = 0
        self.configure(config, 0)

    def configure(self, config: PolicyConfig, env_step: int) -> float:
        """Returns the learning rate."""
        self._config, self._rate = config, config.learning_rate
        if config.lr_decay_env_steps:
            progress = min(1.0, env_step / config.lr_decay_env_steps)
            self._rate *= 0.55 + 0.45 * math.cos(math.pi * progress)
        else:  # by no budget, so that a run can be extended
            self._rate *= max(0.1, 1 / (1 + env_step / config.LR_HALVING_ENV_STEPS))
        return self._rate

    def step(self, losses: Sequence[Tensor]) -> Tensor:
        """Descends the sum of `losses`; returns the gradient's norm before clipping."""
        for parameter in self._parameters:
            parameter.grad = None
        torch.autograd.backward(list(losses))
        return self.apply_gradients()

    @torch.no_grad()
    def apply_gradients(self) -> Tensor:
        self._steps = steps = self._steps + 1
        measure, renew = steps % _COVARIANCE_EVERY == 0, steps % _BASIS_EVERY == _FIRST_BASIS
        for matrix in self._matrices:
            matrix.take_gradient(measure, renew)
        gradient, mean, square = self._buffers
        norm = torch.linalg.vector_norm(gradient)  # which no rotation changes
        gradient *= (self._config.grad_clip_value / (norm + 1e-6)).clamp(max=1)
        mean.lerp_(gradient, 1 - _MOMENTUM)
        square.lerp_(gradient.square_(), 1 - self._square_decay)
        correction = math.sqrt(1 - self._square_decay**steps)
        torch.div(mean, square.sqrt().add_(self._epsilon * correction), out=gradient)
        usual = self._rate * min(1, steps / self._warm_up)
        for matrix in self._matrices:
            rate = usual * self._scales.get(matrix.owner, 1)
            matrix.descend(
                rate * correction / (1 - _MOMENTUM**steps), 1 - rate * self._config.weight_decay
            )
        return norm

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps, "arrays": [t.cpu().numpy().copy() for t in self._state()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]
        for tensor, array in zip(self._state(), state["arrays"], strict=True):
            tensor.copy_(torch.tensor(array))

    def _state(self) -> list[Tensor]:
        rotating = [matrix for matrix in self._matrices if matrix.rotates]
        return [self._buffers[1:], *(t for one in rotating for t in (one.covariance, one.basis))]


def _matrices(module: nn.Module) -> Iterator[_Place]:
    """An Mlp's layer has its biases as its last row."""
    linear = {part.weight for part in module.modules() if isinstance(part, nn.Linear)}
    layers = {part.flat: part.sizes for part in module.modules() if isinstance(part, Mlp)}
    for parameter in module.parameters():
        if not (parameter.requires_grad and parameter.numel()):
            continue
        parameter.data = parameter.data.contiguous()
        if parameter in layers:
            start = 0
            for inputs, outputs in pairwise(layers[parameter]):
                yield _Place(parameter, start, (inputs + 1, outputs))
                start += (inputs + 1) * outputs
        elif parameter in linear:
            yield _Place(parameter, 0, (parameter.shape[1], len(parameter)), transposed=True)
        else:
            rows = len(parameter) if parameter.ndim > 1 else 1
            yield _Place(parameter, 0, (rows, parameter.numel() // rows))
