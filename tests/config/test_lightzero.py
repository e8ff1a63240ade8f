"""Configs in LightZero's form. tests/ding runs the scripts that its package ships."""

import runpy
from ctypes.util import find_library

import numpy as np
import pytest
from easydict import EasyDict

from lzero_ma.config.resolve import resolve
from lzero_ma.config.script import load_script, read_configs
from lzero_ma.entry import (
    eval_muzero,
    train_muzero,
    train_muzero_with_gym_env,
    train_sez_independent_mamujoco,
)
from lzero_ma.errors import InputError
from lzero_ma.rollout.arena import Arena
from lzero_ma.rollout.matches import Match
from lzero_ma.rollout.setup import prepare
from lzero_ma.storage.snapshot import Snapshot
from tests.helpers import ROOT, cli, joined, rows_of

CREATE = EasyDict(
    env=dict(
        type="pendulum_lightzero", import_names=["zoo.classic_control.pendulum.envs.pendulum"]
    ),
    env_manager=dict(type="subprocess"),
    policy=dict(type="sampled_efficientzero", import_names=["lzero.policy.sampled_efficientzero"]),
)


def main_config(env=None, **policy):
    return EasyDict(
        env={
            "env_id": "Pendulum-v1",
            "collector_env_num": 2,
            "n_evaluator_episode": 2,
            **(env or {}),
        },
        policy={"game_segment_length": 50, "num_simulations": 4, "batch_size": 8, **policy},
    )


def config_of(main):
    return resolve(read_configs(main, CREATE).options)


def test_keys_are_converted():
    config = config_of(
        main_config(
            {"stop_value": 5, "manually_discretization": True, "each_dim_disc_size": 11},
            update_per_collect=20,
            eval_freq=100,
            target_update_freq=50,
            fixed_temperature_value=0.5,
            cuda=False,
            model=dict(self_supervised_learning_loss=False, num_of_sampled_actions=3),
        )
    )
    policy = config.policy
    assert (config.preset, config.device, config.env.action_bins) == ("published", "cpu", 11)
    assert (policy.replay_ratio, policy.target_update_theta, policy.temperature) == (0.2, 0.02, 0.5)
    assert (config.eval.every_env_steps, config.eval.episodes, config.eval.stop_return) == (
        500,
        2,
        5,
    )
    assert (policy.ssl_loss_weight, policy.model.num_of_sampled_actions) == (0, 3)


def test_an_idle_key_is_reported_once(caplog):
    config_of(
        main_config(
            {"manager": {"shared_memory": False}}, model={"norm_type": "BN"}, eps={"end": 0}
        )
    )
    for key in ("env.manager", "policy.model.norm_type", "policy.eps", "create_config.env_manager"):
        assert caplog.text.count(key) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Hopper-v3", "Hopper-v5"),
        ("LunarLanderContinuous-v2", "LunarLanderContinuous-v3"),
        ("Hopper-v4",) * 2,
    ],
)
def test_a_retired_id_maps_to_todays_with_a_notice(old, new, caplog):
    assert config_of(main_config({"env_id": old})).env.env_id == new
    assert (f"{old} is retired" in caplog.text) == (old != new)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"optim_type": "SGD"}, "'AdamW' or 'Adam'"),
        ({"multi_gpu": True}, "multi_gpu"),
        ({"manual_temperature_decay": True}, "manual_temperature_decay=True is not supported"),
        ({"eps": {"eps_greedy_exploration_in_collect": True}}, "eps_greedy.* not supported"),
        ({"update_per_colect": 3}, "did you mean 'policy.update_per_collect'"),
        ({"update_per_collect": "many"}, "number of updates"),
        ({"collector_env_num": 3}, "disagree"),
    ],
)
def test_other_keys_are_refused(policy, message):
    with pytest.raises(InputError, match=message):
        config_of(main_config(**policy))


def test_training_evaluating_and_starting_from_a_policy(tmp_path):
    main = main_config() | {"exp_name": str(tmp_path / "a"), "workers": {"count": 0}}
    team = train_muzero([main, CREATE], seed=1, max_train_iter=5)
    assert rows_of(tmp_path / "a")[-1]["env_step"] < 2000 and team.act([1, 0, 0]).shape == (1,)
    mean, returns = eval_muzero([main, CREATE], seed=5, num_episodes_each_seed=3)
    assert returns.shape == (3, 2) and mean == pytest.approx(returns.mean())

    main["exp_name"] = str(tmp_path / "b")
    started = train_muzero_with_gym_env(
        [main, CREATE], model_path=str(tmp_path / "a"), max_env_step=1
    )
    assert started.value([1, 0, 0]) == pytest.approx(team.value([1, 0, 0]), rel=0.2)
    main["exp_name"], main["policy"]["model"] = str(tmp_path / "c"), {"latent_state_dim": 8}
    with pytest.raises(InputError, match=r"another model; it has .*latent_state_dim"):
        train_muzero([main, CREATE], model_path=str(tmp_path / "a"))


@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("zoo/*/config/*_config.py"), *ROOT.glob("configs/*_config.py")]),
    ids=lambda path: path.stem,
)
def test_our_own_scripts_resolve(path):
    assert resolve(load_script(path).options).env.env_id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "must define main_config"),
        ("x = 1\ny = z", "line 2: NameError"),
        ("main_config = (", "SyntaxError"),
        ("main_config = []", "main_config must be a dict"),
        ("main_config = {}\ncreate_config = {'polcy': {}}", "did you mean 'policy'"),
    ],
)
def test_a_broken_script_is_named(text, message, tmp_path):
    (tmp_path / "script.py").write_text(text)
    with pytest.raises(InputError, match=message):
        load_script(tmp_path / "script.py")


def lightzero_task(env_type, **env):
    create = {"env": {"type": env_type, "import_names": ["zoo.box2d.x"]}, "policy": CREATE.policy}
    return prepare(None, read_configs(main_config(env), create).options)


def test_the_bins_are_lightzeros():
    for env_type, settings, expected in [
        ("lunarlander_cont_disc", {"env_id": "LunarLanderContinuous-v2"}, [-1, -0.5, 0, 0.5]),
        ("pendulum_lightzero", {"continuous": False}, np.linspace(-2, 2, 11)),
    ]:
        (codec,) = lightzero_task(env_type, **settings).spec.actions
        bins = codec.decode(np.repeat(np.arange(len(expected))[:, None], 2, 1))
        assert [action[0] for action in bins] == pytest.approx(expected)


@pytest.mark.parametrize(("settings", "least"), [({}, -10), ({"rew_clip": False}, -100)])
def test_the_walkers_fall_is_clipped_for_training_and_not_in_its_score(settings, least):
    arena = Arena(lightzero_task("bipedalwalker", env_id="BipedalWalker-v3", **settings))
    arena.begin(0, Match(0, ("still",)))
    while not (ended := arena.step(np.zeros((1, 1, 4)))):
        pass
    assert arena.envs.reward[0, 0] == least and -100 < ended[0].returns[0] < -85


def test_the_binned_walker_is_hardcore_and_ignore_done_bootstraps():
    assert lightzero_task("bipedalwalker_cont_disc", env_id="BipedalWalker-v3").config.env.kwargs[
        "hardcore"
    ]
    main = main_config({"env_id": "CartPole-v1"}, ignore_done=True)
    segment = joined(prepare(None, read_configs(main, CREATE).options))
    assert (~segment.acted).any() and not segment.terminated.any()


def test_a_scripts_budget_is_its_own(tmp_path, capsys):
    main = main_config() | {"exp_name": str(tmp_path / "run"), "workers": {"count": 0}}
    text = f"main_config = {main!r}\ncreate_config = {CREATE!r}\n"
    (tmp_path / "script.py").write_text(text)
    status, _, errors = cli(capsys, "train", tmp_path / "script.py")
    assert status == 2 and "give --max-env-step" in errors
    (tmp_path / "script.py").write_text(text + "max_env_step = int(2e2)")
    assert cli(capsys, "train", tmp_path / "script.py")[0] == 0
    assert rows_of(tmp_path / "run")[-1]["env_step"] == 200


def test_the_multi_agent_proposals_hopper_trains_and_saves_a_video(tmp_path):
    defined = runpy.run_path(str(ROOT / "tests/config/proposal_hopper.py"))
    main = defined["main_config"] | {"exp_name": str(tmp_path), "log": {"video": "gif"}}
    main["policy"] |= {"update_per_collect": 2, "game_segment_length": 80}
    main["policy"]["train_start_after_envsteps"] = 0
    team = train_sez_independent_mamujoco(
        [main, defined["create_config"]], seed=0, max_env_step=1900
    )
    config = Snapshot.load(tmp_path).config
    assert (config.preset, config.policy.teammates, config.env.observe) == (
        "default",
        "ignore",
        "state",
    )
    assert (config.env.env_id, config.env.kwargs) == ("mamujoco:Hopper-3x1", {"agent_obsk": 2})
    assert len(team.agents) == 3 and "entropy_loss" in rows_of(tmp_path, "learn")[-1]
    has_opengl = find_library("OSMesa") or find_library("EGL")
    assert (tmp_path / "video.gif").exists() == bool(has_opengl)
