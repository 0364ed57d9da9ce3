"""Execute the PTX that the compiler emits for the kernel, and compare its runs with the CPU's."""

import re
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import ptx
from gpu_compiler import StandIn, emit

import uedas_jax as ue
from uedas_jax.engine import kernel
from uedas_jax.engine.cell_groups import CellGroup
from uedas_jax.engine.jobs import program_for
from uedas_jax.engine.parts import Part, Sink
from uedas_jax.scheduler.program import Tiling
from uedas_jax.xla.threads import mosaic

STEPS_A_LAUNCH = 50  # the scheduler would go by the clock, and take one or two


class Case(NamedTuple):
    algorithm: Any
    problem: Any
    record: ue.Record
    stop: str
    threads: int  # of a run
    most_iterations: int

    @property
    def name(self):
        kinds = ", ".join(type(each).__name__.lower() for each in (self.algorithm, self.problem))
        return f"executed: {kinds}, n = {self.problem.n}"


FINAL = ue.Record(final_frequencies=True)
BEST = ue.Record(final_frequencies=True, best=True, border_hits=True)
CURVES = ue.Record(border_hits=True, best_at=[1, 2, 3, 8, 40], variance_at=[0, 1, 9], frequencies_at=[4, 5])
WEIGHTS = [3, -2, 0, 2**40, 5, -6, 7, 8, 1 - 2**40, 4]
GRAPH = ue.Graph.from_edges([(i, j, (i - j) % 5 - 1) for i in range(11) for j in range(i)])
SPARSE = ue.random_graphs(140, 0.02)[0]
BORDERS = {"border": "1/n"}
CGA, PBIL, MMAS = ue.CGA(8, **BORDERS), ue.PBIL(0.3, **BORDERS), ue.MMAS(0.3)
UMDA = ue.UMDA(3, 7, **BORDERS)

_ROWS = [
    (ue.CGA(6), ue.OneMax(100), FINAL, "converged", 1, 200),
    (ue.CGA(6), ue.OneMax(99), FINAL, "converged", 8, 200),
    (ue.CGA(4), ue.OneMax(250), FINAL, "converged", 32, 200),
    (ue.CGA(2), ue.OneMax(300), FINAL, "converged", 128, 200),
    (CGA, ue.OneMax(30), BEST, "optimum", 1, 200),
    (CGA, ue.LeadingOnes(12), CURVES, "optimum", 2, 200),
    (CGA, ue.BinVal(41), BEST, "optimum", 8, 150),
    (CGA, ue.Jump(20, 2), BEST, "optimum", 4, 150),
    (CGA, ue.LeadingOnes(250), CURVES, "budget", 32, 30),
    (ue.CGA(40_000), ue.Flat(33), FINAL, "budget", 8, 30),
    (ue.CGA(300, **BORDERS), ue.BinVal(6000), FINAL, "budget", 128, 20),
    (ue.CGA(3.5, **BORDERS), ue.MaxCut(GRAPH, 30), BEST, "optimum", 2, 60),
    (CGA, ue.GaussianNoise(ue.BitFlipNoise(ue.OneMax(100), 0.01), 1), BEST, "budget", 16, 60),
    (PBIL, ue.OneMax(20), BEST, "optimum", 1, 40),
    (PBIL, ue.LeadingOnes(60), CURVES, "optimum", 8, 40),
    (PBIL, ue.BinVal(60), BEST, "budget", 32, 15),
    (PBIL, ue.OneMax(1000), BEST, "budget", 128, 10),
    (ue.PBIL(0.6, ue.Tournament(2)), ue.Linear(WEIGHTS), FINAL, "optimum", 2, 30),
    (ue.PBIL(0.3, ue.Truncation(2, 5), **BORDERS), ue.Jump(9, 2), CURVES, "budget", 1, 30),
    (ue.PBIL(0.3, ue.Tournament(1), **BORDERS), ue.BitFlipNoise(ue.Cliff(17), 0.1), BEST, "optimum", 4, 30),
    (UMDA, ue.OneMax(16), CURVES, "optimum", 1, 30),
    (UMDA, ue.MaxCut(GRAPH, 30), BEST, "budget", 4, 30),
    (UMDA, ue.BitFlipNoise(ue.Trap(35, 5), 0.1), BEST, "budget", 8, 30),
    (UMDA, ue.BinVal(41), BEST, "optimum", 8, 30),
    (UMDA, ue.Jump(200, 3), BEST, "budget", 32, 15),
    (UMDA, ue.LeadingOnes(400), CURVES, "budget", 128, 12),
    (ue.UMDA(9, 32, **BORDERS), ue.Trap(12, 3), FINAL, "optimum", 2, 10),
    (MMAS, ue.OneMax(24), BEST, "optimum", 1, 150),
    (MMAS, ue.BinVal(50), BEST, "optimum", 8, 150),
    (MMAS, ue.MaxCut(SPARSE, len(SPARSE.edges)), BEST, "budget", 32, 30),
    (MMAS, ue.LeadingOnes(500), CURVES, "budget", 128, 45),
    (ue.MMAS(1), ue.DeceptiveLeadingBlocks(12), CURVES, "budget", 2, 60),
    (ue.MMAS(0.5), ue.GaussianNoise(ue.LeadingOnes(19), 0.7), BEST, "optimum", 4, 60),
    (ue.CGA(6), ue.GOneMax(13, values=3), FINAL, "converged", 2, 200),
    (CGA, ue.LeadingOnes(9, values=5), CURVES, "optimum", 1, 60),
    (UMDA, ue.GaussianNoise(ue.OneMax(7, values=40), 1), BEST, "budget", 8, 15),
]
CASES = {case.name: case for case in map(Case._make, _ROWS)}
assert len(CASES) == len(_ROWS)


class Launcher:
    """Does what Mosaic's host code asks of the driver."""

    def __init__(self, loop, shape, capability):
        self.loop, self.shape, self.steps = loop, shape, []
        text, host_code = emit(loop, shape, capability)
        self.kernel, self._parameters = ptx.Kernel(text), _parameters(host_code)
        (call,) = re.findall(r"call \w+ @mosaic_gpu_(?:launch_kernel|build_kernel_spec)\((.*)\)", host_code)
        sizes = list(map(int, re.findall(r"i32 (\d+)", call)))
        grid, cluster, block, self._shared_bytes = sizes[:3], sizes[3:6], sizes[6:9], sizes[9]
        overlaps = sizes[10:11]  # which JAX 0.10 cannot ask for
        assert grid[1:] == block[1:] == [1, 1] and grid[0] * block[0] == shape[1]
        assert not any(cluster + overlaps), "that would need Hopper"
        self._blocks, self._threads = grid[0], block[0]

    def __call__(self, registers):
        registers = np.asarray(registers)
        results = ptx.Buffer(registers[: len(self.loop.results)].nbytes)
        buffers = ptx.Buffer.read_only(registers), ptx.Buffer.read_only(self.loop.table), results
        given = [buffers[i] for i in self._parameters]
        ptx.launch(self.kernel, range(self._blocks), self._threads, self._shared_bytes, given)
        assert results.is_written.all(), "some results are never written"
        values = results.bytes.view(np.int32).reshape(len(self.loop.results), -1)
        self.steps.append(int(values[1].max()))
        return values

    def try_noise(self, seed):
        """One iteration from arbitrary registers, which real runs rarely hold."""
        random, shape, changing = np.random.default_rng(seed), self.shape, len(self.loop.results)
        noise = random.integers(-(2**31), 2**31, shape, np.int32) >> random.integers(0, 32, shape, np.int32)
        noise *= random.random(shape) < 0.7
        goes_on, step, last_step, lane = 0, 1, changing, changing + 1
        noise[goes_on], noise[step], noise[last_step] = 1, 0, 1
        noise[lane] = np.arange(shape[1]) % self.loop.lanes
        assert np.array_equal(self(noise), self.loop.interpret(noise)), "the PTX differs from its thread code"


def _parameters(host):
    """Follows the buffers through the host code, which leaves out those that the kernel does not use."""
    buffers, host = re.search(r"define \w+ @kernel_mosaic_gpu\(.*ptr (%\d+)\)(?s:(.*?)\n\})", host).groups()
    steps = re.findall(rf"(%\d+) = getelementptr (ptr|i8), ptr {buffers}, i\d+ (\d+)", host)
    slots = {buffers: 0} | {name: int(step) // (8 if unit == "i8" else 1) for name, unit, step in steps}
    loaded = dict(re.findall(r"(%\d+) = load ptr, ptr (%\d+)", host))
    return [slots[loaded[value]] for value in re.findall(r"store ptr (%\d+),", host) if value in loaded]


class _Results(Sink):
    def __init__(self):
        super().__init__()
        self.by_run = {}

    def finished(self, part, runs, fields):
        for row, run in enumerate(runs.tolist()):
            self.by_run[run] = {name: values[row] for name, values in fields.items()}


def _results(program, part):
    CellGroup(program, {0: part}, results := _Results()).run(jax.devices("cpu"))
    assert len(results.by_run) == part.cell.runs
    return results.by_run


def execute(name, capability):
    """Raises unless all results are the CPU's. Returns threads a run, runs, instructions and launches."""
    case, launchers = CASES[name], {}
    width = max(6, 200 // case.threads)  # several blocks, with padding, and refilled
    budget = case.most_iterations * ue.Cell(case.algorithm, case.problem, 1).samples
    cell = ue.Cell(case.algorithm, case.problem, width * 3 // 2, stop=case.stop, max_evaluations=budget)
    part = Part.whole(cell, case.record)

    def launch(loop, registers):
        if registers.shape not in launchers:
            launchers[registers.shape] = Launcher(loop, registers.shape, capability)
        results = jax.ShapeDtypeStruct((len(loop.results), registers.shape[1]), np.int32)
        return jax.pure_callback(launchers[registers.shape], results, registers)

    tiling = Tiling((width,), fixed_steps=STEPS_A_LAUNCH)
    with (
        mock.patch.object(mosaic, "launch", launch),
        mock.patch("uedas_jax.scheduler.devices.core_count", return_value=1),  # so that one tile is refilled
        mock.patch.multiple(kernel, _LANES=(case.threads,), _THREADS_TO_FILL_A_GPU=0),
        mock.patch.object(kernel.KernelProgram, "tiling", return_value=tiling),
    ):
        for_gpu = program_for(cell, case.record, StandIn())
        shared = CellGroup(for_gpu, {0: part}, Sink()).batch.shared
        found = _results(kernel.with_kernel(for_gpu, shared, width), part)
    for run, fields in _results(program_for(cell, case.record, jax.devices("cpu")[0]), part).items():
        for field, expected in fields.items():
            assert np.array_equal(found[run][field], expected), f"run {run} differs from the CPU's in {field}"
    (launcher,) = launchers.values()
    launches = len(launcher.steps)
    assert max(launcher.steps) > 2, "the kernel's loop was hardly used"
    for seed in range(3):
        launcher.try_noise(seed)
    return case.threads, cell.runs, len(launcher.kernel.instructions), launches
