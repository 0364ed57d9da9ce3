"""Which program serves a cell on the host: its own, or one that it shares with cells of other sizes.

Compiling takes longer than most cells' runs. A shared program is made for a *capacity*, and is slower by its
padding. So a cell gets its own once that has cost, or is expected to cost, as much as compiling.
"""

import collections
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jax

from uedas_jax.engine.eda_program import EdaProgram
from uedas_jax.engine.forecasts import outline_of
from uedas_jax.engine.jobs import program_for, sizes_of
from uedas_jax.engine.parts import Part, Parts
from uedas_jax.numerics.bits import GROUP, Sizes
from uedas_jax.numerics.fixed_point import MAX_TRACED_TOTAL
from uedas_jax.problems.base import MAX_BITS
from uedas_jax.results import ranges

# Times are in seconds of one core.
COMPILE_SECONDS = 1.0
_LONE_WASTE = 0.25  # of a call for one size, which may well be repeated
_BITS_A_SECOND = 4e9
_TRACED_PENALTY = 1.3  # of a shared program at its capacity
_HEADROOMS = (16, 8, 4, 2, 1)  # for calls that may follow
_PROGRAMS_AHEAD = 8
_UNBOUNDED = ("k", "selected")  # sizes that shape no array


@dataclass
class _Family:
    """What this process has learned of cells that could share a program."""

    capacities: list[Sizes] = field(default_factory=list)
    own_programs: set[EdaProgram] = field(default_factory=set)
    wasted: dict[EdaProgram, float] = field(default_factory=dict)  # by cells that lack this own program
    slowness: float = 1.0  # the time that the last of them took, over its guess


families: dict[EdaProgram, _Family] = collections.defaultdict(_Family)


class _Shape(NamedTuple):
    """Cells with one own program."""

    part: Part
    sizes: Sizes
    guess: float  # of their time on that program
    is_packed: bool

    def padding(self, capacity: Sizes) -> float:
        """How many times longer they take at this capacity."""
        return _TRACED_PENALTY * self.volume(capacity) / self.volume(self.sizes)

    def volume(self, sizes: Sizes) -> float:
        length = sizes["n"] + sizes.get("edges", 0) + (400 if self.is_packed else 30)
        return length * (sizes.get("samples", 1) * sizes.get("offspring", 1) + sizes.get("parents", 0) / 4)

    def waste(self, capacity: Sizes) -> float:
        return self.guess * (self.padding(capacity) - 1)


class Plan:
    """For the groups of one request, each of which is known by its own program."""

    def __init__(self, groups: list[tuple[EdaProgram, Parts]], host: jax.Device) -> None:
        self._host, self._shapes = host, dict[EdaProgram, _Shape]()
        self._groups, self._looked_at, self._first_uses = groups, 0, dict[EdaProgram, int]()
        for own, parts in groups:
            first = next(iter(parts.values()))
            sizes = {name: size for name, size in sizes_of(first.cell).items() if name not in _UNBOUNDED}
            # A user's measure is traced for one n.
            if sizes and not any(recorder.reading for recorder in own.recorders):
                bits = sum(outline_of(part.cell).weight * ranges.count(part.runs) for part in parts.values())
                guess = bits / _BITS_A_SECOND + (self._shapes[own].guess if own in self._shapes else 0)
                self._shapes[own] = _Shape(first, sizes, guess, own.stepper.rule.is_packed)
        self._families: dict[EdaProgram, _Family] = {}
        self._capacities: dict[EdaProgram, Sizes] = {}
        members = collections.defaultdict(list)
        for own, shape in self._shapes.items():
            key = program_for(shape.part.cell, shape.part.record, host, dict.fromkeys(shape.sizes, 2 * GROUP))
            self._families[own] = families[key]
            members[key].append(own)
        for key, programs in members.items():
            self._choose_capacities(families[key], programs)

    def _choose_capacities(self, family: _Family, programs: list[EdaProgram]) -> None:
        allowed, left = _LONE_WASTE if len(programs) == 1 else COMPILE_SECONDS, {}
        for own in programs:
            shape = self._shapes[own]
            known = [each for each in family.capacities if all(each[x] >= shape.sizes[x] for x in each)]
            if known and shape.waste(best := min(known, key=shape.volume)) < allowed:
                self._capacities[own] = best
            elif own not in family.own_programs and shape.waste(shape.sizes) < allowed:
                left[own] = shape
        # A first call for one size may be the only one.
        if len(programs) == 1 and not (family.own_programs or family.capacities):
            return
        capacity = Sizes()
        while left:
            shapes = sorted(left.values(), key=lambda shape: shape.volume(shape.sizes))
            least = _rounded({name: max(shape.sizes[name] for shape in shapes) for name in shapes[0].sizes})
            if not capacity or sum(shape.waste(capacity) - shape.waste(least) for shape in shapes) > allowed:
                capacity = _with_headroom(shapes[0]) if len(programs) == 1 else least
                family.capacities.append(capacity)
            largest = next(own for own, shape in left.items() if shape is shapes[-1])
            self._capacities[largest] = capacity
            del left[largest]

    def program(self, own: EdaProgram) -> EdaProgram:
        """As things stand now."""
        if not (family := self._families.get(own)):
            return own
        if own in self._capacities and own not in family.own_programs:
            shape, capacity = self._shapes[own], self._capacities[own]
            expected = family.wasted.get(own, 0) + family.slowness * shape.waste(capacity)
            if expected < COMPILE_SECONDS:
                return program_for(shape.part.cell, shape.part.record, self._host, capacity)
        family.own_programs.add(own)
        return own

    def upcoming(self, position: int) -> Iterator[tuple[EdaProgram, Parts]]:
        """The next few programs from this group on, each only once, with the first parts that need it."""
        ahead = sum(first >= position for first in self._first_uses.values())
        while ahead < _PROGRAMS_AHEAD and self._looked_at < len(self._groups):
            own, parts = self._groups[self._looked_at]
            if (program := self.program(own)) not in self._first_uses:
                self._first_uses[program], ahead = self._looked_at, ahead + 1
                yield program, parts
            self._looked_at += 1

    def is_outgrown(self, own: EdaProgram, seconds: float) -> bool:
        """Whether cells that have now had so long on their shared program should get their own."""
        return self._families[own].wasted.get(own, 0) + self._waste_in(own, seconds) >= COMPILE_SECONDS

    def note(self, own: EdaProgram, seconds: float) -> None:
        """Cells have had so long on their shared program."""
        family, waste = self._families[own], self._waste_in(own, seconds)
        family.wasted[own] = family.wasted.get(own, 0) + waste
        # A short time is mostly overhead.
        family.slowness = max((seconds - waste - 0.02) / self._shapes[own].guess, 1)

    def _waste_in(self, own: EdaProgram, seconds: float) -> float:
        return seconds * (1 - 1 / self._shapes[own].padding(self._capacities[own]))


def _rounded(sizes: Sizes) -> Sizes:
    """Up to three leading bits, so that similar studies meet in the compiler's cache. n fills its groups."""
    steps = {
        name: max(1 << max(size.bit_length() - 3, 1), GROUP * (name == "n")) for name, size in sizes.items()
    }
    most = dict.fromkeys(("samples", "offspring", "parents"), MAX_TRACED_TOTAL - 1) | {"n": MAX_BITS}
    return {name: min(size + -size % steps[name], most.get(name, 2**30)) for name, size in sizes.items()}


def _with_headroom(shape: _Shape) -> Sizes:
    for factor in _HEADROOMS:
        grown = {
            name: size * (factor if name in ("n", "edges") else min(factor, 4))
            for name, size in shape.sizes.items()
        }
        if shape.waste(capacity := _rounded(grown)) < _LONE_WASTE / 4:
            break
    return capacity
