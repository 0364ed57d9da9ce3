"""Starting JAX on a machine whose accelerator may not start, such as a cluster's login node."""

import contextlib
import functools
import logging
from importlib import util
from typing import Any

from uedas_jax.deferred import jax
from uedas_jax.xla.forks import check_not_forked


def start() -> str | None:
    """Call this before using JAX. Returns why an installed accelerator is missing, if one is."""
    check_not_forked()
    return _start_once()


def host() -> "list[jax.Device]":
    """The CPU's devices, unless JAX_PLATFORMS leaves them out."""
    start()
    with contextlib.suppress(RuntimeError):
        return jax.local_devices(backend="cpu")
    return []


def on_host() -> contextlib.AbstractContextManager[Any]:
    """For small computations, which should not depend on an accelerator or wait for its compiler."""
    return jax.default_device(next(iter(host()), None))


def installed_plugins() -> bool:
    """Whether JAX has support for any accelerator."""
    return any(map(util.find_spec, ("jax_plugins", "libtpu")))


@functools.cache
def _start_once() -> str | None:
    faults = []

    def without_traceback(record: logging.LogRecord) -> bool:
        if record.exc_info:
            faults.append(record.exc_info[1])
        return not record.exc_info

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(without_traceback)
    try:
        jax.local_devices()
    except (RuntimeError, AssertionError) as error:  # the second if no platform that was asked for exists
        faults.append(error)
        jax.config.update("jax_platforms", "cpu")
    finally:
        logger.removeFilter(without_traceback)
    if faults and jax.local_devices()[0].platform == "cpu":
        return str(faults[0]).partition("\n")[0] or "JAX_PLATFORMS names no platform that is present"
    return None
