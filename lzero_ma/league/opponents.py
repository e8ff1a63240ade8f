"""The five rules that pick opponents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lzero_ma.errors import InputError
from lzero_ma.league.coach import SeatingCoach
from lzero_ma.league.players import RANDOM, why_one_sided
from lzero_ma.seeding import FIRST_TRAINING_SEED, generator
from lzero_ma.training.matches import LEARNER, Episode, in_turn
from lzero_ma.training.scripted import NOOP
from lzero_ma.training.setup import Setup
from lzero_ma.training.trainer import Trainer

_WINDOW = 100  # games; a win rate forgets older ones at this pace, because the learner changes


class SelfPlay(SeatingCoach):
    """`self`: the learner fills every side. The other rules add a pool to its books."""

    keeps_best = False  # beating a fixed player says little about which policy is the stronger

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.league = league = self.config.league
        if cause := why_one_sided(setup):
            raise InputError(
                f"league.opponents={league.opponents} needs two sides, but {cause}. "
                "For a cooperative task, see partners.players and population.size"
            )
        if not league.evaluate_against:
            raise InputError("league.evaluate_against must name at least one player")
        self.scripted = tuple(league.scripted or ())
        if len(set(self.scripted)) < len(self.scripted):
            raise InputError("league.scripted names a player twice")
        self.opponents: list[str] = []  # in the pool now, in the order of joining
        self.joined = 0
        self.records: dict[str, list[float]] = {}  # games; then recent games, and their score

    @property
    def finished(self) -> bool:
        return self.joined >= (self.league.stop_pool_size or np.inf)

    def named_players(self) -> Sequence[str]:
        return [*self.scripted, *self.league.evaluate_against]

    def evaluation_players(self) -> Sequence[str]:
        return self.league.evaluate_against

    def summarise(self, episodes: Sequence[Episode]) -> dict[str, Any]:
        scores = np.array([episode.score_of() for episode in episodes])
        rates = {"win_rate": float(np.mean(scores == 1)), "loss_rate": float(np.mean(scores == 0))}
        return super().summarise(episodes) | rates

    def win_rate(self, opponent: str) -> float:
        """Draws count half, and one imagined draw starts each record."""
        _, games, score = self.records.get(opponent, (0, 0, 0))
        return (score + 0.5) / (games + 1)

    def after_round(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            opponent = episode.match.other_player()
            if opponent == LEARNER or opponent in self.opponents:
                total, games, score = self.records.get(opponent, (0, 0, 0))
                kept = 1 - 1 / _WINDOW
                self.records[opponent] = [
                    total + 1,
                    kept * games + 1,
                    kept * score + episode.score_of(),
                ]
        super().after_round(episodes)
        if self.trainer.is_due(self.league.every_env_steps):
            self.review()

    def review(self) -> None:
        """Falls due every `league.every_env_steps`."""

    def figures(self) -> dict[str, Any]:
        games = {name: int(record[0]) for name, record in self.records.items()}
        win_rates = {name: self.win_rate(name) for name in games}
        return super().figures() | {
            "games": games,
            "win_rate": win_rates,
            "pool_size": len(self.opponents),
        }

    def join(self, name: str | None = None) -> str:
        """Adds a named player to the pool, or else a snapshot of the learner."""
        if name is None:
            name = f"step-{self.trainer.env_step:09}"
            if evicted := self.pool.add(name, self.trainer.snapshot(), self.league.pool_size):
                self.opponents.remove(evicted)
                self.records.pop(evicted, None)
                self.trainer.crew.withdraw(evicted)
        self.opponents.append(name)
        self.joined += 1
        return name

    def promote(self, name: str | None = None, **figures: Any) -> None:
        joined = self.join(name)
        self.trainer.record(
            "promote", {"joined": joined, "pool_size": len(self.opponents), **figures}
        )

    def try_against(self, opponent: str) -> dict[str, Any]:
        """Plays fresh episodes without exploring, on each side in turn."""
        random = generator(self.config.seed, "promotion", self.trainer.env_step)
        seeds = random.integers(FIRST_TRAINING_SEED, 2**31, self.league.promotion_episodes).tolist()
        task = self.curriculum.trial_task if self.curriculum else None
        figures = self.summarise(self.trainer.play(in_turn(self.lineups(opponent), seeds, task)))
        return {
            "beaten": opponent,
            "win_rate": figures["win_rate"],
            "score": figures["return_mean"],
        }

    def state_dict(self) -> dict[str, Any]:
        books = {"opponents": self.opponents, "joined": self.joined, "records": self.records}
        return super().state_dict() | books

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.opponents, self.joined, self.records = (
            state["opponents"],
            state["joined"],
            state["records"],
        )


class Fictitious(SelfPlay):
    """`fsp`: every past self is as likely as the next."""

    def attach(self, trainer: Trainer, fresh: bool) -> None:
        super().attach(trainer, fresh)
        for name in (*self.scripted, None) if fresh else ():
            self.join(name)

    def weights(self) -> dict[str, float]:
        return dict.fromkeys(self.opponents, 1.0)

    def review(self) -> None:
        self.promote()


class Prioritised(Fictitious):
    """`pfsp`: the harder an opponent, the more often it is met."""

    def weights(self) -> dict[str, float]:
        return {
            name: (1 - self.win_rate(name)) ** self.league.pfsp_exponent for name in self.opponents
        }


class Ladder(SelfPlay):
    """`ladder`: scripted rungs, then frozen selves. Half the episodes go to the newest rung."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if self.league.scripted is None:
            self.scripted = (NOOP, RANDOM)

    def attach(self, trainer: Trainer, fresh: bool) -> None:
        super().attach(trainer, fresh)
        if fresh:
            self.join(self._next_rung())

    def weights(self) -> dict[str, float]:
        *earlier, newest = self.opponents
        return dict.fromkeys(earlier, 1 / max(1, len(earlier))) | {newest: 1.0}

    def review(self) -> None:
        result = self.try_against(self.opponents[-1])
        if result["win_rate"] >= self.league.win_threshold:
            self.promote(self._next_rung(), **result)

    def _next_rung(self) -> str | None:
        return self.scripted[self.joined] if self.joined < len(self.scripted) else None


class Best(SelfPlay):
    """`best`: each generation trains against the one before, until it clearly beats it."""

    def attach(self, trainer: Trainer, fresh: bool) -> None:
        super().attach(trainer, fresh)
        if fresh:
            self.join()

    def weights(self) -> dict[str, float]:
        return {self.opponents[-1]: 1.0}

    def review(self) -> None:
        result = self.try_against(self.opponents[-1])
        if result["score"] >= self.league.score_threshold:
            self.promote(generation=self.joined, **result)


RULES = {"self": SelfPlay, "fsp": Fictitious, "pfsp": Prioritised, "ladder": Ladder, "best": Best}
