"""mctx's compiled MuZero search, with our network's shape. Run by benchmarks/search.py.

mctx has no sampled actions. Here each of its discrete actions names a fixed draw from the node's
Gaussian, which spares it the cost of sampling.
"""

import json
import sys
import time
from importlib.metadata import version
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import mctx

task = json.loads(sys.argv[1])
roots, latent, actions, bins = (task[name] for name in ("roots", "latent", "actions", "bins"))
key, support = jax.random.key(0), jnp.linspace(-10, 10, bins)
draws, even = (
    jax.random.normal(key, (task["candidates"], actions)),
    jnp.zeros((roots, task["candidates"])),
)


def new_mlp(inputs: int, outputs: int) -> list[Any]:
    sizes = [inputs, task["hidden"], task["hidden"], outputs]
    return [(jax.random.normal(key, (a, b)) / a**0.5, jnp.zeros(b)) for a, b in pairwise(sizes)]


def mlp(layers: list[Any], x: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = jax.nn.silu(jax.nn.standardize(x @ weight + bias))
    return x @ layers[-1][0] + layers[-1][1]


def predict(networks: dict[str, Any], state: Any) -> tuple[Any, Any]:
    value = jax.nn.softmax(mlp(networks["value"], state)) @ support
    return value, (state, mlp(networks["policy"], state))


def recurrent(networks: dict[str, Any], _: Any, action: Any, embedding: Any) -> Any:
    state, policy = embedding
    squashed = jnp.tanh(policy[:, :actions] + jax.nn.sigmoid(policy[:, actions:]) * draws[action])
    outputs = mlp(networks["dynamics"], jnp.concatenate([state, squashed], 1))
    value, embedding = predict(networks, jax.nn.standardize(state + outputs[:, :latent]))
    reward = jax.nn.softmax(outputs[:, latent + 1 :]) @ support
    discount = 0.99 * jax.nn.sigmoid(outputs[:, latent])
    return mctx.RecurrentFnOutput(
        reward=reward, discount=discount, prior_logits=even, value=value
    ), embedding


@jax.jit
def search(networks: dict[str, Any], state: Any) -> Any:
    value, embedding = predict(networks, state)
    root = mctx.RootFnOutput(prior_logits=even, value=value, embedding=embedding)
    return mctx.muzero_policy(networks, key, root, recurrent, task["simulations"]).action_weights


networks = {"dynamics": new_mlp(latent + actions, latent + 1 + bins)}
networks |= {"value": new_mlp(latent, bins), "policy": new_mlp(latent, 2 * actions)}
state, times = jax.random.normal(key, (roots, latent)), []
for _ in range(1 + task["repeats"]):  # the first compiles
    start = time.perf_counter()
    search(networks, state).block_until_ready()
    times.append(time.perf_counter() - start)
weights = sum(weight.size for layers in networks.values() for weight, _ in layers)
rate = roots * task["simulations"] / min(times)
print(json.dumps({"simulations_per_s": rate, "weights": weights, "version": version("mctx")}))
