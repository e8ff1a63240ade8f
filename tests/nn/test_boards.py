"""Which observations are boards, and that their networks treat every place alike."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.envs.observations import Board, ObservationCodec
from lzero_ma.nn.boards import BoardDynamics, BoardEncoder, BoardValue
from lzero_ma.nn.features import Normaliser
from lzero_ma.rollout.setup import prepare
from tests.helpers import assert_same_run, stirred, train

FOUR = "classic/connect_four-v3"


@pytest.mark.parametrize(
    ("shape", "board"),
    [
        ((6, 7, 2), Board(2, 6, 7, True)),
        ((3, 6, 7), Board(3, 6, 7, False)),
        ((8, 8, 111), Board(111, 8, 8, True)),
        ((20, 8, 8), Board(20, 8, 8, False)),
        ((5, 19), Board(1, 5, 19, True)),
        ((3, 3, 2), None),
        ((20, 20), None),
        ((42,), None),
    ],
)
def test_which_grids_are_boards(shape, board):
    grid = spaces.Box(0, 1, shape, np.int8)
    assert ObservationCodec(grid).board == board
    assert ObservationCodec(spaces.Tuple([grid, spaces.Discrete(2)])).board is None


@pytest.mark.parametrize(
    ("options", "latent", "convolves"),
    [
        ({}, 8 * 42, True),
        ({"policy.model.latent_state_dim": 4 * 42}, 4 * 42, True),
        ({"policy.model.latent_state_dim": 3 * 42}, 3 * 42, False),
        ({"policy.model.latent_state_dim": 256}, 256, False),
        ({"policy.planning": "independent"}, 64, False),
    ],
)
def test_the_latent_size_chooses_the_networks(options, latent, convolves):
    model = prepare(FOUR, {"league.opponents": "self"} | options).build_policy().models[0]
    assert model.latent_size == latent and model.native != convolves
    assert isinstance(model.dynamics, BoardDynamics) == convolves


@given(st.booleans(), st.integers(1, 2), st.integers(0, 99))
def test_a_pattern_that_is_moved_moves_its_latent_state(channels_last, history, seed):
    torch.manual_seed(seed)
    board = Board(2, 9, 10, channels_last)
    encoder = BoardEncoder(board, history, history * board.size + 2, 4 * board.cells, 8)
    planes = torch.zeros(history, 2, 9, 10)
    planes[:, :, 3:5, 3:5] = torch.randn(history, 2, 2, 2)

    def encoded(planes):
        given = planes.permute(0, 2, 3, 1) if channels_last else planes
        return encoder(torch.cat([given.flatten(), torch.ones(2)])[None]).view(9, 10, 4)

    here, there = encoded(planes), encoded(planes.roll((1, 2), (2, 3)))
    torch.testing.assert_close(here[2:6, 2:6], there[3:7, 4:8])
    assert not torch.allclose(here, there)


def test_a_value_reads_a_pattern_alike_wherever_it_lies():
    value = stirred(BoardValue(Board(2, 11, 11, True), [4 * 121, 16, 3], 8))
    with torch.no_grad():
        value.mlp.layers()[0][0][: 4 * 121] = 0  # what it makes of each cell by itself
    planes = torch.zeros(3, 11, 11, 4)
    planes[0, 2:4, 2:4] = planes[1, 5:7, 6:8] = torch.randn(2, 2, 4)
    here, there, nowhere = value(planes.flatten(1))
    torch.testing.assert_close(here, there)
    assert not torch.allclose(here, nowhere, atol=1e-3)


def test_a_move_changes_only_what_is_near_the_cells_that_its_action_touches():
    board = Board(2, 11, 11, True)
    dynamics = stirred(BoardDynamics(board, 4 * 121, 4 * 121 + 2, 4 * 121 + 3, 8))
    with torch.no_grad():
        dynamics.places.zero_()[1].view(11, 11, 2)[5, 6] = 1
    outputs = dynamics(torch.cat([torch.randn(4 * 121).expand(2, -1), torch.eye(2)], 1))
    changed = (outputs[0] - outputs[1])[: 4 * 121].view(11, 11, 4).abs().amax(2) > 1e-5
    assert changed[2:9, 3:10].all() and changed.sum() == 7 * 7


@given(st.booleans(), st.integers(0, 99))
def test_a_channels_cells_share_their_moments(channels_last, seed):
    values = np.random.default_rng(seed).exponential(np.arange(1, 91), (20, 90))
    normaliser = Normaliser(np.full((1, 90), 1e-8))
    normaliser.kinds = Board(3, 5, 6, channels_last).channel_of_entries()
    for part in np.split(values, [7]):
        normaliser.update(0, part)
    shape, axes = ((20, 30, 3), (0, 1)) if channels_last else ((20, 3, 30), (0, 2))
    grid = values.reshape(shape)
    expected = (grid - grid.mean(axes, keepdims=True)) / grid.std(axes, keepdims=True)
    found = normaliser(values[:, None].astype("f")).reshape(shape)
    np.testing.assert_allclose(found, expected.clip(-10, 10), atol=1e-4)


@pytest.mark.parametrize("more", [{}, {"model.memory": True, "model.frame_stack_num": 2}])
def test_a_resumed_board_game_equals_an_unbroken_one(more, tmp_path):
    options = {"league.opponents": "self", "policy.model.latent_state_dim": 4 * 42, "policy": more}
    train(FOUR, tmp_path / "whole", 240, options)
    for steps in (160, 240):
        train(FOUR, tmp_path / "parts", steps, options)
    assert_same_run(tmp_path / "whole", tmp_path / "parts", ())
