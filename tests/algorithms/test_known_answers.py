"""The quickest of the small tasks whose best policy is known, with default options."""

import numpy as np
import pytest

import lzero_ma
from benchmarks.small_tasks import TASKS


@pytest.mark.parametrize(
    "name", ["wager", "lamps", "spare_sensors", "cue_8", "gate", "rock_paper_scissors"]
)
def test_the_last_policy_is_right(name, tmp_path):
    score = TASKS[name].run(tmp_path, seed=0)
    assert TASKS[name].solved(score), score


@pytest.mark.parametrize(("name", "best"), [("climbing", [(0, 0)]), ("penalty", [(0, 2), (2, 0)])])
def test_a_joint_search_finds_the_best_joint_move_and_each_agent_keeps_it(name, best, tmp_path):
    assert TASKS[name].solved(TASKS[name].run(tmp_path, seed=0))
    team = lzero_ma.load_policy(tmp_path, which="last")
    alone = [team.act({agent: np.zeros(2)}, search=False)[agent] for agent in team.agents]
    assert tuple(alone) in best
    plan = team.plan(dict.fromkeys(team.agents, np.zeros(2)))["first"]
    assert plan.best_line[0] == dict(zip(team.agents, alone, strict=True))
