"""From what the user gave, through the presets, to one Config."""

import dataclasses
from collections.abc import Mapping
from functools import reduce
from typing import Any

from lzero_ma.config.option import SET, brief
from lzero_ma.config.policy import PLANNER_TYPE, algorithm_module
from lzero_ma.config.schema import OPTIONS, POLICY_CONFIGS, RETIRED, Config
from lzero_ma.configs.presets import PRESETS
from lzero_ma.errors import InputError, nearest

_GROUPS = {key.rsplit(".", depth)[0] for key in OPTIONS for depth in range(1, key.count(".") + 1)}
_SEATINGS = ("league.opponents", "partners.players", "population.size")
_DICT_KEYS = [key for key, option in OPTIONS.items() if isinstance(option.default, dict)]


def flatten(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested and dotted keys alike as dotted ones. Every key is an option or an entry of one."""
    if not isinstance(options, Mapping):
        raise InputError(f"{prefix[:-1] or 'options'} must be a dict, not {brief(options)}")
    flat: dict[str, Any] = {}
    for name, value in options.items():
        key = f"{prefix}{name}"
        if key in _GROUPS:
            found = flatten(value, key + ".")
        elif key in OPTIONS or key in RETIRED or _dict_key_of(key):
            found = {key: value}
        else:
            raise InputError(f"unknown option {brief(key)}; did you mean {_nearest_key(key)!r}?")
        for twice in found.keys() & flat.keys():
            raise InputError(f"{twice} is given twice")
        flat |= found
    return flat


def resolve(*layers: Mapping[str, Any]) -> Config:
    """The Config for these options; a later layer overrides an earlier one."""
    given = merged(*layers)
    for key in sorted(given.keys() & RETIRED.keys()):
        raise InputError(f"{key} is no longer an option: {RETIRED[key]}")
    policy_type = given.get("policy.type", PLANNER_TYPE)
    if policy_type != PLANNER_TYPE and given.get("preset") == "published":
        raise InputError(
            f"the published preset is the planner's; it has no meaning for {policy_type}"
        )
    defaults = algorithm_module(policy_type, "config").DEFAULTS
    config = from_flat(defaults | PRESETS[given.get("preset", "default")] | given)
    for key, value in given.items():
        unmet = unmet_condition(config, key)
        if unmet and value != OPTIONS[key].default:
            raise InputError(f"{key} has no effect unless {unmet}")
    seating = [key for key in _SEATINGS if value_of(config, key) != OPTIONS[key].default]
    if len(seating) > 1:
        raise InputError(f"{' and '.join(seating)} each fill the other seats: choose one")
    return config


def unmet_condition(config: Config, key: str) -> str | None:
    """Why the option `key` has no effect under `config`, if it has none."""
    for other, values in OPTIONS[key].when.items():
        value = value_of(config, other)
        if value == OPTIONS[other].default if values == SET else value not in values:
            return f"{other} is {' or '.join(map(str, values))}"
    return None


def value_of(config: Config, key: str) -> Any:
    return reduce(getattr, key.split("."), config)


def to_flat(config: Config) -> dict[str, Any]:
    """Without the options of other algorithms."""
    return {key: value_of(config, key) for key in OPTIONS if belongs(key, config.policy.type)}


def belongs(key: str, policy_type: str) -> bool:
    return policy_type in OPTIONS[key].when.get("policy.type", (policy_type,))


def from_flat(values: Mapping[str, Any]) -> Config:
    """A Config with these values, each checked, and defaults for the rest."""
    checked = {key: OPTIONS[key].check(value) for key, value in flatten(values).items()}
    return _build(Config, "", checked)


def replace(config: Config, *changes: Mapping[str, Any]) -> Config:
    return from_flat(merged(to_flat(config), *changes))


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """One flat dict of checked values. Retired options pass, as a resumed run may name them."""
    given: dict[str, Any] = {}
    for layer in map(flatten, layers):
        # So that one script serves every learner, a change of learner leaves the other's options.
        if (wanted := layer.get("policy.type")) not in (
            None,
            given.get("policy.type", PLANNER_TYPE),
        ):
            given = {k: v for k, v in given.items() if k in RETIRED or belongs(k, wanted)}
            given = {k: v for k, v in given.items() if (k, v) != ("preset", "published")}
        # Whole dicts come first, so that an entry given beside one goes into it.
        for key, value in sorted(layer.items(), key=lambda item: item[0] not in OPTIONS):
            if owner := _dict_key_of(key):
                key, value = owner, {**given.get(owner, {}), key[len(owner) + 1 :]: value}
            given[key] = value if key in RETIRED else OPTIONS[key].check(value)
    return given


def _build(cls: Any, prefix: str, values: Mapping[str, Any]) -> Any:
    arguments = {}
    for field in dataclasses.fields(cls):
        key = prefix + field.name
        if key in _GROUPS:
            own = POLICY_CONFIGS[values.get("policy.type", PLANNER_TYPE)]
            arguments[field.name] = _build(
                own if key == "policy" else field.type, key + ".", values
            )
        elif key in values:
            arguments[field.name] = values[key]
    return cls(**arguments)


def _dict_key_of(key: str) -> str | None:
    return next((owner for owner in _DICT_KEYS if key.startswith(owner + ".")), None)


def _nearest_key(key: str) -> str:
    """Prefers the right name in another group to a similar name in the same one."""
    name = key.rpartition(".")[2]
    same_name = [known for known in OPTIONS if known.rpartition(".")[2] == name]
    return nearest(key[:200], same_name or [*OPTIONS, *sorted(_GROUPS)])
