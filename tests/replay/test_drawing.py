"""Which positions the planner replays, and which value it backs up."""

from functools import partial

import numpy as np
import pytest
import torch

from lzero_ma.algorithms.build import build_learner
from tests import toys
from tests.helpers import collect, setup_of


def filled(env, rounds, options=None):
    options = {"env.collector_env_num": 1, "policy.game_segment_length": 10} | (options or {})
    setup = setup_of(env, options)
    learner = build_learner(setup.config, setup.build_policy())
    for segment in collect(setup, rounds):
        learner.absorb(segment, [], 0)
    return learner


@pytest.mark.parametrize("rounds", [7, 10, 13, 27])
def test_positions_lie_in_order_of_age_wherever_the_ring_has_got_to(rounds):
    buffer = filled(partial(toys.Clock, 7), rounds, {"policy.replay_buffer_size": 100}).buffer
    drawn, _ = buffer.sample(0, np.linspace(1e-6, 1, 1000))
    rows = np.arange(buffer.oldest, buffer.rows)
    assert (np.diff(drawn.row) >= 0).all()
    assert set(drawn.row) == set(rows[buffer.read_rows("ahead", rows)[:, 0] > 0])


@pytest.mark.parametrize("capacity", [400, 2000])
def test_half_of_the_draws_are_from_the_newest_eighth(capacity):
    options = {"policy.replay_buffer_size": capacity, "policy.replay_ratio": 10}
    learner = filled(partial(toys.Clock, 50), 100, options)
    learner.tasks(1000)
    buffer, draw = learner.buffer, learner._drawn[0]
    # The newest row's outcome is not known yet.
    age = (buffer.rows - 2 - draw.row) / (buffer.rows - buffer.oldest)
    assert np.median(age) == pytest.approx(1 / 8, abs=0.01) and age.max() > 0.99
    assert (draw.weight == 1).all()  # age says nothing of an outcome, so nothing is corrected


@pytest.mark.parametrize("terminates", [False, True])
def test_targets_take_the_lower_value_once_an_episode_has_truly_ended(terminates):
    def target(twin):
        learner = filled(partial(toys.Clock, 4, terminates), 5, {"policy.replay_ratio": 0.1})
        with torch.no_grad():
            bias = learner.policy.models[0].twin.flat[-learner.config.model.value_support_size :]
            bias[twin] = 50  # all of its weight on one bin
        learner.tasks(1000)
        batches, _ = learner._batches(0, learner._drawn[0], np.random.default_rng(0))
        return float(batches[0].value[0].mean())

    lowest, highest = target(0), target(-1)
    assert lowest < highest - 1 if terminates else lowest == highest


@pytest.mark.parametrize("real_rewards", [0, 2])
def test_what_one_side_of_a_game_is_to_win_the_other_is_to_lose(real_rewards):
    options = {"league.opponents": "self", "policy.td_steps": real_rewards}
    learner = filled("classic/tictactoe-v3", 5, options | {"policy.replay_ratio": 0.1})
    bins = learner.config.model.value_support_size
    with torch.no_grad():
        bias = learner.policy.models[0].value.flat[-2 * bins :].view(2, bins)
        bias[0, -1] = bias[1, 0] = 50
    learner.tasks(1000)
    value = learner._batches(0, learner._drawn[0], np.random.default_rng(0))[0][0].value
    assert learner.buffer.holds_ending and value[0, :, 0].mean() > 0.5
    torch.testing.assert_close(value[..., 0], -value[..., 1], atol=1e-4, rtol=0)
