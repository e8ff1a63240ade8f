"""What the zoo's games share."""

import contextlib
import importlib
import io
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lzero_ma.errors import InputError

Colour = tuple[int, int, int]
SIDE_COLOURS: tuple[Colour, Colour] = ((40, 110, 220), (230, 130, 30))


class Game(ParallelEnv):
    """A parallel environment in which all agents have the same spaces and end together."""

    observed: spaces.Space[Any]
    actions: spaces.Space[Any]

    def __init__(
        self, name: str, teams: list[list[str]], frame_rate: float, render_mode: str | None
    ) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be None or 'rgb_array', not {render_mode!r}")
        self.metadata = {"name": name, "render_modes": ["rgb_array"], "render_fps": frame_rate}
        self.render_mode, self.teams = render_mode, teams
        self.possible_agents = [agent for team in teams for agent in team]
        self.agents: list[str] = []

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observed

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.actions

    def _first(self, observations: Iterable[Any]) -> Any:
        """What `reset` returns."""
        self.agents = list(self.possible_agents)
        return dict(zip(self.agents, observations, strict=True)), {
            agent: {} for agent in self.agents
        }

    def _next(
        self,
        observations: Iterable[Any],
        rewards: Iterable[float],
        terminated: bool,
        truncated: bool,
        info: dict[str, Any] | None = None,
    ) -> Any:
        """What `step` returns."""
        agents = self.possible_agents
        if terminated or truncated:
            self.agents = []
        own = (dict(zip(agents, values, strict=True)) for values in (observations, rewards))
        return *own, *(
            dict.fromkeys(agents, value) for value in (terminated, truncated, info or {})
        )


def import_game(module: str) -> Any:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # the old `gym` prints a notice
            return importlib.import_module(module)
    except ImportError as error:
        raise InputError(f"this game needs: pip install 'lzero-ma[games]' ({error})") from None


def check_choice(what: str, value: Any, allowed: Sequence[Any]) -> None:
    if value not in allowed:
        raise InputError(f"{what} must be {' or '.join(map(str, allowed))}, not {value!r}")


def check_number(what: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    if not (isinstance(value, int if whole else int | float) and low <= value <= high):
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{what} must be {kind} from {low:,} to {high:,}, not {value!r}")


def draw_court(
    half_width: float,
    net_height: float,
    floor: float,
    discs: Iterable[tuple[float, float, float, Colour]],
) -> np.ndarray:
    """A side view with the net at x = 0; each disc is x, y, radius and colour."""
    x = np.linspace(-half_width, half_width, 480)
    y = np.linspace(half_width, 0, 240)[:, None]
    picture = np.full((240, 480, 3), 245, np.uint8)
    for centre_x, centre_y, radius, colour in discs:
        picture[(x - centre_x) ** 2 + (y - centre_y) ** 2 <= radius**2] = colour
    picture[(y <= floor) | ((np.abs(x) <= half_width / 80) & (y <= net_height))] = 110
    return picture
