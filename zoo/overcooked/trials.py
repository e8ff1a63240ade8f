"""The games that pairs of people played for Carroll et al. (2019), as trajectory files.

The data is theirs, and is read from the installed `overcooked-ai` package.
"""

import ast
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lzero_ma.league.trajectories import write_trajectories
from lzero_ma.zoo.game import check_choice, import_game
from lzero_ma.zoo.overcooked.envs.kitchen import ACTIONS, COOK_STEPS, LAYOUTS, Kitchen
from lzero_ma.zoo.overcooked.envs.overcooked import AGENTS


def write_trials(layout: str, half: str, path: Path) -> None:
    """`half` is `train` or `test`; on each layout, different pairs of people played the two."""
    kitchen = Kitchen(layout)
    decisions = (
        {"episode": trial, "agent": agent, "observation": observation, "action": action}
        for trial, state, actions in read_trials(kitchen, layout, half)
        for agent, observation, action in zip(AGENTS, kitchen.observe(state), actions, strict=True)
    )
    write_trajectories(path, decisions)


def read_trials(kitchen: Kitchen, layout: str, half: str) -> Iterator[tuple[int, Any, list[int]]]:
    """The trial's number, the state and both actions, for each step."""
    check_choice("the half of the trials", half, ["train", "test"])
    folder = Path(import_game("overcooked_ai_py").__file__).parent / "data" / "human_data"
    frame = import_game("pandas").read_pickle(folder / f"clean_{half}_trials.pickle")
    for row in frame[frame.layout_name == LAYOUTS[layout][1]].itertuples():
        joint = json.loads(row.joint_action.replace("'", '"').lower())
        actions = [ACTIONS.index(tuple(move) if isinstance(move, list) else move) for move in joint]
        yield int(row.workerid_num), _state(kitchen, ast.literal_eval(row.state)), actions


def _state(kitchen: Kitchen, old: dict[str, Any]) -> Any:
    package = kitchen.package

    def item(data: dict[str, Any]) -> Any:
        place = tuple(data["position"])
        if data["name"] != "soup":
            return package.ObjectState(data["name"], place)
        _, onions, cooked = data["state"]
        ingredients = [package.ObjectState("onion", place) for _ in range(onions)]
        return package.SoupState(place, ingredients, min(cooked, COOK_STEPS) if onions == 3 else -1)

    cooks = [
        package.PlayerState(
            cook["position"],
            cook["orientation"],
            item(cook["held_object"]) if cook.get("held_object") else None,
        )
        for cook in old["players"]
    ]
    items = {thing.position: thing for thing in map(item, old["objects"].values())}
    return package.OvercookedState(cooks, items, all_orders=kitchen.mdp.start_all_orders)
