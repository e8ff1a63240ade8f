"""The planner's acting policy for several agents."""

from collections.abc import Sequence

from lzero_ma.algorithms.efficientzero.multi_agent.model import MultiAgentSampledEfficientZeroModel
from lzero_ma.algorithms.efficientzero.policy import ModelClass, SampledEfficientZeroPolicy
from lzero_ma.nn.groups import AgentGroup, group_seats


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
