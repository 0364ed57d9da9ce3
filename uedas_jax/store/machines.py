"""What a manifest says of the machines that did the work."""

import functools
import platform
from collections import defaultdict
from importlib import metadata
from typing import Any

import uedas_jax
from uedas_jax.scheduler import Place
from uedas_jax.store.entries import Entry

Machine = dict[str, Any]


@functools.cache
def _packages() -> dict[str, str]:
    packages = {name: metadata.version(name) for name in ("jax", "jaxlib", "numpy", "scipy", "pyarrow")}
    return packages | {"uedas_jax": uedas_jax.__version__, "python": platform.python_version()}


def with_machines(machines: list[Machine], new: dict[Place, set[str]]) -> list[Machine]:
    """`new` gives the families of cells that each place has worked on in floating point."""
    for place, families in new.items():
        machine = {"devices": place.name, "kind": place.kind, "packages": _packages()}
        same = [known for known in machines if machine.items() <= known.items()]
        rounded = sorted(families.union(*(known.get("rounded", ()) for known in same)))
        machines = [*(known for known in machines if known not in same), machine | {"rounded": rounded}]
    return machines


def mixed_note(machines: list[Machine], entries: list[Entry]) -> str | None:
    """What to tell whoever reads these cells, if some have floating-point runs from unlike devices."""
    kinds = defaultdict(set)
    for machine in machines:
        for family in machine.get("rounded", ()):
            kinds[family].add(machine["kind"])
    if not (mixed := [entry for entry in entries if len(kinds[entry.family]) > 1]):
        return None
    first = " ".join(f"{name}={value}" for name, value in mixed[0].parameters.items())
    return (
        f"{len(mixed):,} of {len(entries):,} cells, such as {first}, have floating-point runs from both "
        f"{' and '.join(sorted(kinds[mixed[0].family]))}, so a replay may round differently."
    )
