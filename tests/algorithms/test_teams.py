"""Joint planning, memory and the environments of cooperative research, through whole runs."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import lzero_ma
from lzero_ma.errors import InputError
from tests import toys
from tests.helpers import assert_same_run, joined, learn, rows_of, setup_of, train

JOINT = {"policy.planning": "joint"}


class Whisper(gymnasium.Env):
    """Two agents as tuples. Only the first sees a sign, and only the second is paid to name it."""

    observation_space = spaces.Tuple([toys.box(1)] * 2)
    action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def reset(self, *, seed=None, options=None):
        self.sign = seed % 2
        return (np.float32([2 * self.sign - 1]), np.zeros(1, np.float32)), {}

    def step(self, actions):
        rewards = [0.25, float(actions[1] == self.sign)]
        return (np.zeros(1, np.float32),) * 2, rewards, True, False, {}


def test_a_common_reward_is_the_teams_sum():
    own, common = (joined(setup_of(Whisper, {"env.common_reward": on})) for on in (False, True))
    assert set(map(tuple, own.reward[own.terminated.all(1)])) == {(0.25, 0), (0.25, 1)}
    assert set(map(tuple, common.reward[common.terminated.all(1)])) == {(0.25, 0.25), (1.25, 1.25)}


def test_a_joint_search_uses_what_any_team_mate_sees(tmp_path):
    team = learn(Whisper, tmp_path, 3000, JOINT | {"env.common_reward": True})
    assert rows_of(tmp_path, "eval")[-1]["return_mean"] == 1.25
    assert [team.act(Whisper().reset(seed=sign)[0])[1] for sign in (0, 1)] == [0, 1]


def test_foraging_is_found_by_its_id(tmp_path):
    options = JOINT | {"env.common_reward": True}
    team = train("Foraging-8x8-2p-2f-coop-v3", tmp_path, 120, options)
    env = gymnasium.make("Foraging-8x8-2p-2f-coop-v3")
    assert env.action_space.contains(team.act(env.reset(seed=0)[0]))


def test_training_may_see_the_state_but_acting_does_not(tmp_path):
    options = {"env.observe": "local", "policy.train_with_state": True}
    team = learn(toys.Rowers, tmp_path, 1400, options)
    seen = toys.Rowers().reset(seed=0)[0]
    assert team.value(seen) == team.value(seen, state=np.array([0.5, 3]))
    assert team._policy.models[0].features.privileged.mean[0, 1] == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (toys.Rowers, JOINT | {"policy.model.memory": True}),
        (toys.Rowers, {"env.observe": "local", "policy.train_with_state": True}),
        ("volleyball:2v2", JOINT | {"league.opponents": "pfsp", "league.every_env_steps": 80}),
        (toys.Nim, {"policy.model.memory": True, "league.opponents": "fsp"}),
    ],
)
def test_a_run_resumes_exactly(env, options, tmp_path):
    train(env, tmp_path / "whole", 240, options | {"eval.every_env_steps": 120})
    for steps in (120, 240):
        train(env, tmp_path / "parts", steps, options | {"eval.every_env_steps": 120})
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert lzero_ma.load_policy(tmp_path / "parts").agents


@pytest.mark.parametrize(
    ("env", "planning", "need"),
    [
        (toys.Bandit, "joint", "team-mates who move at the same time"),
        (toys.Nim, "joint", "team-mates who move at the same time"),
        (toys.Rowers, "alternating", "a turn-based game"),
    ],
)
def test_planning_that_does_not_suit_the_environment_is_refused(env, planning, need):
    with pytest.raises(InputError, match=need):
        setup_of(env, {"policy.planning": planning})
