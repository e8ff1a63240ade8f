import copy
import math

import pytest
import torch
from torch import nn

from lzero_ma.config.resolve import resolve
from lzero_ma.nn.mlp import Mlp
from lzero_ma.nn.optimiser import Optimiser


def options(**policy):
    return resolve({"policy": policy}).policy


def test_adamw_equals_torchs():
    torch.manual_seed(0)
    ours = nn.Sequential(Mlp([3, 8, 4]), nn.Linear(4, 2))
    theirs, x = copy.deepcopy(ours), torch.randn(16, 3)
    optimiser = Optimiser(
        [ours],
        options(optim_type="AdamW", learning_rate=0.01, weight_decay=0.1, grad_clip_value=0.5),
    )
    reference = torch.optim.AdamW(theirs.parameters(), lr=0.01, weight_decay=0.1)
    for _ in range(15):
        norm = optimiser.step([(ours(x) - 1).square().mean()])
        reference.zero_grad()
        (theirs(x) - 1).square().mean().backward()
        torch.testing.assert_close(norm, nn.utils.clip_grad_norm_(theirs.parameters(), 0.5))
        reference.step()
    for one, other in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(one, other, atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (700, 3), (3, 700)])
@pytest.mark.parametrize("linear", [True, False])
def test_soap_steps_evenly_along_each_left_singular_vector_of_a_steady_gradient(shape, linear):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    gradient = left * torch.tensor([3.0, 1.0, 0.2]) @ right
    layer = nn.Linear(*shape, bias=False) if linear else nn.Embedding(*shape)
    weight = layer.weight.T if linear else layer.weight  # inputs as rows, as in an Mlp
    optimiser = Optimiser([layer], options(learning_rate=0.01, weight_decay=0), epsilon=1e-5)
    for _ in range(800):
        before = weight.detach().clone()
        optimiser.step([(weight * gradient).sum()])
    # Rows too many for a basis keep their axes, and so get the gradient's signs, as in Adam.
    expected = gradient.sign() if shape[0] == 700 else left @ right.sign()
    close = torch.isclose((before - weight) / 0.01, expected, atol=0.1)
    assert close.float().mean() > 0.95


def test_unasked_the_rate_falls_by_no_budget():
    config = options(learning_rate=0.5)
    optimiser = Optimiser([Mlp([1, 1])], config)
    rates = [optimiser.configure(config, step) for step in (0, 200_000, 800_000, 10**8)]
    assert rates == pytest.approx([0.5, 0.25, 0.1, 0.05])


def test_the_rate_follows_its_cosine():
    config = options(learning_rate=0.5, lr_decay_env_steps=100)
    rates = [Optimiser([Mlp([1, 1])], config).configure(config, step) for step in (0, 25, 100, 900)]
    assert rates == pytest.approx([0.5, 0.05 + 0.45 * math.cos(math.pi / 8) ** 2, 0.05, 0.05])


def test_the_policy_network_takes_its_share_of_the_step():
    policy, other = Mlp([2, 2]), Mlp([2, 2])
    config = options(optim_type="AdamW", learning_rate=0.1, weight_decay=0)
    before = [network.flat.detach().clone() for network in (policy, other)]
    Optimiser([policy, other], config, lr_scales={policy: 0.25}).step(
        [policy.flat.sum() + other.flat.sum()]
    )
    assert (before[0] - policy.flat).tolist() == pytest.approx([0.025] * 6, abs=1e-6)
    assert (before[1] - other.flat).tolist() == pytest.approx([0.1] * 6, abs=1e-6)
