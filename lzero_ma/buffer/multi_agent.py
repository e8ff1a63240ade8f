"""The replay buffer of a team."""

import numpy as np

from lzero_ma.buffer.game_buffer import GameBuffer, Positions, encode_actions
from lzero_ma.buffer.segment import GameSegment
from lzero_ma.ctree import RAW_ACTION_LIMIT
from lzero_ma.model.kinds import Kind

_PARTNER_VARIANCE = 0.01  # given to a partner's continuous action when it stands in for a search


class MultiAgentGameBuffer(GameBuffer):
    """Differs in reading team-mates' columns too: their actions for the dynamics, their search
    results for the policy that predicts them, and their positions for reanalysis."""

    def joint_action(
        self, kind: Kind, positions: Positions, random: np.random.Generator
    ) -> np.ndarray:
        mates = _mates(kind, positions)
        compact, absent = self.read("action", mates), ~self.read("acted", mates)
        # The search fills in an action for every team-mate, even one that has left. Random ones
        # here teach the dynamics that those make no difference.
        absent &= ~absent.all(-1, keepdims=True)
        for index in np.flatnonzero(absent.reshape(-1, len(kind.slots)).any(0)):
            slot, where = kind.slots[index], absent[..., index]
            draws = random.random((int(where.sum()), slot.dimensions))
            values = np.floor(draws * slot.factors) if slot.factors else 2 * draws - 1
            compact[where, index, : slot.dimensions] = values
        return encode_actions(kind, positions.seat, compact)

    def policy_target(self, kind: Kind, positions: Positions) -> tuple[np.ndarray, np.ndarray]:
        mates = _mates(kind, positions)
        stored = self.read("target", mates)  # [..., J, moments, W]
        parts = [stored[..., index, :, : slot.width] for index, slot in enumerate(kind.slots)]
        counts = kind.present[positions.seat] & self.read("acted", mates)[..., kind.entry_slot]
        return np.concatenate(parts, -1), counts

    def to_reanalyse(self, kind: Kind, positions: Positions) -> Positions:
        mates = _mates(kind, positions)
        searches = self.read("seen", mates) & self.read("acted", mates)
        return Positions(np.broadcast_to(mates.row, searches.shape)[searches], mates.seat[searches])

    def _targets(self, segment: GameSegment) -> np.ndarray:
        """A partner that does not learn is predicted from what it did."""
        targets = super()._targets(segment).copy()
        partners = segment.acted & ~segment.seen
        for seat in np.flatnonzero(partners.any(0)):
            slot, rows = self.spec.slots[seat], np.flatnonzero(partners[:, seat])
            action = segment.action[rows, seat, : slot.dimensions]
            targets[rows, seat] = 0
            if slot.factors:
                targets[rows[:, None], seat, 0, slot.offsets + action.astype(int)] = 1
            else:
                targets[rows, seat, 0, : slot.width] = np.arctanh(
                    action * np.tanh(RAW_ACTION_LIMIT)
                )
                targets[rows, seat, 1, : slot.width] = _PARTNER_VARIANCE
        return targets


def _mates(kind: Kind, positions: Positions) -> Positions:
    """[..., J] whoever fills each slot of the joint action."""
    return Positions(positions.row[..., None], kind.mates[positions.seat])
