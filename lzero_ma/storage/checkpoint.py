"""Checkpoints: a tree of arrays and JSON values in one NumPy archive, with no pickle in it."""

import errno
import json
import logging
import re
import time
from pathlib import Path
from typing import Any

import numpy as np

from lzero_ma.errors import InputError, RunError
from lzero_ma.files import PARTIAL_SUFFIX, replacing, writing
from lzero_ma.storage.migrations import FORMAT_VERSION, upgrade_checkpoint

_KEPT = 2
RETRY_PAUSES_S = (0.5, 2, 5)
_ARRAY = "$array"
log = logging.getLogger("lzero_ma")


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        """Newest first."""
        found = [path for path in self.folder.glob("*.npz") if re.fullmatch("[0-9]+", path.stem)]
        return sorted(found, key=lambda path: int(path.stem), reverse=True)

    def save(self, env_step: int, state: dict[str, Any]) -> None:
        arrays: dict[str, Any] = {}
        tree = json.dumps(
            _without_arrays(state | {"format_version": FORMAT_VERSION}, arrays)
        ).encode()
        with writing(self.folder):
            self.folder.mkdir(exist_ok=True)
            for left_over in self.folder.glob(f"*{PARTIAL_SUFFIX}"):
                left_over.unlink()
            with replacing(self.folder / f"{env_step:012}.npz") as file:
                np.savez(file, tree=np.frombuffer(tree, np.uint8), **arrays)
            for old in self.paths()[_KEPT:]:
                old.unlink()

    def load(self) -> dict[str, Any] | None:
        """The newest whole checkpoint. Damaged ones are named and set aside."""
        damaged: list[Path] = []
        for path in self.paths():
            try:
                state = _read(path)
            except (MemoryError, RunError):
                raise
            except Exception as error:  # damage shows as any of a dozen kinds
                log.warning("the checkpoint %s is damaged (%s)", path, error)
                damaged.append(path)
                continue
            for bad in damaged:
                log.warning("resuming from %s instead of %s", path.name, bad.name)
                bad.replace(bad.with_suffix(".damaged"))
            return upgrade_checkpoint(state)
        if damaged:
            raise InputError(
                f"every checkpoint is damaged: {', '.join(map(str, damaged))}. Restore one, or "
                "train in another folder"
            )
        return None


def _read(path: Path) -> dict[str, Any]:
    """Raises a RunError if the fault is the file system's, which says nothing of the contents."""
    for pause in (0, *RETRY_PAUSES_S):
        time.sleep(pause)
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                return dict(_with_arrays(json.loads(archive["tree"].tobytes()), archive))
        except Exception as error:
            # zipfile calls a failed read a bad file, and a bad file can make it seek with EINVAL.
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError) or cause.errno in (None, errno.EINVAL):
                raise
    raise RunError(f"cannot read {path}: {cause}. It is left as it is; the same command resumes")


def _without_arrays(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.ndarray):
        name = str(len(arrays))
        arrays[name] = value
        return {_ARRAY: name}
    if isinstance(value, dict):
        return {key: _without_arrays(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_arrays(item, arrays) for item in value]
    return value


def _with_arrays(value: Any, archive: Any) -> Any:
    if isinstance(value, dict):
        if _ARRAY in value:
            return archive[value[_ARRAY]]  # reading it checks its CRC
        return {key: _with_arrays(item, archive) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_arrays(item, archive) for item in value]
    return value
