import gzip
import json
import math
import signal

import numpy as np
import pytest

import lzero_ma
from lzero_ma.errors import InputError
from lzero_ma.league.cloning import score, split
from lzero_ma.league.trajectories import read_trajectories
from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.helpers import (
    cli,
    cli_json,
    command,
    rows_of,
    setup_of,
    steps_logged,
    stirred,
    train,
    wait_for,
)

GOOD = {"episode": 0, "agent": "one", "observation": [0], "action": 1}


def write(path, decisions):
    path.write_text(
        "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in decisions)
    )
    return path


def clone(capsys, data, env, folder, *more):
    status, _, errors = cli(
        capsys, "clone", data, "--env", f"tests.toys:{env}", "--run-dir", folder, *more
    )
    assert status == 0, errors


@pytest.mark.parametrize("learner", ["ippo", "sampled_efficientzero"])
def test_a_noisy_teacher_is_cloned_down_to_its_entropy(learner, tmp_path, capsys):
    random = np.random.default_rng(0)
    signs, slips = random.choice([-1, 1], 2000), random.random(2000) < 0.2
    decisions = [
        {
            "episode": n // 50,
            "agent": ["one", "two"][n % 2],
            "observation": [int(sign)],
            "action": 1 if slip else int(sign) + 1,
        }
        for n, (sign, slip) in enumerate(zip(signs, slips, strict=True))
    ]
    data, folder = write(tmp_path / "data.jsonl", decisions), tmp_path / "clone"
    more = [
        "--patience",
        3,
        "--set",
        f"policy.type={learner}",
        "--set",
        "policy.model.frame_stack_num=1",
    ]
    clone(capsys, data, "Convention", folder, *more)
    rows, result = rows_of(folder), cli_json(capsys, "eval", folder, "--score", data)
    best = min(rows, key=lambda row: row["held_out_loss"])
    assert Snapshot.load(folder).facts["epoch"] == best["epoch"] == len(rows) - 3
    assert result["accuracy"] == 1 - slips.mean()
    assert result["loss"] == pytest.approx(-0.2 * math.log(0.2) - 0.8 * math.log(0.8), abs=0.05)
    team = lzero_ma.load_policy(folder)
    assert np.mean(
        [team.act({"one": [1]}, search=False)["one"] for _ in range(1000)]
    ) == pytest.approx(1.8, abs=0.1)
    assert (folder / "curve.png").exists()
    assert (
        "already holds"
        in cli(capsys, "clone", data, "--env", "tests.toys:Convention", "--run-dir", folder)[2]
    )

    # It is an ordinary policy file: a partner, and a starting point.
    sizes = {
        "hidden_size": Snapshot.load(folder).config.policy.model.hidden_size,
        "frame_stack_num": 1,
    }
    sizes |= {} if learner == "ippo" else {"latent_state_dim": 32}
    options = {
        "partners.players": [str(folder)],
        "policy": {"type": learner, "model_path": str(folder), "model": sizes},
    }
    started = train(toys.Convention, tmp_path / "next", 40, options)
    assert started.act({"one": [1], "two": [-1]}, search=False) == {"one": 2, "two": 0}


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (toys.Rowers, {"policy.model.frame_stack_num": 3}),
        (toys.OddCouple, {}),
        (
            toys.Rowers,
            {"policy.type": "mappo", "policy.ppo.lstm": True, "policy.model.frame_stack_num": 2},
        ),
        (toys.TwoOfAHundred, {"env.kwargs.mask_in_info": True}),
        (toys.TwoOfAHundred, {"policy.type": "ippo"}),
        ("classic/tictactoe-v3", {}),
    ],
)
def test_a_policy_agrees_with_its_own_recording(env, options, tmp_path, capsys):
    setup, path, data = (
        setup_of(env, options),
        tmp_path / "policy.safetensors",
        tmp_path / "data.jsonl.gz",
    )
    for seed, file in [(0, path), (2, tmp_path / "other")]:
        Snapshot(setup.config, setup.spec, stirred(setup.build_policy(), seed).weights()).save(file)
    played = cli_json(capsys, "eval", path, "--no-search", "--episodes", 4, "--record", data)
    assert played == cli_json(capsys, "eval", path, "--no-search", "--episodes", 4)
    assert json.loads(gzip.decompress(data.read_bytes()).split(b"\n")[0])["version"] == 1
    assert cli_json(capsys, "eval", path, "--score", data)["accuracy"] == 1
    assert cli_json(capsys, "eval", tmp_path / "other", "--score", data)["accuracy"] < 1


@pytest.mark.parametrize("learner", ["ippo", "sampled_efficientzero"])
def test_a_continuous_likelihood_integrates_to_one(learner, tmp_path):
    setup, actions = setup_of(toys.Bandit, {"policy.type": learner}), np.linspace(-1, 1, 400)
    decisions = [{"episode": 0, "observation": [0], "action": [action]} for action in actions]
    data, policy = (
        read_trajectories(write(tmp_path / "data.jsonl", decisions), setup.spec),
        setup.build_policy(),
    )
    density = (-policy.score_actions(0, data.view, data.action).loss).exp().detach().numpy()
    # What is missing lies beyond the bounds: two stds of 0.5, or 2.5 / 0.8 before the squash.
    assert density.sum() * 2 / 399 == pytest.approx(
        0.9545 if learner == "ippo" else 0.998, abs=0.005
    )


def test_an_untrained_policy_scores_the_log_of_the_actions_and_episodes_are_held_out_whole(
    tmp_path,
):
    setup = setup_of(toys.Convention)
    data = read_trajectories(
        write(tmp_path / "d.jsonl", [GOOD | {"episode": f"e{n % 10}"} for n in range(30)]),
        setup.spec,
    )
    assert score(setup.build_policy(), data)["loss"] == pytest.approx(math.log(3))
    kept, held = split(data, 0.2, 0)
    assert (
        len(held) == 6
        and not set(kept.episode) & set(held.episode)
        and held.places().tolist() == [0, 1, 2] * 2
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{]", "one JSON object .Expecting.* at character 2"),
        ("[1]", "one JSON object"),
        ("[" * 10**5, "recursion"),
        ('{"episode": 0, "action": 1, "action": 2}', "'action' is given twice"),
        ({"format": "lzero-ma trajectories", "version": 2}, "header must be"),
        ({"episode": 0, "agent": "one", "observation": [0]}, "'action' is missing"),
        (GOOD | {"actoin": 1}, "did you mean 'action'"),
        (GOOD | {"agent": "three"}, "not one of"),
        (GOOD | {"episode": [0]}, "whole number or text"),
        (GOOD | {"action": 3}, r"3 is not in Discrete\(3\)"),
        (GOOD | {"action": 0.5}, "is not in"),
        (GOOD | {"action": "1"}, "is not in"),
        (GOOD | {"action_mask": [1, 0, 1]}, "is masked"),
        (GOOD | {"observation": [0, 0]}, r"has shape \(2,\)"),
        (GOOD | {"observation": [float("nan")]}, "NaN"),
        (GOOD | {"observation": ["0"]}, "other than numbers"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_file_is_refused_with_the_place_and_cause(line, message, tmp_path):
    with pytest.raises(InputError, match=f"data.jsonl, line 3: .*{message}"):
        read_trajectories(
            write(tmp_path / "data.jsonl", [GOOD, "", line]), setup_of(toys.Convention).spec
        )


def test_unreadable_files(tmp_path):
    (tmp_path / "cut.gz").write_bytes(gzip.compress((json.dumps(GOOD) + "\n").encode() * 9)[:-9])
    write(tmp_path / "empty", [])
    for name, message in {
        "cut.gz": "cannot read",
        "empty": "no decision",
        "missing": "No such file",
    }.items():
        with pytest.raises(InputError, match=message):
            read_trajectories(tmp_path / name, setup_of(toys.Convention).spec)


def test_ctrl_c_keeps_the_best_epoch_so_far(tmp_path):
    data = write(tmp_path / "data.jsonl", [GOOD | {"episode": n % 7} for n in range(200)])
    flags = ["--run-dir", tmp_path / "clone", "--epochs", 10**6, "--patience", 10**6]
    process = command("clone", data, "--env", "tests.toys:Convention", *flags)
    wait_for(lambda: steps_logged(tmp_path / "clone") > 1000, process)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    best = min(rows_of(tmp_path / "clone"), key=lambda row: row["held_out_loss"])
    assert process.returncode == 130
    assert Snapshot.load(tmp_path / "clone").facts["epoch"] == best["epoch"]
