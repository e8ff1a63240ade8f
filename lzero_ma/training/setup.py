"""Everything fixed about a run: what each of its processes builds its parts from."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from lzero_ma.buffer.game_buffer import row_bytes
from lzero_ma.config.option import brief
from lzero_ma.config.resolve import flatten, merged, resolve, to_flat
from lzero_ma.config.schema import OPTIONS, Config
from lzero_ma.envs.probe import Traits, examine
from lzero_ma.envs.source import EnvLike, EnvSource, find_env, import_named, name_of
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.model import SampledEfficientZeroModel
from lzero_ma.policy.base import Policy
from lzero_ma.policy.build import build_policy, complete
from lzero_ma.policy.sampled_efficientzero import ModelClass
from lzero_ma.policy.snapshot import Snapshot

_SHAPING_KEYS = (
    *("policy.type", "policy.model.", "policy.share_parameters", "policy.teammates"),
    *("policy.ppo.lstm", "env.observe", "env.teams"),
)
_MODEL_KEY = "policy.model.custom_class"


@dataclass(frozen=True)
class Setup:
    config: Config
    source: EnvSource
    spec: EnvSpec
    traits: Traits
    model_class: ModelClass | None = None
    given: dict[str, Any] = field(default_factory=dict)  # the command's binding options
    resumes: bool = False  # its options are those that its folder holds

    @property
    def device(self) -> torch.device:
        return torch.device("cpu" if self.config.device == "auto" else self.config.device)

    @property
    def one_env_at_a_time(self) -> bool:
        return self.config.env.collector_env_num == 1

    def build_policy(self, on_cpu: bool = False) -> Policy:
        policy = build_policy(self.config, self.spec, self.model_class)
        policy.threads = self.config.workers.threads
        return policy if on_cpu else policy.to(self.device)

    def starting_point(self) -> Snapshot | None:
        """The policy that `policy.model_path` names, once it is known to fit this run."""
        if (path := self.config.policy.model_path) is None:
            return None
        start = Snapshot.load(path, self.model_class)
        if cause := start.spec.difference(self.spec):
            raise InputError(f"policy.model_path={path} is for another environment: {cause}")
        ours, theirs = to_flat(self.config), to_flat(start.config)
        shapes = {name: array.shape for name, array in self.build_policy().weights().items()}
        if shapes != {name: array.shape for name, array in start.weights.items()}:
            keys = [
                key for key in ours if key.startswith(_SHAPING_KEYS) and ours[key] != theirs[key]
            ]
            needed = ", ".join(f"{key}={theirs[key]}" for key in keys)
            raise InputError(f"policy.model_path={path} holds another model; it has {needed}")
        return start


def prepare(env: EnvLike | None, *layers: Mapping[str, Any]) -> Setup:
    """Checks the options and the environment; whatever is wrong with them fails here."""
    given, model_class = given_options(env, *layers)
    return replace(prepare_config(resolve(given), env, model_class), given=binding(given))


def given_options(
    env: EnvLike | None, *layers: Mapping[str, Any]
) -> tuple[dict[str, Any], ModelClass | None]:
    """The layers as one flat dict, in which the environment and the model stand by name."""
    flat, model_class = [flatten(layer) for layer in layers], None
    for layer in flat:
        if layer.get(_MODEL_KEY) is not None:
            model_class = find_model_class(layer[_MODEL_KEY])
            layer[_MODEL_KEY] = name_of(layer[_MODEL_KEY])
    given = merged(*flat)
    if env is not None:
        if given.get("env.env_id", "") not in ("", name_of(env)):
            raise InputError(f"env is {name_of(env)}, but env.env_id says {given['env.env_id']}")
        given["env.env_id"] = name_of(env)
    if not given.get("env.env_id"):
        raise InputError("no environment is named: set env.env_id")
    return given, model_class if given.get(_MODEL_KEY) else None


def binding(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a resumed run must keep."""
    return {
        key: value for key, value in given.items() if key not in OPTIONS or not OPTIONS[key].free
    }


def prepare_config(
    config: Config,
    env: EnvLike | None,
    model_class: ModelClass | None,
    stored: EnvSpec | None = None,
) -> Setup:
    _check_device(config.device)
    source = find_env(env or config.env.env_id, config.env.kwargs)
    spec, traits = examine(source, config.env, bool(config.league.opponents), stored)
    config = complete(config, spec)
    _check_memory(config, spec)
    return Setup(config, source, spec, traits, model_class)


def find_model_class(given: Any) -> ModelClass:
    found = import_named(given) if isinstance(given, str) else given
    if not (isinstance(found, type) and issubclass(found, SampledEfficientZeroModel)):
        raise InputError(
            f"{brief(given)} is not a subclass of lzero_ma.model.SampledEfficientZeroModel"
        )
    return found


def _check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", name):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {brief(name)}")
    if name.startswith("cuda"):
        # The count alone includes GPUs that the driver cannot serve.
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if int(name[5:] or 0) >= count:
            raise InputError(f"device is {name}, but torch {torch.__version__} sees {count} GPUs")


@contextmanager
def one_thread() -> Iterator[None]:
    """More of torch's threads only slow networks of this size, and can change their results."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _check_memory(config: Config, spec: EnvSpec) -> None:
    """Refuses now what would otherwise be killed hours later."""
    policy, model, round_steps = config.policy, config.policy.model, config.round_steps
    stored = min(policy.replay_buffer_size or 0, 2 * config.max_env_step)
    inputs = (model.frame_stack_num or 1) * spec.observation_size + spec.state_size
    weights = model.hidden_size * (4 * model.hidden_layers * model.hidden_size + inputs)
    needs = {
        "policy.replay_buffer_size": stored * row_bytes(spec),
        "env.collector_env_num or policy.game_segment_length": 3 * round_steps * row_bytes(spec),
        "policy.model.hidden_size": 32
        * weights
        * (1 if policy.share_parameters else len(spec.agents)),
    }
    if policy.replay_buffer_size:
        drawn = policy.batch_size * max(1, round_steps * policy.replay_ratio)
        needs["policy.batch_size or policy.replay_ratio"] = int(drawn * (12 * inputs + 100))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if sum(needs.values()) > memory:
        raise InputError(
            f"this run would need about {sum(needs.values()) / 1e9:,.0f} GB, and the machine has "
            f"{memory / 1e9:,.0f} GB; lower {max(needs, key=needs.__getitem__)}"
        )
