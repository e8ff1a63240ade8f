"""Overcooked as a PettingZoo parallel environment."""

from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.zoo.game import SIDE_COLOURS, Game, check_number

from .kitchen import ACTIONS, COOK_STEPS, Kitchen

AGENTS = ["cook_0", "cook_1"]
_TILE = 48  # pixels
_TILE_COLOURS = {" ": (245, 240, 230), "X": (170, 140, 100), "P": (70, 70, 70), "S": (90, 170, 90)}
_ITEM_COLOURS = {"onion": (235, 200, 60), "dish": (255, 255, 255), "soup": (190, 80, 30)}
_TILE_COLOURS |= {"O": _ITEM_COLOURS["onion"], "D": _ITEM_COLOURS["dish"]}


class Overcooked(Game):
    """Both cooks get 20 for each soup served.

    `info["shaped_reward"]` is the package's: 3 for an onion in a pot, 3 for a needed dish and 5 for
    taking a soup. Actions are north, south, east, west, stay and interact.
    """

    def __init__(self, layout: str, horizon: int = 400, render_mode: str | None = None) -> None:
        super().__init__(layout, [AGENTS], 6, render_mode)
        check_number("horizon", horizon, 1, 10**6, whole=True)
        self._kitchen, self._horizon = Kitchen(layout), horizon
        self.observed = spaces.Box(0, COOK_STEPS, (self._kitchen.size,), np.uint8)
        self.actions = spaces.Discrete(len(ACTIONS))
        self.scripted_players = {"noop": lambda *_: ACTIONS.index((0, 0))}

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._state = self._kitchen.mdp.get_standard_start_state()
        return self._first(self._kitchen.observe(self._state))

    def step(self, actions: dict[str, int]) -> Any:
        self._state, reward, shaped = self._kitchen.step(self._state, [actions[a] for a in AGENTS])
        over, observations = (
            self._state.timestep >= self._horizon,
            self._kitchen.observe(self._state),
        )
        return self._next(observations, (reward, reward), False, over, {"shaped_reward": shaped})

    def render(self) -> np.ndarray:
        tiles = [[_TILE_COLOURS[tile] for tile in row] for row in self._kitchen.mdp.terrain_mtx]
        picture = np.array(tiles, np.uint8).repeat(_TILE, 0).repeat(_TILE, 1)
        y, x = np.indices(picture.shape[:2]) / _TILE - 0.5

        def disc(place: Any, radius: float, colour: tuple[int, ...]) -> None:
            picture[np.hypot(x - place[0], y - place[1]) <= radius] = colour

        for cell, item in self._state.objects.items():
            raw = item.name == "soup" and not item.is_ready
            radius = 0.1 * len(item.ingredients) if raw else 0.3
            disc(cell, radius, _ITEM_COLOURS["onion" if raw else item.name])
        for cook, colour in zip(self._state.players, SIDE_COLOURS, strict=True):
            disc(cook.position, 0.35, colour)
            hands = np.add(cook.position, 0.3 * np.array(cook.orientation))
            disc(hands, 0.17, _ITEM_COLOURS[cook.held_object.name] if cook.held_object else colour)
        return picture


def make(name: str, **kwargs: Any) -> Overcooked:
    """`name` is one of the five classic layouts."""
    return Overcooked(name, **kwargs)
