"""`lzero-ma check`: plays an environment at random and says what training would make of it."""

import time
import zlib
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lzero_ma.algorithms.player import ActMode
from lzero_ma.config.script import Script
from lzero_ma.errors import InputError, RunError
from lzero_ma.league.runs import matchmaker_for
from lzero_ma.replay.buffer import row_bytes
from lzero_ma.rollout.arena import Arena
from lzero_ma.rollout.matches import Match
from lzero_ma.rollout.random_player import RandomPlayer
from lzero_ma.rollout.setup import Setup, prepare

_EPISODES, _STEPS = 20, 3000  # it stops after the episode that reaches either
_APIS = {
    "gymnasium": "Gymnasium",
    "parallel": "PettingZoo parallel",
    "turns": "PettingZoo turn-based",
}


@dataclass
class Findings:
    facts: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # each would stop training

    def __str__(self) -> str:
        lines = [*self.facts, *(f"warning: {text}" for text in self.warnings)]
        lines += [f"stops training: {text}" for text in self.problems]
        return "\n".join(lines if self.problems else [*lines, "Nothing found would stop training."])


@dataclass
class _Trace:
    fingerprint: int = 0
    rewards: list[np.ndarray] = field(default_factory=list)  # [A] at each step
    terminated: bool = False
    outside: set[str] = field(default_factory=set)  # agents whose observations left their space
    seconds: float = 0.0


def check(script: Script, options: Mapping[str, Any]) -> Findings:
    findings = Findings()
    setup = prepare(script.env, script.options, options)
    try:
        _describe(setup, findings)
        matchmaker_for(setup)
        _play(setup, findings)
    except (InputError, RunError) as error:
        findings.problems.append(str(error))
    return findings


def _describe(setup: Setup, findings: Findings) -> None:
    spec = setup.spec
    findings.facts.append(f"environment: {setup.config.env.env_id} ({_APIS[spec.api]})")
    for agent, seen, acts in zip(spec.agents, spec.observations, spec.actions, strict=True):
        notes = [f"{seen.size:,} numbers", *(f"an image {shape}" for shape in seen.images)]
        masked = seen.has_mask or (spec.masks_in_info and acts.slot.factors)
        findings.facts.append(
            f"{agent}: observation space {_one_line(seen.space)} ({', '.join(notes)}); "
            f"action space {_one_line(acts.space)}{', masked' if masked else ''}"
        )
    state = f"{spec.state_size:,} numbers" if spec.state_size else "not used"
    findings.facts.append(
        f"global state: {state}; a stored step takes {row_bytes(spec, {}):,} bytes"
    )
    if len(spec.teams) > 1:
        sides = (", ".join(spec.agents[seat] for seat in team) for team in spec.teams)
        findings.facts.append(f"sides: {' against '.join(sides)}")


def _play(setup: Setup, findings: Findings) -> None:
    limit = setup.config.env.max_episode_steps
    traces: list[_Trace] = []
    with closing(Arena(setup)) as arena:
        while len(traces) < _EPISODES and sum(len(trace.rewards) for trace in traces) < _STEPS:
            traces.append(_episode(arena, len(traces)))
        first_again = _episode(arena, 0)
    # Resuming replays an episode in a new instance, whatever the old one had played before.
    with closing(Arena(setup)) as arena:
        again = [_episode(arena, len(traces) - 1), first_again]
    lengths = [len(trace.rewards) for trace in traces]
    rewards = np.concatenate([trace.rewards for trace in traces])
    returns = [np.sum(trace.rewards, 0).mean() for trace in traces]
    repeats = [trace.fingerprint for trace in again] == [traces[i].fingerprint for i in (-1, 0)]
    true_endings = sum(trace.terminated for trace in traces)
    shared = (
        ""
        if rewards.shape[1] == 1
        else ", shared"
        if not np.ptp(rewards, axis=1).any()
        else ", individual"
    )
    findings.facts += [
        f"seeding: one seed {'gives' if repeats else 'does not give'} the same episode twice",
        f"endings: {true_endings} terminated and {len(traces) - true_endings} truncated in "
        f"{len(traces)} random episodes of {min(lengths):,} to {max(lengths):,} steps",
        f"rewards: {rewards.min():.4g} to {rewards.max():.4g}{shared}; "
        f"random play returns {np.mean(returns):.4g}",
        f"speed: {sum(lengths) / sum(trace.seconds for trace in traces):,.0f} steps/s on one core",
    ]
    if not repeats:
        findings.warnings.append("it does not follow its seed, so runs will not repeat exactly")
    if max(lengths) >= limit:
        findings.warnings.append(
            f"an episode did not end; env.max_episode_steps cut it at {limit:,}"
        )
    if not rewards.any():
        findings.warnings.append("random play earned no reward, so learning may never start")
    if outside := sorted(set().union(*(trace.outside for trace in traces))):
        findings.warnings.append(f"observations of {', '.join(outside)} leave their declared space")


def _episode(arena: Arena, seed: int) -> _Trace:
    spec, envs, trace = arena.spec, arena.envs, _Trace()
    player = RandomPlayer(spec)
    arena.begin(0, Match(seed, ("random",) * spec.agent_count))
    while arena.matches[0] is not None:
        shown = envs.observation[0, envs.acting[0]].tobytes() + envs.reward.tobytes()
        trace.fingerprint = zlib.crc32(shown + envs.state.tobytes(), trace.fingerprint)
        for seat in envs.time_steps[0].acting:
            space, observation = (
                spec.observations[seat].space,
                envs.time_steps[0].observations[seat],
            )
            if hasattr(space, "low") and hasattr(space, "high"):
                values = np.reshape(observation, space.low.shape).astype(space.low.dtype)
                if (values < space.low).any() or (values > space.high).any():
                    trace.outside.add(spec.agents[seat])
        action = arena.decide(lambda _: (player, ActMode()))
        start = time.perf_counter()
        arena.step(action)
        trace.seconds += time.perf_counter() - start
        trace.rewards.append(envs.reward[0].copy())
    trace.fingerprint = zlib.crc32(envs.reward.tobytes(), trace.fingerprint)
    trace.terminated = bool(envs.terminated.any())
    return trace


def _one_line(space: object) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= 120 else text[:117] + "..."
