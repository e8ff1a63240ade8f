import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.nn.features import Normaliser
from lzero_ma.nn.groups import group_seats
from tests import toys
from tests.helpers import setup_of


@given(st.lists(st.integers(0, 30), min_size=1, max_size=6), st.sampled_from([1e-4, 1.0, 1e6]))
def test_running_moments_equal_those_of_all_the_data(sizes, scale):
    random, normaliser = np.random.default_rng(0), Normaliser(np.full((1, 3), 1e-8))
    batches = [scale * random.normal(5, 2, (size, 3)).astype(np.float32) for size in [2, *sizes]]
    for batch in batches:
        normaliser.update(0, batch)
    data = np.concatenate(batches).astype(float)
    expected = (data - data.mean(0)) / data.std(0)
    np.testing.assert_allclose(
        normaliser(data.astype(np.float32)[:, None])[:, 0], expected, atol=1e-3
    )


def test_a_constant_reads_as_zero_and_an_outlier_is_clipped():
    normaliser = Normaliser(np.full((1, 1), 1e-8))
    normaliser.update(0, np.full((7, 1), 0.1, np.float32))
    readings = np.array([[[0.1]], [[5]]], np.float32)
    assert normaliser(readings).flatten().tolist() == [0, 0]
    normaliser.update(0, np.float32([[0], [0.2]]))
    assert normaliser(readings).flatten().tolist() == pytest.approx([0, 10], abs=1e-6)


def test_unequal_agents_share_a_padded_network():
    (group,) = group_seats(setup_of(toys.Rowers).spec, True, True)
    assert [slot.width for slot in group.slots] == [2, 2]
    assert group.present.tolist() == [[True, False, True, True]] * 2
    assert group.own_slot.tolist() == [0, 1]


def test_without_the_state_an_agent_comes_first_in_its_joint_action():
    (group,) = group_seats(setup_of(toys.Rowers, {"env.observe": "local"}).spec, True, True)
    assert group.mates.tolist() == [[0, 1], [1, 0]]
    assert group.present.tolist() == [[True, False, True, True], [True, True, True, False]]


@pytest.mark.parametrize(
    ("env", "share", "groups"),
    [(toys.Rowers, False, 2), (toys.OddCouple, True, 2), (toys.Leavers, True, 1)],
)
def test_number_of_networks(env, share, groups):
    assert len(group_seats(setup_of(env).spec, share, False)) == groups
