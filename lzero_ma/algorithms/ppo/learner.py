"""Trains IPPO and MAPPO on each round's own data."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lzero_ma.algorithms.base import Learner
from lzero_ma.algorithms.player import View
from lzero_ma.algorithms.ppo.policy import PpoInputs, PpoPolicy
from lzero_ma.errors import RunError
from lzero_ma.nn.optimiser import Optimiser
from lzero_ma.replay.segment import GameSegment
from lzero_ma.seeding import generator

_HUBER_DELTA, CLIP, GAE_LAMBDA, MINIBATCHES = 10.0, 0.2, 0.95, 4
_CHUNK_LENGTH = 10  # steps that an LSTM's gradient flows back through


class PpoLearner(Learner):
    overlaps = False
    policy: PpoPolicy

    def __init__(self, policy: PpoPolicy, seed: int) -> None:
        self.policy, self.config, self.seed = policy, policy.config, seed
        self.optimisers = [Optimiser([model], self.config, epsilon=1e-5) for model in policy.models]
        self._segment: GameSegment | None = None

    def absorb(self, segment: GameSegment, results: list[Any], env_step: int) -> dict[str, float]:
        self._segment = segment
        return {}

    def learn(self, env_step: int) -> dict[str, float]:
        segment, self._segment = self._segment, None
        if segment is None or not len(segment):
            return {}
        previous = segment.previous_rows()
        value = self._values(segment, previous)
        reward = segment.reward + self.shaping_weight * segment.shaping
        row, seat, last = segment.late_rewards()
        np.add.at(reward, (last[last >= 0], seat[last >= 0]), reward[row, seat][last >= 0])
        advantage, known = advantages(
            previous, reward, value, segment.terminated, self.policy.discount, GAE_LAMBDA
        )
        random, metrics = generator(self.seed, "learn", env_step), defaultdict(list)
        for group, model in enumerate(self.policy.models):
            # By seat, then by row: each environment's decisions of one seat stay in order.
            seat, row = np.nonzero((known & (model.group.member_index >= 0)).T)
            # Until the normalisers have seen data, what the networks read has no settled scale.
            if len(row) and model.features.observation.count.any():
                rate = self.optimisers[group].configure(self.config, env_step)
                found = self._train(group, segment, (row, seat), advantage, random) | {"lr": rate}
                if not np.isfinite(list(found.values())).all():
                    agents = ", ".join(
                        self.policy.spec.agents[seat] for seat in model.group.members
                    )
                    raise RunError(f"the loss of {agents} is not finite at env step {env_step:,}")
                for name, metric in found.items():
                    metrics[name].append(metric)
            model.features.update(segment.observation, segment.state, segment.seen)
            if model.team is not None:
                model.team.update(0, segment.observation.reshape(len(segment), -1))
        if metrics:
            self.updates += self.config.ppo.epochs * MINIBATCHES
        return {name: float(np.mean(values)) for name, values in metrics.items()}

    def _values(self, segment: GameSegment, previous: np.ndarray) -> np.ndarray:
        """[R, A] as noted while acting, and worked out now for the last row before a time limit."""
        value = segment.extras["value"].copy()
        row, seat = np.nonzero((previous >= 0) & ~segment.acted & ~segment.terminated)
        memory = segment.extras["memory_after"][previous[row, seat], seat]
        value[row, seat] = self.policy.value(self._view(segment, row, seat, memory))
        return value

    def _view(
        self, segment: GameSegment, row: np.ndarray, seat: np.ndarray, memory: np.ndarray
    ) -> View:
        own = (segment.observation[row, seat], segment.state[row], segment.legal[row, seat])
        everyone = segment.observation[row] if self.policy.central_critic else None
        return View(seat, *own, segment.first[row, seat], memory, np.zeros(len(row)), everyone)

    def _train(
        self,
        group: int,
        segment: GameSegment,
        at: tuple[np.ndarray, np.ndarray],
        advantage: np.ndarray,
        random: np.random.Generator,
    ) -> dict[str, float]:
        model, config, extras = self.policy.models[group], self.config.ppo, segment.extras
        inputs = self.policy.inputs(group, self._view(segment, *at, extras["memory_before"][at]))
        returns = advantage[at] + extras["value"][at]
        model.returns.update(0, returns[:, None])
        shift, scale = float(model.returns.shift), float(model.returns.scale)
        arrays = {
            "sample": extras["sample"][at][:, : model.slot.width],
            "log_prob": extras["log_prob"][at],
            "advantage": (advantage[at] - advantage[at].mean())
            / (advantage[at].std() + 1e-8 / scale),
            "value": (extras["value"][at] - shift) * scale,
            "returns": (returns - shift) * scale,
        }
        device = inputs.features.device
        old = {name: torch.from_numpy(array).float().to(device) for name, array in arrays.items()}
        stream = at[1] * (segment.env.max() + 1) + segment.env[at[0]]
        chunks, real = cut_chunks(stream, _CHUNK_LENGTH if config.lstm else 1)
        for _ in range(config.epochs):
            order = random.permutation(chunks.shape[1])
            for part in np.array_split(order, min(MINIBATCHES, len(order))):
                index = torch.from_numpy(chunks[:, part].ravel()).to(device)
                weight = torch.from_numpy(real[:, part] / real[:, part].sum()).float().to(device)
                batch = PpoInputs(*(tensor.index_select(0, index) for tensor in inputs))
                taken = {name: tensor.index_select(0, index) for name, tensor in old.items()}
                losses, metrics = self._losses(group, batch, taken, weight)
                metrics["grad_norm"] = self.optimisers[group].step(losses)
        explained = 1 - advantage[at].var() / max(returns.var(), 1e-30)
        return {name: metric.item() for name, metric in metrics.items()} | {
            "explained_variance": explained
        }

    def _losses(
        self, group: int, inputs: PpoInputs, old: dict[str, Tensor], weight: Tensor
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """`weight` [T, N] is each decision's share of the minibatch, and 0 on padding."""
        model = self.policy.models[group]
        memory, first = inputs.memory[: weight.shape[1]], inputs.first.view(weight.shape)
        outputs, remembered, _ = model.act(inputs.features, memory, first)
        log_prob, entropy = self.policy.log_prob(group, outputs, inputs, old["sample"])
        change = (log_prob - old["log_prob"]).clamp(max=20)
        ratio, advantage = change.exp(), old["advantage"]
        surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage)
        value = model.normalised_value(inputs.features, inputs.team, remembered)
        clipped = old["value"] + (value - old["value"]).clamp(-CLIP, CLIP)
        errors = [
            functional.huber_loss(guess, old["returns"], reduction="none", delta=_HUBER_DELTA)
            for guess in (value, clipped)
        ]
        each = {
            "policy_loss": -surrogate,
            "value_loss": torch.maximum(*errors),
            "policy_entropy": entropy,
        }
        each["approximate_kl"] = (ratio - 1 - change).detach()
        means = {name: torch.dot(metric, weight.flatten()) for name, metric in each.items()}
        bonus = self.config.policy_entropy_weight * means["policy_entropy"]
        return [means["policy_loss"] - bonus, means["value_loss"]], means

    def learned_state(self) -> dict[str, Any]:
        optimisers = [optimiser.state_dict() for optimiser in self.optimisers]
        return {"policy": self.policy.weights(), "optimisers": optimisers}

    def inherit(self, state: dict[str, Any]) -> None:
        self.policy.load_weights(state["policy"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict(saved)


def advantages(
    previous: np.ndarray,
    reward: np.ndarray,
    value: np.ndarray,
    terminated: np.ndarray,
    discount: float,
    decay: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Generalised advantage estimates [R, A], and which decisions have one.

    A seat's last decision in the segment has no outcome yet; it only lends its value.
    """
    advantage, known = np.zeros(value.shape), np.zeros(value.shape, bool)
    row, seat = np.nonzero(previous >= 0)
    known[previous[row, seat], seat] = True
    row, seat = np.nonzero((previous >= 0) & ~known)
    while len(row):
        earlier = previous[row, seat]
        ahead = ~terminated[row, seat] * (value[row, seat] + decay * advantage[row, seat])
        advantage[earlier, seat] = reward[row, seat] + discount * ahead - value[earlier, seat]
        linked = previous[earlier, seat] >= 0
        row, seat = earlier[linked], seat[linked]
    return advantage, known


def cut_chunks(stream: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices [length, C] of consecutive items of one sorted `stream` each, and which are real."""
    items = np.arange(len(stream))
    starts = items[(items - np.searchsorted(stream, stream)) % length == 0]
    index = starts + np.arange(length)[:, None]
    real = index < np.searchsorted(stream, stream[starts], side="right")
    return np.where(real, index, starts), real
