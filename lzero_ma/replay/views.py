"""The replay buffer as one group of agents reads it."""

import numpy as np

from lzero_ma.nn.groups import AgentGroup
from lzero_ma.replay.buffer import Positions, ReplayBuffer


class AgentView:
    """Each agent's own steps, beside those of the team-mates in its joint action."""

    def __init__(self, buffer: ReplayBuffer, group: AgentGroup) -> None:
        self.buffer, self.group = buffer, group

    def follow(self, start: Positions, steps: int) -> tuple[Positions, np.ndarray]:
        """The positions [steps + 1, N] from these on, and which exist. The last one repeats."""
        path, reached = [start], [start.row >= self.buffer.oldest]
        for _ in range(steps):
            path.append(self._next(path[-1], reached[-1]))
            reached.append(path[-1].row > path[-2].row)
        return Positions(*map(np.stack, zip(*path, strict=True))), np.stack(reached)

    def _next(self, positions: Positions, reached: np.ndarray) -> Positions:
        return positions._replace(
            row=positions.row + self.buffer.read("ahead", positions) * reached
        )

    def paid(self, name: str, positions: Positions) -> np.ndarray:
        """[..., seats] the reward or shaping that led here, for each seat that has a value."""
        return self.buffer.read(name, positions)[..., None]

    def terminated(self, positions: Positions) -> np.ndarray:
        return self.buffer.read("terminated", positions)

    def mates(self, positions: Positions) -> Positions:
        """[..., J] whoever fills each slot of the joint action."""
        return Positions(positions.row[..., None], self.group.mates[positions.seat])

    def joint_action(self, positions: Positions, random: np.random.Generator) -> np.ndarray:
        """[..., E] the action that the dynamics takes at each position."""
        group, mates = self.group, self.mates(positions)
        compact, absent = self.buffer.read("action", mates), ~self.buffer.read("acted", mates)
        # The search fills in an action for every team-mate, even one that has left. Random ones
        # here teach the dynamics that those make no difference.
        absent &= ~absent.all(-1, keepdims=True)
        for index in np.flatnonzero(absent.reshape(-1, len(group.slots)).any(0)):
            slot, where = group.slots[index], absent[..., index]
            draws = random.random((int(where.sum()), slot.dimensions))
            values = np.floor(draws * slot.factors) if slot.factors else 2 * draws - 1
            compact[where, index, : slot.dimensions] = values
        return encode_actions(group, positions.seat, compact)

    def joint_field(self, name: str, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        """A field [n, W] of each slot as [..., n, E], and which entries count [..., E]."""
        group, mates = self.group, self.mates(positions)
        stored = self.buffer.read(name, mates)  # [..., J, n, W]
        parts = [stored[..., index, :, : slot.width] for index, slot in enumerate(group.slots)]
        known = self.buffer.read("acted", mates) & stored.any((-2, -1))
        return np.concatenate(parts, -1), group.present[positions.seat] & known[
            ..., group.entry_slot
        ]

    def learning_mates(self, positions: Positions) -> Positions:
        """The learner's own decisions in the joint actions at these positions [N]."""
        mates = self.mates(positions)
        decided = self.buffer.read("seen", mates) & self.buffer.read("acted", mates)
        return Positions(np.broadcast_to(mates.row, decided.shape)[decided], mates.seat[decided])


class MoveView(AgentView):
    """A game move by move, each seen by whoever made it, with every seat's rewards."""

    def _next(self, positions: Positions, reached: np.ndarray) -> Positions:
        buffer, seats = self.buffer, self.buffer.spec.agent_count
        row = positions.row + buffer.read_rows("next_move", positions.row) * reached
        # Nobody moves in the last row, so it is seen by the next seat that saw the end.
        turn = (np.arange(seats) - positions.seat[:, None] - 1) % seats / seats
        claim = 2 * buffer.read_rows("acted", row) + buffer.read_rows("seen", row) - turn
        return Positions(row, np.where(row > positions.row, claim.argmax(1), positions.seat))

    def paid(self, name: str, positions: Positions) -> np.ndarray:
        return self.buffer.read_rows(name, positions.row)


def encode_actions(group: AgentGroup, seat: np.ndarray, compact: np.ndarray) -> np.ndarray:
    """Compact actions [..., J, D], one for each slot, as the joint action [..., E]."""
    encoded = np.zeros((*compact.shape[:-2], group.width), np.float32)
    for index, (slot, start) in enumerate(zip(group.slots, group.offsets, strict=False)):
        values = compact[..., index, : slot.dimensions]
        if slot.factors:
            np.put_along_axis(encoded, start + slot.offsets + values.astype(int), 1, axis=-1)
        else:
            encoded[..., start : start + slot.width] = values
    return encoded * group.present[seat]
