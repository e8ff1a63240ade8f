"""Trains the planner's models from replay."""

import copy
import logging
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.algorithms.base import EpisodeShares, Learner, Weights, load_weights, weights_of
from lzero_ma.algorithms.efficientzero.batch import Batch, make_batches
from lzero_ma.algorithms.efficientzero.config import PlannerConfig, sees_team
from lzero_ma.algorithms.efficientzero.exploration import Exploration
from lzero_ma.algorithms.efficientzero.gradients import Gradients
from lzero_ma.algorithms.efficientzero.loss import Loss, value_errors, with_own_targets
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.policy import SampledEfficientZeroPolicy
from lzero_ma.algorithms.efficientzero.reanalysis import Reanalysis, reanalysis_tasks
from lzero_ma.algorithms.efficientzero.reward_scale import RewardScale
from lzero_ma.algorithms.efficientzero.targets import Estimator, make_targets
from lzero_ma.algorithms.player import ActMode
from lzero_ma.config.schema import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import RunError
from lzero_ma.nn.features import Inputs
from lzero_ma.nn.optimiser import Optimiser
from lzero_ma.replay.buffer import Fields, Positions, ReplayBuffer
from lzero_ma.replay.segment import GameSegment
from lzero_ma.replay.views import AgentView, MoveView
from lzero_ma.seeding import generator, torch_seeded

log = logging.getLogger("lzero_ma")
_CHUNK_FLOATS = 2**20  # of features; targets are made for as many batches at once as this allows
WINDOW = 32  # decisions that a memory's gradient flows back through
POLICY_LR_SCALE = 0.2  # a continuous policy's share of the step, which keeps the value ahead of it
# Where episodes can end, targets take the lower of two values, as an error that the policy seeks
# out is then a fall. Elsewhere such an error only makes it try something new.
CAUTIOUS = True
RECENCY = 3  # the newest share s of the buffer gets s ** (1 / RECENCY) of the draws
AVERAGED_SHARE = 0.05  # of the run so far, which the result's weights are a running mean over
_PRIORITY_EXPONENT = 0.6
_NOISE_STEP = 0.2  # a round's share in the running mean of the model's error


def stored_fields(spec: EnvSpec, config: PlannerConfig) -> Fields:
    """The search's result, as probabilities or a mean and a variance; and the recurrent state."""
    memory = {"memory": (config.model.latent_state_dim,)} if config.model.memory else {}
    return {"target": (2 if spec.any_continuous else 1, spec.slot_width), **memory}


def _floats(policy: nn.Module) -> list[Tensor]:
    tensors = (*policy.parameters(), *policy.buffers())
    return [tensor.detach() for tensor in tensors if tensor.is_floating_point()]


class Draw(NamedTuple):
    """The starting positions of U batches, [U, B] each."""

    row: np.ndarray
    seat: np.ndarray
    weight: np.ndarray  # that each was drawn by


class PlannerLearner(Learner):
    """Draws a round's batches one round early, so that the workers can reanalyse them meanwhile.

    `policy` is a running average of the trained one. It collects, and it gives the targets. Its
    gait swings from one try to the next, so the result is a far longer average of it.
    """

    overlaps = True
    policy: SampledEfficientZeroPolicy

    def __init__(self, policy: SampledEfficientZeroPolicy, run: Config) -> None:
        self.policy, self.config, self.seed = policy, policy.config, run.seed
        sizes = self.config.replay_buffer_size, run.env.collector_env_num, policy.history
        fields = stored_fields(policy.spec, self.config)
        layout = fields, sees_team(policy.spec, self.config), policy.sees_every_move
        self.buffer = ReplayBuffer(policy.spec, policy.groups, *sizes, *layout)
        view = MoveView if policy.sees_every_move else AgentView
        self.views = [view(self.buffer, group) for group in policy.groups]
        self._moments = self.buffer.arrays["target"].shape[2]
        if self.config.model.custom_class and not all(model.native for model in policy.models):
            log.info("the model is your own, so the search calls torch for each wave")
        self._result, self.trained = copy.deepcopy(policy), copy.deepcopy(policy).train()
        device = policy.models[0].continuous.device
        with torch_seeded(generator(run.seed, "loss heads")):
            self.losses = [Loss(model, self.config).to(device) for model in policy.models]
        scale = 1.0 if policy.spec.any_discrete else POLICY_LR_SCALE
        self.optimisers = [
            Optimiser([model, loss], self.config, lr_scales={model.policy: scale})
            for model, loss in zip(self.trained.models, self.losses, strict=True)
        ]
        self._gradients = list(map(Gradients, self.trained.models, self.losses))
        self._round_steps = run.round_steps
        self.scale = RewardScale(run.env.collector_env_num, policy.spec.agent_count)
        self._ready: dict[int, Draw] = {}  # by group
        self._drawn: dict[int, Draw] = {}
        self._asked: Positions | None = None
        self._exploration = Exploration(self.views)

    def start_from(self, weights: Weights) -> None:
        super().start_from(weights)
        self.trained.load_weights(weights)
        self._result.load_weights(weights)

    def result(self) -> Weights:
        return self._result.weights()

    def exploration(self, env_step: int) -> ActMode:
        return ActMode(explore=True, at_random=env_step < self.config.random_env_steps)

    def episode_shares(self, env_step: int) -> EpisodeShares:
        return self._exploration.shares(self.config, env_step)

    def tasks(self, env_step: int) -> list[Reanalysis]:
        config, buffer = self.config, self.buffer
        self._drawn, self._asked = {}, None
        ratio, random = config.replay_ratio, generator(self.seed, "replay", env_step)
        updates = int((env_step + self._round_steps) * ratio) - int(env_step * ratio)
        if env_step < config.train_start_after_envsteps or updates == 0:
            return []
        asked = []
        for number, view in enumerate(self.views):
            if not buffer.can_sample(number):
                continue
            age = random.random((updates, config.batch_size)) ** RECENCY
            start, weight = buffer.sample(number, 1 - age)
            self._drawn[number] = Draw(*start, weight)
            count = config.reanalysed_count
            chosen = Positions(start.row[:, :count].ravel(), start.seat[:, :count].ravel())
            asked.append(np.stack(view.learning_mates(chosen)))
        if not asked or not (found := np.concatenate(asked, 1)).size:
            return []
        seats = buffer.spec.agent_count
        self._asked = Positions(*np.divmod(np.unique(found[0] * seats + found[1]), seats))
        return reanalysis_tasks(buffer, self._asked, random)

    def for_storage(self, segment: GameSegment) -> tuple[GameSegment, np.ndarray]:
        """The segment, and its policy targets."""
        return segment, segment.extras["target"][:, :, : self._moments]

    def absorb(self, segment: GameSegment, results: list[Any], env_step: int) -> dict[str, float]:
        if self._asked is not None and results:
            self.buffer.write("target", self._asked, np.concatenate(results)[:, : self._moments])
        self._ready, self._drawn, self._asked = self._drawn, {}, None
        config, (segment, target) = self.config, self.for_storage(segment)
        self._exploration.longest = int(segment.step.max(initial=self._exploration.longest))
        late = self.buffer.add(segment, **segment.extras | {"target": target})
        for model in self.trained.models:  # one that starts from a trained policy keeps its horizon
            model.discount.clamp_(config.discount_at(env_step), config.discount_at(10**12))
        self.scale.update(segment, self.shaping_weight, self.trained.discount, late)
        self.trained.observe(segment.observation, segment.state, segment.seen)
        summed = min(config.lstm_horizon_len, config.num_unroll_steps)
        for model, averaged in zip(self.trained.models, self.policy.models, strict=True):
            reward, value = self.scale.reach(model.group.members)
            model.reward_support.widen(reward * (summed if config.model.value_prefix else 1))
            model.value_support.widen(value)
            for copied, buffer in zip(averaged.buffers(), model.buffers(), strict=True):
                copied.copy_(buffer)
        step = self._round_steps / max(self._round_steps, AVERAGED_SHARE * env_step)
        for kept, new in zip(*map(_floats, (self._result, self.policy)), strict=True):
            kept.lerp_(new, step)
        gains = segment.extras["gain"][segment.seen & segment.acted]
        return {"search_gain": float(gains.mean())} if len(gains) else {}

    def learn(self, env_step: int) -> dict[str, float]:
        random = generator(self.seed, "learn", env_step)
        metrics = defaultdict(list)
        with torch_seeded(random):
            for group, draw in self._ready.items():
                for name, metric in self._train(group, draw, env_step, random).items():
                    metrics[name].append(metric)
        self.updates += max((len(draw.row) for draw in self._ready.values()), default=0)
        self._ready = {}
        return {name: float(np.mean(values)) for name, values in metrics.items()}

    def _train(
        self, group: int, draw: Draw, env_step: int, random: np.random.Generator
    ) -> dict[str, float]:
        config, model, loss = self.config, self.trained.models[group], self.losses[group]
        loss.config = config
        rate = self.optimisers[group].configure(config, env_step)
        averaged: list[Tensor] = list(self.policy.models[group].parameters())
        trained: list[Tensor] = list(model.parameters())
        floats = config.batch_size * (config.num_unroll_steps + 1)
        floats *= model.features.size + model.group.width + model.latent_size
        floats += config.batch_size * config.model.memory * WINDOW * model.features.observed
        chunk, errors = max(1, _CHUNK_FLOATS // floats), []
        for first in range(0, len(draw.row), chunk):
            part = Draw(*(array[first : first + chunk] for array in draw))
            norms = []
            batches, past = self._batches(group, part, random)
            for batch, rows, seat in zip(batches, past, part.seat, strict=True):
                batch = with_own_targets(model, batch)
                fit = self._gradients[group](batch)
                norms.append(self.optimisers[group].apply_gradients())
                with torch.no_grad():
                    torch._foreach_lerp_(averaged, trained, config.target_update_theta)
                    if fit.memory:  # so that what targets and reanalysis start from stays fresh
                        states = torch.stack(fit.memory).cpu().numpy()
                        self.buffer.write(
                            "memory", Positions(*np.broadcast_arrays(rows, seat)), states
                        )
                if config.use_priority:
                    of_position, of_action = value_errors(batch, fit, model.step_discount)
                    errors.append((of_position + of_action) / model.value_support.reach)
            if not torch.stack(norms).isfinite().all():
                agents = ", ".join(self.policy.spec.agents[seat] for seat in model.group.members)
                raise RunError(
                    f"the loss of {agents} is not finite at env step {env_step:,}; "
                    "a lower policy.learning_rate may help"
                )
        missed = value_errors(batch, fit, model.step_discount)[1]
        model.value_noise.lerp_(
            missed @ batch.step_weight[0] / batch.step_weight[0].sum(), _NOISE_STEP
        )
        if errors:
            weights = (torch.stack(errors).cpu().numpy() + 1e-6) ** _PRIORITY_EXPONENT
            self.buffer.set_weights(group, Positions(draw.row, draw.seat), weights)
        return loss.diagnose(model, batch, fit) | {"grad_norm": float(norms[-1]), "lr": rate}

    def _batches(
        self, group: int, draw: Draw, random: np.random.Generator
    ) -> tuple[list[Batch], np.ndarray]:
        """And the rows [U, T, B] of each one's past."""
        config, policy, buffer, model = (
            self.config,
            self.policy,
            self.buffer,
            self.trained.models[group],
        )

        def estimate(latent: np.ndarray, at: Positions) -> np.ndarray:
            seeds = random.integers(2**63, size=len(latent), dtype=np.uint64)
            roots = policy.roots(group, at.seat, buffer.legal(at), seeds)
            return policy.estimate(group, latent, roots, CAUTIOUS and buffer.holds_ending)

        estimator = Estimator(partial(policy.latent, group), estimate, model.step_discount)
        start = Positions(draw.row, draw.seat).flat()
        targets = make_targets(
            self.views[group], start, estimator, config, self.shaping_weight, random
        )
        importance = 1 / draw.weight
        importance /= importance.mean(1, keepdims=True)
        features = model.features(buffer.inputs(start))
        if hidden := model.features.privileged_size:  # half must do with what acting alone has
            features[1::2, -hidden:] = 0
        rows = buffer.past(start, WINDOW * config.model.memory)
        window = (
            self._window(model, rows, start.seat) if config.model.memory else (features.T[:0],) * 3
        )
        batches = make_batches(features, window, targets, importance, model.group, config)
        return batches, rows[1:].reshape(-1, *draw.row.shape).swapaxes(0, 1)

    def _window(
        self, model: SampledEfficientZeroModel, rows: np.ndarray, seat: np.ndarray
    ) -> tuple[Tensor, ...]:
        """The last three fields of a batch, from the rows [T + 1, N] that end at its positions."""
        path, first = Positions(*np.broadcast_arrays(rows, seat)), rows[1:] == rows[:-1]
        seen = self.buffer.read("observation", path.at(slice(1, None)).flat())
        observation = model.features.normalised(Inputs(seen[:, None], seen, path.seat[1:].ravel()))
        action = self.buffer.own_action(path.at(slice(-1)).flat()) * ~first.reshape(-1, 1)
        arrays = action, first, self.buffer.read("memory", path.at(slice(1)))
        before, *rest = (torch.from_numpy(array).to(observation.device) for array in arrays)
        return torch.cat([observation[:, 0], before], 1).view(*first.shape, -1), *rest

    def learned_state(self) -> dict[str, Any]:
        return {
            "policy": self.result(),
            "collecting": self.policy.weights(),
            "trained": self.trained.weights(),
            "losses": weights_of(nn.ModuleList(self.losses)),
            "optimisers": [optimiser.state_dict() for optimiser in self.optimisers],
        }

    def inherit(self, state: dict[str, Any]) -> None:
        self._result.load_weights(state["policy"])
        self.policy.load_weights(state["collecting"])
        self.trained.load_weights(state["trained"])
        if state["losses"]:  # format 1 had no decoder
            load_weights(nn.ModuleList(self.losses), state["losses"])
        for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=False):
            optimiser.load_state_dict(saved)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "exploration": [self._exploration.sparse, self._exploration.longest],
            "scale": self.scale.state_dict(),
            "ready": {str(group): list(draw) for group, draw in self._ready.items()},
            "buffer": self.buffer.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._exploration.sparse, self._exploration.longest = state["exploration"]
        self.scale.load_state_dict(state["scale"])
        self._ready = {int(group): Draw(*draw) for group, draw in state["ready"].items()}
        self.buffer.load_state_dict(state["buffer"])
