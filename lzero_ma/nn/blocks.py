"""Convolutions over a batch of any size, in blocks of few sizes.

Torch builds and keeps a kernel for each batch size that a convolution meets. A search meets
hundreds, which costs time and gigabytes.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

_ROWS = 128  # at a time, so that their planes stay in the cache
_STEP = 16  # larger blocks are padded to a multiple of it


def in_blocks(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, for a function from [N, inputs] to [N, outputs] that keeps rows apart."""
    if x.is_cuda or torch.compiler.is_compiling():
        return function(x)
    rows = len(x)
    if rows > _STEP and rows % _STEP:
        x = functional.pad(x, (0, 0, 0, -rows % _STEP))
    return torch.cat([function(block) for block in x.split(_ROWS)])[:rows]
