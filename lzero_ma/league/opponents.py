"""The five rules that pick opponents."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.errors import InputError
from lzero_ma.league.players import RANDOM, why_one_sided
from lzero_ma.league.seating import Seating
from lzero_ma.rollout.matches import LEARNER, Episode, Match, in_turn
from lzero_ma.rollout.scripted import NOOP
from lzero_ma.rollout.setup import Setup
from lzero_ma.seeding import FIRST_TRAINING_SEED, generator
from lzero_ma.storage.metrics import Row
from lzero_ma.storage.snapshot import Snapshot

_WINDOW = 100  # games; a win rate forgets older ones at this pace, because the learner changes


class SelfPlay(Seating):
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

    def after_round(self, episodes: Sequence[Episode]) -> Row | None:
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
        return super().after_round(episodes)

    def metrics(self, env_step: int) -> Row:
        games = {name: int(record[0]) for name, record in self.records.items()}
        win_rates = {name: self.win_rate(name) for name in games}
        return super().metrics(env_step) | {
            "games": games,
            "win_rate": win_rates,
            "pool_size": len(self.opponents),
        }

    def join(self, player: str | Snapshot) -> Row:
        """Adds a named player to the pool, or a snapshot of the learner."""
        name = player if isinstance(player, str) else f"step-{player.facts['env_step']:09}"
        if isinstance(player, Snapshot) and (
            evicted := self.pool.add(name, player, self.league.pool_size)
        ):
            self.opponents.remove(evicted)
            self.records.pop(evicted, None)
        self.opponents.append(name)
        self.joined += 1
        return {"joined": name, "pool_size": len(self.opponents)}

    def state_dict(self, under_way: set[str]) -> dict[str, Any]:
        books = {"opponents": self.opponents, "joined": self.joined, "records": self.records}
        return super().state_dict(under_way) | books

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.opponents, self.joined, self.records = (
            state["opponents"],
            state["joined"],
            state["records"],
        )


class Fictitious(SelfPlay):
    """`fsp`: every past self is as likely as the next."""

    def start(self, run_dir: Path, first: Snapshot | None) -> None:
        super().start(run_dir, first)
        if first:
            for name in self.scripted:
                self.join(name)
            self.join(first)

    def weights(self, env_step: int) -> dict[str, float]:
        return dict.fromkeys(self.opponents, 1.0)

    def review(self, policy: Snapshot, trial: Sequence[Episode]) -> Row:
        return self.join(policy)


class Prioritised(Fictitious):
    """`pfsp`: the harder an opponent, the more often it is met."""

    def weights(self, env_step: int) -> dict[str, float]:
        return {name: (1 - self.win_rate(name)) ** 2 for name in self.opponents}


class Best(SelfPlay):
    """`best`: each generation trains against the one before, until it clearly beats it."""

    def start(self, run_dir: Path, first: Snapshot | None) -> None:
        super().start(run_dir, first)
        if first:
            self.join(self._next_rung(first))

    def weights(self, env_step: int) -> dict[str, float]:
        return {self.opponents[-1]: 1.0}

    def trial_matches(self, env_step: int) -> list[Match]:
        """Fresh episodes against the newest opponent, on each side in turn."""
        random = generator(self.config.seed, "promotion", env_step)
        count = max(40, self.config.eval.episodes)
        seeds = random.integers(FIRST_TRAINING_SEED, 2**31, count).tolist()
        task = self.curriculum.trial_task if self.curriculum else None
        return in_turn(self.lineups(self.opponents[-1]), seeds, task)

    def review(self, policy: Snapshot, trial: Sequence[Episode]) -> Row | None:
        played = self.summarise(trial)
        row = {
            "beaten": self.opponents[-1],
            "win_rate": played["win_rate"],
            "score": played["return_mean"],
        }
        if not self._passes(row):
            return None
        generation = {} if self.league.opponents == "ladder" else {"generation": self.joined}
        return self.join(self._next_rung(policy)) | generation | row

    def _passes(self, row: Row) -> bool:
        return bool(row["score"] >= self.league.score_threshold)

    def _next_rung(self, policy: Snapshot) -> str | Snapshot:
        return self.scripted[self.joined] if self.joined < len(self.scripted) else policy


class Ladder(Best):
    """`ladder`: scripted rungs, then frozen selves. Half the episodes go to the newest rung."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if self.league.scripted is None:
            self.scripted = (NOOP, RANDOM)

    def weights(self, env_step: int) -> dict[str, float]:
        *earlier, newest = self.opponents
        return dict.fromkeys(earlier, 1 / max(1, len(earlier))) | {newest: 1.0}

    def _passes(self, row: Row) -> bool:
        return bool(row["win_rate"] >= self.league.win_threshold)


RULES = {"self": SelfPlay, "fsp": Fictitious, "pfsp": Prioritised, "ladder": Ladder, "best": Best}
