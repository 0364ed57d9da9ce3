"""Sweeps in child processes: killed, on several devices, and on several hosts."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import jax
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import uedas_jax as ue
from uedas_jax.sweeps.hosts import join_hosts

STUDY = """runs = 400
[problem]
name = "onemax"
n = 16
[algorithm]
name = "cga"
m = { from = 2, to = 80, step = 2 }
"""
UEDAS = "import sys; from uedas_jax.cli import main; status = main(sys.argv[1:])\n"
# Two runs of a second or so each.
LONG_STUDY = """runs = 2
max_evaluations = 3e6
stop = "budget"
best_at = [10, 1e5, 2e6]
[problem]
name = "jump"
n = 20
k = 6
[algorithm]
name = "cga"
m = 30
border = "1/n"
"""
# Calls and writes that take a while, so that the work lasts and signals land before, in and between writes.
SLOW_MACHINE = """import os, time
from uedas_jax.scheduler import cadence, tiles, watching
cadence.MAX_WAIT_SECONDS = cadence.MIN_WAIT_SECONDS = watching.LOOK_SECONDS = 0.01
call = tiles.Tile.call
tiles.Tile.call = lambda tile, most: time.sleep(0.02) or call(tile, min(most, {steps}))
os.fsync = lambda descriptor: time.sleep(0.03)
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("study") / "study.toml"
    path.write_text(STUDY)
    ue.sweep(path, path.parent / "expected")
    return path


def start(*arguments, before="", after="", **environment):
    command = [sys.executable, "-c", f"{before}\n{UEDAS}{after}\nsys.exit(status)", *map(str, arguments)]
    # Compiling is most of a child's time, and results must not depend on how well it is done.
    environment |= {"XLA_FLAGS": "--xla_backend_optimization_level=0"}
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | environment)


def output(process):
    try:
        printed = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 0
    return printed


def assert_as_expected(folder, study):
    expected = study.parent / "expected"
    assert (folder / "summary.csv").read_bytes() == (expected / "summary.csv").read_bytes()
    assert_frame_equal(ue.load(folder), ue.load(expected))


def stop_repeatedly(study, folder, subfolder, steps):
    """Each time soon after the process has saved something."""
    chance = random.Random(0)
    for number, status in ((signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGKILL, -9)):
        known = set(folder.glob(f"{subfolder}/*.parquet"))
        with start("sweep", study, "--out", folder, before=SLOW_MACHINE.format(steps=steps)) as process:
            while process.poll() is None and set(folder.glob(f"{subfolder}/*.parquet")) <= known:
                time.sleep(0.005)
            time.sleep(chance.uniform(0, 0.15))
            process.send_signal(number)
        assert process.returncode == status
        yield


@pytest.mark.slow
def test_many_short_runs_stopped_again_and_again_end_the_same(study, tmp_path):
    stored = []
    for _ in stop_repeatedly(study, tmp_path, "pieces", steps=100):
        with pytest.warns(UserWarning, match="unfinished"):
            stored.append(len(ue.load(tmp_path)))
    totals = []
    ue.sweep(study, tmp_path, progress=lambda done, total: totals.append(total))
    assert 0 < stored[0] < stored[1] < stored[2] == 16_000 - totals[-1]
    assert_as_expected(tmp_path, study)
    assert not list(tmp_path.rglob(".*")) and not list(tmp_path.glob("states/*"))


def test_two_long_runs_stopped_again_and_again_end_the_same(tmp_path):
    study, folder, reached = tmp_path / "study.toml", tmp_path / "stopped", []
    study.write_text(LONG_STUDY)
    for _ in stop_repeatedly(study, folder, "states", steps=2000):
        saved = pd.concat(map(pd.read_parquet, folder.glob("states/*.parquet")))
        reached.append(saved.groupby("run").iterations.max().sum())
    assert 0 < reached[0] < reached[1] < reached[2] < 3e6
    for place in (folder, tmp_path / "expected"):
        ue.sweep(study, place)
    assert_as_expected(folder, study)
    assert_frame_equal(*(ue.load(place, curve="best_so_far") for place in (folder, tmp_path / "expected")))


@pytest.mark.slow
def test_four_devices_give_the_same_results(study, tmp_path):
    after = "import jax; assert len(jax.local_devices()) == 4"
    output(
        start("sweep", study, "--out", tmp_path, after=after, JAX_NUM_CPU_DEVICES="4", JAX_PLATFORMS="cpu")
    )
    assert_as_expected(tmp_path, study)


@pytest.mark.slow
def test_two_hosts_on_loopback_give_the_same_results(study, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = "--out", tmp_path, "--json", "--distributed", "--coordinator", address
    hosts = [start("sweep", study, *flags, "--shard", f"{i}/2", JAX_PLATFORMS="cpu") for i in range(2)]
    try:
        shares = [json.loads(output(host))["simulated_runs"] for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    assert shares == [8000, 8000]
    assert_as_expected(tmp_path, study)


def test_a_missing_cluster_is_explained(monkeypatch):
    def initialize(**_):
        raise ValueError("coordinator_address should be defined.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    with pytest.raises(ue.InputError, match="found no cluster"):
        join_hosts(None, None)


def test_one_slurm_task_a_node_keeps_all_of_its_gpus(monkeypatch):
    """`jax.distributed` would hide all but one, which is right only for a task a GPU."""
    joined = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **_: joined.append(True))
    for name, value in {"SLURM_STEP_NUM_NODES": "3", "SLURM_NTASKS": "3", "SLURM_PROCID": "2"}.items():
        monkeypatch.setenv(name, value)
    assert join_hosts(None, None) == (2, 3) and not joined
    monkeypatch.setenv("SLURM_NTASKS", "12")
    join_hosts(None, None)
    assert joined


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("SLURM_LOCALID=3 CUDA_VISIBLE_DEVICES=3 SLURMD_TRES_BIND=gpu:per_task:1", [0]),
        ("SLURM_LOCALID=3 CUDA_VISIBLE_DEVICES=0", [0]),
        ("SLURM_LOCALID=3 ROCR_VISIBLE_DEVICES=3", [0]),
        ("SLURM_LOCALID=1 CUDA_VISIBLE_DEVICES=2,3 SLURMD_TRES_BIND=gpu:per_task:2", [0, 1]),
        ("SLURM_LOCALID=2 CUDA_VISIBLE_DEVICES=4,5,6,7", [2]),
        ("SLURM_LOCALID=3 CUDA_VISIBLE_DEVICES=2,3", [1]),
        ("SLURM_LOCALID=2", None),
        ("SLURM_LOCALID=2 CUDA_VISIBLE_DEVICES=0,1,2 JAX_LOCAL_DEVICE_IDS=1", None),
        ("OMPI_COMM_WORLD_LOCAL_RANK=3 CUDA_VISIBLE_DEVICES=3", [0]),
        ("OMPI_COMM_WORLD_LOCAL_RANK=1 SLURM_LOCALID=0 CUDA_VISIBLE_DEVICES=0,1", [1]),
    ],
)
def test_a_task_takes_gpus_that_it_can_see(monkeypatch, variables, expected):
    asked = []
    monkeypatch.setattr(os, "environ", dict(variable.split("=") for variable in variables.split()))
    monkeypatch.setattr(
        jax.distributed, "initialize", lambda local_device_ids: asked.append(local_device_ids)
    )
    join_hosts(None, None)
    assert asked == [expected]


def test_a_finished_sweep_and_its_plots_need_no_jax(study):
    folder = study.parent / "expected"
    after = f"assert main(['plot', {str(folder)!r}]) == 0 and 'jax' not in sys.modules"
    printed = output(start("sweep", study, "--out", folder, "--json", after=after))
    assert json.loads(printed.splitlines()[0])["simulated_runs"] == 0
    assert (folder / "curves.png").exists()
