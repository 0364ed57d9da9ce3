"""Each way in which a terminal or a batch system ends a sweep, and the Slurm example's answers."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from uedas_jax.sweeps.signals import came_after_saving, deferred_signals

SLURM_EXAMPLE = Path(__file__).parents[2] / "experiments" / "sweep.slurm"
STUDY = """runs = 1
max_evaluations = 1e12
stop = "budget"
[problem]
name = "{problem}"
n = 8
{options}
[algorithm]
name = "cga"
m = 10
border = 0.1
"""


@contextlib.contextmanager
def handled_by(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def wait_until(is_met, process):
    for _ in range(6000):
        if is_met():
            return
        assert process.poll() is None
        time.sleep(0.01)
    raise TimeoutError


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2])
def test_a_signal_waits_for_the_save_and_gives_its_own_status(number):
    seen = []
    with handled_by(number, signal.SIG_DFL):
        with pytest.raises(SystemExit) as stop, deferred_signals() as pause:
            signal.raise_signal(number)
            signal.raise_signal(number)
            seen.append(pause.is_set())
        assert signal.getsignal(number) == signal.SIG_DFL
    assert seen == [True] and stop.value.code == 128 + number and came_after_saving(stop.value)


def test_ignored_and_handled_signals_are_left_alone():
    seen = []
    with (
        handled_by(signal.SIGHUP, signal.SIG_IGN),
        handled_by(signal.SIGUSR1, lambda number, _: seen.append(number)),
        deferred_signals() as pause,
    ):
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGUSR1)
    assert seen == [signal.SIGUSR1] and not pause.is_set()


def test_a_sweep_that_prints_saves_when_its_terminal_closes(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.format(problem="onemax", options=""))
    script = """import fcntl, pathlib, signal, termios, time
import uedas_jax as ue
from uedas_jax.store.writing import Writer

def print_until_the_terminal_has_closed(writer):
    if not writer._running:
        return
    pathlib.Path("ready").touch()
    while not pathlib.Path("closed").exists():
        time.sleep(0.01)
    print("progress", flush=True)

signal.signal(signal.SIGHUP, signal.SIG_DFL)
fcntl.ioctl(1, termios.TIOCSCTTY, 0)
Writer.save_if_due = print_until_the_terminal_has_closed
ue.sweep("study.toml", "out")
"""
    terminal, line = pty.openpty()
    options = {"stdout": line, "stderr": line, "cwd": tmp_path, "start_new_session": True}
    with running(sys.executable, "-c", script, **options) as process:
        os.close(line)
        wait_until((tmp_path / "ready").exists, process)
        os.close(terminal)
        (tmp_path / "closed").touch()
        assert process.wait(60) == 128 + signal.SIGHUP
    assert list(tmp_path.glob("out/states/*.parquet"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("-m", "uedas_jax", "sweep", "study.toml", "--out", "out"), "without a last save"),
        (("-c", "import uedas_jax as ue; ue.sweep('study.toml', 'out')"), "KeyboardInterrupt"),
    ],
)
def test_ctrl_c_again_and_again_neither_aborts_nor_claims_a_save(tmp_path, arguments, message):
    (tmp_path / "study.toml").write_text(STUDY.format(problem="stuck:fitness", options="python = true"))
    (tmp_path / "stuck.py").write_text(
        """import pathlib, threading, time
from uedas_jax.scheduler import workers

workers.PATIENCE_SECONDS = 60

def fitness(x):
    while threading.current_thread() is not threading.main_thread():
        pathlib.Path("ready").touch()
        time.sleep(0.001)
    return int(x.sum())
"""
    )
    with running(sys.executable, *arguments, cwd=tmp_path, stderr=subprocess.PIPE) as process:
        wait_until((tmp_path / "ready").exists, process)
        wait_until(lambda: process.send_signal(signal.SIGINT) or time.sleep(0.3) or process.poll(), process)
        printed = process.stderr.read()
    assert process.returncode in (130, -signal.SIGINT)
    assert message in printed and "The work so far" not in printed and "has saved" not in printed


@pytest.mark.parametrize(
    ("signals", "status", "restarts", "is_requeued"),
    [
        ([], 0, 0, False),
        ([], 2, 0, False),
        ([signal.SIGUSR1], 0, 0, False),
        ([signal.SIGUSR1], 2, 0, False),
        ([signal.SIGUSR1], 128 + signal.SIGUSR1, 99, True),
        ([signal.SIGUSR1], 128 + signal.SIGUSR1, 100, False),
        ([signal.SIGTERM], 143, 0, False),
        ([signal.SIGUSR1, signal.SIGTERM], 128 + signal.SIGUSR1, 0, False),
    ],
)
def test_the_slurm_example_waits_for_the_save_and_requeues_only_at_the_time_limit(
    tmp_path, signals, status, restarts, is_requeued
):
    stand_ins = {
        "scontrol": '#!/bin/sh\necho "$@" >requeued',
        "uedas": f"""#!{sys.executable}
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGUSR1, signal.SIGTERM))
for number in {list(map(int, signals))}:
    time.sleep(0.1)
    os.kill(os.getppid(), number)
    signal.sigwait([number])
time.sleep(0.05)
open("saved", "w").write(sys.argv[-1])
sys.exit({status})""",
    }
    for name, text in stand_ins.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    slurm = {"JOB_ID": 70, "TASK_ID": 5, "TASK_MAX": 5, "TASK_COUNT": 1}
    environment = {f"SLURM_ARRAY_{name}": str(value) for name, value in slurm.items()}
    environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_RESTART_COUNT": str(restarts)}
    command = "bash", SLURM_EXAMPLE, "study.toml", "out", "16"
    assert subprocess.run(command, cwd=tmp_path, env=environment, timeout=60).returncode == status
    assert (tmp_path / "saved").read_text() == "5/16"
    requeued = [path.read_text() for path in tmp_path.glob("requeued")]
    assert requeued == (["requeue 70_5\n"] if is_requeued else [])
