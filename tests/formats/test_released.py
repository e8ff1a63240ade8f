"""Run folders and policy files as releases wrote them."""

import json
import shutil

import pytest

from lzero_ma.config.schema import RETIRED
from lzero_ma.configs.presets import PRESETS
from lzero_ma.errors import InputError
from lzero_ma.storage.snapshot import Snapshot
from tests.formats.keep import HERE, RUNS, STEPS, answers
from tests.helpers import ROOT, cli, rows_of, train


@pytest.fixture(
    params=[path for name in RUNS for path in sorted(HERE.glob(f"{name}-*.zip"))],
    ids=lambda path: path.stem,
)
def kept(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path / "run", *RUNS[request.param.stem.split("-")[0]]


def test_todays_format_is_kept(tmp_path):
    train("Pendulum-v1", tmp_path, 40)
    version = json.loads((tmp_path / "config.json").read_text())["format_version"]
    assert all((HERE / f"{name}-{version}.zip").exists() for name in RUNS)


def test_its_policy_gives_the_same_answers(kept):
    run, env, _ = kept
    expected = json.loads((run.parent / "answers.json").read_text())
    assert answers(run / "policy.safetensors", env()) == pytest.approx(expected, abs=1e-4)
    assert all(Snapshot.load(path).build() for path in run.rglob("*.safetensors"))


def test_it_resumes_and_is_reported(kept, capsys):
    run, env, options = kept
    before = rows_of(run)
    train(env, run, STEPS + 120, options)
    after = rows_of(run)
    assert after[: len(before)] == before
    assert after[-1]["env_step"] == STEPS + 120
    assert after[-1]["train_iter"] > before[-1]["train_iter"]
    assert cli(capsys, "report", run, "--out", run.parent / "report")[0] == 0


def test_it_resumes_after_a_default_has_changed_and_an_option_has_gone(kept, monkeypatch):
    run, env, options = kept
    header = json.loads((run / "config.json").read_text())
    header["options"]["policy.gone"] = 3
    (run / "config.json").write_text(json.dumps(header))
    monkeypatch.setitem(RETIRED, "policy.gone", "leave it out")
    monkeypatch.setitem(PRESETS["debug"], "policy.model.hidden_layers", 1)
    monkeypatch.setitem(PRESETS["debug"], "env.collector_env_num", 2)
    options = options | {"policy.gone": 3}
    with pytest.raises(InputError, match=r"policy\.gone is no longer an option: leave it out"):
        train(env, run.parent / "new", STEPS, options)
    for more in (120, 240):
        train(env, run, STEPS + more, options)
    assert rows_of(run)[-1]["env_step"] == STEPS + 240
    assert Snapshot.load(run).config.policy.model.hidden_layers == 2


def test_another_command_does_not_resume_it(kept):
    run, env, options = kept
    without = {key: value for key, value in options.items() if key != "policy.learning_rate"}
    for other in (without, options | {"policy.learning_rate": 0.02}):
        with pytest.raises(InputError, match=r"other options(.|\n)*learning_rate: 0.01 there"):
            train(env, run, STEPS + 120, other)


def test_a_run_begun_by_one_of_our_scripts_resumes_after_the_script_has_changed(tmp_path, capsys):
    shutil.unpack_archive(HERE / "script-1.zip", tmp_path)
    before, flags = rows_of(tmp_path / "run"), json.loads((tmp_path / "flags.json").read_text())
    script = ROOT / "zoo/multiagent_mujoco/config/hopper_sez_ma_config.py"
    status, _, errors = cli(
        capsys, "train", script, *flags, "--run-dir", tmp_path / "run", "--max-env-step", 280
    )
    after = rows_of(tmp_path / "run")
    assert status == 0 and after[: len(before)] == before and after[-1]["env_step"] == 280, errors
