import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.replay.sum_tree import SumTree


@given(st.integers(1, 700), st.integers(0, 99))
def test_equals_a_search_of_the_cumulative_sum(size, seed):
    random, tree, weights = np.random.default_rng(seed), SumTree(size), np.zeros(size)
    for _ in range(4):
        indices = random.permutation(size)[: random.integers(1, size + 1)]
        weights[indices] = random.random(len(indices)) * (np.arange(len(indices)) % 3 == 0)
        tree.set(indices, weights[indices])
    uniforms = random.random(200)
    expected = np.searchsorted(weights.cumsum(), uniforms * weights.sum(), side="right")
    np.testing.assert_array_equal(tree.sample(uniforms), expected)
    assert (weights[tree.sample(np.array([0, 1 - 2.0**-53]))] > 0).all()

    index = random.integers(size)
    assert np.isclose(tree.before(index), weights[:index].sum())

    loaded = SumTree(size)
    loaded.load(weights)
    assert loaded.total == tree.total
