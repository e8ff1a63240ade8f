"""Every run that the benchmarks and the Overcooked study would start has acceptable options."""

import runpy
from pathlib import Path

import pytest

from lzero_ma.config.resolve import resolve
from lzero_ma.config.script import load_script
from tests.helpers import ROOT

RESULTS = runpy.run_path(str(ROOT / "benchmarks/results.py"))


@pytest.mark.parametrize("name", RESULTS["BODIES"] | RESULTS["TEAMS"])
def test_every_method_applies_to_its_tasks_script(name):
    task = RESULTS["TASKS"][name]
    for method in set(task.methods) - {"sac"}:
        options = RESULTS["options_of"](name, method)
        config = resolve(load_script(ROOT / task.target).options, options)
        assert (config.policy.type == "mappo") == (method == "mappo")
        assert config.max_minutes == (task.minutes if method == "mappo" else None)


def test_the_study_runs_with_either_learner():
    study = runpy.run_path(str(ROOT / "zoo/overcooked/study.py"))
    script = load_script(study["CONFIG"])
    for learner, budgets in study["BUDGETS"].items():
        for method, steps in budgets.items():
            options = study["options_of"](method, learner, steps, [Path("partner")])
            config = resolve(script.options, options)
            assert (config.policy.type, config.max_env_step) == (learner, steps)
