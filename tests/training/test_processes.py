"""Real signals on real processes."""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import lzero_ma
from lzero_ma.errors import InputError
from lzero_ma.league.runs import open_run
from lzero_ma.seeding import FIRST_TRAINING_SEED
from lzero_ma.workers.pool import Worker
from tests import toys
from tests.helpers import (
    QUICK_FLAGS,
    assert_same_run,
    cli,
    command,
    final_state,
    setup_of,
    steps_logged,
    train,
    wait_for,
)

OPTIONS = {"eval.every_env_steps": 200, "log.every_env_steps": 40}
STEPS = 2400


def start(folder, *more, env="tests.toys:Drift", **keywords):
    flags = [part for key, value in OPTIONS.items() for part in ("--set", f"{key}={value}")]
    return command(
        "train",
        env,
        "--run-dir",
        folder,
        "--max-env-step",
        STEPS,
        *QUICK_FLAGS,
        *flags,
        *more,
        **keywords,
    )


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    train(toys.Drift, folder, STEPS, OPTIONS)
    return folder


def finish_and_compare(folder, whole):
    train(toys.Drift, folder, STEPS, OPTIONS)
    assert_same_run(folder, whole, kinds=[None])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
def test_a_signal_to_every_process_saves_and_exits(number, whole, tmp_path):
    process = start(tmp_path, "--set", "workers.count=1")
    wait_for(lambda: steps_logged(tmp_path) >= 240, process)
    with pytest.raises(InputError, match="in use by another process"):
        train(toys.Drift, tmp_path, STEPS, OPTIONS)
    workers = psutil.Process(process.pid).children()
    for target in (*workers, process):
        target.send_signal(number)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + number and "Traceback" not in errors
    assert not any(worker.is_running() for worker in workers)
    assert STEPS > final_state(tmp_path)["env_step"] == steps_logged(tmp_path) >= 240
    finish_and_compare(tmp_path, whole)


@pytest.mark.xdist_group("ray")
def test_sigterm_saves_on_ray_too_although_ray_brings_a_handler(tmp_path):
    process = start(tmp_path, "--set", "workers.count=1", "--set", "workers.backend=ray")
    wait_for(lambda: steps_logged(tmp_path) >= 240, process)
    process.terminate()
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM and "saved at env step" in errors
    assert STEPS > final_state(tmp_path)["env_step"] == steps_logged(tmp_path) >= 240


def test_kills_at_random_moments_lose_nothing(whole, tmp_path):
    """benchmarks/endurance.py does this twenty times."""
    random = np.random.default_rng(0)
    for _ in range(3):
        process, before = (
            start(tmp_path, "--set", "log.checkpoint_minutes=0"),
            steps_logged(tmp_path),
        )
        wait_for(lambda before=before: steps_logged(tmp_path) > before, process)
        time.sleep(random.uniform(0, 0.4))
        process.kill()
        process.communicate()
    finish_and_compare(tmp_path, whole)


class Stuck(toys.Drift):
    """Hangs while the file that STUCK_WHILE names exists."""

    def step(self, action):
        while os.path.exists(os.environ["STUCK_WHILE"]):
            time.sleep(0.05)
        return super().step(action)


@pytest.mark.parametrize("ending", ["second Ctrl-C", "kill"])
def test_a_hung_environment_can_be_left_and_its_worker_goes_too(ending, tmp_path):
    folder, flag = tmp_path / "run", tmp_path / "flag"
    more = ["--set", "workers.count=1", "--set", "log.checkpoint_minutes=0"]
    process = start(folder, *more, env=f"{__name__}:Stuck", variables={"STUCK_WHILE": str(flag)})
    wait_for(lambda: steps_logged(folder) >= 120, process)
    flag.touch()
    workers = psutil.Process(process.pid).children()
    for number in [signal.SIGKILL] if ending == "kill" else [signal.SIGINT] * 2:
        time.sleep(1)
        process.send_signal(number)
    _, errors = process.communicate(timeout=60)  # the pipes close only once the worker has gone
    assert workers and "Traceback" not in errors and final_state(folder)["env_step"] >= 80


IMPATIENT = """
import sys
from lzero_ma import cli
from lzero_ma.workers import signals; from lzero_ma.training import running
signals.GRACE_S, running.SILENCE_S = 1, 1
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.mark.parametrize("workers", [0, 1])
def test_sigterm_saves_a_run_whose_environment_hangs_and_names_it(workers, tmp_path):
    folder, flag = tmp_path / "run", tmp_path / "flag"
    process = start(
        *(folder, "--set", f"workers.count={workers}", "--set", "eval.every_env_steps=9999"),
        env=f"{__name__}:Stuck",
        variables={"STUCK_WHILE": str(flag)},
        program=["-c", IMPATIENT],
    )
    wait_for(lambda: steps_logged(folder) >= 120, process)
    flag.touch()
    time.sleep(3)
    process.terminate()
    _, errors = process.communicate(timeout=60)
    assert process.returncode == 128 + signal.SIGTERM
    assert "no round has ended" in errors and ":Stuck seems to hang" in errors
    assert "test_processes.py" in errors and "in step" in errors
    assert final_state(folder)["env_step"] == steps_logged(folder) >= 120


class Simulated(toys.Drift):
    """Starts a simulator at its first long episode, and never stops it."""

    def reset(self, *, seed=None, options=None):
        if seed > 10**9 and not hasattr(self, "simulator"):
            self.simulator = subprocess.Popen(["sleep", "600"], stdout=-3, stderr=-3)
        return super().reset(seed=seed)


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_simulators_heed_sigterm_and_go_with_their_worker(number, tmp_path):
    more = ["--set", "workers.count=1", "--max-env-step", 10**6]
    process = start(tmp_path, *more, env=f"{__name__}:Simulated")
    wait_for(lambda: steps_logged(tmp_path) >= 80, process)
    (worker,) = psutil.Process(process.pid).children()
    first, *others = worker.children()
    first.terminate()
    wait_for(lambda: is_gone(first), process, 10)
    process.send_signal(number)
    process.communicate(timeout=60)
    psutil.wait_procs(others, 2)
    assert len(others) == 3 and all(map(is_gone, [worker, *others]))


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_dead_worker_is_replaced_with_the_same_result(number, whole, tmp_path, caplog):
    options = OPTIONS | {"workers.count": 1, "max_env_step": STEPS}
    with closing(open_run(setup_of(toys.Drift, options), tmp_path)) as run:
        while not run.finished:
            if run.env_step == 280:
                os.kill(run.workers.members[0]._process.pid, number)
            run.step()
        run.conclude()
    assert f"killed by {number.name}" in caplog.text
    assert_same_run(tmp_path, whole, kinds=[None])


def test_a_full_disk_leaves_the_last_checkpoint_whole(whole, tmp_path):
    train(toys.Drift, tmp_path, 400, OPTIONS)
    limit = max(path.stat().st_size for path in (tmp_path / "ckpt").iterdir()) + 10_000
    process = start(
        tmp_path,
        *("--set", "log.checkpoint_minutes=0"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 1 and "cannot write" in errors and "Traceback" not in errors
    assert not list(tmp_path.rglob("*.partial"))
    finish_and_compare(tmp_path, whole)


@pytest.mark.parametrize(
    ("env", "options"),
    [(toys.Rowers, {"policy.batch_size": 256}), (toys.Leavers, {"policy.type": "ippo"})],
)
def test_the_number_of_workers_changes_nothing(env, options, tmp_path):
    for count in (0, 2):
        train(env, tmp_path / str(count), 320, options | {"workers.count": count})
    assert_same_run(tmp_path / "0", tmp_path / "2", kinds=[None])


class Failing(toys.Drift):
    """Fails in the third training episode of each instance, while the file `flag` exists."""

    def __init__(self, how, flag):
        super().__init__()
        self.how, self.flag, self.steps = how, flag, 0

    def step(self, action):
        self.steps += self.np_random_seed >= FIRST_TRAINING_SEED
        if self.steps < 65 or not Path(self.flag).exists():
            return super().step(action)
        if self.how == "times out":
            raise TimeoutError
        failures = {"dies": os.abort, "exits": sys.exit, "raises": lambda: 1 / 0}
        return np.zeros(2), failures.get(self.how, lambda: np.nan)(), False, False, {}


@pytest.mark.parametrize(
    ("how", "workers", "message"),
    [
        ("dies", 1, "killed by SIGABRT"),
        ("raises", 1, r"(?s)in step.*ZeroDivisionError"),
        ("times out", 0, r"(?s)at step 19 of the episode.*in step.*TimeoutError"),
        ("exits", 0, r"(?s)in step.*SystemExit"),
        ("exits", 1, r"(?s)in step.*SystemExit"),
        ("nan", 1, "agent, at step 19 .* NaN"),
    ],
)
def test_a_failing_environment_gives_its_error_and_a_saved_run(
    how, workers, message, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(Worker, "tries", 1)
    (flag := tmp_path / "flag").touch()
    options = {"env.kwargs": {"how": how, "flag": str(flag)}, "policy.use_priority": False}
    flags = [
        *QUICK_FLAGS,
        *(part for item in options.items() for part in ("--set", "{}={}".format(*item))),
    ]
    status, _, errors = cli(
        capsys,
        "train",
        f"{__name__}:Failing",
        "--run-dir",
        tmp_path / "run",
        *flags,
        "--set",
        f"workers.count={workers}",
    )
    assert (
        status == 1
        and re.search(message, errors)
        and final_state(tmp_path / "run")["env_step"] == 240
    )
    assert np.isfinite(lzero_ma.load_policy(tmp_path / "run").value([0, 0]))
    flag.unlink()
    for name in ("run", "whole"):
        train(Failing, tmp_path / name, 400, options)
    assert_same_run(tmp_path / "run", tmp_path / "whole", kinds=[None])
