"""Check and time the accelerator paths in ten minutes: python benchmarks/gpu.py [--quick] [--out DIR]

Each part runs in a process of its own with a time limit, so one that fails or crashes leaves the others
standing. A part fails if the GPU did none of its work. The package need not be installed. --quick is a
small form in which a stand-in plays the GPU.
"""

import argparse
import contextlib
import functools
import importlib.util
import io
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from timing import BASELINES, best_time, machine, timed

sys.path.insert(0, str(Path(__file__).parents[1]))
import uedas_jax as ue
from uedas_jax import scheduler
from uedas_jax.cli import main as uedas

FIGURES = Path(__file__).parents[1] / "figures"
CASES = ((100, 46), (20, 16), (1000, 200))  # n and m
BATCHES = (1000, 100_000, 10_000_000)
SECONDS_A_CALL = 1.5  # larger batches are cut to this
GOAL = 5e11  # locus updates a second at n = 100, on an H100


def identical_runs(backend, quick):
    import jax

    cases = (
        (ue.CGA(20), ue.OneMax(21)),
        (ue.CGA(46), ue.OneMax(100)),
        (ue.PBIL(0.1, ue.Tournament(2), border="1/n"), ue.Linear([(-1.5) ** i for i in range(37)])),
        (ue.CGA(300), ue.BinVal(5000)),
        (ue.UMDA(10, 30, border="1/n"), ue.GaussianNoise(ue.LeadingOnes(30), 0.5)),
        (ue.MMAS(0.1), ue.BitFlipNoise(ue.Trap(60, 3), 0.01)),
    )
    for algorithm, problem in cases[: 1 if quick else None]:
        options = {"max_evaluations": 2001, "record": ue.Record(final_frequencies=True)}
        call = functools.partial(ue.simulate, algorithm, problem, 5 if quick else 3001, **options)
        ours, reference = call(backend=backend), call(devices=jax.devices("cpu"))
        fields = "success", "evaluations", "stop_reason", "final_frequencies"
        same = (
            ours.backend == backend
            and "cpu" not in ours.device
            and all(np.array_equal(getattr(ours, name), getattr(reference, name)) for name in fields)
        )
        yield {"case": f"{algorithm} on {problem}", "identical": same}


def throughput(iterations_of, quick):
    """Times `iterations_of(n, m, runs)` on each batch, cut to fit the time at the last rate seen."""
    for n, m in ((21, 20),) if quick else CASES:
        runs_a_second = np.inf
        for batch in (5,) if quick else BATCHES:
            # Small batches understate the rate, so allow for it to grow.
            runs = int(min(batch, max(BATCHES[0], 4 * runs_a_second * SECONDS_A_CALL)))
            iterations, warm, cold = best_time(functools.partial(iterations_of, n, m, runs), 1)
            runs_a_second = runs / warm
            rate = n * iterations.sum(dtype=float) / warm
            yield {
                "n": n,
                "batch": batch,
                "runs": runs,
                "updates_a_second": rate,
                "warm_s": warm,
                "cold_s": cold,
            }


def engine(backend, quick):
    return throughput(
        lambda n, m, runs: ue.simulate(ue.CGA(m), ue.OneMax(n), runs, backend=backend).iterations, quick
    )


def textbook_jax(quick):
    from baselines import textbook

    return throughput(lambda n, m, runs: np.asarray(textbook.cga(n, m, runs)), quick)


def cuda(quick):
    if not importlib.util.find_spec("cupy"):
        yield {"skipped": "CuPy is not installed"}
        return
    import cupy

    def lanes(n):
        return 1 if n <= 128 else 32

    @functools.cache
    def module(n):
        return cupy.RawModule(
            code=(BASELINES / "cga.cu").read_text(), options=(f"-DN={n}", f"-DLANES={lanes(n)}")
        )

    def iterations_of(n, m, runs):
        iterations, successes = cupy.zeros((2, runs), np.int32)
        arguments = np.int32(m), np.int32(runs), iterations, successes
        module(n).get_function("cga")((-(-runs * lanes(n) // 128),), (128,), arguments)
        return iterations.get()

    def hash_only(threads=2**22, calls=4096):
        out = cupy.zeros(threads, np.uint32)
        module(20).get_function("hash_only")((threads // 256,), (256,), (np.int32(calls), out))
        out[:1].get()
        return threads * calls

    hashes, seconds, _ = best_time(hash_only, 2)
    yield {"limit_of_the_stream": 8 * hashes / seconds}
    yield from throughput(iterations_of, quick)


def flows(quick):
    import jax

    graphs = ue.random_graphs(10, 1 / 2, 4, seed=0) if quick else ue.random_graphs(50, 1 / 4, 1000, seed=0)
    for gene_size in (2,) if quick else (1, 2):
        result, warm, cold = best_time(functools.partial(ue.flow, graphs, gene_size), 1)
        on_cpu = ue.flow(graphs, gene_size, devices=jax.devices("cpu"))
        # Flows round differently on each device, so only their statistics must agree.
        difference = (result.cuts - on_cpu.cuts).ravel()
        agrees = abs(difference.mean()) <= 4 * difference.std() / len(difference) ** 0.5
        rate = result.steps.sum() / warm
        yield {
            "gene_size": gene_size,
            "agrees": bool(agrees),
            "steps_a_second": rate,
            "warm_s": warm,
            "cold_s": cold,
        }


def command(*words):
    """What it prints with --json, and its time."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status, seconds = timed(lambda: uedas([*map(str, words), "--json"]))
    if status:
        raise RuntimeError(f"uedas {words[0]} ended with status {status}")
    return json.loads(printed.getvalue()), seconds


def hand_over(quick):
    """The default way: the CPU begins, and the GPU takes over. Batches grow until that happens."""
    import jax

    from uedas_jax.engine import backends

    cell, runs = (ue.CGA(20), ue.OneMax(21)) if quick else (ue.CGA(200), ue.OneMax(1000)), 2**18
    if quick:
        backends.COMPILE_SECONDS, backends.MIN_BITS_A_CORE, runs = 0, {"kernel": 0, "xla": 0}, 64
    for _ in range(3000 if quick else 4):
        ours, seconds = timed(lambda runs=runs: ue.simulate(*cell, runs))
        if ours.backend == "kernel":
            break
        runs *= 1 if quick else 4
    # The first runs were under way on the CPU, and the last ones may have gone back to it.
    count = min(runs, 4096)
    ends = (
        ue.simulate(*cell, count, first_run=first, devices=jax.devices("cpu")) for first in (0, runs - count)
    )
    expected = np.concatenate([each.iterations for each in ends])
    same = np.array_equal(expected, np.append(ours.iterations[:count], ours.iterations[-count:]))
    yield {"runs": runs, "device": ours.device, "identical": same, "whole_call_s": seconds}


def sweep(quick):
    import jax

    n, runs = (21, 5) if quick else (100, 10**6)
    study = {"problem": {"name": "onemax", "n": n}, "algorithm": {"name": "cga", "m": [20, 30, 40, 50]}}
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        ue.sweep(study | {"runs": min(runs, 1000)}, theirs, devices=jax.devices("cpu"))
        summary, seconds = timed(lambda: ue.sweep(study | {"runs": runs}, ours, backend="kernel"))
        ue.sweep(study | {"runs": min(runs, 1000)}, ours)
        same = ue.load(ours).equals(ue.load(theirs))
    rate = n * runs * summary.mean_iterations.sum() / seconds
    yield {"identical": same, "updates_a_second": rate, "whole_call_s": seconds}


def figures(quick):
    wanted = ["figure1", "--runs", 10, "--backend", "xla"] if quick else ["figure1", "figure2"]
    with tempfile.TemporaryDirectory() as folder:
        _, seconds = command("reproduce", *wanted, "--out", folder, "--require-gpu")
        same = all(
            path.read_text() == (FIGURES / path.name).read_text() for path in Path(folder).glob("*.csv")
        )
    yield {"whole_command_s": seconds} | ({} if quick else {"identical": same})


def cut_table(quick):
    import pandas as pd

    with tempfile.TemporaryDirectory() as folder:
        _, seconds = command(
            "reproduce", "table", "--graphs", 2 if quick else 200, "--out", folder, "--require-gpu"
        )
        ours, committed = (pd.read_csv(Path(place, "table_vii_1.csv")) for place in (folder, FIGURES))
    # The graphs are the same, so only rounding tells the two apart.
    error = committed.standard_error * (200 / ours.graphs) ** 0.5 * (5 if quick else 1)
    yield {"agrees": bool((abs(ours["mean"] - committed["mean"]) <= error).all()), "whole_command_s": seconds}


def maxcut(quick):
    import jax

    graph = ue.random_graphs(*((20, 0.5) if quick else (5000, 0.002)))[0]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "graph.txt"), graph.edges, "%d")
        printed, seconds = command("maxcut", path, "--format", "edgelist", "--require-gpu")
    share = printed["cut"] / ue.solve_maxcut(graph, devices=jax.devices("cpu")).cut
    yield {"share_of_the_cpus_cut": share, "agrees": bool(share > 0.99), "whole_command_s": seconds}


# Each part and its time limit in seconds.
BASELINE_PARTS = {
    "device": (lambda quick: [{"machine": machine()}], 15),
    "textbook JAX": (textbook_jax, 35),
    "CUDA": (cuda, 25),
}
OWN_PARTS = {
    "identical runs, kernel": (functools.partial(identical_runs, "kernel"), 65),
    "identical runs, xla": (functools.partial(identical_runs, "xla"), 55),
    "kernel": (functools.partial(engine, "kernel"), 80),
    "xla": (functools.partial(engine, "xla"), 55),
    "hand-over": (hand_over, 60),
    "sweep": (sweep, 35),
    "flows": (flows, 45),
    "figures": (figures, 50),
    "table": (cut_table, 40),
    "maxcut": (maxcut, 35),
}
PARTS = OWN_PARTS | BASELINE_PARTS


def rows_of(name, quick):
    """A warning that a back end has failed is an error here."""
    warnings.simplefilter("error", ue.BackendWarning)
    calls_before = scheduler.calls.copy()
    with contextlib.ExitStack() as stack:
        if quick and name in OWN_PARTS:
            import stand_in

            stack.enter_context(stand_in.installed(stand_in.StandIn()))
        yield from PARTS[name][0](quick)
    if name in OWN_PARTS and all(place.kind == "cpu" for place in scheduler.calls - calls_before):
        yield {"failed": "it did not use the GPU"}


def run_part(name, quick):
    command = [sys.executable, __file__, "--part", name, *["--quick"] * quick]
    try:
        ended = subprocess.run(command, capture_output=True, timeout=PARTS[name][1] * (5 if quick else 1))
        output, failure = ended.stdout, ended.returncode and (ended.stderr.decode()[-600:] or "crashed")
    except subprocess.TimeoutExpired as expired:
        output, failure = expired.stdout or b"", "ran out of time"
    rows = [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]
    return rows + ([{"failed": failure}] if failure else [])


def table(results):
    """The timings beside their baselines, then every other finding."""
    timings = ("xla", "kernel", "textbook JAX", "CUDA")
    rates = {
        (name, row["n"], row["batch"]): row["updates_a_second"]
        for name in timings
        for row in results[name]
        if "batch" in row
    }
    limit = next(
        (row["limit_of_the_stream"] for row in results["CUDA"] if "limit_of_the_stream" in row), np.nan
    )
    heads = ["n", "runs", *timings, "best ÷ textbook", "best ÷ CUDA", "best ÷ limit"]
    lines = [
        "Locus updates a second, cGA on OneMax",
        "",
        f"| {' | '.join(heads)} |",
        "|---" * len(heads) + "|",
    ]
    for n, batch in sorted({key[1:] for key in rates}):
        xla, kernel, plain, native = (rates.get((name, n, batch), np.nan) for name in timings)
        best = np.fmax(xla, kernel)
        cells = (
            f"{value:.3g}".replace("nan", "–")
            for value in (xla, kernel, plain, native, best / plain, best / native, best / limit)
        )
        lines.append(f"| {n} | {batch:,} | {' | '.join(cells)} |")
    best = max((rate for (name, n, _), rate in rates.items() if n == 100 and name in OWN_PARTS), default=0)
    lines += [
        "",
        f"At n = 100 the best whole call reaches {best / GOAL:.0%} of the goal for an H100, {GOAL:g}.",
    ]
    findings = (f"- {name}: {row}" for name, rows in results.items() for row in rows if "batch" not in row)
    return "\n".join([*lines, "", *findings, ""])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    parser.add_argument("--part", choices=PARTS, help="run one part in this process")
    given = parser.parse_args()
    if given.part:
        for row in rows_of(given.part, given.quick):
            print(json.dumps(row), flush=True)
        return 0
    given.out.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in PARTS:
        print(f"{name} …", file=sys.stderr)
        results[name] = run_part(name, given.quick)
        (given.out / "gpu.json").write_text(json.dumps(results, indent=1))
    (given.out / "gpu.md").write_text(table(results))
    print(table(results))
    rows = [row for part in results.values() for row in part]
    return any("failed" in row or False in (row.get("identical"), row.get("agrees")) for row in rows)


if __name__ == "__main__":
    sys.exit(main())
