"""From a player's name to the player, and how players are seated."""

from collections.abc import Sequence
from pathlib import Path

from lzero_ma.config.option import brief
from lzero_ma.envs.source import import_named
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.rollout.random_player import RandomPlayer
from lzero_ma.rollout.scripted import NOOP, ScriptedPlayer
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.snapshot import Snapshot

PlayerSource = Snapshot | ScriptedPlayer | RandomPlayer
Lineup = tuple[str, ...]
RANDOM = "random"


class Roster:
    """The players that one environment can have."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.scripted = [RANDOM, NOOP, *(n for n in setup.traits.scripted_players if n != NOOP)]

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
    if setup.traits.common_goal:
        return (
            "its agents get the same returns in random play (env.teams names sides if it has any)"
        )
    return None
