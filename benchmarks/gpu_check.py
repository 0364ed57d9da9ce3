"""Compile every kind of program for NVIDIA GPUs on a machine that has none: make gpu-check

It counts what the compiler made and fails past the budgets below, and it executes the kernels' PTX and fails
unless the runs are the CPU's. Arguments restrict it to capabilities such as 9.0, and to the programs whose
names contain one of the other words.
"""

import contextlib
import itertools
import multiprocessing
import os
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"

import jax
import numpy as np
from gpu_compiler import MEMORY_BYTES, StandIn, assemble, compile_lowered, emit, gpu_of, longest_loop
from gpu_execution import CASES, execute
from gpu_programs import HEADLINE, PAIRS, PROGRAMS
from timing import print_header, print_row

from uedas_jax.scheduler.cores import core_count
from uedas_jax.xla.options import CUDA_GRAPHS, compiler_options

CAPABILITIES = "8.0", "8.9", "9.0", "12.0"
MAX_INSTRUCTIONS_A_LOCUS = 26  # for HEADLINE
MAX_LAUNCHES = 6  # in a step, unless a whole block is one command buffer
WITH_INNER_LOOPS = "xla: ea, dynamic binval", "xla: sig-cga"  # which XLA does not put in one buffer
NAME_WIDTH = 48


def compile_batch(batch, capability, folder):
    """As the scheduler would, on its widest tile and after a successful probe."""
    gpu, tiling = gpu_of(capability), batch.program.tiling(StandIn())
    options = compiler_options(gpu, cuda_graphs=False) | {"xla_dump_to": str(folder)}
    if tiling.fixed_steps is not None:
        options |= CUDA_GRAPHS
    there = jax.sharding.make_single_device_sharding(gpu)
    with jax.enable_x64(batch.program.x64):
        executable = batch.executable(tiling.widths[-1], StandIn())
        with jax.default_device(gpu):
            lowered = executable.trace(in_shardings=there, out_shardings=there).lower()
        return compile_lowered(lowered, options)


def count_step(thunks):
    """The launches in the loop of steps, which is inside that of rounds. A command buffer counts once."""
    assert re.search(r"\d+: kWhile", thunks), "XLA's dump has another form"
    launches, buffer_depth = 0, np.inf
    for indent, kind in re.findall(r"^( *)\d+: k(\w+)", thunks, re.MULTILINE):
        if len(indent) <= buffer_depth:
            buffer_depth = len(indent) if kind == "CommandBuffer" else np.inf
            launches += len(indent) >= 8
    return launches


def count_waits(module):
    """Loops of unknown length and branches, but for the loop of rounds, and calls to the host."""
    loops = [line for line in module.splitlines() if " while(" in line and "known_trip_count" not in line]
    return len(loops[1:]) + module.count(" conditional(") + len(re.findall(r'target="\w*callback', module))


def count_program(name, batch, capability, folder):
    """The counts of a whole program, which of them are over budget, and its kernel."""
    compiled, emitted = compile_batch(batch, capability, folder)
    kernels, launches = (
        count_step("".join(path.read_text() for path in folder.glob(f"*run_rounds*{stage}.txt")))
        for stage in ("thunk_sequence", "after_thunk_passes")
    )
    waits, memory = count_waits(compiled.as_text()), compiled.memory_analysis()
    memory = memory.argument_size_in_bytes + memory.temp_size_in_bytes
    faults = {
        "waits": waits > 0,
        "launches": launches > MAX_LAUNCHES and name not in WITH_INNER_LOOPS,
        "memory": memory > MEMORY_BYTES,
    }
    return (kernels, launches, waits, memory >> 20), faults, emitted


def count_kernel(name, program, ptx, capabilities, folder):
    """The counts for the first capability, but the most bytes that any of them spills."""
    binaries = [folder / f"for {each}.cubin" for each in capabilities]
    registers, spills = zip(*map(assemble, itertools.repeat(ptx), capabilities, binaries), strict=True)
    a_locus = longest_loop(binaries[0]) * program.loop.lanes / program.layout.n
    faults = {"spills": any(spills), "instructions": name == HEADLINE and a_locus > MAX_INSTRUCTIONS_A_LOCUS}
    return (program.loop.lanes, registers[0], max(spills), a_locus), faults


def count(name, capability, other_capabilities):
    batch, kept = PROGRAMS[name](StandIn()), os.environ.get("KEEP_DUMP")
    with contextlib.nullcontext(kept) if kept else tempfile.TemporaryDirectory() as folder:
        whole, own, faults, capabilities = [""] * 4, [""] * 4, {}, [capability]
        if name in PAIRS:  # what surrounds a kernel is the same for all, and takes longer to compile
            emitted = emit(batch.program.loop, (256, 2**20), capability)
            capabilities += other_capabilities
        else:
            whole, faults, emitted = count_program(name, batch, capability, Path(folder))
        if name.startswith("kernel"):
            own, own_faults = count_kernel(name, batch.program, emitted.ptx, capabilities, Path(folder))
            faults |= own_faults
    return *whole, *own, ", ".join(filter(faults.get, faults))


def check(name, capability, other_capabilities):
    """A row, whose last entry says what is wrong."""
    return (*execute(name, capability), "") if name in CASES else count(name, capability, other_capabilities)


def share_of(names, capabilities, capability):
    """A kernel's PTX is the same for all capabilities, so they take turns at checks of kernels alone."""
    in_turns = [name for name in names if name in PAIRS or name in CASES]
    own = in_turns[capabilities.index(capability) :: len(capabilities)]
    return [name for name in names if name in own or name not in in_turns]


def heads_of(name):
    if name in CASES:
        return "threads", "runs", "PTX lines", "launches", "fault"
    return (
        "kernels",
        "launches",
        "host waits",
        "MiB",
        "threads",
        "registers",
        "spills",
        "a locus",
        "over budget",
    )


def main(arguments):
    capabilities = [each for each in arguments if re.fullmatch(r"\d+\.\d", each)] or list(CAPABILITIES)
    words = set(arguments) - set(capabilities) or {""}
    names = [name for name in PROGRAMS | CASES if any(word in name for word in words)]
    if not names:
        return f"No program's name contains {' or '.join(words)}."
    print(f"JAX {jax.__version__}")
    failures = 0
    for capability in capabilities:
        others = [each for each in capabilities if each != capability]
        with ProcessPoolExecutor(core_count(), multiprocessing.get_context("spawn")) as pool:
            outcomes = {
                name: pool.submit(check, name, capability, others)
                for name in share_of(names, capabilities, capability)
            }
            for heads, alike in itertools.groupby(outcomes, heads_of):
                print_header(f"capability {capability}", *heads, first_width=NAME_WIDTH)
                for name in alike:
                    error = outcomes[name].exception()
                    row = [f"failed: {repr(error)[-200:]}"] if error else outcomes[name].result()
                    print_row(name, *row, first_width=NAME_WIDTH)
                    failures += bool(row[-1])
    return f"{failures} failed." if failures else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
