"""The model of an agent among others."""

from lzero_ma.algorithms.efficientzero.config import sees_team
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.features import Features, TeamFeatures


class MultiAgentSampledEfficientZeroModel(SampledEfficientZeroModel):
    """Differs in its input, which also holds the agent's id and the global state.

    Its dynamics and policy cover a team's joint action because its `AgentGroup` has a slot for each
    team-mate; the base class reads the slots and needs no change for that.
    """

    def _build_features(self, spec: EnvSpec, history: int) -> Features:
        return TeamFeatures(spec, self.group, history, sees_team(spec, self.config))
