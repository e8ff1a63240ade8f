import json
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.envs.actions import ActionCodec
from lzero_ma.envs.observations import ObservationCodec
from lzero_ma.envs.space_json import space_from_json, space_to_json
from lzero_ma.errors import InputError
from tests import toys
from tests.helpers import rows_of, setup_of, train

ACTION_SPACES = [
    spaces.Box(np.array([0, -5], np.float32), np.array([90, -1], np.float32)),
    spaces.Box(np.array([0.1, 3]), np.array([0.7, 3]), dtype=np.float64),
    spaces.Box(-0.4, 0.4, (2, 3)),
    spaces.Box(-1, 1, ()),
    spaces.Box(-1, 1, (2,), np.float16),
    spaces.Box(-2, 3, (2,), np.int32),
    spaces.Box(0, 255, (2,), np.uint8),
    spaces.Box(0, 1, (2,), np.bool_),
    spaces.Discrete(1),
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[0, -1], [5, 0]]),
    spaces.MultiBinary(3),
    spaces.MultiBinary([2, 2]),
]
OBSERVATION_SPACES = [
    *ACTION_SPACES,
    spaces.Box(-np.inf, np.inf, (3,)),
    spaces.Tuple(
        [spaces.Discrete(3), spaces.Dict([("z", toys.box(2)), ("a", spaces.MultiBinary(2))])]
    ),
]


@pytest.mark.parametrize("space", ACTION_SPACES, ids=str)
@given(seed=st.integers(0, 10**6))
def test_actions_survive_a_round_trip_and_stay_inside(space, seed):
    codec = ActionCodec(space)
    space.seed(seed)
    action = space.sample()
    (decoded,) = codec.decode(codec.encode(action)[None].astype(np.float32))
    assert space.contains(decoded)
    np.testing.assert_allclose(np.asarray(decoded, float), np.asarray(action, float), atol=1e-5)


def test_both_ends_are_exact():
    assert np.array(
        ActionCodec(ACTION_SPACES[0]).decode(np.array([[-1, 1], [1, -1]]))
    ).tolist() == [[0, -1], [90, -5]]
    binned = ActionCodec(ACTION_SPACES[0], bins=3)
    assert np.array(binned.decode(np.array([[0, 1], [2, 2]]))).tolist() == [[0, -3], [90, -1]]
    assert binned.encode([50, -5]).tolist() == [1, 0]


@pytest.mark.parametrize("space", OBSERVATION_SPACES, ids=str)
def test_observations_flatten_as_gymnasium_does(space):
    codec = ObservationCodec(space)
    space.seed(0)
    for observation in (space.sample() for _ in range(10)):
        flat = np.ones(codec.size, np.uint8 if codec.fits_bytes else np.float32)
        codec.write(observation, flat)
        np.testing.assert_allclose(flat, spaces.flatten(space, observation), rtol=1e-6)
    assert space_from_json(json.loads(json.dumps(space_to_json(space), allow_nan=False))) == space


@pytest.mark.parametrize("space", ACTION_SPACES, ids=str)
@pytest.mark.parametrize("learner", ["sampled_efficientzero", "ippo"])
def test_every_action_space_trains(space, learner, tmp_path):
    train(partial(toys.OneShot, space, space), tmp_path, 160, {"policy.type": learner})
    assert rows_of(tmp_path)[-1]["train_iter"] > 0


@pytest.mark.parametrize(
    ("shape", "dtype", "image"),
    [
        ((84, 80, 3), np.uint8, (3, 84, 80)),
        ((3, 84, 80), np.uint8, (3, 84, 80)),
        ((4, 84, 80, 3), np.uint8, (12, 84, 80)),
        ((64, 64), np.float32, (1, 64, 64)),
        ((6, 7, 2), np.uint8, None),
        ((8, 8, 111), np.float32, None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, image):
    assert ObservationCodec(spaces.Box(0, 255, shape, dtype)).images == ((image,) if image else ())


def test_an_image_comes_first_with_its_channels_outermost():
    picture = np.arange(8 * 9 * 3, dtype=np.uint8).reshape(8, 9, 3)
    codec = ObservationCodec(
        spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 255, picture.shape, np.uint8)])
    )
    flat = np.zeros(codec.size)
    codec.write((1, picture), flat)
    assert flat.tolist() == [*picture.transpose(2, 0, 1).ravel(), 0, 1]


@pytest.mark.parametrize(
    ("observed", "actions", "message"),
    [
        (toys.box(1), toys.box(2, np.inf), r"agent's action space Box\(-inf.*unbounded"),
        (toys.box(1), toys.box(1, np.finfo(np.float32).max), "unbounded"),
        (spaces.Text(5), toys.box(1), r"agent's observation space Text\("),
        (spaces.Dict({"s": spaces.Sequence(toys.box(1))}), toys.box(1), "Sequence cannot be read"),
        (toys.box(1), spaces.Tuple([toys.box(1)]), "one agent for each entry"),
        (toys.box(1), spaces.Discrete(10**9), "65,536"),
        (spaces.Discrete(10**9), toys.box(1), "2,097,152"),
    ],
)
def test_an_unusable_space_is_refused_before_the_first_step(observed, actions, message):
    class Untouched(toys.OneShot):
        reset = step = None

    with pytest.raises(InputError, match=message):
        setup_of(partial(Untouched, observed, actions))
