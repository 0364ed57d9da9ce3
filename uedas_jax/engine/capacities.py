"""Which program serves a cell on the host: its own, or one that it shares with cells of other sizes.

Compiling takes longer than most cells' runs. A shared program is made for a *capacity*, and is slower by its
padding. So another is compiled once padding has cost, or is expected to cost, as much as compiling.
"""

import collections
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import jax

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.engine.eda_program import EdaProgram
from uedas_jax.engine.jobs import program_for, sizes_of
from uedas_jax.engine.outlines import outline_of
from uedas_jax.engine.parts import Part, Parts
from uedas_jax.numerics.bits import GROUP, Sizes
from uedas_jax.numerics.fixed_point import MAX_TRACED_TOTAL
from uedas_jax.problems.base import MAX_BITS, Problem
from uedas_jax.results import ranges

# Times are in seconds of one core.
COMPILE_SECONDS = 1.0
_LONE_SHARE = 0.25  # of that, which a call for one size may waste, since it may well be repeated
_BITS_A_SECOND = 4e9
_TRACED_PENALTY = 1.3  # of a shared program at its capacity
_MOST_PADDING = 5  # of the largest cells on a program, which bounds its memory
_HEADROOMS = (16, 8, 4, 2, 1)  # for calls that may follow
_ROOMY_N = 2048  # beyond this, a wrong guess of the work would make much headroom dear
_PROGRAMS_AHEAD = 8
_UNBOUNDED = ("k", "selected")  # sizes that shape no array
_LARGEST = {"n": MAX_BITS} | dict.fromkeys(("samples", "offspring", "parents"), MAX_TRACED_TOTAL - 1)


@dataclass(eq=False)
class _Family:
    """What this process has learned of cells that could share a program."""

    capacities: list[Sizes] = field(default_factory=list)  # that have been used
    own_programs: set[EdaProgram] = field(default_factory=set)
    wasted: dict[EdaProgram, float] = field(default_factory=dict)  # by cells that lack this own program
    last_asked: tuple[Algorithm, Problem] | None = None  # of the last call, if that was for one size


families: dict[EdaProgram, _Family] = collections.defaultdict(_Family)


class _Shape(NamedTuple):
    """The cells that have one own program."""

    own: EdaProgram
    family: _Family
    part: Part  # any of them
    sizes: Sizes
    guess: float  # of their time on that program

    def volume(self, sizes: Sizes) -> float:
        length = sizes["n"] + sizes.get("edges", 0) + (400 if self.own.stepper.rule.is_packed else 30)
        return length * (sizes.get("samples", 1) * sizes.get("offspring", 1) + sizes.get("parents", 0) / 4)

    def padding(self, capacity: Sizes) -> float:
        """How many times longer they take at this capacity."""
        return _TRACED_PENALTY * self.volume(capacity) / self.volume(self.sizes)

    def waste(self, capacity: Sizes) -> float:
        return self.guess * (self.padding(capacity) - 1)


class Plan:
    """For the groups of one request, each of which is known by its own program."""

    def __init__(self, groups: list[tuple[EdaProgram, Parts]], host: jax.Device) -> None:
        self._groups, self._host, self._shapes = groups, host, dict[EdaProgram, _Shape]()
        for own, parts in groups:
            self._add(own, parts)
        self._waiting: dict[_Family, list[_Shape]] = collections.defaultdict(list)
        for shape in self._shapes.values():
            self._waiting[shape.family].append(shape)
        self._capacities: dict[EdaProgram, Sizes | None] = {}
        for family, shapes in self._waiting.items():
            asked = (shapes[0].part.cell.algorithm, shapes[0].part.cell.problem) if len(shapes) == 1 else None
            if asked and asked == family.last_asked:  # as in a loop over seeds, which may go on for long
                family.own_programs.add(shapes[0].own)
            family.last_asked = asked
            self._capacities |= _capacities_for(shapes, is_lone=len(shapes) == 1)
        self._slowness = dict.fromkeys(self._waiting, 1.0)  # the factor on the guesses that the plan assumes
        self._looked_at, self._first_uses = 0, dict[EdaProgram, int]()

    def _add(self, own: EdaProgram, parts: Parts) -> None:
        first = next(iter(parts.values()))
        sizes = {name: size for name, size in sizes_of(first.cell).items() if name not in _UNBOUNDED}
        if not sizes or any(recorder.reading for recorder in own.recorders):  # a measure is traced for one n
            return
        bits = sum(outline_of(part.cell).weight * ranges.count(part.runs) for part in parts.values())
        guess = bits / _BITS_A_SECOND + (self._shapes[own].guess if own in self._shapes else 0)
        kind = program_for(first.cell, first.record, self._host, dict.fromkeys(sizes, 2 * GROUP))
        self._shapes[own] = _Shape(own, families[kind], first, sizes, guess)

    def program(self, own: EdaProgram) -> EdaProgram:
        """As things stand now. It is then taken to be compiled."""
        if not (shape := self._shapes.get(own)):
            return own
        family, capacity = shape.family, self._capacities[own]
        if not capacity or own in family.own_programs or self.is_outgrown(own, 0):
            family.own_programs.add(own)
            return own
        if capacity not in family.capacities:
            family.capacities.append(capacity)
        return program_for(shape.part.cell, shape.part.record, self._host, capacity)

    def upcoming(self, position: int) -> Iterator[tuple[EdaProgram, Parts]]:
        """The next few programs from this group on, each only once, with the first parts that need it."""
        ahead = sum(first >= position for first in self._first_uses.values())
        self._looked_at = max(self._looked_at, position)
        while ahead < _PROGRAMS_AHEAD and self._looked_at < len(self._groups):
            own, parts = self._groups[self._looked_at]
            if (program := self.program(own)) not in self._first_uses:
                self._first_uses[program], ahead = self._looked_at, ahead + 1
                yield program, parts
            self._looked_at += 1

    def is_outgrown(self, own: EdaProgram, seconds: float) -> bool:
        """Whether cells that have now had so long on their shared program should get their own."""
        return self._shapes[own].family.wasted.get(own, 0) + self._waste_in(own, seconds) >= COMPILE_SECONDS

    def note(self, own: EdaProgram, seconds: float) -> None:
        """Cells have had so long on their shared program. If that refutes the guesses, plan anew."""
        shape, waste = self._shapes[own], self._waste_in(own, seconds)
        family = shape.family
        family.wasted[own] = family.wasted.get(own, 0) + waste
        self._waiting[family] = later = [each for each in self._waiting[family] if each is not shape]
        slowness = (seconds - waste) / shape.guess
        if later and seconds > COMPILE_SECONDS / 4 and slowness > 2 * self._slowness[family]:
            self._slowness[family], self._looked_at = slowness, 0
            self._capacities |= _capacities_for(
                [each._replace(guess=each.guess * slowness) for each in later]
            )

    def _waste_in(self, own: EdaProgram, seconds: float) -> float:
        capacity = self._capacities[own]
        return seconds * (1 - 1 / self._shapes[own].padding(capacity)) if capacity else 0


def _capacities_for(shapes: list[_Shape], is_lone: bool = False) -> dict[EdaProgram, Sizes | None]:
    """For shapes of one family; None stands for their own program."""
    family, allowed = shapes[0].family, COMPILE_SECONDS * (_LONE_SHARE if is_lone else 1)
    chosen, left = dict[EdaProgram, Sizes | None](), []
    for shape in sorted(shapes, key=lambda shape: shape.volume(shape.sizes)):
        known = (each for each in family.capacities if all(each[name] >= shape.sizes[name] for name in each))
        best = min(known, key=shape.volume, default=None)
        chosen[shape.own] = best if best and shape.waste(best) < allowed else None
        if (
            not chosen[shape.own]
            and shape.own not in family.own_programs
            and shape.waste(shape.sizes) < allowed
        ):
            left.append(shape)
    if is_lone:  # the first call of a process may be the only one
        has_company = left and (family.own_programs or family.capacities)
        return {left[0].own: _with_headroom(left[0], allowed / 4)} if has_company else chosen
    capacity = Sizes()
    while left:
        least = _rounded({name: max(shape.sizes[name] for shape in left) for name in left[0].sizes})
        if not capacity or sum(shape.waste(capacity) - shape.waste(least) for shape in left) > 2 * allowed:
            if left[-1].padding(least) > _MOST_PADDING:  # the others are larger in another direction
                left.pop()
                continue
            capacity = least
        chosen[left.pop().own] = capacity
    return chosen


def _with_headroom(shape: _Shape, allowed: float) -> Sizes:
    for factor in (factor for factor in _HEADROOMS if factor <= 2 or factor * shape.sizes["n"] <= _ROOMY_N):
        factors = {name: factor if name in ("n", "edges") else min(factor, 4) for name in shape.sizes}
        capacity = _rounded({name: size * factors[name] for name, size in shape.sizes.items()})
        if shape.waste(capacity) < allowed:
            break
    return capacity


def _rounded(sizes: Sizes) -> Sizes:
    """Up to three leading bits, so that similar studies meet in the compiler's cache. n fills its groups."""
    rounded = {}
    for name, size in sizes.items():
        step = max(1 << max(size.bit_length() - 3, 0), GROUP if name == "n" else 2)
        rounded[name] = min(size + -size % step, _LARGEST.get(name, 2**30))
    return rounded
