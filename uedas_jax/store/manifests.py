"""manifest.json: reading it, which studies it admits, and what it becomes with a new one."""

import json
import typing
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any

from uedas_jax.checks import InputError
from uedas_jax.numerics.streams import STREAM_VERSION
from uedas_jax.store.entries import Entry, Plan

FORMAT_VERSION = 3
MANIFEST, SUMMARY, PIECES = "manifest.json", "summary.csv", "pieces"
_KEYS = {"stream_version": int, "seed": int, "study": dict, "earlier_studies": list}
_KEYS |= {"contents": dict, "accepted_edits": dict, "machines": list, "cells": list, "earlier_cells": list}
_CELL_KEYS = {name: typing.get_origin(kind) or kind for name, kind in typing.get_type_hints(Entry).items()}
_EDA_SETTINGS = {"stop": str, "max_evaluations": int, "record": list, "n": int, "content": str | None}


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} holds no sweep: there is no {MANIFEST} in it")
    try:
        manifest = {"accepted_edits": {}, "earlier_cells": []} | json.loads(path.read_bytes())
        version = manifest["format_version"]
        if version <= FORMAT_VERSION:
            _check(manifest, _KEYS)
            for machine in manifest["machines"]:
                _check(machine["packages"], {"jax": str})
            manifest |= {key: list(map(_entry, manifest[key])) for key in ("cells", "earlier_cells")}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{path} is damaged or is not a sweep's. If it is one, delete it and sweep again: no run is lost"
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}, which needs a newer uedas_jax")
    return manifest


def _entry(cell: dict[str, Any]) -> Entry:
    entry = Entry(**cell)
    _check(vars(entry), _CELL_KEYS)
    if entry.runs < 1 or not entry.origins:
        raise ValueError
    if entry.is_maxcut:
        _check(entry.parameters, {"method": str})
    else:
        _check(entry.parameters, {"algorithm": str, "problem": str})
        _check(entry.settings, _EDA_SETTINGS)
    return entry


def _check(table: dict[str, Any], kinds: dict[str, Any]) -> None:
    if not all(isinstance(table[name], kind) for name, kind in kinds.items()):
        raise TypeError


def upgrade_advice(manifest: dict[str, Any]) -> str:
    """A second line for the message that a digest has changed."""
    used = [machine["packages"]["jax"] for machine in manifest["machines"]]
    advice = (
        "\nIf an edit to your code changes no run and no measure's value, "
        "say so with sweep's --accept-edits or accept_edits=True."
    )
    if used and metadata.version("jax") not in used:
        advice += (
            f" Another JAX may trace the same code differently; do likewise, or install jax=={used[-1]}."
        )
    return advice


def compatible_manifest(folder: Path, study: Plan) -> dict[str, Any] | None:
    """The folder's manifest, or None for a new one. Refuses a folder that this study must not write to."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; results need a folder")
    if not (folder / MANIFEST).exists():
        if (folder / SUMMARY).exists() and not (folder / PIECES).is_dir():
            raise InputError(f"{folder} has a {SUMMARY} that is not a sweep's; use another folder")
        return None
    manifest, advice = read_manifest(folder), ""
    if manifest["stream_version"] != STREAM_VERSION:
        cause = f"random-stream version {manifest['stream_version']}, and this release has {STREAM_VERSION}"
        advice = "\nThe old folder still works with ue.load, plots and the CSV export."
    elif manifest["seed"] != study.seed:
        cause = f"seed {manifest['seed']}, and this study has seed {study.seed}"
    elif changed := [
        label for label, digest in study.contents.items() if manifest["contents"].get(label, digest) != digest
    ]:
        cause, advice = f"{changed[0]}, whose file or code has changed since", upgrade_advice(manifest)
    else:
        return manifest
    if not any((folder / PIECES).glob("*.parquet")):
        return None  # as after a mistake in the fitness that ended the first sweep
    raise InputError(
        f"{folder} holds results for {cause}; they cannot be mixed, so use another folder{advice}"
    )


def manifest_with(
    study: Plan, old: dict[str, Any] | None, add_bounds: Callable[[list[Entry]], None]
) -> dict[str, Any]:
    old = old or {key: kind() for key, kind in _KEYS.items()} | {"study": study.description}
    known = [*old["cells"], *old["earlier_cells"]]
    bounds = {entry.id: entry.bounds for entry in known}
    entries = list(study.entries.values())
    for entry in entries:
        entry.bounds = bounds.get(entry.id, {})
    add_bounds([entry for entry in entries if entry.id not in bounds])
    return {
        "format_version": FORMAT_VERSION,
        "stream_version": STREAM_VERSION,
        "seed": study.seed,
        "study": study.description,
        "earlier_studies": [
            each for each in [*old["earlier_studies"], old["study"]] if each != study.description
        ],
        "contents": old["contents"] | study.contents,
        "accepted_edits": old["accepted_edits"] | study.accepted_edits,
        "machines": old["machines"],
        "cells": entries,
        "earlier_cells": [entry for entry in known if entry.id not in study.entries],
    }
