"""Everything fixed about a run: what each of its processes builds its parts from."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from lzero_ma import limits
from lzero_ma.algorithms.base import ModelClass, Policy
from lzero_ma.algorithms.build import algorithm_of, build_policy, complete
from lzero_ma.config.option import brief
from lzero_ma.config.resolve import flatten, merged, resolve
from lzero_ma.config.resolve import replace as with_options
from lzero_ma.config.schema import OPTIONS, Config
from lzero_ma.envs.probe import Traits, examine
from lzero_ma.envs.source import EnvLike, EnvSource, find_env, import_named, name_of
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import InputError
from lzero_ma.replay.buffer import row_bytes

log = logging.getLogger("lzero_ma")
_MODEL_KEY = "policy.model.custom_class"
_PROCESS_BYTES = 350e6  # Python with torch and a simulator
_MOST_HELPERS = 8  # workers, and threads; a default round has too little work for more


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

    @property
    def update_threads(self) -> int:
        """Workers are idle for about half of a round, so they hold only half of their cores."""
        return self._spare_cores(busy=0.5)

    @property
    def cores(self) -> int:
        workers = self.config.workers
        return workers.count * workers.threads + max(workers.threads, self._spare_cores(busy=1))

    def _spare_cores(self, busy: float) -> int:
        """A run without workers keeps to one."""
        workers = self.config.workers
        taken = int(busy * workers.count * workers.threads) * (workers.backend == "local")
        return max(1, min(limits.cores() - taken, _MOST_HELPERS)) if workers.count else 1

    @property
    def memory_bytes(self) -> int:
        return int(sum(_memory_needs(self.config, self.spec).values()))

    def alone(self) -> "Setup":
        """The same run on one core of whichever machine it is sent to."""
        workers = {"count": 0, "backend": "local", "address": None}
        return replace(self, config=with_options(self.config, {"workers": workers}))

    def build_policy(self, on_cpu: bool = False) -> Policy:
        policy = build_policy(self.config, self.spec, self.model_class)
        return policy if on_cpu else policy.to(self.device)


def prepare(env: EnvLike | None, *layers: Mapping[str, Any]) -> Setup:
    """Checks the options and the environment; whatever is wrong with them fails here."""
    given, model_class = given_options(env, *layers)
    if unused := sorted(
        {key for layer in layers for key in flatten(layer) if key in OPTIONS} - given.keys()
    ):
        log.warning("left out, as policy.type is %s: %s", given["policy.type"], ", ".join(unused))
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
    spec, traits = examine(source, config, stored)
    config = with_cores(complete(config, spec), spec)
    _check_memory(config, spec)
    if model_class:
        build_policy(config, spec, model_class)  # a model that cannot be built fails here
    return Setup(config, source, spec, traits, model_class)


def find_model_class(given: Any) -> ModelClass:
    found = import_named(given) if isinstance(given, str) else given
    if not (isinstance(found, type) and issubclass(found, torch.nn.Module)):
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


def with_cores(config: Config, spec: EnvSpec) -> Config:
    """Half of the cores collect and reanalyse, and the others update."""
    workers, cores = config.workers, limits.cores()
    count = workers.count
    if count is None:
        count = min(cores // 2, _MOST_HELPERS, int(limits.memory_bytes() / _PROCESS_BYTES / 4))
        if config.population.size:
            count = min(cores, config.population.size) - 1
        # Torch's own layers give results that depend on how the environments are shared out.
        grids = any(c.images or (c.board and spec.api == "turns") for c in spec.observations)
        torch_layers = config.policy.model.custom_class or grids
        if workers.backend == "ray" or (torch_layers and not config.population.size):
            count = 1
    return with_options(config, {"workers.count": count})


def _memory_needs(config: Config, spec: EnvSpec) -> dict[str, float]:
    """Bytes on this machine, by the options that set them."""
    model, networks = config.policy.model, 1 if config.policy.share_parameters else len(spec.agents)
    inputs = model.frame_stack_num * spec.observation_size + spec.state_size
    weights = model.hidden_size * (4 * model.hidden_layers * model.hidden_size + inputs)
    rows = 3 * config.round_steps * row_bytes(spec, {})
    needs = algorithm_of(config).memory(config, spec) | {
        "env.collector_env_num or policy.game_segment_length": rows,
        "policy.model.hidden_size": 32 * weights * networks,
    }
    processes = 1 + config.workers.count * (config.workers.backend == "local")
    runs = min(processes, config.population.size or 1)
    return {key: runs * need for key, need in needs.items()} | {
        "workers.count": processes * _PROCESS_BYTES
    }


def _check_memory(config: Config, spec: EnvSpec) -> None:
    """Refuses now what would otherwise be killed hours later."""
    needs, memory = _memory_needs(config, spec), limits.memory_bytes()
    if sum(needs.values()) > memory:
        raise InputError(
            f"this run would need about {sum(needs.values()) / 1e9:,.1f} GB, and this process may "
            f"use {memory / 1e9:,.1f} GB; lower {max(needs, key=needs.__getitem__)}"
        )
