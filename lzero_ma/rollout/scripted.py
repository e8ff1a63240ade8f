"""A player that is a function of the environment's own observation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lzero_ma.envs.vector import VectorEnv
from lzero_ma.errors import RunError

# (observation, agent, random generator) -> action
Script = Callable[[Any, Any, np.random.Generator], Any]
NOOP = "noop"


@dataclass(frozen=True)
class ScriptedPlayer:
    """`script`, or else the entry `name` of each environment's `scripted_players`."""

    name: str
    script: Script | None = None

    def build(self) -> "ScriptedPlayer":
        return self

    def choose(self, envs: VectorEnv, index: int, seat: int, seed: int) -> np.ndarray:
        """The compact action [dimensions]."""
        env, spec = envs.envs[index], envs.spec
        codec, legal = spec.actions[seat], envs.legal[index, seat][spec.present[seat]]
        script = self.script or (env.attribute("scripted_players") or {}).get(self.name)
        if script is None:
            return _nothing(codec, legal)
        observation = envs.time_steps[index].observations[seat]
        action = script(observation, env.agents[seat], np.random.default_rng(seed))
        try:
            compact = codec.encode(action)
            if codec.slot.factors and not legal[codec.slot.offsets + compact.astype(int)].all():
                raise ValueError(f"{action!r} is masked")
        except (TypeError, ValueError) as error:
            raise RunError(f"the player {self.name}, as {spec.agents[seat]}: {error}") from None
        return compact


def _nothing(codec: Any, legal: np.ndarray) -> np.ndarray:
    """The first legal action, or the middle of a Box."""
    if not codec.slot.factors:
        return np.zeros(codec.slot.width)
    return np.array([part.argmax() for part in np.split(legal, codec.slot.offsets[1:])])
