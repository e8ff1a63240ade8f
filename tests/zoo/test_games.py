import itertools

import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

from lzero_ma.analysis.check import check
from lzero_ma.config.script import Script
from lzero_ma.envs.source import find_env
from lzero_ma.errors import InputError
from lzero_ma.league.trajectories import read_trajectories
from lzero_ma.zoo.game import import_game
from lzero_ma.zoo.lasertag.envs.maps import generate_map
from lzero_ma.zoo.overcooked.envs.kitchen import LAYOUTS, Kitchen
from lzero_ma.zoo.overcooked.trials import read_trials, write_trials
from tests.helpers import setup_of

GAMES = [
    "lasertag:1v1",
    "slimevolley:1v1",
    "volleyball:2v2",
    *(f"overcooked:{name}" for name in LAYOUTS),
]


def make(name, **kwargs):
    return find_env(name, kwargs).make().env


@pytest.mark.parametrize("name", GAMES)
def test_follows_pettingzoo_and_its_seed_and_renders(name):
    env = make(name, render_mode="rgb_array")
    parallel_api_test(env, num_cycles=50)
    env.reset(seed=0)
    assert len(np.unique(env.render().reshape(-1, 3), axis=0)) >= 4
    findings = check(Script({}, name), {"env.max_episode_steps": 40})
    assert not findings.problems
    assert not [warning for warning in findings.warnings if "seed" in warning or "space" in warning]


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("overcooked:cramped", {}, "cramped_room or"),
        ("lasertag:2v2", {}, "must be 1v1"),
        ("slimevolley:1v1", {"difficulty": 2}, "from 0 to 1"),
        ("volleyball:2v2", {"court": "big"}, "court must be a number"),
    ],
)
def test_refusals(name, kwargs, message):
    with pytest.raises(InputError, match=message):
        make(name, **kwargs)


def test_laser_tag_maps_are_varied_and_connected():
    maps = [generate_map(seed) for seed in range(100)]
    assert len(set(maps)) == 100 and maps[0] == generate_map(0)
    for text in maps:
        floor = {
            (y, x)
            for y, row in enumerate(text.split())
            for x, cell in enumerate(row)
            if cell != "*"
        }
        reached = [floor.pop()]
        for y, x in reached:
            reached += (found := floor & {(y + 1, x), (y - 1, x), (y, x + 1), (y, x - 1)})
            floor -= found
        assert not floor and text.count("S") == 4


def test_laser_tag_is_simultaneous_zero_sum_and_seen_from_each_players_own_place():
    env, random, steps, tags = (
        make("lasertag:1v1", map_seed=3, horizon=3000),
        np.random.default_rng(0),
        0,
        np.zeros(2),
    )
    observations, _ = env.reset(seed=0)
    while env.agents:
        actions = {agent: random.integers(10) for agent in env.agents}
        # Firing at an opponent in the next cell ahead is the only way to a point here.
        ahead = [observations[agent][1, :6, 4].any() for agent in env.agents]
        assert not any(observation[:, 6, 4].any() for observation in observations.values())
        observations, rewards, terminated, *_ = env.step(actions)
        assert sum(rewards.values()) == 0 and not any(terminated.values())
        for seat, (agent, reward) in enumerate(rewards.items()):
            assert reward in (-1, 0, 1) and (reward < 1 or actions[agent] == 9)
            tags[seat] += reward == 1 and ahead[seat]
        steps += 1
    assert steps == 3000 and tags.all()


@pytest.mark.parametrize("repeat", [1, 3])
def test_slime_volleyball_equals_the_package_against_its_own_player(repeat):
    module, env = import_game("slimevolleygym.slimevolley"), make("slimevolley:1v1", repeat=repeat)
    theirs, random = module.SlimeVolleyEnv(), np.random.default_rng(0)
    theirs.game = module.Game(np.random.default_rng(5))
    observations, total = env.reset(seed=5)[0], 0
    while env.agents:
        action, builtin = (
            random.integers(6),
            env.scripted_players["builtin"](observations["left"], "left"),
        )
        observations, rewards, *_ = env.step({"right": action, "left": builtin})
        for _ in range(repeat):
            expected, reward, done, _ = theirs.step(theirs.action_table[action])
            total += reward
            if done:
                break
        np.testing.assert_array_equal(observations["right"], expected)
        total -= rewards["right"]
    assert done and total == 0


def test_slime_difficulty_slows_one_instance_alone():
    def steps_to_first_point(env):
        env.reset(seed=1)
        return next(n for n in itertools.count() if env.step({"right": 5, "left": 5})[1]["left"])

    easy, usual = make("slimevolley:1v1", difficulty=0), make("slimevolley:1v1")
    before = steps_to_first_point(usual)
    assert steps_to_first_point(easy) > 1.3 * before and steps_to_first_point(usual) == before


def test_volleyball_follows_the_parabola_and_pays_the_other_side():
    env, still = (
        make("volleyball:2v2", court=20),
        dict.fromkeys(["left_0", "left_1", "right_0", "right_1"], 1),
    )
    env.reset(seed=0)
    env.ball = [0.0, 4.0, 2.0, 1.0]
    for _ in range(5):
        observations, *_ = env.step(still)
    assert env.ball == pytest.approx([1, 4 + 0.5 - 5 * 0.25, 2, -4])
    assert observations["right_0"][4] == pytest.approx(1) == -observations["left_0"][4]
    while env.agents:
        rewards = env.step(still)[1]
    assert list(rewards.values()) == [1, 1, -1, -1]
    env.reset(seed=0)
    env.ball = [6.0, 1.5, 0.0, -3.0]  # just above right_0
    env.step(still)
    assert env.ball[2] == 0 and env.ball[3] > 8


def test_overcooked_pays_20_for_a_soup_that_cooks_by_itself():
    north, south, east, west, stay, use = range(6)
    onion = [west, use, east, north, use]
    moves = [
        north,
        *onion * 3,
        use,
        west,
        south,
        use,
        north,
        east,
        north,
        *[stay] * 12,
        use,
        south,
        east,
        south,
        use,
    ]
    env = make("overcooked:cramped_room")
    env.reset()
    results = [env.step({"cook_0": move, "cook_1": stay}) for move in moves]
    assert [result[1]["cook_1"] for result in results] == [0] * (len(moves) - 1) + [20]
    assert sum(result[4]["cook_0"]["shaped_reward"] for result in results) == 3 * 3 + 3 + 5


@pytest.mark.parametrize("layout", LAYOUTS)
def test_our_rules_reproduce_the_human_trials(layout):
    kitchen = Kitchen(layout)
    steps = list(itertools.islice(read_trials(kitchen, layout, "train"), 1100))
    same = [
        np.array_equal(kitchen.observe(kitchen.step(state, actions)[0]), kitchen.observe(after))
        for (_, state, actions), (_, after, _) in itertools.pairwise(steps)
    ]
    assert np.mean(same) == 1


def test_the_two_halves_of_the_trials_are_different_people(tmp_path):
    kitchen = Kitchen("cramped_room")
    train, test = (
        {trial for trial, *_ in read_trials(kitchen, "cramped_room", half)}
        for half in ("train", "test")
    )
    assert len(train) == len(test) == 8 and not train & test
    write_trials("cramped_room", "train", tmp_path / "human.jsonl.gz")
    data = read_trajectories(tmp_path / "human.jsonl.gz", setup_of("overcooked:cramped_room").spec)
    assert len(data) == 2 * 9564 and 0.49 < (data.action == 4).mean() < 0.75
