"""A run's folder: who may write to it, and whether its options are the ones asked for."""

import errno
import json
import platform
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from lzero_ma.config.option import brief
from lzero_ma.config.resolve import from_flat, to_flat, unmet_condition
from lzero_ma.config.schema import OPTIONS, Config
from lzero_ma.envs.identity import Identity
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.files import replace_bytes
from lzero_ma.rollout.setup import Setup
from lzero_ma.storage.migrations import FORMAT_VERSION, upgrade_header
from lzero_ma.storage.snapshot import POLICY_FILE

CONFIG_FILE, METRICS_FILE, LOCK_FILE = "config.json", "metrics.jsonl", ".lock"
_LIBRARIES = (
    *("lzero-ma", "torch", "numpy", "gymnasium", "gymnasium-robotics", "mujoco", "pettingzoo"),
    *("box2d", "mpe2", "open-spiel", "overcooked-ai", "slimevolleygym"),
)


@dataclass(frozen=True)
class Header:
    """A run's config.json, in today's terms."""

    config: Config
    spec: EnvSpec
    given: dict[str, Any]  # the options that its command named
    written: dict[str, Any]  # every option, as the release that wrote it had them
    identity: Identity | None
    versions: dict[str, str]
    format_version: int

    def other_environment(self, setup: Setup) -> str | None:
        """How the setup's environment differs from this run's, if it does."""
        if cause := self.spec.difference(setup.spec):
            return cause
        ours, theirs = (
            (spec.api, spec.teams, spec.state_size, spec.masks_in_info)
            for spec in (self.spec, setup.spec)
        )
        if ours != theirs:
            return "its teams, state or masks differ"
        return self.identity.difference(setup.traits.identity) if self.identity else None


class RunFolder:
    """Holds the folder's lock from construction until `close`."""

    def __init__(self, path: Path, setup: Setup) -> None:
        self.path = path.absolute()  # an environment may change the working folder
        self._lock = lock_folder(self.path)
        try:
            if header := started_header(self.path):
                _check_same_run(self.path, header, setup)
        except BaseException:
            self.close()
            raise
        self.header: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "options": to_flat(setup.config),
            "given": setup.given,
            "spec": setup.spec.to_json(),
            "identity": asdict(setup.traits.identity),
            "versions": library_versions(),
        }

    def write_config(self) -> None:
        replace_bytes(self.path / CONFIG_FILE, (json.dumps(self.header, indent=1) + "\n").encode())

    def close(self) -> None:
        self._lock.release()


def lock_folder(path: Path) -> filelock.BaseFileLock:
    """The system frees the lock when its process dies. Where it has no locks, a file stands in."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock: filelock.BaseFileLock = filelock.FileLock(path / LOCK_FILE, thread_local=False)
        try:
            lock.acquire(timeout=0)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOTSUP):
                raise
            lock = filelock.SoftFileLock(path / f"{LOCK_FILE}-marker", thread_local=False)
            lock.acquire(timeout=0)
    except filelock.Timeout as error:
        raise InputError(
            f"{path} is in use by another process. If that was a job on another host which has "
            f"been killed, delete {error.lock_file} to free it"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror or error}") from None
    return lock


def read_header(folder: Path) -> Header:
    path = folder / CONFIG_FILE
    try:
        written = json.loads(path.read_text(encoding="utf-8-sig"))
        header = upgrade_header(written)
        return Header(
            config=from_flat(header["options"]),
            spec=EnvSpec.from_json(header["spec"]),
            given=dict(header["given"]),
            written=written["options"],
            identity=Identity(**header["identity"]) if "identity" in header else None,
            versions=dict(header["versions"]),
            format_version=header["format_version"],
        )
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not an lzero-ma run's, or is damaged ({error!r})") from None


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def started_header(folder: Path) -> Header | None:
    """None if the folder holds nothing to lose, as after a logger that would not start."""
    if not (folder / CONFIG_FILE).exists():
        if found := [n for n in (METRICS_FILE, POLICY_FILE, "ckpt") if (folder / n).exists()]:
            raise InputError(
                f"{folder} holds {found[0]} but no {CONFIG_FILE}; use another folder for this run"
            )
        return None
    header = read_header(folder)
    empty = all(
        path.name in (CONFIG_FILE, "log") or (path.is_file() and not path.stat().st_size)
        for path in folder.iterdir()
        if not path.name.startswith(LOCK_FILE)
    )
    return None if empty else header


def _check_same_run(folder: Path, header: Header, setup: Setup) -> None:
    old, new = to_flat(header.config), to_flat(setup.config)
    # An option without effect holds the default of whichever version wrote the run.
    binding = (
        k for k in new if k in old and not (OPTIONS[k].free or unmet_condition(setup.config, k))
    )
    changed = [] if setup.resumes else [key for key in binding if old[key] != new[key]]
    cause = header.other_environment(setup)
    # Some defaults follow the spaces; other spaces are then the cause to name.
    if changed and (not cause or any(key.startswith("env.") for key in changed)):
        lines = [f"  {key}: {brief(old[key])} there, {brief(new[key])} now" for key in changed]
        raise InputError(
            f"{folder} holds a run with other options. Use them to resume it, or use another "
            "folder:\n" + "\n".join(lines)
        )
    if cause:
        raise InputError(
            f"{folder} holds a run in another environment: {cause}. Use another folder"
        )
