"""Against the real DI-engine. .ci/ding runs these from an installed wheel."""

import importlib.metadata
import json
import os
import runpy
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import gym
import numpy as np
import pytest
from ding.envs import BaseEnv, BaseEnvTimestep, create_env_manager, get_vec_env_setting
from ding.envs.env_manager.base_env_manager import get_env_manager_cls
from ding.utils import ENV_REGISTRY
from easydict import EasyDict

from lzero_ma.config.script import read_configs
from lzero_ma.entry import train_muzero
from lzero_ma.rollout.setup import prepare
from lzero_ma.storage.checkpoint import Checkpoints
from lzero_ma.zoo.multiagent_mujoco.envs import make

OURS = {
    "type": "lzero_ma_mamujoco",
    "import_names": ["lzero_ma.zoo.multiagent_mujoco.envs.ding_env"],
}
POLICY = {"type": "sampled_efficientzero", "import_names": ["lzero.policy.sampled_efficientzero"]}
SCRIPTS = [
    path
    for family in ("box2d", "classic_control")
    for path in sorted(
        Path(os.environ["LIGHTZERO"]).glob(f"zoo/{family}/*/config/*sampled_efficientzero*.py")
    )
]


def last_row(folder):
    return json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])


def test_the_wheel_installs_one_top_level_package_and_trains(tmp_path):
    tops = {file.parts[0] for file in importlib.metadata.files("lzero-ma")}
    assert {top for top in tops if not top.endswith(("dist-info", ".."))} == {"lzero_ma"}
    command = [Path(sys.executable).parent / "lzero-ma", "train", "mamujoco:Hopper-3x1"]
    subprocess.run([*command, "--max-env-step", "1400", "--run-dir", tmp_path], check=True)
    assert last_row(tmp_path)["train_iter"] > 0 and np.__version__.startswith("1.26")


@pytest.mark.parametrize("kind", ["base", "subprocess"])
def test_mamujoco_runs_under_the_env_managers(kind):
    env_class, settings, _ = get_vec_env_setting(
        EasyDict(OURS, env_id="Hopper-3x1", collector_env_num=2), eval_=False
    )
    config = EasyDict(get_env_manager_cls(EasyDict(type=kind)).default_config(), type=kind)
    manager = create_env_manager(config, [partial(env_class, cfg=each) for each in settings])
    manager.seed([5, 6], dynamic_seed=False)
    manager.launch()
    plain, total = make("Hopper-3x1"), 0
    plain.reset(seed=5)
    assert manager.ready_obs[0]["agent_state"].shape == (3, 9)
    while plain.agents:
        step = manager.step(
            {index: np.full((3, 1), 0.5, np.float32) for index in manager.ready_obs}
        )[0]
        observations, rewards, *_ = plain.step({agent: np.array([0.5]) for agent in plain.agents})
        total += rewards["agent_0"]
        np.testing.assert_allclose(step.obs["agent_state"][1], observations["agent_1"], rtol=1e-6)
    # DI-engine resets an ended episode on a thread, which would read the pipe that `close` reads.
    while len(manager.ready_obs) < 2:
        time.sleep(0.01)
    manager.close()
    assert step.done and step.info["eval_episode_return"] == total


@ENV_REGISTRY.register("guess")
class Guess(BaseEnv):
    """In LightZero's form. The configured answer pays, and a better-paid one is masked."""

    action_space = gym.spaces.Discrete(4)

    def __init__(self, cfg):
        self.answer = cfg.answer

    def seed(self, seed, dynamic_seed=True):
        pass

    def reset(self):
        return {
            "observation": np.zeros(2, np.float32),
            "action_mask": np.array([1, 1, 1, 0]),
            "to_play": -1,
        }

    def step(self, action):
        reward = np.array([float(action[0] == self.answer) + 5 * (action[0] == 3)])
        return BaseEnvTimestep(self.reset(), reward, True, {"eval_episode_return": reward})

    def close(self):
        pass

    def __repr__(self):
        return "Guess"


def small(folder, **env):
    policy = {
        "batch_size": 32,
        "num_simulations": 8,
        "train_start_after_envsteps": 40,
        "replay_ratio": 0.3,
    }
    return EasyDict(
        exp_name=str(folder),
        env={"collector_env_num": 4, "n_evaluator_episode": 2, **env},
        policy=policy,
    )


def test_a_users_registered_environment_learns(tmp_path):
    train_muzero(
        [small(tmp_path, answer=2), {"env": {"type": "guess"}, "policy": POLICY}], max_env_step=400
    )
    assert (last_row(tmp_path)["return_mean"], last_row(tmp_path)["episodes"]) == (1, 2)


def test_a_registered_team_trains(tmp_path):
    team = train_muzero(
        [small(tmp_path, env_id="Walker2d-2x3"), {"env": OURS, "policy": POLICY}], max_env_step=120
    )
    assert team.agents == ("agent_0", "agent_1") and last_row(tmp_path)["train_iter"] > 0


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_every_key_of_lightzeros_scripts_is_understood(script):
    defined = runpy.run_path(str(script))
    main, read = (
        defined["main_config"],
        read_configs(defined["main_config"], defined["create_config"]),
    )
    setup = prepare(None, read.options)
    assert len(SCRIPTS) == 7 and setup.config.preset == "published"
    assert setup.config.policy.num_simulations == main.policy.num_simulations
    assert setup.spec.any_continuous == main.policy.model.continuous_action_space
    assert (
        np.prod(setup.spec.slots[0].factors or setup.spec.slot_width)
        == main.policy.model.action_space_size
    )


def test_a_lightzero_script_runs_with_only_its_import_changed(tmp_path):
    (script,) = (path for path in SCRIPTS if "cartpole" in path.name)
    text = script.read_text().replace("lzero.entry", "lzero_ma.entry")
    (tmp_path / "script.py").write_text(text.replace("int(1e5)", "2000"))  # and a shorter budget
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("policy.n_episode") == 1
    assert last_row(next(tmp_path.rglob("config.json")).parent)["train_iter"] > 0


@ENV_REGISTRY.register("exam")
class Exam(Guess):
    """Three steps of reward 1. Evaluators get another config, and score ten times as much."""

    config = {"marks": {"training": 1, "evaluation": 10}}  # noqa: RUF012

    def __init__(self, cfg):
        self.marks, self.time = cfg.marks[cfg.role] * cfg.marks.bonus, 0

    @staticmethod
    def create_collector_env_cfg(cfg):
        return [EasyDict(cfg, role="training")] * cfg.pop("collector_env_num")

    @staticmethod
    def create_evaluator_env_cfg(cfg):
        return [EasyDict(cfg, role="evaluation")] * cfg.pop("evaluator_env_num")

    def step(self, action):
        self.time = self.time % 3 + 1
        return BaseEnvTimestep(
            self.reset(), 1.0, self.time == 3, {"eval_episode_return": self.marks}
        )


@pytest.mark.parametrize("ignore_done", [False, True])
def test_an_environment_is_built_scored_and_ended_as_di_engine_does(ignore_done, tmp_path):
    main = small(tmp_path, marks={"bonus": 2})
    main.policy.update(ignore_done=ignore_done, game_segment_length=6)
    train_muzero([main, {"env": {"type": "exam"}, "policy": POLICY}], max_env_step=24)
    rows = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert [(row["kind"], row["return_mean"]) for row in rows] == [("collect", 2), ("eval", 20)]
    stored = Checkpoints(tmp_path / "ckpt").load()["learner"]["buffer"]["arrays"]
    assert stored["terminated"].sum() == (0 if ignore_done else 8)
