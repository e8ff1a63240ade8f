from functools import partial

import gymnasium
import numpy as np
import pytest

from lzero_ma.errors import InputError, RunError
from tests import toys
from tests.helpers import joined, setup_of

TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"
ONE_ENV = {"env.collector_env_num": 1, "policy.game_segment_length": 60}


def test_tic_tac_toe_credits_the_loser():
    segment = joined(setup_of(TIC_TAC_TOE, ONE_ENV))
    over = segment.terminated.any(1)
    outcomes = {tuple(row) for row in segment.reward[over].tolist()}
    assert {(1, -1), (-1, 1)} <= outcomes <= {(1, -1), (-1, 1), (0, 0)}
    assert segment.terminated[over].all() and segment.seen[over].all()
    assert not segment.reward[~over].any() and (segment.acted[~over].sum(1) == 1).all()
    # Each player's rows are linked across the other's turns.
    assert segment.previous_rows()[:4].tolist() == [[-1, -1], [-1, -1], [0, -1], [-1, 1]]


def test_our_time_limit_truncates_a_turn_based_game_for_both_players():
    segment = joined(setup_of(TIC_TAC_TOE, ONE_ENV | {"env.max_episode_steps": 3}))
    assert segment.seen[3].all() and not segment.acted[3].any() and not segment.terminated.any()
    assert segment.observation[3].sum(1).tolist() == [3, 3]


class Faulty(toys.Rowers):
    def __init__(self, part, value):
        self.part, self.value = part, value

    def step(self, actions):
        results = super().step(actions)
        if self.time == 3 and self.part < 2:
            results[self.part]["stern"] = self.value
        return results

    def state(self):
        return self.value if self.part == 2 and self.time == 3 else super().state()


@pytest.mark.parametrize(
    ("part", "value", "message"),
    [
        (0, [0, np.nan], "stern, at step 3 .* observation holds a NaN"),
        (0, [0, 0, 0], r"stern, at step 3 .* has shape \(3,\)"),
        (0, None, "stern, at step 3 .* other than numbers"),
        (1, np.inf, "stern, at step 3 .* reward holds a NaN"),
        (1, None, "stern, at step 3 .* reward must be one number"),
        (1, np.zeros(2), "stern, at step 3 .* reward must be one number"),
        (2, [np.nan, 0], "at step 3 .* state holds a NaN"),
        (2, [0], r"at step 3 .* state\(\) has 1 entries"),
    ],
)
def test_a_fault_names_agent_and_step(part, value, message):
    with pytest.raises(RunError, match=message):
        joined(setup_of(partial(Faulty, part, value)))


def test_an_empty_mask_is_named():
    class Stuck(toys.TwoOfAHundred):
        def observe(self):
            return np.zeros(1), {"action_mask": np.zeros(100)}

    with pytest.raises(RunError, match="allows no action"):
        joined(setup_of(partial(Stuck, True)))


def test_an_environment_may_reuse_its_observation_array():
    class Reusing(toys.Clock):
        shared = np.zeros(1, np.float32)

        def step(self, action):
            self.shared[:], *rest = super().step(action)
            return self.shared, *rest

    assert joined(setup_of(Reusing)).observation[:7, 0, 0].tolist() == [0, 1, 2, 3, 4, 5, 0]


def needs_a_package():
    raise RuntimeError("install more") from ModuleNotFoundError("pygame")


class OldApi(toys.Steady):
    def reset(self, *, seed=None, options=None):
        return np.zeros(1)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("Pendulm-v1", "Pendulum"),
        ("mamujoko:Hopper-3x1", "families: mamujoco"),
        ("no_such_module:make", "cannot import no_such_module"),
        ("tests.toys:Drfit", "did you mean 'Drift'"),
        (dict, "got a dict"),
        (toys.Drift(), "a function that makes"),
        (needs_a_package, "cannot make .*install more"),
        (OldApi, r"reset\(\) must return \(observation, info\)"),
    ],
)
def test_an_unusable_environment_is_refused_with_the_cause(env, message):
    with pytest.raises(InputError, match=message):
        setup_of(env)


def test_three_ways_to_name_an_environment():
    gymnasium.register("TestDrift-v0", toys.Drift, kwargs={"length": 4})
    named = [
        setup_of(env).config.env.env_id for env in ("TestDrift-v0", "tests.toys:Drift", toys.Drift)
    ]
    assert named == ["TestDrift-v0", "tests.toys:Drift", "tests.toys:Drift"]
