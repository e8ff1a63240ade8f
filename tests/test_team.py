import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import lzero_ma
from lzero_ma.envs.source import find_env
from lzero_ma.errors import InputError
from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.helpers import assert_same_weights, rows_of, train


def play(team, env, seed):
    """As a user would, in each of the three interfaces."""
    team.reset(seed=seed)
    result, returns = env.reset(seed=seed), {}
    if hasattr(env, "agent_iter"):
        for agent in env.agent_iter():
            observation, reward, terminated, truncated, _ = env.last()
            returns[agent] = returns.get(agent, 0) + reward
            env.step(None if terminated or truncated else team.act({agent: observation})[agent])
    elif hasattr(env, "agents"):
        while env.agents:
            acting = {agent: result[0][agent] for agent in env.agents}
            result = env.step(
                team.act(acting, env.state() if isinstance(env, toys.Rowers) else None)
            )
            returns = {a: returns.get(a, 0) + result[1].get(a, 0) for a in env.possible_agents}
    else:
        while len(result) == 2 or not (result[2] or result[3]):
            result = env.step(team.act(result[0]))
            returns[0] = returns.get(0, 0) + result[1]
    return np.mean(list(returns.values()))


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (toys.Drift, {}),
        (toys.Rowers, {}),
        (toys.Rowers, {"env.observe": "local", "policy.share_parameters": False}),
        (
            toys.Rowers,
            {"policy.type": "mappo", "policy.ppo.lstm": True, "policy.eval_temperature": 1},
        ),
        (toys.Leavers, {}),
        ("classic/tictactoe-v3", {}),
    ],
)
def test_the_policy_file_alone_reproduces_the_logged_evaluation(env, options, tmp_path):
    train(env, tmp_path / "run", 200, options)
    (logged,) = rows_of(tmp_path / "run", "eval")
    shutil.move(tmp_path / "run" / "policy.safetensors", tmp_path / "alone.safetensors")
    shutil.rmtree(tmp_path / "run")
    team = lzero_ma.load_policy(tmp_path / "alone.safetensors")
    returns = [play(team, find_env(env).make().env, 1_000_000 + episode) for episode in range(2)]
    assert [np.mean(returns), np.std(returns)] == pytest.approx(
        [logged["return_mean"], logged["return_std"]], rel=1e-12
    )


@pytest.fixture(scope="module")
def rowers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rowers")
    train(toys.Rowers, folder, 200, {"policy.model.frame_stack_num": 2})
    return folder


@pytest.mark.parametrize("search", [True, False])
def test_each_agent_can_act_alone(rowers, search):
    together, *alone = (lzero_ma.load_policy(rowers) for _ in range(3))
    env = toys.Rowers()
    observations, _ = env.reset(seed=0)
    while env.agents:
        together.value(observations, env.state())  # changes nothing
        actions = together.act(observations, env.state(), search)
        for team, (agent, observation) in zip(alone, observations.items(), strict=True):
            own = team.act({agent: observation}, env.state(), search)
            assert list(own) == [agent] and (own[agent] == actions[agent]).all()
        observations, *_ = env.step(actions)
    assert together.act({}, env.state()) == {}


@pytest.mark.parametrize(
    ("observation", "state", "message"),
    [
        ({"bow": [0]}, None, r"pass state=env.state\(\)"),
        ({"bow": [0]}, [0], "2 finite numbers"),
        ({"bow": [0]}, "here", "2 finite numbers"),
        ({"cox": [0]}, [0, 0], "keys from"),
        ([0], [0, 0], "must be a dict"),
        ({"bow": [0, 0]}, [0, 0], "bow: its observation does not fit"),
        ({"bow": [np.nan]}, [0, 0], "bow: its observation holds a NaN"),
    ],
)
def test_bad_input_is_named(rowers, observation, state, message):
    with pytest.raises(InputError, match=message):
        lzero_ma.load_policy(rowers).act(observation, state)


@given(place=st.floats(0, 1, exclude_max=True), bit=st.integers(0, 7), cut=st.booleans())
def test_a_damaged_policy_file_is_refused(rowers, place, bit, cut):
    data, path = bytearray((rowers / "policy.safetensors").read_bytes()), rowers / "damaged"
    index = int(place**4 * len(data))  # mostly in the header
    data[index] ^= 1 << bit
    path.write_bytes(data[:index] if cut else data)
    try:
        loaded = Snapshot.load(path)
        loaded.build()
    except InputError as error:
        assert "damaged" in str(error) or "fit" in str(error)
    else:  # the bit was in padding
        assert_same_weights(loaded.weights, Snapshot.load(rowers).weights)


def test_other_files_are_refused(tmp_path):
    header = {"lzero_ma": json.dumps({"format_version": 99})}
    for name, metadata in (("foreign", None), ("newer", header)):
        safetensors.numpy.save_file({"w": np.zeros(1)}, tmp_path / name, metadata)
    messages = {
        "foreign": "not an lzero-ma policy",
        "newer": "needs a newer",
        "missing": "neither",
        "": "holds no",
    }
    for name, message in messages.items():
        with pytest.raises(InputError, match=message):
            lzero_ma.load_policy(tmp_path / name)
