"""The `overcooked-ai` package's kitchen under the human trials' rules, and what a cook observes.

None of the package's planners is used: they fail on NumPy 2 and write into site-packages.
"""

from typing import Any

import numpy as np

from lzero_ma.zoo.game import check_choice, import_game

# Our name -> the package's, and the trials'.
LAYOUTS = {
    "cramped_room": ("cramped_room", "cramped_room"),
    "asymmetric_advantages": ("asymmetric_advantages", "asymmetric_advantages"),
    "coordination_ring": ("coordination_ring", "coordination_ring"),
    "forced_coordination": ("forced_coordination", "random0"),
    "counter_circuit": ("counter_circuit_o_1order", "random3"),
}
DIRECTIONS = [(0, -1), (0, 1), (1, 0), (-1, 0)]  # north, south, east, west
ACTIONS = [*DIRECTIONS, (0, 0), "interact"]
COOK_STEPS = 20
_ITEMS = {"onion": 0, "dish": 1, "soup": 2}
_TERRAIN = " XODPS"  # floor, counter, onions, dishes, pot, hatch


class Kitchen:
    def __init__(self, layout: str) -> None:
        check_choice("the name after overcooked:", layout, list(LAYOUTS))
        self.package = import_game("overcooked_ai_py.mdp.overcooked_mdp")
        self.mdp = mdp = self.package.OvercookedGridworld.from_layout_name(LAYOUTS[layout][0])
        # In the trials a full pot starts by itself, and nobody can start one early.
        mdp.soup_to_be_cooked_at_location = lambda *_: False
        self._floor = {cell: n for n, cell in enumerate(mdp.get_valid_player_positions())}
        beside = {(x + dx, y + dy) for x, y in self._floor for dx, dy in DIRECTIONS}
        self._counters = {
            cell: n for n, cell in enumerate(sorted(beside & {*mdp.get_counter_locations()}))
        }
        self._pots = {cell: n for n, cell in enumerate(mdp.get_pot_locations())}
        self._cook_size = len(self._floor) + 2 + 4 + 3 + len(_TERRAIN) + 2
        self._shared_size = 3 * len(self._counters) + 5 * len(self._pots)
        self.size = 2 * self._cook_size + self._shared_size

    def step(self, state: Any, actions: list[int]) -> tuple[Any, float, float]:
        """The next state, the team's reward, and its shaped reward."""
        state, info = self.mdp.get_state_transition(
            state, tuple(ACTIONS[action] for action in actions)
        )
        for cell in self._pots:
            soup = state.objects.get(cell)
            if soup is not None and soup.is_idle and len(soup.ingredients) == 3:
                soup.begin_cooking()
                soup.cook()
        return state, sum(info["sparse_reward_by_agent"]), sum(info["shaped_reward_by_agent"])

    def observe(self, state: Any) -> list[np.ndarray]:
        """For each cook: itself, its partner, then counters and pots. Only the time is left out."""
        cooks = [self._describe(state, seat) for seat in range(2)]
        shared = [0] * self._shared_size
        for cell, item in state.objects.items():
            if cell in self._counters:
                shared[3 * self._counters[cell] + _ITEMS[item.name]] = 1
                continue
            start = 3 * len(self._counters) + 5 * self._pots[cell]
            shared[start + len(item.ingredients) - 1] = 1
            if not item.is_idle:
                shared[start + 3 : start + 5] = COOK_STEPS - item.cook_time_remaining, item.is_ready
        return [np.array(cooks[seat] + cooks[1 - seat] + shared, np.uint8) for seat in range(2)]

    def _describe(self, state: Any, seat: int) -> list[int]:
        """Its cell, x and y, heading, what it holds, and what it faces."""
        cook = state.players[seat]
        (x, y), (dx, dy) = cook.position, cook.orientation
        faced, start = (x + dx, y + dy), len(self._floor) + 2
        features = [0] * self._cook_size
        features[self._floor[x, y]] = features[start + DIRECTIONS.index((dx, dy))] = 1
        features[start - 2 : start] = x, y
        if cook.held_object is not None:
            features[start + 4 + _ITEMS[cook.held_object.name]] = 1
        features[start + 7 + _TERRAIN.index(self.mdp.get_terrain_type_at_pos(faced))] = 1
        features[-2:] = faced in state.objects, faced == state.players[1 - seat].position
        return features
