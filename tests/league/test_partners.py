import shutil
from contextlib import closing

import pytest

from lzero_ma.errors import InputError
from lzero_ma.league.runs import open_run
from lzero_ma.rollout.matches import LEARNER
from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.helpers import (
    EAGER,
    assert_same_run,
    assert_same_weights,
    final_state,
    rows_of,
    setup_of,
    train,
)

PPO = {"policy.type": "ippo", "policy.learning_rate": 0.01}
SEEN = {"one": [0], "two": [0]}


@pytest.mark.parametrize("learner", [EAGER, PPO])
def test_it_learns_its_partners_convention_in_either_seat(learner, tmp_path):
    team = train(toys.Convention, tmp_path, 600, learner | {"partners.players": ["stubborn"]})
    assert team.act(SEEN) == {"one": 1, "two": 1}
    assert rows_of(tmp_path, "eval")[-1]["return_mean"] == 1


def test_the_mix_and_the_share_of_self_play_follow_their_schedule(tmp_path):
    partners = {
        "players": ["noop", "stubborn", "stubborn"],
        "self_play_start": 1,
        "self_play_end": 0.2,
        "self_play_env_steps": 100,
    }
    with closing(open_run(setup_of(toys.Convention, {"partners": partners}), tmp_path)) as run:
        for run.env_step, share in ((50, 0.6), (900, 0.2)):
            distribution = run.matchmaker.distribution(run.env_step)
            expected = {(LEARNER, LEARNER): share}
            for name, part in (("noop", 1 / 3), ("stubborn", 2 / 3)):
                expected |= dict.fromkeys(
                    [(LEARNER, name), (name, LEARNER)], (1 - share) * part / 2
                )
            assert dict(
                zip(distribution.lineups, distribution.probabilities, strict=True)
            ) == pytest.approx(expected)


@pytest.mark.parametrize(("until", "action", "evaluated"), [(None, 2, 0), (100, 1, 1)])
@pytest.mark.parametrize("learner", [EAGER, PPO])
def test_shaping_steers_training_until_it_has_faded_and_never_counts_in_returns(
    learner, until, action, evaluated, tmp_path
):
    options = {
        "partners.players": ["stubborn"],
        "policy.shaping_weight": 0.3,
        "policy.shaping_env_steps": until,
    }
    team = train(toys.Convention, tmp_path, 800, learner | options)
    assert (
        team.act(SEEN)["one"] == action
        and rows_of(tmp_path, "eval")[-1]["return_mean"] == evaluated
    )
    assert max(row["return_mean"] for row in rows_of(tmp_path, "collect")) <= 1


POPULATION = {"population.size": 3, "population.round_env_steps": 120}


@pytest.mark.parametrize(
    ("env", "learner"), [(toys.Rowers, {}), (toys.Duel, PPO), (toys.Drift, {})]
)
def test_a_population_repeats_its_lineage_after_a_resume(env, learner, tmp_path):
    train(env, tmp_path / "whole", 360, POPULATION | learner)
    train(env, tmp_path / "first", 240, POPULATION | learner | {"log.checkpoint_minutes": 0})
    shutil.move(tmp_path / "first", tmp_path / "moved")
    train(env, tmp_path / "moved", 360, POPULATION | learner)
    assert_same_run(tmp_path / "moved", tmp_path / "whole", kinds=["eval", "exploit", "learn"])


def test_the_worst_becomes_the_best_with_a_mutated_rate_that_really_takes_effect(tmp_path):
    train(toys.Rowers, tmp_path, 360, POPULATION | {"workers.count": 1, "log.every_env_steps": 120})
    rounds = rows_of(tmp_path, "exploit")
    rates = {(row["env_step"], row["member"]): row["lr"] for row in rows_of(tmp_path, "learn")}
    for row in rounds:
        scores = list(row["scores"].values())
        assert (scores[row["replaced"]], scores[row["parent"]]) == (min(scores), max(scores))
        rate = row["mutated"]["policy.learning_rate"]
        assert 0.5 <= rate / row["options"][str(row["parent"])]["policy.learning_rate"] <= 2
        if row is not rounds[-1]:
            decayed = rate / (1 + (row["env_step"] + 40) / 200_000)  # the mean of three collections
            assert rates[row["env_step"] + 120, row["replaced"]] == pytest.approx(decayed)
    members = final_state(tmp_path)["members"]
    assert_same_weights(*(members[rounds[-1][role]]["weights"] for role in ("parent", "replaced")))
    for member in range(3):
        kept = Snapshot.load(tmp_path / "members" / f"{member}.safetensors")
        assert kept.facts["score"] == max(row["scores"][str(member)] for row in rounds)
    assert (tmp_path / "lineage.png").exists()


@pytest.mark.parametrize(("env", "partners"), [(toys.Convention, 3), ("mamujoco:Hopper-3x1", 0)])
def test_members_train_with_every_member_unless_they_are_one_body(
    env, partners, tmp_path, monkeypatch
):
    from lzero_ma.league.member import MemberSeating

    met, distribution = set(), MemberSeating.distribution
    monkeypatch.setattr(
        MemberSeating,
        "distribution",
        lambda *given: met.update(*distribution(*given).lineups) or distribution(*given),
    )
    train(env, tmp_path, 40, POPULATION | {"population.round_env_steps": 40})
    assert len(met - {LEARNER}) == partners


def test_a_population_escapes_a_bad_learning_rate(tmp_path, monkeypatch):
    monkeypatch.setattr("lzero_ma.league.population.MUTATION", 8)
    options = {"policy.type": "ippo", "policy.learning_rate": 2e-6}
    population = {"size": 4, "round_env_steps": 160}
    train(toys.Bandit, tmp_path / "all", 1920, options | {"population": population})
    alone = []
    for member, own in rows_of(tmp_path / "all", "exploit")[0]["options"].items():
        train(toys.Bandit, tmp_path / member, 1920, options | own, seed=int(member))
        alone.append(rows_of(tmp_path / member, "eval")[-1]["return_mean"])
    assert rows_of(tmp_path / "all", "eval")[-1]["return_mean"] > max(alone) / 10


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (toys.Drift, {"partners.players": ["random"]}, "several agents"),
        (toys.Drift, POPULATION | {"population.cross_play": True}, "several agents"),
        (
            toys.Drift,
            POPULATION | {"population.mutate": ["policy.ppo.epochs"]},
            "can name policy.learning_rate",
        ),
        (toys.Drift, POPULATION | {"policy.learning_rate": 0}, "must not start at 0"),
        (toys.Drift, {"population.round_env_steps": 5}, "unless population.size is set"),
    ],
)
def test_refusals(env, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(env, tmp_path, 40, options)
