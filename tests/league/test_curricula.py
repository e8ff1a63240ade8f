from collections import Counter

import numpy as np
import pytest

from lzero_ma.config.resolve import resolve
from lzero_ma.errors import InputError
from lzero_ma.league.curricula import build_curriculum
from lzero_ma.rollout.matches import LEARNER, Episode, Match
from tests import toys
from tests.helpers import rows_of, train


def curriculum_of(**options):
    return build_curriculum(resolve({"curriculum": options}))


def episode(task, length=1, error=0.0):
    return Episode(Match(0, (LEARNER,), task), np.zeros(1), length, {}, {"value_error": error})


def draws(curriculum, count=8000):
    source, random = curriculum.source(), np.random.default_rng(0)
    return [source.draw(random) for _ in range(count)]


def test_domain_randomisation_is_even():
    tasks = draws(
        curriculum_of(
            type="random",
            tasks={"a": {"low": 1, "high": 3}, "b": {"low": 0.5, "high": 2}, "c": ["x", "y"]},
        )
    )
    assert Counter(task["a"] for task in tasks) == pytest.approx(
        dict.fromkeys([1, 2, 3], 8000 / 3), rel=0.06
    )
    assert Counter(task["c"] for task in tasks) == pytest.approx({"x": 4000, "y": 4000}, rel=0.06)
    assert np.quantile([task["b"] for task in tasks], [0, 0.5, 1]) == pytest.approx(
        [0.5, 1.25, 2], abs=0.03
    )


def test_level_replay_draws_by_its_formula():
    curriculum = curriculum_of(type="level_replay", tasks={"n": [0, 1, 2, 3]})
    curriculum.learn_from(
        [episode({"n": n}, error=error) for n, error in ((1, 9), (0, 0.5), (1, 0.1), (2, 2))]
    )
    by_rank, by_staleness = np.array([2, 3, 1]) ** (-1 / 0.3), np.array([3, 2, 1]) / 6
    expected = [*(3 / 4 * (0.7 * by_rank / by_rank.sum() + 0.3 * by_staleness)), 1 / 4]
    assert curriculum.probabilities() == pytest.approx(expected)
    assert np.bincount([task["n"] for task in draws(curriculum)]) / 8000 == pytest.approx(
        expected, abs=0.015
    )


def test_a_stage_rises_on_a_full_window_of_its_own_episodes():
    curriculum = curriculum_of(
        type="staged",
        tasks={"n": [9, 5, 1]},
        metric="episode_length",
        threshold=10,
        window=2,
    )
    assert curriculum.learn_from([episode({"n": 9}, 99)]) is None
    assert curriculum.learn_from([episode({"n": 9}, 9), episode({"n": 9}, 10)]) is None
    assert curriculum.learn_from([episode({"n": 9}, 12)]) == {
        "stage": 1,
        "task": {"n": 5},
        "episode_length": 11,
    }
    assert curriculum.learn_from([episode({"n": 9}, 99)] * 5) is None
    assert draws(curriculum, 2) == [{"n": 5}] * 2 and curriculum.evaluation_task(0) == {"n": 1}


def test_stages_reach_an_environment_without_set_task(tmp_path):
    staged = {"type": "staged", "tasks": {"length": [2, 4, 7]}, "threshold": 1, "window": 10}
    train(toys.Steady, tmp_path, 240, {"curriculum": staged, "log.every_env_steps": 40})
    assert [row["task"] for row in rows_of(tmp_path, "promote")] == [{"length": 4}, {"length": 7}]
    lengths = [row["length_mean"] for row in rows_of(tmp_path, "collect")]
    assert (lengths[0], lengths[-1], rows_of(tmp_path, "eval")[0]["return_mean"]) == (2, 7, 7)


def test_mamujoco_varies_mass_and_friction(tmp_path):
    tasks = {"mass": {"low": 0.5, "high": 2.0}, "friction": [0.5, 1.0]}
    for name, curriculum in (("plain", {}), ("varied", {"type": "level_replay", "tasks": tasks})):
        train("mamujoco:Hopper-3x1", tmp_path / name, 200, {"curriculum": curriculum})
    plain, varied = (rows_of(tmp_path / name, "collect")[0] for name in ("plain", "varied"))
    assert varied["levels_seen"] > 1 and varied["return_mean"] != plain["return_mean"]


@pytest.mark.parametrize(
    ("env", "curriculum", "message"),
    [
        (toys.Steady, {"type": "random"}, "needs curriculum.tasks"),
        (toys.Steady, {"tasks": {"length": [1]}}, "unless curriculum.type is set"),
        (toys.Steady, {"type": "random", "tasks": {"length": 3}}, "must be a list"),
        (toys.Steady, {"type": "random", "tasks": {"length": {"low": 1}}}, "must be a list"),
        (toys.Steady, {"type": "random", "tasks": {"lenght": [3]}}, "lenght"),
        (
            toys.Steady,
            {"type": "staged", "tasks": {"length": [1, 2]}},
            "needs curriculum.threshold",
        ),
        (
            toys.Steady,
            {"type": "staged", "tasks": {"length": [1, 2], "prize": [1, 2, 3]}, "threshold": 1},
            "every stage",
        ),
        (
            toys.Steady,
            {"type": "staged", "tasks": {"length": [1, 2]}, "threshold": 1, "metric": "win_rate"},
            "needs opponents",
        ),
        (
            toys.TwoOfAHundred,
            {"type": "random", "tasks": {"mask_in_info": [True]}},
            "changes the environment's spaces",
        ),
        (
            "mamujoco:Hopper-3x1",
            {"type": "random", "tasks": {"mass": {"low": 0, "high": 2.0}}},
            "mass must be",
        ),
        ("volleyball:2v2", {"type": "random", "tasks": {"curt": [4]}}, "curt"),
    ],
)
def test_refusals(env, curriculum, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(env, tmp_path, 40, {"curriculum": curriculum})
