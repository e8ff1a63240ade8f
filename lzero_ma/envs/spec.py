"""What an environment looks like to a policy: its agents, their spaces and the padding."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
from gymnasium import spaces

from lzero_ma.envs.actions import ActionCodec, Slot
from lzero_ma.envs.observations import ObservationCodec
from lzero_ma.envs.space_json import space_from_json, space_to_json
from lzero_ma.errors import InputError
from lzero_ma.seeding import uniforms

MAX_AGENTS = 1024
Codec = TypeVar("Codec")


class EnvSpec:
    """A agents, numbered by their place in `agents`, which is called their seat."""

    def __init__(
        self,
        agents: Sequence[str],
        observation_spaces: Sequence[spaces.Space[Any]],
        action_spaces: Sequence[spaces.Space[Any]],
        *,
        api: str,  # "gymnasium", "tuples", "parallel" or "turns"
        state_size: int = 0,  # 0 unless the agents, or their training, observe the global state
        state_is_privileged: bool = False,  # only their training does
        common_reward: bool = False,  # each agent is paid its team's sum
        teams: Sequence[Sequence[int]] | None = None,
        masks_in_info: bool = False,
        action_bins: int | None = None,
        max_last_channels: int | None = None,  # an image's last axis, if longer, is its width
    ) -> None:
        if not 1 <= len(agents) <= MAX_AGENTS:
            raise InputError(f"there are {len(agents):,} agents; from 1 to {MAX_AGENTS:,} can play")
        self.agents = tuple(agents)
        self.api, self.state_size, self.masks_in_info = api, state_size, masks_in_info
        self.state_is_privileged, self.common_reward = state_is_privileged, common_reward
        self.observed_state_size = 0 if state_is_privileged else state_size
        self.teams = tuple(tuple(team) for team in teams or [range(len(agents))])
        self.side = np.zeros(len(agents), int)  # each seat's team
        for number, team in enumerate(self.teams):
            self.side[list(team)] = number
        self.action_bins, self.max_last_channels = action_bins, max_last_channels
        codec = partial(ObservationCodec, max_last_channels=max_last_channels)
        self.observations = _codecs(codec, "observation", agents, observation_spaces)
        self.actions = _codecs(
            partial(ActionCodec, bins=action_bins), "action", agents, action_spaces
        )

        self.observation_size = max(codec.size for codec in self.observations)
        fits_bytes = all(codec.fits_bytes for codec in self.observations)
        self.observation_dtype = np.dtype(np.uint8 if fits_bytes else np.float32)
        # Agents with the same number of factors are padded to one slot, to share a network.
        own = [codec.slot for codec in self.actions]
        padded = {count: _widest(own, count) for count in {len(slot.factors) for slot in own}}
        self.slots = tuple(padded[len(slot.factors)] for slot in own)
        self.slot_width = max(slot.width for slot in self.slots)
        self.action_dimensions = max(slot.dimensions for slot in self.slots)
        self.present = np.zeros((len(agents), self.slot_width), bool)  # entries, not padding
        for present, slot, wider in zip(self.present, own, self.slots, strict=True):
            for offset, size in zip(wider.offsets, slot.factors or (slot.width,), strict=True):
                present[offset : offset + size] = True
        self.any_discrete = any(slot.factors for slot in own)
        self.any_continuous = any(not slot.factors for slot in own)

    @property
    def agent_count(self) -> int:
        return len(self.agents)

    def team_of(self, seat: int) -> tuple[int, ...]:
        return next(team for team in self.teams if seat in team)

    def random_actions(self, seat: np.ndarray, legal: np.ndarray, seed: np.ndarray) -> np.ndarray:
        """[N, D] compact actions, drawn evenly from the `legal` [N, W] ones."""
        draws = uniforms(seed, self.slot_width)
        action = np.zeros((len(draws), self.action_dimensions), np.float32)
        for slot in set(self.slots):
            rows = np.array([own == slot for own in self.slots])[seat]
            if not slot.factors:
                action[rows, : slot.width] = 2 * draws[rows, : slot.width] - 1
                continue
            scores = np.split((draws * legal)[rows, : slot.width], slot.offsets[1:], axis=1)
            action[rows, : len(scores)] = np.stack([score.argmax(1) for score in scores], 1)
        return action

    def encoded(self, seat: np.ndarray, compact: np.ndarray) -> np.ndarray:
        """[N, W] the seats' own actions [N, D] as numbers or one-hots."""
        encoded = np.zeros((len(seat), self.slot_width), np.float32)
        for slot in set(self.slots):
            rows = np.flatnonzero(np.array([own == slot for own in self.slots])[seat])
            values = compact[rows, : slot.dimensions]
            if slot.factors:
                encoded[rows[:, None], slot.offsets + values.astype(int)] = 1
            else:
                encoded[rows, : slot.width] = values
        return encoded * self.present[seat]

    def as_one_team(self) -> "EnvSpec":
        return EnvSpec.from_json(self.to_json() | {"teams": None})

    def to_json(self) -> dict[str, Any]:
        return {
            "api": self.api,
            "agents": list(self.agents),
            "observation_spaces": [space_to_json(codec.space) for codec in self.observations],
            "action_spaces": [space_to_json(codec.space) for codec in self.actions],
            "state_size": self.state_size,
            "state_is_privileged": self.state_is_privileged,
            "common_reward": self.common_reward,
            "teams": [list(team) for team in self.teams],
            "masks_in_info": self.masks_in_info,
            "action_bins": self.action_bins,
            "max_last_channels": self.max_last_channels,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "EnvSpec":
        return cls(
            data["agents"],
            [space_from_json(space) for space in data["observation_spaces"]],
            [space_from_json(space) for space in data["action_spaces"]],
            api=data["api"],
            state_size=data["state_size"],
            state_is_privileged=data["state_is_privileged"],
            common_reward=data["common_reward"],
            teams=data["teams"],
            masks_in_info=data["masks_in_info"],
            action_bins=data["action_bins"],
            max_last_channels=data["max_last_channels"],
        )

    def difference(self, other: "EnvSpec") -> str | None:
        """Why a policy made for this spec cannot play in `other`, if it cannot."""
        if self.agents != other.agents:
            return f"its agents are {list(self.agents)}, not {list(other.agents)}"
        for seat, agent in enumerate(self.agents):
            for what, ours, theirs in (
                ("observes", self.observations[seat].space, other.observations[seat].space),
                ("acts in", self.actions[seat].space, other.actions[seat].space),
            ):
                if space_to_json(ours) != space_to_json(theirs):
                    return f"its {agent} {what} {ours}, not {theirs}"
            if (images := self.observations[seat].images) != other.observations[seat].images:
                return f"it reads its {agent}'s images as {images}, with other axes as channels"
        if self.action_bins != other.action_bins:
            return f"its env.action_bins is {self.action_bins}, not {other.action_bins}"
        if self.observed_state_size not in (0, other.state_size):
            return f"it needs a global state of {self.state_size} numbers, not {other.state_size}"
        return None


def _codecs(
    kind: Callable[[Any], Codec], what: str, agents: Sequence[str], all_spaces: Sequence[Any]
) -> tuple[Codec, ...]:
    codecs = []
    for agent, space in zip(agents, all_spaces, strict=True):
        try:
            if type(space).__module__.startswith("gym."):
                raise InputError(
                    "it is from the old `gym` package. Use gymnasium.spaces, or wrap a gym "
                    "environment in shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0"
                )
            codecs.append(kind(space))
            space_to_json(space)
        except InputError as error:
            raise InputError(f"{agent}'s {what} space {space} cannot be used: {error}") from None
    return tuple(codecs)


def _widest(slots: Sequence[Slot], factor_count: int) -> Slot:
    alike = [slot for slot in slots if len(slot.factors) == factor_count]
    if factor_count == 0:
        return Slot(max(slot.width for slot in alike))
    factors = tuple(map(max, zip(*(slot.factors for slot in alike), strict=True)))
    return Slot(sum(factors), factors)
