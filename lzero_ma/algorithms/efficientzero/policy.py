"""The planner's acting policy: a search from the agent's own latent state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lzero_ma.algorithms.base import ActionScore, Policy, TreeNode
from lzero_ma.algorithms.efficientzero import search_settings as settings
from lzero_ma.algorithms.efficientzero.config import PlannerConfig
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.algorithms.player import ActMode, Decision, View
from lzero_ma.ctree import RAW_ACTION_LIMIT
from lzero_ma.envs.actions import Slot
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.factors import IMPOSSIBLE, Factors, likeliest
from lzero_ma.nn.features import Inputs
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.search.tree_search import Roots, SearchResult, SearchSettings, TreeSearch
from lzero_ma.seeding import mix

RANDOM_ACTIONS = 0.05  # of discrete decisions, so that the model goes on learning what each does
NOISE, MIXING = 1.0, 10.0  # the least spread of discrete candidates' values, in the model's errors
_TOSS = 2**32  # names a random stream beside those that actions are drawn from
ModelClass = type[SampledEfficientZeroModel]


class SampledEfficientZeroPolicy(Policy):
    """Its memory is the earlier observations, and then what `Inputs.memory` holds."""

    config: PlannerConfig

    def __init__(
        self, spec: EnvSpec, config: PlannerConfig, model_class: ModelClass | None = None
    ) -> None:
        super().__init__(spec, config)
        self._recurrent_size = config.model.memory * (
            config.model.latent_state_dim + spec.slot_width + 1
        )
        self.memory_size = (self.history - 1) * spec.observation_size + self._recurrent_size
        self.sees_every_move = config.planning == "alternating"
        self.groups = self._group_seats()
        model_class = self._complete(model_class or SampledEfficientZeroModel)
        self.models = [model_class(spec, group, config) for group in self.groups]
        self.networks = nn.ModuleList(self.models)
        self._searches: dict[tuple[int, str], TreeSearch] = {}
        self._last_search: TreeSearch | None = None

    def _group_seats(self) -> Sequence[AgentGroup]:
        return [AgentGroup(self.spec, {0: [0]})]

    def _complete(self, model_class: ModelClass) -> ModelClass:
        return model_class

    @property
    def discount(self) -> float:
        return float(self.models[0].discount)

    def extra_shapes(self) -> dict[str, tuple[int, ...]]:
        memory = {"memory": (self.models[0].latent_size,)} if self._recurrent_size else {}
        return {"target": (2, self.spec.slot_width), "value": (), "gain": (), **memory}

    def act(self, view: View, mode: ActMode) -> Decision:
        config, (inputs, history), seeds, extras = self.config, self._inputs(view), view.seed, {}
        temperature = config.temperature if mode.explore else self.temperature(mode)
        plans = not config.collect_with_pure_policy if mode.search is None else mode.search
        if mode.explore:
            result = self.search(inputs, view.legal, seeds, settings.exploring(config))
            extras = {"target": result.target, "value": result.value, "gain": result.gain}
        elif plans:
            result = self.search(inputs, view.legal, seeds, settings.playing(config, temperature))
        if not plans:
            result = self.search_alone(
                inputs, view.legal, seeds, settings.bare_policy(temperature > 0)
            )
        action = result.action
        if mode.explore and (config.random_env_steps or mode.at_random):
            share = RANDOM_ACTIONS * self.spec.any_discrete
            rows = mix(seeds, _TOSS) / 2.0**64 < (mode.at_random or share)
            rows |= False if view.at_random is None else view.at_random
            action[rows] = self.spec.random_actions(view.seat[rows], view.legal[rows], seeds[rows])
        memory = self._remember(inputs, action)
        extras["memory"] = memory[:, : self.models[0].latent_size]
        return Decision(action, np.concatenate([history, memory], 1), extras)

    def plan(self, view: View, row: int) -> list[TreeNode]:
        own, plan = view[row : row + 1], settings.playing(self.config, self.temperature(ActMode()))
        result = self.search_alone(self._inputs(own)[0], own.legal, own.seed, plan)
        codecs, seat = self.spec.actions, view.seat[row]
        return self._last_tree(
            result.value[0],
            lambda action, mover: codecs[mover if self.sees_every_move else seat].decode(
                action[None]
            )[0],
        )

    def _last_tree(self, value: float, decode: Callable[[np.ndarray, int], Any]) -> list[TreeNode]:
        assert self._last_search is not None
        rows = self._last_search.describe()
        nodes = [TreeNode(-1, int(rows[0, 1]), float(value), 1, False, None)]
        for parent, visits, _, q, prior, chosen, _, *compact in rows[1:].tolist():
            action = decode(np.array(compact), int(rows[int(parent), 6]))
            nodes.append(TreeNode(int(parent), int(visits), q, prior, bool(chosen), action))
        return nodes

    def bare_action(
        self, group: int, inputs: Inputs, memory: Tensor, legal: Tensor
    ) -> tuple[Tensor, Tensor]:
        model, slot = self.models[group], self.spec.slots[self.groups[group].members[0]]
        inputs = replace(inputs, memory=cast(Any, memory))
        location, _ = self._own_policy(group, inputs)
        if slot.factors:
            action = likeliest(slot, location, legal)
            places = (action + torch.as_tensor(slot.offsets))[..., None]
            encoded = (places == torch.arange(self.spec.slot_width)).any(1).float()
        else:
            action = (location.tanh() / math.tanh(RAW_ACTION_LIMIT)).clamp(-1, 1)
            encoded = functional.pad(action, (0, self.spec.slot_width - slot.width)) * legal
        if model.memory is None:
            return action, memory
        return action, functional.pad(
            torch.cat([model.recall(inputs), encoded], 1), (0, 1), value=1
        )

    @torch.no_grad()
    def value(self, view: View) -> np.ndarray:
        inputs, values = self._inputs(view)[0], np.zeros(len(view.seat), np.float32)
        for group, rows in self.rows_by_group(view.seat):
            model = self.models[group]
            estimate = model.predict_value(model.encode(inputs[rows])).cpu().numpy()
            values[rows] = _own(estimate, view.seat[rows])
        return values

    def score_actions(self, group: int, view: View, action: np.ndarray) -> ActionScore:
        (inputs, history), slot = self._inputs(view), self.spec.slots[self.groups[group].members[0]]
        location, std = (part.cpu() for part in self._own_policy(group, inputs))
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
        mode = self.search_alone(inputs, view.legal, view.seed, settings.bare_policy(sampled=False))
        memory = np.concatenate([history, self._remember(inputs, action)], 1)
        return ActionScore(loss, mode.action[:, : slot.dimensions], memory)

    def search(
        self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray, plan: SearchSettings
    ) -> SearchResult:
        return self.search_alone(inputs, legal, seed, plan)

    def search_alone(
        self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray, plan: SearchSettings
    ) -> SearchResult:
        """Each row in a tree of its own, over its own action."""
        count, spec = len(seed), self.spec
        shapes = [(spec.action_dimensions,), (2, spec.slot_width), (), ()]
        merged = SearchResult(*(np.zeros((count, *shape), np.float32) for shape in shapes))
        for group, rows in self.rows_by_group(inputs.seat):
            own = inputs if len(rows) == count else inputs[rows]
            roots = self.roots(group, own.seat, legal[rows], seed[rows])
            part = self.search_from(
                group, self.groups[group].slots, self.latent(group, own), roots, plan
            )
            merged.action[rows, : part.action.shape[1]] = part.action
            merged.target[rows, :, : part.target.shape[2]] = part.target
            merged.value[rows], merged.gain[rows] = _own(part.value, own.seat), part.gain
        return merged

    @torch.no_grad()
    def estimate(self, group: int, latent: np.ndarray, roots: Roots, cautious: bool) -> np.ndarray:
        """[N, seats] the value of going on under this policy, as a target takes it."""
        model = self.models[group]
        cautious &= model.twin is not None
        if self.config.td_steps:
            states = torch.from_numpy(latent).to(model.continuous.device)
            return model.predict_value(states, cautious).cpu().numpy().reshape(len(latent), -1)
        slots, roots = self._deciding(group, roots)
        result = self.search_from(group, slots, latent, roots, settings.rollout(), cautious)
        return result.value.reshape(len(latent), -1)

    def _deciding(self, group: int, roots: Roots) -> tuple[Sequence[Slot], Roots]:
        return self.groups[group].slots, roots

    @torch.no_grad()
    def latent(self, group: int, inputs: Inputs) -> np.ndarray:
        return self.models[group].encode(inputs).cpu().numpy()

    def roots(self, group: int, seat: np.ndarray, legal: np.ndarray, seed: np.ndarray) -> Roots:
        layout = self.groups[group]
        own = layout.own_slot[seat]
        allowed = legal[:, layout.entry_place] | (layout.entry_slot != own[:, None])
        return Roots(own, layout.present[seat], allowed, seed, seat * self.sees_every_move)

    @torch.no_grad()
    def search_from(
        self,
        group: int,
        slots: Sequence[Slot],
        latent: np.ndarray,  # [N, L]
        roots: Roots,
        plan: SearchSettings,
        cautious: bool = False,
    ) -> SearchResult:
        model, key = self.models[group], (group, repr((slots, plan)))
        values = {**plan.values, "seats": model.seats}
        # Continuous candidates lie close together, so most of their error is common to all.
        if plan.rule == "halving" and self.spec.slots[model.group.members[0]].factors:
            # Opponents who move at the same time would exploit a policy that noise has sharpened.
            opposed = len(self.spec.teams) > 1 and self.spec.api != "turns"
            values["min_value_range"] = float(model.value_noise) * (MIXING if opposed else NOISE)
        if key not in self._searches or self._searches[key].settings.values != values:
            self._searches[key] = TreeSearch(slots, plan._replace(values=values), self.threads)
        search = self._last_search = self._searches[key]
        if (network := model.compiled(cautious)) is not None:
            return search.run_compiled(network, latent, roots)
        root = model.initial_inference(torch.from_numpy(latent).to(model.continuous.device))
        return search.run(
            root, model.cautious_inference if cautious else model.recurrent_inference, roots
        )

    def _inputs(self, view: View) -> tuple[Inputs, np.ndarray]:
        """And the observations to keep for the next decision."""
        inputs, history = view.with_history(self.history)
        kept = view.memory[:, history.shape[1] : self.memory_size] * ~view.first[:, None]
        return replace(inputs, memory=kept, moment=view.moment), history

    @torch.no_grad()
    def _remember(self, inputs: Inputs, action: np.ndarray) -> np.ndarray:
        memory = np.ones((len(action), self._recurrent_size), np.float32)
        if self._recurrent_size:
            size = self.models[0].latent_size
            memory[:, size:-1] = self.spec.encoded(inputs.seat, action)
            for group, rows in self.rows_by_group(inputs.seat):
                memory[rows, :size] = self.models[group].recall(inputs[rows]).cpu().numpy()
        return memory

    def _own_policy(self, group: int, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Locations and stds [N, slot width] of the agents' own actions."""
        model, layout = self.models[group], self.groups[group]
        location, std = model.predict_policy(model.encode(inputs))
        places = np.arange(self.spec.slots[layout.members[0]].width)
        own = (layout.offsets[layout.own_slot, None] + places).clip(max=layout.width - 1)
        index = torch.as_tensor(own)[torch.as_tensor(inputs.seat)].to(location.device)
        return location.gather(1, index), std.gather(1, index)


def _own(value: np.ndarray, seat: np.ndarray) -> np.ndarray:
    """[N] from [N], or from [N, seats]."""
    return value if value.ndim == 1 else value[np.arange(len(seat)), seat]
