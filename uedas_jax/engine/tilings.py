"""How many runs share a tile on each kind of device."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from uedas_jax.algorithms.rule import Rule
from uedas_jax.checks import InputError
from uedas_jax.engine.step import Stepper
from uedas_jax.numerics.bits import GROUP, NARROW, Layout
from uedas_jax.problems.scoring import Scorer
from uedas_jax.scheduler.cores import SMALL_CACHE_BYTES, cache_bytes
from uedas_jax.scheduler.devices import memory_bytes
from uedas_jax.scheduler.program import Tiling

MAX_NATIVE_BITS = 2**16  # sampled in one step of a tile; beyond this, dispatching costs little
_CPU_WIDTHS = (1, NARROW, 64, 128, 256, 512)
CPU_VECTOR = 64  # runs that fill a vector of bytes
_CPU_MAX_BYTES = 2**25
_VARIABLE_BYTES = 12  # of random numbers, for one sample of a variable with more than two values
# Costs are in sampled bits.
_CPU_STEP_OVERHEAD = 5000
_CPU_REFILL_A_SLOT = 250

# These come from launch latencies and memory sizes, not from measurement.
_ACCELERATOR_WIDTHS = tuple(4**power for power in range(11))
_ACCELERATOR_STEP_OVERHEAD = 2**23
_ACCELERATOR_MAX_BITS = 2**28
_ACCELERATOR_FLOATING_BITS = 2**21  # few enough to leave room for 300 checkpoints of every frequency
_ACCELERATOR_STEPS = 16
_ACCELERATOR_COPIES = 8  # of the working memory that must fit

_MAX_FLOATING_BUFFER_BYTES = 2**31


class _CpuCosts(NamedTuple):
    step: int  # of one run
    start: int
    native_overhead: int  # of a tile's step
    max_width: int
    penalties: tuple[float, ...]


def _sampled_costs(rule: Rule, loci: int) -> _CpuCosts:
    return _CpuCosts(rule.samples * loci, rule.scratch_bytes, 400, _CPU_WIDTHS[-1], (2.0, 1.15, 1.05))


def _packed_costs(rule: Rule, loci: int) -> _CpuCosts:
    """Its steps are cheap, but its start samples every bit of its population."""
    step = rule.samples * (loci // 32 + 12)
    return _CpuCosts(step, rule.scratch_bytes * GROUP, 90, 2 * CPU_VECTOR, (0.8, 1.2))


def lone_variables(n: int) -> int:
    """What a lone run's variables with r > 2 values are padded to, so that their loops fill vectors."""
    return n + -n % CPU_VECTOR


def _valued_costs(rule: Rule, scorer: Scorer) -> _CpuCosts:
    """A lone run stays in the fastest cache, so from a few hundred variables it beats a tile."""
    step = rule.samples * scorer.n * (scorer.values + 6) // 8
    lone = 0.7 * lone_variables(scorer.n) / scorer.n
    return _CpuCosts(step, rule.scratch_bytes, 200, _CPU_WIDTHS[-1], (lone, 1.0, 1.05, 1.1, 1.15, 1.2))


def for_runs(
    stepper: Stepper, buffer_bytes: int, may_be_native: bool, is_floating: bool, device: jax.Device
) -> Tiling:
    rule, scorer = stepper.rule, stepper.scorer
    layout = Layout(scorer.n, values=scorer.values)
    loci = layout.places * layout.groups
    sampled_bits = loci * rule.samples
    locus_bytes = np.dtype(rule.frequency_type).itemsize + (5 if rule.samples > 2 else 1)
    # A sampled bit takes about a byte, most of it for the products of its hash that never change.
    sample_bytes = loci + scorer.scratch_bytes + (_VARIABLE_BYTES * scorer.n if scorer.values > 2 else 0)
    working_bytes = loci * locus_bytes + rule.samples * sample_bytes + rule.scratch_bytes
    # Rounding may depend on the width, so floating-point code gets one width whatever is recorded.
    slot_bytes = working_bytes + (0 if is_floating else buffer_bytes)
    if device.platform == "cpu":
        if scorer.values > 2:
            costs = _valued_costs(rule, scorer)
        else:
            costs = _packed_costs(rule, loci) if rule.is_packed else _sampled_costs(rule, loci)
        cache = SMALL_CACHE_BYTES if is_floating else cache_bytes()
        most = min(max(cache // working_bytes, CPU_VECTOR), _CPU_MAX_BYTES // slot_bytes)
        if may_be_native and rule.samples <= 2 and MAX_NATIVE_BITS // sampled_bits >= CPU_VECTOR:
            most = min(most, MAX_NATIVE_BITS // sampled_bits)  # such light steps are fastest in one function
        tiling = Tiling(
            _up_to(_CPU_WIDTHS, min(most, costs.max_width)),
            step_overhead=(costs.native_overhead if may_be_native else _CPU_STEP_OVERHEAD) / costs.step,
            refill_cost=1 + (_CPU_REFILL_A_SLOT + buffer_bytes + costs.start) / costs.step,
            whole_reductions=True,
            library_calls=scorer.x64,
            short_loops=(NARROW,),
            penalties=costs.penalties,
        )
    else:
        fitting = memory_bytes(device) // (_ACCELERATOR_COPIES * slot_bytes)
        tiling = Tiling(
            _up_to(_ACCELERATOR_WIDTHS, min(_ACCELERATOR_MAX_BITS // sampled_bits, fitting)),
            step_overhead=_ACCELERATOR_STEP_OVERHEAD / sampled_bits,
            fixed_steps=_ACCELERATOR_STEPS,
        )
    if is_floating:
        efficient = min(tiling.step_overhead, _ACCELERATOR_FLOATING_BITS / sampled_bits)
        narrowest_efficient = _up_to(tiling.widths, max(efficient, CPU_VECTOR))[-1:]
        if narrowest_efficient[0] * buffer_bytes > _MAX_FLOATING_BUFFER_BYTES:
            raise InputError(
                f"floating-point code is simulated {narrowest_efficient[0]:,} runs at a time, and their "
                f"records would exceed {_MAX_FLOATING_BUFFER_BYTES >> 30} GiB; ask for fewer checkpoints"
            )
        return dataclasses.replace(tiling, widths=narrowest_efficient, penalties=())
    return tiling


def _up_to(widths: tuple[int, ...], most: float) -> tuple[int, ...]:
    return tuple(width for width in widths if width <= max(most, 1))
