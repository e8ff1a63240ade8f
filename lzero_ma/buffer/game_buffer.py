"""The replay buffer: a ring of game segments' rows, and what is read from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from lzero_ma.buffer.segment import GameSegment
from lzero_ma.buffer.sum_tree import SumTree
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.model.features import Inputs
from lzero_ma.model.kinds import Kind


class Positions(NamedTuple):
    """Agents at moments. A row is named by its place in the whole run, not in the ring."""

    row: np.ndarray
    seat: np.ndarray


def row_layout(spec: EnvSpec) -> dict[str, tuple[tuple[int, ...], Any]]:
    """The shape and type of each array's row."""
    seats, moments = spec.agent_count, 2 if spec.any_continuous else 1
    return {
        "observation": ((seats, spec.observation_size), spec.observation_dtype),
        "state": ((spec.state_size,), np.float32),
        "legal": ((seats, spec.slot_width * spec.any_discrete), bool),
        "action": ((seats, spec.action_dimensions), np.float32),
        "target": ((seats, moments, spec.slot_width), np.float32),
        **dict.fromkeys(("reward", "shaping"), ((seats,), np.float32)),
        **dict.fromkeys(("seen", "acted", "terminated"), ((seats,), bool)),
        # How many rows away the seat's next and previous rows are; 0 if it has none.
        **dict.fromkeys(("ahead", "behind"), ((seats,), np.int32)),
        "env_step": ((), np.int64),
    }


def row_bytes(spec: EnvSpec) -> int:
    sizes = (
        np.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in row_layout(spec).values()
    )
    return int(sum(sizes)) + 10 * spec.agent_count  # and the sum trees


class GameBuffer:
    """Holds the newest `capacity` rows. Memory is taken as it fills, and then stays level."""

    def __init__(
        self, spec: EnvSpec, kinds: Sequence[Kind], capacity: int, envs: int, history: int
    ) -> None:
        self.spec, self.kinds, self.capacity, self.history = spec, kinds, capacity, history
        self.arrays = {
            name: np.zeros((capacity, *shape), dtype)
            for name, (shape, dtype) in row_layout(spec).items()
        }
        self.rows = 0  # ever added
        self._latest = np.full((envs, spec.agent_count), -1)  # each seat's newest row
        # A position can be drawn once its outcome is known, and until it is overwritten.
        self._trees = [SumTree(capacity * len(kind.members)) for kind in kinds]
        self._new_weights = np.ones(len(kinds))

    @property
    def oldest(self) -> int:
        return max(0, self.rows - self.capacity)

    def add(self, segment: GameSegment, env_step: int) -> None:
        start, count = self.rows, len(segment)
        if count > self.capacity:
            raise ValueError(f"a segment of {count} rows does not fit a buffer of {self.capacity}")
        self.rows += count
        rows = np.arange(start, self.rows)
        place = rows % self.capacity
        derived = {"ahead": 0, "behind": 0, "env_step": env_step, "target": self._targets(segment)}
        derived["legal"] = segment.legal[..., : self.arrays["legal"].shape[-1]]
        for name, array in self.arrays.items():
            array[place] = derived[name] if name in derived else getattr(segment, name)

        within = segment.previous_rows()
        earlier = np.where(segment.seen & ~segment.first, self._latest[segment.env], -1)
        previous = np.where(within >= 0, within + start, earlier)
        index, seat = np.nonzero(previous >= self.oldest)
        linked = Positions(previous[index, seat], seat)
        self.arrays["behind"][place[index], seat] = rows[index] - linked.row
        self.arrays["ahead"][linked.row % self.capacity, seat] = rows[index] - linked.row
        index, seen_seat = np.nonzero(segment.seen)
        np.maximum.at(self._latest, (segment.env[index], seen_seat), rows[index])

        for number, (kind, tree) in enumerate(zip(self.kinds, self._trees, strict=True)):
            members = len(kind.members)
            tree.set((place[:, None] * members + np.arange(members)).ravel(), 0)
            ours = kind.member_index[seat] >= 0
            leaves = self._leaves(kind, Positions(linked.row[ours], seat[ours]))
            tree.set(leaves, self._new_weights[number])

    def can_sample(self, kind: int) -> bool:
        return self._trees[kind].total > 0

    def sample(self, kind: int, uniforms: np.ndarray) -> tuple[Positions, np.ndarray]:
        """One position of this kind for each of `uniforms`, and the weight it was drawn by."""
        tree, members = self._trees[kind], self.kinds[kind].members
        leaves = tree.sample(uniforms.ravel()).reshape(uniforms.shape)
        place, member = np.divmod(leaves, len(members))
        rows = self.oldest + (place - self.oldest) % self.capacity
        return Positions(rows, members[member]), tree.weights[leaves]

    def set_weights(self, kind: int, positions: Positions, weights: np.ndarray) -> None:
        """New positions enter with the largest of these, so each is soon replayed."""
        held = positions.row >= self.oldest
        if held.any():
            kept = Positions(positions.row[held], positions.seat[held])
            self._trees[kind].set(self._leaves(self.kinds[kind], kept), weights[held])
            self._new_weights[kind] = weights[held].max()

    def read(self, name: str, positions: Positions) -> np.ndarray:
        array = self.arrays[name]
        flat = positions.row % self.capacity * self.spec.agent_count + positions.seat
        return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:]).take(flat, axis=0)

    def read_rows(self, name: str, rows: np.ndarray) -> np.ndarray:
        return self.arrays[name].take(rows % self.capacity, axis=0)

    def follow(self, start: Positions, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Each seat's rows [steps + 1, ...], and which exist. Past the end, the last repeats."""
        rows, reached = [start.row], [start.row >= self.oldest]
        for _ in range(steps):
            ahead = self.read("ahead", Positions(rows[-1], start.seat)) * reached[-1]
            rows.append(rows[-1] + ahead)
            reached.append(ahead > 0)
        return np.stack(rows), np.stack(reached)

    def inputs(self, positions: Positions) -> Inputs:
        """For positions [N]. Where a history is short, its first observation repeats."""
        rows = [positions.row]
        for _ in range(self.history - 1):
            earlier = rows[0] - self.read("behind", Positions(rows[0], positions.seat))
            rows.insert(0, np.where(earlier >= self.oldest, earlier, rows[0]))
        observation = self.read(
            "observation", Positions(np.stack(rows, 1), positions.seat[:, None])
        )
        return Inputs(observation, self.read_rows("state", positions.row), positions.seat)

    def legal(self, positions: Positions) -> np.ndarray:
        if self.spec.any_discrete:
            return self.read("legal", positions)
        return self.spec.present[positions.seat]

    def joint_action(
        self, kind: Kind, positions: Positions, random: np.random.Generator
    ) -> np.ndarray:
        """[..., E] the action that the dynamics takes at each position."""
        return encode_actions(kind, positions.seat, self.read("action", positions)[..., None, :])

    def policy_target(self, kind: Kind, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        """The stored search results [..., moments, E], and which entries count [..., E]."""
        counts = kind.present[positions.seat] & self.read("acted", positions)[..., None]
        return self.read("target", positions)[..., : kind.width], counts

    def to_reanalyse(self, kind: Kind, positions: Positions) -> Positions:
        """The searches that renew the policy targets at these positions [N]."""
        return positions

    def write_targets(self, positions: Positions, target: np.ndarray) -> None:
        held, stored = positions.row >= self.oldest, self.arrays["target"]
        place = positions.row[held] % self.capacity
        stored[place, positions.seat[held]] = target[held, : stored.shape[2]]

    def state_dict(self) -> dict[str, Any]:
        used = min(self.rows, self.capacity)
        trees = zip(self.kinds, self._trees, strict=True)
        return {
            "rows": self.rows,
            "latest": self._latest,
            "new_weights": self._new_weights,
            "arrays": {name: array[:used] for name, array in self.arrays.items()},
            "weights": [tree.weights[: used * len(kind.members)] for kind, tree in trees],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows = state["rows"]
        self._latest[:], self._new_weights[:] = state["latest"], state["new_weights"]
        for name, array in self.arrays.items():
            array[: min(self.rows, self.capacity)] = state["arrays"][name]
        for tree, weights in zip(self._trees, state["weights"], strict=True):
            tree.load(weights)

    def _targets(self, segment: GameSegment) -> np.ndarray:
        return segment.notes["target"][:, :, : self.arrays["target"].shape[2]]

    def _leaves(self, kind: Kind, positions: Positions) -> np.ndarray:
        return positions.row % self.capacity * len(kind.members) + kind.member_index[positions.seat]


def encode_actions(kind: Kind, seat: np.ndarray, compact: np.ndarray) -> np.ndarray:
    """Compact actions [..., J, D], one for each slot, as the joint action [..., E]."""
    encoded = np.zeros((*compact.shape[:-2], kind.width), np.float32)
    for index, (slot, start) in enumerate(zip(kind.slots, kind.offsets, strict=False)):
        values = compact[..., index, : slot.dimensions]
        if slot.factors:
            np.put_along_axis(encoded, start + slot.offsets + values.astype(int), 1, axis=-1)
        else:
            encoded[..., start : start + slot.width] = values
    return encoded * kind.present[seat]
