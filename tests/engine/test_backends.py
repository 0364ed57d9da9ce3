"""Runs on their way between the CPU and a stand-in GPU, which fails in every way that a real one can."""

import collections
import contextlib
import itertools
import json
import os
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import jax
import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from stand_in import StandIn, installed

import uedas_jax as ue
from uedas_jax.engine import backends, cell_groups, tilings, verification
from uedas_jax.engine.parts import Work
from uedas_jax.scheduler import tiles
from uedas_jax.xla.threads import code

CELL = ue.CGA(12), ue.OneMax(9)
FLOATING = ue.CGA(12), ue.Custom(lambda x: (x * 0.3).sum(), 9, is_optimal=lambda x: x.all())
FINAL = ue.Record(final_frequencies=True)
STUDY = {"runs": 400, "problem": {"name": "onemax", "n": 9}, "algorithm": {"name": "cga", "m": [8, 12]}}
GPU = StandIn()  # one for all tests, which then share its programs
NO_MEMORY = "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 123 bytes."


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(backends, "MIN_BITS_A_CORE", {"kernel": 0, "xla": 0})
    monkeypatch.setattr(tilings, "_ACCELERATOR_WIDTHS", (1, 16, 64))
    monkeypatch.setattr(
        tiles, "CALL_SECONDS", 1e-9
    )  # so that much happens between the first run and the last
    monkeypatch.setattr(verification, "_CHECKED_ITERATIONS", 5)
    monkeypatch.setattr(GPU, "before", GPU.before)
    with installed(GPU):
        yield GPU


def fail(gpu, event, message="INTERNAL: CUDA error", after=0, only=lambda executable: True):
    counts = collections.Counter()

    def before(happening, executable):
        counts[happening] += only(executable)
        if happening == event and only(executable) and counts[event] > after:
            raise jax.errors.JaxRuntimeError(message)

    gpu.before = before


@contextlib.contextmanager
def one_warning(text):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        yield
    assert [text in str(each.message) for each in said if each.category is ue.BackendWarning] == [True]


def assert_right(runs, cell=CELL):
    expected = ue.simulate(*cell, len(runs), record=FINAL, devices=jax.devices("cpu"))
    assert np.array_equal(runs.final_frequencies, expected.final_frequencies)
    assert np.array_equal(runs.iterations, expected.iterations)


def is_kernel(executable):
    return getattr(executable.program, "backend", "") == "kernel"


def test_a_short_job_leaves_the_gpu_alone_and_says_so(gpu, uedas, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "COMPILE_SECONDS", 1e9)
    gpu.before = lambda *_: pytest.fail("it was used")
    runs = ue.simulate(*CELL, 64, record=FINAL)
    assert_right(runs)
    assert runs.device.startswith("cpu") and "Stand-in" not in runs.device
    assert uedas("run", "cga", "--n", 9, "--m", 12, "--runs", 64)[2] == f"Ran on {runs.device}.\n"
    ue.sweep(STUDY | {"runs": 32}, tmp_path)
    machines = json.loads((tmp_path / "manifest.json").read_text())["machines"]
    assert [machine["devices"] for machine in machines] == [runs.device]


def test_the_first_runs_to_end_do_not_make_a_short_job_look_long():
    """A script would wait at its end for the GPU's compiler."""
    unseen = Work(running=np.zeros(1), seconds=0.01)
    assert backends._least_seconds(unseen, runs=10**5, runs_left=10**5 - 1) == 0.01
    seen = unseen._replace(running=np.array([999.0]))
    assert backends._least_seconds(seen, runs=10**5, runs_left=10**5 - 1) == pytest.approx(1)


def test_runs_go_to_the_gpu_and_stragglers_come_back_with_their_states(gpu, monkeypatch):
    legs, run = [], cell_groups.CellGroup.run

    def noted(group, devices):
        run(group, devices)
        legs.append((group.program.backend, group.batch.count, len(group.batch.resumed)))

    def progress(done, total):
        counts.append(done)
        if done >= 50:
            monkeypatch.setattr(backends, "COMPILE_SECONDS", 0)
        if done > total - 60:
            monkeypatch.setattr(backends, "MIN_BITS_A_CORE", {"kernel": 2**40})

    def begin_and_wait(check, part, begin=verification.Verification.begin):
        begin(check, part).exception()
        return begin(check, part)

    counts = []
    monkeypatch.setattr(cell_groups.CellGroup, "run", noted)
    monkeypatch.setattr(verification.Verification, "begin", begin_and_wait)
    monkeypatch.setattr(backends, "COMPILE_SECONDS", 1e9)
    monkeypatch.setattr(backends, "STRAGGLER_SECONDS", 0)
    monkeypatch.setattr("uedas_jax.scheduler.workers._BACKED_UP", 1)
    runs = ue.simulate(*CELL, 1000, record=FINAL, progress=progress)
    assert [backend for backend, *_ in legs] == ["xla", "kernel", "xla"]
    assert legs[1][1] < 950 and legs[1][2] > 0 and 0 < legs[2][1] == legs[2][2] < 60
    assert runs.backend == "kernel" and runs.device.endswith(" and Stand-in")
    assert counts == sorted(counts) and counts[-1] == 1000
    assert_right(runs)


@pytest.mark.parametrize(
    ("event", "after", "only", "device", "backend"),
    [
        ("compile", 0, is_kernel, "Stand-in", "xla"),
        ("run", 0, is_kernel, "Stand-in", "xla"),
        ("run", 60, is_kernel, "Stand-in", "kernel"),
        ("compile", 0, bool, "cpu", "xla"),
        ("run", 60, bool, "Stand-in and cpu", "kernel"),
    ],
)
def test_a_failure_costs_one_warning_and_changes_no_run(gpu, event, after, only, device, backend):
    fail(gpu, event, after=after, only=only)
    with one_warning("CUDA error"):
        first, again = (ue.simulate(*CELL, 1000, record=FINAL, devices=[gpu]) for _ in range(2))
    assert (first.device.partition(" (")[0], first.backend, again.backend) == (device, backend, "xla")
    assert_right(first)
    assert_right(again)


def test_the_cpu_does_not_interpret_the_kernel_of_a_gpu_that_has_failed(gpu):
    fail(gpu, "run")
    with one_warning("CUDA error"):
        runs = ue.simulate(*CELL, 1000, record=FINAL, backend="kernel")
    assert runs.backend == "xla"
    assert_right(runs)


@pytest.mark.parametrize("is_required", ["0", "1"])
def test_one_gpu_finishes_the_runs_of_another(gpu, monkeypatch, is_required):
    def fail_in_the_sixth_call(event, executable):
        if event == "run" and next(calls) == 5:
            has_failed.set()
            raise jax.errors.JaxRuntimeError("INTERNAL: CUDA error")

    def wait_for_the_failure(event, executable):
        assert event == "compile" or has_failed.wait(60)

    monkeypatch.setenv("UEDAS_REQUIRE_GPU", is_required)
    other, calls, has_failed = StandIn(), itertools.count(), threading.Event()
    other.before, gpu.before = fail_in_the_sixth_call, wait_for_the_failure
    with installed(gpu, other), one_warning("CUDA error"):
        runs = ue.simulate(*CELL, 1000, record=FINAL, backend="xla")
    assert runs.device == "2 × Stand-in and Stand-in"
    assert_right(runs)


def test_gpus_of_two_kinds_do_not_share_a_job(gpu):
    other = StandIn(capability="7.0")
    other.device_kind, other.before = "Older", lambda *_: pytest.fail("it was used")
    with installed(gpu, other):
        assert ue.simulate(*FLOATING, 1000, record=FINAL).device == "Stand-in"


def test_the_check_of_a_gpu_needs_no_more_starts_than_the_runs_have(gpu):
    cell = ue.CGA(12, initial=np.arange(40 * 9).reshape(40, 9) % 7 / 12), CELL[1]
    assert_right(ue.simulate(*cell, 40, record=FINAL, devices=[gpu]), cell)


def test_a_kernel_that_computes_wrongly_gives_no_run(gpu, monkeypatch):
    monkeypatch.setitem(code.OPERATIONS, "population_count", lambda words: words & 1)
    with one_warning("differ from the CPU's"):
        runs = ue.simulate(*CELL, 1000, record=FINAL, devices=[gpu])
    assert (runs.device, runs.backend) == ("Stand-in", "xla")
    assert_right(runs)


@pytest.mark.parametrize(("widest", "device"), [(16, "Stand-in"), (0, "cpu")])
def test_a_gpu_that_is_short_of_memory_gets_smaller_tiles(gpu, monkeypatch, widest, device):
    monkeypatch.setattr(gpu, "memory", 2**32)
    monkeypatch.setattr(tilings, "_ACCELERATOR_COPIES", 2**18)
    fail(gpu, "run", NO_MEMORY, only=lambda executable: executable.width > widest)
    with one_warning("smaller tiles"):
        runs = ue.simulate(*CELL, 1000, record=FINAL, backend="xla")
    assert runs.device.partition(" (")[0] == device
    assert_right(runs)


def test_floating_point_runs_are_repeated_rather_than_mixed(gpu):
    fail(gpu, "run", after=20)
    with one_warning("CUDA error"):
        runs = ue.simulate(*FLOATING, 1000, record=FINAL)
    assert "Stand-in" not in runs.device
    assert_right(runs, FLOATING)


def tenths(x):
    return (x * 0.3).sum()


@pytest.mark.filterwarnings("ignore::uedas_jax.BackendWarning")
def test_a_sweep_survives_and_says_which_cells_it_has_mixed(gpu, tmp_path):
    study = STUDY | {"problem": [STUDY["problem"], {"name": f"{__file__}:tenths", "n": 9}]}
    expected = tmp_path / "expected"
    ue.sweep(study, expected, devices=jax.devices("cpu"))
    fail(gpu, "run", after=40, only=lambda executable: executable.program.is_floating)
    with pytest.warns(UserWarning, match="of 4 cells.*tenths.*from both Stand-in and cpu"):
        ue.sweep(study, tmp_path, backend="xla")
    with pytest.warns(UserWarning, match="floating-point runs from both"):
        assert_frame_equal(ue.load(tmp_path), ue.load(expected))


@pytest.mark.parametrize(("event", "after"), [("compile", 0), ("run", 2)])
@pytest.mark.parametrize(
    "job",
    [
        lambda graph, **where: ue.flow(graph, starts=40, **where).cuts,
        lambda graph, **where: ue.finite_system(graph, 20, 80, runs=3, **where),
        lambda graph, **where: ue.solve_maxcut(graph, replicas=8, steps=200, **where).cut,
    ],
    ids=["flow", "finite system", "maxcut"],
)
def test_other_jobs_end_on_the_host(gpu, job, event, after):
    graph = ue.random_graphs(12, 0.5)[0]
    fail(gpu, event, after=after)
    with one_warning("CUDA error"):
        found = job(graph)
    assert np.array_equal(found, job(graph, devices=jax.devices("cpu")))


def test_graphs_that_are_solved_again_on_the_host_are_credited_to_it(gpu, tmp_path):
    study = {"runs": 1, "graphs": {"n": 12, "p": 0.5}, "method": {"name": "1bgsc", "replicas": 40}}
    fail(gpu, "run", after=2)
    with one_warning("CUDA error"):
        ue.sweep(study, tmp_path)
    machines = json.loads((tmp_path / "manifest.json").read_text())["machines"]
    assert [machine["kind"] for machine in machines] == ["cpu"]


def test_a_graph_that_is_too_large_for_the_gpu_is_solved_on_the_host(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "memory", 100)
    with one_warning("this graph needs"):
        assert ue.solve_maxcut(ue.Graph.from_edges([(i, j) for i in range(6) for j in range(i)])).cut == 9


def test_a_fitness_in_plain_python_stays_on_the_host(gpu):
    runs = ue.simulate(CELL[0], ue.Custom(sum, 9, 9, python=True), 8, record=FINAL)
    assert runs.device.startswith("cpu")
    assert_right(runs)


def test_a_user_can_insist_on_the_gpu(gpu, uedas):
    command = "run cga --n 9 --m 12 --runs 1000 --require-gpu --backend xla".split()
    for status, _, notes in (uedas(*command), uedas(*command[:-2])):
        assert status == 0 and notes.endswith("Ran on Stand-in.\n")
    fail(gpu, "run")
    for _ in range(2):
        status, _, notes = uedas(*command)
        assert status == 2 and "a GPU is required, but Stand-in failed" in notes


def test_insisting_on_a_gpu_that_is_not_there_is_an_error(uedas):
    status, _, notes = uedas("--require-gpu", "run", "cga", "--n", 9, "--m", 4)
    assert status == 2 and "a GPU is required" in notes and not os.environ["UEDAS_REQUIRE_GPU"]


@pytest.mark.parametrize(
    "plugin",
    [
        "raise RuntimeError('cuInit(0) failed: CUDA_ERROR_NO_DEVICE')",
        "xla_bridge.register_backend_factory('broken', no_device, priority=500, fail_quietly=False)",
    ],
    ids=["login node", "busy GPU"],
)
def test_an_accelerator_that_does_not_start_is_explained(tmp_path, plugin):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/broken.py").write_text(
        "from jax._src import xla_bridge\n"
        "def no_device(): raise RuntimeError('CUDA_ERROR_NO_DEVICE')\n"
        f"def initialize(): {plugin}\n"
    )
    script = "from uedas_jax.cli import main; main(['devices']); main('run cga --n 9 --m 4 --runs 9'.split())"
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    environment |= {"CUDA_VISIBLE_DEVICES": ""}
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    output, notes = ended.stdout.decode(), ended.stderr.decode()
    assert "NO_DEVICE" in output and "success rate" in output and notes.count("the CPU takes over") == 1
    assert "Traceback" not in notes and "install the package" not in notes


@pytest.mark.slow
def test_a_command_ends_without_the_compilation_that_it_began():
    script = """
import threading
from stand_in import StandIn, installed
from uedas_jax import cli
from uedas_jax.engine import backends, verification

backends.COMPILE_SECONDS, backends.MIN_BITS_A_CORE = 0, {"kernel": 0, "xla": 0}
verification.Verification._checked_program = lambda *_: print("compiling") or threading.Event().wait()
with installed(StandIn()):
    cli.run_and_exit()
"""
    command = [sys.executable, "-c", script, *"run cga --n 9 --m 4 --runs 3000 --json".split()]
    folder = Path(__file__).parents[2] / "benchmarks"
    began, result = subprocess.check_output(command, cwd=folder, timeout=120, text=True).splitlines()
    assert began == "compiling" and json.loads(result)["runs"] == 3000


@pytest.mark.parametrize(
    ("capability", "backend"), [("7.5", "xla"), ("8.0", "kernel"), ("12.0", "kernel"), ("gfx90a", "xla")]
)
def test_the_kernel_serves_every_gpu_from_ampere_on(capability, backend):
    chosen, reason = backends.describe_backend(StandIn(capability=capability))
    assert chosen == backend and ("8.0" in reason) == (backend == "xla")
