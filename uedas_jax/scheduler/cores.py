"""What the host's cores offer: how many may be used, and the cache of each."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_CACHE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
SMALL_CACHE_BYTES = 2**19


def core_count() -> int:
    """Those that the process may run on, or as many as a container's quota pays for."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *_quotas(_OWN_GROUPS, _GROUPS)])


@functools.cache
def _quotas(own_groups: Path, root: Path) -> list[int]:
    quotas = []
    for folder in _control_groups(own_groups, root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def _control_groups(own_groups: Path, root: Path) -> Iterator[Path]:
    """The process's own and those above them, whose limits hold too."""
    for line in own_groups.read_text().splitlines() if own_groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        yield from (root / controllers / group for group in (own, *own.parents))


@functools.cache
def cache_bytes() -> int:
    """Of the second level."""
    with contextlib.suppress(OSError, ValueError):
        return int(_CACHE.read_text().strip().removesuffix("K")) * 1024
    return SMALL_CACHE_BYTES
