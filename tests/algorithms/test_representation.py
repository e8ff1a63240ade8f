"""What the latent state keeps."""

import gymnasium
import numpy as np

from lzero_ma.nn.features import Inputs
from tests.helpers import learn
from tests.toys import box


class Static(gymnasium.Env):
    """Eight readings that nothing predicts and nothing pays for, beside one that never changes."""

    observation_space, action_space = box(9, 10), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.scenery = 0, self.np_random.normal()
        return self.observe(), {}

    def observe(self):
        return np.float32([*self.np_random.normal(size=8), self.scenery])

    def step(self, action):
        self.time += 1
        return self.observe(), float(action), False, self.time == 10, {}


def test_it_keeps_what_is_hard_to_predict(tmp_path):
    policy = learn(Static, tmp_path, 5000)._policy
    seen = np.random.default_rng(0).normal(size=(2000, 9)).astype(np.float32)
    latent = policy.latent(0, Inputs(seen[:, None], seen[:, :0], np.zeros(len(seen), int)))
    # Through noise, so that only what takes up real room in the state can be read back.
    latent += np.random.default_rng(1).normal(0, 0.1, latent.shape)
    residual = seen - latent @ np.linalg.lstsq(latent, seen, rcond=None)[0]
    assert residual.var(0).max() < 0.1
