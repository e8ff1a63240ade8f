import pytest
import torch

from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.helpers import cli, cli_json, setup_of, train


def always(env, actions, path):
    """A policy file whose seats always take these actions."""
    setup = setup_of(env, {"policy.type": "ippo", "policy.share_parameters": False})
    policy = setup.build_policy()
    with torch.no_grad():
        for model, action in zip(policy.models, actions, strict=True):
            model.actor.layers()[-1][1][action] = 100
    Snapshot(setup.config, setup.spec, policy.weights()).save(path)
    return str(path)


def test_payoffs_and_ratings_between_opponents(tmp_path, capsys):
    lopsided = always(toys.Duel, [4, 0], tmp_path / "=a|b$.safetensors")
    result = cli_json(
        capsys,
        "tournament",
        "noop",
        lopsided,
        "three",
        "random",
        "--episodes",
        200,
        "--out",
        tmp_path / "out",
    )
    table = {
        (m["a"], m["b"]): [m[key] for key in ("wins", "draws", "losses", "return_mean")]
        for m in result["matches"]
    }
    assert len(table) == 6 and not result["cooperative"]
    assert table["noop", "three"] == [0, 0, 200, -1]
    assert table["noop", lopsided] == [0, 100, 100, -0.5]
    assert table[lopsided, "three"] == [100, 0, 100, 0]
    (uneven,) = (m for m in result["matches"] if (m["a"], m["b"]) == (lopsided, "three"))
    assert [(seat["wins"], seat["losses"]) for seat in uneven["by_seat"]] == [(100, 0), (0, 100)]
    assert table["three", "random"][:3] == pytest.approx([120, 40, 40], abs=20)
    three, random, noop = (result["ratings"][name] for name in ("three", "random", "noop"))
    assert three["mu"] > random["mu"] > noop["mu"] + 2 * noop["sigma"] > noop["mu"]
    assert {path.suffix for path in (tmp_path / "out").iterdir()} == {
        ".png",
        ".csv",
        ".md",
        ".json",
    }
    assert (
        "0-0-2 (-1)"
        in cli(capsys, "tournament", "noop", "three", "--env", "tests.toys:Duel", "--episodes", 2)[
            1
        ]
    )


def test_cross_play_has_both_seats_and_errors_over_seeds(tmp_path, capsys):
    seeds = [
        always(toys.Convention, pair, tmp_path / f"{n}.safetensors")
        for n, pair in enumerate([(0, 0), (1, 2), (1, 0)])
    ]
    result = cli_json(capsys, "tournament", f"ours={','.join(seeds)}", "stubborn", "--episodes", 4)
    itself, across, partner = result["matches"]
    assert result["cooperative"] and (across["a"], across["b"], across["seeds"]) == (
        "ours",
        "stubborn",
        3,
    )
    assert (itself["return_mean"], itself["return_se"]) == pytest.approx((2 / 3, 2 / 3))
    assert [(seat["return_mean"], seat["return_se"]) for seat in across["by_seat"]] == [
        pytest.approx((2 / 3, 1 / 3)),
        (0, 0),
    ]
    assert (across["return_mean"], partner["return_mean"]) == pytest.approx((1 / 3, 1))


def test_a_pool_stands_for_its_snapshots_and_plays_the_runs_tasks(tmp_path, capsys):
    curriculum = {"type": "random", "tasks": {"prize": [7.0]}}
    train(
        toys.Duel,
        tmp_path,
        40,
        {"league.opponents": "fsp", "league.every_env_steps": 40, "curriculum": curriculum},
    )
    result = cli_json(capsys, "tournament", tmp_path / "pool", tmp_path, tmp_path, "three", "noop")
    assert len(result["players"]) == 6 and result["matches"][-1]["return_mean"] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["random", "noop"], "--env is needed"),
        (["random", "--env", "tests.toys:Duel"], "at least two"),
        (["random", "nobody", "--env", "tests.toys:Duel"], "unknown player 'nobody'"),
        (["random", "noop", "--env", "tests.toys:Drift"], "several agents"),
        (["random", "noop", "--env", "tests.toys:Duel", "--episodes", 0], "from 1 to"),
        (["random", "noop", "--env", "tests.toys:Duel", "--set", "policy.batch_size=3"], "can set"),
    ],
)
def test_refusals(arguments, message, capsys):
    status, _, errors = cli(capsys, "tournament", *arguments)
    assert status == 2 and message in errors
