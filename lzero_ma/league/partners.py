"""Training beside fixed partners, with a share of self-play that changes on a schedule."""

from collections.abc import Sequence
from typing import Any

from lzero_ma.errors import InputError
from lzero_ma.league.coach import SeatingCoach
from lzero_ma.training.matches import LEARNER
from lzero_ma.training.setup import Setup


class Partners(SeatingCoach):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if setup.spec.agent_count == 1:
            raise InputError("partners.players needs an environment with several agents")

    def named_players(self) -> Sequence[str]:
        return self.config.partners.players

    evaluation_players = named_players

    def self_play_share(self) -> float:
        config = self.config.partners
        progress = min(1.0, self.trainer.env_step / config.self_play_env_steps)
        return (1 - progress) * config.self_play_start + progress * config.self_play_end

    def weights(self) -> dict[str, float]:
        players, share = self.config.partners.players, self.self_play_share()
        weights = {name: (1 - share) * players.count(name) / len(players) for name in players}
        return weights | {LEARNER: share}

    def figures(self) -> dict[str, Any]:
        return super().figures() | {"self_play_share": self.self_play_share()}
