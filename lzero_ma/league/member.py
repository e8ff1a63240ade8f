"""One member of a population: an ordinary run that takes its orders at each round's start."""

from contextlib import closing
from dataclasses import dataclass
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

from lzero_ma.algorithms.base import Weights
from lzero_ma.config.resolve import replace
from lzero_ma.league.seating import Seating
from lzero_ma.rollout.setup import Setup
from lzero_ma.seeding import generator
from lzero_ma.storage.metrics import Row
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.training.trainer import TrainingRun
from lzero_ma.workers.pool import Resource
from lzero_ma.workers.state import WorkerState

_NEVER = 10**12


@dataclass(frozen=True)
class Orders:
    start: int  # env steps
    stop: int
    options: dict[str, float]
    weights: Weights  # at the start
    inherited: dict[str, Any] | None  # another member's weights and optimiser, to take over
    partners: list[Weights]  # every member, frozen at the start
    rows: int  # of its log that the population already has


@dataclass(frozen=True)
class Report:
    learned_state: dict[str, Any]
    rows: list[Row]
    updates: int


class MemberSeating(Seating):
    def __init__(self, setup: Setup, orders: Orders) -> None:
        super().__init__(setup)
        self._partners = {f"member-{n}": weights for n, weights in enumerate(orders.partners)}

    def weights(self, env_step: int) -> dict[str, float]:
        return dict.fromkeys(self._partners, 1.0) or super().weights(env_step)

    def resource(self, player: str) -> Resource:
        setup, weights = self.setup, self._partners[player]
        return Resource(
            0, lambda: Snapshot(setup.config, setup.spec, weights, {}, setup.model_class)
        )


class _MemberRun(TrainingRun):
    def _draw(self) -> None:
        """The population draws one curve for all."""


def member_setup(setup: Setup, number: int) -> Setup:
    """In one process, with a seed of its own; the population evaluates and logs for it."""
    changes: dict[str, Any] = {"eval.every_env_steps": _NEVER, "log.wandb": False}
    changes["policy.model_path"] = None
    changes["seed"] = int(generator(setup.config.seed, "member", number).integers(2**31))
    return with_fields(setup, config=replace(setup.alone().config, changes))


def advance(worker_state: WorkerState, folder: Path, setup: Setup, orders: Orders) -> Report | None:
    """Trains up to `orders.stop`, from wherever an earlier try got to.

    It returns None, having saved, when it is interrupted or a checkpoint falls due: on a cluster,
    only returning brings the checkpoint home.
    """
    trainer = _MemberRun(setup, folder, MemberSeating(setup, orders))
    with closing(trainer):
        learner, opened_at = trainer.learner, trainer.env_step
        learner.config = replace(setup.config, orders.options).policy
        if trainer.env_step == orders.start:
            if orders.inherited:
                learner.inherit(orders.inherited)
            elif orders.start == 0:
                learner.start_from(orders.weights)
            trainer.hand_over()
        while trainer.env_step < orders.stop:
            if worker_state.interrupted or trainer.saved_at > opened_at:
                if trainer.saved_at < trainer.env_step:
                    trainer.save()
                return None
            trainer.step()
        trainer.log_progress()
        trainer.save()
        return Report(learner.learned_state(), trainer.log.rows[orders.rows :], learner.updates)
