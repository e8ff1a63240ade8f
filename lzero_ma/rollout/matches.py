"""Who plays an episode, on which task, and how it went."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from lzero_ma.algorithms.base import SHORT_EPISODE
from lzero_ma.seeding import FIRST_TRAINING_SEED, generator

LEARNER = "learner"  # the player whose seats give training data
HOLDS = (16, 32)
Task = dict[str, Any]  # arguments of the environment


@dataclass(frozen=True)
class Match:
    seed: int
    seats: tuple[str, ...]  # the name of each seat's player
    task: Task = field(default_factory=dict)
    # Above 0, the learner acts at random, and holds each action for so many decisions. Fresh noise
    # at every step averages out, and never reaches a distant reward.
    hold: int = 0
    limit: int | None = None  # env steps after which it is truncated

    @property
    def counts(self) -> bool:
        """Whether it shows what the policy earns."""
        return not self.hold and self.limit is None

    def seats_of(self, player: str) -> np.ndarray:
        return np.array([name == player for name in self.seats])

    def other_player(self) -> str:
        """Whoever shares the episode with the learner; in self-play, the learner."""
        return next((name for name in self.seats if name != LEARNER), LEARNER)


def in_turn(
    lineups: Sequence[tuple[str, ...]], seeds: Iterable[int], task: Callable[[int], Task] | None
) -> list[Match]:
    """A match for each seed, on that seed's task. The lineups take turns."""
    return [
        Match(seed, lineup, task(seed) if task else {})
        for seed, lineup in zip(seeds, itertools.cycle(lineups))
    ]


@dataclass(frozen=True)
class Episode:
    match: Match
    returns: np.ndarray  # [A] unshaped
    length: int
    info: dict[str, float] = field(default_factory=dict)  # the last step's numbers
    # How well the learner's values fitted; only training fills them in.
    metrics: dict[str, float] = field(default_factory=dict)

    def return_of(self, player: str = LEARNER) -> float:
        """The mean over the player's seats: where they share a reward, that reward counted once."""
        return float(self.returns[self.match.seats_of(player)].mean())

    def score_of(self, player: str = LEARNER) -> float:
        """1 for a higher return than the other seats' mean, 0 for a lower one, 0.5 for a draw."""
        own = self.match.seats_of(player)
        if own.all():
            return 0.5
        return 0.5 + 0.5 * float(
            np.sign(round(self.return_of(player) - self.returns[~own].mean(), 9))
        )


def mean_numbers(infos: Iterable[Mapping[Any, Any]]) -> dict[str, float]:
    """Each finite number or boolean, as a mean over the dicts that have it."""
    found = defaultdict(list)
    for info in infos:
        for name, value in info.items():
            if isinstance(value, np.ndarray | np.generic) and value.size == 1:
                value = value.item()
            if isinstance(value, int | float) and abs(value) < 1e150:
                found[str(name)].append(value)
    return {name: sum(values) / len(values) for name, values in found.items()}


class TaskSource(Protocol):
    def draw(self, random: np.random.Generator) -> Task: ...


@dataclass(frozen=True)
class MatchDistribution:
    """What a round's new episodes are drawn from."""

    lineups: Sequence[tuple[str, ...]]
    probabilities: Sequence[float]
    tasks: TaskSource | None = None
    random_share: float = 0.0
    short_envs: int = 0  # the first environment is never among them, so that there are returns

    def draw(self, seed: int, env: int, episode: int) -> Match:
        """Depends on its arguments alone, so not on how environments are shared among workers."""
        random = generator(seed, "episode", env, episode)
        episode_seed = int(random.integers(FIRST_TRAINING_SEED, 2**31))
        lineup = (
            random.choice(len(self.lineups), p=self.probabilities) if len(self.lineups) > 1 else 0
        )
        task = self.tasks.draw(random) if self.tasks else {}
        hold = int(random.choice(HOLDS)) if random.random() < self.random_share else 0
        limit = SHORT_EPISODE if 0 < env <= self.short_envs else None
        return Match(episode_seed, self.lineups[lineup], task, hold, limit)
