"""The planner's losses, and the metrics that say how well each part of the model fits."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.targets import Targets
from lzero_ma.errors import InputError
from lzero_ma.nn.factors import Factors
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.nn.mlp import Mlp

_RESERVED = ("kind", "env_step", "train_iter", "wall_s", "lr", "grad_norm", "total_loss")


class Batch(NamedTuple):
    """B positions unrolled K steps. A weight is 0 where its target does not exist."""

    features: Tensor  # [B, F]
    action: Tensor  # [K, B, E]
    reward: Tensor  # [K, B]
    continues: Tensor  # [K, B]
    step_weight: Tensor  # [K, B]
    latent: Tensor  # [K, B, L]
    latent_weight: Tensor  # [K, B]
    value: Tensor  # [K + 1, B]
    value_weight: Tensor  # [K + 1, B]
    policy_first: Tensor  # [K + 1, B, E] means, or probabilities
    policy_second: Tensor  # [K + 1, B, E] variances
    policy_weight: Tensor  # [K + 1, B, E]


class Fit(NamedTuple):
    """The weighted losses, and the predictions behind them."""

    losses: dict[str, Tensor]
    value: Tensor  # [K + 1, B]
    reward: Tensor  # [K, B]
    continuation: Tensor  # [K, B] logits
    latent_error: Tensor  # [K, B]
    location: Tensor  # [K + 1, B, E]
    std: Tensor  # [K + 1, B, E]


def make_batches(
    features: Tensor,
    targets: Targets,
    importance: np.ndarray,
    group: AgentGroup,
    config: PlannerConfig,
) -> list[Batch]:
    """Cuts N = U * B positions into U batches. `importance` [U, B] weighs each position."""
    updates, size = importance.shape
    decay = config.unroll_decay ** np.arange(config.num_unroll_steps + 1, dtype=np.float32)[:, None]
    share = (importance.ravel() / size).astype(np.float32)
    step_weight = targets.reached[1:] * (decay[:-1] / decay[:-1].sum()) * share
    position_weight = targets.reached * (decay / decay.sum()) * share
    value_weight = position_weight.copy()
    value_weight[1:] *= targets.continues
    freshness = np.full((len(decay), size), config.stale_target_weight, np.float32)
    freshness[0, : config.reanalysed_count] = 1
    freshness /= (freshness * decay).mean() / decay.mean()  # so that the loss keeps its size
    policy_weight = position_weight * np.tile(freshness, updates)
    dimensions = np.float32(sum(slot.dimensions for slot in group.slots))
    arrays = (
        *(targets.action, targets.reward, targets.continues, step_weight),
        *(targets.latent, step_weight * targets.continues, targets.value, value_weight),
        *(targets.policy[:, :, 0], targets.policy[:, :, -1]),
        targets.policy_counts * (policy_weight / dimensions)[..., None],
    )

    def by_update(array: np.ndarray) -> Tensor:
        cut = array.reshape(len(array), updates, size, *array.shape[2:]).swapaxes(0, 1)
        return torch.from_numpy(np.ascontiguousarray(cut, np.float32)).to(features.device)

    columns = [features.unflatten(0, (updates, size)), *map(by_update, arrays)]
    return [Batch(*parts) for parts in zip(*columns, strict=True)]


@torch.no_grad()
def with_own_targets(model: SampledEfficientZeroModel, batch: Batch) -> Batch:
    value = model.value_targets(batch)
    if not isinstance(value, Tensor) or value.shape != batch.value.shape:
        raise InputError(f"value_targets must return a tensor of shape {tuple(batch.value.shape)}")
    return batch._replace(value=value.float().contiguous())


class Loss(nn.Module):
    """Holds what only training needs: SimSiam's two heads, if they are used."""

    def __init__(self, group: AgentGroup, config: PlannerConfig) -> None:
        super().__init__()
        self.config = config
        self.factors = Factors(group.slots)
        latent, hidden = config.model.latent_state_dim, config.model.hidden_size
        simsiam = config.consistency == "simsiam"
        self.projection = Mlp([latent, hidden, hidden]) if simsiam else None
        self.prediction = Mlp([hidden, hidden // 2, hidden]) if simsiam else None

    def forward(self, model: SampledEfficientZeroModel, batch: Batch) -> Fit:
        config = self.config
        unroll = model.unroll(batch.features, batch.action)
        latent = unroll.latent.flatten(0, 1)
        value_loss, value = model.value_support.loss(model.value(latent), batch.value.view(-1))
        reward_loss, reward = model.reward_support.loss(
            unroll.reward.flatten(0, 1), batch.reward.view(-1)
        )
        termination_loss = functional.binary_cross_entropy_with_logits(
            unroll.continuation, batch.continues, batch.step_weight, reduction="sum"
        )
        location, std = (
            part.view(batch.policy_first.shape) for part in model.predict_policy(latent)
        )
        policy_loss = self._policy_loss(model, location, std, batch)
        latent_error = self._latent_error(unroll.latent[1:], batch.latent)
        losses = {
            "value": config.value_loss_weight * _total(value_loss, batch.value_weight),
            "reward": config.reward_loss_weight * _total(reward_loss, batch.step_weight),
            "termination": config.termination_loss_weight * termination_loss,
            "policy": config.policy_loss_weight * _total(policy_loss, batch.policy_weight),
            "consistency": config.ssl_loss_weight * _total(latent_error, batch.latent_weight),
        }
        if config.policy_entropy_weight:
            entropy = _total(self._entropy(model, location, std), batch.policy_weight)
            losses["entropy"] = -config.policy_entropy_weight * entropy
        losses = {f"{name}_loss": loss for name, loss in losses.items()}
        for name, loss in model.extra_losses(batch, unroll).items():
            if name in losses or name in _RESERVED or not isinstance(name, str):
                raise InputError(f"extra_losses cannot be named {name!r}: the rows have that key")
            if not (isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad):
                raise InputError(f"extra_losses: {name} must be one number, with a gradient")
            losses[name] = loss
        value, reward = value.view(batch.value.shape), reward.view(batch.reward.shape)
        return Fit(losses, value, reward, unroll.continuation, latent_error, location, std)

    def _policy_loss(
        self, model: SampledEfficientZeroModel, location: Tensor, std: Tensor, batch: Batch
    ) -> Tensor:
        """[K + 1, B, E] each entry's part of the search result's negative log-likelihood."""
        if self.factors.cover_all:
            return -batch.policy_first * self.factors.log_softmax(location)
        squared_error = batch.policy_second + (location - batch.policy_first).square()
        gaussian = std.log() + squared_error / (2 * std.square())
        if not self.factors.count:
            return gaussian
        categorical = -batch.policy_first * self.factors.log_softmax(location)
        return torch.where(model.continuous, gaussian, categorical)

    def _entropy(self, model: SampledEfficientZeroModel, location: Tensor, std: Tensor) -> Tensor:
        """[K + 1, B, E] each entry's part of the policy's entropy, up to a constant."""
        if not self.factors.count:
            return std.log()
        log = self.factors.log_softmax(location)
        return torch.where(model.continuous, std.clamp(min=1e-6).log(), -log.exp() * log)

    def _latent_error(self, predicted: Tensor, real: Tensor) -> Tensor:
        if self.projection is None or self.prediction is None:
            return functional.mse_loss(predicted, real, reduction="none").mean(-1)
        with torch.no_grad():
            target = _standardised(self.projection(real.flatten(0, 1)))
        guess = self.prediction(_standardised(self.projection(predicted.flatten(0, 1))))
        return (1 - functional.cosine_similarity(guess, target)).view(real.shape[:2])

    @torch.no_grad()
    def diagnose(
        self, model: SampledEfficientZeroModel, batch: Batch, fit: Fit
    ) -> dict[str, float]:
        metrics = dict(fit.losses)
        metrics["total_loss"] = torch.stack(list(fit.losses.values())).sum()
        by_depth = {
            "value_error": (0, (fit.value - batch.value).abs(), batch.value_weight),
            "reward_error": (1, (fit.reward - batch.reward).abs(), batch.step_weight),
            "latent_error": (1, fit.latent_error, batch.latent_weight),
        }
        for name, (first, errors, weights) in by_depth.items():
            for depth, (error, weight) in enumerate(zip(errors, weights, strict=True), first):
                metrics[f"{name}_{depth}"] = _mean(error, weight)
        reach = model.value_support.reach
        metrics["predicted_value"] = _mean(fit.value[0], batch.value_weight[0])
        metrics["target_value"] = _mean(batch.value[0], batch.value_weight[0])
        metrics["value_range"] = reach
        metrics["value_noise"], metrics["discount"] = model.value_noise, model.discount
        metrics["value_saturation"] = _mean(batch.value.abs() >= 0.95 * reach, batch.value_weight)
        counted = batch.policy_weight[0]
        if not self.factors.cover_all:
            metrics["policy_std"] = _mean(fit.std[0], counted * model.continuous)
        if self.factors.count:
            log = self.factors.log_softmax(fit.location[0])
            metrics["policy_entropy"] = -(log.exp() * log).sum(1).mean() / self.factors.count
        return {name: float(metric) for name, metric in (metrics | fit.losses).items()}


@torch.no_grad()
def value_errors(batch: Batch, fit: Fit, discount: Tensor) -> tuple[Tensor, Tensor]:
    """[B] each: the error in a position's value, and in that of the action taken there."""
    predicted = fit.reward[0] + discount * fit.continuation[0].sigmoid() * fit.value[1]
    real = batch.reward[0] + discount * batch.continues[0] * batch.value[1]
    return (fit.value[0] - batch.value[0]).abs(), (predicted - real).abs()


def _standardised(values: Tensor) -> Tensor:
    """SimSiam's batch norm, without which the projection could settle on a constant."""
    centred = values - values.mean(0)
    return centred * torch.rsqrt(centred.square().mean(0) + 1e-5)


def _total(loss: Tensor, weight: Tensor) -> Tensor:
    return torch.dot(loss.reshape(-1), weight.view(-1))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-12)
