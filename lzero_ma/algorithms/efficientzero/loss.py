"""The planner's losses, and the metrics that say how well each part of the model fits."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma import ctree
from lzero_ma.algorithms.efficientzero.batch import Batch
from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel, Unroll
from lzero_ma.errors import InputError
from lzero_ma.nn.factors import Factors
from lzero_ma.nn.fused import compiled_loss, is_native
from lzero_ma.nn.mlp import Mlp
from lzero_ma.nn.support import Support

_RESERVED = ("kind", "env_step", "train_iter", "wall_s", "lr", "grad_norm", "total_loss")


VALUE_WEIGHT, TERMINATION_WEIGHT, POLICY_WEIGHT = 2.0, 2.0, 0.25  # beside the reward loss
# Of a continuous target. Without this pull, noise in the targets walks the joints that matter
# little to the ends of the Box, where the squash leaves no way back.
KEPT_MEAN = 0.95
RECONSTRUCTION_WEIGHT = 1.0  # beside the consistency loss
_MOST_DECODED = 1024  # inputs; of more, as in a picture, a fixed sample


class Fit(NamedTuple):
    """The weighted losses, and the predictions behind them."""

    losses: dict[str, Tensor]
    unroll: Unroll
    value: Tensor  # shaped like the batch's
    reward: Tensor
    latent_error: Tensor  # [K, B, L]
    memory: list[Tensor]  # [B, L] after each decision of the batch's past


@torch.no_grad()
def with_own_targets(model: SampledEfficientZeroModel, batch: Batch) -> Batch:
    value = model.value_targets(batch)
    if not isinstance(value, Tensor) or value.shape != batch.value.shape:
        raise InputError(f"value_targets must return a tensor of shape {tuple(batch.value.shape)}")
    return batch._replace(value=value.float().contiguous())


class Loss(nn.Module):
    """Holds what only training needs: the decoder, or else SimSiam's two heads."""

    decoded: Tensor  # the places of the inputs that the decoder gives back

    def __init__(self, model: SampledEfficientZeroModel, config: PlannerConfig) -> None:
        super().__init__()
        self.config = config
        self.factors = Factors(model.group.slots)
        latent, hidden = config.model.latent_state_dim, config.model.hidden_size
        simsiam = config.consistency == "simsiam"
        self.projection = Mlp([latent, hidden, hidden]) if simsiam else None
        self.prediction = Mlp([hidden, hidden // 2, hidden]) if simsiam else None
        places = torch.randperm(model.features.size)[:_MOST_DECODED].sort().values
        self.register_buffer("decoded", places, persistent=not simsiam)
        self.decoder = None if simsiam else Mlp([latent, len(places)], output_scale=0)

    def forward(self, model: SampledEfficientZeroModel, batch: Batch) -> Fit:
        config, features, memory = self.config, batch.features, []
        if model.memory is not None:
            memory = model.memory(batch.past, batch.past_first, batch.past_state[0])
            features = torch.cat([features, memory[-1]], 1)
        unroll = model.unroll(features, batch.action)
        latent = unroll.latent.flatten(0, 1)

        weight = VALUE_WEIGHT * batch.value_weight
        value_loss, value = _scalar_loss(
            model.value_support, model.value(latent), batch.value, weight
        )
        if model.twin is not None:
            twin = _scalar_loss(model.value_support, model.twin(latent), batch.value, weight)
            value_loss = value_loss + twin[0]
        reward_loss, reward = _scalar_loss(
            model.reward_support, unroll.reward, batch.reward, batch.step_weight
        )
        latent_error = self._latent_error(unroll.latent[1:], batch.latent)
        weight = batch.latent_weight * (config.ssl_loss_weight / latent_error.shape[2])
        losses = {
            "value": value_loss,
            "reward": reward_loss,
            "termination": functional.binary_cross_entropy_with_logits(
                unroll.continuation,
                batch.continues,
                TERMINATION_WEIGHT * batch.step_weight,
                reduction="sum",
            ),
            "policy": self._policy_loss(model, unroll.latent[0], batch),
            "consistency": (weight.view(1, -1) @ latent_error.flatten(0, 1)).sum(),
        }
        if unroll.mover is not None:
            log = unroll.mover.log_softmax(2).gather(2, batch.mover.long()[..., None])
            losses["mover"] = -_total(log, batch.latent_weight)
        if config.policy_entropy_weight:
            entropy = self._entropy(model, *model.predict_policy(unroll.latent[0]))
            weight = config.policy_entropy_weight * batch.policy_weight[0]
            losses["entropy"] = -_total(entropy, weight)
        if self.decoder is not None:
            # Consistency alone would drop from the latent state whatever is hard to predict, and
            # that includes what the agents move. It would keep the scenery, or nothing.
            inputs = batch.features.index_select(1, self.decoded)
            error = functional.mse_loss(self.decoder(unroll.latent[0]), inputs)
            losses["reconstruction"] = RECONSTRUCTION_WEIGHT * config.ssl_loss_weight * error
        losses = {f"{name}_loss": loss for name, loss in losses.items()}
        for name, loss in model.extra_losses(batch, unroll).items():
            if name in losses or name in _RESERVED or not isinstance(name, str):
                raise InputError(f"extra_losses cannot be named {name!r}: the rows have that key")
            if not (isinstance(loss, Tensor) and loss.ndim == 0 and loss.requires_grad):
                raise InputError(f"extra_losses: {name} must be one number, with a gradient")
            losses[name] = loss
        return Fit(losses, unroll, value, reward, latent_error, memory)

    def _policy_loss(
        self, model: SampledEfficientZeroModel, latent: Tensor, batch: Batch
    ) -> Tensor:
        """The negative log-likelihood of the search's result."""
        first, second = batch.policy_first[0], batch.policy_second[0]
        first = torch.where(model.continuous, first * KEPT_MEAN, first)
        weight = POLICY_WEIGHT * batch.policy_weight[0]
        if model.native and is_native(latent) and not self.factors.count:
            outputs, stds = model.policy(latent), model.std_range
            return compiled_loss(ctree.gaussian_loss, outputs, first, second, weight, *stds)[0]
        return _total(self._surprise(model, *model.predict_policy(latent), first, second), weight)

    def _surprise(
        self,
        model: SampledEfficientZeroModel,
        location: Tensor,
        std: Tensor,
        first: Tensor,
        second: Tensor,
    ) -> Tensor:
        """[N, E] each entry's part of it."""
        if self.factors.cover_all:
            return -first * self.factors.log_softmax(location)
        squared_error = second + (location - first).square()
        gaussian = std.log() + squared_error / (2 * std.square())
        if not self.factors.count:
            return gaussian
        categorical = -first * self.factors.log_softmax(location)
        return torch.where(model.continuous, gaussian, categorical)

    def _entropy(self, model: SampledEfficientZeroModel, location: Tensor, std: Tensor) -> Tensor:
        """[N, E] each entry's part of the policy's entropy, up to a constant."""
        if not self.factors.count:
            return std.log()
        log = self.factors.log_softmax(location)
        return torch.where(model.continuous, std.clamp(min=1e-6).log(), -log.exp() * log)

    def _latent_error(self, predicted: Tensor, real: Tensor) -> Tensor:
        if self.projection is None or self.prediction is None:
            return functional.mse_loss(predicted, real, reduction="none")
        with torch.no_grad():
            target = _standardised(self.projection(real.flatten(0, 1)))
        guess = self.prediction(_standardised(self.projection(predicted.flatten(0, 1))))
        return (1 - functional.cosine_similarity(guess, target)).view(*real.shape[:2], 1)

    @torch.no_grad()
    def diagnose(
        self, model: SampledEfficientZeroModel, batch: Batch, fit: Fit
    ) -> dict[str, float]:
        metrics = dict(fit.losses)
        metrics["total_loss"] = torch.stack(list(fit.losses.values())).sum()
        by_depth = {
            "value_error": (0, _by_position((fit.value - batch.value).abs()), batch.value_weight),
            "reward_error": (1, _by_position((fit.reward - batch.reward).abs()), batch.step_weight),
            "latent_error": (1, fit.latent_error.mean(2), batch.latent_weight),
        }
        for name, (first, errors, weights) in by_depth.items():
            for depth, (error, weight) in enumerate(zip(errors, weights, strict=True), first):
                metrics[f"{name}_{depth}"] = _mean(error, weight)
        reach = model.value_support.reach
        metrics["predicted_value"] = _mean(_by_position(fit.value)[0], batch.value_weight[0])
        metrics["target_value"] = _mean(_by_position(batch.value)[0], batch.value_weight[0])
        metrics["value_range"] = reach
        metrics["value_noise"] = model.value_noise
        metrics["value_saturation"] = _mean(
            _by_position(batch.value.abs()) >= 0.95 * reach, batch.value_weight
        )
        counted, (location, std) = (
            batch.policy_weight[0],
            model.predict_policy(fit.unroll.latent[0]),
        )
        if not self.factors.cover_all:
            metrics["policy_std"] = _mean(std, counted * model.continuous)
        if self.factors.count:
            log = self.factors.log_softmax(location)
            metrics["policy_entropy"] = -(log.exp() * log).sum(1).mean() / self.factors.count
        return {name: float(metric) for name, metric in (metrics | fit.losses).items()}


@torch.no_grad()
def value_errors(batch: Batch, fit: Fit, discount: float) -> tuple[Tensor, Tensor]:
    """[B] each: the error in a position's value, and in that of the action taken there."""
    reward, value, real_reward, real_value = (
        x.view(*x.shape[:2], -1) for x in (fit.reward, fit.value, batch.reward, batch.value)
    )
    predicted = reward[0] + discount * fit.unroll.continuation[0, :, None].sigmoid() * value[1]
    real = real_reward[0] + discount * batch.continues[0, :, None] * real_value[1]
    return (value[0] - real_value[0]).abs().mean(1), (predicted - real).abs().mean(1)


def _scalar_loss(
    support: Support, logits: Tensor, target: Tensor, weight: Tensor
) -> tuple[Tensor, Tensor]:
    """And the predictions, shaped like `target`. Seats share their position's weight."""
    if target.ndim == 3:
        weight = (weight / target.shape[2])[..., None].expand_as(target)
    loss, mean = support.loss(logits.reshape(target.numel(), -1), target.ravel(), weight.ravel())
    return loss, mean.view(target.shape)


def _by_position(values: Tensor) -> Tensor:
    return values.mean(2) if values.ndim == 3 else values


def _standardised(values: Tensor) -> Tensor:
    """SimSiam's batch norm, without which the projection could settle on a constant."""
    centred = values - values.mean(0)
    return centred * torch.rsqrt(centred.square().mean(0) + 1e-5)


def _total(loss: Tensor, weight: Tensor) -> Tensor:
    return torch.dot(loss.reshape(-1), weight.view(-1))


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1e-12)
