import csv
import json

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from lzero_ma.analysis.report import report
from lzero_ma.analysis.statistics import interquartile_mean
from lzero_ma.analysis.tables import as_csv, as_markdown
from lzero_ma.config.resolve import to_flat
from lzero_ma.errors import InputError
from lzero_ma.storage.migrations import FORMAT_VERSION
from tests import toys
from tests.helpers import setup_of


def fake_run(folder, returns, options=None, versions=None, every=100):
    setup = setup_of(toys.Rowers, options)
    header = {
        "format_version": FORMAT_VERSION,
        "given": {},
        "options": to_flat(setup.config),
        "spec": setup.spec.to_json(),
    }
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(
        json.dumps(header | {"versions": versions or {"mujoco": "4"}})
    )
    rows = [
        {
            "kind": "eval",
            "env_step": n * every,
            "train_iter": n,
            "wall_s": 60.0 * n,
            "return_mean": value,
        }
        for n, value in enumerate(returns, 1)
    ]
    (folder / "metrics.jsonl").write_text(
        "".join(json.dumps(row) + "\n" for row in rows) + '{"kind": "ev'
    )


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=12))
def test_the_interquartile_mean_is_rliables(values):
    expected = scipy.stats.trim_mean(values, 0.25)
    assert interquartile_mean(np.array(values)) == pytest.approx(expected, abs=1e-6)


def test_three_seeds_give_their_mean_and_their_range(tmp_path):
    for seed, final in enumerate([100, 900, 1000]):
        fake_run(tmp_path / f"runs/{seed}", [final], {"seed": seed})
    heading, row = report([tmp_path / "runs"], tmp_path / "out")[0]
    assert (heading[5], *row[4:6]) == ("Range of the seeds", "667", "100 to 1,000")


def test_budgets_are_not_pooled_as_seeds(tmp_path):
    for steps in (40, 400):
        fake_run(tmp_path / f"runs/{steps}", [steps], {"max_env_step": steps}, every=steps)
    table, _ = report([tmp_path / "runs"], tmp_path / "out")
    assert [row[1].rpartition(", ")[2] for row in table[1:]] == [
        "max_env_step=40",
        "max_env_step=400",
    ]


def test_groups_curves_and_final_returns(tmp_path):
    for seed, final in enumerate([0, 10, 20, 1000]):
        fake_run(tmp_path / f"runs/a/{seed}", [5000, final], {"seed": seed})
        fake_run(
            tmp_path / f"runs/b/{seed}",
            [1, 2],
            {"seed": seed, "policy.td_steps": 7},
            every=100 + seed,
        )
    fake_run(tmp_path / "runs/c", [3], {"policy.type": "mappo"})
    table, warnings = report([tmp_path / "runs", tmp_path / "runs/c"], tmp_path / "out")
    rows = {row[1]: row for row in table[1:]}
    usual = setup_of(toys.Rowers).config.policy.td_steps
    assert rows.keys() == {f"sampled_efficientzero (debug), td_steps={n}" for n in (usual, 7)} | {
        "mappo (debug)"
    }
    assert rows[f"sampled_efficientzero (debug), td_steps={usual}"][4::2] == [
        "15",
        "0: 0; 1: 10; 2: 20; 3: 1,000",
    ]
    assert warnings[-1] == "tests.toys:Rowers, mappo (debug): missing seed 1, 2, 3"
    names = {f"{axis}.{kind}" for axis in ("env_steps", "minutes") for kind in ("png", "pdf")}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names | {
        "curves.csv",
        "runs.csv",
        "report.md",
    }
    with (tmp_path / "out" / "curves.csv").open() as file:
        xs = [
            float(row["x"])
            for row in csv.DictReader(file)
            if "=7" in row["group"] and row["axis"] == "env_step"
        ]
    assert (min(xs), max(xs)) == (103, 200)  # nothing is extrapolated


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"versions": {"mujoco": "3"}}, "environment version: mujoco 3, 4"),
        ({"options": {"env.observe": "local"}}, "observability"),
        ({}, "a seed appears twice"),
        ({"returns": []}, "no evaluation yet"),
        ({"returns": [1], "options": {"seed": 1}}, "stopped early"),
    ],
)
def test_warnings(second, message, tmp_path):
    fake_run(tmp_path / "runs/a", [1, 2])
    fake_run(tmp_path / "runs/b", **{"returns": [1, 2]} | second)
    assert message in " ".join(report([tmp_path / "runs"], tmp_path / "out")[1])
    assert message in (tmp_path / "out" / "report.md").read_text()


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(InputError, match="holds no run"):
        report([tmp_path], tmp_path / "out")
    fake_run(tmp_path / "run", ["high"])
    with pytest.raises(InputError, match="not a number"):
        report([tmp_path], tmp_path / "out")
    (tmp_path / "run" / "metrics.jsonl").write_text("{}\n")
    with pytest.raises(InputError, match="line 1"):
        report([tmp_path], tmp_path / "out")


def test_names_stay_text():
    names = ["=SUM(A1)", " @x", "-1+2", "a|b\nc", "<b>[x](y)*", "ok_name", -1.5]
    assert next(csv.reader([as_csv([names])])) == [
        "'=SUM(A1)",
        "' @x",
        "'-1+2",
        "a|b c",
        "<b>[x](y)*",
        "ok_name",
        "-1.5",
    ]
    assert (
        " ".join(as_markdown([names[3:6]]).splitlines()[0].split())
        == r"| a\|b c | &lt;b&gt;\[x\](y)\* | ok_name |"
    )
