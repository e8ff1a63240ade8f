"""A trained policy as users hold it: the environment's own formats in and out."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lzero_ma.algorithms.player import ActMode, View
from lzero_ma.config.option import brief
from lzero_ma.envs.vector import read_agent
from lzero_ma.errors import InputError
from lzero_ma.seeding import mix
from lzero_ma.storage.snapshot import Snapshot


class Team:
    """The agents of one environment, for one episode at a time.

    With a PettingZoo environment, observations, infos and results are dicts by agent, and may hold
    any of the agents: what one does never depends on who else is in the dict.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._policy, self._spec = snapshot.build(), snapshot.spec
        self._seats = {agent: seat for seat, agent in enumerate(snapshot.spec.agents)}
        self.reset(0)

    @property
    def agents(self) -> tuple[str, ...]:
        return self._spec.agents

    def reset(self, seed: int | None = None) -> None:
        """Call at each episode's start. The seed fixes the searches; None takes the next one."""
        if seed is not None and not (isinstance(seed, int | np.integer) and 0 <= seed < 2**63):
            raise InputError(f"seed must be a whole number from 0 to 2**63 - 1, not {brief(seed)}")
        self._seed: int = self._seed + 1 if seed is None else int(seed)
        self._decisions = np.zeros(len(self.agents), int)
        self._memory = np.zeros((len(self.agents), self._policy.memory_size), np.float32)

    def act(
        self, observation: Any, state: Any = None, search: bool = True, info: Any = None
    ) -> Any:
        """The action for each observation. `info` is needed only if it carries the action masks."""
        if info is None and self._spec.masks_in_info:
            raise InputError(
                "this environment has action masks: pass info=info, or info={'action_mask': "
                "env.action_masks()}; info={} allows every action"
            )
        view = self._view(observation, state, info, masked=True)
        actions = []
        if len(view.seat):
            decision = self._policy.act(view, ActMode(search=bool(search)))
            self._memory[view.seat] = decision.memory
            self._decisions[view.seat] += 1
            for seat, action in zip(view.seat, decision.action, strict=True):
                actions += self._spec.actions[seat].decode(action[None])
        return self._like(observation, actions)

    def value(self, observation: Any, state: Any = None) -> Any:
        """The expected discounted return from each observation, in the environment's reward units.

        It changes nothing. A policy with memory takes the observation as the next one to act on.
        """
        view = self._view(observation, state, None, masked=False)
        return self._like(observation, self._policy.value(view).tolist())

    def _like(self, observation: Any, results: list[Any]) -> Any:
        if self._spec.api == "gymnasium":
            return results[0]
        return dict(zip(observation, results, strict=True))

    def _view(self, observation: Any, state: Any, info: Any, masked: bool) -> View:
        spec = self._spec
        if spec.api == "gymnasium":
            observation, info = {spec.agents[0]: observation}, {spec.agents[0]: info}
        if not isinstance(observation, Mapping) or any(
            str(a) not in self._seats for a in observation
        ):
            found = list(observation) if isinstance(observation, Mapping) else observation
            raise InputError(
                f"the observation must be a dict with keys from {spec.agents}, not {brief(found)}"
            )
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
        count = self._decisions[seat]
        seeds = mix(self._seed, seat, count)
        everyone = None
        if self._policy.central_critic and len(seat) == len(spec.agents):
            everyone = np.tile(flat[np.argsort(seat)], (len(seat), 1, 1))
        return View(seat, flat, states, legal, count == 0, self._memory[seat], seeds, everyone)

    def _flat_state(self, state: Any) -> np.ndarray:
        size = self._spec.state_size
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
