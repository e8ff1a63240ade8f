"""Small environments whose right answers are known."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


def box(size, bound=1.0):
    return spaces.Box(-bound, bound, (size,), np.float32)


class Bandit(gymnasium.Env):
    """One step, with reward scale * -(a - 0.7)^2 + shift."""

    observation_space, action_space = box(1), box(1)

    def __init__(self, scale=1.0, shift=0.0):
        self.scale, self.shift = scale, shift

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.shift - self.scale * (action[0] - 0.7) ** 2
        return np.zeros(1, np.float32), reward, True, False, {}


class Steady(gymnasium.Env):
    """Reward 1 at every step, and an observation that hides the time. `length` None never ends."""

    observation_space, action_space = box(1), box(1)

    def __init__(self, length=5, terminates=False):
        self.length, self.terminates = length, terminates

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.length
        return (
            np.zeros(1, np.float32),
            1.0,
            over and self.terminates,
            over and not self.terminates,
            {},
        )


class Clock(Steady):
    """Observes its time, and pays t for the step into time t: any misalignment shows."""

    observation_space = box(1, 1e6)

    def step(self, action):
        _, _, *endings = super().step(action)
        return np.array([self.time], np.float32), float(self.time), *endings


class Drift(gymnasium.Env):
    """A noisy point to be kept near zero. It follows its seed."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}
    observation_space, action_space = box(2, 100), box(2)

    def __init__(self, length=23, noise=0.1, render_mode=None):
        self.length, self.noise, self.render_mode = length, noise, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.point = 0, self.np_random.uniform(-1, 1, 2)
        return self.point.astype(np.float32), {}

    def step(self, action):
        self.time += 1
        self.point = self.point + 0.3 * action + self.noise * self.np_random.normal(size=2)
        distance = float(np.abs(self.point).sum())
        return self.point.astype(np.float32), -distance, False, self.time == self.length, {}

    def render(self):
        return np.full((31, 34, 3), 10 * self.time % 256, np.uint8)


class Blind(Drift):
    """Its renderer fails to start, and then to clean up, as MuJoCo's does without a driver."""

    class Context:
        def __init__(self):
            raise OSError("no driver")

        def __del__(self):
            self.handle.free()

    def render(self):
        return self.Context()


class OneShot(gymnasium.Env):
    """One step, in any spaces, paid by `reward(observation, action)`."""

    def __init__(self, observation_space, action_space, reward=lambda observation, action: 0.0):
        self.observation_space, self.action_space, self.reward = (
            observation_space,
            action_space,
            reward,
        )

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.observation = self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation, self.reward(self.observation, action), True, False, {}


class TwoOfAHundred(gymnasium.Env):
    """Two legal actions, which change at every step. The higher one pays."""

    action_space = spaces.Discrete(100)

    def __init__(self, mask_in_info=False):
        self.mask_in_info = mask_in_info
        parts = {"observation": box(1), "action_mask": spaces.MultiBinary(100)}
        self.observation_space = box(1) if mask_in_info else spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def observe(self):
        self.legal = self.np_random.choice(100, 2, replace=False)
        mask = {"action_mask": np.isin(np.arange(100), self.legal).astype(np.int8)}
        observation = np.zeros(1, np.float32)
        return (
            (observation, mask) if self.mask_in_info else ({"observation": observation, **mask}, {})
        )

    def step(self, action):
        assert action in self.legal
        reward, self.time = float(action == self.legal.max()), self.time + 1
        observation, info = self.observe()
        return observation, reward, False, self.time == 6, info


class Parallel(ParallelEnv):
    """A base: subclasses give `observed`, `actions`, `observe` and `pay`."""

    metadata: ClassVar = {"name": "toy"}
    length = 1

    @property
    def possible_agents(self):
        return list(self.actions)

    def observation_space(self, agent):
        return self.observed[agent]

    def action_space(self, agent):
        return self.actions[agent]

    def reset(self, seed=None, options=None):
        self.random, self.time, self.agents = np.random.default_rng(seed), 0, self.possible_agents
        self.begin()
        return {agent: self.observe(agent) for agent in self.agents}, {a: {} for a in self.agents}

    def begin(self):
        pass

    def observe(self, agent):
        return np.zeros(self.observed[agent].shape, np.float32)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.actions[agent].contains(action) for agent, action in actions.items())
        self.time += 1
        agents, rewards, over = self.agents, self.pay(actions), self.time == self.length
        self.agents = [] if over else agents
        flags = dict.fromkeys(agents, over), dict.fromkeys(agents, False)
        return {a: self.observe(a) for a in agents}, rewards, *flags, {a: {} for a in agents}


class OddCouple(Parallel):
    """A Box agent beside a Discrete one, each with a reward of its own."""

    observed: ClassVar = {"glider": box(2), "picker": box(3)}
    actions: ClassVar = {"glider": box(1), "picker": spaces.Discrete(3)}

    def pay(self, actions):
        return {
            "glider": -(float(actions["glider"][0] + 0.5) ** 2),
            "picker": float(actions["picker"] == 2),
        }


class Rowers(Parallel):
    """Unequal agents share one reward, for each matching the goal that the state shows."""

    observed: ClassVar = {"bow": box(1), "stern": box(2)}
    actions: ClassVar = {"bow": box(1), "stern": box(2, 2.0)}
    teams: ClassVar = [["bow", "stern"]]
    length = 4

    def begin(self):
        self.goal = self.random.uniform(-0.8, 0.8)

    def observe(self, agent):
        return np.full(self.observed[agent].shape, self.goal, np.float32)

    def state(self):
        return np.array([self.goal, self.time])

    def pay(self, actions):
        miss = sum(float(np.square(action - self.goal).mean()) for action in actions.values())
        self.begin()
        return dict.fromkeys(actions, -miss)


class Leavers(Parallel):
    """`early` ends at step 3 and `late` at step 10; `guest` joins at step 5 and ends at step 7."""

    spans: ClassVar = {"early": (0, 3), "late": (0, 10), "guest": (5, 7)}
    observed: ClassVar = dict.fromkeys(spans, box(1, 10))
    actions: ClassVar = dict.fromkeys(spans, spaces.Discrete(2))

    def begin(self):
        self.agents = ["early", "late"]

    def observe(self, agent):
        return np.array([self.time], np.float32)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.time += 1
        shown = [agent for agent, (start, end) in self.spans.items() if start <= self.time <= end]
        ended = {agent: self.time == self.spans[agent][1] for agent in shown}
        self.agents = [agent for agent in shown if not ended[agent]]
        rewards = {agent: 10.0 * self.time * ended[agent] for agent in shown}
        observations = {agent: self.observe(agent) for agent in shown}
        return observations, rewards, ended, dict.fromkeys(shown, False), {a: {} for a in shown}


class Duel(Parallel):
    """One move each, and the higher number wins. `noop` plays 0, and `three` plays 3."""

    observed: ClassVar = {"red": box(1), "blue": box(1)}
    actions: ClassVar = dict.fromkeys(observed, spaces.Discrete(5))
    scripted_players: ClassVar = {"three": lambda observation, agent, random: 3}

    def __init__(self, length=1, prize=1.0):
        self.length, self.prize = length, prize

    def pay(self, actions):
        lead = self.prize * np.sign(actions["red"] - actions["blue"])
        return {"red": lead, "blue": -lead}


class Convention(Parallel):
    """Partners earn 1 for the same choice, and 2 if it is 0. Shaping tempts them to choose 2."""

    observed: ClassVar = {"one": box(1), "two": box(1)}
    actions: ClassVar = dict.fromkeys(observed, spaces.Discrete(3))
    scripted_players: ClassVar = {"stubborn": lambda observation, agent, random: 1}

    def pay(self, actions):
        return dict.fromkeys(
            actions, (actions["one"] == actions["two"]) * (1.0 + (actions["one"] == 0))
        )

    def step(self, actions):
        *results, _ = super().step(actions)
        return *results, {
            agent: {"shaped_reward": 10.0 * (actions[agent] == 2)} for agent in actions
        }


class Nim(AECEnv):
    """Players take one or two stones in turn, and the last stone wins."""

    metadata: ClassVar = {"name": "nim"}
    seen, moves = spaces.Discrete(9), spaces.Discrete(2)

    def __init__(self, players=2):
        self.possible_agents = [f"player_{seat}" for seat in range(players)]

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.moves

    def observe(self, agent):
        return max(0, self.stones)

    def reset(self, seed=None, options=None):
        self.agents, self.stones = list(self.possible_agents), self.first_stones(seed)
        self.agent_selection = self.agents[0]
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0.0) for _ in "12")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "12")
        self.infos = {agent: {} for agent in self.agents}

    def first_stones(self, seed):
        return int(np.random.default_rng(seed).integers(1, 9))

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self.stones -= 1 + int(action)
        self._cumulative_rewards[mover] = 0
        self.terminations = dict.fromkeys(self.agents, self.stones <= 0)
        self.rewards = {a: (self.stones <= 0) * self.prize(a, mover) for a in self.agents}
        self._accumulate_rewards()
        self.agent_selection = self.next_player(mover, action)

    def prize(self, agent, last):
        return 1.0 if agent == last else -1.0

    def next_player(self, mover, action):
        return self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
