"""A GPU that is played by the CPU, for tests and for timing the host's share of the work."""

import contextlib
import threading
from types import SimpleNamespace
from unittest import mock

import jax
import numpy as np

from uedas_jax.engine import kernel, verification
from uedas_jax.scheduler import devices, rounds
from uedas_jax.xla import options


class StandIn:
    """It gets a GPU's programs, and interprets the kernel.

    Attributes:
        before: Called with "compile" or "run" and the executable. It may raise, as a GPU would.
        running: Given the executable and its compiled function, returns the function to call.
    """

    __class__ = jax.Device
    platform, device_kind, local_hardware_id = "gpu", "Stand-in", 0

    def __init__(self, memory=2**26, capability="9.0"):
        self.memory, self.compute_capability = memory, capability
        self.client = SimpleNamespace(local_devices=lambda: [self])
        self.before = lambda event, executable: None
        self.running = lambda executable, compiled: compiled

    def memory_stats(self):
        return {"bytes_limit": self.memory}


def _interpreted(program, registers):
    results = jax.ShapeDtypeStruct((len(program.loop.results), registers.shape[1]), np.int32)
    return jax.pure_callback(program.loop.interpret, results, registers)


@contextlib.contextmanager
def installed(*gpus):
    """Makes them the default devices. Afterwards nothing is remembered of them."""
    cpus, compile_, known, lock = jax.local_devices(), rounds.Executable.compile, set(), threading.Lock()

    def on_cpu(function):
        return lambda *given, **named: function(
            *(cpus[0] if type(x) is StandIn else x for x in given), **named
        )

    def compile_for(executable):
        if (gpu := executable.device) not in gpus:
            return compile_(executable)
        with lock:
            if executable not in known:
                gpu.before("compile", executable)
                known.add(executable)
        compiled = gpu.running(executable, compile_(executable))
        return lambda *arguments: gpu.before("run", executable) or compiled(*arguments)

    with contextlib.ExitStack() as stack:
        for owner, name, value in (
            (jax, "local_devices", lambda backend=None: cpus if backend == "cpu" else list(gpus)),
            (jax, "device_put", on_cpu(jax.device_put)),
            (jax, "default_device", on_cpu(jax.default_device)),
            (jax.sharding, "make_single_device_sharding", on_cpu(jax.sharding.make_single_device_sharding)),
            (options, "compiler_options", on_cpu(options.compiler_options)),
            (rounds, "compiler_options", on_cpu(options.compiler_options)),
            (rounds.Executable, "compile", compile_for),
            (kernel.KernelProgram, "_run", _interpreted),
            (kernel, "failed", set()),
            (devices, "_memory_left", {}),
            (devices, "_given_up", {}),
        ):
            stack.enter_context(mock.patch.object(owner, name, value))
        verification.verification.cache_clear()
        stack.callback(verification.verification.cache_clear)
        yield gpus[0]
