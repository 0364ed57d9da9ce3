"""Where jobs run, and in tiles of what size."""

import numpy as np
from numpy.typing import DTypeLike

from uedas_jax.scheduler.devices import Devices, host_devices, memory_bytes, worker_devices
from uedas_jax.scheduler.program import Tiling

# A job alone in its tile never waits for a straggler, and the longest flows take a hundred times the
# median. A loop of steps ends with its last job, so long rounds cost nothing.
ALONE = Tiling((1,), refill_cost=1e4)
BRIEF = Tiling((1,), refill_cost=1e4, library_calls=False, is_brief=True, is_native=True)
# Many small operations, whose overhead a wide tile shares out.
WIDE = Tiling((32,), refill_cost=8)

_COPIES = 16  # of a slot's arrays: the state, its refill, the queue, the log and a step's temporaries
_FULL_TILE_BYTES = 2**25  # enough work to fill an accelerator; a cautious guess, not a measurement
_FEWEST_SLOTS, _MOST_SLOTS = 32, 2048


def anywhere(
    devices: Devices, host_tiling: Tiling, dtype: DTypeLike, slot_numbers: int, steps: int
) -> tuple[Devices, Tiling]:
    """For parallel work on `slot_numbers` numbers a job, which an accelerator does in blocks of `steps`."""
    platform, slot_bytes = _platform(devices), slot_numbers * np.dtype(dtype).itemsize
    if platform == "cpu" or (platform == "tpu" and dtype == np.float64):  # a TPU's float64 is not IEEE's
        return host_devices(devices), host_tiling
    fitting = min(map(memory_bytes, worker_devices(devices))) // (_COPIES * slot_bytes)
    if not fitting:
        return host_devices(devices), host_tiling
    slots = min(fitting, _MOST_SLOTS, max(_FEWEST_SLOTS, _FULL_TILE_BYTES // slot_bytes))
    return devices, Tiling((1 << slots.bit_length() - 1,), fixed_steps=steps)


def are_cpus(devices: Devices) -> bool:
    return _platform(devices) == "cpu"


def _platform(devices: Devices) -> str:
    return worker_devices(devices)[0].platform
