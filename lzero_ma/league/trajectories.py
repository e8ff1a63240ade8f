"""Trajectory files: JSON lines, one for each decision. docs/partners.md gives the format."""

import copy
import gzip
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from lzero_ma.algorithms.player import ActMode, View
from lzero_ma.config.option import brief
from lzero_ma.envs.observations import MASK_KEY
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.envs.vector import read_agent
from lzero_ma.errors import InputError, nearest
from lzero_ma.files import replacing
from lzero_ma.rollout.arena import Arena
from lzero_ma.rollout.matches import Episode, Match
from lzero_ma.workers.pool import Resource
from lzero_ma.workers.state import SETUP, WorkerState

HEADER = {"format": "lzero-ma trajectories", "version": 1}
KEYS: tuple[str, ...] = ("episode", "agent", "observation", "action", "state", MASK_KEY)
KEYS += ("reward", "terminated", "truncated")  # cloning reads none of these
MAX_LINE_BYTES, MAX_BYTES = 2**26, 2**33  # of text in a line; of arrays for a whole file


@dataclass(frozen=True)
class Trajectories:
    """N decisions. Those of one agent in one episode, a stream, lie together and in order."""

    episode: np.ndarray  # [N] numbered from 0 in the order of appearance
    view: View  # whose memory is empty
    action: np.ndarray  # [N, D] compact

    def __len__(self) -> int:
        return len(self.episode)

    def __getitem__(self, rows: np.ndarray) -> "Trajectories":
        return Trajectories(self.episode[rows], self.view[rows], self.action[rows])

    def places(self) -> np.ndarray:
        """[N] each decision's place in its stream."""
        rows = np.arange(len(self))
        return rows - np.maximum.accumulate(np.where(self.view.first, rows, 0))


def write_trajectories(path: Path, decisions: Iterator[dict[str, Any]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        out: Any = gzip.GzipFile("", "wb", 6, file, mtime=0) if path.suffix == ".gz" else file
        out.write(json.dumps(HEADER).encode() + b"\n")
        for decision in decisions:
            text = json.dumps(decision, default=lambda array: array.tolist(), separators=(",", ":"))
            out.write(text.encode() + b"\n")
        if out is not file:
            out.close()


def record_trajectories(
    path: Path, matches: Sequence[Match], resource: Callable[[str], Resource], mode: ActMode
) -> list[Episode]:
    """Plays the matches one by one, and writes down every seat's decisions."""
    worker_state = WorkerState()
    played: list[Episode] = []
    names = {SETUP, *(name for match in matches for name in match.seats)}
    worker_state.receive({name: resource(name).fetch() for name in names})
    setup, spec = worker_state.setup, worker_state.setup.spec

    def decisions(arena: Arena) -> Iterator[dict[str, Any]]:
        for number, match in enumerate(matches):
            arena.begin(0, match)
            lines: dict[int, dict[str, Any]] = {}  # each seat's newest, until its outcome is known
            while arena.matches[0] is not None:
                action = arena.decide(lambda name: (worker_state.player(name), mode))
                time_step = arena.envs.time_steps[0]
                for seat in time_step.acting:
                    line: dict[str, Any] = {"episode": number, "agent": spec.agents[seat]}
                    line["observation"] = time_step.observations[seat]
                    line["action"] = spec.actions[seat].decode(action[:, seat])[0]
                    if spec.state_size:
                        line["state"] = arena.envs.state[0]
                    if (mask := time_step.infos[seat].get(MASK_KEY)) is not None:
                        line[MASK_KEY] = mask
                    if seat in lines:
                        yield lines.pop(seat)
                    lines[seat] = copy.deepcopy(line) | {"reward": 0.0}
                    lines[seat] |= {"terminated": False, "truncated": False}
                played.extend(arena.step(action).values())
                for seat, line in lines.items():
                    line["reward"] += float(arena.envs.reward[0, seat])
                    if arena.envs.ended[0, seat]:
                        line["terminated"] = bool(arena.envs.terminated[0, seat])
                        line["truncated"] = not line["terminated"]
            yield from lines.values()

    with closing(Arena(setup, evaluating=True)) as arena:
        write_trajectories(path, decisions(arena))
    return played


def read_trajectories(path: Path, spec: EnvSpec) -> Trajectories:
    numbers: dict[Any, int] = {}
    rows, size = [], 0
    for number, line in _lines(path):
        try:
            decision = json.loads(line, object_pairs_hook=_once_each)
            if not isinstance(decision, dict):
                raise ValueError("a line must be one JSON object")
            if "format" in decision:  # files that were joined have several
                if decision != HEADER:
                    raise ValueError(f"the header must be {json.dumps(HEADER)}")
                continue
            episode, *parts = _parse(decision, spec)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {number}: a line must be one JSON object "
                f"({error.msg}, at character {error.pos + 1})"
            ) from None
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        rows.append((numbers.setdefault(episode, len(numbers)), *parts))
        if (size := size + 500 + sum(np.asarray(part).nbytes for part in parts)) > MAX_BYTES:
            raise InputError(f"{path} would take over {MAX_BYTES // 2**30} GB of memory")
    if not rows:
        raise InputError(f"{path} holds no decision")
    rows.sort(key=lambda row: row[:2])
    episodes, seat, observation, state, legal, action = map(np.array, zip(*rows, strict=True))
    first = np.diff(episodes * spec.agent_count + seat, prepend=-1) != 0
    memory, seed = np.zeros((len(rows), 0), np.float32), np.zeros(len(rows), np.uint64)
    return Trajectories(
        episodes, View(seat, observation, state, legal, first, memory, seed), action
    )


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    number = 0
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                number += 1
                if len(line) == MAX_LINE_BYTES:
                    raise InputError(f"{path}, line {number}: a line may have at most 64 MB")
                if line.removeprefix(b"\xef\xbb\xbf").strip():
                    yield number, line
    except (OSError, EOFError, zlib.error) as error:
        place = f"{path}, after line {number}" if number else path
        raise InputError(
            f"cannot read {place}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"{brief(twice)} is given twice")
    return found


def _parse(decision: dict[str, Any], spec: EnvSpec) -> tuple[Any, ...]:
    for key in decision.keys() - KEYS:
        raise ValueError(f"unknown key {brief(key)}; did you mean {nearest(key[:99], KEYS)!r}?")
    needed = ["episode", "observation", "action", *(["agent"] if spec.agent_count > 1 else [])]
    for key in needed:
        if key not in decision:
            raise ValueError(f"{key!r} is missing")
    if type(decision["episode"]) not in (int, str):
        raise ValueError(
            f"'episode' must be a whole number or text, not {brief(decision['episode'])}"
        )
    if (agent := str(decision.get("agent", spec.agents[0]))) not in spec.agents:
        raise ValueError(f"the agent {brief(agent)} is not one of {list(spec.agents)}")
    seat = spec.agents.index(agent)
    observation, legal = (
        np.zeros(spec.observation_size, spec.observation_dtype),
        spec.present[seat].copy(),
    )
    seen = _with_keys(decision["observation"], spec.observations[seat].space)
    with np.errstate(all="ignore"):
        read_agent(spec, seat, seen, decision, observation, legal)
        state = np.ravel(np.array(decision.get("state", []) if spec.state_size else [], np.float32))
    if len(state) != spec.state_size:
        raise ValueError(
            f"'state' must have {spec.state_size} numbers; env.observe=local needs none"
        )
    if not (np.abs(np.concatenate([observation, state])) < 1e18).all():
        raise ValueError("the observation or state holds a NaN or an infinity")
    codec, action = spec.actions[seat], np.zeros(spec.action_dimensions, np.float32)
    try:
        action[: codec.slot.dimensions] = codec.encode(decision["action"])
    except (ValueError, TypeError):
        raise ValueError(
            f"the action {brief(decision['action'])} is not in {codec.space}"
        ) from None
    slot = spec.slots[seat]
    if slot.factors and not legal[slot.offsets + action[: slot.dimensions].astype(int)].all():
        raise ValueError(f"the action {brief(decision['action'])} is masked")
    return decision["episode"], seat, observation, state, legal, action


def _with_keys(value: Any, space: spaces.Space[Any]) -> Any:
    """JSON turns a Dict space's whole-number keys into text."""
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        return {k: _with_keys(value[str(k)], part) for k, part in space.items() if str(k) in value}
    if isinstance(space, spaces.Tuple) and isinstance(value, list) and len(value) == len(space):
        return list(map(_with_keys, value, space))
    return value
