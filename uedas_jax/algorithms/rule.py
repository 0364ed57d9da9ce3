"""What an algorithm does on the device.

The state of a locus is one integer, its *scaled frequency*: a count for the borderless cGA, and
otherwise the frequency in fixed point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from uedas_jax.deferred import Array, jnp
from uedas_jax.numerics import fixed_point
from uedas_jax.numerics.bits import Layout
from uedas_jax.numerics.fixed_point import ONE
from uedas_jax.numerics.sampling import RandomStream, Thresholds, Use, draw_samples
from uedas_jax.numerics.values import draw_values
from uedas_jax.problems.scoring import Samples

CONVERGED_WITHIN = 1e-5
NEEDS_RANKS = (
    "the fitness exceeds the 53 bits of a double, so the algorithm can be shown only ranks; "
    "if it just compares the samples of one iteration, declare ordinal = True in its class"
)

Numbers = dict[str, Array]  # int32 parameters by name, per run
Memory = Any  # a rule's own pytree, whose leaves have the slots on their last axis


class Drawn(NamedTuple):
    words: Array
    are_not_bits: Array | None = None  # per run, where a user's own code has drawn them


class Update(NamedTuple):
    frequencies: Array  # before borders
    memory: Memory
    spares_unpaid: bool = False  # whether runs that cannot pay for all samples are left unchanged already
    is_invalid: Array | None = None  # per run: whether the rule's `failure` has happened
    needs_ranks: Array | None = None  # per run: whether a fitness was more than the rule can be shown


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The static, hashable part of an algorithm. Every rule has its own `learn`; the rest has defaults."""

    samples: int  # evaluations in one iteration
    bordered: bool = False
    population: int = 0  # evaluated in the first iterations, the warm-up, which are not reported
    stays_converged: bool = True  # frequencies that are all 0 or 1 can give no other sample ever again
    frequency_type: type[np.integer] = np.int32
    failure: str = ""  # what has happened if an `Update` is invalid

    # These decide where it runs, and in which tiles.
    fits_any_layout: bool = False  # it works where only some groups are held, or more than n needs
    is_packed: bool = False  # it works on whole words, so that a bit costs far less than a sampled one
    x64: bool = False
    is_scheduled: bool = False  # its rate needs IEEE doubles
    is_floating: bool = False  # it rounds in ways that may depend on the shape of the tile
    scratch_bytes: int = 0  # roughly the memory that one run needs beyond its frequencies and samples

    def start_frequencies(self, initial: Array, numbers: Numbers, stream: RandomStream) -> Array:
        """What a run starts with. A rule may keep something else in the place of per-locus values."""
        shape = *initial.shape[:-1], len(stream.iteration[0])
        return jnp.broadcast_to(initial, shape).astype(self.frequency_type)

    def start_memory(self, samples: Samples, numbers: Numbers) -> Memory:
        """Whatever the rule keeps besides its frequencies, given a placeholder for the samples."""
        return ()

    def draws(self, numbers: Numbers, stream: RandomStream) -> Any:
        """A packed rule's random choices that depend on no state, as a pytree of [..., slots]."""
        raise NotImplementedError

    def sample(
        self, frequencies: Array, memory: Memory, numbers: Numbers, stream: RandomStream, only_compared: bool
    ) -> Drawn:
        """If the samples are only compared, the loci on which a pair agrees matter to the rule alone."""
        if stream.layout.values > 2:
            return Drawn(draw_values(stream, self.samples, frequencies))
        return Drawn(draw_samples(stream, Use.SAMPLES, self.samples, Thresholds.of, frequencies))

    def learn(self, frequencies: Array, memory: Memory, numbers: Numbers, samples: Samples) -> Update:
        raise NotImplementedError

    def per_locus(self, layout: Layout, frequencies: Array) -> Array:
        """The scaled frequencies, from what the rule keeps in their place."""
        return frequencies

    def frequency(self, scaled: Array, numbers: Numbers) -> Array:
        """In fixed point."""
        return scaled

    def unsettled(self, numbers: Numbers) -> tuple[int, Array | int]:
        """The least and the greatest scaled frequency of a locus that has not converged."""
        least = int(CONVERGED_WITHIN * ONE) + 1
        return least, ONE - least

    # What follows from `samples` and `population` is the same for all rules.

    @property
    def warm_up(self) -> int:
        return -(-self.population // self.samples)

    @property
    def first_samples(self) -> int:
        """Evaluations in the very first iteration."""
        return self.population % self.samples or self.samples

    def samples_due(self, stream: RandomStream) -> Array | int:
        (clock, epoch), size = stream.iteration, stream.layout.size
        first, later = size("first_samples", self.first_samples), size("samples", self.samples)
        if not self.population or (isinstance(first, int) and first == later):
            return later
        return jnp.where(clock | epoch == 0, first, later)

    def evaluations_in(self, iterations: NDArray | int) -> NDArray:
        return np.asarray(np.maximum(self.first_samples + (iterations - 1) * self.samples, 0))

    def place_of(self, evaluation: NDArray | int) -> tuple[NDArray, NDArray]:
        """The iterations before this evaluation, and its index among the samples."""
        skipped = np.where(evaluation > self.first_samples, self.samples - self.first_samples, 0)
        return np.divmod(evaluation - 1 + skipped, self.samples)


class StepSize(NamedTuple):
    rate: Array  # per run: the step or learning rate, in fixed point
    rounding: Array  # per locus: uniform on 30 bits


def constant_rate(numbers: Numbers, iteration: tuple[Array, Array], word: Array) -> Array:
    return fixed_point.round_randomly(numbers["rate"], numbers["rate_remainder"], word)


def step_size(samples: Samples, numbers: Numbers, rate: Callable[..., Array] = constant_rate) -> StepSize:
    """This iteration's, rounded by a random word. It is zero for a run that cannot pay for all samples."""
    assert samples.stream is not None
    word, rounding = samples.stream.rounding()
    rounded = rate(numbers, samples.stream.iteration, word)
    is_paid = samples.paid == samples.layout.size("samples", len(samples.words))
    return StepSize(samples.layout.keep(jnp.where(is_paid, rounded, 0)), rounding)


def move_towards(scaled: Array, target: Array, step: StepSize) -> Array:
    """p + rate × (target − p), rounded at random without bias, so that no rate is too small to move it."""
    return scaled + fixed_point.multiply(target - scaled, step.rate, step.rounding)
