"""A frozen policy, in memory and as a policy file. docs/run_folder.md gives the format."""

import json
import os
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from lzero_ma.algorithms.base import ModelClass, Policy, Weights
from lzero_ma.algorithms.build import build_policy, complete
from lzero_ma.config.resolve import from_flat, to_flat
from lzero_ma.config.schema import Config
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.files import replace_bytes
from lzero_ma.storage.migrations import FORMAT_VERSION, upgrade_header, upgrade_weights

POLICY_FILE, LAST_POLICY_FILE = "policy.safetensors", "last.safetensors"
_KEY = "lzero_ma"


@dataclass(frozen=True)
class Snapshot:
    config: Config
    spec: EnvSpec
    weights: Weights
    facts: dict[str, Any] = field(default_factory=dict)  # such as env_step and return_mean
    model_class: ModelClass | None = None  # never stored: loading runs no stored code

    def build(self) -> Policy:
        """On the CPU, wherever it was trained."""
        custom = self.config.policy.model.custom_class
        if custom and self.model_class is None:
            raise InputError(
                f"this policy was trained with the model class {custom}. Loading runs no stored "
                "code, so name the class again: load_policy(path, model=...) or --model"
            )
        policy = build_policy(self.config, self.spec, self.model_class)
        try:
            policy.load_weights(self.weights)
        except RuntimeError as error:
            raise InputError(f"the policy's weights do not fit its model: {error}") from None
        return policy

    def to_bytes(self) -> bytes:
        header = {"format_version": FORMAT_VERSION, "options": to_flat(self.config)}
        header |= {"spec": self.spec.to_json(), "facts": self.facts}
        header["checksum"] = _checksum(header, self.weights)
        return safetensors.numpy.save(self.weights, {_KEY: json.dumps(header)})

    def save(self, path: Path) -> None:
        replace_bytes(path, self.to_bytes())

    @staticmethod
    def load(path: str | os.PathLike[str], model_class: ModelClass | None = None) -> "Snapshot":
        """`path` is a policy file, or a run folder that holds one."""
        file = policy_file(Path(path))
        try:
            with safetensors.safe_open(file, "np") as stored:
                header = json.loads((stored.metadata() or {})[_KEY])
                names = stored.keys()
                weights = {name: stored.get_tensor(name) for name in names}
            upgraded = upgrade_header(header)
            if header.pop("checksum") != _checksum(header, weights):
                raise InputError("its checksum does not match, so it is damaged")
            spec = EnvSpec.from_json(upgraded["spec"])
            config = complete(from_flat(upgraded["options"]), spec)
            weights = upgrade_weights(weights, header["format_version"])
            return Snapshot(config, spec, weights, header["facts"], model_class)
        except (InputError, OSError) as error:
            raise InputError(f"cannot load {file}: {error}") from None
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{file} is not an lzero-ma policy file, or is damaged ({error!r})"
            ) from None


def policy_file(path: Path) -> Path:
    if path.is_dir():
        if not (path / POLICY_FILE).is_file():
            raise InputError(
                f"{path} holds no {POLICY_FILE}; a run writes it at its first evaluation"
            )
        return path / POLICY_FILE
    if not path.is_file():
        raise InputError(f"{path} is neither a run folder nor a policy file")
    return path


def _checksum(header: dict[str, Any], weights: Weights) -> int:
    checksum = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(weights):
        checksum = zlib.crc32(np.ascontiguousarray(weights[name]).data, checksum)
    return checksum
