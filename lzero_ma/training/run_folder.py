"""A run's folder: who may write to it, and whether its options are the ones asked for."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from lzero_ma.config.option import brief
from lzero_ma.config.resolve import from_flat, to_flat, unmet_condition
from lzero_ma.config.schema import OPTIONS, Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.files import replace_bytes
from lzero_ma.policy.snapshot import POLICY_FILE

FORMAT_VERSION = 1
CONFIG_FILE, METRICS_FILE = "config.json", "metrics.jsonl"
_LIBRARIES = (
    *("lzero-ma", "torch", "numpy", "gymnasium", "gymnasium-robotics", "mujoco", "pettingzoo"),
    *("box2d", "mpe2", "open-spiel", "overcooked-ai", "slimevolleygym"),
)


class RunFolder:
    """Holds the folder's lock from construction until `close`."""

    def __init__(self, path: Path, config: Config, spec: EnvSpec) -> None:
        self.path = path.absolute()  # an environment may change the working folder
        self._lock = lock_folder(self.path)
        try:
            if (self.path / CONFIG_FILE).exists():
                _check_same_run(self.path, config, spec)
            elif found := [n for n in (METRICS_FILE, POLICY_FILE, "ckpt") if (path / n).exists()]:
                raise InputError(
                    f"{path} holds {found[0]} but no {CONFIG_FILE}; use another folder for this run"
                )
        except BaseException:
            self.close()
            raise
        self.header: dict[str, Any] = {"format_version": FORMAT_VERSION, "options": to_flat(config)}
        self.header |= {"spec": spec.to_json(), "versions": library_versions()}

    def write_config(self) -> None:
        replace_bytes(self.path / CONFIG_FILE, (json.dumps(self.header, indent=1) + "\n").encode())

    def close(self) -> None:
        self._lock.release()


def lock_folder(path: Path) -> filelock.BaseFileLock:
    """The system frees the lock when its process dies, however that happens."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / ".lock", thread_local=False)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"{path} is in use by another process") from None
    except OSError as error:
        raise InputError(f"cannot use {path} as a folder: {error.strerror or error}") from None
    return lock


def read_header(folder: Path) -> dict[str, Any]:
    """The contents of a run's config.json, with `options` as a Config."""
    path = folder / CONFIG_FILE
    try:
        header = json.loads(path.read_text(encoding="utf-8"))
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"its format, {header['format_version']}, needs a newer lzero-ma")
        parts = {"spec": EnvSpec.from_json(header["spec"]), "versions": dict(header["versions"])}
        return parts | {"options": from_flat(header["options"])}
    except (InputError, OSError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not an lzero-ma run's, or is damaged ({error!r})") from None


def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        try:
            versions[name] = metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return versions


def _never_started(folder: Path) -> bool:
    """As after a logger that would not start: there is nothing to lose."""
    return all(
        path.name in (CONFIG_FILE, "log") or (path.is_file() and not path.stat().st_size)
        for path in folder.iterdir()
    )


def _check_same_run(folder: Path, config: Config, spec: EnvSpec) -> None:
    header = read_header(folder)
    if _never_started(folder):
        return
    old, new = to_flat(header["options"]), to_flat(config)
    # An option without effect holds the default of whichever version wrote the run.
    binding = (key for key in OPTIONS if not (OPTIONS[key].free or unmet_condition(config, key)))
    changed = [key for key in binding if old[key] != new[key]]
    # Some defaults follow the spaces; other spaces are then the cause to name.
    same_spec = header["spec"].to_json() == spec.to_json()
    if changed and (same_spec or any(key.startswith("env.") for key in changed)):
        lines = [f"  {key}: {brief(old[key])} there, {brief(new[key])} now" for key in changed]
        raise InputError(
            f"{folder} holds a run with other options. Use them to resume it, or use another "
            "folder:\n" + "\n".join(lines)
        )
    if not same_spec:
        cause = header["spec"].difference(spec) or "its teams, state or masks differ"
        raise InputError(f"{folder} holds a run in another environment: {cause}")
