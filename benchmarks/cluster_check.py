"""Run experiments/sweep.slurm on a real Slurm, and compare with an uninterrupted sweep: make cluster-check

Slurm's shortest time limit is a minute. A fitness that sleeps outlasts that, and needs little CPU.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pandas.testing import assert_frame_equal

import uedas_jax as ue

EXAMPLE = Path(__file__).resolve().parents[1] / "experiments" / "sweep.slurm"
PATIENCE_SECONDS = 900
SAVED = "Stopped. The work so far is in"
# With a delay of 20 ms, each of two tasks sleeps for 80 seconds.
STUDY = """runs = 16
stop = "budget"
max_evaluations = 500

[[problem]]
name = "slow:fitness"
n = 12
python = true

[[problem]]
name = "leadingones"
n = 12

[algorithm]
name = "cga"
m = 40
border = "1/n"
"""
FITNESS = """import os
import time


def fitness(x):
    time.sleep(float(os.getenv("DELAY", 0)))
    return int(x.sum())
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def submit(out, *flags, delay=0.0, study="study.toml", tasks=()):
    own = "--parsable", "--cpus-per-task=1", f"--output={out}.%a.log", f"--export=ALL,DELAY={delay}"
    return output("sbatch", *own, *flags, EXAMPLE, study, out, *tasks)


def wait_until(is_met, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_met():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(1)


def wait_for(job):
    wait_until(lambda: job not in output("squeue", "--noheader", "--format=%F").split(), "the job has ended")


def logs(out):
    return [path.read_text() for path in sorted(Path().glob(f"{out}.*.log"))]


def under_way(out, tasks):
    wait_until(lambda: sum("Sweeping" in log for log in logs(out)) == tasks, "all tasks simulate")


def assert_as_uninterrupted(out):
    assert Path(out, "summary.csv").read_bytes() == Path("uninterrupted", "summary.csv").read_bytes()
    assert_frame_equal(ue.load(out), ue.load("uninterrupted"), check_exact=True)


def time_limit(out):
    """An array whose time limit is shorter than its work finishes with no further command"""
    wait_for(submit(out, "--array=0-1", "--time=1:00", "--signal=B:USR1@15", delay=0.02))
    assert [SAVED in log for log in logs(out)] == [True, True], "a task never met its time limit"
    assert_as_uninterrupted(out)


def another_size(out):
    """A cancelled array saves and stays cancelled, and goes on with another size, on GPU nodes"""
    job = submit(out, "--array=0-2", delay=0.02)
    under_way(out, 3)
    output("scancel", job)
    wait_for(job)
    assert [log.count(SAVED) for log in logs(out)] == [1, 1, 1] and not Path(out, "summary.csv").exists()
    wait_for(submit(out, "--array=0-1", "--gres=gpu:1", "--mem=16G"))
    assert_as_uninterrupted(out)


def one_task(out):
    """A cancelled task is submitted again alone, while the other runs"""
    job = submit(out, "--array=0-1", delay=0.01)
    under_way(out, 2)
    output("scancel", f"{job}_1")
    wait_until(lambda: len(output("squeue", "--noheader", f"--jobs={job}").splitlines()) == 1, "it has ended")
    wait_for(submit(out, "--array=1", tasks=["2"]))
    wait_for(job)
    assert [log.count(SAVED) for log in logs(out)] == [0, 1]
    assert_as_uninterrupted(out)


def mistake(out):
    """A task that fails is not queued again"""
    wait_for(submit(out, "--array=0", study="missing.toml"))
    assert [log.count("uedas: ") for log in logs(out)] == [1]


def main():
    if not os.environ.get("SLURM_IS_PRIVATE"):
        sys.exit("This submits and cancels jobs, so run it on a Slurm of its own: make cluster-check")
    Path("study.toml").write_text(STUDY)
    Path("slow.py").write_text(FITNESS)
    os.environ |= {"JAX_COMPILATION_CACHE_DIR": os.path.abspath("cache"), "JAX_PLATFORMS": "cpu"}
    output("uedas", "sweep", "study.toml", "--out", "uninterrupted")
    checks = time_limit, another_size, one_task, mistake
    with ThreadPoolExecutor(len(checks)) as pool:
        faults = [each.exception() for each in [pool.submit(check, check.__name__) for check in checks]]
    for check, fault in zip(checks, faults, strict=True):
        saves = sum(log.count(SAVED) for log in logs(check.__name__))
        print(f"{check.__doc__}: {f'FAILED, {fault!r}' if fault else 'passed'} (saves on a signal: {saves})")
        if fault:
            print(*logs(check.__name__), sep="\n")
    return any(faults)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(main())
