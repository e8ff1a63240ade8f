"""One tree for a whole team, over its joint action."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lzero_ma.algorithms.base import TreeNode
from lzero_ma.algorithms.efficientzero import search_settings
from lzero_ma.algorithms.efficientzero.config import sees_team
from lzero_ma.algorithms.efficientzero.multi_agent.policy import (
    MultiAgentSampledEfficientZeroPolicy,
)
from lzero_ma.algorithms.player import ActMode, View
from lzero_ma.envs.actions import Slot
from lzero_ma.nn.features import Inputs, privileged_inputs
from lzero_ma.search.tree_search import Roots, SearchResult, SearchSettings


class JointPolicy(MultiAgentSampledEfficientZeroPolicy):
    """Where all of a team's agents are among the rows, its first searches for them all.

    The tree sees their slots as one. Any other row searches alone, and predicts its team-mates.
    """

    def search(
        self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray, plan: SearchSettings
    ) -> SearchResult:
        teams, spec, alone = list(self._whole_teams(inputs)), self.spec, np.ones(len(seed), bool)
        for _, rows in teams:
            alone[rows] = False
        rest = self.search_alone(inputs[alone], legal[alone], seed[alone], plan)
        merged = SearchResult(*(np.zeros((len(seed), *x.shape[1:]), np.float32) for x in rest))
        for whole, part in zip(merged, rest, strict=True):
            whole[alone] = part
        for group, rows in teams:
            layout = self.groups[group]
            leaders = inputs[rows[:, layout.own_slot[inputs.seat[rows[0]].min()]]]
            if sees_team(spec, self.config):
                shape = (len(rows), spec.agent_count, spec.observation_size)
                everyone = np.zeros(shape, np.float32)
                everyone[:, inputs.seat[rows[0]]] = inputs.observation[rows, -1]
                seen = privileged_inputs(spec, everyone, leaders.state, leaders.seat)
                leaders = replace(leaders, privileged=seen)
            allowed = legal[rows[:, layout.entry_slot], layout.entry_place]
            own = self.roots(group, leaders.seat, legal[rows[:, 0]], seed[rows[:, 0]])
            slots, roots = self._deciding(group, own._replace(legal=allowed))
            result = self.search_from(group, slots, self.latent(group, leaders), roots, plan)
            actions = np.split(
                result.action, np.cumsum([s.dimensions for s in layout.slots])[:-1], 1
            )
            targets = np.split(result.target, layout.offsets[1:-1], 2)
            for mates, action, target in zip(rows.T, actions, targets, strict=True):
                merged.action[mates, : action.shape[1]] = action
                merged.target[mates, :, : target.shape[2]] = target
                merged.value[mates], merged.gain[mates] = result.value, result.gain
        return merged

    def plan(self, view: View, row: int) -> list[TreeNode]:
        """A whole team's actions are dicts by agent."""
        spec, inputs = self.spec, self._inputs(view)[0]
        for _, (rows,) in self._whole_teams(inputs):
            if row in rows:
                plan = search_settings.playing(self.config, self.temperature(ActMode()))
                result = self.search(inputs[rows], view.legal[rows], view.seed[rows], plan)
                seats = view.seat[rows].tolist()
                edges = np.cumsum([spec.slots[seat].dimensions for seat in seats])[:-1]

                def decode(
                    joint: np.ndarray, _: int, seats: list[int] = seats
                ) -> dict[str, object]:
                    parts = zip(seats, np.split(joint[None], edges, 1), strict=True)  # noqa: B023
                    return {spec.agents[s]: spec.actions[s].decode(part)[0] for s, part in parts}

                return self._last_tree(result.value[0], decode)
        return super().plan(view, row)

    def _whole_teams(self, inputs: Inputs) -> Iterator[tuple[int, np.ndarray]]:
        """For each team, its first agent's group and the rows [n, J] that fill that one's slots."""
        if inputs.moment is None:
            return
        moments, index = np.unique(inputs.moment, return_inverse=True)
        table = np.full((len(moments), self.spec.agent_count), -1)
        table[index, inputs.seat] = np.arange(len(index))
        for team in self.spec.teams:
            ((group, _),) = self.rows_by_group(np.array([min(team)]))
            rows = table[:, self.groups[group].mates[min(team)]]
            if len(rows := rows[(rows >= 0).all(1)]):
                yield group, rows

    def _deciding(self, group: int, roots: Roots) -> tuple[Sequence[Slot], Roots]:
        layout = self.groups[group]
        whole = Slot(layout.width, tuple(size for slot in layout.slots for size in slot.factors))
        return [whole], roots._replace(slot=np.zeros_like(roots.slot))
