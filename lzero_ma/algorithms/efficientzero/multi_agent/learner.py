"""The planner's learner for several agents."""

from dataclasses import replace

import numpy as np

from lzero_ma.algorithms.efficientzero.learner import PlannerLearner
from lzero_ma.ctree import RAW_ACTION_LIMIT
from lzero_ma.replay.segment import GameSegment

_PARTNER_VARIANCE = 0.01  # given to a partner's continuous action when it stands in for a search


class MultiAgentPlannerLearner(PlannerLearner):
    """Differs in that a partner that does not learn is predicted from what it did, and
    that agents who plan jointly all seek their team's mean reward."""

    def for_storage(self, segment: GameSegment) -> tuple[GameSegment, np.ndarray]:
        if self.config.planning == "joint":
            paid, side = segment.seen & ~segment.first, self.policy.spec.side
            shares = (side[:, None] == side) * paid[:, None]  # [R, A, A]
            shares = shares / shares.sum(2, keepdims=True).clip(1)
            reward, shaping = (
                np.where(paid, (shares @ own[..., None])[..., 0], own)
                for own in (segment.reward, segment.shaping)
            )
            segment = replace(segment, reward=reward, shaping=shaping)
        targets = super().for_storage(segment)[1].copy()
        partners = segment.acted & ~segment.seen
        for seat in np.flatnonzero(partners.any(0)):
            slot, rows = self.policy.spec.slots[seat], np.flatnonzero(partners[:, seat])
            action = segment.action[rows, seat, : slot.dimensions]
            targets[rows, seat] = 0
            if slot.factors:
                targets[rows[:, None], seat, 0, slot.offsets + action.astype(int)] = 1
            else:
                targets[rows, seat, 0, : slot.width] = np.arctanh(
                    action * np.tanh(RAW_ACTION_LIMIT)
                )
                targets[rows, seat, 1, : slot.width] = _PARTNER_VARIANCE
        return segment, targets
