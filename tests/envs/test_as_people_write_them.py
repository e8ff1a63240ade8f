"""Environments as people really write them: each gives the right result, or is refused."""

import os
import sys
import types
from functools import partial
from typing import ClassVar

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo.utils.conversions import turn_based_aec_to_parallel

from lzero_ma.envs.actions import ActionCodec
from lzero_ma.envs.adapters import adapt
from lzero_ma.envs.observations import ObservationCodec
from lzero_ma.errors import InputError
from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.helpers import assert_same_run, cli, cli_json, joined, rows_of, setup_of, train

THE_ONLY_ONE = toys.Drift()


def the_only_one():
    return gymnasium.wrappers.TimeLimit(THE_ONLY_ONE, 10)


class OnOneSimulator(toys.Drift):
    simulator = toys.Drift()

    def reset(self, **keywords):
        return self.simulator.reset(**keywords)

    def step(self, action):
        return self.simulator.step(action)


class Licensed(toys.Drift):
    """Only one may be open on the machine."""

    def __init__(self, licence, **keywords):
        super().__init__(**keywords)
        os.mkdir(licence)
        self.licence = licence

    def close(self):
        os.rmdir(self.licence)


def normalised(wrapper="NormalizeObservation"):
    return gymnasium.wrappers.TimeLimit(getattr(gymnasium.wrappers, wrapper)(toys.Drift()), 10)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("the_only_one", [], "same environment every time"),
        ("the_only_one", ["env.collector_env_num=1"], "same environment every time"),
        ("OnOneSimulator", [], "share their state"),
        ("Licensed", ["env.kwargs.licence=licence"], "env.collector_env_num=1"),
        ("normalised", [], "NormalizeObservation keeps running statistics"),
        ("normalised", ["env.kwargs.wrapper=NormalizeReward"], "it is not needed"),
    ],
)
def test_what_would_mislead_is_refused(name, flags, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = [part for flag in flags for part in ("--set", flag)]
    for command in ("check", "train"):
        status, _, errors = cli(capsys, command, f"{__name__}:{name}", *flags)
        assert status == 2 and message in errors
    assert not list(tmp_path.iterdir())


def test_the_global_generator_is_not_shared_state():
    class Global(toys.Steady):
        def reset(self, *, seed=None, options=None):
            np.random.seed(seed)
            return super().reset()

        def step(self, action):
            return np.float32([np.random.random()]), 0.0, False, False, {}

    assert setup_of(Global).traits.identity.trace


@pytest.mark.parametrize(
    "options",
    [
        {"workers.count": 1},
        {"workers.count": 1, "policy.type": "ippo"},
        {"curriculum.type": "random", "curriculum.tasks": {"noise": [0.1, 0.2]}},
        {"workers.count": 1, "population.size": 2, "population.round_env_steps": 50},
    ],
)
def test_a_simulator_that_opens_only_once_trains_and_evaluates(options, tmp_path, capsys):
    options = options | {"env.collector_env_num": 1, "eval.every_env_steps": 50, "eval.episodes": 7}
    train(Licensed, tmp_path / "one", 150, options | {"env.kwargs.licence": tmp_path / "licence"})
    train(toys.Drift, tmp_path / "plain", 150, options | {"workers.count": 0})
    assert_same_run(tmp_path / "one", tmp_path / "plain")
    assert cli_json(capsys, "eval", tmp_path / "one")["episodes"] == 7
    flags = ["--set", f"env.kwargs.licence={tmp_path}/licence", "--set", "env.collector_env_num=1"]
    assert cli(capsys, "check", f"{__name__}:Licensed", *flags)[0] == 0


class OpenHands(toys.Duel):
    def state(self):
        return np.ones(4)


def test_against_opponents_acting_sees_no_state_unless_asked():
    league = {"league.opponents": "self"}
    assert setup_of(OpenHands, league).spec.state_size == setup_of(OpenHands).spec.state_size == 0
    assert setup_of(OpenHands, league | {"env.observe": "state"}).spec.state_size == 4
    assert setup_of(toys.Rowers).spec.state_size == 2


@pytest.mark.parametrize(
    ("env", "sides"),
    [
        ("mpe2.simple_tag_v4:parallel_env", ((0, 1, 2), (3,))),
        ("classic/tictactoe-v3", ((0,), (1,))),
    ],
)
def test_without_a_league_each_side_plays_for_itself(env, sides, tmp_path):
    train(env, tmp_path, 400, {"eval.every_env_steps": 40})
    snapshot = Snapshot.load(tmp_path)
    assert snapshot.spec.teams == sides and snapshot.facts["env_step"] == 400
    for kind in ("eval", "collect"):
        assert tuple(rows_of(tmp_path, kind)[-1]["return_by_agent"]) == snapshot.spec.agents


def test_agents_with_a_common_goal_stay_one_team():
    assert len(setup_of("mpe2.simple_spread_v4:parallel_env").spec.teams) == 1


@pytest.mark.parametrize(
    ("shape", "image"),
    [
        ((84, 84, 12), (12, 84, 84)),
        ((12, 84, 84), (12, 84, 84)),
        ((60, 80, 9), (9, 60, 80)),
        ((9, 60, 80), (9, 60, 80)),
        ((4, 84, 84, 3), (12, 84, 84)),
        ((16, 16, 32), (32, 16, 16)),
    ],
)
def test_the_channels_of_an_image_are_found(shape, image):
    assert ObservationCodec(spaces.Box(0, 255, shape, np.uint8)).images == (image,)


def test_stacked_frames_become_channels():
    codec = ObservationCodec(spaces.Box(0, 255, (84, 84, 12), np.uint8))
    out = np.zeros(codec.size, np.uint8)
    codec.write(np.broadcast_to(np.arange(12, dtype=np.uint8), (84, 84, 12)), out)
    assert (out.reshape(12, -1) == np.arange(12)[:, None]).all()
    assert ObservationCodec(codec.space, max_last_channels=4).images == ((84, 84, 12),)


class MaskedByMethod(toys.TwoOfAHundred):
    def __init__(self):
        super().__init__(mask_in_info=True)

    def observe(self):
        observation, info = super().observe()
        self.mask = [bool(entry) for entry in info["action_mask"]]
        return observation, {}

    def action_masks(self):
        return self.mask


def test_masks_from_a_method_are_honoured_under_wrappers(tmp_path):
    team = train(lambda: gymnasium.wrappers.TimeLimit(MaskedByMethod(), 5), tmp_path, 120)
    assert team.act([0], info={"action_mask": np.arange(100) == 17}) == 17
    with pytest.raises(InputError, match=r"action_masks\(\)"):
        team.act([0])


def test_gymnasiums_own_mask_formats():
    binary = ActionCodec(spaces.MultiBinary((1, 3)))
    assert binary.flatten_mask(np.int8([[0, 1, 2]])).tolist() == [1, 0, 0, 1, 1, 1]
    nested = ActionCodec(spaces.MultiDiscrete([[1, 2], [3, 1]]))
    mask = ((np.int8([1]), np.int8([0, 1])), (np.int8([1, 0, 1]), np.int8([1])))
    assert nested.flatten_mask(mask).tolist() == [1, 0, 1, 1, 0, 1, 1]


class Relay(pettingzoo.AECEnv):
    """Two moves. Each agent observes its own number, always in the same array."""

    metadata: ClassVar = {"name": "relay"}
    possible_agents: ClassVar = ["one", "two"]

    def __init__(self, blind_at_the_end=False):
        self.shown, self.blind = np.zeros(1, np.float32), blind_at_the_end

    def observation_space(self, agent):
        return toys.box(1, 2)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = list(self.possible_agents), "one"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self.infos = {agent: {} for agent in self.agents}

    def observe(self, agent):
        self.shown[0] = 1 + self.possible_agents.index(agent)
        return None if self.blind and self.truncations[agent] else self.shown

    def step(self, action):
        if action is None:
            return self._was_dead_step(action)
        self.truncations = dict.fromkeys(self.agents, self.agent_selection == "two")
        self.agent_selection = {"one": "two", "two": "one"}[self.agent_selection]
        return None


@pytest.mark.parametrize("blind", [False, True])
def test_an_agents_last_observation_is_its_own(blind):
    segment = joined(setup_of(partial(Relay, blind)))
    last = segment.seen & ~segment.acted
    assert last.sum() == 40 and (segment.terminated[last] == blind).all()
    assert (segment.observation[last, 0] == 1 + np.nonzero(last)[1]).all()


def test_a_turn_based_game_behind_the_parallel_wrapper_is_played_in_turns(tmp_path):
    def game():
        return pettingzoo.make("aec", "classic/tictactoe-v3")

    train(lambda: turn_based_aec_to_parallel(game()), tmp_path / "wrapped", 160)
    train(game, tmp_path / "plain", 160)
    assert_same_run(tmp_path / "wrapped", tmp_path / "plain")


def test_the_old_gym_is_named_with_its_wrapper(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym.core", types.ModuleType("gym.core"))
    old_env, old_box = (type(name, (), {"__module__": "gym.core"}) for name in ("Env", "Box"))
    with pytest.raises(InputError, match="shimmy"):
        adapt(type("Mine", (old_env,), {})())
    with pytest.raises(InputError, match=r"old `gym` package. Use gymnasium.spaces"):
        setup_of(partial(toys.OneShot, old_box(), toys.box(1)))


class Fallible(toys.Leavers):
    def state(self):
        if "early" not in self.agents:
            raise AttributeError("'NoneType' object has no attribute 'position'")
        return np.float32([self.time])


def test_a_state_that_fails_once_an_agent_has_left_keeps_its_last_value():
    segment = joined(setup_of(Fallible, {"env.observe": "state"}))
    assert segment.state[segment.env == 0, 0].tolist() == [0, 1, 2, *[2] * 8]


@pytest.mark.parametrize("body", ["Swimmer-2x1", "Reacher-2x1"])
def test_friction_on_a_body_without_contacts_is_refused(body):
    with pytest.raises(InputError, match="friction has no effect"):
        setup_of(f"mamujoco:{body}", {"env.kwargs.friction": 2})
