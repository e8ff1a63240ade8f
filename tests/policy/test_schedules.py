"""What changes as a model grows older, and how far a search and its targets are trusted."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from lzero_ma.buffer.targets import Targets
from lzero_ma.config.resolve import resolve
from lzero_ma.model.features import Inputs
from lzero_ma.policy.losses import make_batches
from lzero_ma.training.setup import prepare
from tests import toys
from tests.helpers import EAGER, collect, final_state, rows_of, setup_of, stirred, train

WARM_UP = {"policy.discount_factor": 0.995, "policy.discount_warmup_env_steps": 400}


def test_the_horizon_doubles_twice_from_50_to_200():
    policy = resolve(WARM_UP).policy
    discounts = [policy.discount_at(step) for step in (0, 200, 400, 10**6)]
    assert discounts == pytest.approx([0.98, 0.99, 0.995, 0.995])


@pytest.mark.parametrize(
    "options", [{"policy.discount_factor": 0.999}, WARM_UP | {"policy.discount_factor": 0.5}]
)
def test_a_discount_given_alone_or_below_the_first_holds_from_the_start(options):
    assert resolve(options).policy.discount_at(0) == options["policy.discount_factor"]


def test_the_model_carries_its_age_into_a_run_that_starts_from_it(tmp_path):
    train(toys.Steady, tmp_path / "young", 200, WARM_UP)
    assert final_state(tmp_path / "young")["learner"]["policy"][
        "networks.0.discount"
    ] == pytest.approx(0.99)
    options = WARM_UP | {"policy.model_path": str(tmp_path / "young")}
    assert train(toys.Steady, tmp_path / "old", 200, options)._policy.discount == 0.995


@pytest.mark.parametrize(
    ("env", "options", "expected"),
    [
        (toys.Bandit, {}, (10_000, True, 0.2)),
        (toys.OddCouple, {}, (0, False, 1)),
        (toys.OddCouple, {"policy.priority_prob_beta": 1}, (0, True, 1)),
    ],
)
def test_defaults_that_go_by_the_kind_of_action(env, options, expected):
    policy = prepare(env, options).config.policy
    assert (policy.random_env_steps, policy.use_priority, policy.policy_lr_scale) == expected


@pytest.mark.parametrize(("age", "even"), [(99, True), (100, False)])
def test_collection_is_even_until_the_model_is_old_enough(age, even):
    setup = setup_of(toys.Bandit, {"policy.random_env_steps": 100})
    policy = setup.build_policy()
    policy.models[0].grow_older(age)
    with torch.no_grad():
        policy.models[0].policy.layers()[-1][1].copy_(torch.tensor([10.0, -10.0]))
    actions = np.concatenate([part.action[part.acted] for part in collect(setup, 10, policy)])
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
    setup = setup_of(lambda: toys.OneShot(toys.box(1), actions), {"policy.prior_weight": 0})
    policy = stirred(setup.build_policy())
    inputs = Inputs(np.ones((1, 1, 1), "f"), np.zeros((1, 0), "f"), np.zeros(1, int))

    def target(noise):
        policy.models[0].value_noise.fill_(noise)
        return policy.reanalyse(inputs, setup.spec.present, np.zeros(1, np.uint64))[0, 0]

    if isinstance(actions, spaces.Discrete):
        assert target(0).max() / target(0).min() == pytest.approx(np.exp(5), rel=1e-3)
        assert target(1e6) == pytest.approx(0.25, abs=1e-4)
    else:
        assert target(0) == target(1e6)


def test_a_stored_policy_target_weighs_less_than_a_fresh_one():
    options = {"policy.batch_size": 2, "policy.reanalyze_ratio": 0.5, "policy.unroll_decay": 1}
    options |= {"policy.num_unroll_steps": 1, "policy.stale_target_weight": 0.2}
    setup = setup_of(toys.Bandit, options)
    shapes = [(1, 4, 1), (1, 4), (1, 4), (2, 4), (2, 4), (1, 4, 1), (2, 4, 2, 1), (2, 4, 1)]
    targets, kind = Targets(*map(np.ones, shapes)), setup.build_policy().kinds[0]
    batches = make_batches(torch.ones(4, 1), targets, np.ones((2, 2)), kind, setup.config.policy)
    for batch in batches:
        assert batch.policy_weight.ravel().tolist() == pytest.approx([5 / 8, 1 / 8, 1 / 8, 1 / 8])
