"""An update's inputs and targets as tensors, with the weight of each."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.algorithms.efficientzero.targets import Targets
from lzero_ma.nn.groups import AgentGroup

UNROLL_DECAY = 0.8  # each unrolled step's weight to the last
STALE_WEIGHT = 0.1  # of a stored policy target, beside one that was searched again for this update


class Batch(NamedTuple):
    """B positions unrolled K steps. A weight is 0 where its target does not exist.

    Where the model has a value for each seat, `reward` and `value` have a last axis for them.
    """

    features: Tensor  # [B, F]
    action: Tensor  # [K, B, E]
    reward: Tensor  # [K, B]
    continues: Tensor  # [K, B]
    mover: Tensor  # [K, B]
    step_weight: Tensor  # [K, B]
    latent: Tensor  # [K, B, L]
    latent_weight: Tensor  # [K, B]
    value: Tensor  # [K + 1, B]
    value_weight: Tensor  # [K + 1, B]
    policy_first: Tensor  # [1, B, E] means, or probabilities
    policy_second: Tensor  # [1, B, E] variances
    policy_weight: Tensor  # [1, B, E]
    # With a memory: the T decisions up to each position, and the recurrent state before them.
    past: Tensor  # [T, B, O + W] the observation, and the action before it
    past_first: Tensor  # [T, B]
    past_state: Tensor  # [1, B, L]


def make_batches(
    features: Tensor,
    window: tuple[Tensor, ...],
    targets: Targets,
    importance: np.ndarray,
    group: AgentGroup,
    config: PlannerConfig,
) -> list[Batch]:
    """Cuts N = U * B positions into U batches. `importance` [U, B] weighs each position."""
    updates, size = importance.shape
    decay = UNROLL_DECAY ** np.arange(config.num_unroll_steps + 1, dtype=np.float32)[:, None]
    share = (importance.ravel() / size).astype(np.float32)
    step_weight = targets.reached[1:] * (decay[:-1] / decay[:-1].sum()) * share
    position_weight = targets.reached * (decay / decay.sum()) * share
    value_weight = position_weight.copy()
    value_weight[1:] *= targets.continues
    freshness = np.where(np.arange(size) < config.reanalysed_count, 1, STALE_WEIGHT)
    policy_weight = (np.tile(freshness / freshness.mean(), updates) * share).astype(np.float32)
    dimensions = np.float32(sum(slot.dimensions for slot in group.slots))
    reward, value = (x[..., 0] if x.shape[2] == 1 else x for x in (targets.reward, targets.value))
    arrays = (
        *(targets.action, reward, targets.continues, targets.mover, step_weight),
        *(targets.latent, step_weight * targets.continues, value, value_weight),
        *(targets.policy[:, :, 0], targets.policy[:, :, -1]),
        targets.policy_counts * (policy_weight / dimensions)[:, None],
    )
    tensors = [torch.from_numpy(array).to(features.device, torch.float32) for array in arrays]
    columns = [
        tensor.unflatten(1, (updates, size)).transpose(0, 1).contiguous()
        for tensor in (*tensors, *window)
    ]
    return [Batch(*parts) for parts in zip(features.split(size), *columns, strict=True)]
