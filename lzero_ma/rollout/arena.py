"""Environments with players in their seats. Training, evaluation and tournaments all run on it."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from lzero_ma.algorithms.player import ActMode, Player, View
from lzero_ma.envs.adapters import SCORE_KEY
from lzero_ma.envs.vector import VectorEnv
from lzero_ma.errors import InputError
from lzero_ma.rollout.matches import LEARNER, Episode, Match, Task, mean_numbers
from lzero_ma.rollout.scripted import ScriptedPlayer
from lzero_ma.rollout.setup import Setup
from lzero_ma.seeding import mix

# A player's name -> the player, and how it is to play.
PlayerLookup = Callable[[str], tuple[Player | ScriptedPlayer, ActMode]]
# An extra's name -> [N, A, ...]
Extras = dict[str, np.ndarray]


class Arena:
    def __init__(
        self, setup: Setup, numbers: range = range(1), evaluating: bool = False, **kwargs: Any
    ) -> None:
        """`numbers` names its environments among the run's; `kwargs` go to each of them."""
        self._makers = [
            partial(setup.source.for_instance(number, evaluating).make, **kwargs)
            for number in numbers
        ]
        self.spec, count, limit = setup.spec, len(numbers), setup.config.env.max_episode_steps
        self.envs = VectorEnv([make() for make in self._makers], self.spec, limit)
        self.matches: list[Match | None] = [None] * count  # None: idle
        shape = (count, self.spec.agent_count)
        self.players = np.full(shape, "", object)
        self.decisions = np.zeros(shape, int)
        self.memory = np.zeros((*shape, 0), np.float32)  # widens to what the players need
        self.returns = np.zeros(shape)
        self._tasks: list[Task] = [{} for _ in range(count)]

    def begin(self, index: int, match: Match) -> None:
        self._set_task(index, match.task)
        self.envs.reset(index, match.seed, match.limit)
        self.matches[index], self.players[index] = match, match.seats
        self.decisions[index] = self.returns[index] = 0

    def decide(self, lookup: PlayerLookup, extras: Extras | None = None) -> np.ndarray:
        """Actions [N, A, D] of all acting seats; each player decides for its seats in one batch.

        The learner's extras go into `extras`.
        """
        envs = self.envs
        action = np.zeros((*envs.acting.shape, self.spec.action_dimensions), np.float32)
        holds = np.array([match.hold if match else 0 for match in self.matches])
        for name in sorted(set(self.players[envs.acting])):
            player, mode = lookup(name)
            at = index, seat = np.nonzero(envs.acting & (self.players == name))
            hold = holds[index] * (name == LEARNER)
            step = self.decisions[at] // hold.clip(1)
            seeds = mix(np.array(envs.seeds, np.uint64)[index], seat, step)
            if isinstance(player, ScriptedPlayer):
                for i, j, seed in zip(index.tolist(), seat.tolist(), seeds, strict=True):
                    compact = player.choose(envs, i, j, seed)
                    action[i, j, : len(compact)] = compact
                continue
            self.widen_memory(player.memory_size)
            own = (envs.observation[at], envs.state[index], envs.legal[at], ~envs.playing[at])
            everyone = envs.observation[index] if getattr(player, "central_critic", False) else None
            view = View(seat, *own, self.memory[at], seeds, everyone, hold > 0, index)
            decision = player.act(view, mode)
            action[index, seat, : decision.action.shape[1]] = decision.action
            self.memory[index, seat, : player.memory_size] = decision.memory
            if extras is not None and name == LEARNER:
                for key, extra in extras.items():
                    extra[at] = decision.extras[key]
        self.decisions += envs.acting
        return action

    def step(self, action: np.ndarray) -> dict[int, Episode]:
        """Returns the episodes that this step finished, by environment; those are now idle."""
        envs = self.envs
        busy = [index for index, match in enumerate(self.matches) if match is not None]
        envs.step(action, busy)
        self.returns[busy] += envs.reward[busy]
        finished = {}
        for index in busy:
            if not envs.time_steps[index].acting and (match := self.matches[index]):
                infos = envs.time_steps[index].infos
                for seat, info in infos.items():
                    self.returns[index, seat] = np.mean(
                        info.get(SCORE_KEY, self.returns[index, seat])
                    )
                own = [infos[seat] for seat in infos if match.seats[seat] == LEARNER]
                numbers, length = mean_numbers(own or infos.values()), int(envs.steps[index])
                finished[index] = Episode(match, self.returns[index].copy(), length, numbers)
                self.matches[index] = None
        return finished

    def play(self, matches: Sequence[Match], lookup: PlayerLookup) -> list[Episode]:
        """Plays every match to its end."""
        waiting: Iterator[tuple[int, Match]] = enumerate(matches)
        numbers: dict[int, int] = {}  # of the match in each environment
        episodes: dict[int, Episode] = {}
        while len(episodes) < len(matches):
            for index, current in enumerate(self.matches):
                if current is None and (entry := next(waiting, None)):
                    numbers[index] = entry[0]
                    self.begin(index, entry[1])
            for index, episode in self.step(self.decide(lookup)).items():
                episodes[numbers[index]] = episode
        return [episodes[number] for number in range(len(matches))]

    def widen_memory(self, size: int) -> None:
        if size > self.memory.shape[2]:
            self.memory = np.pad(self.memory, ((0, 0), (0, 0), (0, size - self.memory.shape[2])))

    def close(self) -> None:
        self.envs.close()

    def _set_task(self, index: int, task: Task) -> None:
        """By the environment's `set_task` if it has one, and otherwise by making it anew."""
        if task == self._tasks[index]:
            return
        env = self.envs.envs[index]
        set_task = env.attribute("set_task")
        if set_task is not None and task.keys() >= self._tasks[index].keys():
            try:
                inspect.signature(set_task).bind(**task)
            except TypeError as error:
                raise InputError(f"the environment's set_task refuses {task}: {error}") from None
            set_task(**task)
        else:
            spaces = env.spaces()
            env.close()
            self.envs.envs[index] = self._makers[index](**task)
            if self.envs.envs[index].spaces() != spaces:
                raise InputError(f"the task {task} changes the environment's spaces")
        self._tasks[index] = task
