"""MaMuJoCo as a DI-engine `BaseEnv`, registered as `lzero_ma_mamujoco`. Needs `[ding]`."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar

import gym
import numpy as np
from ding.envs import BaseEnv, BaseEnvTimestep
from ding.utils import ENV_REGISTRY
from easydict import EasyDict

from .mamujoco import make


@ENV_REGISTRY.register("lzero_ma_mamujoco")
class MaMuJoCoEnv(BaseEnv):
    """Observations are `agent_state` [A, O] and `global_state` [S]; actions are [A, D].

    Smaller agents' observations are padded with zeros, and their extra action entries are unused.
    """

    config: ClassVar[dict[str, Any]] = {"env_id": "Hopper-3x1", "kwargs": {}}

    @classmethod
    def default_config(cls) -> EasyDict:
        return EasyDict(copy.deepcopy(cls.config), cfg_type=f"{cls.__name__}Dict")

    def __init__(self, cfg: Mapping[str, Any]) -> None:
        settings = {**self.config, **cfg}
        self._name = settings["env_id"].removeprefix("mamujoco:")
        self._env = env = make(self._name, **settings["kwargs"])
        self._sizes = {agent: env.action_space(agent).shape[0] for agent in env.possible_agents}
        observed = max(env.observation_space(agent).shape[0] for agent in env.possible_agents)
        self._shape = (len(self._sizes), observed)
        shapes = {"agent_state": self._shape, "global_state": env.state_space.shape}
        self.observation_space = gym.spaces.Dict(
            {key: gym.spaces.Box(-np.inf, np.inf, shape) for key, shape in shapes.items()}
        )
        bound = float(env.action_space(env.possible_agents[0]).high[0])
        shape = (len(self._sizes), max(self._sizes.values()))
        self.action_space = gym.spaces.Box(-bound, bound, shape)
        self.reward_space = gym.spaces.Box(-np.inf, np.inf, (1,))
        self.seed(0)

    def seed(self, seed: int, dynamic_seed: bool = True) -> None:
        """With `dynamic_seed`, each episode gets another seed, which `seed` still fixes."""
        self._seed, self._random = seed, np.random.default_rng(seed) if dynamic_seed else None
        self.action_space.seed(seed)

    def reset(self) -> dict[str, np.ndarray]:
        seed = self._seed if self._random is None else self._random.integers(2**31)
        self._return = 0.0
        return self._observe(self._env.reset(seed=int(seed))[0])

    def step(self, action: Any) -> BaseEnvTimestep:
        rows = zip(
            self._sizes.items(), np.asarray(action).reshape(len(self._sizes), -1), strict=True
        )
        observations, *results, _ = self._env.step(
            {agent: row[:size] for (agent, size), row in rows}
        )
        reward, terminated, truncated = (next(iter(result.values())) for result in results)
        self._return += reward
        info: dict[str, Any] = {}
        if done := terminated or truncated:
            info = {"eval_episode_return": self._return, "TimeLimit.truncated": not terminated}
        return BaseEnvTimestep(
            self._observe(observations), np.array([reward], np.float32), done, info
        )

    def random_action(self) -> np.ndarray:
        return self.action_space.sample()

    def close(self) -> None:
        self._env.close()

    def __repr__(self) -> str:
        return f"lzero-ma's MaMuJoCo {self._name}"

    def _observe(self, observations: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        padded = np.zeros(self._shape, np.float32)
        for row, observation in zip(padded, observations.values(), strict=True):
            row[: len(observation)] = observation
        return {"agent_state": padded, "global_state": self._env.state().astype(np.float32)}
