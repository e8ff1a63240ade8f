import numpy as np
import pytest

from lzero_ma.algorithms.build import build_learner
from lzero_ma.algorithms.efficientzero.multi_agent.model import MultiAgentSampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.reanalysis import Reanalysis
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.team import Team
from tests import toys
from tests.helpers import (
    assert_same_weights,
    collect,
    rows_of,
    setup_of,
    stirred,
    train,
    without_times,
)


def ready_learner(env, options):
    setup = setup_of(env, options)
    learner = build_learner(setup.config, stirred(setup.build_policy()))
    for segment in collect(setup, 3):
        learner.absorb(segment, [], 120)
    return learner


@pytest.mark.parametrize("env", [toys.Drift, toys.TwoOfAHundred])
def test_the_multi_agent_classes_with_one_agent_equal_the_single_agent_ones(env, tmp_path):
    for switch in (False, True):
        learner = ready_learner(env, {"policy.multi_agent": switch})
        assert isinstance(learner.policy.models[0], MultiAgentSampledEfficientZeroModel) == switch
        train(env, tmp_path / str(switch), 240, {"policy.multi_agent": switch})
    single, multi = tmp_path / "False", tmp_path / "True"
    assert_same_weights(Snapshot.load(single).weights, Snapshot.load(multi).weights)
    assert without_times(rows_of(single)) == without_times(rows_of(multi))


@pytest.mark.parametrize("env", [toys.Rowers, toys.OddCouple, toys.Leavers])
@pytest.mark.parametrize("share", [True, False])
def test_batched_reanalysis_equals_agent_by_agent_reanalysis(env, share):
    learner = ready_learner(env, {"policy.share_parameters": share, "policy.reanalyze_ratio": 1})
    task = learner.tasks(120)[0]
    batched = task(learner.policy)
    assert np.ptp(batched, axis=0).any()
    for seat in range(learner.policy.spec.agent_count):
        rows = task.inputs.seat == seat
        assert rows.any()
        alone = Reanalysis(task.inputs[rows], task.legal[rows], task.seed[rows])
        np.testing.assert_array_equal(alone(learner.policy), batched[rows])


@pytest.mark.parametrize(("ratio", "positions"), [(0, 0), (1 / 32, 1), (0.1, 4)])
def test_reanalysis_rewrites_its_share_of_positions_for_the_whole_team(ratio, positions):
    learner = ready_learner(
        toys.Rowers, {"policy.reanalyze_ratio": ratio, "policy.replay_ratio": 1 / 40}
    )
    before, tasks = learner.buffer.arrays["target"][:148].copy(), learner.tasks(120)
    learner.absorb(collect(setup_of(toys.Rowers))[0], [task(learner.policy) for task in tasks], 160)
    changed = (learner.buffer.arrays["target"][:148] != before).any((2, 3))
    assert changed.sum(0).tolist() == [positions, positions]


@pytest.mark.parametrize("teammates", ["predict", "ignore"])
@pytest.mark.parametrize("observe", ["local", "state"])
def test_an_agent_never_sees_the_observation_of_another(observe, teammates):
    setup = setup_of(toys.Rowers, {"env.observe": observe, "policy.teammates": teammates})
    team = Team(Snapshot(setup.config, setup.spec, stirred(setup.build_policy()).weights()))

    def bow_actions(own, other, state):
        team.reset(seed=3)
        seen = {"bow": [own]} if other is None else {"stern": [other, other], "bow": [own]}
        return [team.act(seen, state=[state, 0])["bow"].item() for _ in range(3)]

    actions = bow_actions(0.1, 0.2, 0.3)
    assert actions == bow_actions(0.1, -0.9, 0.3) == bow_actions(0.1, None, 0.3)
    assert actions != bow_actions(0.7, 0.2, 0.3)
    assert (actions == bow_actions(0.1, 0.2, -0.5)) == (observe == "local")
