"""Small environments whose best policy is known, and how a trained team is scored on each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete
from pettingzoo import ParallelEnv

import lzero_ma
from lzero_ma.storage.metrics import read_rows
from lzero_ma.team import Team


class Wager(gymnasium.Env):
    """A stake of 0 to 1 at one of two tables. A rare loss of 9 leaves the first table worth 0.5
    for each unit; the second pays the opposite. A learner that overweighs surprises swaps them."""

    observation_space, action_space = Box(-10, 10, (3,)), Box(0, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.table, self.owed = int(self.np_random.integers(2)), None
        return np.float32([self.table, 0, 0]), {}

    def step(self, action):
        if self.owed is None:
            outcome = self.np_random.choice([-9, 1], p=[0.05, 0.95])
            self.owed = float(action[0] * outcome * (-1) ** self.table)
            return np.float32([self.table, 1, self.owed]), 0.0, False, False, {}
        return np.float32([self.table, 2, 0]), self.owed, True, False, {}


class Lamps(gymnasium.Env):
    """Pays for naming the lit lamp, ten times. No model can predict which is lit next."""

    observation_space, action_space = Box(0, 1, (6,)), Discrete(6)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.lit = 0, int(self.np_random.integers(self.action_space.n))
        return self.observe(), {}

    def next_lamp(self):
        return int(self.np_random.integers(6))

    def observe(self):
        return np.eye(6, dtype=np.float32)[self.lit]

    def step(self, action):
        reward, self.lit, self.time = float(action == self.lit), self.next_lamp(), self.time + 1
        return self.observe(), reward, False, self.time == 10, {}


class SpareSensors(Lamps):
    """Three lamps light in turn, beside six readings that are 0 but for `noise`."""

    observation_space, action_space = Box(-1, 1, (9,)), Discrete(3)

    def __init__(self, noise=0.0):
        self.noise = noise

    def next_lamp(self):
        return (self.lit + 1) % 3

    def observe(self):
        return np.float32([*np.eye(3)[self.lit], *self.np_random.normal(0, self.noise, 6)])


class Cue(gymnasium.Env):
    """Shows a cue once. Naming it `delay` steps later pays 1, and missing it -1."""

    observation_space, action_space = Box(-1, 1, (2,)), Discrete(2)

    def __init__(self, delay=8):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, int(self.np_random.integers(2))
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action):
        self.time += 1
        if self.time > self.delay:
            return np.zeros(2, np.float32), 1.0 if action == self.cue else -1.0, True, False, {}
        return np.float32([0, self.time / self.delay]), 0.0, False, False, {}


class Pair(ParallelEnv):
    metadata: ClassVar = {"name": "pair"}
    possible_agents: ClassVar = ["first", "second"]
    seen, moves = Box(0, 3, (2,)), Discrete(2)

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {a: np.zeros(2, np.float32) for a in self.agents}, {a: {} for a in self.agents}

    def outcome(self, observation, rewards, left):
        """For those who acted. `left` go on."""
        acted, self.agents = self.agents, left
        seen, ended = (
            dict.fromkeys(acted, np.float32(observation)),
            {a: a not in left for a in acted},
        )
        return seen, rewards, ended, dict.fromkeys(acted, False), {a: {} for a in acted}


class Matrix(Pair):
    """The climbing and penalty games of Claus and Boutilier (1998): one move, one shared payoff."""

    moves = Discrete(3)
    PAYOFFS: ClassVar = {
        "climbing": [[11, -30, 0], [-30, 7, 6], [0, 0, 5]],
        "penalty": [[-100, 0, 10], [0, 2, 0], [10, 0, -100]],
    }

    def __init__(self, game="climbing"):
        self.payoff = self.PAYOFFS[game]

    def step(self, actions):
        reward = float(self.payoff[actions["first"]][actions["second"]])
        return self.outcome([0, 0], dict.fromkeys(actions, reward), [])


class Gate(Pair):
    """The first agent leaves at once, with 1 or after opening a gate that pays both 5 later."""

    def step(self, actions):
        self.time += 1
        rewards = dict.fromkeys(actions, 0.0)
        if self.time == 1:
            self.open = int(actions["first"])
            rewards["first"] = 1.0 - self.open
        elif self.time == 3:
            rewards = dict.fromkeys(self.possible_agents, 5.0 * self.open)
        return self.outcome([self.time, self.open], rewards, ["second"] * (self.time < 3))


def final_return(team: Team, folder: Path) -> float:
    return [row["return_mean"] for row in read_rows(folder) if row["kind"] == "eval"][-1]


def expected_winnings(team: Team, folder: Path) -> float:
    good, bad = (float(team.act(np.float32([table, 0, 0]))[0]) for table in range(2))
    return 0.25 * (good - bad)


def return_with_noise(team: Team, folder: Path) -> float:
    env, total = SpareSensors(noise=1e-6), 0.0
    for seed in range(10):
        observation, _ = env.reset(seed=seed)
        team.reset(seed)
        for _ in range(10):
            observation, reward, *_ = env.step(team.act(observation))
            total += reward
    return total / 10


def exploitability(team: Team, folder: Path) -> float:
    """What the best reply wins in a throw of rock-paper-scissors, against the worse seat."""
    counts = np.zeros((2, 3))
    for seed in range(2000):
        team.reset(seed)
        counts[[0, 1], list(team.act(dict.fromkeys(team.agents, 3)).values())] += 1 / 2000
    return float((counts @ np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]).T).max())


@dataclass(frozen=True)
class Task:
    env: Any
    env_steps: int
    right: tuple[float, float]  # the range of scores that count as the right answer
    options: dict[str, Any] = field(default_factory=dict)
    score: Callable[[Team, Path], float] = final_return

    def run(self, folder: Path, seed: int, options: Mapping[str, Any] | None = None) -> float:
        """The score of the last policy, trained on one core."""
        quiet = {"workers.count": 0, "log.progress": False, "eval.every_env_steps": self.env_steps}
        options = quiet | {"eval.episodes": 20} | self.options | dict(options or {})
        lzero_ma.train(self.env, folder, seed, self.env_steps, options=options)
        return self.score(lzero_ma.load_policy(folder, which="last"), folder)

    def solved(self, score: float) -> bool:
        return self.right[0] <= score <= self.right[1]


_MEMORY, _JOINT = {"policy.model.memory": True}, {"policy.planning": "joint"}
_ONE_THROW = {
    "env.kwargs.max_cycles": 1,
    "env.observe": "local",
    "policy.discount_factor": 0,  # PettingZoo ends the game as a time limit
    "league.opponents": "self",
}
TASKS = {
    "wager": Task(Wager, 16_000, (0.23, 0.25), score=expected_winnings),
    "lamps": Task(Lamps, 8000, (10, 10)),
    "spare_sensors": Task(SpareSensors, 4000, (10, 10), score=return_with_noise),
    "cue_8": Task(Cue, 8000, (1, 1), _MEMORY),
    "cue_30": Task(partial(Cue, 30), 30_000, (1, 1), _MEMORY),
    "gate": Task(Gate, 4000, (5, 5)),
    "climbing": Task(Matrix, 5000, (11, 11), _JOINT),
    "penalty": Task(partial(Matrix, "penalty"), 8000, (10, 10), _JOINT),
    "rock_paper_scissors": Task("classic/rps-v2", 10_000, (0, 0.15), _ONE_THROW, exploitability),
    "pendulum": Task("Pendulum-v1", 20_000, (-250, 0)),
    "mountain_car_continuous": Task("MountainCarContinuous-v0", 100_000, (90, 100)),
    "mountain_car": Task("MountainCar-v0", 200_000, (-120, 0)),
}
