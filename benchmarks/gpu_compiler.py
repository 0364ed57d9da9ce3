"""The compiler for an NVIDIA GPU that is not there, and what it emits for a kernel."""

import functools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

from uedas_jax.xla.threads.mosaic import launch

MEMORY_BYTES = 16 * 2**30
TOOLS = os.pathsep.join(map(str, Path(sys.prefix).glob("lib/*/*/nvidia/*/bin")))

# An H100's sizes, with the memory of a small card and the architecture that is asked for.
TARGET = """
gpu_device_info {{
  threads_per_block_limit: 1024  threads_per_warp: 32  threads_per_core_limit: 2048
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448  shared_memory_per_core: 233472
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  memory_bandwidth: 3352320000000  l2_cache_size: 52428800  device_memory_size: {}
  cuda_compute_capability {{ major: {}  minor: {}  {} }}
  runtime_version: "13.0.0"  driver_version: "13.0.0"  compile_time_toolkit_version: "13.0.0"
}}
platform_name: "CUDA"
dnn_version_info {{ major: 9 minor: 7 }}
"""


class StandIn:
    """What programs ask of a device when they choose their tiles."""

    platform, compute_capability = "gpu", "9.0"

    def memory_stats(self):
        return {"bytes_limit": MEMORY_BYTES}


@functools.cache
def gpu_of(capability):
    """A device to compile for. Mosaic keeps to the first capability that a process gives it."""
    major, minor = map(int, capability.split("."))
    features = "feature_extension: ACCELERATED_FEATURES" if major > 9 else ""
    target = TARGET.format(MEMORY_BYTES, major, minor, features)
    return topologies.get_topology_desc(platform="cuda", target_config=target, topology="1x1x1").devices[0]


class Emitted(NamedTuple):
    ptx: str
    host_code: str  # in LLVM's language; it launches the kernel


def compile_lowered(lowered, options=None):
    """The executable, and its kernel if it has one. Mosaic emits each kernel only once in a process."""
    dumps = {"MOSAIC_GPU_DUMP_PTX": "1", "MOSAIC_GPU_DUMP_HOST_LLVM": "1"}
    sys.stdout.flush()
    # Mosaic dumps either to the standard output, or every pass to a folder, which is slow.
    with tempfile.TemporaryFile("w+") as file, open(os.dup(1)) as kept, mock.patch.dict(os.environ, dumps):
        os.dup2(file.fileno(), 1)
        try:
            compiled = lowered.compile(options)
        finally:
            os.dup2(kept.fileno(), 1)
        file.seek(0)
        ptx, _, host_code = file.read().partition("; ModuleID")
    return compiled, Emitted(ptx, host_code) if ptx else None


def emit(loop, shape, capability):
    """The kernel alone, for registers of this shape."""
    gpu = gpu_of(capability)
    registers = jax.ShapeDtypeStruct(shape, np.int32, sharding=jax.sharding.make_single_device_sharding(gpu))
    with jax.default_device(gpu):
        lowered = jax.jit(functools.partial(launch, loop)).lower(registers)
    emitted = compile_lowered(lowered)[1]
    assert f".target sm_{capability.replace('.', '')}" in emitted.ptx
    return emitted


def _tool(*command):
    done = subprocess.run(command, env={"PATH": TOOLS}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def assemble(ptx, capability, binary):
    """Write the machine code to the file `binary`. Returns a thread's registers and its spilled bytes."""
    architecture, source = f"sm_{capability.replace('.', '')}", binary.with_suffix(".ptx")
    # Only the target and a fence before the kernel's own code depend on the capability.
    source.write_text(re.sub(r"fence\.mbarrier_init.*", "", re.sub(r"sm_\w+", architecture, ptx)))
    report = _tool("ptxas", "--verbose", "--gpu-name", architecture, "--output-file", binary, source)
    return tuple(int(re.search(each, report)[1]) for each in (r"Used (\d+) reg", r"(\d+) bytes spill stores"))


def longest_loop(binary):
    """Its machine instructions."""
    sass = _tool("nvdisasm", "--print-code", "--no-dataflow", binary)
    loops = re.finditer(r"^(\.L_x_\d+):\n(?=(.*?)BRA (\S+ )?`\(\1\))", sass, re.MULTILINE | re.DOTALL)
    return max(len(re.findall(r"/\*\w{4,}\*/", loop[2])) for loop in loops)
