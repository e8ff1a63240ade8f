"""The forward and backward pass of an update: as torch calls, or replayed as one CUDA graph."""

import logging

import torch

from lzero_ma.algorithms.efficientzero.batch import Batch
from lzero_ma.algorithms.efficientzero.loss import Fit, Loss
from lzero_ma.algorithms.efficientzero.model import SampledEfficientZeroModel

log = logging.getLogger("lzero_ma")


class Gradients:
    """A call leaves the batch's gradients on the parameters. Its Fit holds until the next call."""

    def __init__(self, model: SampledEfficientZeroModel, loss: Loss) -> None:
        self._model, self._loss = model, loss
        self._parameters = [*model.parameters(), *loss.parameters()]
        # A pass is hundreds of small kernels, whose launches outlast them. A user's own model may
        # branch on its data, which a graph would freeze.
        self._wants_graph = model.continuous.is_cuda and not model.config.model.custom_class
        self._graph: tuple[torch.cuda.CUDAGraph, Batch, Fit] | None = None

    def __call__(self, batch: Batch) -> Fit:
        if self._wants_graph:
            self._wants_graph = False
            try:
                self._graph = self._capture(batch)
            except RuntimeError as error:
                log.warning("training without a CUDA graph: %s", error)
        if self._graph is None:
            return self._compute(batch)
        graph, inputs, fit = self._graph
        torch._foreach_copy_(list(inputs), list(batch))
        graph.replay()
        return fit

    def _compute(self, batch: Batch) -> Fit:
        for parameter in self._parameters:
            parameter.grad = None
        fit: Fit = self._loss(self._model, batch)
        torch.stack(list(fit.losses.values())).sum().backward()
        return fit

    def _capture(self, batch: Batch) -> tuple[torch.cuda.CUDAGraph, Batch, Fit]:
        """Raises unless a replay gives the gradients that plain calls give."""
        inputs, graph = Batch(*(tensor.clone() for tensor in batch)), torch.cuda.CUDAGraph()
        with torch.cuda.device(inputs.features.device):
            stream = torch.cuda.Stream()
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):  # libraries set themselves up in their first calls
                for _ in range(3):
                    self._compute(inputs)
                expected = self._flat_gradients()
            torch.cuda.current_stream().wait_stream(stream)
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                fit = self._compute(inputs)
            graph.replay()
        if not (self._flat_gradients() - expected).norm() <= 1e-3 * expected.norm():
            raise RuntimeError("its gradients differ from those of plain calls")
        return graph, inputs, fit

    def _flat_gradients(self) -> torch.Tensor:
        return torch.cat([p.grad.flatten() for p in self._parameters if p.grad is not None])
