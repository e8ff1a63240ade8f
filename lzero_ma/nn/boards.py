"""Networks whose latent state is a stack of planes over a board.

A rule holds all over a board. An MLP must learn it anew for each place, a convolution once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.envs.observations import Board
from lzero_ma.nn.blocks import in_blocks
from lzero_ma.nn.mlp import Mlp

PLANES, LEAST_PLANES = 8, 4  # of a latent state
_OTHER_PLANES, _ACTION_PLANES = 3, 2
_FOUND_GAIN, _SHARE_GAIN = 3, 9  # so that a few patterns are heard beside the whole latent state


class BoardEncoder(nn.Module):
    """From `history` boards and then any other inputs, which every cell gets to see."""

    def __init__(self, board: Board, history: int, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self._board, self._history = board, history
        self._parts = [history * board.size, inputs - history * board.size]
        self.others = nn.Linear(self._parts[1] + 1, _OTHER_PLANES, bias=False)
        seen, planes = history * board.channels + _OTHER_PLANES, outputs // board.cells
        self.cell = nn.Conv2d(seen, planes, 1)
        self.around = nn.Conv2d(seen, width, 5, padding=2)
        self.mix = nn.Conv2d(width, planes, 1)

    def forward(self, x: Tensor) -> Tensor:
        return in_blocks(self._of_rows, x)

    def _of_rows(self, x: Tensor) -> Tensor:
        board, (boards, others) = self._board, x.split(self._parts, 1)
        if board.channels_last:
            boards = boards.reshape(-1, self._history, board.cells, board.channels).transpose(2, 3)
        boards = boards.reshape(-1, self._history * board.channels, board.cells).transpose(1, 2)
        # The constant shows where the board ends, as the padding is zero.
        others = self.others(functional.pad(others, (0, 1), value=1))
        x = torch.cat([boards, others[:, None].expand(-1, board.cells, -1)], 2)
        x = _planes(x.flatten(1), board)
        return _flat(self.cell(x) + self.mix(functional.silu(self.around(x))))


class BoardDynamics(nn.Module):
    """Makes the move, and then looks for patterns. The logits read whether each is anywhere."""

    def __init__(self, board: Board, latent: int, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self._board, self._parts, planes = board, [latent, inputs - latent], latent // board.cells
        self.places = nn.Parameter(0.3 * torch.randn(inputs - latent, board.cells * _ACTION_PLANES))
        self.turn = nn.Conv2d(planes, planes, 1)  # such as from "mine" to "theirs"
        self.near = nn.Conv2d(planes + _ACTION_PLANES, 2 * planes, 3, padding=1)
        self.move = nn.Conv2d(2 * planes, planes, 1)
        self.around = nn.Conv2d(planes, width, 5, padding=2)
        self.mix = nn.Conv2d(width, planes, 1)
        self.logits = Mlp([width + planes, 2 * width, outputs - latent], output_scale=0)

    def forward(self, x: Tensor) -> Tensor:
        return in_blocks(self._of_rows, x)

    def _of_rows(self, x: Tensor) -> Tensor:
        latent, action = x.split(self._parts, 1)
        state, place = _planes(latent, self._board), _planes(action @ self.places, self._board)
        near = functional.silu(self.near(torch.cat([state, place], 1)))
        change = self.turn(state) + self.move(near)
        moved = state + change
        patterns = functional.silu(self.around(moved))
        found = functional.max_pool2d(patterns, patterns.shape[2:]).flatten(1)
        logits = self.logits(torch.cat([found, moved.mean((2, 3))], 1))
        return torch.cat([_flat(change + self.mix(patterns)), logits], 1)


class BoardPolicy(nn.Module):
    """An MLP, and beside it patterns that speak for or against a move to their own place."""

    def __init__(self, board: Board, sizes: Sequence[int], width: int) -> None:
        super().__init__()
        self._board = board
        self.around = nn.Conv2d(sizes[0] // board.cells, width // 2, 7, padding=3)
        self.mix = nn.Conv2d(width // 2, _ACTION_PLANES, 1)
        self.mlp = Mlp(sizes, output_scale=0)
        self.places = Mlp([board.cells * _ACTION_PLANES, sizes[-1]], output_scale=0.3)

    def forward(self, latent: Tensor) -> Tensor:
        return self.mlp(latent) + self.places(in_blocks(self._patterns, latent))

    def _patterns(self, latent: Tensor) -> Tensor:
        return _flat(self.mix(functional.silu(self.around(_planes(latent, self._board)))))


class BoardValue(nn.Module):
    """An MLP that also reads whether, and how often, each of its own patterns occurs."""

    def __init__(self, board: Board, sizes: Sequence[int], width: int) -> None:
        super().__init__()
        self._board = board
        self.around = nn.Conv2d(sizes[0] // board.cells, width // 2, 5, padding=2)
        self.mlp = Mlp([sizes[0] + 2 * (width // 2), *sizes[1:]], output_scale=0)

    def forward(self, latent: Tensor) -> Tensor:
        return self.mlp(torch.cat([latent, in_blocks(self._patterns, latent)], 1))

    def _patterns(self, latent: Tensor) -> Tensor:
        patterns = functional.silu(self.around(_planes(latent, self._board)))
        found = functional.max_pool2d(patterns, patterns.shape[2:]).flatten(1)
        return torch.cat([_FOUND_GAIN * found, _SHARE_GAIN * patterns.mean((2, 3))], 1)


def _planes(x: Tensor, board: Board) -> Tensor:
    """[N, cells * C] -> [N, C, H, W], with the channels last in memory, which is the faster way."""
    return x.unflatten(1, (board.height, board.width, -1)).contiguous().permute(0, 3, 1, 2)


def _flat(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).flatten(1)
