"""A user's registered DI-engine `BaseEnv` as a Gymnasium or PettingZoo environment."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from easydict import EasyDict
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lzero_ma.envs.adapters import SCORE_KEY
from lzero_ma.envs.observations import MASK_KEY
from lzero_ma.errors import InputError


def factory(name: str, settings: Mapping[str, Any]) -> Callable[..., Any]:
    """The class itself travels to the workers, where it may not be registered."""
    try:
        registry = importlib.import_module("ding.utils").ENV_REGISTRY
    except ImportError:
        raise InputError(
            f"the environment type {name!r} needs DI-engine: pip install 'lzero-ma[ding]'. "
            "A Gymnasium or PettingZoo environment needs only env.env_id"
        ) from None
    for module in settings.get("import_names", []):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise InputError(f"cannot import {module}, named in import_names: {error}") from error
    if name not in registry:
        raise InputError(f"no DI-engine environment is registered as {name!r}; see import_names")
    return Factory(registry[name])


@dataclass(frozen=True)
class Factory:
    """Builds one collector or evaluator as DI-engine does."""

    env_class: Any
    number: int = 0
    evaluating: bool = False

    def __call__(self, /, ignore_done: bool = False, **settings: Any) -> Any:
        from ding.utils import deep_merge_dicts

        counts = dict.fromkeys(("collector_env_num", "evaluator_env_num"), self.number + 1)
        config = deep_merge_dicts(counts | getattr(self.env_class, "config", {}), settings)
        role = "evaluator" if self.evaluating else "collector"
        configs = getattr(self.env_class, f"create_{role}_env_cfg")(EasyDict(config))
        env = self.env_class(configs[self.number % len(configs)])
        observation = _reset(env, 0)  # many have no spaces before their first reset
        team = isinstance(observation, Mapping) and "agent_state" in observation
        return (_Team if team else _Single)(env, observation, ignore_done)


class _Single(gymnasium.Env[Any, Any]):
    """Observations are arrays, dicts of arrays, or LightZero's dict around one."""

    def __init__(self, env: Any, observation: Any, ignore_done: bool) -> None:
        self._env, self._ignore_done = env, ignore_done
        self.action_space = _action_space(env.action_space)
        self.observation_space = _space_like(self._split(observation)[0])

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._split(_reset(self._env, seed))

    def step(self, action: Any) -> Any:
        observation, reward, done, info = self._env.step(np.atleast_1d(action))
        observation, masks = self._split(observation)
        return (
            observation,
            reward,
            *_endings(done, info, self._ignore_done),
            masks | _score(done, info),
        )

    def close(self) -> None:
        self._env.close()

    @staticmethod
    def _split(observation: Any) -> tuple[Any, dict[str, Any]]:
        if isinstance(observation, Mapping) and "observation" in observation:
            return observation["observation"], {MASK_KEY: observation.get(MASK_KEY)}
        return observation, {}


class _Team(ParallelEnv):
    """DI-engine's multi-agent form: `agent_state` [A, O], `global_state`, one team reward."""

    def __init__(self, env: Any, observation: Mapping[str, Any], ignore_done: bool) -> None:
        self._env, self._latest, self._ignore_done = env, observation, ignore_done
        count = len(observation["agent_state"])
        self.possible_agents = [f"agent_{seat}" for seat in range(count)]
        self.teams = [self.possible_agents]
        self._observed = _space_like(observation["agent_state"][0])
        space = env.action_space
        if hasattr(space, "spaces"):
            parts = space.spaces.values() if isinstance(space.spaces, Mapping) else space.spaces
            own = [_action_space(part) for part in parts]
        elif hasattr(space, "low") and len(space.shape) == 2:
            own = [spaces.Box(*ends) for ends in zip(space.low, space.high, strict=True)]
        else:
            own = [_action_space(space)] * count
        self._actions = dict(zip(self.possible_agents, own, strict=True))

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self._observed

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self._actions[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        self.agents = list(self.possible_agents)
        return self._split(_reset(self._env, seed))

    def step(self, actions: dict[str, Any]) -> Any:
        agents = self.possible_agents
        observation, reward, done, info = self._env.step(np.array([actions[a] for a in agents]))
        observations, infos = self._split(observation)
        rewards = dict(zip(agents, np.broadcast_to(np.ravel(reward), len(agents)), strict=True))
        terminated, truncated = (
            dict.fromkeys(agents, flag) for flag in _endings(done, info, self._ignore_done)
        )
        self.agents = [] if done else agents
        infos = {agent: own | _score(done, info) for agent, own in infos.items()}
        return observations, rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        if "global_state" not in self._latest:
            raise NotImplementedError
        return np.asarray(self._latest["global_state"])

    def close(self) -> None:
        self._env.close()

    def _split(self, observation: Mapping[str, Any]) -> tuple[Any, Any]:
        self._latest, agents, masks = observation, self.possible_agents, observation.get(MASK_KEY)
        infos = {a: {MASK_KEY: None if masks is None else masks[n]} for n, a in enumerate(agents)}
        return dict(zip(agents, observation["agent_state"], strict=True)), infos


def _reset(env: Any, seed: int | None) -> Any:
    if seed is not None:
        try:
            env.seed(seed, dynamic_seed=False)
        except TypeError:
            env.seed(seed)
    return env.reset()


def _endings(done: Any, info: Any, ignore_done: bool) -> tuple[bool, bool]:
    at_limit = ignore_done or (isinstance(info, Mapping) and info.get("TimeLimit.truncated"))
    return bool(done and not at_limit), bool(done and at_limit)


def _score(done: Any, info: Any) -> dict[str, float]:
    given = done and isinstance(info, Mapping) and SCORE_KEY in info
    return {SCORE_KEY: float(np.mean(np.asarray(info[SCORE_KEY])))} if given else {}


def _space_like(observation: Any) -> spaces.Space[Any]:
    """From a sample, because DI-engine does not hold environments to their declared space."""
    if isinstance(observation, Mapping):
        return spaces.Dict({key: _space_like(part) for key, part in observation.items()})
    array = np.asarray(observation)
    if array.dtype == np.uint8:
        return spaces.Box(0, 255, array.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, array.shape, np.float32)


def _action_space(space: Any) -> Any:
    """The old `gym` package's spaces as Gymnasium's."""
    kind = type(space).__name__
    if kind == "Box":
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if kind == "Discrete":
        return spaces.Discrete(space.n, start=getattr(space, "start", 0))
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(space.nvec)
    return spaces.MultiBinary(space.n) if kind == "MultiBinary" else space
