"""Batched Monte Carlo for estimation-of-distribution algorithms.

The public names are listed in `__init__.pyi` and imported on first use.
"""

import lazy_loader

from uedas_jax.xla.forks import watch_for_forks

__version__ = "0.3.0.dev0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
watch_for_forks()
