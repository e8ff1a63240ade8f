"""MaMuJoCo as a PettingZoo parallel environment, with upstream's observations at less cost."""

from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from lzero_ma.errors import InputError

from .scenarios import build, parse_name

# Where each local observation is exactly a selection from the global one.
_SELECTIONS = {
    *("Ant", "HalfCheetah", "Hopper", "Humanoid", "HumanoidStandup"),
    *("ManySegmentSwimmer", "Swimmer"),
}


class MaMuJoCo(ParallelEnv):
    """Every agent receives the whole team reward. `mass` and `friction` scale the body's own."""

    one_body = True  # so the members of a population are not each other's partners

    def __init__(
        self,
        name: str,
        agent_obsk: int = 1,
        mass: float = 1.0,
        friction: float = 1.0,
        **kwargs: Any,
    ) -> None:
        scenario, split = parse_name(name)
        self._upstream = build(scenario, split, agent_obsk, **kwargs)
        self._body = self._upstream.single_agent_env
        self.metadata = {**self._body.metadata, "name": name}
        self.render_mode = self._body.render_mode
        self.mujoco_renderer = self._body.unwrapped.mujoco_renderer
        self.possible_agents = list(self._upstream.possible_agents)
        self.teams = [self.possible_agents]
        self.agents: list[str] = []
        self.state_space = self._body.observation_space
        self._selections = None
        if split is None or scenario in _SELECTIONS:
            self._selections = self._upstream.observation_factorization
        # An agent's actuators are not a slice: Walker2d's first drives 2, 1 and 0.
        driven = [
            joint.act_ids for part in self._upstream.agent_action_partitions for joint in part
        ]
        self._order = np.argsort(driven)
        model = self._body.unwrapped.model
        self._as_built = model.body_mass.copy(), model.body_inertia.copy()
        self._built_friction = model.geom_friction.copy()
        self._task = {"mass": 1.0, "friction": 1.0}
        self.set_task(mass=mass, friction=friction)

    def set_task(self, **task: float) -> None:
        """Changes `mass` or `friction`, between episodes."""
        for name, factor in task.items():
            if name not in self._task:
                raise InputError(f"MaMuJoCo's tasks can vary mass and friction, not {name!r}")
            if not (isinstance(factor, int | float) and 1e-3 <= factor <= 1e3):
                raise InputError(f"{name} must be a factor from 0.001 to 1,000, not {factor!r}")
        if {**self._task, **task} == self._task:
            return
        model = self._body.unwrapped.model
        if task.get("friction", 1) != 1 and not _has_friction(model):
            raise InputError(
                f"friction has no effect on {self.metadata['name']}: nothing in it rubs"
            )
        self._task |= task
        model.body_mass[:], model.body_inertia[:] = (x * self._task["mass"] for x in self._as_built)
        model.geom_friction[:] = self._built_friction * self._task["friction"]
        mujoco.mj_setConst(model, mujoco.MjData(model))

    def observation_space(self, agent: str) -> spaces.Box:
        return self._upstream.observation_space(agent)

    def action_space(self, agent: str) -> spaces.Box:
        return self._upstream.action_space(agent)

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._state, info = self._body.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._observe(), dict.fromkeys(self.agents, info)

    def step(self, actions: dict[str, Any]) -> Any:
        agents = self.possible_agents
        joint = np.concatenate([actions[agent] for agent in agents], dtype=float)[self._order]
        self._state, reward, terminated, truncated, info = self._body.step(joint)
        if terminated or truncated:
            self.agents = []
        shared = (float(reward), bool(terminated), bool(truncated), info)
        return self._observe(), *(dict.fromkeys(agents, value) for value in shared)

    def state(self) -> np.ndarray:
        return self._state

    def render(self) -> Any:
        return self._body.render()

    def close(self) -> None:
        self._body.close()

    def _observe(self) -> dict[str, np.ndarray]:
        if self._selections is None:
            return self._upstream._get_obs()
        return {agent: self._state[entries] for agent, entries in self._selections.items()}


def _has_friction(model: Any) -> bool:
    """Some two geoms can collide, in a contact of more than the normal's one dimension."""
    can_touch = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    can_touch &= model.geom_bodyid[:, None] != model.geom_bodyid
    rubs = np.maximum.outer(model.geom_condim, model.geom_condim) > 1
    contacts_off = model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    return bool((can_touch & rubs).any() and not contacts_off)


def make(name: str, **kwargs: Any) -> MaMuJoCo:
    """`name` is a scenario and its split, such as `Hopper-3x1`; `kwargs` go to the body."""
    return MaMuJoCo(name, **kwargs)
