"""Two-a-side volleyball, seen from the side. An episode is one rally."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.zoo.game import SIDE_COLOURS, Game, check_choice, check_number, draw_court

# Lengths in player radii, and speeds in radii a second.
GRAVITY, RUN_SPEED, HIT_SPEED = 10.0, 3.0, 9.0
BALL_RADIUS, NET_HEIGHT, SERVE_HEIGHT = 0.3, 1.5, 4.0
STEP_S, _SUBSTEPS, _MAX_STEPS = 0.1, 4, 300


class Volleyball(Game):
    """Players are half-discs that run: away from the net, not at all, or towards it.

    The ball leaves a player along the line from the player's centre, so where one stands aims it.
    The side on whose floor it lands gets -1 and the other +1. `court` is each side's length; the
    longer it is, the more the two players must share it out.
    """

    def __init__(self, court: float = 8.0, render_mode: str | None = None) -> None:
        super().__init__(
            "volleyball", [["left_0", "left_1"], ["right_0", "right_1"]], 1 / STEP_S, render_mode
        )
        self.observed, self.actions = (
            spaces.Box(-np.inf, np.inf, (10,), np.float64),
            spaces.Discrete(3),
        )
        self.scripted_players = {"noop": lambda *_: 1, "retreat": lambda *_: 0}
        self.set_task(court)

    def set_task(self, court: float) -> None:
        check_number("court", court, 3, 100)
        self._court = float(court)

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        random = np.random.default_rng(seed)
        self._steps = 0
        self.from_net = [self._court * share for share in (0.3, 0.7)] * 2  # each player's distance
        landing = random.choice([-1, 1]) * random.uniform(0.1, 0.95) * self._court
        rise = random.uniform(1, 4)
        flight = (rise + math.sqrt(rise**2 + 2 * GRAVITY * SERVE_HEIGHT)) / GRAVITY
        self.ball = [
            0.0,
            SERVE_HEIGHT,
            float(landing / flight),
            float(rise),
        ]  # x, y and their speeds
        return self._first(self._observe())

    def step(self, actions: dict[str, int]) -> Any:
        self._steps += 1
        towards = [int(actions[agent]) - 1 for agent in self.possible_agents]
        for _ in range(_SUBSTEPS):
            for player, direction in enumerate(towards):
                distance = self.from_net[player] - direction * RUN_SPEED * STEP_S / _SUBSTEPS
                self.from_net[player] = min(max(distance, 1.0), self._court)
            self._fly(STEP_S / _SUBSTEPS)
            if landed := self.ball[1] <= BALL_RADIUS:
                break
        left = math.copysign(landed, self.ball[0])
        return self._next(
            self._observe(),
            (left, left, -left, -left),
            landed,
            not landed and self._steps >= _MAX_STEPS,
        )

    def render(self) -> np.ndarray:
        players = [(x, 0.0, 1.0, SIDE_COLOURS[n // 2]) for n, x in enumerate(self._player_xs())]
        ball = (self.ball[0], self.ball[1], BALL_RADIUS, (200, 40, 40))
        return draw_court(self._court, NET_HEIGHT, 0.05, [*players, ball])

    def _player_xs(self) -> list[float]:
        return [
            distance if player >= 2 else -distance for player, distance in enumerate(self.from_net)
        ]

    def _fly(self, seconds: float) -> None:
        before, y, speed_x, speed_y = self.ball
        x, y = before + speed_x * seconds, y + (speed_y - GRAVITY * seconds / 2) * seconds
        speed_y -= GRAVITY * seconds
        if abs(x) > self._court:
            x, speed_x = math.copysign(2 * self._court, x) - x, -speed_x
        if y < NET_HEIGHT and x * before < 0:
            x, speed_x = -x, -speed_x
        if y < 1 + BALL_RADIUS:
            offset = min((x - player for player in self._player_xs()), key=abs)
            reach = math.hypot(offset, y)
            if reach < 1 + BALL_RADIUS and y > 0 and offset * speed_x + y * speed_y < 0:
                speed_x, speed_y = HIT_SPEED * offset / reach, HIT_SPEED * y / reach
        self.ball = [x, y, speed_x, speed_y]

    def _observe(self) -> list[np.ndarray]:
        """Mirrored, so that a player's own side is the positive one. Its own place is first."""
        x, y, speed_x, speed_y = self.ball
        observations = []
        for player, own in enumerate(self.from_net):
            sign, others = (1, self.from_net[:2]) if player >= 2 else (-1, self.from_net[2:])
            places = [own, self.from_net[player ^ 1], *sorted(others)]
            ball = [sign * x, sign * x - own, y, sign * speed_x, speed_y]
            observations.append(np.array([*places, *ball, self._court]))
        return observations


def make(name: str, **kwargs: Any) -> Volleyball:
    check_choice("the name after volleyball:", name, ["2v2"])
    return Volleyball(**kwargs)
