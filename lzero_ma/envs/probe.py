"""Plays an environment briefly before a run, to learn its spec and to refuse what would mislead."""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lzero_ma.config.schema import Config
from lzero_ma.envs.adapters import Adapter, blaming_the_environment
from lzero_ma.envs.identity import Identity, digest
from lzero_ma.envs.observations import MASK_KEY, MAX_OBSERVATION_SIZE
from lzero_ma.envs.source import EnvSource
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.envs.vector import VectorEnv
from lzero_ma.errors import InputError, RunError
from lzero_ma.seeding import mix

MAX_DEFAULT_STATE_SIZE = 4096
_TRACE_STEPS = 24
_SIDES_EPISODES, _SIDES_STEPS = 10, 500


@dataclass(frozen=True)
class Traits:
    """What a run needs to know of its environment, beside the spec."""

    identity: Identity
    scripted_players: tuple[str, ...]
    one_body: bool  # its agents are parts of one robot
    common_goal: bool  # nobody has named sides, and random play pays all agents alike


def examine(
    source: EnvSource, run: Config, stored: EnvSpec | None = None
) -> tuple[EnvSpec, Traits]:
    """Agents are split into sides if the run has a league, or if their returns conflict.

    A `stored` run keeps the sides, and the reading of images, that it began with.
    """
    config, opposed = run.env, bool(run.league.opponents)
    privileged = getattr(run.policy, "train_with_state", False)
    factory = digest(source.factory) if source.is_users_own else ""
    with _global_generators_kept(), closing(source.make()) as env:
        instance = digest(env.env) if source.is_users_own else ""
        names = [str(agent) for agent in env.agents]
        make_spec = partial(EnvSpec, names, *env.spaces(), api=env.api)
        # This first spec refuses a space before the environment runs.
        if not (plain := make_spec()).any_continuous and config.action_bins:
            raise InputError("env.action_bins has no effect unless some action is continuous")
        if config.common_reward and len(names) == 1:
            raise InputError("env.common_reward has no effect on a lone agent")
        with blaming_the_environment(lambda: "in its first reset"):
            infos = env.reset(0).infos.values()
        teams = _seats_of(config.teams or env.attribute("teams"), names)
        common_goal = False
        if teams is None and len(names) > 1:
            returns = _random_returns(env, plain, config.max_episode_steps)
            common_goal = _rise_and_fall_together(returns) or (config.common_reward and not opposed)
            if opposed or (not common_goal and (returns.any() or env.api == "turns")):
                teams = _guess_sides(names)
            teams = [list(team) for team in stored.teams] if stored else teams
        spec = make_spec(
            state_size=_state_size(env, config.observe, len(teams or [names]), privileged),
            state_is_privileged=privileged,
            common_reward=config.common_reward,
            teams=teams,
            action_bins=config.action_bins,
            masks_in_info=any(info.get(MASK_KEY) is not None for info in infos),
            max_last_channels=stored.max_last_channels if stored else None,
        )
        trace = _repeatable_trace(env, plain) if source.is_users_own else None
        traits = Traits(
            Identity(factory, instance, trace),
            tuple(sorted(env.attribute("scripted_players") or ())),
            bool(env.attribute("one_body") or env.attribute("single_agent_env") is not None),
            common_goal,
        )
        if source.is_users_own and config.collector_env_num > 1:
            _check_side_by_side(source, env, plain, trace)
    if source.is_users_own and config.collector_env_num == 1:
        with _global_generators_kept(), closing(source.make()) as second:
            _check_distinct(source, env, second)
    return spec, traits


def _check_side_by_side(
    source: EnvSource, first: Adapter, spec: EnvSpec, alone: list[float] | None
) -> None:
    try:
        second = source.for_instance(1).make()
        with blaming_the_environment(lambda: "in its first reset"):
            second.reset(0)
    except (InputError, RunError) as error:
        raise InputError(
            f"a second {source.name} cannot be opened beside the first "
            f"({str(error).splitlines()[-1]}). With env.collector_env_num=1, only one is open"
        ) from error
    with closing(second):
        _check_distinct(source, first, second)
        if alone is not None and _trace(first, spec, beside=second) not in (alone, None):
            raise InputError(
                f"instances of {source.name} share their state: stepping one changes another. "
                "Give each a simulator of its own, or set env.collector_env_num=1"
            )


def _check_distinct(source: EnvSource, first: Adapter, second: Adapter) -> None:
    if first.innermost is second.innermost:
        raise InputError(
            f"{source.name} returns the same environment every time, so all collectors would step "
            "one object. Make a new one in each call, as in `lambda: MyEnv()`"
        )


def _repeatable_trace(env: Adapter, spec: EnvSpec) -> list[float] | None:
    trace = _trace(env, spec)
    return trace if trace == _trace(env, spec) else None


def _trace(env: Adapter, spec: EnvSpec, beside: Adapter | None = None) -> list[float] | None:
    """Sums of what each step of random play shows. None if it fails, which training will report."""
    other = _random_play(beside, spec, _TRACE_STEPS, first_seed=100) if beside else None
    weights, trace = 1 + np.arange(spec.observation_size) % 7, []
    with suppress(InputError, RunError):
        for envs in _random_play(env, spec, _TRACE_STEPS):
            shown = envs.observation[0, envs.acting[0] | envs.ended[0]] @ weights
            trace += [
                float(shown.sum()),
                float(envs.reward[0] @ np.arange(1, 1 + len(spec.agents))),
            ]
            if len(trace) == 2 * _TRACE_STEPS:
                return trace
            if other:
                with _global_generators_kept():
                    next(other)
    return None


def _random_returns(env: Adapter, spec: EnvSpec, limit: int) -> np.ndarray:
    """[episodes, A]"""
    returns, episode = np.zeros((_SIDES_EPISODES, spec.agent_count)), 0
    with suppress(InputError, RunError):
        for envs in _random_play(env, spec, min(limit, _SIDES_STEPS)):
            returns[episode] += envs.reward[0]
            if (episode := episode + (not envs.acting.any())) == _SIDES_EPISODES:
                break
    return returns


def _rise_and_fall_together(returns: np.ndarray) -> bool:
    """Agents with a common goal do, even with small costs of their own."""
    return bool(returns.any() and np.ptp(returns, axis=1).mean() <= 0.25 * returns.mean(1).std())


def _random_play(
    env: Adapter, spec: EnvSpec, limit: int, first_seed: int = 0
) -> Iterator[VectorEnv]:
    """Yields after each step, without end."""
    envs, seed, seats = VectorEnv([env], spec, limit), first_seed, np.arange(spec.agent_count)
    while True:
        envs.reset(0, seed)
        while envs.acting.any():
            action = spec.random_actions(seats, envs.legal[0], mix(seed, seats, envs.steps[0]))
            envs.step(action[None], [0])
            yield envs
        seed += 1


@contextmanager
def _global_generators_kept() -> Iterator[None]:
    """Many environments seed these and draw from them."""
    states = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def _state_size(adapter: Adapter, observe: str | None, sides: int, privileged: bool) -> int:
    if privileged:
        if observe == "state" or len(adapter.agents) == 1:
            raise InputError("policy.train_with_state needs several agents, and env.observe=local")
        observe = "state"
    # A lone agent's observation is all the state there is; an opponent's secrets may be in it.
    if observe == "local" or len(adapter.agents) == 1 or (observe is None and sides > 1):
        return 0
    try:
        adapter.reset(0)
        size = np.asarray(adapter.state(), np.float32).size
    except (NotImplementedError, AttributeError, TypeError, ValueError):
        size = 0
    if observe is None:
        return size if size <= MAX_DEFAULT_STATE_SIZE else 0
    if not 1 <= size <= MAX_OBSERVATION_SIZE:
        raise InputError(
            f"{'policy.train_with_state' if privileged else 'env.observe=state'} needs a state() "
            f"that returns an array of at most {MAX_OBSERVATION_SIZE:,} numbers"
            + "; use env.observe=local"
            * (not privileged)
        )
    return size


def _guess_sides(names: list[str]) -> list[list[int]]:
    """By name, as in adversary_0, adversary_1 and agent_0; or else each for itself."""
    sides: dict[str, list[int]] = {}
    for seat, name in enumerate(names):
        sides.setdefault(name.rstrip("0123456789"), []).append(seat)
    return list(sides.values()) if len(sides) > 1 else [[seat] for seat in range(len(names))]


def _seats_of(teams: Sequence[Sequence[Any]] | None, names: list[str]) -> list[list[int]] | None:
    if not isinstance(teams, list | tuple) or not all(isinstance(t, list | tuple) for t in teams):
        return None
    listed = [str(agent) for team in teams for agent in team]
    if sorted(listed) != sorted(names) or not all(teams):
        raise InputError(f"env.teams must put each of {names} on one side, but names {listed}")
    return [[names.index(str(agent)) for agent in team] for team in teams]
