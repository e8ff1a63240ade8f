"""Gymnasium, PettingZoo parallel and PettingZoo turn-based environments behind one interface."""

import copy
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
import pettingzoo

from lzero_ma.envs.observations import MASK_KEY
from lzero_ma.errors import EnvError, InputError, RunError

SCORE_KEY = "eval_episode_return"  # in a last info: the return to report, as in DI-engine
# Each instance would keep statistics of its own, which no policy file or evaluation shares.
_RUNNING_STATISTICS = ("obs_rms", "return_rms", "ret_rms")


@contextmanager
def blaming_the_environment(place: Callable[[], str]) -> Iterator[None]:
    """Whatever it raises, even SystemExit, becomes an error with its own traceback."""
    try:
        yield
    except (InputError, RunError):
        raise
    except (Exception, SystemExit) as error:
        trace = "".join(traceback.format_exception(error)).rstrip()
        raise EnvError(f"the environment failed {place()}:\n{trace}") from error


@dataclass
class TimeStep:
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
    def reset(self, seed: int) -> TimeStep: ...

    @abstractmethod
    def step(self, actions: dict[int, Any]) -> TimeStep: ...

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
        for holder in _layers(self.env):
            if hasattr(holder, name):
                return getattr(holder, name)
            if holder is self.innermost:
                break
        return getattr(self.innermost, name, None)

    @property
    def innermost(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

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
        self._masks = self.attribute("action_masks")  # as sb3-contrib asks for them

    def spaces(self) -> tuple[list[Any], list[Any]]:
        return [self.env.observation_space], [self.env.action_space]

    def state(self) -> Any:
        raise NotImplementedError

    def reset(self, seed: int) -> TimeStep:
        observation, info = _unpack(self.env.reset(seed=seed), "reset", "observation, info")
        return TimeStep({0: observation}, {0: self._with_mask(info)}, acting=[0])

    def step(self, actions: dict[int, Any]) -> TimeStep:
        observation, reward, terminated, truncated, info = _unpack(
            self.env.step(actions[0]), "step", "observation, reward, terminated, truncated, info"
        )
        if terminated or truncated:
            return TimeStep({0: observation}, {0: info}, {0: reward}, [], {0: bool(terminated)})
        return TimeStep({0: observation}, {0: self._with_mask(info)}, {0: reward}, [0])

    def _with_mask(self, info: Any) -> Any:
        return {**info, MASK_KEY: self._masks()} if callable(self._masks) else info


class TuplesAdapter(Adapter):
    """A Gymnasium environment with an entry for each agent in its spaces, as EPyMARL takes them."""

    api = "tuples"

    def __init__(self, env: Any) -> None:
        super().__init__(env, [f"agent_{seat}" for seat in range(len(env.action_space))])
        observed = env.observation_space
        if not isinstance(observed, gymnasium.spaces.Tuple) or len(observed) != len(self.agents):
            raise InputError(
                "a Tuple of actions means one agent for each entry, so the observations must be a "
                f"Tuple of {len(self.agents)} too. For one agent, use MultiDiscrete or a Box"
            )

    def spaces(self) -> tuple[list[Any], list[Any]]:
        return list(self.env.observation_space), list(self.env.action_space)

    def state(self) -> Any:
        return self.attribute("state")()

    def reset(self, seed: int) -> TimeStep:
        observations, info = _unpack(self.env.reset(seed=seed), "reset", "observations, info")
        return self._time_step(observations, info)

    def step(self, actions: dict[int, Any]) -> TimeStep:
        observations, rewards, terminated, truncated, info = _unpack(
            self.env.step(tuple(actions.values())),
            "step",
            "observations, rewards, terminated, truncated, info",
        )
        time_step = self._time_step(observations, info)
        shared = np.size(rewards) == 1
        time_step.rewards = self._each([rewards] * len(self.agents) if shared else rewards)
        if np.logical_or(terminated, truncated).all():
            time_step.ended = dict.fromkeys(time_step.acting, bool(np.all(terminated)))
            time_step.acting = []
        return time_step

    def _time_step(self, observations: Any, info: Any) -> TimeStep:
        seen, masks = self._each(observations), info.get(MASK_KEY)
        infos = {seat: info if masks is None else info | {MASK_KEY: masks[seat]} for seat in seen}
        return TimeStep(seen, infos, acting=list(seen))

    def _each(self, values: Any) -> dict[int, Any]:
        if len(values) != len(self.agents):
            raise InputError(f"the environment gave {len(values)} entries for {self.agents}")
        return dict(enumerate(values))


class ParallelAdapter(Adapter):
    api = "parallel"

    def reset(self, seed: int) -> TimeStep:
        observations, infos = _unpack(self.env.reset(seed=seed), "reset", "observations, infos")
        time_step = TimeStep(acting=[self._seat(agent) for agent in self.env.agents])
        return self._with_observations(time_step, observations, infos)

    def step(self, actions: dict[int, Any]) -> TimeStep:
        observations, rewards, terminations, truncations, infos = _unpack(
            self.env.step({self.agents[seat]: action for seat, action in actions.items()}),
            "step",
            "observations, rewards, terminations, truncations, infos",
        )
        time_step = TimeStep(rewards={self._seat(agent): value for agent, value in rewards.items()})
        for agent in self.env.agents:
            # Some environments leave an agent in `agents` after its last step.
            if not (terminations.get(agent) or truncations.get(agent)):
                time_step.acting.append(self._seat(agent))
        for seat in actions.keys() - time_step.acting:
            agent = self.agents[seat]
            time_step.ended[seat] = bool(terminations.get(agent)) or not truncations.get(agent)
        return self._with_observations(time_step, observations, infos)

    def _with_observations(self, time_step: TimeStep, observations: Any, infos: Any) -> TimeStep:
        for seat in (*time_step.acting, *time_step.ended):
            agent = self.agents[seat]
            if agent in observations:
                time_step.observations[seat] = observations[agent]
            elif seat in time_step.acting:
                raise InputError(f"the environment gave {agent} no observation to act on")
            time_step.infos[seat] = infos.get(agent) or {}
        return time_step


class TurnsAdapter(Adapter):
    api = "turns"

    def reset(self, seed: int) -> TimeStep:
        self.env.reset(seed=seed)
        return self._next_turn(TimeStep())

    def step(self, actions: dict[int, Any]) -> TimeStep:
        (action,) = actions.values()
        self.env.step(action)
        # `rewards` holds what this move gave everyone, so the loser's -1 is here too.
        rewards = {self._seat(agent): value for agent, value in self.env.rewards.items()}
        return self._next_turn(TimeStep(rewards=rewards))

    def waiting(self) -> dict[int, Any]:
        seen = {self._seat(agent): self._observe(agent) for agent in self.env.agents}
        return {seat: observation for seat, observation in seen.items() if observation is not None}

    def _observe(self, agent: Any) -> Any:
        """A copy, because the next agent's observation may be written into the same array."""
        return copy.deepcopy(self.env.observe(agent))

    def _next_turn(self, time_step: TimeStep) -> TimeStep:
        """Takes the steps with which agents leave, up to the next real move."""
        env = self.env
        while env.agents:
            agent = env.agent_selection
            seat = self._seat(agent)
            if seat in time_step.ended:  # some environments never remove their agents
                break
            over, observation = (
                env.terminations[agent] or env.truncations[agent],
                self._observe(agent),
            )
            if observation is not None or not over:
                time_step.observations[seat] = observation
            time_step.infos[seat] = dict(env.infos.get(agent) or {})
            if not over:
                time_step.acting.append(seat)
                break
            # With no last observation, there is nothing to take a value from.
            time_step.ended[seat] = bool(env.terminations[agent]) or observation is None
            env.step(None)
        return time_step


def adapt(env: Any) -> Adapter:
    for layer in _layers(env):
        if any(name in vars(layer) for name in _RUNNING_STATISTICS):
            raise InputError(
                f"the wrapper {type(layer).__name__} keeps running statistics, so evaluation and "
                "the saved policy would see other numbers than training. Remove it: it is not "
                "needed, as observations and rewards of any scale are normalised here"
            )
    if type(env).__name__ == "turn_based_aec_to_parallel_wrapper":
        env = env.aec_env  # the wrapper asks every agent for a move, and plays only one
    if isinstance(env, gymnasium.Env):
        several = isinstance(env.action_space, gymnasium.spaces.Tuple)
        return TuplesAdapter(env) if several else GymnasiumAdapter(env)
    if any(base.__module__.startswith("gym.") for base in type(env).__mro__):
        raise InputError(
            f"{type(env).__name__} is made for the old `gym` package. Wrap it in shimmy's "
            "GymV21CompatibilityV0(env=...), or GymV26CompatibilityV0 for gym 0.26"
        )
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


def _layers(env: Any) -> Iterator[Any]:
    """The environment, and whatever its wrappers hold, from the outside in."""
    while hasattr(env, "__dict__"):
        yield env
        env = next((vars(env)[name] for name in ("env", "aec_env") if name in vars(env)), None)


def _unpack(result: Any, method: str, names: str) -> Any:
    if not isinstance(result, tuple | list) or len(result) != names.count(",") + 1:
        raise InputError(f"the environment's {method}() must return ({names})")
    return result
