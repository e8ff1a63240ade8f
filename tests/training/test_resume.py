import json
import shutil
import sys
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from lzero_ma.configs.presets import PRESETS
from lzero_ma.errors import InputError
from lzero_ma.league.runs import open_run
from tests import toys
from tests.helpers import assert_same_run, cli, final_state, rows_of, setup_of, train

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


def test_an_archived_run_is_not_begun_again(tmp_path):
    train(toys.Drift, tmp_path / "run", 80)
    (tmp_path / "archive").mkdir()
    for name in ("config.json", "policy.safetensors"):
        shutil.copy(tmp_path / "run" / name, tmp_path / "archive")
    with pytest.raises(InputError, match="without its checkpoints"):
        train(toys.Drift, tmp_path / "archive", 160)
    for name in ("config.json", "policy.safetensors"):
        assert (tmp_path / "archive" / name).read_bytes() == (tmp_path / "run" / name).read_bytes()


@pytest.mark.parametrize("lines", [0, 1, None])
def test_a_shortened_log_is_refused_and_its_mirror_kept(lines, tmp_path):
    train(toys.Drift, tmp_path, 240, OFTEN)
    path = tmp_path / "metrics.jsonl"
    path.unlink() if lines is None else path.write_text(
        "".join(path.read_text().splitlines(True)[:lines])
    )
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=rf"has {lines or 0} of the \d+ rows"):
        train(toys.Drift, tmp_path, 360, OFTEN)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def test_leaving_out_an_option_that_the_run_was_given_is_refused(tmp_path):
    train(toys.Drift, tmp_path, 40, {"policy.batch_size": 7})
    with pytest.raises(InputError, match="batch_size: 7 there, 32 now"):
        train(toys.Drift, tmp_path, 80)


def test_a_run_keeps_its_options_when_a_default_changes(tmp_path, monkeypatch):
    train(toys.Drift, tmp_path / "whole", 240, OFTEN)
    train(toys.Drift, tmp_path / "parts", 120, OFTEN)
    monkeypatch.setitem(PRESETS["debug"], "policy.model.hidden_size", 20)
    train(toys.Drift, tmp_path / "parts", 240, OFTEN)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


def bandit_closure(shift):
    return lambda: toys.Bandit(shift=shift)


@pytest.mark.parametrize(
    "makers",
    [
        (lambda: toys.Bandit(shift=0), lambda: toys.Bandit(shift=50)),
        (partial(toys.Bandit, shift=0), partial(toys.Bandit, shift=50)),
        (bandit_closure(0), bandit_closure(50)),
    ],
    ids=["lambda", "partial", "closure"],
)
def test_environments_with_one_name_never_share_a_run(makers, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for steps in (40, 80):
        for make in makers:
            train(make, None, steps)
    folders = list((tmp_path / "runs").iterdir())
    returns = sorted([round(row["return_mean"], -1) for row in rows_of(f, "eval")] for f in folders)
    assert returns == [[0, 0], [50, 50]]
    assert cli(capsys, "report", "runs")[0] == 0
    assert len((tmp_path / "report/report.md").read_text().splitlines()) == 2 + 2
    train(makers[0], "named", 40)
    with pytest.raises(InputError, match="another environment"):
        train(makers[1], "named", 80)


def test_an_environment_edited_under_its_name_is_refused(tmp_path, monkeypatch):
    train(toys.Steady, tmp_path, 40)
    step = toys.Steady.step
    monkeypatch.setattr(toys.Steady, "step", lambda *a: (step(*a)[0], 2.0, False, False, {}))
    with pytest.raises(InputError, match="same seeds and actions give other"):
        train(toys.Steady, tmp_path, 80)


def test_a_difference_that_random_play_never_shows_still_counts(tmp_path):
    train(lambda: toys.Steady(length=500), tmp_path, 40)
    with pytest.raises(InputError, match="other code or arguments"):
        train(lambda: toys.Steady(length=600), tmp_path, 80)
    train(lambda: toys.Steady(500), tmp_path, 80)


def test_a_space_among_the_arguments_is_the_same_after_it_was_sampled(tmp_path):
    make = partial(toys.OneShot, toys.box(1), toys.box(1), lambda *_: 0.0)
    train(make, tmp_path, 40)
    train(make, tmp_path, 80)
    assert rows_of(tmp_path)[-1]["env_step"] == 80
