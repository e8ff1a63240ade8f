"""From a player's name to the player, and how players are seated."""

from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np

from lzero_ma.config.option import brief
from lzero_ma.envs.source import import_named
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.policy.player import Manner
from lzero_ma.policy.random_player import RandomPlayer
from lzero_ma.policy.snapshot import Snapshot
from lzero_ma.training.arena import Arena
from lzero_ma.training.matches import Match
from lzero_ma.training.scripted import NOOP, ScriptedPlayer
from lzero_ma.training.setup import Setup

PlayerSource = Snapshot | ScriptedPlayer | RandomPlayer
Lineup = tuple[str, ...]
RANDOM = "random"
_PROBE_EPISODES, _PROBE_STEPS = 10, 500


class Roster:
    """The players that one environment can have."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @cached_property
    def scripted(self) -> list[str]:
        with closing(self.setup.source.make()) as env:
            return [RANDOM, NOOP, *sorted({*(env.attribute("scripted_players") or ())} - {NOOP})]

    def is_file(self, name: str) -> bool:
        return name not in self.scripted and (":" not in name or Path(name).exists())

    def find(self, name: str) -> PlayerSource:
        """`random`, a scripted player's name, `module:function`, a run folder or a policy file."""
        if name in self.scripted:
            return RandomPlayer(self.setup.spec) if name == RANDOM else ScriptedPlayer(name)
        if not self.is_file(name):
            if not callable(script := import_named(name)):
                raise InputError(
                    f"the player {name} must be a function (observation, agent, random)"
                )
            return ScriptedPlayer(name, script)
        if not name or not Path(name).exists():
            raise InputError(
                f"unknown player {brief(name)}: it is no run folder, policy file or "
                f"module:function, and the scripted players here are {', '.join(self.scripted)}"
            )
        snapshot = self.load(Path(name))
        snapshot.build()  # a policy that cannot be built fails here, with its cause
        return snapshot

    def load(self, path: Path) -> Snapshot:
        snapshot = Snapshot.load(path)
        if cause := snapshot.spec.difference(self.setup.spec):
            raise InputError(f"{path} cannot play in {self.setup.config.env.env_id}: {cause}")
        if snapshot.config.policy.model.custom_class:
            snapshot = Snapshot.load(path, self.setup.model_class)
        return snapshot


def seatings(first: str, second: str, places: Sequence[Sequence[int]], seats: int) -> list[Lineup]:
    """For each of `places`, the lineup with `first` in its seats and `second` in all others."""
    return [tuple(first if seat in place else second for seat in range(seats)) for place in places]


def places_in(spec: EnvSpec) -> Sequence[Sequence[int]]:
    """What one player fills: a side, or a seat if there is only one side."""
    return spec.teams if len(spec.teams) > 1 else [(seat,) for seat in range(spec.agent_count)]


def why_one_sided(setup: Setup) -> str | None:
    """Why there is nobody to play against, if there is not."""
    spec = setup.spec
    if len(spec.teams) < 2:
        return "it has one agent" if spec.agent_count == 1 else "its agents are all one team"
    if setup.config.env.teams:
        return None
    arena = Arena(setup.source, spec, 1, min(_PROBE_STEPS, setup.config.env.max_episode_steps))
    try:
        if arena.envs.envs[0].attribute("teams"):
            return None
        matches = [Match(seed, (RANDOM,) * spec.agent_count) for seed in range(_PROBE_EPISODES)]
        episodes = arena.play(matches, lambda _: (RandomPlayer(spec), Manner()))
    finally:
        arena.close()
    returns = np.array([episode.returns for episode in episodes])
    # Agents with a common goal, even with small costs of their own, rise and fall as one.
    together = np.ptp(returns, axis=1).mean() <= 0.25 * returns.mean(1).std()
    if together and returns.any():
        return (
            "its agents get the same returns in random play (env.teams names sides if it has any)"
        )
    return None
