"""A real task, briefly, with each preset. docs/performance.md has the full-length run."""

import pytest

import lzero_ma
from tests.helpers import rows_of


@pytest.mark.parametrize(("preset", "budget"), [("default", 100_000), ("published", 60_000)])
def test_the_lander_learns(preset, budget, tmp_path):
    options = {"preset": preset, "eval.every_env_steps": 5000, "workers.count": 0}
    options |= {"log.progress": False, "device": "cpu"}
    for steps in range(10_000, budget + 1, 5000):  # an extended run equals an unbroken one
        lzero_ma.train("LunarLanderContinuous-v3", tmp_path, 0, steps, options=options)
        returns = [row["return_mean"] for row in rows_of(tmp_path, "eval")]
        if max(returns) > 0:  # random actions earn about -210, and a free fall -130
            return
    pytest.fail(f"no progress in {budget} env steps: {returns}")
