"""Real signals on real processes."""

import os
import resource
import signal
import time
from functools import partial

import numpy as np
import psutil
import pytest

import lzero_ma
from lzero_ma.errors import InputError, RunError
from tests import toys
from tests.helpers import (
    QUICK_FLAGS,
    assert_same_run,
    command,
    final_state,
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


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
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
    def __init__(self, how):
        super().__init__()
        self.how, self.steps = how, 0

    def step(self, action):
        self.steps += 1
        if self.steps < 65:
            return super().step(action)
        if self.how == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        return (
            np.zeros(2),
            {"raises": lambda: 1 / 0, "nan": lambda: np.nan}[self.how](),
            False,
            False,
            {},
        )


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("dies", "killed by SIGKILL"),
        ("raises", r"(?s)in step.*ZeroDivisionError"),
        ("nan", "agent, at step 19 .* NaN"),
    ],
)
def test_a_failing_worker_stops_the_run_with_its_error_and_the_policy_stays(how, message, tmp_path):
    with pytest.raises(RunError, match=message):
        train(
            partial(Failing, how), tmp_path, 400, {"workers.count": 1, "eval.every_env_steps": 160}
        )
    assert np.isfinite(lzero_ma.load_policy(tmp_path).value([0, 0]))
