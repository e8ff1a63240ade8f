"""Which agents share a network, and whose actions its dynamics takes."""

from collections.abc import Sequence

import numpy as np

from lzero_ma.envs.spec import EnvSpec


class AgentGroup:
    """Seats that share a network. Its joint action has J slots and E encoded entries.

    The arrays have a row for each of the environment's A seats; only the members' rows count.
    """

    def __init__(self, spec: EnvSpec, mates: dict[int, Sequence[int]]) -> None:
        """`mates` gives, for each member, the seat that fills each slot."""
        self.members = np.array(list(mates))
        first = int(self.members[0])
        self.slots = tuple(spec.slots[seat] for seat in mates[first])
        self.images = spec.observations[first].images
        self.offsets = np.cumsum([0, *(slot.width for slot in self.slots)])  # [J + 1]
        self.width = int(self.offsets[-1])
        # For each entry [E]: its slot, and its place in that slot.
        self.entry_slot = np.repeat(np.arange(len(self.slots)), np.diff(self.offsets))
        self.entry_place = np.arange(self.width) - self.offsets[self.entry_slot]

        self.member_index = np.full(spec.agent_count, -1)  # [A]; -1 for other groups' seats
        self.member_index[self.members] = np.arange(len(mates))
        self.mates = np.zeros((spec.agent_count, len(self.slots)), int)  # [A, J]
        self.mates[self.members] = list(mates.values())
        self.own_slot = (self.mates == np.arange(spec.agent_count)[:, None]).argmax(1)  # [A]
        self.present = spec.present[self.mates[:, self.entry_slot], self.entry_place]  # [A, E]


def group_seats(spec: EnvSpec, share_parameters: bool, predict_teammates: bool) -> list[AgentGroup]:
    groups: dict[object, dict[int, Sequence[int]]] = {}
    for seat in range(spec.agent_count):
        # In a turn-based game nobody acts at the same time as the agent.
        mates = spec.team_of(seat) if predict_teammates and spec.api != "turns" else (seat,)
        if not spec.observed_state_size:
            # Seen from its own observation, an agent's own action matters most: one slot for it.
            mates = (seat, *(mate for mate in mates if mate != seat))
        slots = tuple(spec.slots[mate] for mate in mates)
        signature = (spec.slots[seat], slots, spec.observations[seat].images)
        groups.setdefault(signature if share_parameters else seat, {})[seat] = mates
    return [AgentGroup(spec, mates) for mates in groups.values()]
