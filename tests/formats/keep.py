"""Stores tiny runs of today's format, which every later release must open. Never rewrite one.

python -m tests.formats.keep
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

import lzero_ma
from tests import toys
from tests.helpers import train

HERE, STEPS = Path(__file__).parent, 240
TINY = {"policy.model.hidden_size": 8, "policy.learning_rate": 0.01}
PLANNER = TINY | {"policy.model.latent_state_dim": 4, "policy.replay_buffer_size": 200}
PLANNER |= {"policy.train_start_after_envsteps": 0, "policy.target_update_theta": 0.3}
PLANNER |= {"policy.model.value_support_size": 11, "policy.model.reward_support_size": 11}
LEAGUE = {"league.opponents": "pfsp", "league.every_env_steps": 120}
LEAGUE |= {"curriculum.type": "level_replay", "curriculum.tasks": {"prize": [1.0, 2.0]}}
RUNS = {
    "team": (toys.Rowers, PLANNER | {"env.observe": "state"}),
    "league": (toys.Duel, TINY | LEAGUE | {"policy.type": "mappo", "policy.ppo.lstm": True}),
    "population": (toys.Drift, PLANNER | {"population.size": 2, "population.round_env_steps": 120}),
}


def answers(policy, env):
    """The networks' values and actions at the start of an episode. A search may improve later."""
    team, observation = lzero_ma.load_policy(policy), env.reset(seed=0)[0]
    state = env.state() if isinstance(env, toys.Rowers) else None
    found = team.value(observation, state), team.act(observation, state, search=False)
    parts = [list(part.values()) if isinstance(part, dict) else [part] for part in found]
    return np.hstack([*parts[0], *parts[1]]).tolist()


if __name__ == "__main__":
    for name, (env, options) in RUNS.items():
        with tempfile.TemporaryDirectory() as folder:
            run = Path(folder) / "run"
            train(env, run, STEPS, options)
            version = json.loads((run / "config.json").read_text())["format_version"]
            if (HERE / f"{name}-{version}.zip").exists():
                continue
            for picture in run.glob("*.png"):
                picture.unlink()
            (run.parent / "answers.json").write_text(json.dumps(answers(run, env())))
            shutil.make_archive(str(HERE / f"{name}-{version}"), "zip", folder)
