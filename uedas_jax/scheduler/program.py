"""What a batched job must provide for the scheduler to run it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import jax

Tree = Any  # a pytree whose structure only its program knows
Jobs = TypeVar("Jobs", contravariant=True)
Shared = TypeVar("Shared", contravariant=True)
State = TypeVar("State")

MAX_STEPS = 2**14  # in one call to `advance`


class RecordBuffer(NamedTuple):
    """A large part of the state, [slots, ...]. A new job finds it as the last one left it."""

    rows: jax.Array


def is_record_buffer(node: Tree) -> bool:
    return isinstance(node, RecordBuffer)


@dataclass(frozen=True)
class Tiling:
    """How a program wants to be batched on one device.

    Attributes:
        widths: The numbers of slots that a tile may have, ascending. A program whose rounding depends on
            the width gives one, so that its results do not depend on the size of the batch.
        step_overhead: The fixed cost of a step, in units of one slot's share of it.
        penalties: How many times dearer a slot is in each of the narrowest widths, which fill no vector.
        refill_cost: The cost of reporting and refilling a tile, in steps.
        fixed_steps: Steps between refills, if the loop needs a static length. On an accelerator a loop
            of dynamic length waits for the host at every step.
        whole_reductions: Keep the CPU compiler from splitting long reductions, which makes it store
            their operands. For programs that split their own.
        library_calls: Let the CPU compiler hand products and large reductions to a library, which a native
            function cannot call.
        short_loops: Widths whose loops the CPU compiler would unroll instead of vectorising them.
        queue_jobs: How many jobs a call should have at hand. Fewer make a brief batch start sooner.
        is_brief: Its steps take a microsecond or less, so a call should have many steps and many jobs.
        is_native: Its tiles have one slot, and all its methods may run inside `xla.loops.natively`. Whole
            rounds then become one function, which compiles twice as fast and spends less on each job.
        calls_python: A step takes as long as its busy slots make it, and a stop may break it off.
    """

    widths: tuple[int, ...]
    step_overhead: float = 0.0
    refill_cost: float = 4.0
    fixed_steps: int | None = None
    whole_reductions: bool = False
    library_calls: bool = True
    short_loops: tuple[int, ...] = ()
    penalties: tuple[float, ...] = ()
    queue_jobs: int | None = None
    is_brief: bool = False
    is_native: bool = False
    calls_python: bool = False

    def step_cost(self, width: int) -> float:
        return self.step_overhead + width * dict(zip(self.widths, self.penalties, strict=False)).get(width, 1)

    def best_width(self, jobs: int) -> int:
        """The width that finishes `jobs` jobs on one worker soonest."""

        def cost(width: int) -> float:
            # A tile that is refilled ends with about half a job's length of idle slots, if jobs differ.
            lengths = 1 if jobs <= width else max(math.ceil(jobs / width), jobs / width + 0.5)
            return lengths * self.step_cost(width)

        return min(reversed(self.widths), key=cost)


class Program(Protocol[Jobs, Shared, State]):
    """The static, hashable structure of a job. Equal programs share their compiled code.

    A tile holds one job in each slot. Jobs and reports have the slots on their *first* axis, and every
    leaf of the state has them on its *last*, a `RecordBuffer` excepted. All jobs read `shared`.
    """

    @property
    def x64(self) -> bool:
        """Whether to trace with 64-bit types. The caller's JAX setting is never used."""

    def tiling(self, device: jax.Device) -> Tiling: ...

    def start(self, jobs: Jobs, shared: Shared) -> State:
        """The initial state of these jobs."""

    def advance(self, state: State, shared: Shared, steps: int | jax.Array) -> State:
        """Take `steps` steps. Finished jobs must not change; slots never filled hold zeros."""

    def finished(self, state: State) -> jax.Array:
        """bool[slots]."""

    def report(self, state: State, shared: Shared) -> Tree:
        """The result of each slot's job."""
