"""Which task each training episode gets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lzero_ma.config.schema import Config
from lzero_ma.errors import InputError
from lzero_ma.league.tasks import TaskSpace
from lzero_ma.rollout.matches import Episode, Task, TaskSource
from lzero_ma.seeding import generator

RANK_TEMPERATURE, STALENESS_WEIGHT = 0.3, 0.3  # of level replay


@dataclass(frozen=True)
class TaskDistribution:
    tasks: Sequence[Task]
    probabilities: Sequence[float] | np.ndarray

    def draw(self, random: np.random.Generator) -> Task:
        return self.tasks[random.choice(len(self.tasks), p=self.probabilities)]


class Curriculum:
    """Domain randomisation: every episode draws its own task."""

    def __init__(self, config: Config) -> None:
        self.config = config.curriculum
        self.space = TaskSpace(self.config.tasks)

    def source(self) -> TaskSource:
        return self.space

    def trial_task(self, seed: int) -> Task:
        """For a try for promotion: a task like today's."""
        return self.evaluation_task(seed)

    def evaluation_task(self, seed: int) -> Task:
        """The same throughout a run, so that evaluations can be compared."""
        return self.space.draw(generator(seed, "evaluation task"))

    def learn_from(self, episodes: Sequence[Episode]) -> dict[str, Any] | None:
        """Returns the metrics of a `promote` row if the difficulty has risen."""
        return None

    def metrics(self) -> dict[str, Any]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class LevelReplay(Curriculum):
    """Prioritised level replay (Jiang et al. 2021), over a fixed set of levels."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.levels = self.space.levels(self.config.levels, generator(config.seed, "levels"))
        self._number = {repr(level): number for number, level in enumerate(self.levels)}
        self.errors = np.zeros(len(self.levels))  # mean value error in the level's last episode
        self.played_at = np.zeros(len(self.levels), int)  # that episode's number; 0: never
        self.episodes = 0

    def source(self) -> TaskSource:
        return TaskDistribution(self.levels, self.probabilities())

    def probabilities(self) -> np.ndarray:
        """New levels keep their even share; the others divide the rest."""
        seen, share = self.played_at > 0, STALENESS_WEIGHT
        probabilities = np.full(len(seen), 1 / len(seen))
        if seen.any():
            rank = 1 + np.argsort(np.argsort(-self.errors[seen], kind="stable"))
            priority = rank ** (-1 / RANK_TEMPERATURE)
            staleness = 1 + self.episodes - self.played_at[seen]
            replay = (1 - share) * priority / priority.sum() + share * staleness / staleness.sum()
            probabilities[seen] = seen.mean() * replay
        return probabilities

    def learn_from(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self.episodes += 1
            number = self._number[repr(episode.match.task)]
            self.errors[number] = episode.metrics.get("value_error", 0.0)
            self.played_at[number] = self.episodes

    def metrics(self) -> dict[str, Any]:
        seen = int((self.played_at > 0).sum())
        return {"levels_seen": seen, "top_level_chance": float(self.probabilities().max())}

    def state_dict(self) -> dict[str, Any]:
        return {"errors": self.errors, "played_at": self.played_at, "episodes": self.episodes}


class Stages(Curriculum):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.tasks = self.space.stages()
        if self.config.threshold is None:
            raise InputError("curriculum.type=staged needs curriculum.threshold")
        if self.config.metric == "win_rate" and config.league.opponents in (None, "self"):
            raise InputError("curriculum.metric=win_rate needs opponents other than the learner")
        self._threshold = self.config.threshold
        self.stage = 0
        self.recent: list[float] = []

    def source(self) -> TaskSource:
        return TaskDistribution([self.tasks[self.stage]], [1.0])

    def trial_task(self, seed: int) -> Task:
        return self.tasks[self.stage]

    def evaluation_task(self, seed: int) -> Task:
        return self.tasks[-1]

    def learn_from(self, episodes: Sequence[Episode]) -> dict[str, Any] | None:
        for episode in episodes:
            if episode.match.task == self.tasks[self.stage]:  # not begun at an earlier stage
                metrics = {"return": episode.return_of(), "episode_length": episode.length}
                self.recent.append(metrics.get(self.config.metric, float(episode.score_of() == 1)))
        self.recent = self.recent[-self.config.window :]
        if len(self.recent) < self.config.window or self.stage + 1 == len(self.tasks):
            return None
        if (mean := float(np.mean(self.recent))) < self._threshold:
            return None
        self.stage, self.recent = self.stage + 1, []
        return {"stage": self.stage, "task": self.tasks[self.stage], self.config.metric: mean}

    def metrics(self) -> dict[str, Any]:
        return {"stage": self.stage}

    def state_dict(self) -> dict[str, Any]:
        return {"stage": self.stage, "recent": self.recent}


def build_curriculum(config: Config) -> Curriculum | None:
    kinds = {"random": Curriculum, "level_replay": LevelReplay, "staged": Stages}
    return kinds[config.curriculum.type](config) if config.curriculum.type else None
