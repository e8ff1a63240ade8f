"""The replay buffer: a ring of game segments' rows, and what is read from them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lzero_ma.envs.spec import EnvSpec
from lzero_ma.nn.features import Inputs, privileged_inputs
from lzero_ma.nn.groups import AgentGroup
from lzero_ma.replay.segment import GameSegment
from lzero_ma.replay.sum_tree import SumTree

# What an algorithm stores beside the steps themselves: each field's shape, for one seat.
Fields = Mapping[str, tuple[int, ...]]


class Positions(NamedTuple):
    """Agents at moments. A row is named by its place in the whole run, not in the ring."""

    row: np.ndarray
    seat: np.ndarray

    def at(self, index: Any) -> "Positions":
        return Positions(self.row[index], self.seat[index])

    def flat(self) -> "Positions":
        return Positions(self.row.ravel(), self.seat.ravel())


def row_layout(spec: EnvSpec, fields: Fields) -> dict[str, tuple[tuple[int, ...], Any]]:
    """The shape and type of each array's row."""
    seats = spec.agent_count
    return {
        "observation": ((seats, spec.observation_size), spec.observation_dtype),
        "state": ((spec.state_size,), np.float32),
        "legal": ((seats, spec.slot_width * spec.any_discrete), bool),
        "action": ((seats, spec.action_dimensions), np.float32),
        **{name: ((seats, *shape), np.float32) for name, shape in fields.items()},
        **dict.fromkeys(("reward", "shaping"), ((seats,), np.float32)),
        **dict.fromkeys(("seen", "acted", "terminated"), ((seats,), bool)),
        # How many rows away the seat's next and previous rows are; 0 if it has none.
        **dict.fromkeys(("ahead", "behind"), ((seats,), np.int32)),
        "next_move": ((), np.int32),  # the same for the episode's next row, whoever moves in it
    }


def row_bytes(spec: EnvSpec, fields: Fields) -> int:
    sizes = (
        np.prod(shape) * np.dtype(dtype).itemsize
        for shape, dtype in row_layout(spec, fields).values()
    )
    return int(sum(sizes)) + 10 * spec.agent_count  # and the sum trees


class ReplayBuffer:
    """Holds the newest `capacity` rows. Memory is taken as it fills, and then stays level."""

    def __init__(
        self,
        spec: EnvSpec,
        groups: Sequence[AgentGroup],
        capacity: int,
        envs: int,
        history: int,
        fields: Fields,
        sees_team: bool = False,
        by_move: bool = False,  # each row holds what one move paid, so no reward comes late
    ) -> None:
        self.spec, self.groups, self.capacity, self.history = spec, groups, capacity, history
        self._by_move = by_move
        self._privileged = sees_team or spec.state_is_privileged
        self.arrays = {
            name: np.zeros((capacity, *shape), dtype)
            for name, (shape, dtype) in row_layout(spec, fields).items()
        }
        self.rows = 0  # ever added
        self._latest = np.full((envs, spec.agent_count), -1)  # each seat's newest row
        # A position can be drawn once its outcome is known, and until it is overwritten.
        self._trees = [SumTree(capacity * len(group.members)) for group in groups]
        self._new_weights = np.ones(len(groups))

    @property
    def oldest(self) -> int:
        return max(0, self.rows - self.capacity)

    @property
    def holds_ending(self) -> bool:
        return bool(self.arrays["terminated"][: self.rows].any())

    def add(self, segment: GameSegment, **fields: np.ndarray) -> float:
        """Returns the largest reward that now stands at a row of a seat that has left."""
        start, count = self.rows, len(segment)
        if count > self.capacity:
            raise ValueError(f"a segment of {count} rows does not fit a buffer of {self.capacity}")
        self.rows += count
        rows = np.arange(start, self.rows)
        place = rows % self.capacity
        derived = {"ahead": 0, "behind": 0, "next_move": 0, **fields}
        derived["legal"] = segment.legal[..., : self.arrays["legal"].shape[-1]]
        for name, array in self.arrays.items():
            array[place] = derived[name] if name in derived else getattr(segment, name)

        row, seat, last = segment.late_rewards()
        last = np.where(last >= 0, last + start, self._latest[segment.env[row], seat])
        held = (last >= self.oldest) & (not self._by_move)
        at = last[held] % self.capacity, seat[held]
        for name in ("reward", "shaping"):
            np.add.at(self.arrays[name], at, getattr(segment, name)[row, seat][held])

        follows = np.diff(segment.env, prepend=-1) == 0
        before = np.where(follows, rows - 1, self._latest.max(1)[segment.env])
        goes_on = (segment.step > 0) & (before >= self.oldest)
        self.arrays["next_move"][before[goes_on] % self.capacity] = (rows - before)[goes_on]

        within = segment.previous_rows()
        earlier = np.where(segment.seen & ~segment.first, self._latest[segment.env], -1)
        previous = np.where(within >= 0, within + start, earlier)
        index, seat = np.nonzero(previous >= self.oldest)
        linked = Positions(previous[index, seat], seat)
        self.arrays["behind"][place[index], seat] = rows[index] - linked.row
        self.arrays["ahead"][linked.row % self.capacity, seat] = rows[index] - linked.row
        index, seen_seat = np.nonzero(segment.seen)
        np.maximum.at(self._latest, (segment.env[index], seen_seat), rows[index])

        for number, (group, tree) in enumerate(zip(self.groups, self._trees, strict=True)):
            members = len(group.members)
            tree.set((place[:, None] * members + np.arange(members)).ravel(), 0)
            ours = group.member_index[seat] >= 0
            leaves = self._leaves(group, Positions(linked.row[ours], seat[ours]))
            tree.set(leaves, self._new_weights[number])
        return float(np.abs(self.arrays["reward"][at]).max(initial=0))

    def can_sample(self, group: int) -> bool:
        return self._trees[group].total > 0

    def sample(self, group: int, uniforms: np.ndarray) -> tuple[Positions, np.ndarray]:
        """One position of this group for each of `uniforms`, and the weight it was drawn by.
        Positions lie in order of age, from the oldest at 0 to the newest at 1."""
        tree, members = self._trees[group], self.groups[group].members
        start = tree.before(self.oldest % self.capacity * len(members)) / tree.total
        uniforms = (start + np.minimum(uniforms, 1 - 1e-12)) % 1
        leaves = tree.sample(uniforms.ravel()).reshape(uniforms.shape)
        place, member = np.divmod(leaves, len(members))
        rows = self.oldest + (place - self.oldest) % self.capacity
        return Positions(rows, members[member]), tree.weights[leaves]

    def set_weights(self, group: int, positions: Positions, weights: np.ndarray) -> None:
        """New positions enter with the largest of these, so each is soon replayed."""
        held = positions.row >= self.oldest
        if held.any():
            kept = Positions(positions.row[held], positions.seat[held])
            self._trees[group].set(self._leaves(self.groups[group], kept), weights[held])
            self._new_weights[group] = weights[held].max()

    def read(self, name: str, positions: Positions) -> np.ndarray:
        array = self.arrays[name]
        flat = positions.row % self.capacity * self.spec.agent_count + positions.seat
        return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]).take(flat, axis=0)

    def read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.arrays[name].take(rows % self.capacity, axis=0)

    def past(self, positions: Positions, steps: int) -> np.ndarray:
        """[steps + 1, N] each seat's rows up to these. An episode's first one repeats."""
        rows = [positions.row]
        for _ in range(steps):
            earlier = rows[-1] - self.read("behind", Positions(rows[-1], positions.seat))
            rows.append(np.where(earlier >= self.oldest, earlier, rows[-1]))
        return np.stack(rows[::-1])

    def inputs(self, positions: Positions) -> Inputs:
        """For positions [N]."""
        row, seat = positions
        history = Positions(self.past(positions, self.history - 1).T, seat[:, None])
        state, memory, privileged = self.read_rows("state", row), None, None
        if "memory" in self.arrays:
            last = Positions(self.past(positions, 1)[0], seat)
            parts = self.read("memory", last), self.own_action(last), np.ones((len(row), 1), "f")
            memory = np.concatenate(parts, 1) * (last.row != row)[:, None]
        if self._privileged:
            privileged = privileged_inputs(
                self.spec, self.read_rows("observation", row), state, seat
            )
        return Inputs(self.read("observation", history), state, seat, memory, row, privileged)

    def own_action(self, positions: Positions) -> np.ndarray:
        """[N, W]"""
        return self.spec.encoded(positions.seat, self.read("action", positions))

    def legal(self, positions: Positions) -> np.ndarray:
        if self.spec.any_discrete:
            return self.read("legal", positions)
        return self.spec.present[positions.seat]

    def write(self, name: str, positions: Positions, values: np.ndarray) -> None:
        held = positions.row >= self.oldest
        if not held.all():
            positions, values = positions.at(held), values[held]
        self.arrays[name][positions.row % self.capacity, positions.seat] = values

    def state_dict(self) -> dict[str, Any]:
        used = min(self.rows, self.capacity)
        trees = zip(self.groups, self._trees, strict=True)
        return {
            "rows": self.rows,
            "latest": self._latest,
            "new_weights": self._new_weights,
            "arrays": {name: array[:used] for name, array in self.arrays.items()},
            "weights": [tree.weights[: used * len(group.members)] for group, tree in trees],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows = state["rows"]
        self._latest[:], self._new_weights[:] = state["latest"], state["new_weights"]
        for name, array in self.arrays.items():
            array[: min(self.rows, self.capacity)] = state["arrays"][name]
        for tree, weights in zip(self._trees, state["weights"], strict=True):
            tree.load(weights)

    def _leaves(self, group: AgentGroup, positions: Positions) -> np.ndarray:
        return (
            positions.row % self.capacity * len(group.members) + group.member_index[positions.seat]
        )
