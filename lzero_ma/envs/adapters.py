"""Gymnasium, PettingZoo parallel and PettingZoo turn-based environments behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import pettingzoo

from lzero_ma.errors import InputError


@dataclass
class Moment:
    """An environment after a reset or a step. Agents are named by their seats."""

    observations: dict[int, Any] = field(default_factory=dict)  # of those acting or just ended
    infos: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    rewards: dict[int, Any] = field(default_factory=dict)
    acting: list[int] = field(default_factory=list)  # none: the episode is over
    ended: dict[int, bool] = field(default_factory=dict)  # True: for real; False: by a time limit


class Adapter(ABC):
    api: str

    def __init__(self, env: Any, agents: list[Any]) -> None:
        self.env, self.agents = env, agents
        self.seat_of = {agent: seat for seat, agent in enumerate(agents)}

    @abstractmethod
    def reset(self, seed: int) -> Moment: ...

    @abstractmethod
    def step(self, actions: dict[int, Any]) -> Moment: ...

    def spaces(self) -> tuple[list[Any], list[Any]]:
        """Each seat's observation space, and each seat's action space."""
        return (
            [self.env.observation_space(agent) for agent in self.agents],
            [self.env.action_space(agent) for agent in self.agents],
        )

    def state(self) -> Any:
        return self.env.state()

    def waiting(self) -> dict[int, Any]:
        """Observations of agents that are in the episode but not to act."""
        return {}

    def attribute(self, name: str) -> Any:
        """An optional attribute of the environment, under its wrappers; None if it has none."""
        for holder in (self.env, getattr(self.env, "unwrapped", None)):
            if hasattr(holder, name):
                return getattr(holder, name)
        return None

    def close(self) -> None:
        self.env.close()

    def _seat(self, agent: Any) -> int:
        if agent not in self.seat_of:
            raise InputError(f"the environment's agent {agent!r} is not in its possible_agents")
        return self.seat_of[agent]


class GymnasiumAdapter(Adapter):
    api = "gymnasium"

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env, ["agent"])

    def spaces(self) -> tuple[list[Any], list[Any]]:
        return [self.env.observation_space], [self.env.action_space]

    def state(self) -> Any:
        raise NotImplementedError

    def reset(self, seed: int) -> Moment:
        observation, info = _unpack(self.env.reset(seed=seed), "reset", "observation, info")
        return Moment({0: observation}, {0: info}, acting=[0])

    def step(self, actions: dict[int, Any]) -> Moment:
        observation, reward, terminated, truncated, info = _unpack(
            self.env.step(actions[0]), "step", "observation, reward, terminated, truncated, info"
        )
        if terminated or truncated:
            return Moment({0: observation}, {0: info}, {0: reward}, [], {0: bool(terminated)})
        return Moment({0: observation}, {0: info}, {0: reward}, [0])


class ParallelAdapter(Adapter):
    api = "parallel"

    def reset(self, seed: int) -> Moment:
        observations, infos = _unpack(self.env.reset(seed=seed), "reset", "observations, infos")
        moment = Moment(acting=[self._seat(agent) for agent in self.env.agents])
        return self._with_observations(moment, observations, infos)

    def step(self, actions: dict[int, Any]) -> Moment:
        observations, rewards, terminations, truncations, infos = _unpack(
            self.env.step({self.agents[seat]: action for seat, action in actions.items()}),
            "step",
            "observations, rewards, terminations, truncations, infos",
        )
        moment = Moment(rewards={self._seat(agent): value for agent, value in rewards.items()})
        for agent in self.env.agents:
            # Some environments leave an agent in `agents` after its last step.
            if not (terminations.get(agent) or truncations.get(agent)):
                moment.acting.append(self._seat(agent))
        for seat in actions.keys() - moment.acting:
            agent = self.agents[seat]
            moment.ended[seat] = bool(terminations.get(agent)) or not truncations.get(agent)
        return self._with_observations(moment, observations, infos)

    def _with_observations(self, moment: Moment, observations: Any, infos: Any) -> Moment:
        for seat in (*moment.acting, *moment.ended):
            agent = self.agents[seat]
            if agent in observations:
                moment.observations[seat] = observations[agent]
            elif seat in moment.acting:
                raise InputError(f"the environment gave {agent} no observation to act on")
            moment.infos[seat] = infos.get(agent) or {}
        return moment


class TurnsAdapter(Adapter):
    api = "turns"

    def reset(self, seed: int) -> Moment:
        self.env.reset(seed=seed)
        return self._next_turn(Moment())

    def step(self, actions: dict[int, Any]) -> Moment:
        (action,) = actions.values()
        self.env.step(action)
        # `rewards` holds what this move gave everyone, so the loser's -1 is here too.
        rewards = {self._seat(agent): value for agent, value in self.env.rewards.items()}
        return self._next_turn(Moment(rewards=rewards))

    def waiting(self) -> dict[int, Any]:
        return {self._seat(agent): self.env.observe(agent) for agent in self.env.agents}

    def _next_turn(self, moment: Moment) -> Moment:
        """Takes the steps with which agents leave, up to the next real move."""
        env = self.env
        while env.agents:
            agent = env.agent_selection
            seat = self._seat(agent)
            if seat in moment.ended:  # some environments never remove their agents
                break
            moment.observations[seat] = env.observe(agent)
            moment.infos[seat] = env.infos.get(agent) or {}
            if not (env.terminations[agent] or env.truncations[agent]):
                moment.acting.append(seat)
                break
            moment.ended[seat] = bool(env.terminations[agent])
            env.step(None)
        return moment


def adapt(env: Any) -> Adapter:
    if isinstance(env, gymnasium.Env):
        return GymnasiumAdapter(env)
    if not isinstance(env, pettingzoo.ParallelEnv | pettingzoo.AECEnv):
        raise InputError(
            f"got a {type(env).__name__}, where a gymnasium.Env, a pettingzoo.ParallelEnv or a "
            "pettingzoo.AECEnv is needed"
        )
    if not hasattr(env, "possible_agents"):
        raise InputError(
            "the environment needs `possible_agents`, naming every agent that may join"
        )
    kind = ParallelAdapter if isinstance(env, pettingzoo.ParallelEnv) else TurnsAdapter
    return kind(env, list(env.possible_agents))


def _unpack(result: Any, method: str, names: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != names.count(",") + 1:
        raise InputError(f"the environment's {method}() must return ({names})")
    return result
