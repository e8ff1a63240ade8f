import pytest
import torch
from hypothesis import HealthCheck, settings

from lzero_ma import ctree

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(scope="module", params=ctree.available_kernels())
def kernels(request):
    ctree.use_kernels(request.param)
    yield
    ctree.use_kernels(ctree.available_kernels()[0])


@pytest.fixture(autouse=True)
def without_curves(monkeypatch):
    """Drawing takes longer than most tests' runs. Runs made by a module's fixtures still draw."""
    monkeypatch.setattr("lzero_ma.training.run.draw_curve", lambda *_: None)
