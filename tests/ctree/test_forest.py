from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lzero_ma.ctree import Forest
from lzero_ma.envs.actions import Slot
from tests.ctree.reference import Settings, Tree, softmax, squash


class WavyModel:
    """Smooth and arbitrary. It takes one row at a time, so a batch cannot change its results."""

    def __init__(self, width, seats, seed):
        random, self.seats = np.random.default_rng(seed), seats
        self.mixing = random.normal(size=(4 + width, 5 + seats))
        self.heads = random.normal(size=(4, 2 * seats + 2 * width))

    def step(self, state, action):
        mixed = np.concatenate([state, action]) @ self.mixing
        return np.sin(mixed[:4]), np.float32(mixed[5:]), np.float32(0.6 + 0.4 * np.cos(mixed[4]))

    def predict(self, state):
        value, claims, policy = np.split(
            np.float32(state @ self.heads), [self.seats, 2 * self.seats]
        )
        location, spread = policy.reshape(2, -1)
        return value, np.stack([0.3 * location, 0.3 + 0.2 * np.sin(spread)]), claims.argmax()


def search(slots, plan, model, states, slot, present, legal, seeds):
    def stacked(outputs):
        return [
            np.array(x).squeeze(1) if np.shape(x[0]) == (1,) else np.array(x)
            for x in zip(*outputs, strict=True)
        ]

    forest, nodes = Forest(slots, *plan.compiled(), len(seeds)), plan.simulations + 1
    values, policies, movers = stacked(map(model.predict, states))
    forest.reset(policies, values, slot, present, legal, seeds, movers)
    known = {root * nodes: state for root, state in enumerate(states)}
    while len((wave := forest.next_wave())[0]):
        outputs = []
        for parent, leaf, action in zip(*wave, strict=True):
            known[leaf], reward, discount = model.step(known[parent], action)
            outputs.append((reward, discount, *model.predict(known[leaf])))
        forest.backup(*stacked(outputs))
    return forest


@st.composite
def cases(draw):
    plan = Settings(
        halving=draw(st.booleans()),
        candidates=draw(st.integers(1, 9)),
        simulations=draw(st.integers(1, 30)),
        temperature=draw(st.sampled_from([0, 0.5, 1])),
        min_value_range=draw(st.sampled_from([0, 0.2, 2])),
        root_noise_weight=draw(st.sampled_from([0, 0.25])),
        sharpness=draw(st.sampled_from([2, 5])),
        prior_weight=draw(st.sampled_from([0.7, 1])),
        jitter=draw(st.sampled_from([0, 0.3])),
        seats=draw(st.integers(1, 3)),
        optimism=draw(st.sampled_from([0, 0.5])),
    )
    # The reference draws several factors at once only without noise; a test below covers noise.
    factors = st.lists(
        st.integers(1, 5), max_size=2 if plan.halving and not plan.temperature else 1
    )
    slots = [
        Slot(sum(sizes) or draw(st.integers(1, 3)), tuple(sizes))
        for sizes in draw(st.lists(factors, min_size=1, max_size=3))
    ]
    seed = draw(st.integers(0, 2**32))
    random, width = np.random.default_rng(seed), sum(slot.width for slot in slots)
    present, legal = random.random((2, 3, width)) < 0.8
    firsts = np.cumsum([0, *(size for slot in slots for size in slot.factors or [slot.width])])[:-1]
    present[:, firsts] = legal[:, firsts] = True
    roots = (random.normal(size=(3, 4)), random.integers(len(slots), size=3), present, legal)
    return (
        slots,
        plan,
        WavyModel(width, plan.seats, seed),
        (*roots, random.integers(2**64, size=3, dtype=np.uint64)),
    )


@settings(max_examples=250)
@given(cases())
def test_equals_the_reference_node_for_node(case):
    slots, plan, model, roots = case
    forest = search(slots, plan, model, *roots)
    action, target, value, _ = forest.summarise()
    for root, arguments in enumerate(zip(*roots, strict=True)):
        tree, slot = Tree(slots, plan, model, *arguments), slots[arguments[1]]
        expected = [
            (
                node.parent.number if node.parent else -1,
                len(node.returns),
                np.mean(node.own_returns),
            )
            for node in tree.nodes
        ]
        np.testing.assert_allclose(forest.describe(root)[:, :3], expected, rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(action[root, : slot.dimensions], tree.action(), atol=1e-5)
        np.testing.assert_allclose(target[root, :, : slot.width], tree.target(), atol=1e-3)
        assert np.ravel(value[root]) == pytest.approx(tree.values(), rel=1e-4, abs=1e-4)


@given(cases())
def test_a_root_does_not_depend_on_its_batch(case):
    slots, plan, model, roots = case
    together = search(slots, plan, model, *roots).summarise()
    alone = search(slots, plan, model, *(part[2:] for part in roots)).summarise()
    for batch, single in zip(together, alone, strict=True):
        np.testing.assert_array_equal(batch[2:], single)


def started(slots, plan, policy, legal=None):
    count, _, width = policy.shape
    forest, everything = Forest(slots, *plan.compiled(), count), np.ones((count, width), bool)
    legal = everything if legal is None else legal
    forest.reset(policy, np.zeros(count), np.zeros(count), everything, legal, np.arange(count))
    return forest


class Nim:
    """Take one or two stones; whoever takes the last wins. It knows the rules, and no values."""

    def step(self, state, action):
        stones, mover = state[0] - 1 - action[1], state[1]
        reward = (stones <= 0) * (1 - 2 * mover) * np.array([1.0, -1.0]) * (state[0] > 0)
        return np.array([stones, 1 - mover]), reward, float(stones > 0)

    def predict(self, state):
        return np.zeros(2), np.zeros((2, 2)), int(state[1])


@pytest.mark.parametrize("halving", [True, False])
@pytest.mark.parametrize("mover", [0, 1])
def test_seats_that_take_turns_find_nims_winning_move(halving, mover):
    states, everything = np.array([[stones, mover] for stones in (2, 4, 5)]), np.ones((3, 2), bool)
    plan = Settings(halving, candidates=2, simulations=200, seats=2, optimism=0.5)
    roots = states, np.zeros(3), everything, everything, np.arange(3)
    action, _, value, _ = search([Slot(2, (2,))], plan, Nim(), *roots).summarise()
    assert (action[:, 0] + 1).tolist() == [2, 1, 2]  # which leaves a multiple of three
    assert (value[:, mover] > 0.5).all() and (value[:, 1 - mover] < -0.5).all()


@pytest.mark.parametrize(("error", "best"), [(0.1, [0, 0]), (100, [1, 1])])
def test_a_product_prior_outweighs_only_what_may_be_the_models_error(error, best):
    payoff = np.array([[11, -30], [-30, 7]])
    plan = Settings(candidates=4, simulations=4, min_value_range=error)
    forest = started([Slot(4, (2, 2))], plan, np.array([[[0, 9, 0, 9]] * 2], float))
    actions = forest.next_wave()[2].astype(int)
    forest.backup(
        payoff[actions[:, 1], actions[:, 3]], np.zeros(4), np.zeros(4), np.zeros((4, 2, 4))
    )
    assert forest.summarise()[0][0].tolist() == best


def test_a_few_joint_candidates_teach_an_agent_as_much_as_all_of_them_would():
    plan = Settings(candidates=16, simulations=16, temperature=1, min_value_range=1)
    forest = started([Slot(18, (6, 6, 6))], plan, np.zeros((1, 2, 18)))
    actions = forest.next_wave()[2]
    forest.backup(actions[:, 0], np.zeros(16), np.zeros(16), np.zeros((16, 2, 18)))
    target, tried = forest.summarise()[1][0, 0, :6], actions[:, :6].any(0)
    exact = tried.mean() * softmax(plan.sharpness * np.eye(6)[0, tried])
    assert target[tried] == pytest.approx(exact, abs=1e-5)
    assert target[~tried] == pytest.approx([1 / 6])


def test_the_squash_is_a_tanh_that_reaches_the_ends():
    raw = np.linspace(-2.5, 2.5, 99)
    np.testing.assert_allclose(squash(raw), np.tanh(raw) / np.tanh(2.5), atol=1e-6)


def test_halving_hands_out_waves_of_8_4_2_2():
    forest, sizes = started([Slot(1)], Settings(), np.ones((1, 2, 1))), []
    while count := len(forest.next_wave()[0]):
        sizes.append(count)
        forest.backup(np.zeros(count), np.ones(count), np.zeros(count), np.ones((count, 2, 1)))
    assert sizes == [8, 4, 2, 2]


@pytest.mark.parametrize("nonsense", [0, 1e4])
def test_values_past_an_ending_do_not_hide_the_best_action(nonsense):
    plan = Settings(halving=False, candidates=2, simulations=30)
    forest = started([Slot(2, (2,))], plan, np.zeros((1, 2, 2)))
    while len((wave := forest.next_wave())[0]):
        (parent,), (leaf,), (action,) = wave
        reward = 0.01 * action[1] if parent == 0 else nonsense * (-1) ** leaf
        forest.backup(np.array([reward]), np.zeros(1), np.zeros(1), np.zeros((1, 2, 2)))
    assert forest.summarise()[1][0, 0, 1] > 0.8


def test_a_low_estimate_at_the_root_gives_the_first_candidate_no_lead():
    plan = Settings(halving=False, candidates=20, simulations=20)
    forest = started([Slot(1)], plan, np.ones((1, 2, 1)))
    while len(forest.next_wave()[0]):
        forest.backup(np.ones(1), np.zeros(1), np.zeros(1), np.ones((1, 2, 1)))
    assert [visits for parent, visits, *_ in forest.describe(0) if parent == 0] == [1] * 20


def test_factored_actions_are_drawn_without_replacement_in_the_right_proportions():
    logits, count = np.array([1.0, 0.0, 0.5, -1.0, 0.0]), 20_000
    policy = np.broadcast_to(logits, (count, 2, 5))
    plan = Settings(candidates=2, simulations=2, temperature=1)
    actions = started([Slot(5, (2, 3))], plan, policy).next_wave()[2]
    drawn = (3 * actions[:, :2].argmax(1) + actions[:, 2:].argmax(1)).reshape(count, 2)
    chance, pairs = (
        np.outer(softmax(logits[:2]), softmax(logits[2:])).ravel(),
        Counter(map(tuple, drawn)),
    )
    for a, b in np.ndindex(6, 6):
        expected = 0 if a == b else chance[a] * chance[b] / (1 - chance[a])
        assert pairs[a, b] / count == pytest.approx(expected, abs=4 * (expected / count) ** 0.5)


def test_saturated_actions_stay_separate_children_and_reach_the_end():
    policy = np.array([[[50.0], [0.1]]])
    assert started([Slot(1)], Settings(), policy).next_wave()[2].tolist() == [[1.0]] * 8


def test_root_noise_changes_the_visits():
    def visits(weight):
        plan = Settings(halving=False, candidates=4, simulations=40, root_noise_weight=weight)
        forest = started([Slot(4, (4,))], plan, np.zeros((1, 2, 4)))
        while len(forest.next_wave()[0]):
            forest.backup([0], [1], [0], np.zeros((1, 2, 4)))
        return forest.summarise()[1][0, 0].tolist()

    assert visits(0) == [0.25] * 4
    assert max(visits(0.9)) > 0.35


def test_a_predicted_ending_cuts_off_the_value():
    forest = started([Slot(1)], Settings(candidates=1, simulations=1), np.ones((1, 2, 1)))
    forest.next_wave()
    forest.backup([2], [0], [100], np.ones((1, 2, 1)))
    assert forest.summarise()[2] == 2


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("which", range(4))
def test_refuses_values_that_are_not_finite(bad, which):
    forest = started([Slot(1)], Settings(), np.ones((1, 2, 1)))
    forest.next_wave()
    arrays = [np.zeros(8), np.ones(8), np.zeros(8), np.ones((8, 2, 1))]
    arrays[which][3] = bad
    with pytest.raises(ValueError, match="NaN or an infinity"):
        forest.backup(*arrays)
    with pytest.raises(ValueError, match="root policy"):
        started([Slot(1)], Settings(), np.full((1, 2, 1), bad))


def test_refuses_wrong_shapes_and_calls_out_of_order():
    forest = started([Slot(1)], Settings(), np.ones((1, 2, 1)))
    with pytest.raises(RuntimeError, match="not finished"):
        forest.summarise()
    forest.next_wave()
    with pytest.raises(RuntimeError, match="not been backed up"):
        forest.next_wave()
    with pytest.raises(ValueError, match=r"reward has shape \(7,\), expected \(8,\)"):
        forest.backup(np.zeros(7), np.ones(8), np.zeros(8), np.ones((8, 2, 1)))
    with pytest.raises(ValueError, match="present has shape"):
        started([Slot(2)], Settings(), np.ones((1, 2, 1)))
    with pytest.raises(ValueError, match="no legal action"):
        started([Slot(2, (2,))], Settings(), np.ones((1, 2, 2)), np.zeros((1, 2), bool))
    with pytest.raises(ValueError, match="slot is not in"):
        forest.reset(np.ones((1, 2, 1)), [0], [1], [[1]], [[1]], [0])
    with pytest.raises(ValueError, match="capacity"):
        forest.reset(np.ones((2, 2, 1)), [0, 0], [0, 0], [[1], [1]], [[1], [1]], [0, 1])


@pytest.mark.parametrize(
    "change",
    [{"candidates": 0}, {"simulations": 10**6}, {"temperature": -1}, {"sharpness": np.nan}],
)
def test_refuses_bad_settings(change):
    with pytest.raises(ValueError, match="must be"):
        Forest([Slot(1)], *replace(Settings(), **change).compiled(), 1)


def test_refuses_a_forest_too_large_for_memory():
    with pytest.raises(ValueError, match="16 GB"):
        Forest([Slot(1)], *Settings(simulations=100_000).compiled(), 10**6)


def test_refuses_a_setting_that_the_rule_does_not_have():
    with pytest.raises(ValueError, match="puct has no setting named sharpness"):
        Forest([Slot(1)], "puct", {"sharpness": 1}, 1)
