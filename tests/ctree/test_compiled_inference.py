"""The compiled network and search against the torch model and the callback path."""

import numpy as np
import pytest
import torch

from lzero_ma import ctree
from lzero_ma.search import tree_search
from lzero_ma.search.tree_search import Roots, TreeSearch
from tests import toys
from tests.ctree.reference import Settings
from tests.helpers import setup_of, stirred

pytestmark = pytest.mark.usefixtures("kernels")
PREFIX = {"policy.model.value_prefix": True, "policy.lstm_horizon_len": 3}


@pytest.fixture(params=[toys.Drift, toys.TwoOfAHundred, toys.OddCouple, toys.Rowers, toys.Nim])
def env(request):
    return request.param


@pytest.fixture(params=[{}, PREFIX], ids=["reward", "prefix"])
def model(request, env):
    return stirred(setup_of(env, request.param).build_policy()).models[0].requires_grad_(False)


def roots_of(model, count=70):
    random, group = np.random.default_rng(0), model.group
    seat = random.choice(group.members, count)
    present, mover = group.present[seat], seat % model.seats
    roots = Roots(group.own_slot[seat], present, present, np.arange(count), mover)
    return random.normal(size=(count, model.latent_size)).astype(np.float32), roots


@pytest.mark.parametrize("cautious", [False, True])
def test_recurrent_inference_equals_torch_across_prefix_resets(model, cautious):
    state = model.initial_inference(torch.from_numpy(roots_of(model)[0])).state
    network, generator = model.compiled(cautious), torch.Generator().manual_seed(0)
    infer = model.double().cautious_inference if cautious else model.double().recurrent_inference
    for _ in range(7):
        action = torch.rand(len(state), model.group.width, generator=generator)
        compiled = network.recurrent_inference(state.numpy(), action.numpy())
        reward, discount, (state, value, policy), mover = infer(state.double(), action.double())
        expected = state, reward, discount, value, policy, 0 if mover is None else mover
        for ours, exact in zip(compiled, expected, strict=True):
            np.testing.assert_allclose(ours, exact, atol=1e-4)


def test_the_unrolled_prefix_equals_the_sum_of_searched_rewards():
    model = stirred(setup_of(toys.Drift, PREFIX).build_policy()).models[0].requires_grad_(False)
    generator = torch.Generator().manual_seed(0)
    features, actions = (
        torch.rand(4, 2, generator=generator),
        torch.rand(7, 4, 2, generator=generator),
    )
    prefixes = model.reward_support.mean(model.unroll(features, actions).reward)
    state, total = model.initial_inference(model.represent(features)).state, 0
    for step, action in enumerate(actions):
        reward, _, (state, _, _), _ = model.recurrent_inference(state, action)
        total = reward + (total if step % 3 else 0)
        torch.testing.assert_close(total, prefixes[step], atol=1e-5, rtol=0)


@pytest.mark.parametrize("halving", [True, False])
def test_the_compiled_search_equals_the_callback_path(model, halving):
    latent, roots = roots_of(model)
    plan = Settings(halving, temperature=1, root_noise_weight=0.25, seats=model.seats)
    search = TreeSearch(model.group.slots, plan.compiled())
    compiled = search.run_compiled(model.compiled(), latent, roots)
    root = model.initial_inference(torch.from_numpy(latent))
    called = search.run(root, model.recurrent_inference, roots)
    # Rounding may turn a near tie the other way in a rare root.
    for ours, theirs in zip(compiled, called, strict=True):
        assert np.isclose(ours, theirs, atol=2e-3).reshape(len(latent), -1).all(1).mean() > 0.95


@pytest.mark.parametrize("halving", [True, False])
def test_results_depend_neither_on_threads_nor_on_the_batch(model, halving):
    latent, roots = roots_of(model, 200)
    plan, slots = Settings(halving, temperature=1, seats=model.seats).compiled(), model.group.slots
    one, three = (
        TreeSearch(slots, plan, n).run_compiled(model.compiled(), latent, roots) for n in (1, 3)
    )
    last = TreeSearch(slots, plan).run_compiled(
        model.compiled(), latent[-1:], Roots(*(x[-1:] for x in roots))
    )
    ctree.set_threads(4)  # as in an update
    four = TreeSearch(slots, plan).run_compiled(model.compiled(), latent, roots)
    ctree.set_threads(1)
    for whole, threaded, lent, alone in zip(one, three, four, last, strict=True):
        np.testing.assert_array_equal(whole, lent)
        np.testing.assert_array_equal(whole, threaded)
        np.testing.assert_array_equal(whole[-1:], alone)


def test_the_callback_path_takes_large_batches_in_turns(monkeypatch):
    model = stirred(setup_of(toys.Drift).build_policy()).models[0].requires_grad_(False)
    latent, roots = roots_of(model)
    root, search = (
        model.initial_inference(torch.from_numpy(latent)),
        TreeSearch(model.group.slots, Settings().compiled()),
    )
    whole = search.run(root, model.recurrent_inference, roots)
    monkeypatch.setattr(tree_search, "_MAX_CALLBACK_BYTES", 50_000)
    np.testing.assert_allclose(
        search.run(root, model.recurrent_inference, roots).value, whole.value, atol=1e-5
    )


def test_a_nan_in_the_weights_raises(model):
    model.value.flat[-1] = torch.nan
    with pytest.raises(ValueError, match="NaN"):
        TreeSearch(model.group.slots, Settings(seats=model.seats).compiled(), 2).run_compiled(
            model.compiled(), *roots_of(model)
        )
