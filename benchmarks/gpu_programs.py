"""Every kind of program, by name, as a function from a device to the scheduler's batch."""

import contextlib
import functools
import threading
from unittest import mock

import jax
import numpy as np
from own_code import MyCGA

import uedas_jax as ue
from uedas_jax.bmdga import batches, placement, populations
from uedas_jax.engine.cell_groups import CellGroup
from uedas_jax.engine.jobs import program_for
from uedas_jax.engine.kernel import with_kernel
from uedas_jax.engine.parts import Part, Sink
from uedas_jax.maxcut import synchronous
from uedas_jax.maxcut.replicas import Round

N = 100
HEADLINE = "kernel: cga, onemax, no borders"
ALGORITHMS = {
    "cga": ue.CGA(50, border="1/n"),
    "pbil": ue.PBIL(0.1, border="1/n"),
    "mmas": ue.MMAS(0.1),
    "umda": ue.UMDA(16, 32, border="1/n"),
}
GRAPH = ue.random_graphs(N, 0.04)[0]
LARGEST_GRAPH = ue.random_graphs(N, 0.2)[0]  # of the size that the manual promises
PROBLEMS = {
    "onemax": ue.OneMax(N),
    "binval": ue.BinVal(N),
    "linear": ue.Linear(np.random.default_rng(0).integers(1, 100, N)),
    "leadingones": ue.LeadingOnes(N),
    "jump": ue.Jump(N, 4),
    "cliff": ue.Cliff(N),
    "deceptiveleadingblocks": ue.DeceptiveLeadingBlocks(N),
    "trap": ue.Trap(N, 4),
    "flat": ue.Flat(N),
    "maxcut": ue.MaxCut(GRAPH, len(GRAPH.edges)),
    "largest maxcut": ue.MaxCut(LARGEST_GRAPH, len(LARGEST_GRAPH.edges)),
    "noisy onemax": ue.GaussianNoise(ue.BitFlipNoise(ue.OneMax(N), 0.01), 1),
}
NOTHING = ue.Record()
EVERYTHING = ue.Record(border_hits=True, best_at=[1, 2, 100], variance_at=[0, 50], frequencies_at=[9])
POTENTIAL = ue.Record(measures={"curve": ue.Measure(lambda run: (1 - run.p).sum(), at=range(0, 1000, 10))})


def has_drifted(run):
    return run.p.min() < 0.25


def runs(backend, algorithm, problem, record=NOTHING, width=None, stop_when=None):
    def batch(device):
        parts = {0: Part.whole(ue.Cell(algorithm, problem, 1, stop_when=stop_when), record)}
        group = CellGroup(program_for(parts[0].cell, record, device), parts, Sink())
        if backend == "xla":
            return group.batch
        program = with_kernel(
            group.program, group.batch.shared, width or group.program.tiling(device).widths[-1]
        )
        return CellGroup(program, parts, Sink()).batch

    return batch


def solver(rule, graph):
    def batch(device):
        with mock.patch.object(synchronous, "host_devices", return_value=jax.devices("cpu")):
            made = synchronous.SynchronousSolver(rule, graph(), 64, [device])
        return made.batch(Round(64, 100, 0, 0, True, threading.Event(), None))

    return batch


def first_batch(function, problem, *arguments, **options):
    """What `ue.flow` or `ue.finite_system` would hand the scheduler. The network runs on the host."""

    def batch(device):
        scheduler = mock.Mock(side_effect=InterruptedError)

        def run_tasks(tasks, at_once):
            scheduler(next(tasks).batch)

        with (
            mock.patch.object(placement, "worker_devices", return_value=[device]),
            mock.patch.object(batches, "run_tasks", run_tasks),
            mock.patch.object(populations, "run_batch", scheduler),
            contextlib.suppress(InterruptedError),
        ):
            function(problem(), *arguments, **options)
        return scheduler.call_args.args[0]

    return batch


def cubic():
    return ue.Polynomial(N, {(i, (i + 1) % N, (i + 7) % N): i % 5 - 2 for i in range(N)})


def sparse_graph():
    return ue.random_graphs(20_000, 5e-4)[0]


kernel, xla = functools.partial(runs, "kernel"), functools.partial(runs, "xla")
PAIRS = {
    f"kernel: {first}, {second}": kernel(algorithm, problem)
    for first, algorithm in ALGORITHMS.items()
    for second, problem in PROBLEMS.items()
}
PROGRAMS = {
    HEADLINE: kernel(ue.CGA(46), ue.OneMax(N)),
    "kernel: cga, 1,024 runs": kernel(ue.CGA(46), ue.OneMax(N), width=1024),
    "kernel: cga, n = 1,000": kernel(ue.CGA(200), ue.OneMax(1000)),
    "kernel: cga, n = 13,312": kernel(ue.CGA(1000), ue.OneMax(13_312)),
    "kernel: cga, recording": kernel(ALGORITHMS["cga"], PROBLEMS["leadingones"], EVERYTHING),
    "kernel: umda, recording": kernel(ALGORITHMS["umda"], PROBLEMS["leadingones"], EVERYTHING),
    "kernel: cga, measure": kernel(ue.CGA(46), ue.OneMax(N), POTENTIAL),
    "kernel: cga, 8 values": kernel(ue.CGA(800), ue.GOneMax(N, values=8)),
    "kernel: cga, 32 values, recording": kernel(ALGORITHMS["cga"], ue.OneMax(N, values=32), EVERYTHING),
    "kernel: umda, 8 values": kernel(ALGORITHMS["umda"], ue.LeadingOnes(N, values=8)),
    **PAIRS,
    "xla: cga, measure and stop_when": xla(ue.CGA(46), ue.OneMax(N), POTENTIAL, stop_when=has_drifted),
    "xla: cga, custom": xla(ue.CGA(50), ue.Custom(lambda x: x.sum(), N, N)),
    "xla: ue.EDA, onemax": xla(MyCGA(50, border="1/n"), ue.OneMax(N)),
    "xla: umda of 100, recording": xla(ue.UMDA(50, 100, border="1/n"), ue.LeadingOnes(N), EVERYTHING),
    "xla: umda of 100, 8 values": xla(ue.UMDA(50, 100, border="1/n"), ue.GOneMax(N, values=8)),
    "xla: rls": xla(ue.RLS(), ue.OneMax(N)),
    "xla: ea, dynamic binval": xla(ue.EA(3, 8), ue.DynamicBinVal(N)),
    "xla: sig-cga": xla(ue.SigCGA(), ue.LeadingOnes(N)),
    "maxcut: anneal, dense": solver(synchronous.Annealing(), lambda: ue.random_graphs(300, 0.5)[0]),
    "maxcut: anneal, sparse": solver(synchronous.Annealing(), sparse_graph),
    "maxcut: gradient": solver(synchronous.Gradient(), sparse_graph),
    "flow: small graphs": first_batch(ue.flow, lambda: ue.random_graphs(50, 1 / 4, 9)),
    "flow: dense": first_batch(ue.flow, lambda: ue.random_graphs(300, 0.5)),
    "flow: sparse": first_batch(ue.flow, lambda: ue.random_graphs(2000, 0.01)),
    "flow: large, recording": first_batch(ue.flow, sparse_graph, record=range(9)),
    "flow: polynomial": first_batch(ue.flow, cubic),
    "flow: finite system": first_batch(ue.finite_system, lambda: GRAPH, 1000, 10),
    "flow: finite system, 12 bits": first_batch(ue.finite_system, cubic, 1000, 10, 12),
}
