"""A run folder as bytes, for workers that do not share our file system."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lzero_ma.files import PARTIAL_SUFFIX, replace_bytes, writing
from lzero_ma.storage.run_folder import LOCK_FILE
from lzero_ma.workers.state import WorkerState

# Relative path -> contents; None for a file to delete.
Files = dict[str, bytes | None]


def read_files(folder: Path) -> Files:
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in files
        if not path.name.startswith(LOCK_FILE) and path.suffix != PARTIAL_SUFFIX
    }


def write_files(folder: Path, contents: Files) -> None:
    """Checkpoints land after the files that they refer to, and deletions last of all."""

    def turn(name: str) -> tuple[Any, ...]:
        return (
            contents[name] is None,
            name.endswith(".npz"),
            -name.count("/"),
            name != "config.json",
        )

    for name in sorted(contents, key=turn):
        path, data = folder / name, contents[name]
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True) if data is None else replace_bytes(path, data)


def in_temporary_folder(
    worker_state: WorkerState,
    contents: Files,
    function: Callable[..., Any],
    arguments: tuple[Any, ...],
) -> tuple[Any, Files]:
    """Does a job on a copy of its folder; returns its result, and what it changed there."""
    with tempfile.TemporaryDirectory(prefix="lzero-ma-") as name:
        write_files(Path(name), contents)
        result = function(worker_state, Path(name), *arguments)
        after = dict.fromkeys(contents) | read_files(Path(name))
    return result, {name: data for name, data in after.items() if data != contents.get(name)}
