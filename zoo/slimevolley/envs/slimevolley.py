"""The `slimevolleygym` package's game as a PettingZoo parallel environment."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.zoo.game import (
    SIDE_COLOURS,
    Game,
    check_choice,
    check_number,
    draw_court,
    import_game,
)

_FRAME_LIMIT = 3000
# Forward, backward and jump, in the order of the package's own discrete actions.
_BUTTONS = [(0, 0, 0), (1, 0, 0), (1, 0, 1), (0, 0, 1), (0, 1, 1), (0, 1, 0)]


class SlimeVolley(Game):
    """A point pays +1 and -1; a game ends at five lost points or 3,000 frames.

    `difficulty` 1 is the original game; towards 0 the ball slows to half its pace. An action is
    held for `repeat` frames, but the scripted player `builtin` decides in every frame.
    """

    def __init__(
        self, difficulty: float = 1.0, repeat: int = 1, render_mode: str | None = None
    ) -> None:
        check_number("repeat", repeat, 1, 30, whole=True)
        super().__init__("slimevolley", [["right"], ["left"]], 30 / repeat, render_mode)
        self._module, self._repeat = import_game("slimevolleygym.slimevolley"), repeat
        self.observed, self.actions = (
            spaces.Box(-np.inf, np.inf, (12,), np.float64),
            spaces.Discrete(6),
        )
        self.scripted_players = {"builtin": self._builtin, "retreat": lambda *_: 5}
        self.set_task(difficulty)

    def set_task(self, difficulty: float) -> None:
        check_number("difficulty", difficulty, 0, 1)
        self._pace = 0.5 + 0.5 * difficulty

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self._game, self._frame = self._module.Game(np.random.default_rng(seed)), 0
        self._slimes = {"right": self._game.agent_right, "left": self._game.agent_left}
        self._pilots: dict[str, Any] = {}  # the built-in player's networks, which have memory
        return self._first(self._observe())

    def step(self, actions: dict[str, int]) -> Any:
        reward, lost = 0, False
        with self._physics():
            for frame in range(self._repeat):
                for agent, slime in self._slimes.items():
                    piloted = frame > 0 and agent in self._pilots
                    action = (
                        self._builtin(slime.getObservation(), agent) if piloted else actions[agent]
                    )
                    slime.setAction(_BUTTONS[action])
                reward += self._game.step()
                self._frame += 1
                lost = min(slime.life for slime in self._slimes.values()) <= 0
                if lost or self._frame >= _FRAME_LIMIT:
                    break
        # No observation shows the lives, so to a learner the last point is only a time limit.
        return self._next(
            self._observe(), (reward, -reward), False, lost or self._frame >= _FRAME_LIMIT
        )

    def render(self) -> np.ndarray:
        game, module = self._game, self._module
        bodies = zip(
            [*self._slimes.values(), game.ball], [*SIDE_COLOURS, (200, 40, 40)], strict=True
        )
        discs = [(body.x, body.y, body.r, colour) for body, colour in bodies]
        return draw_court(module.REF_W / 2, module.REF_WALL_HEIGHT, module.REF_U, discs)

    def _observe(self) -> list[np.ndarray]:
        return [slime.getObservation() for slime in self._slimes.values()]

    def _builtin(self, observation: np.ndarray, agent: str, random: Any = None) -> int:
        if agent not in self._pilots:
            self._pilots[agent] = self._module.BaselinePolicy()
        forward, backward, jump = self._pilots[agent].predict(observation)
        return _BUTTONS.index((forward > backward, backward > forward, jump))

    @contextmanager
    def _physics(self) -> Iterator[None]:
        """The package keeps its constants in globals, which every instance shares."""
        powers = {"MAX_BALL_SPEED": 1, "PLAYER_SPEED_Y": 1, "GRAVITY": 2} if self._pace < 1 else {}
        constants = vars(self._module)
        usual = {name: constants[name] for name in powers}
        constants.update({name: usual[name] * self._pace**power for name, power in powers.items()})
        try:
            yield
        finally:
            constants.update(usual)


def make(name: str, **kwargs: Any) -> SlimeVolley:
    check_choice("the name after slimevolley:", name, ["1v1"])
    return SlimeVolley(**kwargs)
