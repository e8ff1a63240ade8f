import json
import shutil
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from lzero_ma.errors import InputError
from lzero_ma.league.runs import open_run
from tests import toys
from tests.helpers import assert_same_run, final_state, rows_of, setup_of, train

OFTEN = {"eval.every_env_steps": 120, "log.every_env_steps": 80, "log.checkpoint_minutes": 0}
PUBLISHED = {
    "policy.search_rule": "puct",
    "policy.use_priority": True,
    "policy.consistency": "simsiam",
}
PUBLISHED |= {"policy.model.value_prefix": True, "policy.replay_buffer_size": 130}


def crash_after(env, folder, steps, options):
    """Stops as a kill would: with rows written since the last checkpoint, and no goodbye."""
    with closing(
        open_run(setup_of(env, options | {"log.checkpoint_minutes": 1000}), folder)
    ) as trainer:
        while trainer.env_step < steps:
            trainer.step()
        trainer.save()
        for _ in range(3):
            trainer.step()
    with (folder / "metrics.jsonl").open("a") as file:
        file.write('{"kind": "ev')


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (toys.Drift, {"policy.model.frame_stack_num": 2}),
        (toys.Drift, PUBLISHED),
        (toys.Leavers, {"policy.game_segment_length": 2, "env.collector_env_num": 20}),
        ("classic/tictactoe-v3", {}),
        ("mamujoco:Hopper-3x1", {"env.observe": "local"}),
        (toys.Rowers, {"policy.type": "mappo", "policy.ppo.lstm": True}),
    ],
)
def test_a_resumed_run_equals_the_uninterrupted_one_after_a_move(env, options, tmp_path):
    options = options | OFTEN | {"log.checkpoint_minutes": 1000}
    train(env, tmp_path / "whole", 480, options)
    crash_after(env, tmp_path / "first", 280, options)
    shutil.move(tmp_path / "first", tmp_path / "moved")
    train(env, tmp_path / "moved", 480, options)
    assert_same_run(tmp_path / "moved", tmp_path / "whole", kinds=[None])
    walls = [row["wall_s"] for row in rows_of(tmp_path / "moved")]
    assert walls == sorted(walls)


def test_a_higher_limit_extends_a_finished_run_and_the_same_one_changes_nothing(tmp_path):
    options = OFTEN | {"log.checkpoint_minutes": 1}
    train(toys.Drift, tmp_path / "whole", 480, options)
    train(toys.Drift, tmp_path / "parts", 240, options)
    before = rows_of(tmp_path / "parts")
    train(toys.Drift, tmp_path / "parts", 240, options)
    assert rows_of(tmp_path / "parts") == before
    train(toys.Drift, tmp_path / "parts", 480, options)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert (
        json.loads((tmp_path / "parts" / "config.json").read_text())["options"]["max_env_step"]
        == 480
    )


def test_a_run_that_never_started_gives_way_to_other_options(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="needs the extra"):
        train(toys.Drift, tmp_path / "again", 80, {"policy.batch_size": 7, "log.wandb": True})
    assert (tmp_path / "again" / "config.json").exists()
    for name in ("again", "new"):
        train(toys.Drift, tmp_path / name, 80)
    assert_same_run(tmp_path / "again", tmp_path / "new")


def test_other_changes_are_refused_with_the_difference_and_touch_nothing(tmp_path):
    train(toys.Drift, tmp_path, 80)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=r"seed: 0 there, 1 now\n.*batch_size: 32 there, 7 now"):
        train(toys.Drift, tmp_path, 160, {"policy.batch_size": 7}, seed=1)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_another_environment_under_the_same_name_is_refused(tmp_path):
    train(lambda: toys.Drift(), tmp_path, 40)
    with pytest.raises(InputError, match="another environment: its agent observes Box"):
        train(lambda: toys.Bandit(), tmp_path, 80)


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_byte,
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_text(""),
    ],
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(damage, tmp_path, caplog):
    train(toys.Drift, tmp_path / "whole", 360, OFTEN)
    train(toys.Drift, tmp_path / "hurt", 240, OFTEN)
    older, newest = sorted((tmp_path / "hurt" / "ckpt").glob("*.npz"))
    damage(newest)
    train(toys.Drift, tmp_path / "hurt", 360, OFTEN)
    assert f"{newest} is damaged" in caplog.text and older.name in caplog.text
    assert_same_run(tmp_path / "hurt", tmp_path / "whole", kinds=[None])


def test_a_run_without_a_whole_checkpoint_is_not_overwritten(tmp_path):
    train(toys.Drift, tmp_path, 80)
    policy = (tmp_path / "policy.safetensors").read_bytes()
    for path in (tmp_path / "ckpt").glob("*.npz"):
        flip_a_byte(path)
    with pytest.raises(InputError, match="every checkpoint is damaged"):
        train(toys.Drift, tmp_path, 160)
    shutil.rmtree(tmp_path / "ckpt")
    with pytest.raises(InputError, match="without its checkpoints"):
        train(toys.Drift, tmp_path, 160)
    assert (tmp_path / "policy.safetensors").read_bytes() == policy


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("config.json", '{"name": "mine"}', "not an lzero-ma run's"),
        ("config.json", '{"format_version": 99}', "needs a newer lzero-ma"),
        ("policy.safetensors", "mine", "but no config.json"),
    ],
)
def test_someone_elses_files_are_left_alone(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        train(toys.Drift, tmp_path)
    assert (tmp_path / name).read_text() == text


def test_an_environment_that_ignores_its_seed_still_resumes(tmp_path, caplog):
    class Wayward(toys.Drift):
        def reset(self, *, seed=None, options=None):
            return super().reset()

    train(partial(Wayward, 50), tmp_path, 120)
    train(partial(Wayward, 50), tmp_path, 160)
    assert "4 unfinished episodes were begun anew" in caplog.text
    # The dropped episodes' last rows must not lead into the new ones.
    ahead = final_state(tmp_path)["learner"]["buffer"]["arrays"]["ahead"][:, 0]
    assert np.flatnonzero(ahead == 0).tolist() == list(range(89, 160, 10))


def test_time_and_return_limits(tmp_path):
    train(toys.Drift, tmp_path / "time", 10**9, {"max_minutes": 0.005})
    assert rows_of(tmp_path / "time")[-1]["kind"] == "eval"
    train(toys.Steady, tmp_path / "goal", 10**9, OFTEN | {"eval.stop_return": 5})
    assert rows_of(tmp_path / "goal")[-1]["env_step"] == 120
