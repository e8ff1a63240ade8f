"""One update's time, its share of a core's matrix rate, and its serial share, at two widths.

    python benchmarks/update.py [--compile]

An update is the forward pass, the backward pass and the optimiser's step, on Walker2d 2x3.
"""

import argparse
import tempfile
import time
from typing import Any
from unittest import mock

import torch
from timing import matrix_rate, update_flops

import lzero_ma
from lzero_ma import ctree
from lzero_ma.algorithms.efficientzero.gradients import Gradients
from lzero_ma.nn import fused, mlp, support
from lzero_ma.nn.optimiser import Optimiser

UPDATES = 200  # a multiple of the steps between SOAP's changes of basis


def first_update(width: int) -> tuple[Gradients, Any]:
    """A real run's model, loss and batch."""
    options = {"policy.model.hidden_size": width, "policy.model.latent_state_dim": width // 2}
    options |= {"workers.count": 0, "log.progress": False, "eval.episodes": 1}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Gradients, "__call__", autospec=True) as spy,
    ):
        spy.side_effect = Gradients._compute
        lzero_ma.train("mamujoco:Walker2d-2x3", folder, 0, 1600, options=options)
    return spy.call_args.args


def milliseconds(gradients: Gradients, batch: Any) -> float:
    optimiser, times = Optimiser([gradients._model], gradients._model.config), []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(UPDATES):
            gradients(batch)
            optimiser.apply_gradients()
        times.append(time.perf_counter() - start)
    return 1000 * min(times) / UPDATES


def in_torch(gradients: Gradients, batch: Any, compiled: bool) -> float:
    with (
        mock.patch.object(fused, "is_native", never := lambda _: False),
        mock.patch.object(mlp, "is_native", never),
        mock.patch.object(support, "is_native", never),
        mock.patch.object(gradients._model, "native", False),
    ):
        loss = torch.compile(gradients._loss) if compiled else gradients._loss
        return milliseconds(Gradients(gradients._model, loss), batch)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="The speed of one update.")
    parser.add_argument("--compile", action="store_true", help="also time torch.compile")
    wanted = (False, True)[: 1 + parser.parse_args().compile]
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    print(f"matrix rate: {(rate := matrix_rate()):.0f} GFLOP/s")
    for width in (64, 256):
        gradients, batch = first_update(width)
        ours = milliseconds(gradients, batch)
        share = 1e-6 * update_flops(gradients._model) / ours / rate
        print(f"width {width}: {ours:.2f} ms, {share:.0%} of the matrix rate", flush=True)
        ctree.set_threads(2)
        shared = milliseconds(gradients, batch)
        ctree.set_threads(1)
        # By Amdahl's law, two threads take (1 + serial) / 2 of one thread's time.
        print(f"  two threads: {shared:.2f} ms, a serial share of {2 * shared / ours - 1:.0%}")
        for compiled in wanted:
            name = "torch.compile" if compiled else "plain torch"
            print(f"  {name} takes {in_torch(gradients, batch, compiled) / ours:.2f} times as long")
