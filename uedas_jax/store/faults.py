"""Faults of earlier releases that stored results may carry."""

from typing import Any

from uedas_jax.store.entries import Entry

# In stream 1 the bits of an iteration shared one 15-bit dither, which added up to bits / 2¹⁵ of its mean
# to the variance of the number of rare bits. At this many bits that is 3%.
_SUSPECT_BITS = 1024
_NAMED_CELLS = 10


def known_fault(stream_version: int, entries: list[Entry]) -> str | None:
    """What to tell whoever reads these cells, if a fault could have changed any."""
    if stream_version != 1:
        return None
    suspect = [
        e for e in entries if not e.is_maxcut and e.settings["n"] * _samples(e.parameters) >= _SUSPECT_BITS
    ]
    if not suspect:
        return None
    names = [" ".join(f"{name}={value}" for name, value in e.parameters.items()) for e in suspect]
    more = [f"and {len(names) - _NAMED_CELLS:,} more"] if len(names) > _NAMED_CELLS else []
    return (
        f"release 0.1.0 drew rare bits in bursts, which may have changed the {len(names):,} of "
        f"{len(entries):,} cells where n × the samples in an iteration is {_SUSPECT_BITS:,} or more. "
        f"Sweep them again in a new folder: {'; '.join(names[:_NAMED_CELLS] + more)}"
    )


def _samples(options: dict[str, Any]) -> int:
    """Of the algorithms of release 0.1.0."""
    by_name = {"mmas": 1, "pbil": 2 * options.get("tournaments", 5)}
    return options.get("of", by_name.get(options["algorithm"].lower(), 2))
