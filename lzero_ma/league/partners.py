"""Training beside fixed partners, with a share of self-play that changes on a schedule."""

from collections.abc import Sequence
from typing import Any

from lzero_ma.errors import InputError
from lzero_ma.league.seating import Seating
from lzero_ma.rollout.matches import LEARNER
from lzero_ma.rollout.setup import Setup


class Partners(Seating):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if setup.spec.agent_count == 1:
            raise InputError("partners.players needs an environment with several agents")

    def named_players(self) -> Sequence[str]:
        return self.config.partners.players

    evaluation_players = named_players

    def self_play_share(self, env_step: int) -> float:
        config = self.config.partners
        progress = min(1.0, env_step / config.self_play_env_steps)
        return (1 - progress) * config.self_play_start + progress * config.self_play_end

    def weights(self, env_step: int) -> dict[str, float]:
        players, share = self.config.partners.players, self.self_play_share(env_step)
        weights = {name: (1 - share) * players.count(name) / len(players) for name in players}
        return weights | {LEARNER: share}

    def metrics(self, env_step: int) -> dict[str, Any]:
        return super().metrics(env_step) | {"self_play_share": self.self_play_share(env_step)}
