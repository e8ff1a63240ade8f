"""Networks whose latent state is a stack of planes over a board.

A rule holds all over a board. An MLP must learn it anew for each place, a convolution once.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.envs.observations import Board
from lzero_ma.nn.mlp import Mlp

PLANES, LEAST_PLANES = 8, 4  # of a latent state
_OTHER_PLANES, _ACTION_PLANES = 3, 2
_ROWS = 128  # at a time, so that their planes stay in the cache


class Patterns(nn.Module):
    """Half of a latent state's planes hold the position, and the rest what is found in it.

    The encoder and the dynamics share one of these, so a real position and an imagined one are
    read alike.
    """

    def __init__(self, board: Board, latent: int, width: int) -> None:
        super().__init__()
        self.board, self.width, planes = board, width, latent // board.cells
        self.position_planes = (planes + 1) // 2
        self.around = nn.Conv2d(self.position_planes, width, 7, padding=3)
        self.mix = nn.Conv2d(width, planes // 2, 1)

    def forward(self, position: Tensor) -> tuple[Tensor, Tensor]:
        """The latent state [N, L], and how strongly each pattern occurs anywhere [N, width]."""
        position = _standardised(position, self.board)
        found = self.around(position).relu_()
        anywhere = functional.max_pool2d(found, (self.board.height, self.board.width))
        return _flat(torch.cat([position, self.mix(found)], 1)), anywhere.flatten(1)


class BoardEncoder(nn.Module):
    """From `history` boards and then any other inputs, which every cell gets to see."""

    def __init__(self, patterns: Patterns, history: int, inputs: int) -> None:
        super().__init__()
        self.patterns, self._history, board = patterns, history, patterns.board
        self._parts = [history * board.size, inputs - history * board.size]
        self.others = nn.Linear(self._parts[1] + 1, _OTHER_PLANES, bias=False)
        self.cell = nn.Conv2d(history * board.channels + _OTHER_PLANES, patterns.position_planes, 1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self._of_rows(rows) for rows in x.split(_ROWS)])

    def _of_rows(self, x: Tensor) -> Tensor:
        board, (boards, others) = self.patterns.board, x.split(self._parts, 1)
        if board.channels_last:
            boards = boards.reshape(-1, self._history, board.cells, board.channels).transpose(2, 3)
        boards = boards.reshape(-1, self._history * board.channels, board.cells).transpose(1, 2)
        # The constant shows where the board ends, as the padding is zero.
        others = self.others(functional.pad(others, (0, 1), value=1))
        x = torch.cat([boards, others[:, None].expand(-1, board.cells, -1)], 2)
        return self.patterns(self.cell(_planes(x.flatten(1), board)))[0]


class BoardDynamics(nn.Module):
    """Changes the position near the cells that an action touches, which it has to learn."""

    def __init__(self, patterns: Patterns, latent: int, inputs: int, outputs: int) -> None:
        super().__init__()
        self.patterns, self._parts = patterns, [latent, inputs - latent]
        planes, width, cells = patterns.position_planes, patterns.width, patterns.board.cells
        self.places = nn.Parameter(0.3 * torch.randn(inputs - latent, cells * _ACTION_PLANES))
        self.turn = nn.Conv2d(planes, planes, 1)  # such as from "mine" to "theirs"
        self.near = nn.Conv2d(planes + _ACTION_PLANES, width // 2, 3, padding=1)
        self.move = nn.Conv2d(width // 2, planes, 1)
        self.logits = Mlp([width + planes, 2 * width, outputs - latent], output_scale=0)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self._of_rows(rows) for rows in x.split(_ROWS)])

    def _of_rows(self, x: Tensor) -> Tensor:
        board, (latent, action) = self.patterns.board, x.split(self._parts, 1)
        position = _planes(latent, board, self.patterns.position_planes)
        position, place = _standardised(position, board), _planes(action @ self.places, board)
        near = self.near(torch.cat([position, place], 1)).relu_()
        position = position + self.turn(position) + self.move(near)
        after, anywhere = self.patterns(position)
        logits = self.logits(torch.cat([anywhere, position.mean((2, 3))], 1))
        return torch.cat([after - latent, logits], 1)


class BoardPolicy(nn.Module):
    """Has patterns of its own: among the shared ones, the value's noise drowns what it needs."""

    def __init__(self, patterns: Patterns, sizes: Sequence[int]) -> None:
        super().__init__()
        self._board, self._planes = patterns.board, patterns.position_planes
        self.around = nn.Conv2d(self._planes, patterns.width // 2, 7, padding=3)
        self.mix = nn.Conv2d(patterns.width // 2, _ACTION_PLANES, 1)
        self.places = Mlp([self._board.cells * _ACTION_PLANES, sizes[-1]], output_scale=0.3)
        self.mlp = Mlp(sizes, output_scale=0)

    def forward(self, latent: Tensor) -> Tensor:
        position = _planes(latent, self._board, self._planes)
        found = [self.mix(self.around(rows).relu_()) for rows in position.split(_ROWS)]
        return self.mlp(latent) + self.places(_flat(torch.cat(found)))


def _standardised(planes: Tensor, board: Board) -> Tensor:
    flat = _flat(planes)
    return _planes(functional.layer_norm(flat, flat.shape[1:]), board)


def _planes(x: Tensor, board: Board, first: int | None = None) -> Tensor:
    """[N, cells * C] -> [N, C, H, W], with the channels last in memory, which is the faster way."""
    cells = x.unflatten(1, (board.height, board.width, -1))
    return cells[..., :first].contiguous().permute(0, 3, 1, 2)


def _flat(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).flatten(1)
