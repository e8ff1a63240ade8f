"""metrics.jsonl, and its mirror for TensorBoard."""

import json
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from lzero_ma.errors import InputError
from lzero_ma.files import writing
from lzero_ma.storage.run_folder import METRICS_FILE

Row = dict[str, Any]
_COUNTERS = ("kind", "env_step", "train_iter", "wall_s")
# LightZero's tags, so that its runs and ours share a chart.
_PREFIXES = {"eval": "evaluator_step", "collect": "collector_step", "learn": "learner_step"}
_NAMES = {"return_mean": "reward_mean", "return_std": "reward_std", "episodes": "episode_count"}
_NAMES |= {"length_mean": "avg_envstep_per_episode", "lr": "cur_lr_avg"}
_NAMES |= {"total_loss": "weighted_total_loss_avg", "reward_loss": "value_prefix_loss_avg"}
_NAMES |= {"grad_norm": "total_grad_norm_before_clip_avg"}
_NAMES |= {
    name: f"{name}_avg"
    for name in ("value_loss", "policy_loss", "consistency_loss", "policy_entropy", "target_value")
} | {"predicted_value": "predicted_values_avg"}


class MetricsLog:
    """Opening drops the rows past `keep`, which a resumed run is about to write again."""

    def __init__(self, folder: Path, keep: int) -> None:
        self.path = folder / METRICS_FILE
        self.mirror: Callable[[Row], None] | None = None
        self._log = folder / "log"
        self._events: Path | None = None
        with writing(self.path):
            lines = self.path.read_bytes().split(b"\n")[:-1][:keep] if self.path.exists() else []
            if len(lines) < keep:
                raise InputError(
                    f"{self.path} has {len(lines):,} of the {keep:,} rows that the run had "
                    "written. Restore it, or let policy.model_path start a new run from this one"
                )
            self.rows = _parse(lines, self.path)
            with self.path.open("ab") as file:
                file.truncate(sum(len(line) + 1 for line in lines))
            self._log.mkdir(exist_ok=True)

    def add(self, row: Row) -> None:
        with writing(self.path):
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(row) + "\n")
            self._write_events([_event(row)])
        self.rows.append(row)
        if self.mirror is not None:
            self.mirror(row)

    def sync(self) -> None:
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def _write_events(self, events: list[Any]) -> None:
        if self._events is None:
            # TensorBoard reads on from its last offset, so each opening gets a file of its own.
            count = len(list(self._log.glob("events.out.tfevents.*")))
            self._events = self._log / f"events.out.tfevents.{count:06}.lzero_ma"
            # A start tells it to forget later steps; it takes no notice of the first that it sees.
            step = 1 + max((row["env_step"] for row in self.rows), default=-1) if count else 0
            start = Event(step=step, session_log=SessionLog(status=SessionLog.START))
            earlier = [] if count else map(_event, self.rows)
            events = [Event(file_version="brain.Event:2"), start, start, *earlier, *events]
        with self._events.open("ab") as file:
            writer = RecordWriter(file)
            for event in events:
                writer.write(event.SerializeToString())


def read_rows(folder: Path) -> list[Row]:
    """The whole rows of a run, which may still be writing its last one."""
    path = folder / METRICS_FILE
    try:
        return _parse(path.read_bytes().split(b"\n")[:-1], path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def scalars(row: Row) -> Iterator[tuple[str, float]]:
    """The row's numbers under their TensorBoard tags."""
    prefix = _PREFIXES.get(row["kind"], row["kind"])
    for name, value in row.items():
        if name not in _COUNTERS:
            yield from _numbers(f"{prefix}/{_NAMES.get(name, name)}", value)


def _numbers(tag: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _numbers(f"{tag}/{name}", item)
    elif isinstance(value, int | float) and math.isfinite(value):
        yield tag, value


def _event(row: Row) -> Any:
    values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars(row)]
    return Event(wall_time=row["wall_s"], step=row["env_step"], summary=Summary(value=values))


def _parse(lines: list[bytes], path: Path) -> list[Row]:
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            row = json.loads(line)
            kind, *counters = (row[name] for name in _COUNTERS)
            if not isinstance(kind, str) or not all(map(math.isfinite, counters)):
                raise ValueError
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path}, line {number}, is not a row of metrics") from None
        rows.append(row)
    return rows
