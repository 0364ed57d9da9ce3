"""What the host spends on a run while a GPU works: python benchmarks/host.py

The GPU is a stand-in that finishes every queued run at once with a recorded report, and then sleeps for as
long as a fast GPU might need. So this times the host alone. Each figure is the better of two.
"""

import tempfile
import time
from unittest import mock

import jax
import numpy as np
from stand_in import StandIn, installed
from timing import machine, print_header, print_row

import uedas_jax as ue
from uedas_jax.scheduler import tiles
from uedas_jax.scheduler.rounds import RoundArguments, RoundStatistics

RUNS, N, M = 2 * 10**7, 20, 16
DEVICE_SECONDS_A_RUN = 150e-9  # which leaves two cores time for the threads beside the two that are timed


class Device:
    """Counts the time between two calls."""

    def __init__(self):
        self.iterations = ue.simulate(ue.CGA(M), ue.OneMax(N), 10**5).iterations
        self.random, self.reports = np.random.default_rng(0), {}
        self.staging, self.waited, self.left_at = np.ones(2**28, np.uint8), 0.0, None

    def _report(self, executable, count):
        """Runs end out of order, within a tile's width."""
        if count not in self.reports:
            jobs, (columns, records) = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), executable.log)
            jobs[:count] = np.argsort(np.arange(count) + executable.width * self.random.random(count))
            columns[:, 1], columns[:, 2] = np.resize(self.iterations, len(columns)), 1
            columns[:, -1] = self.random.random(len(columns)) < 0.9
            self.reports[count] = jobs, columns, records
        return self.reports[count]

    def put(self, tree, device):
        """One copy into memory that is kept, as a driver makes."""
        for leaf in map(np.asarray, jax.tree.leaves(tree)):
            self.staging[: leaf.nbytes] = leaf.reshape(-1).view(np.uint8)
        return tree

    def running(self, executable, compiled):
        def call(slots, log, queue, shared, request):
            began = time.perf_counter()
            self.waited += began - (self.left_at or began)
            request = RoundArguments(*request.tolist())
            count = request.queued - request.cursor
            jobs, *report = self._report(executable, count)
            log = jobs + request.first_job, tuple(report)
            time.sleep(max(began + count * DEVICE_SECONDS_A_RUN - time.perf_counter(), 0))
            self.left_at = time.perf_counter()
            return slots, log, np.array(RoundStatistics(1, request.queued, count, 0))

        return call


def sweep():
    study = {"runs": RUNS, "problem": {"name": "onemax", "n": N}, "algorithm": {"name": "cga", "m": M}}
    marks = []
    with tempfile.TemporaryDirectory() as folder:
        # The summary, which reads everything again, comes after the GPU's work.
        ue.sweep(study, folder, backend="xla", progress=lambda *_: marks.append(time.thread_time()))
    return marks[-1] - marks[0]


def simulate():
    began = time.thread_time()
    ue.simulate(ue.CGA(M), ue.OneMax(N), RUNS, backend="xla")
    return time.thread_time() - began


def main():
    print(f"Nanoseconds a run on {machine()}")
    print_header("call", "between two calls", "caller's thread")
    device, gpu = Device(), StandIn(memory=60 * 2**30)
    gpu.running = device.running
    with (
        installed(gpu),
        mock.patch.object(jax, "device_put", device.put),
        mock.patch.object(tiles, "_head", lambda log, length: log),  # the device's work
    ):
        simulate()
        for call in (simulate, sweep):
            times = []
            for _ in range(2):
                device.waited, device.left_at = 0.0, None
                times.append((call(), device.waited))
            on_caller, between_calls = 1e9 * np.min(times, axis=0) / RUNS
            print_row(call.__name__, between_calls, on_caller)


if __name__ == "__main__":
    main()
