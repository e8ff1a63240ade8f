"""Every run that the benchmarks and the Overcooked study would start has acceptable options."""

import runpy
from pathlib import Path

import pytest

from lzero_ma.config.resolve import resolve
from lzero_ma.config.script import load_script
from tests.helpers import ROOT

RESULTS = runpy.run_path(str(ROOT / "benchmarks/results.py"))


@pytest.mark.parametrize("task", RESULTS["TUNED"].values(), ids=RESULTS["TUNED"])
def test_every_method_applies_to_its_tasks_script(task):
    for name in task.methods:
        config = resolve(load_script(ROOT / task.target).options, RESULTS["METHODS"][name].options)
        assert (config.policy.type == "mappo") == name.startswith("mappo")
        if name.startswith("mappo"):
            assert config.policy.model.hidden_size == 128


def test_the_study_runs_with_either_learner():
    study = runpy.run_path(str(ROOT / "zoo/overcooked/study.py"))
    script = load_script(study["CONFIG"])
    for learner, budgets in study["BUDGETS"].items():
        for method, steps in budgets.items():
            options = study["options_of"](method, learner, steps, [Path("partner")])
            config = resolve(script.options, options)
            assert (config.policy.type, config.max_env_step) == (learner, steps)
