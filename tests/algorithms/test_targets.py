"""Targets against hand-computed ones, on an environment whose observation is its time."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.algorithms.build import build_learner
from lzero_ma.algorithms.efficientzero.targets import Estimator, make_targets, value_prefixes
from lzero_ma.replay.buffer import Positions
from lzero_ma.replay.views import AgentView, MoveView
from tests import toys
from tests.helpers import collect, setup_of

# The latent state is the time, and its value is 100 times that.
ESTIMATOR = Estimator(lambda inputs: inputs.observation[:, -1], lambda latent, _: 100 * latent, 0.5)
BASE = {"env.collector_env_num": 1, "policy.td_steps": 2}
BASE |= {"policy.num_unroll_steps": 3, "policy.game_segment_length": 2}


def filled(env, options, rounds):
    setup = setup_of(env, BASE | options)
    buffer = build_learner(setup.config, setup.build_policy()).buffer
    for segment in collect(setup, rounds):
        buffer.add(segment, target=1)
    return buffer, setup.config.policy


def targets_at(buffer, config, rows, seat=0):
    start, random = Positions(np.array(rows), np.full(len(rows), seat)), np.random.default_rng(0)
    targets = make_targets(AgentView(buffer, buffer.groups[0]), start, ESTIMATOR, config, 0, random)
    return targets._replace(reward=targets.reward[..., 0], value=targets.value[..., 0])


def test_across_segment_borders():
    targets = targets_at(*filled(partial(toys.Clock, 20), {}, 5), [1])
    assert targets.reward[:, 0].tolist() == [2, 3, 4]
    assert targets.latent[:, 0, 0].tolist() == [2, 3, 4]
    assert targets.value[:, 0].tolist() == [2 + 1.5 + 75, 3 + 2 + 100, 4 + 2.5 + 125, 5 + 3 + 150]
    assert targets.reached.all() and targets.continues.all()


def test_a_true_ending_does_not_bootstrap_and_its_last_transition_counts():
    targets = targets_at(*filled(partial(toys.Clock, 4, True), {}, 5), [2])
    assert targets.reached[:, 0].tolist() == [True, True, True, False]
    assert targets.reward[:, 0].tolist() == [3, 4, 0]
    assert targets.continues[:2, 0].tolist() == [True, False]
    assert targets.value[:3, 0].tolist() == [3 + 2, 4, 0]
    assert targets.policy_counts.tolist() == [[[True]]]


def test_a_time_limit_bootstraps_from_the_last_observation():
    targets = targets_at(*filled(partial(toys.Clock, 4), {}, 5), [2])
    assert targets.continues.all()
    assert targets.value[:3, 0].tolist() == [3 + 2 + 100, 4 + 200, 400]


def test_an_unfinished_episode_bootstraps_from_its_newest_row():
    targets = targets_at(*filled(partial(toys.Clock, 20), {}, 2), [2])
    assert targets.reached[:, 0].tolist() == [True, True, False, False]
    assert targets.value[:2, 0].tolist() == [3 + 150, 300]


def test_without_real_rewards_each_position_gets_its_own_estimate():
    buffer, config = filled(partial(toys.Clock, 4, True), {"policy.td_steps": 0}, 5)
    assert targets_at(buffer, config, [2]).value[:3, 0].tolist() == [200, 300, 0]


def test_a_game_is_followed_move_by_move_with_every_seats_rewards():
    class Lone(toys.Nim):
        def first_stones(self, seed):
            return 1

    class Long(Lone):
        def first_stones(self, seed):
            return 8

    estimator = Estimator(ESTIMATOR.latent, lambda latent, _: np.zeros((len(latent), 3)), 0.5)
    for env in (Lone, Long):
        buffer, config = filled(partial(env, 3), {"policy.num_unroll_steps": 8}, 8)
        start = Positions(np.zeros(1, int), np.zeros(1, int))
        view, random = MoveView(buffer, buffer.groups[0]), np.random.default_rng(0)
        targets = make_targets(view, start, estimator, config, 0, random)
        moves = targets.reached.sum() - 1
        stones = np.cumsum(1 + targets.action[:moves, 0, 1])
        assert stones[-1] >= env().first_stones(0) > [0, *stones][-2]
        assert targets.mover[: moves - 1, 0].tolist() == [n % 3 for n in range(1, moves)]
        prizes = [1 if seat == (moves - 1) % 3 else -1 for seat in range(3)]
        assert targets.reward[:moves, 0].tolist() == [[0, 0, 0]] * (moves - 1) + [prizes]
        assert targets.value[moves - 1, 0].tolist() == prizes
        assert targets.continues[:moves, 0].tolist() == [True] * (moves - 1) + [False]


def test_a_move_pays_a_waiting_player_once():
    class Toll(toys.Nim):
        """Each move also pays the last seat 10, whose turn may not have come yet."""

        def step(self, action):
            super().step(action)
            if action is not None:
                self.rewards["player_2"] += 10
                self._cumulative_rewards["player_2"] += 10

    buffer, _ = filled(partial(Toll, 3), {}, 20)
    assert set(buffer.arrays["reward"][: buffer.rows, 2].tolist()) == {0, 9, 10, 11}


def test_each_sample_resets_its_value_prefix_from_its_own_start():
    options = {
        "policy.model.value_prefix": True,
        "policy.lstm_horizon_len": 2,
        "policy.num_unroll_steps": 5,
    }
    targets = targets_at(*filled(partial(toys.Clock, 20), options, 6), [0, 1])
    assert targets.reward.T.tolist() == [[1, 3, 3, 7, 5], [2, 5, 4, 9, 6]]
    assert value_prefixes(np.ones((3, 1)), 5).ravel().tolist() == [1, 2, 3]


@given(
    length=st.integers(1, 9),
    terminates=st.booleans(),
    envs=st.integers(1, 3),
    segment=st.integers(1, 7),
    td_steps=st.integers(0, 5),
    history=st.integers(1, 3),
)
def test_every_drawn_position_after_the_ring_has_wrapped(
    length, terminates, envs, segment, td_steps, history
):
    options = {
        "env.collector_env_num": envs,
        "policy.game_segment_length": segment,
        "policy.td_steps": td_steps,
    }
    options |= {"policy.replay_buffer_size": 100, "policy.model.frame_stack_num": history}
    buffer, config = filled(
        partial(toys.Clock, length, terminates), options, 130 // (envs * segment)
    )
    start, _ = buffer.sample(0, np.linspace(0, 1, 300, endpoint=False))
    settled = start.row[(start.row < buffer.rows - 3 * 21) & (start.row > buffer.oldest + 3 * 9)]
    assert buffer.oldest > 0 and len(settled)
    seen = buffer.inputs(Positions(settled, 0 * settled)).observation[:, :, 0].astype(int)
    for times, value in zip(
        seen.tolist(), targets_at(buffer, config, settled).value[0], strict=True
    ):
        time, end = times[-1], min(times[-1] + td_steps, length)
        assert time < length and times == [max(0, t) for t in range(time - history + 1, time + 1)]
        expected = sum(0.5 ** (t - time - 1) * t for t in range(time + 1, end + 1))
        expected += 0 if terminates and end == length else 0.5 ** (end - time) * 100 * end
        assert value == pytest.approx(expected)


def test_agents_that_leave_keep_their_final_rewards_and_have_no_later_transitions():
    buffer, config = filled(
        toys.Leavers,
        {"policy.model.frame_stack_num": 1, "env.teams": [list(toys.Leavers.spans)]},
        5,
    )
    drawn, _ = buffer.sample(0, np.linspace(0, 1, 500, endpoint=False))
    times = [sorted(set(drawn.row[drawn.seat == seat].tolist())) for seat in range(3)]
    assert times == [[0, 1, 2], list(range(10)), [5, 6]]
    for seat, last in enumerate([2, 9, 6]):
        targets = targets_at(buffer, config, [last], seat)
        assert targets.reward[:, 0].tolist() == [10 * (last + 1), 0, 0]
        assert targets.value[0, 0] == 10 * (last + 1) and not targets.continues[0, 0]
    # At time 3, `late` acts alone: no team-mate's policy is a target, and their actions vary.
    targets = targets_at(buffer, config, [3] * 40, seat=1)
    assert targets.policy_counts[0, 0].tolist() == [True] * 2 + [False] * 4
    assert len(np.unique(targets.action[0, :, :2], axis=0)) == 1
    assert len(np.unique(targets.action[0, :, 2:], axis=0)) == 4


def test_the_joint_action_holds_each_team_mate_in_its_slot():
    buffer, config = filled(toys.Rowers, {}, 2)
    (bow, _), stern = buffer.arrays["action"][1]
    for seat in (0, 1):
        assert targets_at(buffer, config, [1], seat).action[0, 0].tolist() == [bow, 0, *stern]
    buffer, config = filled(toys.Rowers, {"policy.teammates": "ignore"}, 2)
    assert (
        targets_at(buffer, config, [1], 1).action[0, 0].tolist()
        == buffer.arrays["action"][1, 1].tolist()
    )
