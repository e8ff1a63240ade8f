"""The planner's acting policy: a search from the agent's own latent state."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from lzero_ma.algorithms.base import ActionScore, Policy, TreeNode
from lzero_ma.algorithms.efficientzero import search_settings as settings
from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.algorithms.player import ActMode, Decision, View
from lzero_ma.ctree import RAW_ACTION_LIMIT
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.factors import IMPOSSIBLE, Factors
from lzero_ma.nn.features import Inputs
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.search.tree_search import Roots, SearchResult, SearchSettings, TreeSearch
from lzero_ma.seeding import mix

ModelClass = type[SampledEfficientZeroModel]
_TOSS = 2**32  # names a random stream beside those that the action itself is drawn from


class SampledEfficientZeroPolicy(Policy):
    config: PlannerConfig

    def __init__(
        self, spec: EnvSpec, config: PlannerConfig, model_class: ModelClass | None = None
    ) -> None:
        super().__init__(spec, config)
        self.memory_size = (self.history - 1) * spec.observation_size
        self.groups = self._group_seats()
        model_class = self._complete(model_class or SampledEfficientZeroModel)
        self.models = [model_class(spec, group, config) for group in self.groups]
        self.networks = nn.ModuleList(self.models)
        self._searches: dict[tuple[int, str], TreeSearch] = {}

    def _group_seats(self) -> Sequence[AgentGroup]:
        return [AgentGroup(self.spec, {0: [0]})]

    def _complete(self, model_class: ModelClass) -> ModelClass:
        return model_class

    @property
    def discount(self) -> float:
        return float(self.models[0].discount)

    def extra_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"target": (2, self.spec.slot_width), "value": (), "gain": ()}

    def act(self, view: View, mode: ActMode) -> Decision:
        inputs, memory = view.with_history(self.history)
        config, extras = self.config, {}
        temperature = config.temperature if mode.explore else self.temperature(mode)
        plans = not config.collect_with_pure_policy if mode.search is None else mode.search
        if plans or mode.explore:
            plan = (
                settings.exploring(config)
                if mode.explore
                else settings.playing(config, temperature)
            )
            result = self.search(inputs, view.legal, view.seed, plan)
            extras = {"target": result.target, "value": result.value, "gain": result.gain}
        if not plans:
            bare = settings.bare_policy(sampled=temperature > 0)
            result = self.search(inputs, view.legal, view.seed, bare)
        action = result.action
        if mode.explore and (tossed := self._at_random(view.seed)).any():
            action[tossed] = self.spec.random_actions(view.seat, view.legal, view.seed)[tossed]
        return Decision(action, memory, extras)

    def plan(self, view: View) -> list[TreeNode]:
        plan = settings.playing(self.config, self.temperature(ActMode()))
        result = self.search(view.with_history(self.history)[0], view.legal, view.seed, plan)
        ((group, _),) = self.rows_by_group(view.seat)
        rows = self._search_for(group, plan).describe()
        rows[0, 3] = result.value[0]
        actions = self.spec.actions[view.seat[0]].decode(rows[:, 6:])
        return [
            TreeNode(int(parent), int(visits), q, prior, bool(chosen), action)
            for (parent, visits, _, q, prior, chosen), action in zip(
                rows[:, :6].tolist(), actions, strict=True
            )
        ]

    def bare_outputs(self, group: int, inputs: Inputs, memory: Tensor) -> tuple[Tensor, Tensor]:
        model, layout = self.models[group], self.groups[group]
        slot = self.spec.slots[layout.members[0]]
        location, _ = model.predict_policy(model.represent(model.features(inputs)))
        own = torch.as_tensor(layout.offsets[layout.own_slot, None] + np.arange(slot.width))
        location = location.gather(1, own.clamp(max=layout.width - 1)[inputs.seat])
        if not slot.factors:
            location = (location.tanh() / math.tanh(RAW_ACTION_LIMIT)).clamp(-1, 1)
        return location, memory

    def _at_random(self, seed: np.ndarray) -> np.ndarray:
        """[N] which of these decisions collection leaves to chance."""
        if self.models[0].env_steps < self.config.random_env_steps:
            return np.ones(len(seed), bool)
        return mix(seed, _TOSS) / 2.0**64 < self.config.random_action_share

    def value(self, view: View) -> np.ndarray:
        inputs, _ = view.with_history(self.history)
        values = np.zeros(len(view.seat), np.float32)
        for group, rows in self.rows_by_group(view.seat):
            values[rows] = self.predict_value(group, self.latent(group, inputs[rows]))
        return values

    def score_actions(self, group: int, view: View, action: np.ndarray) -> ActionScore:
        inputs, memory = view.with_history(self.history)
        model, layout = self.models[group], self.groups[group]
        slot = self.spec.slots[layout.members[0]]
        predicted = model.predict_policy(model.represent(model.features(inputs)))
        own = layout.offsets[layout.own_slot[view.seat], None] + np.arange(slot.width)
        location, std = (part.cpu().gather(1, torch.from_numpy(own)) for part in predicted)
        allowed = torch.from_numpy(view.legal[:, : slot.width])
        taken = torch.from_numpy(action[:, : slot.dimensions])
        if slot.factors:
            log = Factors([slot]).log_softmax(location.masked_fill(~allowed, IMPOSSIBLE))
            loss = -log.gather(1, taken.long() + torch.from_numpy(slot.offsets)).sum(1)
        else:
            limit = math.tanh(RAW_ACTION_LIMIT)
            normal = torch.distributions.Normal(location, std)
            slope = (1 - (taken * limit).square()) / limit  # of the squash
            loss = ((slope.log() - normal.log_prob(torch.atanh(taken * limit))) * allowed).sum(1)
        mode = self.search(inputs, view.legal, view.seed, settings.bare_policy(sampled=False))
        return ActionScore(loss, mode.action[:, : slot.dimensions], memory)

    def search(
        self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray, plan: SearchSettings
    ) -> SearchResult:
        return self.search_from(0, self.latent(0, inputs), inputs.seat, legal, seed, plan)

    @torch.no_grad()
    def latent(self, group: int, inputs: Inputs) -> np.ndarray:
        model = self.models[group]
        return model.represent(model.features(inputs)).cpu().numpy()

    @torch.no_grad()
    def predict_value(self, group: int, latent: np.ndarray) -> np.ndarray:
        model = self.models[group]
        logits = model.value(torch.from_numpy(latent).to(model.continuous.device))
        return model.value_support.mean(logits).cpu().numpy()

    @torch.no_grad()
    def search_from(
        self,
        group: int,
        latent: np.ndarray,  # [N, L]
        seat: np.ndarray,  # [N]
        legal: np.ndarray,  # [N, W]
        seed: np.ndarray,  # [N]
        plan: SearchSettings,
    ) -> SearchResult:
        model, layout = self.models[group], self.groups[group]
        search = self._search_for(group, plan)
        # The tree reads `legal` in the root's own slot alone, so every slot can get the same mask.
        roots = Roots(
            layout.own_slot[seat], layout.present[seat], legal[:, layout.entry_place], seed
        )
        if (network := model.compiled()) is not None:
            return search.run_compiled(network, latent, roots)
        root = model.initial_inference(torch.from_numpy(latent).to(model.continuous.device))
        return search.run(root, model.recurrent_inference, roots)

    def _search_for(self, group: int, plan: SearchSettings) -> TreeSearch:
        layout, key = self.groups[group], (group, repr(plan))
        # Continuous candidates lie close together, so most of their error is common to all.
        if plan.rule == "halving" and self.spec.slots[layout.members[0]].factors:
            noise = self.config.value_noise_weight * float(self.models[group].value_noise)
            plan = plan._replace(values={**plan.values, "min_value_range": noise})
        if key not in self._searches or self._searches[key].settings != plan:
            self._searches[key] = TreeSearch(layout.slots, plan, self.threads)
        return self._searches[key]
