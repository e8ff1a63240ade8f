import shutil
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.errors import InputError, RunError
from lzero_ma.league.pool import most_crowded
from lzero_ma.league.runs import open_run
from lzero_ma.rollout.matches import LEARNER, Episode, Match
from tests import toys
from tests.helpers import EAGER, assert_same_run, cli_json, rows_of, setup_of, train

RULES = ["self", "fsp", "pfsp", "ladder", "best"]


def options_for(rule, every=40, **more):
    options = {
        "league.opponents": rule,
        **({} if rule == "self" else {"league.every_env_steps": every}),
    }
    if rule in ("ladder", "best"):
        options["eval.episodes"] = more.pop("episodes", 6)
    return options | {f"league.{key}": value for key, value in more.items() if key != "episodes"}


def drawn(run, count=6000):
    distribution = run.matchmaker.distribution(run.env_step)
    return Counter(distribution.draw(0, 0, episode).seats for episode in range(count))


def test_pfsp_draws_by_its_formula_and_shuffles_seats(tmp_path):
    options = options_for("pfsp", 10**6, scripted=["noop", "three"])
    with closing(open_run(setup_of(toys.Duel, options), tmp_path)) as run:
        run.env_step = 40
        results = [("noop", 1), ("noop", 1), ("noop", 0), ("three", -1)]
        run.matchmaker.after_round(
            [Episode(Match(0, (name, LEARNER)), np.array([-r, r]), 1) for name, r in results]
        )
        counts = drawn(run)
    win_rates = {
        "noop": (0.99**2 + 0.99 + 0.5 + 0.5) / (0.99**2 + 0.99 + 2),
        "three": 0.25,
        "step-000000000": 0.5,
    }
    total = sum((1 - rate) ** 2 for rate in win_rates.values())
    assert len(counts) == 6
    for name, rate in win_rates.items():
        for seats in ((name, LEARNER), (LEARNER, name)):
            assert counts[seats] / 6000 == pytest.approx((1 - rate) ** 2 / total / 2, abs=0.02)


def test_only_the_learners_seats_give_training_data(tmp_path):
    options = options_for("ladder", 10**6, scripted=["three"]) | {
        "policy.train_start_after_envsteps": 10**6
    }
    with closing(open_run(setup_of(toys.Duel, options), tmp_path)) as run:
        run.step()
        buffer = run.learner.buffer
    seen, actions = buffer.arrays["seen"][:80:2], buffer.arrays["action"][:80:2, :, 0]
    assert (seen.sum(1) == 1).all() and seen.any(0).all() and (actions[~seen] == 3).all()
    positions, _ = buffer.sample(0, np.linspace(0, 1, 400, endpoint=False))
    assert buffer.read("seen", positions).all() and len(set(positions.row.tolist())) == 40
    assert len(buffer.groups[0].slots) == 1  # no opponent is planned for as a team-mate


def test_the_ladder_climbs_in_order_and_stops_at_its_size(tmp_path):
    options = options_for("ladder", scripted=["noop", "three"], stop_pool_size=3)
    train(toys.Duel, tmp_path, 10_000, EAGER | options)
    first, second = rows_of(tmp_path, "promote")
    assert (first["joined"], first["beaten"], second["beaten"]) == ("three", "noop", "three")
    assert second["joined"] == f"step-{second['env_step']:09}" and second["win_rate"] >= 0.8
    assert rows_of(tmp_path)[-1]["env_step"] == second["env_step"] < 1000
    assert [path.stem for path in (tmp_path / "pool").iterdir()] == [second["joined"]]
    assert sum(rows_of(tmp_path, "collect")[-1]["games"].values()) == second["env_step"]
    assert (tmp_path / "league.png").exists()


def test_best_promotes_only_past_its_threshold(tmp_path):
    train(toys.Duel, tmp_path, 600, EAGER | options_for("best", 300, episodes=40))
    (row,) = rows_of(tmp_path, "promote")  # nothing beats always playing 4
    assert (row["generation"], row["beaten"]) == (1, "step-000000000")
    assert row["score"] >= 0.5


@given(st.integers(3, 30), st.integers(40, 400))
def test_eviction_keeps_the_ends_and_an_even_spread(limit, count):
    steps = []
    for step in range(count):
        steps.append(step)
        if len(steps) > limit:
            del steps[most_crowded(steps)]
    assert (len(steps), steps[0], steps[-1]) == (limit, 0, count - 1)
    assert np.diff(steps).max() <= 2.2 * count / (limit - 1)


@pytest.mark.parametrize("learner", ["sampled_efficientzero", "ippo"])
@pytest.mark.parametrize(
    ("rule", "curriculum"),
    [
        ("self", {"type": "random"}),
        ("fsp", {"type": "staged", "threshold": 0, "metric": "episode_length", "window": 4}),
        ("pfsp", {"type": "level_replay", "levels": 5}),
        ("ladder", {"type": "level_replay", "levels": 5}),
        ("best", {"type": "staged", "threshold": 0, "metric": "win_rate", "window": 4}),
    ],
)
def test_a_league_with_a_curriculum_resumes_exactly(rule, curriculum, learner, tmp_path):
    more = {"ladder": {"win_threshold": 0}, "best": {"score_threshold": -1000}}.get(rule, {})
    options = options_for(rule, **more, **({} if rule == "self" else {"pool_size": 3}))
    options |= {
        "policy.type": learner,
        "env.kwargs.length": 33,
        "eval.every_env_steps": 280,
        "log.every_env_steps": 40,
    }
    options |= {"curriculum": curriculum | {"tasks": {"prize": {"low": 1.0, "high": 2.0}}}}
    train(toys.Duel, tmp_path / "whole", 560, options)
    train(toys.Duel, tmp_path / "first", 280, options)
    shutil.rmtree(tmp_path / "first" / "pool", ignore_errors=True)  # ckpt/ holds all that is needed
    shutil.move(tmp_path / "first", tmp_path / "moved")
    train(toys.Duel, tmp_path / "moved", 560, options)
    assert_same_run(tmp_path / "moved", tmp_path / "whole", kinds=[None])
    assert len(list(tmp_path.glob("moved/pool/*"))) == (0 if rule == "self" else 3)


def test_files_that_no_checkpoint_needs_are_deleted(tmp_path):
    train(
        toys.Duel,
        tmp_path,
        480,
        options_for("fsp", pool_size=3) | {"log.checkpoint_minutes": 0, "policy.type": "ippo"},
    )
    assert 3 <= len(list(tmp_path.glob("ckpt/pool/*"))) <= 5


def test_a_given_opponent_is_copied_and_eval_meets_the_same_players(tmp_path, capsys):
    train(toys.Duel, tmp_path / "old", 40, options_for("self"))
    options = options_for(
        "fsp", scripted=[str(tmp_path / "old")], evaluate_against=["three", "random"]
    )
    train(toys.Duel, tmp_path / "new", 40, options | {"eval.episodes": 8})
    shutil.rmtree(tmp_path / "old")
    train(toys.Duel, tmp_path / "new", 80, options | {"eval.episodes": 8})
    result, logged = (
        cli_json(capsys, "eval", tmp_path / "new", "--seed", 1_000_000),
        rows_of(tmp_path / "new", "eval")[-1],
    )
    assert all(result[key] == logged[key] for key in ("return_mean", "win_rate"))
    assert cli_json(capsys, "eval", tmp_path / "new", "--others", "noop")["loss_rate"] == 0


def test_a_script_with_memory_resumes_exactly(tmp_path):
    options = options_for("ladder", 10**6, scripted=["builtin"]) | {
        "policy.type": "ippo",
        "env.kwargs.repeat": 2,
    }
    options |= {"eval.every_env_steps": 160, "env.max_episode_steps": 100}
    for name, limits in (("whole", [320]), ("parts", [160, 320])):
        for limit in limits:
            train("slimevolley:1v1", tmp_path / name, limit, options)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.parametrize("rule", RULES)
def test_chess_runs_under_every_rule(rule, tmp_path):
    options = {
        "env.max_episode_steps": 8,
        "policy.batch_size": 4,
        "policy.train_start_after_envsteps": 40,
    }
    train("classic/chess-v6", tmp_path, 120, options | options_for(rule, episodes=2))
    assert rows_of(tmp_path)[-1]["train_iter"] > 0


def test_sides_are_guessed_from_names():
    spec = setup_of("mpe2.simple_tag_v4:parallel_env", {"league.opponents": "self"}).spec
    assert spec.teams == ((0, 1, 2), (3,))


def cheat(observation, agent, random):
    return 7


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (toys.Drift, {}, "has one agent"),
        ("mamujoco:Hopper-3x1", {}, "all one team"),
        ("mpe2.simple_spread_v4:parallel_env", {}, "same returns"),
        (toys.Convention, {}, "same returns"),
        (toys.Duel, {"league.scripted": ["thre"]}, "unknown player 'thre'.*random, noop, three"),
        (toys.Duel, {"league.evaluate_against": ["nobody"]}, "unknown player"),
        (toys.Duel, {"league.scripted": ["noop", "noop"]}, "twice"),
        (toys.Duel, {"partners.players": ["noop"]}, "choose one"),
        (toys.Duel, {"league.win_threshold": 0.5}, "unless league.opponents is ladder"),
    ],
)
def test_refusals(env, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(env, tmp_path, 40, {"league.opponents": "fsp"} | options)
    assert not (tmp_path / "config.json").exists()


def test_a_snapshot_with_other_spaces_and_an_illegal_script_are_named(tmp_path):
    train(toys.Convention, tmp_path / "other", 40)
    with pytest.raises(InputError, match="its agents are"):
        train(toys.Duel, tmp_path / "a", 40, options_for("fsp", scripted=[str(tmp_path / "other")]))
    with pytest.raises(RunError, match=r"cheat, as .*7 is not in Discrete\(5\)"):
        train(toys.Duel, tmp_path / "b", 40, options_for("ladder", scripted=[f"{__name__}:cheat"]))
