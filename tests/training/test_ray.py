"""Real Ray, on loopback: its own, and a cluster of two nodes that the tests start."""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

from lzero_ma.errors import InputError, RunError
from lzero_ma.league.runs import open_run
from lzero_ma.workers import ray_backend
from tests import toys
from tests.helpers import (
    QUICK_FLAGS,
    ROOT,
    assert_same_run,
    cli,
    cli_json,
    rows_of,
    setup_of,
    train,
)

pytestmark = pytest.mark.xdist_group("ray")
OPTIONS = {"league.opponents": "pfsp", "league.every_env_steps": 80, "env.kwargs.length": 33}
OPTIONS |= {"eval.every_env_steps": 200, "policy.batch_size": 128}
ALL_ROWS = ("eval", "collect", "learn")
# Ray's own switch for loopback also forbids a second node, and without it Ray swaps 127.0.0.1 for
# the machine's outside address. So its command is told that the machine has no other.
RAY_ON_LOOPBACK = """#!/usr/bin/env python
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda *_: "127.0.0.1"
main()
"""
LATE = """
import os, pathlib, time
from tests.toys import Drift

def make():
    mark = pathlib.Path({mark!r})
    if os.environ.get("NODE") == "second":
        mark.touch()
    while os.environ.get("NODE") == "first" and not mark.exists():
        time.sleep(0.1)
    return Drift()
"""


@pytest.fixture(scope="module", autouse=True)
def offline(tmp_path_factory):
    """No process that Ray starts in these tests may ask for an address beyond loopback."""
    log = tmp_path_factory.mktemp("offline") / "log"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OFFLINE_LOG", str(log))
        patch.setenv("PYTHONPATH", str(ROOT / "tests/offline"), prepend=os.pathsep)
        yield log
    assert "asked" not in log.read_text()


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    train(toys.Duel, folder, 480, OPTIONS)
    return folder


def test_without_an_address_it_starts_ray_on_loopback_and_gives_locals_weights(
    local, tmp_path, offline
):
    options = OPTIONS | {"workers.backend": "ray", "workers.count": 1}
    handler = signal.getsignal(signal.SIGTERM)
    with closing(open_run(setup_of(toys.Duel, options | {"max_env_step": 480}), tmp_path)) as run:
        while not run.finished:
            run.step()
        run.conclude()
        listening = {
            connection.laddr.ip.removeprefix("::ffff:")
            for process in psutil.Process().children(recursive=True)
            for connection in process.net_connections("tcp")
            if connection.status == "LISTEN"
        }
        assert ray.cluster_resources()["object_store_memory"] <= 2**28
    assert listening == {"127.0.0.1"} and not ray.is_initialized()
    assert set(offline.read_text().splitlines()) == {"started"}
    assert signal.getsignal(signal.SIGTERM) == handler
    assert_same_run(tmp_path, local)


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, ray_backend.loopback_only():
        patch.setattr(ray.cluster_utils, "cluster_not_supported", False)
        quick_to_notice = {"health_check_period_ms": 500, "health_check_initial_delay_ms": 0}
        head = {"num_cpus": 1, "include_dashboard": False, "object_store_memory": 10**8}
        cluster = Cluster(True, head_node_args=head | {"_system_config": quick_to_notice})
        yield cluster
        cluster.shutdown()


def on(cluster, count):
    return {"workers.backend": "ray", "workers.address": cluster.address, "workers.count": count}


def add_node(cluster):
    return cluster.add_node(num_cpus=1, object_store_memory=10**8)


def kill(cluster, node):
    """With its workers: left alone, they answer for a while after their node has gone."""
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    workers = raylet.children(recursive=True)
    cluster.remove_node(node, allow_graceful=False)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            worker.kill()


def test_a_killed_node_is_replaced_and_the_weights_are_the_same(
    cluster, local, tmp_path, caplog, monkeypatch
):
    node = add_node(cluster)
    with closing(open_run(setup_of(toys.Duel, OPTIONS | on(cluster, 2)), tmp_path)) as run:
        while run.env_step < 360:
            if run.env_step == 240:  # in the middle of episodes, with reanalysis under way
                kill(cluster, node)
                node = add_node(cluster)
            run.step()
        run.save()
        assert "a worker was lost" in caplog.text
        kill(cluster, node)
        monkeypatch.setattr(ray_backend, "PATIENCE_S", 3)
        with pytest.raises(RunError, match="1 cores left"):
            run.step()
    monkeypatch.undo()
    train(toys.Duel, tmp_path, 480, OPTIONS | on(cluster, 1))
    assert_same_run(tmp_path, local)


@pytest.mark.parametrize(("env", "planning"), [(toys.Rowers, "joint"), (toys.Nim, "alternating")])
def test_each_kind_of_planning_gives_the_local_result(env, planning, cluster, tmp_path):
    for name, place in {"here": {}, "there": on(cluster, 1)}.items():
        train(env, tmp_path / name, 160, {"policy.planning": planning} | place)
    assert_same_run(tmp_path / "there", tmp_path / "here")


def test_members_sweeps_and_tournaments_run_as_tasks(cluster, local, tmp_path, capsys):
    population = {"population.size": 2, "population.round_env_steps": 120, "policy.type": "ippo"}
    train(toys.Rowers, tmp_path / "here", 240, population)
    train(toys.Rowers, tmp_path / "there", 240, population | on(cluster, 1))
    assert_same_run(tmp_path / "there", tmp_path / "here")

    flags = ["--set", "workers.backend=ray", "--set", f"workers.address={cluster.address}"]
    sweep = ["sweep", "tests.toys:Drift", "--seeds", 0, "--run-dir", tmp_path, *QUICK_FLAGS, *flags]
    for steps in (120, 200):
        assert (
            cli(capsys, *sweep, "--max-env-step", steps, "--set", "log.checkpoint_minutes=0")[0]
            == 0
        )
        train(toys.Drift, tmp_path / "alone", steps)
    assert_same_run(tmp_path / "seed0", tmp_path / "alone")
    assert len(rows_of(tmp_path / "seed0", "eval")) == len(list(tmp_path.glob("seed0/ckpt/*"))) == 2

    tournament = ["tournament", local, "three", "random", "--episodes", 60]
    assert cli_json(capsys, *tournament, *flags) == cli_json(
        capsys, *tournament, "--set", "workers.count=0"
    )


def test_a_request_that_can_never_be_filled(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(ray_backend, "PATIENCE_S", 8)
    with pytest.raises(InputError, match="9 workers need a core each, but the Ray cluster has 1"):
        train(toys.Drift, tmp_path, 40, on(cluster, 9))
    assert not ray.is_initialized()


def test_an_unreachable_cluster_and_a_missing_package(tmp_path, monkeypatch):
    options = {"workers.backend": "ray", "workers.count": 1}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address, message in (
            (f"127.0.0.1:{deaf.getsockname()[1]}", "refused"),
            ("head", "HOST:PORT"),
        ):
            with pytest.raises(InputError, match=f"cannot reach the Ray cluster.*{message}"):
                train(toys.Drift, tmp_path, 40, options | {"workers.address": address})
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"lzero-ma\[ray\]"):
        train(toys.Drift, tmp_path, 40, options)


def test_a_task_reserves_what_its_run_uses(monkeypatch):
    monkeypatch.setattr("lzero_ma.limits.cores", lambda: 5)
    setup = setup_of(toys.Drift, {"workers.count": 2})
    on_gpu = replace(setup, config=replace(setup.config, device="cuda"))
    needs = ray_backend._reservation(on_gpu)
    assert needs == {"num_cpus": 5, "num_gpus": 1, "memory": setup.memory_bytes}


def test_the_pages_commands_start_a_cluster_whose_late_node_is_used(tmp_path, capsys):
    head, other, sweep, _ = re.findall(
        r"```bash\n(.*?)\n```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL
    )
    short = ["tests.toys:Drift", "--max-env-step", "160", *QUICK_FLAGS]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        variables = os.environ | {"HEAD": "127.0.0.1", "PORT": str(free.getsockname()[1])}
    variables = {name: value for name, value in variables.items() if "RAY_AUTH" not in name}
    variables["PATH"] = f"{tmp_path}:{Path(sys.executable).parent}:{variables['PATH']}"
    (tmp_path / "ray").write_text(RAY_ON_LOOPBACK)
    (tmp_path / "ray").chmod(0o755)
    variables |= {"HOME": str(tmp_path), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    variables["PYTHONPATH"] += f"{os.pathsep}{ROOT}"
    small = " --num-cpus 1 --object-store-memory 100000000 --memory 1000000000"
    # Until a run has reached the second node, those on the first wait; so it must be taken up.
    (tmp_path / "late.py").write_text(LATE.format(mark=str(tmp_path / "second")))

    def shell(text, **more):
        return subprocess.Popen(["bash", "-ec", text], cwd=tmp_path, env=variables | more)

    with tempfile.TemporaryDirectory() as variables["RAY_TMPDIR"]:  # sockets need a short path
        try:
            assert shell(head + small, NODE="first").wait() == 0
            assert (tmp_path / ".ray/auth_token").exists()
            sweeping = shell(
                sweep.replace("mamujoco:Hopper-3x1", " ".join(["late:make", *short[1:]]))
            )
            time.sleep(10)
            assert shell(other + small, NODE="second").wait() == 0
            assert sweeping.wait(300) == 0
            stranger = shell(
                sweep.replace("runs/sweep", "other") + " 2> refusal",
                HOME=str(tmp_path / "elsewhere"),
            )
            assert stranger.wait() == 2 and "auth_token" in (tmp_path / "refusal").read_text()
        finally:  # `ray stop` would also end any other Ray on this machine
            for process in psutil.process_iter(["environ"]):
                if (process.info["environ"] or {}).get("RAY_TMPDIR") == variables["RAY_TMPDIR"]:
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
    for seed in range(8):
        train(toys.Drift, tmp_path / str(seed), 160, seed=seed)
        assert_same_run(tmp_path / f"runs/sweep/seed{seed}", tmp_path / str(seed), ALL_ROWS)
