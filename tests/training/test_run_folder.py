import json
import sys

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lzero_ma
from lzero_ma.config.schema import OPTIONS
from lzero_ma.errors import InputError, RunError
from lzero_ma.model import SampledEfficientZeroModel
from lzero_ma.seeding import FIRST_TRAINING_SEED
from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.helpers import final_state, rows_of, train
from tests.training.test_resume import crash_after


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    for steps in (240, 410):
        train(toys.Drift, folder, steps, {"eval.every_env_steps": 120})
    return folder


def test_files_and_rows(folder):
    names = {
        "config.json",
        "metrics.jsonl",
        "policy.safetensors",
        "last.safetensors",
        "ckpt",
        "log",
        "curve.png",
        ".lock",
    }
    assert {path.name for path in folder.iterdir()} == names
    header = json.loads((folder / "config.json").read_text())
    assert header["format_version"] == 2 and header["versions"]["numpy"] == np.__version__
    assert (
        header["options"].keys() == {key for key in OPTIONS if ".ppo." not in key}
        and header["options"]["policy.num_simulations"] == 16
    )
    rows = rows_of(folder)
    assert all({"kind", "env_step", "train_iter", "wall_s"} <= row.keys() for row in rows)
    assert [row["env_step"] for row in rows_of(folder, "eval")] == [120, 240, 360, 440]
    assert rows[-1]["kind"] == "eval" and rows[-1]["episodes"] == 2


def test_the_policy_file_is_the_best_evaluated(folder):
    best = max(rows_of(folder, "eval"), key=lambda row: row["return_mean"])
    assert Snapshot.load(folder).facts == {key: best[key] for key in ("env_step", "return_mean")}


def test_the_logs_say_why_it_is_not_learning(folder):
    learnt, collected = rows_of(folder, "learn")[-1], rows_of(folder, "collect")[0]
    by_depth = [
        f"{part}_error_{depth}" for part in ("value", "reward", "latent") for depth in (1, 2)
    ]
    assert all(learnt[name] > 0 for name in (*by_depth, "policy_std", "value_range"))
    assert learnt["value_saturation"] == 0
    assert (
        collected["discounted_return"] < 0 and {"value_at_start", "search_gain"} <= collected.keys()
    )
    assert {"learn", "env", "act", "reanalyse"} <= collected["seconds"].keys()


def test_the_realised_return_is_discounted(tmp_path):
    train(toys.Steady, tmp_path, 40, {"policy.discount_factor": 0.5})
    assert rows_of(tmp_path, "collect")[0]["discounted_return"] == 1.9375


def test_tensorboard_has_each_row_once(folder):
    events = EventAccumulator(str(folder / "log")).Reload()
    logged = [(event.step, event.value) for event in events.Scalars("evaluator_step/reward_mean")]
    assert logged == [
        (r["env_step"], np.float32(r["return_mean"])) for r in rows_of(folder, "eval")
    ]
    assert "learner_step/value_loss_avg" in events.Tags()["scalars"]


def test_tensorboard_left_open_follows_a_resume_that_takes_rows_back(tmp_path):
    options = {"eval.every_env_steps": 40}
    crash_after(toys.Drift, tmp_path, 80, options)
    board = plugin_event_accumulator.EventAccumulator(str(tmp_path / "log")).Reload()
    before = {path: path.read_bytes() for path in (tmp_path / "log").iterdir()}
    train(toys.Drift, tmp_path, 280, options)
    shown = [event.step for event in board.Reload().Tensors("evaluator_step/reward_mean")]
    assert shown == list(range(40, 281, 40))
    assert all(path.read_bytes() == data for path, data in before.items())


def test_training_seeds_are_apart_from_evaluations(folder):
    seeds = [entry["match"]["seed"] for entry in final_state(folder)["progress"]]
    assert len(set(seeds)) == 4
    assert (
        min(seeds)
        >= FIRST_TRAINING_SEED
        > OPTIONS["eval.seed"].high + OPTIONS["eval.episodes"].high
    )


def test_global_generators_and_threads_are_left_alone(tmp_path):
    torch.set_num_threads(2)
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    train(toys.Drift, tmp_path, 160)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    assert threads == 2 and torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()


class Exploding(SampledEfficientZeroModel):
    updates = 0

    def unroll(self, features, actions):
        Exploding.updates += 1
        return super().unroll(features * (np.nan if Exploding.updates > 12 else 1), actions)


def test_a_nan_loss_stops_the_run_and_leaves_the_last_good_policy(tmp_path):
    with pytest.raises(RunError, match="the loss of bow, stern is not finite at env step 200"):
        train(
            toys.Rowers,
            tmp_path,
            400,
            {"policy.model.custom_class": Exploding, "eval.every_env_steps": 40},
        )
    values = lzero_ma.load_policy(tmp_path, Exploding).value({"bow": [0]}, [0, 0])
    assert np.isfinite(values["bow"])


def test_weights_and_biases_offline(tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "SILENT": "true", "ERROR_REPORTING": "false"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    train(toys.Drift, tmp_path / "run", 80, {"log.wandb": True})
    (record,) = (tmp_path / "run" / "wandb").glob("offline-run-*/*.wandb")
    assert b"evaluator_step/reward_mean" in record.read_bytes()
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match=r"lzero-ma\[wandb\]"):
        train(toys.Drift, tmp_path / "other", 80, {"log.wandb": True})
