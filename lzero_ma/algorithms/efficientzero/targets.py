"""Everything that an update compares the model with, for many batches at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.nn.features import Inputs
from lzero_ma.replay.buffer import Positions
from lzero_ma.replay.views import AgentView


class Estimator(NamedTuple):
    """The averaged model, as much of it as targets need."""

    latent: Callable[[Inputs], np.ndarray]  # -> [N, L]
    value: Callable[[np.ndarray, Positions], np.ndarray]  # of latent states -> [N, seats]
    discount: float


class Targets(NamedTuple):
    """For N starting positions, each unrolled K steps."""

    action: np.ndarray  # [K, N, E]
    reward: np.ndarray  # [K, N, seats] each reward, or the value prefix
    continues: np.ndarray  # [K, N] 0 after a true ending
    mover: np.ndarray  # [K, N] the seat that decides next
    reached: np.ndarray  # [K + 1, N] the position exists
    value: np.ndarray  # [K + 1, N, seats]
    latent: np.ndarray  # [K, N, L]
    policy: np.ndarray  # [1, N, moments, E] the policy learns only from real states
    policy_counts: np.ndarray  # [1, N, E]


def make_targets(
    view: AgentView,
    start: Positions,
    estimator: Estimator,
    config: PlannerConfig,
    shaping_weight: float,
    random: np.random.Generator,
) -> Targets:
    buffer, steps, real = view.buffer, config.num_unroll_steps, config.td_steps
    path, reached = view.follow(start, steps + real)
    reward = view.paid("reward", path)
    if shaping_weight:
        reward = reward + np.float32(shaping_weight) * view.paid("shaping", path)
    reward, terminated = (reward * reached[..., None])[1:], view.terminated(path)

    # Real rewards run for `td_steps` or to the last stored row, which then repeats in the path.
    # An estimate stands for the rest.
    depths = sorted({*range(1, steps + 1), *range(real, real + steps + 1)})
    latent = estimator.latent(buffer.inputs(path.at(depths).flat()))
    latent = latent.reshape(len(depths), len(start.row), -1)
    ends = path.at(slice(real, None))
    estimate = estimator.value(latent[-steps - 1 :].reshape(ends.row.size, -1), ends.flat())
    taken = np.clip(reached.sum(0) - 1 - np.arange(steps + 1)[:, None], 0, real)
    kept = estimator.discount**taken * ~terminated[real:]
    value = kept[..., None] * estimate.reshape(*kept.shape, -1)
    for ahead in range(real):
        value += estimator.discount**ahead * reward[ahead : ahead + steps + 1]

    first, reached, reward = path.at(slice(1)), reached[: steps + 1], reward[:steps]
    if config.model.value_prefix:
        reward = value_prefixes(reward, config.lstm_horizon_len)
    policy, counts = view.joint_field("target", first)
    return Targets(
        action=view.joint_action(path.at(slice(steps)), random),
        reward=reward,
        continues=~terminated[1 : steps + 1],
        mover=path.seat[1 : steps + 1],
        reached=reached,
        value=value,
        latent=latent[depths.index(1) :][:steps],
        policy=policy,
        policy_counts=counts & (reached[:1] & buffer.read("acted", first))[..., None],
    )


def value_prefixes(reward: np.ndarray, horizon: int) -> np.ndarray:
    """Sums of the rewards [K, ...] since the last reset, counted from each sample's start."""
    blocks = [reward[first : first + horizon] for first in range(0, len(reward), horizon)]
    return np.concatenate([block.cumsum(0) for block in blocks])
