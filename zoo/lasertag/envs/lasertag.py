"""OpenSpiel's laser tag as a PettingZoo parallel environment.

It wraps pyspiel directly: through shimmy the game is turn-based, with rewards doubled.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.zoo.game import SIDE_COLOURS, Game, check_choice, check_number, import_game

from .maps import generate_map

_FRONT, _BACK, _SIDE = 6, 2, 4  # cells that a player sees
_STAND, _MOVE_BACK = 6, 3


class LaserTag(Game):
    """A tag pays +1 and costs the other player 1. An observation is two grids in the player's own
    frame: walls, and the opponent. `map_seed` None is OpenSpiel's own map."""

    def __init__(
        self, map_seed: int | None = None, horizon: int = 200, render_mode: str | None = None
    ) -> None:
        super().__init__("lasertag", [["player_0"], ["player_1"]], 8, render_mode)
        check_number("horizon", horizon, 1, 10**6, whole=True)
        self._horizon = horizon
        self.observed = spaces.Box(0, 1, (2, _FRONT + _BACK + 1, 2 * _SIDE + 1), np.uint8)
        self.actions = spaces.Discrete(10)
        self.scripted_players = {"noop": lambda *_: _STAND, "retreat": lambda *_: _MOVE_BACK}
        self.set_task(map_seed)

    def set_task(self, map_seed: int | None) -> None:
        settings: dict[str, Any] = {"horizon": self._horizon, "zero_sum": True, "fully_obs": False}
        settings |= {"obs_front": _FRONT, "obs_back": _BACK, "obs_side": _SIDE}
        if map_seed is not None:
            check_number("map_seed", map_seed, 0, 2**62, whole=True)
            settings["grid"] = generate_map(map_seed)
        self._game = import_game("pyspiel").load_game("laser_tag", settings)
        self._observer = import_game("open_spiel.python.observation").make_observation(self._game)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._random, self._state = np.random.default_rng(seed), self._game.new_initial_state()
        self._resolve_chance()
        return self._first(self._observe())

    def step(self, actions: dict[str, int]) -> Any:
        before = self._state.returns()
        self._state.apply_actions([int(actions[agent]) for agent in self.possible_agents])
        self._resolve_chance()
        rewards = [now - then for now, then in zip(self._state.returns(), before, strict=True)]
        return self._next(self._observe(), rewards, False, self._state.is_terminal())

    def render(self) -> np.ndarray:
        colours = {"*": (90,) * 3, "A": SIDE_COLOURS[0], "B": SIDE_COLOURS[1]}
        rows = [row for row in str(self._state).splitlines() if set(row) <= set(".*AB")]
        cells = np.array(
            [[colours.get(cell, (245,) * 3) for cell in row] for row in rows], np.uint8
        )
        return cells.repeat(32, 0).repeat(32, 1)

    def _resolve_chance(self) -> None:
        """Who moves first, and where players spawn: every outcome is as likely as the next."""
        while self._state.is_chance_node():
            outcomes = self._state.legal_actions()
            self._state.apply_action(outcomes[int(self._random.random() * len(outcomes))])

    def _observe(self) -> list[np.ndarray]:
        observations = []
        for player in range(2):
            self._observer.set_from(self._state, player)
            # The planes are player A, player B, walls and floor.
            planes = self._observer.tensor.reshape(4, _FRONT + _BACK + 1, -1)
            observations.append(planes[[2, 1 - player]].astype(np.uint8))
        return observations


def make(name: str, **kwargs: Any) -> LaserTag:
    check_choice("the name after lasertag:", name, ["1v1"])
    return LaserTag(**kwargs)
