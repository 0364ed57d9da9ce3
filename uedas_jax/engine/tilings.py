"""How many runs share a tile on each kind of device."""

import dataclasses
import os

import jax
import numpy as np

from uedas_jax.bits import GROUP, group_count
from uedas_jax.engine.devices import memory_bytes
from uedas_jax.engine.program import Tiling
from uedas_jax.engine.step import Stepper

_CPU_WIDTHS = (1, 16, 64, 128, 256, 512, 1024)
_CPU_PENALTIES = (2.0, 2.2)
_CPU_VECTOR = 64  # runs that fill a vector of bytes
_CPU_CACHE_BYTES = 2**17
_CPU_MOST_BYTES = 2**26
_CPU_STEP_OVERHEAD = 4000  # in sampled bits

_ACCELERATOR_WIDTHS = tuple(4**power for power in range(11))
_ACCELERATOR_STEP_OVERHEAD = 2**23  # in sampled bits: a guess at the cost of launching one step's kernels
_ACCELERATOR_MOST_BITS = 2**28
_ACCELERATOR_STEPS = 16


def for_runs(stepper: Stepper, ledger_bytes: int, device: jax.Device) -> Tiling:
    rule, scorer = stepper.rule, stepper.scorer
    loci = GROUP * group_count(scorer.n)
    sampled_bits = loci * rule.samples
    working_bytes = loci * np.dtype(rule.level_type).itemsize + rule.samples * (
        loci // 4 + scorer.scratch_bytes
    )
    if rule.samples > 2:
        working_bytes += 5 * loci
    if device.platform == "cpu":
        most = min(
            max(_CPU_CACHE_BYTES // working_bytes, _CPU_VECTOR),
            _CPU_MOST_BYTES // (working_bytes + ledger_bytes),
        )
        most = int(os.environ.get("W", most))
        widths = _up_to(_CPU_WIDTHS, most)
        overhead, refill_cost = (
            _CPU_STEP_OVERHEAD / sampled_bits,
            float(os.environ.get("RC", 1 + 400 / sampled_bits)),
        )
        tiling = Tiling(widths, overhead, refill_cost, whole_reductions=True, penalties=_CPU_PENALTIES)
        return _one_width(tiling, _CPU_VECTOR) if scorer.is_floating else tiling
    # XLA needs room for a few copies of the state.
    most = min(
        _ACCELERATOR_MOST_BITS // sampled_bits, memory_bytes(device) // (8 * (working_bytes + ledger_bytes))
    )
    widths = _up_to(_ACCELERATOR_WIDTHS, most)
    tiling = Tiling(widths, _ACCELERATOR_STEP_OVERHEAD / sampled_bits, fixed_steps=_ACCELERATOR_STEPS)
    return _one_width(tiling, tiling.step_overhead) if scorer.is_floating else tiling


def _up_to(widths: tuple[int, ...], most: float) -> tuple[int, ...]:
    return tuple(width for width in widths if width <= max(most, 1))


def _one_width(tiling: Tiling, most: float) -> Tiling:
    return dataclasses.replace(tiling, widths=_up_to(tiling.widths, most)[-1:])
