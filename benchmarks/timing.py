"""What the benchmarks share."""

import json
import math
import os
import platform
import subprocess
import tempfile
import time
from pathlib import Path

BASELINES = Path(__file__).parent / "baselines"


def timed(call):
    clock = time.perf_counter()
    result = call()
    return result, time.perf_counter() - clock


def best_time(call, repeats):
    """The result and the least time of some warm calls, and the time of the cold call before them."""
    _, cold = timed(call)
    result, warm = min((timed(call) for _ in range(repeats)), key=lambda pair: pair[1])
    return result, warm, cold


def geometric_mean(values):
    values = list(values)
    return math.prod(values) ** (1 / len(values))


def print_row(*cells, first_width=34):
    """One row of a Markdown table."""
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(
        f"| {texts[0]:<{first_width}} | " + " | ".join(f"{text:>11}" for text in texts[1:]) + " |", flush=True
    )


def print_header(*names, first_width=34):
    print()
    print_row(*names, first_width=first_width)
    print_row(*["---"] * len(names), first_width=first_width)


def cap_at_avx2():
    """Keep XLA, Numba and C from using AVX-512. Call it before any of them compiles."""
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_max_isa=AVX2"
    os.environ.update(NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES="")


def is_capped():
    return "max_isa=AVX2" in os.environ.get("XLA_FLAGS", "")


def machine():
    import jax

    from uedas_jax.scheduler.devices import place_of

    cap = " capped at AVX2" * is_capped()
    return f"{place_of().name}, {platform.machine()}{cap}, JAX {jax.__version__}"


def compile_c(name):
    """Build baselines/NAME.c with the flags that its header gives. Returns a function that runs it."""
    folder = tempfile.TemporaryDirectory()
    wide = ["-mprefer-vector-width=512"] if platform.machine() == "x86_64" else []
    target = ["-march=x86-64-v3"] if is_capped() else ["-march=native", *wide]
    flags = ["-O3", *target, "-fopenmp"]
    subprocess.run(["cc", *flags, BASELINES / f"{name}.c", "-o", Path(folder.name, name)], check=True)

    def run(*arguments):
        return json.loads(subprocess.check_output([Path(folder.name, name), *map(str, arguments)]))

    return run
