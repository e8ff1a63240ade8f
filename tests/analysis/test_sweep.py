import os
import signal

import pytest

from tests import toys
from tests.helpers import (
    QUICK_FLAGS,
    assert_same_run,
    cli,
    command,
    final_state,
    rows_of,
    steps_logged,
    train,
    wait_for,
)


class Fragile(toys.Drift):
    def step(self, action):
        if self.length == 13 and self.np_random_seed > 10**9 and not os.environ.get("MENDED"):
            os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)


def test_one_failure_does_not_stop_the_rest_and_a_rerun_does_only_what_is_left(
    tmp_path, capsys, monkeypatch
):
    sweep = [
        "sweep",
        f"{__name__}:Fragile",
        "--seeds",
        3,
        "--grid",
        "env.kwargs.length=13,5",
        "--jobs",
        1,
    ]
    sweep += ["--run-dir", tmp_path / "sweep", "--max-env-step", 160, *QUICK_FLAGS]
    failed, fine = (tmp_path / "sweep" / f"env.kwargs.length={n}" / "seed3" for n in (13, 5))
    status, out, _ = cli(capsys, *sweep)
    assert (
        status == 1
        and "1 of 2 runs finished" in out
        and "SIGKILL" in (failed / "error.txt").read_text()
    )
    train(Fragile, tmp_path / "alone", 160, {"env.kwargs.length": 5}, seed=3)
    assert_same_run(fine, tmp_path / "alone")

    before = rows_of(fine)
    monkeypatch.setenv("MENDED", "1")
    assert cli(capsys, *sweep)[0] == 0 and rows_of(fine) == before
    assert rows_of(failed, "eval") and not (failed / "error.txt").exists()
    assert (
        "env.kwargs" in cli(capsys, "report", tmp_path / "sweep", "--out", tmp_path / "report")[2]
    )


def test_a_signal_saves_every_run_under_way(tmp_path):
    flags = ["--run-dir", tmp_path, "--max-env-step", 10**9, "--jobs", 2, *QUICK_FLAGS]
    process = command("sweep", "tests.toys:Drift", "--seeds", 0, 1, 2, *flags)
    wait_for(lambda: steps_logged(tmp_path / "seed0") and steps_logged(tmp_path / "seed1"), process)
    process.terminate()
    process.communicate(timeout=60)
    assert process.returncode == 143 and not (tmp_path / "seed2").exists()
    assert all(
        final_state(tmp_path / name)["env_step"] >= steps_logged(tmp_path / name)
        for name in ("seed0", "seed1")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "policy.batch_size=8,0"], "from 1 to"),
        (["--grid", "policy.batchsize=8"], "did you mean"),
        (["--grid", "policy.batch_size"], "KEY=A,B"),
        (["--grid", "policy.batch_size=8,8"], "repeats"),
        (["--grid", "policy.batch_size=8", "--set", "policy.batch_size=4"], "both set and swept"),
        (["0"], "a seed twice"),
    ],
)
def test_mistakes_are_found_before_any_run_starts(arguments, message, capsys, tmp_path):
    status, _, errors = cli(
        capsys, "sweep", "tests.toys:Drift", "--run-dir", tmp_path / "s", "--seeds", 0, *arguments
    )
    assert status == 2 and message in errors and not (tmp_path / "s").exists()
