"""Several environments stepped together, with what they show held in padded arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lzero_ma.envs.adapters import Adapter, TimeStep, blaming_the_environment
from lzero_ma.envs.observations import MASK_KEY
from lzero_ma.envs.spec import EnvSpec
from lzero_ma.errors import EnvError

SHAPING_KEY = "shaped_reward"


def read_agent(
    spec: EnvSpec,
    seat: int,
    observation: Any,
    info: Mapping[str, Any],
    out: np.ndarray,
    legal: np.ndarray | None,
) -> None:
    """Writes one observation into `out` [O] and its mask into `legal` [W]; may raise ValueError."""
    codec, actions = spec.observations[seat], spec.actions[seat]
    codec.write(observation, out)
    if legal is None or not actions.slot.factors:
        return
    mask = observation.get(MASK_KEY) if codec.has_mask else info.get(MASK_KEY)
    if mask is None:
        if codec.has_mask:
            raise ValueError(f"its observation has no {MASK_KEY!r}")
        legal[:] = spec.present[seat]
        return
    flat = actions.flatten_mask(mask)
    if not np.logical_or.reduceat(flat, actions.slot.offsets).all():
        raise ValueError("its action mask allows no action")
    legal[spec.present[seat]] = flat


class VectorEnv:
    """N environments of A agents. The arrays describe the last reset or step of each."""

    def __init__(self, envs: Sequence[Adapter], spec: EnvSpec, max_episode_steps: int) -> None:
        self.envs, self.spec, self.max_episode_steps = list(envs), spec, max_episode_steps
        self.limits = np.full(len(envs), max_episode_steps)
        shape = (len(envs), spec.agent_count)
        self.observation = np.zeros((*shape, spec.observation_size), spec.observation_dtype)
        self.state = np.zeros((len(envs), spec.state_size), np.float32)
        self.legal = np.broadcast_to(spec.present, (*shape, spec.slot_width)).copy()
        self.acting = np.zeros(shape, bool)
        self.ended = np.zeros(shape, bool)
        self.terminated = np.zeros(shape, bool)  # ended for real, not by a time limit
        self.playing = np.zeros(shape, bool)  # has acted since it last ended
        self.reward = np.zeros(shape)
        self.shaping = np.zeros(shape)  # the environment's extra reward, for training only
        self.steps = np.zeros(len(envs), int)
        self.seeds = [0] * len(envs)
        self.time_steps = [TimeStep() for _ in envs]

    def reset(self, index: int, seed: int, limit: int | None = None) -> None:
        """`limit` truncates this episode sooner than the others."""
        self.steps[index], self.seeds[index] = 0, seed
        self.limits[index] = min(limit or self.max_episode_steps, self.max_episode_steps)
        self._clear([index])
        self.playing[index] = False
        with blaming_the_environment(lambda: f"in reset(seed={seed})"):
            self._read(index, self.envs[index].reset(seed))
        if not self.acting[index].any():
            raise EnvError(f"no agent is to act after reset(seed={seed})")
        self._check_finite()

    def step(self, action: np.ndarray, indices: Sequence[int]) -> None:
        """Steps these environments by the compact `action` [N, A, D] of their acting seats."""
        decoded = [codec.decode(action[:, seat]) for seat, codec in enumerate(self.spec.actions)]
        self.playing[indices] |= self.acting[indices]
        self.steps[indices] += 1
        self._clear(indices)
        with blaming_the_environment(lambda: self._when(index)):
            for index in indices:
                self._step(
                    index, {seat: decoded[seat][index] for seat in self.time_steps[index].acting}
                )
        self.ended &= self.playing
        self.playing &= ~self.ended
        self._check_finite()

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _step(self, index: int, actions: dict[int, Any]) -> None:
        env = self.envs[index]
        time_step = env.step(actions)
        if self.steps[index] >= self.limits[index] and time_step.acting:
            time_step.observations |= env.waiting()
            time_step.acting = []
        if not time_step.acting:
            for seat in np.flatnonzero(self.playing[index]).tolist():
                time_step.ended.setdefault(seat, seat not in time_step.observations)
        self._read(index, time_step)

    def _clear(self, indices: Sequence[int]) -> None:
        for array in (self.acting, self.ended, self.terminated, self.reward, self.shaping):
            array[indices] = 0

    def _read(self, index: int, time_step: TimeStep) -> None:
        self.time_steps[index] = time_step
        observations, legal, seat = self.observation[index], self.legal[index], 0
        try:
            for seat, observation in time_step.observations.items():
                info = time_step.infos.get(seat, {})
                # An agent that has ended may show an empty mask.
                masked = legal[seat] if seat in time_step.acting else None
                read_agent(self.spec, seat, observation, info, observations[seat], masked)
                if SHAPING_KEY in info:
                    self.shaping[index, seat] = _number(info[SHAPING_KEY])
            for seat, reward in time_step.rewards.items():
                self.reward[index, seat] = _number(reward)
        except ValueError as error:
            raise EnvError(f"{self._place(index, seat)}: {error}") from None
        for team in map(list, self.spec.teams if self.spec.common_reward else ()):
            self.reward[index, team] = self.reward[index, team].sum()
        for seat in time_step.acting:
            self.acting[index, seat] = True
        for seat, terminated in time_step.ended.items():
            self.ended[index, seat], self.terminated[index, seat] = True, terminated
        if self.spec.state_size:
            self._read_state(index, bool(time_step.acting))

    def _read_state(self, index: int, under_way: bool) -> None:
        try:
            state = np.ravel(self.envs[index].state())
        except Exception:
            if under_way and self.acting[index].all():
                raise
            return  # some environments have no state once an agent has left; the last one stands
        if len(state) != self.spec.state_size:
            if not under_way:
                return
            raise EnvError(
                f"{self._place(index)}: state() has {len(state)} entries, "
                f"not {self.spec.state_size}; env.observe=local does without it"
            )
        self.state[index] = state

    def _check_finite(self) -> None:
        for name in ("observation", "reward", "shaping", "state"):
            array = getattr(self, name)
            # Beyond this, squares overflow single precision. NaN fails the comparison too.
            if array.dtype.kind == "f" and not np.abs(array).max(initial=0) < 1e18:
                index, seat = np.argwhere(~(np.abs(array) < 1e18))[0][:2]
                place = self._place(index, None if name == "state" else seat)
                raise EnvError(f"{place}: the {name} holds a NaN, an infinity or over 1e18")

    def _place(self, index: int, seat: int | None = None) -> str:
        agent = "the environment" if seat is None else self.spec.agents[seat]
        return f"{agent}, {self._when(index)}"

    def _when(self, index: int) -> str:
        return f"at step {self.steps[index]} of the episode with seed {self.seeds[index]}"


def _number(value: Any) -> float:
    try:
        return float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise ValueError(f"its reward must be one number, not {value!r}") from None
