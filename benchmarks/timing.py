"""What the speed benchmarks share."""

import platform
import re
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lzero_ma import ctree


def processor() -> str:
    """With its family and model, since clouds give several generations one name."""
    cpus = Path("/proc/cpuinfo")
    text = cpus.read_text() if cpus.exists() else ""
    found = [re.search(rf"{key}\s*: (.*)", text) for key in ("model name", "cpu family", "model")]
    if not all(found):
        return platform.processor()
    return "{} (family {}, model {})".format(*(match[1] for match in found))


def least_seconds(function: Callable[[], Any], repeats: int = 20) -> float:
    """Of processor time, so that a library cannot gain by using a second core."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times)


def matrix_rate() -> float:
    """The best float32 GFLOP/s that torch, NumPy or our own kernel reaches on this core."""
    rates = []
    for size in (128, 256, 512, 1024):
        a = torch.randn(size, size)
        layer, flat, array = ctree.Mlp([size, size]), np.ones((size + 1) * size, "f"), a.numpy()
        tall = np.tile(array, (max(1, 2048 // size), 1))
        products = [(size, lambda a=a: a @ a), (size, lambda array=array: array @ array)]
        products.append(
            (len(tall), lambda layer=layer, flat=flat, tall=tall: layer.forward(flat, tall))
        )
        rates += [
            2 * rows * size**2 / least_seconds(product, 8) / 1e9 for rows, product in products
        ]
    return max(rates)


def flops(network: Any) -> int:
    """Of an Mlp's matrix products, for one row."""
    return 2 * sum(inputs * outputs for inputs, outputs in pairwise(network.sizes))


def update_flops(model: Any) -> float:
    """Of the forward and backward passes, and of SOAP's rotations and covariances."""
    config = model.config
    steps = config.num_unroll_steps
    forward = flops(model.representation) + steps * flops(model.dynamics) + flops(model.policy)
    forward += (steps + 1) * (flops(model.value) + flops(model.twin))
    parts = model.representation, model.dynamics, model.value, model.twin, model.policy
    layers = [shape for part in parts for shape in pairwise(part.sizes)]
    rotations = sum(2 * (inputs + 1) ** 2 * outputs for inputs, outputs in layers)
    return 3 * config.batch_size * forward + (2 + 1 / 3) * rotations
