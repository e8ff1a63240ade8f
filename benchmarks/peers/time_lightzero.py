"""LightZero's C++ sampled search, with its own MLP model. Run by benchmarks/search.py."""

import json
import sys
import time
from importlib.metadata import version

import numpy as np
import torch
from easydict import EasyDict
from lzero.mcts import SampledEfficientZeroMCTSCtree
from lzero.model.sampled_efficientzero_model_mlp import SampledEfficientZeroModelMLP

task = json.loads(sys.argv[1])
roots, candidates, actions = task["roots"], task["candidates"], task["actions"]
torch.set_num_threads(1)
torch.set_grad_enabled(False)
shared = {
    "action_space_size": actions,
    "continuous_action_space": True,
    "num_of_sampled_actions": candidates,
}
heads = {f"{name}_head_hidden_channels": [task["hidden"]] for name in ("reward", "value", "policy")}
model = SampledEfficientZeroModelMLP(
    observation_shape=actions,
    latent_state_dim=task["latent"],
    lstm_hidden_size=task["latent"],
    reward_support_size=task["bins"],
    value_support_size=task["bins"],
    self_supervised_learning_loss=False,
    last_linear_layer_init_zero=False,
    **shared,
    **heads,
).eval()
config = EasyDict(
    num_simulations=task["simulations"],
    discount_factor=0.99,
    lstm_horizon_len=5,
    device="cpu",
    env_type="not_board_games",
    model={"support_scale": task["bins"] // 2, "categorical_distribution": True, **shared},
)
tree, random, times = SampledEfficientZeroMCTSCtree(config), np.random.default_rng(0), []
for _ in range(task["repeats"]):
    output, to_play = model.initial_inference(torch.randn(roots, actions)), [-1] * roots
    noise = random.dirichlet([0.3] * candidates, roots).tolist()
    start = time.perf_counter()
    forest = tree.roots(roots, [[-1] * candidates] * roots, actions, candidates, True)
    forest.prepare(0.25, noise, [0.0] * roots, output.policy_logits.tolist(), to_play)
    memory = [part.numpy() for part in output.reward_hidden_state]
    tree.search(forest, model, output.latent_state.numpy(), memory, to_play)
    forest.get_distributions()
    times.append(time.perf_counter() - start)
parts = (model.dynamics_network, model.prediction_network)
weights = sum(tensor.numel() for part in parts for tensor in part.parameters() if tensor.ndim == 2)
rate = roots * task["simulations"] / min(times)
print(json.dumps({"simulations_per_s": rate, "weights": weights, "version": version("lightzero")}))
