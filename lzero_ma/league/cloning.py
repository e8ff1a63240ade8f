"""Behaviour cloning, and the scoring of any policy on recorded decisions."""

import logging
import time
from contextlib import closing
from dataclasses import dataclass
from dataclasses import replace as with_fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lzero_ma.algorithms.base import ActionScore, Policy
from lzero_ma.algorithms.player import View
from lzero_ma.config.resolve import to_flat
from lzero_ma.errors import InputError, RunError
from lzero_ma.league.trajectories import Trajectories, read_trajectories
from lzero_ma.nn.optimiser import Optimiser
from lzero_ma.rollout.setup import Setup, one_thread
from lzero_ma.seeding import generator, torch_seeded
from lzero_ma.storage.metrics import MetricsLog, Row
from lzero_ma.storage.run_folder import RunFolder
from lzero_ma.storage.snapshot import POLICY_FILE, Snapshot
from lzero_ma.storage.stored import starting_point
from lzero_ma.workers.signals import Stop

log = logging.getLogger("lzero_ma")
# A clone is PPO's actor, which is cheap to play, and it samples as its teacher seemed to.
DEFAULTS = {"policy.type": "ippo", "policy.eval_temperature": 1.0, "policy.learning_rate": 1e-3}
_CLOSE = 0.2  # a continuous action is right within a tenth of its range


@dataclass(frozen=True)
class Schedule:
    held_out: float = 0.15  # share of the episodes
    epochs: int = 200
    patience: int = 10  # epochs without a lower held-out loss
    batch_size: int = 128

    def __post_init__(self) -> None:
        if not 0 < self.held_out < 1:
            raise InputError(f"--held-out must be a share between 0 and 1, not {self.held_out}")
        for name in ("epochs", "patience", "batch_size"):
            if not 1 <= getattr(self, name) <= 10**6:
                raise InputError(f"--{name.replace('_', '-')} must be from 1 to 1,000,000")


def clone(data: Path, setup: Setup, run_dir: Path, schedule: Schedule, stop: Stop) -> list[Row]:
    """Writes the policy of the epoch with the lowest held-out loss; returns each epoch's row."""
    config, started = setup.config, time.monotonic()
    if any(map(to_flat(config).get, ("policy.ppo.lstm", "policy.model.memory"))):
        raise InputError(
            "cloning does not train an LSTM or a memory; try policy.model.frame_stack_num"
        )
    training, held_out = split(read_trajectories(data, setup.spec), schedule.held_out, config.seed)
    if (run_dir / POLICY_FILE).exists() or (run_dir / "ckpt").exists():
        raise InputError(f"{run_dir} already holds a run; use another folder for the clone")
    with closing(RunFolder(run_dir, setup)) as folder, one_thread():
        policy = _starting_policy(setup, training)
        folder.write_config()
        metrics, optimiser = MetricsLog(folder.path, keep=0), Optimiser([policy], config.policy)
        best: dict[str, Any] = {"epoch": 0, "held_out_loss": np.inf}
        updates = 0
        for epoch in range(1, schedule.epochs + 1):
            updates += _train_epoch(
                policy, optimiser, training, schedule, generator(config.seed, "clone", epoch)
            )
            row = {"epoch": epoch, **score(policy, training)}
            row |= {f"held_out_{name}": value for name, value in score(policy, held_out).items()}
            if not np.isfinite([row["loss"], row["held_out_loss"]]).all():
                raise RunError(
                    f"the loss is not finite in epoch {epoch}; lower policy.learning_rate"
                )
            counters = {"env_step": epoch * len(training), "train_iter": updates}
            metrics.add({"kind": "learn", **counters, "wall_s": time.monotonic() - started, **row})
            if row["held_out_loss"] < best["held_out_loss"]:
                best, facts = row, {"env_step": 0, **row}
                Snapshot(config, setup.spec, policy.weights(), facts).save(
                    folder.path / POLICY_FILE
                )
            if epoch - best["epoch"] >= schedule.patience or stop.signal:
                break
    log.info(
        "epoch %(epoch)d: held-out loss %(held_out_loss).3f, accuracy %(held_out_accuracy).3f", best
    )
    return metrics.rows


def split(data: Trajectories, share: float, seed: int) -> tuple[Trajectories, Trajectories]:
    """By episode, because neighbouring decisions are too alike to test on."""
    count = int(data.episode.max()) + 1
    if count < 2:
        raise InputError("cloning needs at least two episodes, to hold one out")
    held = generator(seed, "held out").permutation(count)[
        : np.clip(round(share * count), 1, count - 1)
    ]
    is_held = np.isin(data.episode, held)
    return data[~is_held], data[is_held]


@torch.no_grad()
def score(policy: Policy, data: Trajectories) -> dict[str, float]:
    """The decisions' mean negative log-likelihood, and the share that the policy would make."""
    loss = right = 0.0
    if policy.memory_size == (policy.history - 1) * policy.spec.observation_size:
        batches = np.array_split(np.arange(len(data)), 1 + len(data) // 1024)
    else:  # a recurrent state must go through each stream in order
        places = data.places()
        batches = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
    stream = data.view.first.cumsum() - 1
    memories = np.zeros((stream[-1] + 1, policy.memory_size), np.float32)
    places = data.places()
    for batch in batches:
        for group, among in policy.rows_by_group(data.view.seat[batch]):
            rows = batch[among]
            judged = policy.score_actions(
                group, _view(policy, data, places, rows, memories[stream[rows]]), data.action[rows]
            )
            memories[stream[rows]] = judged.memory
            loss += float(judged.loss.sum())
            right += _matches(policy, data[rows], judged).sum()
    return {"loss": loss / len(data), "accuracy": float(right / len(data)), "decisions": len(data)}


def _matches(policy: Policy, data: Trajectories, judged: ActionScore) -> np.ndarray:
    miss = np.abs(judged.likeliest - data.action[:, : judged.likeliest.shape[1]])
    dimensions = np.array([codec.slot.dimensions for codec in policy.spec.actions])
    padding = np.arange(miss.shape[1]) >= dimensions[data.view.seat, None]
    return np.asarray(((miss <= _CLOSE) | padding).all(1))


def _view(
    policy: Policy, data: Trajectories, places: np.ndarray, rows: np.ndarray, memory: np.ndarray
) -> View:
    """Puts the earlier observations at the start of `memory`, where every policy keeps them."""
    back = np.minimum(np.arange(policy.history - 1, 0, -1), places[rows, None])
    earlier = data.view.observation[rows[:, None] - back].reshape(len(rows), -1)
    memory[:, : earlier.shape[1]] = earlier
    return with_fields(data.view[rows], memory=memory)


def _starting_policy(setup: Setup, data: Trajectories) -> Policy:
    policy, view = setup.build_policy(), data.view
    if start := starting_point(setup):
        policy.load_weights(start.weights)
        return policy
    for seat in np.unique(view.seat):
        own = view[view.seat == seat]
        shape = (len(own.seat), setup.spec.agent_count)
        observation = np.broadcast_to(own.observation[:, None], (*shape, own.observation.shape[1]))
        policy.observe(observation, own.state, np.broadcast_to(np.arange(shape[1]) == seat, shape))
    return policy


def _train_epoch(
    policy: Policy,
    optimiser: Optimiser,
    data: Trajectories,
    schedule: Schedule,
    random: np.random.Generator,
) -> int:
    places = data.places()
    batches = np.array_split(random.permutation(len(data)), -(-len(data) // schedule.batch_size))
    with torch_seeded(random):
        for batch in batches:
            losses = []
            for group, among in policy.rows_by_group(data.view.seat[batch]):
                memory = np.zeros((len(among), policy.memory_size), np.float32)
                view = _view(policy, data, places, batch[among], memory)
                losses.append(
                    policy.score_actions(group, view, data.action[batch[among]]).loss.sum()
                    / len(batch)
                )
            optimiser.step(losses)
    return len(batches)
