"""The devices that Mosaic can compile for. On others it may end the process, so ask before launching."""

import jax

_LEAST_CAPABILITY = 8
_MOST_DEVICES = 8  # Mosaic keeps their states in an array of this length, and aborts beyond it


def obstacle(device: jax.Device) -> str | None:
    """What a kernel needs and this device lacks, or None."""
    if not _is_recent(device):
        return f"an NVIDIA GPU of compute capability {_LEAST_CAPABILITY}.0 or more"
    local = device.client.local_devices()
    # Some releases index that array by JAX's numbers of the devices, and others by CUDA's.
    if len(local) > _MOST_DEVICES or device.local_hardware_id >= _MOST_DEVICES:
        return f"at most {_MOST_DEVICES} GPUs in a process (choose them with CUDA_VISIBLE_DEVICES)"
    # Mosaic assembles every kernel of a process for the architecture of the first.
    if len({each.compute_capability for each in filter(_is_recent, local)}) > 1:
        return "GPUs of one compute capability in a process (choose them with CUDA_VISIBLE_DEVICES)"
    return None


def _is_recent(device: jax.Device) -> bool:
    major = str(getattr(device, "compute_capability", "")).partition(".")[0]  # AMD's are names
    return major.isdigit() and int(major) >= _LEAST_CAPABILITY
