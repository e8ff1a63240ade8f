"""Containers, shared file systems and Slurm, with the system's side mocked."""

import errno
import fcntl
import os
import re
import signal
import stat
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from lzero_ma import limits
from lzero_ma.errors import InputError, RunError
from lzero_ma.rollout.setup import prepare
from lzero_ma.storage import checkpoint
from lzero_ma.storage.run_folder import lock_folder
from lzero_ma.workers.local import LocalBackend
from tests import toys
from tests.helpers import (
    QUICK_FLAGS,
    ROOT,
    assert_same_run,
    cli,
    command,
    final_state,
    steps_logged,
    train,
    wait_for,
)


@pytest.fixture
def container(monkeypatch):
    def limit(cores, gigabytes):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
        monkeypatch.setattr("proclimits.get_cpu_limit", lambda: cores)
        budget = SimpleNamespace(limit=int(gigabytes * 1e9))
        monkeypatch.setattr("proclimits.get_memory_budget", lambda: budget)

    return limit


@pytest.mark.parametrize(
    ("cores", "gigabytes", "expected"),
    [(0.5, 6, (0, 1)), (2, 6, (1, 2)), (5.5, 6, (2, 4)), (16, 1.5, (1, 8))],
)
def test_workers_and_threads_follow_the_container(container, cores, gigabytes, expected):
    container(cores, gigabytes)
    setup = prepare(toys.Drift)
    assert (setup.config.workers.count, setup.update_threads) == expected


def test_slurms_grant_counts_where_nothing_enforces_it(container, monkeypatch):
    container(None, 6)
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1024")
    assert (limits.cores(), limits.memory_bytes()) == (3, 2**30)


def test_memory_is_checked_for_a_run_and_for_a_sweeps_runs_together(container, tmp_path, capsys):
    container(8, 1.2)
    with pytest.raises(InputError, match=r"may use 1\.2 GB; lower policy.replay_buffer_size"):
        prepare(toys.Drift, {"policy.replay_buffer_size": 10**8, "max_env_step": 10**8})
    assert LocalBackend().room_for(prepare(toys.Drift, {"max_env_step": 100}).alone()) == 3
    sweep = ("sweep", "tests.toys:Drift", "--seeds", 0, 1, 2, 3, "--run-dir", tmp_path)
    assert "lower --jobs" in cli(capsys, *sweep, "--jobs", 4, *QUICK_FLAGS)[2]


@pytest.mark.parametrize("place", ["_EndRecData", "ZipExtFile"])
@pytest.mark.parametrize("failures", [1, 99])
def test_a_read_error_never_marks_a_checkpoint(place, failures, tmp_path, monkeypatch):
    train(toys.Drift, tmp_path, 80)
    before, real, left = sorted(tmp_path.glob("ckpt/*")), getattr(zipfile, place), [failures]

    def flaky(*arguments):
        left[0] -= 1
        if left[0] >= 0:
            raise OSError(errno.ESTALE, "Stale file handle")
        return real(*arguments)

    monkeypatch.setattr(zipfile, place, flaky)
    monkeypatch.setattr(checkpoint, "RETRY_PAUSES_S", (0, 0))
    if failures == 1:
        assert final_state(tmp_path)["env_step"] == 80
    else:
        with pytest.raises(RunError, match=r"Stale file handle.*left as it is"):
            train(toys.Drift, tmp_path, 160)
    assert sorted(tmp_path.glob("ckpt/*")) == before


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_a_file_system_without_locks_or_folder_syncs(code, tmp_path, monkeypatch):
    train(toys.Drift, tmp_path / "usual", 160)

    def refuse(*_):
        raise OSError(code, os.strerror(code))

    def sync_files(descriptor, real=os.fsync):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        real(descriptor)

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(os, "fsync", sync_files)
    train(toys.Drift, tmp_path / "shared", 80)
    lock = lock_folder(tmp_path / "shared")
    marker = Path(lock.lock_file)
    lock.release()
    marker.write_text("4242\nanother-host\n")
    with pytest.raises(InputError, match=f"delete {re.escape(str(marker))} to free it"):
        train(toys.Drift, tmp_path / "shared", 160)
    marker.unlink()
    train(toys.Drift, tmp_path / "shared", 160)
    assert final_state(tmp_path / "shared")["env_step"] == 160


def test_the_slurm_script_saves_requeues_and_goes_on(tmp_path):
    page = (ROOT / "docs/clusters.md").read_text()
    script = re.search(r"```bash\n(#!/bin/bash.*?)```", page, re.DOTALL)[1]
    script = script.replace("mamujoco:Hopper-3x1", f"tests.toys:Drift {' '.join(QUICK_FLAGS)}")
    (tmp_path / "scontrol").write_text('#!/bin/sh\necho "$@" >> requests\n')
    (tmp_path / "scontrol").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "SLURM_JOB_ID": "77"}
    with subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=variables) as job:
        wait_for(lambda: steps_logged(tmp_path / "runs/long"), job)
        job.send_signal(signal.SIGUSR1)
    steps = final_state(tmp_path / "runs/long")["env_step"] + 80
    assert steps > 80
    shorter = script.replace("100000000", str(steps))
    subprocess.run(["bash", "-c", shorter], cwd=tmp_path, env=variables, check=True)
    assert (tmp_path / "requests").read_text() == "requeue 77\n"
    train(toys.Drift, tmp_path / "unbroken", steps)
    assert_same_run(tmp_path / "runs/long", tmp_path / "unbroken")


def test_the_kernels_can_be_pinned():
    program = ["-c", "import lzero_ma.ctree"]
    for name, status in (("portable", 0), ("abacus", 1)):
        process = command(program=program, variables={"LZERO_MA_KERNELS": name})
        assert ("abacus" in process.communicate()[1]) == status == process.returncode
