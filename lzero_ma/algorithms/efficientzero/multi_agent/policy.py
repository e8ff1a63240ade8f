"""The planner's acting policy for several agents."""

from collections.abc import Sequence

import numpy as np

from lzero_ma.algorithms.efficientzero.multi_agent.model import MultiAgentSampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.policy import ModelClass, SampledEfficientZeroPolicy
from lzero_ma.nn.features import Inputs
from lzero_ma.nn.groups import AgentGroup, group_seats
from lzero_ma.search.tree_search import SearchResult, SearchSettings


class MultiAgentSampledEfficientZeroPolicy(SampledEfficientZeroPolicy):
    """Differs in having a model for each group of agents. A group's agents search in one batch,
    each in a tree of its own."""

    def _group_seats(self) -> Sequence[AgentGroup]:
        config = self.config
        return group_seats(self.spec, config.share_parameters, config.teammates == "predict")

    def _complete(self, model_class: ModelClass) -> ModelClass:
        """A user's subclass of the single-agent model serves a team too."""
        team = MultiAgentSampledEfficientZeroModel
        if issubclass(team, model_class):
            return team
        if issubclass(model_class, team):
            return model_class
        return type(model_class.__name__, (model_class, team), {})

    def search(
        self, inputs: Inputs, legal: np.ndarray, seed: np.ndarray, plan: SearchSettings
    ) -> SearchResult:
        count, spec = len(seed), self.spec
        shapes = [(spec.action_dimensions,), (2, spec.slot_width), (), ()]
        merged = SearchResult(*(np.zeros((count, *shape), np.float32) for shape in shapes))
        for group, rows in self.rows_by_group(inputs.seat):
            latent = self.latent(group, inputs[rows])
            part = self.search_from(group, latent, inputs.seat[rows], legal[rows], seed[rows], plan)
            merged.action[rows, : part.action.shape[1]] = part.action
            merged.target[rows, :, : part.target.shape[2]] = part.target
            merged.value[rows], merged.gain[rows] = part.value, part.gain
        return merged
