"""Every kernel set that this processor runs, against torch."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma import ctree
from lzero_ma.nn.fused import add_product, compiled_loss, layer_norm
from lzero_ma.nn.mlp import Mlp
from lzero_ma.nn.support import Support
from tests import toys
from tests.helpers import setup_of, stirred

pytestmark = pytest.mark.usefixtures("kernels")


@given(
    st.lists(st.integers(3, 80), min_size=2, max_size=4), st.integers(1, 110), st.integers(0, 99)
)
def test_mlp_and_its_gradients_equal_torch(sizes, rows, seed):
    torch.manual_seed(seed)
    network, x = Mlp(sizes), torch.randn(rows, sizes[0], requires_grad=True)
    direction, results = torch.randn(rows, sizes[-1]), []
    for forward in (network.forward, network.forward_in_torch):
        y = forward(x)
        results.append([y, *torch.autograd.grad(y, [x, network.flat], direction)])
    for compiled, plain in zip(*results, strict=True):
        torch.testing.assert_close(compiled, plain, rtol=1e-4, atol=1e-4 * plain.abs().max().item())


def test_a_row_does_not_depend_on_the_rows_beside_it():
    torch.manual_seed(0)
    network, x = Mlp([11, 64, 64, 37]), torch.randn(101, 11)
    with torch.no_grad():
        assert torch.equal(network(x), torch.cat([network(row[None]) for row in x]))


@given(st.integers(3, 70), st.sampled_from([1e-6, 1.0, 1e7]), st.integers(0, 99))
def test_two_hot_loss_equals_torch(size, reach, seed):
    torch.manual_seed(seed)
    support = Support(size)
    support.widen(reach)
    logits, target, results = (
        3 * torch.randn(9, size, requires_grad=True),
        reach * torch.randn(9),
        [],
    )
    for function in (support.loss, support.loss_in_torch):
        loss, mean = function(logits, target, torch.linspace(0, 2, 9))
        results.append([loss, mean / reach, *torch.autograd.grad(loss.sum(), logits)])
    for compiled, plain in zip(*results, strict=True):
        torch.testing.assert_close(compiled, plain, rtol=1e-4, atol=1e-4)


def test_the_two_hot_optimum_has_the_target_as_its_mean():
    bins, target = np.array([-4, -1, 0, 1, 4.0]), np.array([1.75])
    _, gradient, _ = ctree.two_hot_loss(np.zeros((1, 5)), bins, target, [1])
    np.testing.assert_allclose(0.2 - gradient[0], [0, 0, 0, 0.75, 0.25], atol=1e-6)


@given(st.integers(2, 80), st.integers(0, 99))
def test_layer_norm_and_its_gradient_equal_torch(size, seed):
    torch.manual_seed(seed)
    x, direction = torch.randn(5, size, requires_grad=True), torch.randn(5, size)
    ours, theirs = layer_norm(x), torch.nn.functional.layer_norm(x, [size])
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-4)
    gradients = (torch.autograd.grad(y, x, direction) for y in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)


def test_the_gaussian_loss_and_its_gradient_equal_torchs_normal():
    torch.manual_seed(0)
    model = stirred(setup_of(toys.Drift).build_policy()).models[0]
    latent, (target, weight) = 5 * torch.randn(30, 16, requires_grad=True), torch.rand(2, 30, 2)
    arguments = target, 0 * target, weight, *model.std_range
    (ours,) = compiled_loss(ctree.gaussian_loss, model.policy(latent), *arguments)
    log_prob = torch.distributions.Normal(*model.predict_policy(latent)).log_prob(target)
    theirs = -(weight * (log_prob + np.log(2 * np.pi) / 2)).sum()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    gradients = (torch.autograd.grad(3 * loss, latent) for loss in (ours, theirs))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)


def test_threads_change_no_bit_of_an_mlps_results():
    network, x, results = Mlp([70, 256, 256, 9]), torch.randn(500, 70, requires_grad=True), []
    for threads in (3, 1):
        ctree.set_threads(threads)
        y = network(x)
        results.append([y, *torch.autograd.grad(y.square().sum(), [x, network.flat])])
    assert all(map(torch.equal, *results))


@given(
    st.tuples(*[st.integers(1, 150)] * 3),
    st.tuples(st.booleans(), st.booleans()),
    st.sampled_from([0, 0.5]),
)
def test_a_product_equals_torch_however_its_factors_lie(sizes, transposed, kept):
    torch.manual_seed(0)
    rows, depth, columns = sizes
    a, b, c = torch.randn(rows, depth), torch.randn(depth, columns), torch.randn(rows, columns)
    expected = kept * c.double() - 2 * a.double() @ b.double()
    a, b = (x.T.contiguous().T if turn else x for x, turn in zip((a, b), transposed, strict=True))
    add_product(c if kept else c.fill_(torch.nan), a, b, kept, -2)
    torch.testing.assert_close(c.double(), expected, rtol=0, atol=2e-4)


def test_threads_change_no_bit_of_a_product():
    a, results = torch.randn(300, 300), torch.empty(2, 300, 300)
    for threads, result in zip((3, 1), results, strict=True):
        ctree.set_threads(threads)
        add_product(result, a, a.T)
    assert torch.equal(*results)


def test_refuses_wrong_shapes():
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2, 3\) do not give"):
        add_product(*torch.zeros(3, 2, 3))
    with pytest.raises(ValueError, match="the input has shape"):
        ctree.Mlp([2, 3]).forward(np.zeros(9), np.zeros((1, 3)))
    with pytest.raises(ValueError, match="parameters has shape"):
        ctree.Mlp([2, 3]).forward(np.zeros(8), np.zeros((1, 2)))
    with pytest.raises(ValueError, match="sizes must be"):
        ctree.Mlp([2, 5000, 1])
    with pytest.raises(ValueError, match="cannot run"):
        ctree.use_kernels("abacus")
