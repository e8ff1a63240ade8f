"""Toy tasks whose answers are known, through the whole trainer."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

import lzero_ma
from lzero_ma.errors import InputError
from lzero_ma.model import SampledEfficientZeroModel
from tests import toys
from tests.helpers import learn, rows_of, train

ZERO = np.zeros(1, np.float32)
PUBLISHED = {"preset": "published", "policy.batch_size": 64, "policy.num_simulations": 20}
PPO = {"policy.type": "mappo", "policy.learning_rate": 5e-3}


def last_return(folder):
    return rows_of(folder, "eval")[-1]["return_mean"]


@pytest.mark.parametrize(
    ("scale", "shift", "options"),
    [(1e-4, 0, {}), (1e6, 0, {}), (10, -20, {}), (1, 0, PUBLISHED)],
)
def test_a_bandit_at_any_scale(scale, shift, options, tmp_path):
    # A shift puts the peak's last few percent inside one bin, and the model fits that last.
    team = learn(partial(toys.Bandit, scale, shift), tmp_path, 20_000 if shift else 8000, options)
    assert team.act(ZERO) == pytest.approx(0.7, abs=0.1)
    assert team.act(ZERO, search=False) == pytest.approx(0.7, abs=0.12)


@pytest.mark.parametrize(
    "options", [{}, {"policy.td_steps": 3}, PUBLISHED, PPO | {"policy.game_segment_length": 10}]
)
def test_a_time_limit_bootstraps(options, tmp_path):
    options = options | {"policy.discount_factor": 0.9}
    team = learn(toys.Steady, tmp_path, 20_000, options)
    assert team.value(ZERO) == pytest.approx(10, abs=0.7)


@pytest.mark.parametrize("options", [{}, PPO])
def test_a_true_ending_does_not(options, tmp_path):
    options = options | {"policy.discount_factor": 0.9}
    team = learn(
        partial(toys.Clock, 2, True),
        tmp_path,
        16_000 if "policy.type" in options else 4000,
        options,
    )
    assert [team.value(ZERO), team.value(ZERO + 1)] == pytest.approx([1 + 0.9 * 2, 2], abs=0.15)


@pytest.mark.parametrize(
    ("observe", "share", "teammates"),
    [
        ("state", True, "predict"),
        ("state", True, "ignore"),
        ("local", True, "predict"),
        ("local", False, "ignore"),
    ],
)
def test_unequal_agents_learn_a_shared_task(observe, share, teammates, tmp_path):
    options = {
        "env.observe": observe,
        "policy.share_parameters": share,
        "policy.teammates": teammates,
    }
    learn(
        toys.Rowers,
        tmp_path,
        6000,
        options | {"policy.discount_factor": 0.3, "eval.episodes": 10},
    )
    assert last_return(tmp_path) > -0.7  # doing nothing gets -1.7, and random play -8.4


@pytest.mark.parametrize("options", [{}, PPO, PPO | {"policy.type": "ippo"}])
def test_a_box_agent_beside_a_discrete_one(options, tmp_path):
    team = learn(toys.OddCouple, tmp_path, 16_000 if "policy.type" in options else 4000, options)
    actions = team.act({"glider": np.zeros(2), "picker": np.zeros(3)})
    assert actions["picker"] == 2 and actions["glider"] == pytest.approx(-0.5, abs=0.15)


@pytest.mark.parametrize("options", [{}, PPO])
def test_multi_discrete_actions_with_a_dict_observation(options, tmp_path):
    observed = spaces.Dict({"wanted": spaces.Discrete(3), "noise": spaces.Tuple([toys.box(1)])})

    def reward(observation, action):
        return float(action[0] == observation["wanted"]) + float(action[1] == 3)

    env = partial(toys.OneShot, observed, spaces.MultiDiscrete([3, 4]), reward)
    team = learn(env, tmp_path, 16_000 if "policy.type" in options else 4000, options)
    for wanted in range(3):
        assert team.act({"wanted": wanted, "noise": (ZERO,)}).tolist() == [wanted, 3]


def test_both_ends_of_an_uneven_box_are_reached(tmp_path):
    actions = spaces.Box(np.array([0, -5], np.float32), np.array([90, -1], np.float32))
    env = partial(
        toys.OneShot, toys.box(1), actions, lambda _, action: action[0] / 90 - action[1] / 4
    )
    team = learn(env, tmp_path, 10_000)
    assert team.act(ZERO) == pytest.approx([90, -5], rel=0.01)


@pytest.mark.parametrize("in_info", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {
            "policy.model.num_of_sampled_actions": 20,
            "policy.reanalyze_ratio": 1,
        },
        {
            "policy.model.num_of_sampled_actions": 20,
            "policy.reanalyze_ratio": 1,
            "policy.search_rule": "puct",
        },
        {"policy.type": "ippo"},
    ],
)
def test_never_an_illegal_action(in_info, options, tmp_path):
    team = train(partial(toys.TwoOfAHundred, in_info), tmp_path, 200, options)
    env = toys.TwoOfAHundred(in_info)
    for seed in range(10):
        observation, info = env.reset(seed=seed)
        assert team.act(observation, search=seed % 2, info=info) in env.legal


class Spot(toys.OneShot):
    """A picture whose bright half says which action pays."""

    def __init__(self):
        super().__init__(spaces.Box(0, 255, (16, 12, 3), np.uint8), spaces.Discrete(2))
        self.reward = lambda picture, action: float(picture[8 * action, 0, 0] > 0)

    def reset(self, *, seed=None, options=None):
        self.observation = np.zeros((16, 12, 3), np.uint8)
        self.observation[8 * (seed % 2) :][:8] = 200
        return self.observation, {}


@pytest.mark.parametrize("options", [{"policy.model.frame_stack_num": 2}, PPO])
def test_images(options, tmp_path):
    team = learn(Spot, tmp_path, 16_000 if "policy.type" in options else 4000, options)
    assert any(isinstance(module, nn.Conv2d) for module in team._policy.modules())
    assert last_return(tmp_path) == 1


class Cue(toys.Steady):
    """Shows a cue once, and pays for repeating it two steps later."""

    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time, self.cue = 0, seed % 2
        return ZERO + 2 * self.cue - 1, {}

    def step(self, action):
        self.time += 1
        return ZERO, float(self.time == 3 and action == self.cue), self.time == 3, False, {}


@pytest.mark.parametrize(
    "options", [{"policy.model.frame_stack_num": 3}, PPO | {"policy.ppo.lstm": True}]
)
def test_memory(options, tmp_path):
    learn(Cue, tmp_path, 16_000 if "policy.type" in options else 4000, options)
    assert last_return(tmp_path) == 1


class GeluModel(SampledEfficientZeroModel):
    def build_dynamics(self, inputs, outputs):
        return nn.Sequential(
            nn.Linear(inputs, 96), nn.GELU(), nn.Dropout(0.01), nn.Linear(96, outputs)
        )


def test_a_users_own_model_learns_through_the_callback_path(tmp_path):
    team = learn(toys.OddCouple, tmp_path, 6000, {"policy.model.custom_class": GeluModel})
    assert all(
        model.compiled() is None and isinstance(model, GeluModel) for model in team._policy.models
    )
    with pytest.raises(InputError, match="GeluModel"):
        lzero_ma.load_policy(tmp_path)
    loaded, seen = (
        lzero_ma.load_policy(tmp_path, model=GeluModel, which="last"),
        {"glider": [0, 0], "picker": [0, 0, 0]},
    )
    actions = loaded.act(seen)
    assert actions == team.act(seen)
    assert actions["picker"] == 2 and actions["glider"] == pytest.approx(-0.5, abs=0.2)


@pytest.mark.parametrize(("length", "expected"), [(1, 1), (2, 2), (None, 30)])
def test_episodes_of_any_length_train_and_evaluation_ends(length, expected, tmp_path):
    train(partial(toys.Steady, length), tmp_path, 200, {"env.max_episode_steps": 30})
    assert last_return(tmp_path) == expected
    assert rows_of(tmp_path)[-1]["train_iter"] > 0
