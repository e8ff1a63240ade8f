import subprocess
import sys

import numpy as np
import pytest
import torch

import lzero_ma
from lzero_ma.errors import InputError
from lzero_ma.storage.snapshot import Snapshot
from tests import toys
from tests.algorithms.test_learning import Spot
from tests.helpers import EAGER, ROOT, assert_same_run, rows_of, setup_of, train

PUBLISHED = {"policy.search_rule": "puct", "policy.model.value_prefix": True}
PUBLISHED |= {"policy.use_priority": True, "policy.consistency": "simsiam", "policy.td_steps": 3}
FEW_UPDATES = [{"policy.replay_ratio": 0.05}, {"policy.ppo.epochs": 1}]
CASES = [
    (toys.Rowers, {"policy.planning": "joint"}),
    (toys.Nim, {"policy.model.memory": True}),
    (toys.OddCouple, PUBLISHED),
    (Spot, {}),
    (toys.Rowers, {"policy.type": "mappo", "policy.ppo.lstm": True}),
    (toys.TwoOfAHundred, {"policy.type": "ippo"}),
]
CASES = [
    (env, {"eval.episodes": 1} | options | FEW_UPDATES["policy.type" in options])
    for env, options in CASES
]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PRETEND = """
import sys
from pathlib import Path
from lzero_ma.rollout.setup import Setup
from tests import pretend_device
from tests.training.test_devices import CASES, train

Setup.device = pretend_device.DEVICE
for number, (env, options) in enumerate(CASES):
    for steps in (120, 160):
        train(env, Path(sys.argv[1], str(number)), steps, options)
"""


def test_on_a_pretend_accelerator_runs_resume_and_fit_as_on_the_cpu(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PRETEND, tmp_path], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    for number, (env, options) in enumerate(CASES):
        for steps in (120, 160):
            train(env, tmp_path / f"cpu{number}", steps, options)
        there, here = (
            rows_of(tmp_path / name, "learn")[0] for name in (str(number), f"cpu{number}")
        )
        assert there["value_loss"] == pytest.approx(here["value_loss"], rel=0.02)
        assert next(Snapshot.load(tmp_path / str(number)).build().parameters()).is_cpu


def test_a_gpu_is_taken_only_on_request_and_only_if_it_works(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        assert setup_of(Spot, {"device": "auto", "preset": "gpu"}).device.type == "cpu"
        assert setup_of(Spot, {"device": "cuda"}).device.type == "cuda"
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(InputError, match="sees 0 GPUs"):
        setup_of(Spot, {"device": "cuda"})


@needs_gpu
@pytest.mark.parametrize(("env", "options"), CASES)
def test_cuda_fits_as_the_cpu_does_and_resumes_exactly(env, options, tmp_path, caplog):
    for name, stops in {"cpu": [160], "whole": [160], "resumed": [120, 160]}.items():
        device = {"device": "cpu" if name == "cpu" else "cuda"}
        for steps in stops:
            train(env, tmp_path / name, steps, options | device)
    assert "without a CUDA graph" not in caplog.text
    there, here = (rows_of(tmp_path / name, "learn")[0] for name in ("whole", "cpu"))
    assert there["value_loss"] == pytest.approx(here["value_loss"], rel=0.02)
    assert_same_run(tmp_path / "whole", tmp_path / "resumed", kinds=())


@needs_gpu
def test_cuda_learns_with_its_graph_and_the_policy_loads_on_a_cpu(tmp_path, caplog):
    train(toys.Bandit, tmp_path, 900, EAGER | {"device": "cuda", "workers.count": 1})
    assert "without a CUDA graph" not in caplog.text
    assert lzero_ma.load_policy(tmp_path).act(np.zeros(1)) == pytest.approx(0.7, abs=0.1)
