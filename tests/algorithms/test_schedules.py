"""What changes as a model grows older, and how far a search and its targets are trusted."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lzero_ma.algorithms.build import build_learner
from lzero_ma.algorithms.efficientzero import config as planner_config
from lzero_ma.algorithms.efficientzero.batch import make_batches
from lzero_ma.algorithms.efficientzero.reanalysis import Reanalysis
from lzero_ma.algorithms.efficientzero.targets import Targets
from lzero_ma.config.resolve import resolve
from lzero_ma.errors import InputError
from lzero_ma.nn.features import Inputs
from lzero_ma.nn.optimiser import Optimiser
from lzero_ma.rollout.setup import prepare
from tests import toys
from tests.helpers import EAGER, collect, final_state, rows_of, setup_of, stirred, train


def test_the_horizon_grows_by_one_factor_unless_the_discount_is_given():
    horizons = [1 / (1 - resolve().policy.discount_at(n)) for n in (0, 30_000, 60_000, 10**6)]
    assert horizons == pytest.approx([50, (50 * 1000 / 3) ** 0.5, 1000 / 3, 1000 / 3])
    assert resolve({"policy.discount_factor": 0.999}).policy.discount_at(0) == 0.999


@pytest.mark.parametrize(("kind", "halving"), [("sampled_efficientzero", 2e5), ("mappo", 2e6)])
def test_the_learning_rate_halves_by_the_algorithms_own_pace(kind, halving):
    config = setup_of(toys.Bandit, {"policy.type": kind}).config.policy
    optimiser = Optimiser([torch.nn.Linear(1, 1)], config)
    rates = [optimiser.configure(config, step) for step in (0, halving, 3 * halving, 1e9)]
    assert np.divide(rates, config.learning_rate) == pytest.approx([1, 0.5, 0.25, 0.1])


def test_a_run_that_starts_from_a_policy_keeps_its_horizon(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(planner_config, "DISCOUNT_ENV_STEPS", 100)
        train(toys.Steady, tmp_path / "first", 200)
    options = {"policy.model_path": str(tmp_path / "first")}
    assert train(toys.Steady, tmp_path / "a", 80, options)._policy.discount == pytest.approx(0.997)
    options["policy.discount_factor"] = 0.5
    assert train(toys.Steady, tmp_path / "b", 80, options)._policy.discount == 0.5


@pytest.mark.parametrize(
    ("env", "options", "expected"),
    [
        ("mamujoco:Hopper-3x1", {}, (64, 32)),
        ("mamujoco:Walker2d-2x3", {}, (128, 64)),
        ("classic/connect_four-v3", {"league.opponents": "self"}, (128, 8 * 42)),
        ("Pendulum-v1", {"policy.model.hidden_size": 96}, (96, 48)),
    ],
)
def test_the_model_grows_with_the_task(env, options, expected):
    model = prepare(env, options).config.policy.model
    assert (model.hidden_size, model.latent_state_dim) == expected


def test_a_run_that_starts_from_a_policy_takes_its_sizes_and_resumes(tmp_path):
    sizes = {"hidden_size": 24, "latent_state_dim": 8, "frame_stack_num": 2}
    train(toys.Steady, tmp_path / "first", 40, {"policy.model": sizes})
    options = {"policy.model_path": str(tmp_path / "first")}
    for steps in (40, 80):
        model = train(toys.Steady, tmp_path / "next", steps, options)._policy.config.model
        assert {name: getattr(model, name) for name in sizes} == sizes
    with pytest.raises(InputError, match="hidden_size=24"):
        train(toys.Steady, tmp_path / "wide", 40, options | {"policy.model.hidden_size": 48})


@pytest.mark.parametrize(
    ("env", "options", "expected"),
    [
        (toys.Bandit, {}, 0),
        (toys.OddCouple, {}, 0.01),
        (toys.Bandit, {"policy.policy_entropy_weight": 0.02}, 0.02),
    ],
)
def test_only_discrete_actions_get_an_entropy_bonus_unasked(env, options, expected):
    policy = prepare(env, {"policy.type": "ippo"} | options).config.policy
    assert policy.policy_entropy_weight == expected


@pytest.mark.parametrize(
    ("joints", "options", "mean", "expected"),
    [
        (1, {}, 0, 1.7),
        (4, {}, 0.9, 0.425),
        (36, {}, 0, 0.2),
        (36, {}, -2, 1.0),
        (4, {"policy.model.min_std": 0.4}, 0, 0.8),
        (4, {"policy.model.max_std": 0.15}, 0, 0.15),
    ],
)
def test_the_greatest_deviation_goes_by_the_joints_and_the_mean(joints, options, mean, expected):
    setup = setup_of(lambda: toys.OneShot(toys.box(1), toys.box(joints)), options)
    model = setup.build_policy().models[0]
    with torch.no_grad():
        outputs = [3 * np.arctanh(mean / 3)] * joints + [50.0] * joints
        model.policy.layers()[-1][1].copy_(torch.tensor(outputs))
        std = model.initial_inference(torch.zeros(1, model.latent_size)).policy[:, 1]
    assert std[0].tolist() == pytest.approx([expected] * joints)


@pytest.mark.parametrize(
    ("env", "options", "bins"),
    [
        (toys.Bandit, {}, 101),
        (toys.OddCouple, {}, 101),
        (toys.Convention, {}, 31),
        (toys.Convention, {"policy.model.value_support_size": 7}, 7),
    ],
)
def test_values_have_fewer_bins_where_all_actions_are_discrete(env, options, bins):
    models = setup_of(env, options).build_policy().models
    assert {len(model.value_support.bins) for model in models} == {bins}


def test_a_greatest_deviation_below_the_least_is_refused():
    with pytest.raises(InputError, match=r"max_std must be at least its min_std, 0\.1"):
        setup_of(toys.Bandit, {"policy.model.max_std": 0.05})


def test_sparse_rewards_bring_episodes_of_held_random_actions_which_are_not_scored(tmp_path):
    options = {"policy.random_env_steps": 64, "policy.replay_ratio": 0.001}
    train(partial(toys.Steady, 64), tmp_path, 3840, options | {"env.collector_env_num": 1})
    actions = final_state(tmp_path)["learner"]["buffer"]["arrays"]["action"].reshape(60, 65)
    held = [row for row in actions[:, :64] if len(set(row)) < 10]
    assert 5 <= len(held) <= 20  # a fifth of 60
    assert {len(set(row)) for row in held} == {2, 4}
    assert all(np.ptp(row.reshape(4, 16), axis=1).max() == 0 for row in held)
    assert sum(row["episodes"] for row in rows_of(tmp_path, "collect")) == 60 - len(held)


@pytest.mark.parametrize(("length", "cut", "scored"), [(150, 9, 2), (50, 0, 6 + 3 * 5)])
def test_dense_rewards_bring_short_episodes_if_any_are_long(length, cut, scored, tmp_path):
    options = {"policy.random_env_steps": 80, "policy.replay_ratio": 0.001}
    train(partial(toys.Clock, length), tmp_path, 4 * 300, options)
    arrays = final_state(tmp_path)["learner"]["buffer"]["arrays"]
    ends = arrays["observation"][arrays["seen"] & ~arrays["acted"]].ravel().tolist()
    assert ends.count(100) == cut and set(ends) <= {100, length}
    assert sum(row["episodes"] for row in rows_of(tmp_path, "collect")) == scored


@pytest.mark.parametrize(("steps", "expected"), [(1, 0.05 / 3), (0, 0)])
def test_a_share_of_discrete_actions_is_random_however_sure_the_policy(steps, expected):
    options = {"policy.random_env_steps": steps, "env.collector_env_num": 100}
    setup = setup_of(lambda: toys.OneShot(toys.box(1), spaces.Discrete(3)), options)
    policy = setup.build_policy()
    with torch.no_grad():
        policy.models[0].policy.layers()[-1][1].copy_(torch.tensor([50.0, 0, 0]))
    actions = np.concatenate([part.action[part.acted] for part in collect(setup, 5, policy)])
    shares = np.bincount(actions.ravel().astype(int), minlength=3) / len(actions)
    assert shares == pytest.approx([1 - 2 * expected, expected, expected], abs=0.006)


@pytest.mark.parametrize(("age", "even"), [(99, True), (100, False)])
def test_collection_is_even_at_first(age, even):
    setup = setup_of(toys.Bandit, {"policy.random_env_steps": 100})
    policy = setup.build_policy()
    with torch.no_grad():
        policy.models[0].policy.layers()[-1][1].copy_(torch.tensor([10.0, -10.0]))
    parts = collect(setup, 10, policy, build_learner(setup.config, policy).exploration(age))
    actions = np.concatenate([part.action[part.acted] for part in parts])
    if even:
        assert np.quantile(actions, [0.25, 0.5, 0.75]) == pytest.approx([-0.5, 0, 0.5], abs=0.15)
    else:
        assert actions.min() > 0.8


def test_the_noise_in_a_coin_toss_is_measured(tmp_path):
    class Coin(toys.Steady):
        def reset(self, *, seed=None, options=None):
            self.pay = 2.0 * (seed % 2) - 1
            return np.zeros(1, np.float32), {}

        def step(self, action):
            return np.zeros(1, np.float32), self.pay, True, False, {}

    train(Coin, tmp_path, 1000, EAGER)
    assert rows_of(tmp_path, "learn")[-1]["value_noise"] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("actions", [spaces.Discrete(4), toys.box(1)])
def test_noise_softens_discrete_targets_alone(actions):
    setup = setup_of(lambda: toys.OneShot(toys.box(1), actions))
    policy = stirred(setup.build_policy())
    policy.models[0].policy.flat.data.zero_()
    inputs = Inputs(np.ones((1, 1, 1), "f"), np.zeros((1, 0), "f"), np.zeros(1, int))

    def target(noise):
        policy.models[0].value_noise.fill_(noise)
        return Reanalysis(inputs, setup.spec.present, np.zeros(1, np.uint64))(policy)[0, 0]

    if isinstance(actions, spaces.Discrete):
        # The sharpness of 5 grows by a fiftieth for the best candidate's second and third visits.
        assert target(0).max() / target(0).min() == pytest.approx(np.exp(5.2), rel=1e-3)
        assert target(1e6) == pytest.approx(0.25, abs=1e-4)
    else:
        assert target(0) == target(1e6)


def test_a_stored_policy_target_weighs_a_tenth_of_a_fresh_one():
    options = {"policy.batch_size": 2, "policy.reanalyze_ratio": 0.5, "policy.num_unroll_steps": 1}
    setup = setup_of(toys.Bandit, options)
    shapes = [(1, 4, 1), (1, 4, 1), (1, 4), (1, 4), (2, 4), (2, 4, 1), (1, 4, 1), (1, 4, 2, 1)]
    targets, group = Targets(*map(np.ones, [*shapes, (1, 4, 1)])), setup.build_policy().groups[0]
    window, importance = (torch.ones(0, 4),) * 3, np.ones((2, 2))
    config = setup.config.policy
    for batch in make_batches(torch.ones(4, 1), window, targets, importance, group, config):
        fresh, stored = batch.policy_weight[0].ravel().tolist()
        assert stored == pytest.approx(fresh / 10)


def test_the_saved_weights_are_a_running_mean_over_a_twentieth_of_the_run():
    setup = setup_of(toys.Steady)
    learner, steps = build_learner(setup.config, setup.build_policy()), setup.config.round_steps
    (segment,), name = collect(setup), "networks.0.value.flat"
    expected = 0
    for rounds, step in [(1, 1), (20, 1), (40, 1 / 2), (200, 1 / 10)]:
        learner.policy.models[0].value.flat.detach().fill_(rounds)
        learner.absorb(segment, [], rounds * steps)
        expected += step * (rounds - expected)
        np.testing.assert_allclose(learner.result()[name], expected, rtol=1e-6)
    assert expected == 47
