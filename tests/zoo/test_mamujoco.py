import numpy as np
import pytest
from gymnasium_robotics import mamujoco_v1
from pettingzoo.test import parallel_api_test

from lzero_ma.errors import InputError
from lzero_ma.zoo.multiagent_mujoco.envs import make
from lzero_ma.zoo.multiagent_mujoco.envs.scenarios import SPLITS
from tests.helpers import rows_of, train

WORKING = {scenario: splits for scenario, splits in SPLITS.items() if "Coupled" not in scenario}
NAMES = [f"{scenario}-{split}" for scenario, splits in WORKING.items() for split in splits]
NAMES += [*WORKING, "ManySegmentSwimmer-3x2", "ManySegmentAnt-2x2"]


@pytest.mark.parametrize("name", NAMES)
def test_equals_upstream_step_for_step(name):
    scenario, _, split = name.partition("-")
    envs, random = (
        [make(name), mamujoco_v1.parallel_env(scenario, split or None)],
        np.random.default_rng(0),
    )
    for env in envs:
        env.reset(seed=1)
    for step in range(60):
        actions = {
            a: random.uniform(-0.4, 0.4, envs[0].action_space(a).shape)
            for a in envs[0].possible_agents
        }
        for env in envs if step == 50 else ():  # faster than some observations are clipped at
            env.unwrapped_body = getattr(env, "_body", None) or env.single_agent_env
            env.unwrapped_body.unwrapped.data.qvel[:] = 30
        ours, theirs = (env.step(actions) for env in envs)
        assert ours[1:4] == theirs[1:4]
        np.testing.assert_array_equal(envs[0].state(), envs[1].state())
        for agent, observation in ours[0].items():
            if scenario == "Pusher":  # upstream's order is left to chance
                np.testing.assert_array_equal(np.sort(observation), np.sort(theirs[0][agent]))
            elif scenario != "ManySegmentAnt":
                np.testing.assert_array_equal(observation, theirs[0][agent])


@pytest.mark.parametrize("name", ["Humanoid-9|8", "Pusher-3p", "InvertedPendulum"])
def test_unequal_sizes_and_other_bounds_train(name, tmp_path):
    train(f"mamujoco:{name}", tmp_path, 160)
    assert rows_of(tmp_path)[-1]["train_iter"] > 0


def test_the_shared_reward_is_counted_once(tmp_path):
    team, env = (
        train("mamujoco:Hopper-3x1", tmp_path, 40, {"eval.episodes": 1, "eval.seed": 7}),
        make("Hopper-3x1"),
    )
    observations, total = env.reset(seed=7)[0], 0
    team.reset(seed=7)
    while env.agents:
        observations, rewards, *_ = env.step(team.act(observations, env.state()))
        total += rewards["agent_0"]
    assert rows_of(tmp_path, "eval")[0]["return_mean"] == pytest.approx(total, rel=1e-12)


def test_follows_pettingzoos_api():
    env = make("Hopper-3x1")
    parallel_api_test(env, num_cycles=50)
    assert env.state_space.contains(env.state())


def test_pusher_orders_its_observations_the_same_way_every_time():
    def observed():
        env = make("Pusher-3p")
        env.reset(seed=0)
        return np.concatenate(
            [*env.step({a: np.ones(env.action_space(a).shape) for a in env.agents})[0].values()]
        )

    assert len({observed().tobytes() for _ in range(12)}) == 1


def test_many_segment_ant_observes_the_joints_that_it_drives():
    env = make("ManySegmentAnt-3x1", agent_obsk=0)
    observations, body = env.reset(seed=0)[0], env._body.unwrapped
    angles = body.data.qpos[body.model.jnt_qposadr[body.model.actuator_trnid[:, 0]]].reshape(3, 4)
    for seat, observation in enumerate(observations.values()):
        assert np.isin(angles, observation).all(1).tolist() == [n == seat for n in range(3)]


def test_tasks_scale_the_body_as_built():
    def after_steps(env):
        env.reset(seed=0)
        for _ in range(30):
            env.step({agent: np.full(3, 0.5) for agent in env.possible_agents})
        return env.state().tolist()

    env = make("HalfCheetah-2x3")
    usual = after_steps(env)
    for task in ({"mass": 2.0, "friction": 1.0}, {"mass": 1.0, "friction": 0.3}):
        env.set_task(**task)
        assert usual != after_steps(env) == after_steps(make("HalfCheetah-2x3", **task))
    env.set_task(friction=1.0)
    assert after_steps(env) == pytest.approx(usual, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Hoper-3x1", {}, "did you mean 'Hopper'"),
        ("Ant-3x1", {}, "Ant-2x4 or Ant-2x4d or Ant-4x2"),
        ("ManySegmentSwimmer", {}, "AGENTSxSEGMENTS"),
        ("ManySegmentSwimmer-999x9", {}, "2 to 200"),
        ("Hopper-3x1", {"agent_obsk": None}, "agent_obsk must be"),
        ("Hopper-3x1", {"mass": 0}, "mass must be"),
        ("Ant-4x2", {"include_cfrc_ext_in_observation": False}, "cannot share out"),
        ("CoupledHalfCheetah-1p1", {}, "tendon's Jacobian"),
    ],
)
def test_refusals(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        make(name, **kwargs)
