"""The devices that jobs run on, and what becomes of a job when one fails."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax

from uedas_jax.checks import BackendWarning, InputError
from uedas_jax.scheduler import REQUIRE_GPU, Place
from uedas_jax.scheduler.cores import core_count
from uedas_jax.xla import startup

Devices = Sequence[jax.Device] | None
Result = TypeVar("Result")

_LEAST_MEMORY = 2**26

_memory_left: dict[jax.Device, int] = {}  # of devices that have run out of it
_given_up: dict[jax.Device, str] = {}  # with the cause


def is_required() -> bool:
    """Whether the user would rather have an error than the CPU in an accelerator's place."""
    return os.environ.get(REQUIRE_GPU, "") not in ("", "0")


def worker_devices(devices: Devices = None) -> list[jax.Device]:
    """The device of each worker thread: one for each working accelerator of one kind, or else one a core."""
    fault = startup.start()
    chosen = list(jax.local_devices() if devices is None else devices)
    if not chosen or not all(isinstance(device, jax.Device) for device in chosen):
        raise InputError(
            f"devices must be a list of JAX devices, such as jax.local_devices(), not {devices!r}"
        )
    if devices is None and chosen[0].platform == "cpu":
        if is_required():
            raise InputError(f"a GPU is required, but {fault or 'JAX finds none'}; see `uedas devices`")
        if fault:
            _warn_of_start(fault)
    working = [device for device in chosen if device not in _given_up]
    if not working and is_required():
        raise InputError(f"a GPU is required, but {_given_up[chosen[0]]}")
    # Another kind would round otherwise, and Mosaic may abort on it.
    chosen = [device for device in working if device.device_kind == working[0].device_kind] or _host()
    if chosen[0].platform != "cpu":
        return chosen
    return [chosen[i % len(chosen)] for i in range(max(core_count(), len(chosen)))]


@functools.cache
def _warn_of_start(fault: str) -> None:
    warnings.warn(f"No accelerator started ({fault}); the CPU takes over.", BackendWarning, stacklevel=3)


def host_devices(devices: Devices = None) -> list[jax.Device]:
    """These devices if they are CPUs, and otherwise the host's CPU."""
    workers = worker_devices(devices)
    return workers if workers[0].platform == "cpu" else _host()


def _host() -> list[jax.Device]:
    if not (host := startup.host()):
        raise InputError("this work needs the host; add cpu to JAX_PLATFORMS, as in cuda,cpu")
    return host


def place_of(devices: Devices = None) -> Place:
    workers = worker_devices(devices)
    kind = workers[0].device_kind
    if workers[0].platform == "cpu":
        return Place(f"cpu ({core_count()} {'core' if core_count() == 1 else 'cores'})", kind)
    return Place(kind if len(workers) == 1 else f"{len(workers)} × {kind}", kind)


def memory_bytes(device: jax.Device) -> int:
    """What JAX may allocate on an accelerator, or a cautious guess if it does not say."""
    return _memory_left.get(device) or (device.memory_stats() or {}).get("bytes_limit", 2**32)


class DeviceFailure(Exception):
    def __init__(self, device: jax.Device, cause: str) -> None:
        super().__init__(f"{device.device_kind} failed ({cause})")
        self.device, self.cause = device, cause
        self.lacks_memory = "RESOURCE_EXHAUSTED" in cause or "out of memory" in cause.lower()

    def avoid(self) -> str:
        """Keep this from happening again, and say how."""
        if self.lacks_memory and (left := memory_bytes(self.device) // 4) >= _LEAST_MEMORY:
            _memory_left[self.device] = left
            return "with smaller tiles, or else on the CPU"
        _given_up[self.device] = str(self)
        return "without it"


@contextlib.contextmanager
def working_on(device: jax.Device, x64: bool) -> Iterator[None]:
    """JAX's settings for one thread, whatever the caller's are. An accelerator's errors are its failures."""
    try:
        with jax.default_device(device), jax.enable_x64(x64), jax.numpy_rank_promotion("allow"):
            yield
    except Exception as error:
        if device.platform == "cpu" or isinstance(error, InputError | DeviceFailure):
            raise
        raise DeviceFailure(device, f"{type(error).__name__}: {error}".partition("\n")[0]) from error


class Fallback:
    """Keeps one job going when accelerators fail, with one warning."""

    _has_warned = False

    def attempt(self, work: Callable[[], Result]) -> Result:
        """`work()` until it succeeds. Each time `worker_devices` and `memory_bytes` offer what is left."""
        while True:
            try:
                return work()
            except DeviceFailure as failure:
                how = failure.avoid()
                if is_required():
                    worker_devices()  # an error if that was the last GPU
                if not self._has_warned:
                    warnings.warn(f"{failure}; the work goes on {how}.", BackendWarning, stacklevel=2)
                self._has_warned = True
