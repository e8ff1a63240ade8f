"""Plays a share of the training environments and writes down what the learner's seats saw."""

import time
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lzero_ma.algorithms.base import Policy
from lzero_ma.replay.segment import GameSegment
from lzero_ma.rollout.arena import Arena, Extras, PlayerLookup
from lzero_ma.rollout.matches import LEARNER, Episode, Match, MatchDistribution
from lzero_ma.rollout.scripted import ScriptedPlayer
from lzero_ma.rollout.setup import Setup
from lzero_ma.rollout.value_check import ValueCheck
from lzero_ma.seeding import mix

# Where one environment's unfinished episode stands. Its seed and `actions` bring it back.
Progress = dict[str, Any]


@dataclass(frozen=True)
class Rollout:
    segment: GameSegment
    episodes: list[Episode]
    progress: list[Progress]  # whose `actions` are this round's alone
    seconds: dict[str, float]
    unrepeatable: int  # episodes that their seed and actions did not bring back


class Collector:
    def __init__(self, setup: Setup, envs: range) -> None:
        self.setup, self.numbers = setup, np.array(envs)
        self.arena = Arena(setup, envs)
        self._episode = np.full(len(envs), -1)
        shape = self.arena.returns.shape
        # Reward and shaping since a seat's last row.
        self._owed = np.zeros((len(envs), 2, shape[1]))
        # For a seat that has left: what a reward paid now is worth at its last row.
        self._late = np.zeros(shape)
        self._values = ValueCheck(*shape)
        self._unrepeatable = 0

    def collect(
        self, lookup: PlayerLookup, distribution: MatchDistribution, learner: Policy
    ) -> Rollout:
        self._every_move, extra_shapes = learner.sees_every_move, learner.extra_shapes()
        self._values.discount = learner.discount
        arena, seconds = self.arena, {"act": 0.0, "env": 0.0}
        pieces, finished = [], []
        actions: list[list[np.ndarray]] = [[] for _ in self.numbers]

        def blank_extras() -> Extras:
            shape = arena.returns.shape
            return {name: np.zeros(shape + size, np.float32) for name, size in extra_shapes.items()}

        for _ in range(self.setup.config.policy.game_segment_length):
            start = time.perf_counter()
            self._begin_idle(distribution)
            extras, began = blank_extras(), time.perf_counter()
            action = arena.decide(lookup, extras)
            decided = time.perf_counter()
            pieces.append(self._write_down(np.ones(len(action), bool), action, extras))
            for log, taken in zip(actions, action, strict=True):
                log.append(taken)
            episodes = arena.step(action)
            self._owed[:, 0] += arena.envs.reward
            self._owed[:, 1] += arena.envs.shaping
            if episodes:
                over = np.array([match is None for match in arena.matches])
                pieces.append(self._write_down(over, np.zeros_like(action), blank_extras()))
                for index, episode in episodes.items():
                    metrics, actions[index] = self._values.take(index), []
                    finished.append((index, replace(episode, metrics=metrics)))
            seconds["act"] += decided - began
            seconds["env"] += began - start + time.perf_counter() - decided
        segment = GameSegment.join(pieces)
        unrepeatable, self._unrepeatable = self._unrepeatable, 0
        return Rollout(
            segment[np.argsort(segment.env, kind="stable")],
            [episode for _, episode in sorted(finished, key=lambda entry: entry[0])],
            [self._progress(index, log) for index, log in enumerate(actions)],
            seconds,
            unrepeatable,
        )

    def restore(self, saved: list[Progress], lookup: PlayerLookup) -> None:
        """Replays each unfinished episode. One that does not come back is dropped for a new one."""
        arena = self.arena
        for index, progress in enumerate(saved):
            self._episode[index] = progress.get("episode", -1)
            if not progress.get("match"):
                continue
            match = Match(**progress["match"] | {"seats": tuple(progress["match"]["seats"])})
            arena.begin(index, match)
            if not self._replay(index, progress, lookup):
                arena.matches[index] = None
                self._unrepeatable += 1
                continue
            arena.widen_memory(progress["memory"].shape[1])
            arena.memory[index, :, : progress["memory"].shape[1]] = progress["memory"]
            for name, array in self._tallies().items():
                array[index] = progress[name]

    def _replay(self, index: int, progress: Progress, lookup: PlayerLookup) -> bool:
        envs = self.arena.envs
        action = np.zeros((len(self.numbers), *progress["actions"].shape[1:]), np.float32)
        players = [lookup(name)[0] for name in progress["match"]["seats"]]
        decisions = np.zeros(len(players), int)
        try:
            for action[index] in progress["actions"]:
                if not envs.acting[index].any():
                    return False
                for seat in envs.time_steps[index].acting:
                    # A script may keep a memory in its environment, which it must build up again.
                    if isinstance(player := players[seat], ScriptedPlayer):
                        player.choose(
                            envs, index, seat, mix(envs.seeds[index], seat, decisions[seat])[0]
                        )
                    decisions[seat] += 1
                envs.step(action, [index])
        except Exception:  # off its old course, the environment may refuse the old actions
            return False
        return bool(self._fingerprint(index) == progress["fingerprint"])

    def _begin_idle(self, distribution: MatchDistribution) -> None:
        for index, match in enumerate(self.arena.matches):
            if match is None:
                self._episode[index] += 1
                number, episode = int(self.numbers[index]), int(self._episode[index])
                self.arena.begin(index, distribution.draw(self.setup.config.seed, number, episode))
                self._owed[index] = self._late[index] = 0

    def _write_down(self, wanted: np.ndarray, action: np.ndarray, extras: Extras) -> GameSegment:
        """A row for each of the `wanted` [N] environments in which the learner sees anything."""
        envs = self.arena.envs
        seen = (envs.acting | envs.ended) & (self.arena.players == LEARNER) & wanted[:, None]
        first = seen & envs.acting & ~envs.playing
        gone = wanted[:, None] & ~seen & (self._late > 0)
        self._late[gone] *= self._values.discount
        reward, shaping = np.moveaxis(
            self._owed * ((seen & ~first) + gone * self._late)[:, None], 1, 0
        )
        self._owed *= ~(seen | gone)[:, None]
        self._late[seen] = envs.terminated[seen]
        self._values.add(seen, first, envs.acting, envs.terminated, reward, extras["value"])
        if self._every_move:
            seen = (envs.acting | envs.ended) & wanted[:, None]
            first = seen & envs.acting & ~envs.playing
            reward, shaping = envs.reward * wanted[:, None], envs.shaping * wanted[:, None]
        return GameSegment(
            env=self.numbers,
            step=envs.steps,
            observation=envs.observation,
            state=envs.state,
            legal=envs.legal,
            seen=seen,
            first=first,
            acted=envs.acting,
            action=action,
            reward=reward.astype(np.float32),
            shaping=shaping.astype(np.float32),
            terminated=envs.terminated,
            extras=extras,
        )[np.flatnonzero((seen | (reward != 0) | (shaping != 0)).any(1))]

    def _tallies(self) -> dict[str, np.ndarray]:
        arena = self.arena
        kept = {"decisions": arena.decisions, "returns": arena.returns}
        return kept | {"owed": self._owed, "late": self._late, "values": self._values.tally}

    def _progress(self, index: int, actions: list[np.ndarray]) -> Progress:
        progress: Progress = {"episode": int(self._episode[index])}
        if match := self.arena.matches[index]:
            progress |= {name: array[index].copy() for name, array in self._tallies().items()}
            progress |= {"match": asdict(match), "actions": np.array(actions)}
            progress |= {"memory": self.arena.memory[index].copy()}
            progress["fingerprint"] = self._fingerprint(index)
        return progress

    def _fingerprint(self, index: int) -> int:
        envs = self.arena.envs
        shown = envs.observation[index, envs.acting[index]].tobytes()
        return zlib.crc32(envs.acting[index].tobytes() + shown + envs.state[index].tobytes())


def advance(old: Progress, new: Progress) -> Progress:
    """`new`, with all the actions of its episode so far."""
    if "actions" in old and "actions" in new and old["episode"] == new["episode"]:
        return new | {"actions": np.concatenate([old["actions"], new["actions"]])}
    return new
