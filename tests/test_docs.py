"""Runs each page's examples in order, with their budgets cut short."""

import importlib
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import lzero_ma
from tests.helpers import QUICK, QUICK_FLAGS, ROOT, cli

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SHORT = {"env.max_episode_steps": 25}
SHORT_FLAGS = ["--max-env-step", 160, *QUICK_FLAGS, "--set", "env.max_episode_steps=25"]


def examples(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    train = lzero_ma.train

    def briefly(env, run_dir=None, options=None, **keywords):
        return train(
            env,
            run_dir,
            **keywords | {"max_env_step": 160, "options": QUICK | SHORT | (options or {})},
        )

    monkeypatch.setattr(lzero_ma, "train", briefly, raising=False)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    monkeypatch.chdir(tmp_path)
    for language, text in examples(page):
        if language == "python":
            if name := re.match(r"# (\w+\.py)\n", text):
                Path(name[1]).write_text(text)
            exec(text, {"__name__": "example"})
            continue
        for line in text.replace("\\\n", "").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "./run.sh":  # the tests themselves run through it
                arguments = ["train", ROOT / "zoo/multiagent_mujoco/config/hopper_sez_ma_config.py"]
            arguments += SHORT_FLAGS if arguments[0] in ("train", "sweep") else []
            arguments += (
                ["--set", "population.round_env_steps=80"] if "population.size" in line else []
            )
            status, _, errors = cli(capsys, *arguments)
            assert status == 0 or ("--video" in line and "libosmesa6" in errors), (line, errors)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("lzero_ma", "train load_policy Trainer"),
        (
            "lzero_ma.entry",
            "train Trainer load_policy train_muzero train_muzero_with_gym_env eval_muzero "
            "train_sez_independent_mamujoco",
        ),
        ("lzero_ma.model", "SampledEfficientZeroModel"),
        ("lzero_ma.cli", "train_script"),
    ],
)
def test_exports_are_what_is_promised(module, names):
    promised = (ROOT / "docs/architecture.md").read_text().partition("## What is promised")[2]
    exporter = importlib.import_module(module)
    assert sorted(exporter.__all__) == sorted(names.split())
    for name in exporter.__all__:
        assert callable(getattr(exporter, name)) and f"{name}`" in promised


def test_generated_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run python docs/generate.py"


def test_the_results_page_shows_the_recorded_curves(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    text = runpy.run_path(str(ROOT / "benchmarks/results_page.py"))["page"]()
    written = (ROOT / "docs/results.md").read_text("utf-8")
    assert written == text, "run python benchmarks/results_page.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]
