"""Writing files so that a crash or a full disk leaves the old contents whole."""

import errno
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lzero_ma.errors import InputError, RunError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of `path` once it is wholly on the disk."""
    # Not under its own name: TensorBoard opens every file whose name holds "tfevents".
    partial = path.with_name(f".{zlib.crc32(os.fsencode(path.name)):08x}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial, path)
            _sync_folder(path.parent)
    finally:
        if partial.is_file():
            partial.unlink()


def _sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    except OSError as error:  # some network file systems have no such thing
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.EBADF):
            raise
    finally:
        os.close(folder)


def refuse_existing(path: Path, flag: str) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and {flag} replaces nothing: delete it, or name another")


def replace_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the error if the disk refuses."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error
