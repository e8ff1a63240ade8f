"""Callbacks, the Trainer, hooks, plans and batches."""

import gzip
import json
import pickle
import shutil
from functools import partial

import joblib
import numpy as np
import pytest
import torch
from gymnasium import spaces

import lzero_ma
from lzero_ma.errors import InputError, RunError
from lzero_ma.model import SampledEfficientZeroModel
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.storage.stored import load_snapshot
from tests import toys
from tests.formats.keep import HERE
from tests.helpers import (
    EAGER,
    QUICK,
    assert_same_run,
    assert_same_weights,
    cli,
    cli_json,
    final_state,
    rows_of,
    train,
)

ZERO = np.zeros(1, np.float32)
OFTEN = {"eval.every_env_steps": 200}
ALL_ROWS = ("eval", "collect", "learn")


@pytest.fixture(scope="module")
def drift(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drift")
    train(toys.Drift, folder, 600, OFTEN)
    return folder


def prune(row):
    if row["env_step"] == 200:
        raise LookupError("pruned")


@pytest.mark.parametrize("stop", [lambda row: row["env_step"] < 200, prune])
def test_a_callback_ends_a_run_that_then_resumes(stop, drift, tmp_path):
    seen, call = [], partial(lzero_ma.train, toys.Drift, tmp_path, 0, 600, options=QUICK | OFTEN)
    if stop is prune:
        with pytest.raises(LookupError):
            call(callbacks=[stop])
    else:
        call(callbacks=[stop])
    assert final_state(tmp_path)["env_step"] == 200
    call(callbacks=[seen.append, dict.clear])
    assert seen == [row for row in rows_of(tmp_path) if row["env_step"] > 200]
    assert_same_run(tmp_path, drift, ALL_ROWS)


def test_callbacks_must_be_functions(tmp_path):
    with pytest.raises(InputError, match="list of functions"):
        lzero_ma.train(toys.Drift, tmp_path, options=QUICK, callbacks=print)


def test_a_stepped_run_equals_a_trained_one(drift, tmp_path):
    opened = partial(lzero_ma.Trainer, toys.Drift, tmp_path, 0, 600, options=QUICK | OFTEN)
    with opened() as trainer:
        for _ in range(5):
            trainer.step()
        assert trainer.evaluate()["return_mean"] == rows_of(drift, "eval")[0]["return_mean"]
    with opened() as trainer:
        assert trainer.env_step == 200
        while not trainer.finished:
            trainer.step()
        with pytest.raises(RunError, match="finished"):
            trainer.step()
    assert_same_run(tmp_path, drift, ALL_ROWS)
    assert trainer.team.value([1, 1]) == lzero_ma.load_policy(drift, which="last").value([1, 1])
    with pytest.raises(RunError, match="closed"):
        trainer.evaluate()


class Opinionated(SampledEfficientZeroModel):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.knob = torch.nn.Parameter(torch.zeros(()))

    def extra_losses(self, batch, unroll):
        assert unroll.latent.shape[:2] == batch.value.shape
        return {"pull": (self.knob - 0.5).square()}

    def value_targets(self, batch):
        return torch.full_like(batch.value, -1)


def test_a_users_loss_and_value_target_are_learnt(tmp_path):
    team = train(toys.Steady, tmp_path, 800, EAGER | {"policy.model.custom_class": Opinionated})
    assert team._policy.models[0].knob.item() == pytest.approx(0.5, abs=0.05)
    assert team.value(ZERO) == pytest.approx(-1, abs=0.1)
    assert rows_of(tmp_path, "learn")[-1]["pull"] < 0.01
    assert team._policy.models[0].compiled() is not None


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("extra_losses", lambda unroll: {"wide": unroll.latent}, "wide must be one number"),
        ("extra_losses", lambda unroll: {"kind": unroll.latent.sum()}, "cannot be named"),
        ("value_targets", lambda batch: batch.value[0], r"of shape \(3, 32\)"),
    ],
)
def test_a_wrong_hook_is_named(method, result, message, tmp_path):
    wrong = type("Wrong", (SampledEfficientZeroModel,), {method: lambda *given: result(given[-1])})
    with pytest.raises(InputError, match=message):
        train(toys.Steady, tmp_path, 200, {"policy.model.custom_class": wrong})


class Informative(toys.Steady):
    def reset(self, *, seed=None, options=None):
        self.odd = seed % 2
        return super().reset()

    def step(self, action):
        *results, _ = super().step(action)
        info = {"time": np.int8(self.time), "odd": bool(self.odd), "nan": np.nan, "text": "7"}
        return *results, info | ({"rare": 3.0} if self.odd else {})


def test_rows_hold_the_last_infos_numbers(tmp_path):
    train(Informative, tmp_path)
    assert rows_of(tmp_path, "eval")[0]["info"] == {"time": 5, "odd": 0.5, "rare": 3}
    assert rows_of(tmp_path, "collect")[0]["info"]["time"] == 5


@pytest.mark.parametrize("name", ["team-1", "population-1"])
def test_a_first_format_run_has_a_last_policy(name, tmp_path):
    shutil.unpack_archive(HERE / f"{name}.zip", tmp_path)
    last, best = load_snapshot(tmp_path / "run", which="last"), Snapshot.load(tmp_path / "run")
    assert last.facts["env_step"] == 240 and last.build()
    if best.facts["env_step"] == 240:
        assert_same_weights(last.weights, best.weights)


def test_eval_plays_the_last_policy_and_takes_search_options(drift, capsys):
    flags = ("eval", drift, "--last", "--seed", 1_000_000)
    logged = rows_of(drift, "eval")[-1]["return_mean"]
    assert cli_json(capsys, *flags)["return_mean"] == logged
    assert cli_json(capsys, *flags, "--set", "policy.num_simulations=3")["return_mean"] != logged
    for setting, message in {
        "policy.learning_rate=0.1": "only these can be set",
        "policy.pb_c_init=2": "no effect unless",
    }.items():
        assert message in cli(capsys, *flags, "--set", setting)[2]
    assert "none" in cli(capsys, "eval", drift / "policy.safetensors", "--last")[2]


def test_a_plan_shows_the_search_and_changes_nothing(tmp_path):
    env = partial(toys.OneShot, toys.box(1), spaces.Discrete(3, start=4), lambda _, a: float(a))
    train(env, tmp_path, 800, EAGER)
    team = lzero_ma.load_policy(tmp_path, options={"policy.num_simulations": 40})
    plan = team.plan(ZERO)
    assert sorted(plan.actions) == [4, 5, 6] and plan.q == pytest.approx(plan.actions, abs=0.3)
    assert plan.visits.sum() == 40 and plan.prior.sum() == pytest.approx(1)
    assert plan.value == pytest.approx(6, abs=0.3)
    assert not team._one.decisions.any() and plan.best_line[0] == team.act(ZERO) == 6
    plan.plot(tmp_path / "tree.png")
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("options", [{}, {"policy.type": "mappo", "policy.ppo.lstm": True}])
@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_batch_acts_as_each_environment_alone(options, as_arrays, tmp_path):
    options = options | {"policy.model.frame_stack_num": 2, "policy.eval_temperature": 1}
    team, random = train(toys.Rowers, tmp_path, 200, options), np.random.default_rng(0)
    alone = [pickle.loads(pickle.dumps(team)) for _ in range(3)]
    for seed, one in enumerate(alone):
        one.reset(seed)
    for step in range(4):
        seen = {"bow": random.random((3, 1)), "stern": random.random((3, 2))}
        each, states = [{a: seen[a][n] for a in seen} for n in range(3)], random.random((3, 2))
        actions = team.act_batch(seen if as_arrays else each, states, [False, step == 2, False])
        if step == 2:
            alone[1].reset(1 + 3)
        for n, one in enumerate(alone):
            for agent, action in one.act(each[n], states[n]).items():
                batched = actions[agent][n] if as_arrays else actions[n][agent]
                assert batched == pytest.approx(action, abs=1e-5)
    with pytest.raises(InputError, match="remembers 3 environments"):
        team.act_batch(each[:2], states[:2])
    with pytest.raises(InputError, match="must have 3 entries"):
        team.act_batch(each, states[:2])


def test_a_team_that_has_acted_plays_on_in_another_process(drift):
    team = lzero_ma.load_policy(drift)
    assert team.act_batch(np.ones((5, 2))).shape == (5, 2) and team.act([1, 1]).shape == (2,)
    (there,) = joblib.Parallel(2)([joblib.delayed(team.act)([0, 1])])
    assert (there == team.act([0, 1])).all()


def test_a_recording_has_each_decisions_outcome(tmp_path, capsys):
    train("classic/tictactoe-v3", tmp_path, 40)
    cli_json(capsys, "eval", tmp_path, "--episodes", 1, "--record", tmp_path / "game.jsonl.gz")
    _, *lines = map(
        json.loads, gzip.decompress((tmp_path / "game.jsonl.gz").read_bytes()).splitlines()
    )
    assert [line["terminated"] for line in lines] == [False] * (len(lines) - 2) + [True] * 2
    assert not any(line["truncated"] for line in lines)
    assert sorted(line["reward"] for line in lines if line["reward"]) in ([-1, 1], [])
    train(partial(toys.Clock, 3), tmp_path / "clock", 40)
    flags = ("--env", "tests.toys:Clock", "--set", "env.kwargs.length=3", "--episodes", 1)
    cli_json(capsys, "eval", tmp_path / "clock", *flags, "--record", tmp_path / "clock.jsonl")
    _, *lines = map(json.loads, (tmp_path / "clock.jsonl").read_text().splitlines())
    assert [(x["reward"], x["truncated"]) for x in lines] == [(1, False), (2, False), (3, True)]


def test_a_planners_script_runs_the_baseline(tmp_path, capsys):
    script = tmp_path / "script.py"
    script.write_text(
        "main_config = dict(env=dict(env_id='CartPole-v1'), policy=dict(num_simulations=5))"
    )
    flags = ("--set", "policy.type=mappo", "--max-env-step", 1, "--set", "workers.count=0")
    status, _, errors = cli(capsys, "train", script, *flags, "--run-dir", tmp_path / "run")
    assert status == 0 and "policy.num_simulations" in errors
    assert Snapshot.load(tmp_path / "run").config.policy.type == "mappo"
