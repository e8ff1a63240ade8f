"""A trained policy as users hold it: the environment's own formats in and out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from lzero_ma.algorithms.player import ActMode, View
from lzero_ma.analysis.plan import Plan
from lzero_ma.config.option import brief
from lzero_ma.envs.observations import MASK_KEY
from lzero_ma.envs.vector import read_agent
from lzero_ma.errors import InputError
from lzero_ma.seeding import mix
from lzero_ma.storage.snapshot import Snapshot


class _Episodes:
    """Where N episodes stand. Episode n is seeded by `seed + n`."""

    def __init__(self, seed: int, count: int, agents: int, memory_size: int) -> None:
        self.seeds = np.uint64(seed) + np.arange(count, dtype=np.uint64)
        self.decisions = np.zeros((count, agents), int)
        self.memory = np.zeros((count, agents, memory_size), np.float32)

    def restart(self, first: np.ndarray) -> None:
        self.seeds[first & self.decisions.any(1)] += np.uint64(len(first))
        self.decisions[first] = 0


class Team:
    """The agents of one environment.

    With a PettingZoo environment, observations, infos and results are dicts by agent, and may hold
    any of the agents. What one does depends on who else is in the dict only under joint planning,
    where a whole team searches together.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._policy, self._spec = snapshot, snapshot.build(), snapshot.spec
        self._seats = {agent: seat for seat, agent in enumerate(snapshot.spec.agents)}
        self.reset(0)

    def __reduce__(self) -> tuple[Any, ...]:
        # The compiled trees cannot be pickled, and are built again when they are needed.
        kept = {"_seed": self._seed, "_one": self._one, "_many": self._many}
        return Team, (self._snapshot,), kept

    @property
    def agents(self) -> tuple[str, ...]:
        return self._spec.agents

    def reset(self, seed: int | None = None) -> None:
        """Call at each episode's start. The seed fixes the searches; None takes the next one."""
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {brief(seed)}")
        self._seed: int = self._seed + 1 if seed is None else int(seed)
        self._one, self._many = self._episodes(1), self._episodes(0)

    def act(
        self, observation: Any, state: Any = None, search: bool = True, info: Any = None
    ) -> Any:
        """The action for each observation. `info` is needed only if it carries the action masks."""
        return self._act(self._one, [observation], [state], [info], search)[0]

    def act_batch(
        self,
        observations: Any,
        states: Any = None,
        first: Any = None,
        search: bool = True,
        infos: Any = None,
    ) -> Any:
        """`act` for N environments, each with a memory of its own, which `first` [N] clears.

        Takes a list with an entry for each environment, or arrays whose first axis is theirs.
        """
        spec, by_agent = self._spec, isinstance(observations, Mapping)
        if spec.api == "gymnasium":
            each, by_agent = self._unbatched(observations, 0), False
        elif by_agent or (spec.api == "tuples" and isinstance(observations, tuple)):
            if not by_agent:  # as a vector environment's
                named = dict(zip(self.agents, observations, strict=False))
                return tuple(self.act_batch(named, states, first, search, infos).values())
            self._check_agents(observations)
            parts = {a: self._unbatched(o, self._seats[str(a)]) for a, o in observations.items()}
            if len({len(part) for part in parts.values()}) != 1:
                raise InputError("every agent needs one observation for each environment")
            rows = zip(*parts.values(), strict=True)
            each = [dict(zip(parts, row, strict=True)) for row in rows]
        else:
            each = self._unbatched(observations, None)
        count = len(each)
        if isinstance(infos, Mapping) and spec.api == "gymnasium":  # as a vector environment's
            infos = [{"action_mask": mask} for mask in infos.get("action_mask", [None] * count)]
        states, first, infos = (
            [None] * count if given is None else self._unbatched(given, None)
            for given in (states, first, infos)
        )
        if not len(states) == len(first) == len(infos) == count:
            raise InputError(f"states, first and infos must have {count} entries, as observations")
        if count != len(self._many.seeds):
            if self._many.memory.size and not all(first):
                raise InputError(
                    f"the team remembers {len(self._many.seeds)} environments, not {count}: "
                    "call reset() first"
                )
            self._many = self._episodes(count)
        self._many.restart(np.array(first, bool))
        actions = self._act(self._many, each, states, infos, search)
        if by_agent:
            return {agent: np.array([one[agent] for one in actions]) for agent in observations}
        return np.array(actions) if spec.api == "gymnasium" else actions

    def value(self, observation: Any, state: Any = None) -> Any:
        """The expected discounted return from each observation, in the environment's reward units.

        It changes nothing. A policy with memory takes the observation as the next one to act on.
        """
        view = self._view(self._one, 0, observation, state, None, masked=False)
        return self._like(observation, self._policy.value(view).tolist())

    def plan(self, observation: Any, state: Any = None, info: Any = None) -> Any:
        """The search that `act` would make for each observation. It changes nothing."""
        view = self._view(self._one, 0, observation, state, info)
        trees = (self._policy.plan(view, row) for row in range(len(view.seat)))
        return self._like(observation, [Plan(tree) for tree in trees])

    def _episodes(self, count: int) -> _Episodes:
        return _Episodes(self._seed, count, len(self.agents), self._policy.memory_size)

    def _act(
        self, episodes: _Episodes, observations: Any, states: Any, infos: Any, search: bool
    ) -> list[Any]:
        given = zip(observations, states, infos, strict=True)
        views = [self._view(episodes, index, *one) for index, one in enumerate(given)]
        index = np.repeat(np.arange(len(views)), [len(view.seat) for view in views])
        actions: list[list[Any]] = [[] for _ in views]
        if len(index):
            view = View.join(views)
            decision = self._policy.act(view, ActMode(search=bool(search)))
            episodes.memory[index, view.seat] = decision.memory
            episodes.decisions[index, view.seat] += 1
            for number, seat, action in zip(index, view.seat, decision.action, strict=True):
                actions[number] += self._spec.actions[seat].decode(action[None])
        return list(map(self._like, observations, actions))

    def _unbatched(self, batch: Any, seat: int | None) -> Sequence[Any]:
        try:
            if seat is None or isinstance(batch, list | np.ndarray):
                return list(batch)
            return list(iterate(batch_space(self._spec.observations[seat].space), batch))
        except (TypeError, ValueError, KeyError, IndexError):
            raise InputError(f"{brief(batch)} has no entry for each environment") from None

    def _like(self, observation: Any, results: list[Any]) -> Any:
        if self._spec.api == "gymnasium":
            return results[0]
        if not isinstance(observation, Mapping):
            return tuple(results)
        return dict(zip(observation, results, strict=True))

    def _check_agents(self, observation: Any) -> None:
        is_dict = isinstance(observation, Mapping)
        if not is_dict or any(str(agent) not in self._seats for agent in observation):
            found = brief(list(observation) if is_dict else observation)
            raise InputError(
                f"the observation must be a dict with keys from {self.agents}, not {found}"
            )

    def _view(
        self,
        episodes: _Episodes,
        index: int,
        observation: Any,
        state: Any,
        info: Any,
        masked: bool = True,
    ) -> View:
        spec = self._spec
        if masked and info is None and spec.masks_in_info:
            raise InputError(
                "this environment has action masks: pass info=info, or info={'action_mask': "
                "env.action_masks()}; info={} allows every action"
            )
        if spec.api == "gymnasium":
            observation, info = {spec.agents[0]: observation}, {spec.agents[0]: info}
        elif spec.api == "tuples" and not isinstance(observation, Mapping):
            if len(each := self._unbatched(observation, None)) != len(self.agents):
                raise InputError(f"the observation must have an entry for each of {self.agents}")
            observation, masks = (
                dict(zip(self.agents, each, strict=True)),
                (info or {}).get(MASK_KEY),
            )
            info = (
                None if masks is None else {a: {MASK_KEY: masks[n]} for a, n in self._seats.items()}
            )
        self._check_agents(observation)
        seat = np.array([self._seats[str(agent)] for agent in observation], int)
        flat = np.zeros((len(seat), spec.observation_size), spec.observation_dtype)
        legal = spec.present[seat]
        for row, (agent, seen) in enumerate(observation.items()):
            try:
                own_info = (info or {}).get(agent) or {}
                read_agent(
                    spec, seat[row], seen, own_info, flat[row], legal[row] if masked else None
                )
            except ValueError as error:
                raise InputError(f"{agent}: {error}") from None
            if not np.isfinite(flat[row]).all():
                raise InputError(f"{agent}: its observation holds a NaN or an infinity")
        states = np.tile(self._flat_state(state), (len(seat), 1))
        count, memory = episodes.decisions[index, seat], episodes.memory[index, seat]
        seeds = mix(episodes.seeds[index], seat, count)
        everyone = None
        if self._policy.central_critic and len(seat) == len(spec.agents):
            everyone = np.tile(flat[np.argsort(seat)], (len(seat), 1, 1))
        own, moment = (flat, states, legal, count == 0, memory), np.full(len(seat), index)
        return View(seat, *own, seeds, everyone, moment=moment)

    def _flat_state(self, state: Any) -> np.ndarray:
        size = self._spec.observed_state_size
        if size == 0:
            return np.zeros(0, np.float32)
        if state is None:
            raise InputError(
                "this policy was trained with env.observe=state: pass state=env.state()"
            )
        try:
            flat = np.asarray(state, np.float32).ravel()
        except (TypeError, ValueError):
            flat = np.zeros(0, np.float32)
        if len(flat) != size or not np.isfinite(flat).all():
            raise InputError(f"the state must be {size} finite numbers, not {brief(state)}")
        return flat
