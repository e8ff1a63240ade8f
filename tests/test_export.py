"""Exported policies, played by onnxruntime beside the team that they came from."""

from functools import partial

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

from lzero_ma.envs.source import find_env
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.team import Team
from tests import toys
from tests.helpers import cli, setup_of, stirred

PARTS = spaces.Dict(
    {"eye": spaces.Box(0, 255, (8, 10, 3), np.uint8), "mood": spaces.Discrete(3, start=1)}
)
FOUR = "classic/connect_four-v3"
DIALS = spaces.Box(np.float32([[0, -5]]), np.float32([[90, -1]]))


@pytest.mark.parametrize(
    ("env", "options", "inputs"),
    [
        (toys.Rowers, {"policy.model.frame_stack_num": 3}, "observation state agent memory"),
        (toys.OddCouple, {"policy.model.frame_stack_num": 1}, "observation agent"),
        (toys.TwoOfAHundred, {}, "observation action_mask"),
        (FOUR, {"policy.model.latent_state_dim": 4 * 42}, "observation agent action_mask"),
        (toys.Drift, {"policy.type": "ippo", "policy.ppo.lstm": True}, "observation memory"),
        (
            partial(toys.OneShot, PARTS, DIALS),
            {"env.action_bins": 7},
            "observation.eye observation.mood",
        ),
    ],
)
def test_onnxruntime_plays_the_same_actions(env, options, inputs, tmp_path, capsys):
    setup = setup_of(env, options)
    snapshot = Snapshot(setup.config, setup.spec, stirred(setup.build_policy()).weights())
    snapshot.save(tmp_path / "policy.safetensors")
    export = ("export", tmp_path, "--out", tmp_path / "policy.onnx")
    assert cli(capsys, *export)[0] == 0 and "replaces nothing" in cli(capsys, *export)[2]
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    shapes = {one.name: one.shape[1:] for one in session.get_inputs()}
    assert list(shapes) == inputs.split()

    team, env = Team(snapshot), find_env(env).make()
    for seed in range(4):
        team.reset(seed)
        step, memories = env.reset(seed), {}
        while step.acting:
            state, actions = env.state() if "state" in shapes else None, {}
            for seat in step.acting:
                seen, agent = step.observations[seat], team.agents[seat]
                if env.api == "gymnasium":
                    actions[seat] = team.act(seen, search=False)
                else:
                    actions[seat] = team.act({agent: seen}, state, search=False)[agent]
                    if not isinstance(seen, dict):
                        seen = np.pad(seen, (0, shapes["observation"][0] - len(seen)))
                feed = {"observation": seen, "state": state, "agent": seat}
                if isinstance(seen, dict):
                    feed |= seen | {f"observation.{key}": part for key, part in seen.items()}
                feed["memory"] = memories.get(seat, np.zeros(shapes.get("memory", 0)))
                types = {"agent": np.int64, "observation.mood": np.int64, "action_mask": bool}
                feed = {n: np.array([feed[n]] * 130, types.get(n, "f")) for n in shapes}
                action, *memory = (output[129] for output in session.run(None, feed))
                memories[seat] = memory[0] if memory else None
                expected = np.ravel(actions[seat])
                assert np.ravel(action)[: len(expected)] == pytest.approx(expected, abs=1e-4)
            step = env.step(actions)
