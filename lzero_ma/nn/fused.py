"""Steps of an update that run as one compiled call on a CPU, and in torch anywhere else."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lzero_ma import ctree


def is_native(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32 and not torch.compiler.is_compiling()


def layer_norm(x: Tensor) -> Tensor:
    """[N, size], with no weights."""
    if not is_native(x):
        return functional.layer_norm(x, x.shape[1:])
    if x.requires_grad:
        return _LayerNorm.apply(x)
    return torch.from_numpy(ctree.layer_norm(x.numpy())[0])


def add_product(c: Tensor, a: Tensor, b: Tensor, kept: float = 0, scale: float = 1) -> None:
    """c = kept * c + scale * a @ b, with no gradient."""
    if is_native(c):
        ctree.add_product(c.numpy(), a.numpy(), b.numpy(), kept, scale)
    else:
        c.addmm_(a, b, beta=kept, alpha=scale)


def compiled_loss(kernel: Callable[..., Any], x: Tensor, *others: Any) -> tuple[Tensor, ...]:
    """The kernel's loss, which has a gradient by `x`, and then whatever else it returns."""
    arrays = (one.numpy() if isinstance(one, Tensor) else one for one in others)
    loss, gradient, *rest = kernel(x.detach().numpy(), *arrays)
    return _KnownGradient.apply(x, loss, gradient), *map(torch.from_numpy, rest)


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.kept = ctree.layer_norm(x.detach().numpy())
        return torch.from_numpy(ctx.kept[0])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        y, inverse_std = ctx.kept
        return torch.from_numpy(ctree.layer_norm_backward(y, inverse_std, gradient.numpy()))


class _KnownGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, loss: float, gradient: Any) -> Tensor:
        ctx.gradient = torch.from_numpy(gradient)
        return torch.scalar_tensor(loss)

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor, None, None]:
        return ctx.gradient if scale.item() == 1 else ctx.gradient * scale, None, None
