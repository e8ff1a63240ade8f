"""Stable-Baselines3's SAC with its defaults, as one agent on one core. evidence.py runs it."""

import argparse
import json
import time
from pathlib import Path

import gymnasium
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor

EVALUATE_EVERY, EPISODES = 25_000, 10  # as the planner's runs
CHUNK = 500  # env steps between two looks at the clock


def train(env_id: str, minutes: float, seed: int, folder: Path) -> None:
    torch.set_num_threads(1)
    start, rows = time.monotonic(), []
    model, env = SAC("MlpPolicy", env_id, seed=seed, device="cpu"), Monitor(gymnasium.make(env_id))
    model.set_logger(Logger(None, []))  # or each call of learn leaves a folder behind
    env.reset(seed=seed + 1)
    finished = False
    while not finished:
        model.learn(CHUNK, reset_num_timesteps=False)
        finished = time.monotonic() - start >= 60 * minutes
        if finished or model.num_timesteps % EVALUATE_EVERY == 0:
            mean, deviation = evaluate_policy(model, env, EPISODES)
            row = {"kind": "eval", "env_step": model.num_timesteps, "episodes": EPISODES}
            row |= {"return_mean": float(mean), "return_std": float(deviation)}
            rows.append(row | {"train_iter": model._n_updates, "wall_s": time.monotonic() - start})
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train SAC for so many minutes.")
    parser.add_argument("env_id")
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--run-dir", type=Path, required=True)
    given = parser.parse_args()
    train(given.env_id, given.minutes, given.seed, given.run_dir)
