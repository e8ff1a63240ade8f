import json
import subprocess
import sys
from dataclasses import replace as with_fields

import gymnasium
import imageio.v2 as imageio
import mujoco
import pytest
from PIL import Image, ImageSequence

from lzero_ma.analysis.video import follow_the_body
from lzero_ma.config.resolve import replace
from lzero_ma.envs.adapters import adapt
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.zoo.multiagent_mujoco.envs import make as make_body
from tests import toys
from tests.helpers import QUICK_FLAGS, ROOT, cli, cli_json, rows_of, train


@pytest.fixture(scope="module")
def drift(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    train(toys.Drift, folder, 200)
    return folder


def test_the_hopper_script_takes_the_flags_of_train(tmp_path):
    script = ROOT / "zoo/multiagent_mujoco/config/hopper_sez_ma_config.py"
    flags = ["--seed", "4", "--max-env-step", "160", *QUICK_FLAGS, "--set", "log.progress=True"]
    done = subprocess.run(
        [sys.executable, script, *flags], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(word in done.stderr for word in ("steps/s", "return", "left", "reanalyse"))
    assert "Adroit" not in done.stderr and [path.name for path in tmp_path.iterdir()] == ["runs"]
    assert rows_of(tmp_path / "runs" / "mamujoco_Hopper-3x1_seed4")[-1]["env_step"] == 160


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mamujoco:Hopper-3x1", "--set", "policy.num_simulatons=3"], "'policy.num_simulations'"),
        (["mamujoco:Hopper-2x1"], "Hopper-3x1"),
        (["Pendulum-v1", "--max-env-step", "0"], "from 1 to"),
        (["Pendulum-v1", "--seed", "1", "--set", "seed=2"], "given twice"),
        (["Pendulum-v1", "--set", "policy.model_path=nowhere"], "nowhere"),
        (["missing.py"], "no config script"),
    ],
)
def test_a_mistake_gets_one_line_and_no_folder(arguments, message, capsys, tmp_path):
    status, _, errors = cli(capsys, "train", *arguments, "--run-dir", tmp_path / "run")
    assert status == 2 and message in errors and errors.count("\n") == 1
    assert not (tmp_path / "run" / "config.json").exists()


def test_eval_plays_fresh_seeds_unless_told_otherwise(drift, capsys):
    logged = cli_json(capsys, "eval", drift, "--seed", 1_000_000)
    assert logged["return_mean"] == rows_of(drift, "eval")[0]["return_mean"]
    result = cli_json(capsys, "eval", drift)
    four = cli_json(capsys, "eval", drift / "policy.safetensors", "--episodes", 4, "--seed", 10**6)
    assert four["returns"] == logged["returns"] + result["returns"]
    assert cli_json(capsys, "eval", drift, "--no-search")["returns"] != result["returns"]
    assert cli_json(capsys, "eval", drift, "--set", "env.kwargs.length=3")["length_mean"] == 3
    assert "cannot play in" in cli(capsys, "eval", drift, "--env", "Pendulum-v1")[2]
    assert "from 1 to" in cli(capsys, "eval", drift, "--episodes", 0)[2]


@pytest.mark.parametrize(
    "name", ["os:mkdir", "tests.helpers:os.mkdir", "tests.helpers:Path", "shipped:make", "ding:x"]
)
def test_a_policy_file_cannot_name_code_to_run(name, drift, tmp_path, capsys, monkeypatch):
    snapshot, mark = Snapshot.load(drift), tmp_path / "mark"
    config = replace(snapshot.config, {"env.env_id": name, "env.kwargs": {"path": str(mark)}})
    with_fields(snapshot, config=config).save(tmp_path / "policy.safetensors")
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "shipped.py").write_text("open('mark', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    status, _, errors = cli(capsys, "eval", ".")
    assert status == 2 and f"pass --env {name}" in errors and not mark.exists()


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_video(suffix, drift, tmp_path, capsys):
    path = tmp_path / "new" / f"video.{suffix}"
    assert cli(capsys, "eval", drift, "--video", path)[0] == 0
    with imageio.get_reader(path) as reader:
        assert [frame.mean() for frame in reader] == pytest.approx(range(0, 240, 10), abs=3)
        assert reader.get_data(0).shape[:2] == (32, 34)  # an odd side is padded, none stretched
    assert "end in .gif or .mp4" in cli(capsys, "eval", drift, "--video", "video.avi")[2]


class Brisk(toys.Drift):
    metadata = toys.Drift.metadata | {"render_fps": 30}


def test_a_gif_lasts_as_long_as_its_episode(drift, tmp_path, capsys):
    flags = ["--env", f"{__name__}:Brisk", "--video", tmp_path / "video.gif"]
    assert cli(capsys, "eval", drift, *flags)[0] == 0
    with Image.open(tmp_path / "video.gif") as gif:
        milliseconds = sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif))
    assert milliseconds == pytest.approx(1000 * 24 / 30, abs=10)


@pytest.mark.parametrize(("flag", "name"), [("--record", "metrics.jsonl"), ("--video", "a.gif")])
def test_eval_replaces_no_file(flag, name, drift, tmp_path, capsys):
    (tmp_path / name).write_text("precious")
    status, _, errors = cli(capsys, "eval", drift, flag, tmp_path / name)
    assert status == 2 and "exists" in errors and (tmp_path / name).read_text() == "precious"


def test_mujoco_renders_without_a_display_or_says_what_to_install(tmp_path, capfd, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    train("mamujoco:Hopper-3x1", tmp_path, 40, {"env.max_episode_steps": 6})
    status, _, errors = cli(capfd, "eval", tmp_path, "--video", tmp_path / "hop.gif")
    assert "libosmesa6" in errors if status else imageio.imread(tmp_path / "hop.gif").std() > 5
    assert "Traceback" not in errors


def test_a_renderer_that_cannot_start_gives_its_cause_and_no_traceback(drift, tmp_path, capfd):
    flags = ["--env", "tests.toys:Blind", "--video", tmp_path / "video.gif"]
    status, _, errors = cli(capfd, "eval", drift, *flags)
    assert status == 1 and "cannot render: OSError: no driver" in errors
    assert "Traceback" not in errors


@pytest.mark.parametrize(
    ("make", "name", "follows"),
    [
        (gymnasium.make, "Walker2d-v5", True),
        (make_body, "Hopper-3x1", True),
        (make_body, "ManySegmentSwimmer-2x1", True),
        (gymnasium.make, "Reacher-v5", False),  # it stays in place, and has no such camera
    ],
)
def test_a_videos_camera_moves_with_the_body(make, name, follows):
    env = adapt(make(name))
    follow_the_body(env)
    renderer = env.attribute("mujoco_renderer")
    assert (renderer.camera_id != -1) == follows
    if follows:
        assert renderer.model.cam_mode[renderer.camera_id] == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM


def test_a_rendering_failure_never_ends_a_run(tmp_path, caplog):
    train(toys.Steady, tmp_path, 40, {"log.video": "gif"})
    assert "has no video" in caplog.text and "render_mode" in caplog.text
    assert rows_of(tmp_path, "eval")


class Wayward(toys.Steady):
    def reset(self, *, seed=None, options=None):
        Wayward.resets = getattr(Wayward, "resets", 0) + 1
        return super().reset()[0] + Wayward.resets, {}


class Broken(toys.Steady):
    def step(self, action):
        raise KeyError("torque")


@pytest.mark.parametrize(
    ("arguments", "status", "phrases"),
    [
        (
            ["tests.toys:Clock"],
            0,
            ["gives the same", "0 terminated and 20 truncated", "rewards: 1 to 5", "steps/s"],
        ),
        (["classic/tictactoe-v3"], 0, ["turn-based", "masked", "individual", "20 terminated"]),
        ([f"{__name__}:Wayward"], 0, ["does not follow its seed", "leave their declared space"]),
        (
            [
                "tests.toys:Steady",
                "--set",
                "env.kwargs.length=None",
                "--set",
                "env.max_episode_steps=9",
            ],
            0,
            ["did not end"],
        ),
        ([f"{__name__}:Broken"], 1, ["stops training", "in step", "KeyError: 'torque'"]),
    ],
)
def test_check(arguments, status, phrases, capsys):
    found, out, _ = cli(capsys, "check", *arguments)
    assert found == status and [phrase for phrase in phrases if phrase not in out] == []


def test_help_and_local_training_import_neither_ray_nor_more_than_they_need(tmp_path):
    program = f"""
import json, sys
from lzero_ma.cli import main
early = "torch" in sys.modules
main(["train", "CartPole-v1", "--max-env-step", "40", *{QUICK_FLAGS}])
print(json.dumps([early, *(name in sys.modules for name in ("ray", "ding", "mujoco", "wandb"))]))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert json.loads(done.stdout) == [False] * 5
