"""The planner's acting policy: a search from the agent's own latent state."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from lzero_ma.config.policy import PolicyConfig
from lzero_ma.ctree import RAW_ACTION_LIMIT, Settings
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.model.features import Inputs
from lzero_ma.model.kinds import Kind
from lzero_ma.model.sampled_efficientzero import SampledEfficientZeroModel
from lzero_ma.policy.base import Judgement, Policy
from lzero_ma.policy.factors import IMPOSSIBLE, Factors
from lzero_ma.policy.player import Decision, Manner, View
from lzero_ma.policy.random_player import RandomPlayer
from lzero_ma.search import settings
from lzero_ma.search.tree_search import Roots, SearchResult, TreeSearch
from lzero_ma.seeding import mix

ModelClass = type[SampledEfficientZeroModel]
_TOSS = 2**32  # names a random stream beside those that the action itself is drawn from


class SampledEfficientZeroPolicy(Policy):
    def __init__(
        self, spec: EnvSpec, config: PolicyConfig, model_class: ModelClass | None = None
    ) -> None:
        super().__init__(spec, config)
        self.memory_size = (self.history - 1) * spec.observation_size
        self.kinds = self._group_seats()
        model_class = self._complete(model_class or SampledEfficientZeroModel)
        self.models = [model_class(spec, kind, config) for kind in self.kinds]
        self.networks = nn.ModuleList(self.models)
        self._searches: dict[tuple[int, Settings], TreeSearch] = {}

    def _group_seats(self) -> Sequence[Kind]:
        return [Kind(self.spec, {0: [0]})]

    def _complete(self, model_class: ModelClass) -> ModelClass:
        return model_class

    @property
    def discount(self) -> float:
        return float(self.models[0].discount)

    def note_shapes(self) -> dict[str, tuple[int, ...]]:
        return {"target": (2, self.spec.slot_width), "value": (), "gain": ()}

    def act(self, view: View, manner: Manner) -> Decision:
        inputs, memory = view.with_history(self.history)
        config, notes = self.config, {}
        temperature = config.temperature if manner.explore else self.temperature(manner)
        plans = not config.collect_with_pure_policy if manner.search is None else manner.search
        if plans or manner.explore:
            plan = (
                settings.exploring(config)
                if manner.explore
                else settings.playing(config, temperature)
            )
            result = self.search(inputs, view.legal, view.seed, plan)
            notes = {"target": result.target, "value": result.value, "gain": result.gain}
        if not plans:
            bare = settings.bare_policy(sampled=temperature > 0)
            result = self.search(inputs, view.legal, view.seed, bare)
        action = result.action
        if manner.explore and (tossed := self._at_random(view.seed)).any():
            action[tossed] = RandomPlayer(self.spec).act(view[tossed], manner).action
        return Decision(action, memory, notes)

    def _at_random(self, seed: np.ndarray) -> np.ndarray:
        """[N] which of these decisions collection leaves to chance."""
        if self.models[0].env_steps < (self.config.random_env_steps or 0):
            return np.ones(len(seed), bool)
        return mix(seed, _TOSS) / 2.0**64 < (self.config.random_action_share or 0)

    def value(self, view: View) -> np.ndarray:
        inputs, _ = view.with_history(self.history)
        values = np.zeros(len(view.seat), np.float32)
        for kind, rows in self.rows_by_kind(view.seat):
            values[rows] = self.predict_value(kind, self.latent(kind, inputs[rows]))
        return values

    def judge(self, kind: int, view: View, action: np.ndarray) -> Judgement:
        inputs, memory = view.with_history(self.history)
        model, layout = self.models[kind], self.kinds[kind]
        slot = self.spec.slots[layout.members[0]]
        predicted = model.predict_policy(model.represent(model.features(inputs)))
        own = layout.offsets[layout.own_slot[view.seat], None] + np.arange(slot.width)
        location, deviation = (part.cpu().gather(1, torch.from_numpy(own)) for part in predicted)
        allowed = torch.from_numpy(view.legal[:, : slot.width])
        taken = torch.from_numpy(action[:, : slot.dimensions])
        if slot.factors:
            log = Factors([slot]).log_softmax(location.masked_fill(~allowed, IMPOSSIBLE))
            loss = -log.gather(1, taken.long() + torch.from_numpy(slot.offsets)).sum(1)
        else:
            limit = math.tanh(RAW_ACTION_LIMIT)
            normal = torch.distributions.Normal(location, deviation)
            slope = (1 - (taken * limit).square()) / limit  # of the squash
            loss = ((slope.log() - normal.log_prob(torch.atanh(taken * limit))) * allowed).sum(1)
        mode = self.search(inputs, view.legal, view.seed, settings.bare_policy(sampled=False))
        return Judgement(loss, mode.action[:, : slot.dimensions], memory)

    def reanalyse(self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray) -> np.ndarray:
        """New policy targets, [N, 2, W]."""
        plan = settings.reanalysing(self.config)
        return self.search(inputs, legal, seed, plan).target

    def search(
        self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray, plan: Settings
    ) -> SearchResult:
        return self.search_from(0, self.latent(0, inputs), inputs.seat, legal, seed, plan)

    @torch.no_grad()
    def latent(self, kind: int, inputs: Inputs) -> np.ndarray:
        model = self.models[kind]
        return model.represent(model.features(inputs)).cpu().numpy()

    @torch.no_grad()
    def predict_value(self, kind: int, latent: np.ndarray) -> np.ndarray:
        model = self.models[kind]
        logits = model.value(torch.from_numpy(latent).to(model.continuous.device))
        return model.value_support.mean(logits).cpu().numpy()

    @torch.no_grad()
    def search_from(
        self,
        kind: int,
        latent: np.ndarray,  # [N, L]
        seat: np.ndarray,  # [N]
        legal: np.ndarray,  # [N, W]
        seed: np.ndarray,  # [N]
        plan: Settings,
    ) -> SearchResult:
        model, layout = self.models[kind], self.kinds[kind]
        search = self._search_for(kind, plan)
        # The tree reads `legal` in the root's own slot alone, so every slot can get the same mask.
        roots = Roots(
            layout.own_slot[seat], layout.present[seat], legal[:, layout.entry_place], seed
        )
        if (network := model.compiled()) is not None:
            return search.run_compiled(network, latent, roots)
        root = model.initial_inference(torch.from_numpy(latent).to(model.continuous.device))
        return search.run(root, model.recurrent_inference, roots)

    def _search_for(self, kind: int, plan: Settings) -> TreeSearch:
        layout, wanted = self.kinds[kind], plan
        # Continuous candidates lie close together, so most of their error is common to all.
        if plan.halving and self.spec.slots[layout.members[0]].factors:
            noise = self.config.value_noise_weight * float(self.models[kind].value_noise)
            wanted = replace(plan, min_value_range=noise)
        search = self._searches.get((kind, plan))
        if search is None or search.settings != wanted:
            search = self._searches[kind, plan] = TreeSearch(layout.slots, wanted, self.threads)
        return search
