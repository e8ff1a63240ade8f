"""A run folder as bytes, for workers that do not share our file system."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lzero_ma.files import PARTIAL_SUFFIX, replace_bytes, writing
from lzero_ma.training.station import Station

# Relative path -> contents; None for a file to delete.
Parcel = dict[str, bytes | None]


def wrap(folder: Path) -> Parcel:
    files = [path for path in sorted(folder.rglob("*")) if path.is_file()]
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in files
        if path.name != ".lock" and path.suffix != PARTIAL_SUFFIX
    }


def deliver(folder: Path, parcel: Parcel) -> None:
    """Checkpoints land after the files that they refer to, and deletions last of all."""

    def turn(name: str) -> tuple[Any, ...]:
        return parcel[name] is None, name.endswith(".npz"), -name.count("/"), name != "config.json"

    for name in sorted(parcel, key=turn):
        path, contents = folder / name, parcel[name]
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True) if contents is None else replace_bytes(path, contents)


def in_temporary_folder(
    station: Station, parcel: Parcel, function: Callable[..., Any], arguments: tuple[Any, ...]
) -> tuple[Any, Parcel]:
    """Does a job on a copy of its folder; returns its result, and what it changed there."""
    with tempfile.TemporaryDirectory(prefix="lzero-ma-") as name:
        deliver(Path(name), parcel)
        result = function(station, Path(name), *arguments)
        after = dict.fromkeys(parcel) | wrap(Path(name))
    return result, {name: data for name, data in after.items() if data != parcel.get(name)}
