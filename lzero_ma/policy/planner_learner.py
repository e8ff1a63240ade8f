"""Trains the planner's models from replay."""

import copy
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.buffer.game_buffer import GameBuffer, Positions
from lzero_ma.buffer.segment import GameSegment
from lzero_ma.buffer.targets import Estimator, make_targets
from lzero_ma.config.schema import Config
from lzero_ma.errors import RunError
from lzero_ma.policy.base import Weights, load_weights, weights_of
from lzero_ma.policy.gradients import Gradients
from lzero_ma.policy.learner import Learner, Request
from lzero_ma.policy.losses import Batch, Loss, make_batches, value_errors
from lzero_ma.policy.optimiser import Optimiser
from lzero_ma.policy.reward_scale import RewardScale
from lzero_ma.policy.sampled_efficientzero import SampledEfficientZeroPolicy
from lzero_ma.search import settings
from lzero_ma.seeding import generator, torch_seeded

_CHUNK_FLOATS = 2**20  # of features; targets are made for as many batches at once as this allows
_NOISE_STEP = 0.2  # a round's share in the running mean of the model's error


class Draw(NamedTuple):
    """The starting positions of U batches, [U, B] each."""

    row: np.ndarray
    seat: np.ndarray
    weight: np.ndarray  # that each was drawn by


class PlannerLearner(Learner):
    """Draws a round's batches one round early, so that the workers can reanalyse them meanwhile.

    `policy` is a running average of the trained one. It acts, and it gives the targets.
    """

    overlaps = True
    policy: SampledEfficientZeroPolicy

    def __init__(self, policy: SampledEfficientZeroPolicy, buffer: GameBuffer, run: Config) -> None:
        self.policy, self.buffer, self.config, self.seed = policy, buffer, policy.config, run.seed
        self.trained = copy.deepcopy(policy).train()
        device = policy.models[0].continuous.device
        with torch_seeded(generator(run.seed, "loss heads")):
            self.losses = [Loss(kind, self.config).to(device) for kind in policy.kinds]
        self.optimisers = [
            Optimiser([model, loss], self.config, policy_network=model.policy)
            for model, loss in zip(self.trained.models, self.losses, strict=True)
        ]
        self._gradients = list(map(Gradients, self.trained.models, self.losses))
        self._round_steps = run.round_steps
        self.scale = RewardScale(run.env.collector_env_num, policy.spec.agent_count)
        self._ready: dict[int, Draw] = {}  # by kind
        self._drawn: dict[int, Draw] = {}
        self._asked: Positions | None = None

    def start_from(self, weights: Weights) -> None:
        super().start_from(weights)
        self.trained.load_weights(weights)
        for model in (*self.policy.models, *self.trained.models):
            model.grow_older(0)  # this run's discount, not the other's

    @property
    def opening_left(self) -> float:
        length, age = self.config.opening_env_steps or 0, int(self.policy.models[0].env_steps)
        return 1 - age / length if age < length else 0.0

    def request(self, env_step: int) -> Request | None:
        config, buffer = self.config, self.buffer
        self._drawn, self._asked = {}, None
        ratio, random = config.replay_ratio, generator(self.seed, "replay", env_step)
        updates = int((env_step + self._round_steps) * ratio) - int(env_step * ratio)
        if env_step < config.train_start_after_envsteps or updates == 0:
            return None
        asked = []
        for number, kind in enumerate(buffer.kinds):
            if not buffer.can_sample(number):
                continue
            start, weight = buffer.sample(number, random.random((updates, config.batch_size)))
            self._drawn[number] = Draw(*start, weight)
            count = config.reanalysed_count
            chosen = Positions(start.row[:, :count].ravel(), start.seat[:, :count].ravel())
            asked.append(np.stack(buffer.to_reanalyse(kind, chosen)))
        if not asked or not (found := np.concatenate(asked, 1)).size:
            return None
        seats = buffer.spec.agent_count
        self._asked = Positions(*np.divmod(np.unique(found[0] * seats + found[1]), seats))
        seeds = random.integers(2**63, size=len(self._asked.row), dtype=np.uint64)
        return Request(buffer.inputs(self._asked), buffer.legal(self._asked), seeds)

    def absorb(self, segment: GameSegment, answer: np.ndarray | None, env_step: int) -> None:
        if self._asked is not None and answer is not None:
            self.buffer.write_targets(self._asked, answer)
        self._ready, self._drawn, self._asked = self._drawn, {}, None
        self.buffer.add(segment, env_step)
        config = self.config
        self.scale.update(segment, self.shaping_weight, self.policy.discount)
        self.trained.observe(segment.observation, segment.state, segment.seen)
        summed = min(config.lstm_horizon_len, config.num_unroll_steps)
        for model, averaged in zip(self.trained.models, self.policy.models, strict=True):
            model.grow_older(self._round_steps)
            reward, value = self.scale.reach(model.kind.members)
            model.reward_support.widen(reward * (summed if config.model.value_prefix else 1))
            model.value_support.widen(value)
            for copied, buffer in zip(averaged.buffers(), model.buffers(), strict=True):
                copied.copy_(buffer)

    def learn(self, env_step: int) -> dict[str, float]:
        random = generator(self.seed, "learn", env_step)
        figures = defaultdict(list)
        with torch_seeded(random):
            for kind, draw in self._ready.items():
                for name, figure in self._train(kind, draw, env_step, random).items():
                    figures[name].append(figure)
        self.updates += max((len(draw.row) for draw in self._ready.values()), default=0)
        self._ready = {}
        return {name: float(np.mean(values)) for name, values in figures.items()}

    def _train(
        self, kind: int, draw: Draw, env_step: int, random: np.random.Generator
    ) -> dict[str, float]:
        config, model, loss = self.config, self.trained.models[kind], self.losses[kind]
        loss.config = config
        rate = self.optimisers[kind].configure(config, env_step)
        averaged: list[Tensor] = list(self.policy.models[kind].parameters())
        trained: list[Tensor] = list(model.parameters())
        floats = config.batch_size * (config.num_unroll_steps + 1)
        floats *= model.features.size + model.kind.width + model.latent_size
        chunk, errors = max(1, _CHUNK_FLOATS // floats), []
        for first in range(0, len(draw.row), chunk):
            part = Draw(*(array[first : first + chunk] for array in draw))
            norms = []
            for batch in self._batches(kind, part, env_step, random):
                fit = self._gradients[kind](batch)
                norms.append(self.optimisers[kind].apply_gradients())
                with torch.no_grad():
                    torch._foreach_lerp_(averaged, trained, config.target_update_theta)
                if config.use_priority:
                    of_position, of_action = value_errors(batch, fit, model.discount)
                    errors.append((of_position + of_action) / model.value_support.reach)
            if not torch.stack(norms).isfinite().all():
                agents = ", ".join(self.policy.spec.agents[seat] for seat in model.kind.members)
                raise RunError(
                    f"the loss of {agents} is not finite at env step {env_step:,}; "
                    "a lower policy.learning_rate may help"
                )
        model.value_noise.lerp_(value_errors(batch, fit, model.discount)[1].mean(), _NOISE_STEP)
        if errors:
            weights = (torch.stack(errors).cpu().numpy() + 1e-6) ** config.priority_prob_alpha
            self.buffer.set_weights(kind, Positions(draw.row, draw.seat), weights)
        return loss.diagnose(model, batch, fit) | {"grad_norm": float(norms[-1]), "lr": rate}

    def _batches(
        self, kind: int, draw: Draw, env_step: int, random: np.random.Generator
    ) -> list[Batch]:
        config, policy, layout = self.config, self.policy, self.policy.kinds[kind]

        def rollout(latent: np.ndarray, seat: np.ndarray, legal: np.ndarray) -> np.ndarray:
            seeds = random.integers(2**63, size=len(seat), dtype=np.uint64)
            return policy.search_from(
                kind, latent, seat, legal, seeds, settings.rollout(config)
            ).value

        estimator = Estimator(
            partial(policy.latent, kind),
            partial(policy.predict_value, kind),
            rollout,
            policy.discount,
            self.opening_left > 0,
        )
        start = Positions(draw.row.ravel(), draw.seat.ravel())
        targets = make_targets(
            self.buffer, layout, start, estimator, config, env_step, self.shaping_weight, random
        )
        importance = (draw.weight.min(1, keepdims=True) / draw.weight) ** config.priority_prob_beta
        importance /= importance.mean(1, keepdims=True)
        features = self.trained.models[kind].features(self.buffer.inputs(start))
        return make_batches(features, targets, importance, layout, config)

    def brain(self) -> dict[str, Any]:
        return {
            "policy": self.policy.weights(),
            "trained": self.trained.weights(),
            "losses": weights_of(nn.ModuleList(self.losses)),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }

    def inherit(self, brain: dict[str, Any]) -> None:
        self.policy.load_weights(brain["policy"])
        self.trained.load_weights(brain["trained"])
        load_weights(nn.ModuleList(self.losses), brain["losses"])
        for optimiser, saved in zip(self.optimisers, brain["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "scale": self.scale.state_dict(),
            "ready": {str(kind): list(draw) for kind, draw in self._ready.items()},
            "buffer": self.buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.scale.load_state_dict(state["scale"])
        self._ready = {int(kind): Draw(*draw) for kind, draw in state["ready"].items()}
        self.buffer.load_state_dict(state["buffer"])
