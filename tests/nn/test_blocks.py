"""Blocks give what one call gives, and come in few sizes."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.nn.blocks import in_blocks


@given(st.integers(0, 600))
def test_blocks_give_the_outputs_and_gradients_of_one_call(rows):
    torch.manual_seed(rows)
    layer, x = torch.nn.Linear(3, 2).double(), torch.randn(rows, 3).double().requires_grad_()
    whole, parts = (
        (y, *torch.autograd.grad(y.square().sum(), (x, *layer.parameters())))
        for y in (layer(x), in_blocks(layer, x))
    )
    torch.testing.assert_close(parts, whole)


def test_a_thousand_batch_sizes_make_23_kinds_of_block():
    sizes = set()
    for rows in range(1, 1000):
        in_blocks(lambda block: sizes.add(len(block)) or block, torch.zeros(rows, 1))
    assert sizes == {*range(1, 16), *range(16, 129, 16)}
