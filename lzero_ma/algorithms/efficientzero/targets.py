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
    value: Callable[[np.ndarray], np.ndarray]  # latent -> [N]
    rollout: Callable[
        [np.ndarray, np.ndarray, np.ndarray], np.ndarray
    ]  # latent, seat, legal -> [N]
    discount: float
    in_opening: bool = False  # then no position counts as fresh for a `mixed` target


class Targets(NamedTuple):
    """For N starting positions, each unrolled K steps."""

    action: np.ndarray  # [K, N, E]
    reward: np.ndarray  # [K, N] each reward, or the value prefix
    continues: np.ndarray  # [K, N] 0 after a true ending
    reached: np.ndarray  # [K + 1, N] the position exists
    value: np.ndarray  # [K + 1, N]
    latent: np.ndarray  # [K, N, L]
    policy: np.ndarray  # [K + 1, N, moments, E]
    policy_counts: np.ndarray  # [K + 1, N, E]


def make_targets(
    view: AgentView,
    start: Positions,
    estimator: Estimator,
    config: PlannerConfig,
    env_step: int,
    shaping_weight: float,
    random: np.random.Generator,
) -> Targets:
    buffer, steps, seat = view.buffer, config.num_unroll_steps, start.seat
    age = env_step - buffer.read_rows("env_step", start.row)
    horizon = real_reward_steps(age, config, estimator.in_opening)
    rows, reached = buffer.follow(start, steps + int(horizon.max()))
    window = Positions(rows, seat)
    reward = buffer.read("reward", window)
    if shaping_weight:
        reward = reward + np.float32(shaping_weight) * buffer.read("shaping", window)
    reward = (reward * reached)[1:]
    terminated = buffer.read("terminated", window)

    unrolled = Positions(rows[: steps + 1], np.broadcast_to(seat, (steps + 1, len(seat))))
    latent = estimator.latent(buffer.inputs(_flat(unrolled))).reshape(steps + 1, len(seat), -1)

    # Real rewards run up to the horizon or the last stored row; an estimate stands for the rest.
    depth = np.arange(steps + 1)[:, None]
    last = np.clip(reached.sum(0) - 1, 0, depth + horizon)
    estimate = np.zeros(last.shape, np.float32)
    old = horizon == 0
    if old.any():
        at = _flat(Positions(unrolled.row[:, old], unrolled.seat[:, old]))
        values = estimator.rollout(
            latent[:, old].reshape(len(at.row), -1), at.seat, buffer.legal(at)
        )
        estimate[:, old] = values.reshape(steps + 1, -1)
    if not old.all():
        at = _flat(Positions(np.take_along_axis(rows, last, 0)[:, ~old], unrolled.seat[:, ~old]))
        values = estimator.value(estimator.latent(buffer.inputs(at)))
        estimate[:, ~old] = values.reshape(steps + 1, -1)
    goes_on = ~np.take_along_axis(terminated, last, 0)
    value = estimator.discount ** np.maximum(last - depth, 0) * goes_on * estimate
    for ahead in range(int(horizon.max())):
        value += estimator.discount**ahead * reward[ahead : ahead + steps + 1] * (ahead < horizon)

    reached = reached[: steps + 1]
    policy, counts = view.joint_field("target", unrolled)
    reward = reward[:steps]
    return Targets(
        action=view.joint_action(Positions(rows[:steps], unrolled.seat[:steps]), random),
        reward=value_prefixes(reward, config.lstm_horizon_len)
        if config.model.value_prefix
        else reward,
        continues=~terminated[1 : steps + 1],
        reached=reached,
        value=value.astype(np.float32),
        latent=latent[1:],
        policy=policy,
        policy_counts=counts & (reached & buffer.read("acted", unrolled))[..., None],
    )


def real_reward_steps(age: np.ndarray, config: PlannerConfig, in_opening: bool) -> np.ndarray:
    """Fewer real rewards for older positions, whose actions today's policy would not take."""
    if config.value_target == "mixed":
        return np.where(age <= config.fresh_env_steps, 0 if in_opening else config.td_steps, 0)
    return np.clip(config.td_steps - age // config.fresh_env_steps, 1, config.td_steps)


def value_prefixes(reward: np.ndarray, horizon: int) -> np.ndarray:
    """[K, N] sums of the rewards since the last reset, which every sample counts from its start."""
    blocks = [reward[first : first + horizon] for first in range(0, len(reward), horizon)]
    return np.concatenate([block.cumsum(0) for block in blocks])


def _flat(positions: Positions) -> Positions:
    return Positions(positions.row.ravel(), positions.seat.ravel())
