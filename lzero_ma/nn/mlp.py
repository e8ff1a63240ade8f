"""The perceptron that every built-in network is made of."""

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma import ctree
from lzero_ma.nn.fused import is_native


class Mlp(nn.Module):
    """Linear, layer norm and SiLU in every layer but the last, which is linear.

    On a CPU, the compiled kernels run both passes: at these sizes torch spends more time between
    operations than in them. One flat parameter holds each layer's weights [in, out], then biases.
    """

    def __init__(self, sizes: Sequence[int], output_scale: float = 1.0) -> None:
        super().__init__()
        self.sizes = tuple(sizes)
        self.kernel = ctree.Mlp(self.sizes)
        count = sum((inputs + 1) * outputs for inputs, outputs in itertools.pairwise(sizes))
        self.flat = nn.Parameter(torch.empty(count))
        with torch.no_grad():
            for weight, bias in self.layers():
                for values in (weight, bias):
                    values.uniform_(-(len(weight) ** -0.5), len(weight) ** -0.5)
            weight.mul_(output_scale)
            bias.zero_()

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        """Views of each layer's weights and biases."""
        shapes = list(itertools.pairwise(self.sizes))
        parts = self.flat.split([size for i, o in shapes for size in (i * o, o)])
        return [(parts[2 * n].view(shape), parts[2 * n + 1]) for n, shape in enumerate(shapes)]

    def forward(self, x: Tensor) -> Tensor:
        """[N, in] -> [N, out]"""
        if not is_native(x):
            return self.forward_in_torch(x)
        if torch.is_grad_enabled():
            return _CompiledMlp.apply(self.flat, x, self.kernel)
        return torch.from_numpy(self.kernel.forward(_array(self.flat), _array(x))[0])

    def forward_in_torch(self, x: Tensor) -> Tensor:
        *hidden, (weight, bias) = self.layers()
        for hidden_weight, hidden_bias in hidden:
            x = torch.addmm(hidden_bias, x, hidden_weight)
            x = functional.silu(functional.layer_norm(x, x.shape[1:]))
        return torch.addmm(bias, x, weight)

    def packed(self) -> ctree.Mlp:
        """The compiled form, holding today's weights."""
        self.kernel.load(_array(self.flat))
        return self.kernel


def lstm_step(gates: Mlp, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    """The next hidden and cell state; `gates` is one layer from (x, hidden) to four gates."""
    admit, keep, candidate, show = gates(torch.cat([x, hidden], 1)).chunk(4, 1)
    cell = torch.sigmoid(keep) * cell + torch.sigmoid(admit) * torch.tanh(candidate)
    return torch.sigmoid(show) * torch.tanh(cell), cell


class _CompiledMlp(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, flat: Tensor, x: Tensor, kernel: ctree.Mlp) -> Tensor:
        y, ctx.tape = kernel.forward(_array(flat), _array(x), True)
        ctx.kernel = kernel
        ctx.save_for_backward(flat, x)
        return torch.from_numpy(y)

    @staticmethod
    def backward(ctx: Any, y_gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
        flat, x = ctx.saved_tensors
        to_flat, to_x = ctx.kernel.backward(
            _array(flat), _array(x), ctx.tape, _array(y_gradient), ctx.needs_input_grad[1]
        )
        return torch.from_numpy(to_flat), None if to_x is None else torch.from_numpy(to_x), None


def _array(tensor: Tensor) -> Any:
    return tensor.detach().numpy()
