"""The players that a run keeps: frozen snapshots on disk, and scripts by name."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.files import writing
from lzero_ma.league.players import PlayerSource, Roster
from lzero_ma.storage.snapshot import Snapshot
from lzero_ma.workers.pool import Resource

_SUFFIX = ".safetensors"


class Pool:
    """Files live in ckpt/pool for as long as a checkpoint needs them.

    The run's `pool` folder links to the snapshots that are in the pool now.
    """

    def __init__(self, roster: Roster, run_dir: Path) -> None:
        self._roster = roster
        self._store, self._shown = run_dir / "ckpt" / "pool", run_dir / "pool"
        self.snapshots: dict[str, int] = {}  # name -> env step, oldest first
        self._copies: dict[str, str] = {}  # another run's path -> our file's name
        self._saved: list[list[str]] = []  # what each of the kept checkpoints needs

    def admit(self, names: Iterable[str]) -> None:
        """Checks players that the user named. A file is copied, so that resuming has it."""
        for name in names:
            if name not in self._copies and isinstance(found := self._roster.find(name), Snapshot):
                self._copies[name] = f"given-{len(self._copies)}"
                self._write(self._copies[name], found)

    def add(self, name: str, snapshot: Snapshot, limit: int) -> str | None:
        """Returns the snapshot that had to leave, if one did."""
        self._write(name, snapshot)
        self.snapshots[name] = snapshot.facts["env_step"]
        evicted = None
        if len(self.snapshots) > limit:
            evicted = list(self.snapshots)[most_crowded(list(self.snapshots.values()))]
            del self.snapshots[evicted]
        self._show()
        return evicted

    def resource(self, name: str) -> Resource:
        return Resource(0, lambda: self._fetch(name))

    def state_dict(self, under_way: Iterable[str]) -> dict[str, Any]:
        needed = sorted({*self.snapshots, *self._copies.values(), *under_way})
        self._saved = [*self._saved[-2:], needed]
        return {"snapshots": self.snapshots, "copies": self._copies, "saved": self._saved}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.snapshots, self._copies, self._saved = (
            state["snapshots"],
            state["copies"],
            state["saved"],
        )
        self._show()

    def prune(self) -> list[str]:
        """Deletes the files that no checkpoint needs, and returns their players' names."""
        needed = {name for names in self._saved for name in names}
        stale = [path for path in self._store.glob(f"*{_SUFFIX}") if path.stem not in needed]
        for path in stale:
            path.unlink()
        return [path.stem for path in stale]

    def _fetch(self, name: str) -> PlayerSource:
        stem = self._copies.get(name, name)
        if name in self._copies or self._roster.is_file(name):
            return self._roster.load(self._store / f"{stem}{_SUFFIX}")
        return self._roster.find(name)

    def _write(self, stem: str, snapshot: Snapshot) -> None:
        with writing(self._store):
            self._store.mkdir(parents=True, exist_ok=True)
        snapshot.save(self._store / f"{stem}{_SUFFIX}")

    def _show(self) -> None:
        with writing(self._shown):
            for path in self._shown.glob(f"step-{'[0-9]' * 9}*{_SUFFIX}"):
                if path.stem not in self.snapshots:
                    path.unlink()
            for name in self.snapshots:
                self._shown.mkdir(exist_ok=True)
                stored, shown = (
                    folder / f"{name}{_SUFFIX}" for folder in (self._store, self._shown)
                )
                if not shown.exists():
                    try:
                        os.link(stored, shown)
                    except OSError:  # a file system without links
                        shutil.copyfile(stored, shown)


def most_crowded(steps: list[int]) -> int:
    """The snapshot whose neighbours are closest in time, so that those left span the whole run."""
    return 1 + int(np.argmin(np.subtract(steps[2:], steps[:-2])))
