"""Gymnasium tasks as LightZero's wrappers change them."""

from typing import Any

import gymnasium

from lzero_ma.envs.adapters import SCORE_KEY


class _Task(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Any, bins: int | None, min_reward: float | None, ignore_done: bool):
        super().__init__(env)
        self._min_reward, self._ignore_done, self._score = min_reward, ignore_done, 0.0
        if bins:  # its n bins lie at -1 + 2k/n, so the Box's upper end is not among them
            low, high = env.action_space.low, env.action_space.high
            self.action_space = gymnasium.spaces.Box(low, high - (high - low) / bins)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._score = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._score += float(reward)
        if self._min_reward is not None:
            reward = max(float(reward), self._min_reward)
        if self._ignore_done:
            terminated, truncated = False, terminated or truncated
        return observation, reward, terminated, truncated, info | {SCORE_KEY: self._score}


def make(
    env_id: str,
    bins: int | None = None,
    min_reward: float | None = None,
    ignore_done: bool = False,
    **kwargs: Any,
) -> gymnasium.Env[Any, Any]:
    """`min_reward` clips what training sees, and not the score."""
    return _Task(gymnasium.make(gymnasium.spec(env_id), **kwargs), bins, min_reward, ignore_done)
