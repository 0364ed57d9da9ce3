"""Records the best individual, and the best fitness after given numbers of evaluations."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from uedas_jax.deferred import Array
from uedas_jax.engine.cells import Cell
from uedas_jax.engine.parts import Fields
from uedas_jax.engine.recorders import Kept, Recorder, Table, spliced, table_of
from uedas_jax.engine.run_functions import Moment
from uedas_jax.engine.series import Series, clock_if, completed, slots_first
from uedas_jax.engine.step import EPOCH, Iteration
from uedas_jax.numerics.bits import Layout, from_words
from uedas_jax.problems.base import Problem
from uedas_jax.problems.scoring import Samples, at_least, lowest_score
from uedas_jax.results.record import Record


class _Champion(NamedTuple):
    score: Array
    words: Array
    moment: Array  # int32[3, slots]: the epoch, clock and index at which it was sampled; −1 before any


@dataclass(frozen=True)
class Best(Recorder):
    """Its checkpoints fall within iterations, so it keeps their series itself."""

    count: int  # of checkpoints
    at_once: int | None  # see `Series.extend`
    watches = reads_samples = True

    @classmethod
    def of(cls, record: Record, cell: Cell, on_cpu: bool) -> "Best":
        clocks, _ = cell.rule.place_of(_ahead(record, cell))
        most_in_an_iteration = int(np.unique(clocks, return_counts=True)[1].max(initial=0))
        return cls("best_so_far", len(record.best_at), None if on_cpu else most_in_an_iteration)

    def table(self, record: Record, cell: Cell) -> Table:
        return table_of(self.count, *cell.rule.place_of(_ahead(record, cell)))

    def buffer_bytes(self, layout: Layout) -> int:
        return max(8, layout.groups) * self.count

    def start(self, iteration: Iteration) -> tuple[_Champion, Series | None]:
        samples = iteration.samples
        score = lowest_score(samples.score[0])
        champion = _Champion(score, samples.words[0], jnp.full((3, score.shape[-1]), -1, np.int32))
        return champion, Series.empty(self.count, score) if self.count else None

    def observe(self, kept: Kept, iteration: Iteration, table: Table) -> tuple[_Champion, Series | None]:
        (champion, series), evaluated = kept, iteration.evaluated

        def best_by(checkpoint: Array) -> Array:
            counted = jnp.minimum(jnp.asarray(table.samples).at[checkpoint].get(mode="clip") + 1, evaluated)
            return _challenge(champion, iteration, counted).score

        after = _challenge(champion, iteration, evaluated)  # first, for the scores belong outside the loop
        if series:
            now = clock_if(evaluated > 0, iteration.fixed.epoch, iteration.clock)
            series = series.extend(table.clocks, now, best_by, self.at_once)
        return after, series

    def report(self, kept: Kept, moment: Moment, table: Table) -> Kept:
        champion, series = kept
        return jax.tree.map(slots_first, champion), series and series.report(slots_first(champion.score))

    def decode(self, report: Kept, cell: Cell) -> Fields:
        (champion, series), problem = report, cell.problem
        epoch, clock, index = champion.moment.T.astype(np.int64)
        evaluation = cell.rule.evaluations_in(epoch * EPOCH + clock) + index + 1
        fields = {
            "best_fitness": _fitness(problem, champion.score),
            "best_individual": from_words(champion.words, problem.n, problem.values),
            "best_evaluation": cell.earlier_evaluations + evaluation,
        }
        if series:
            fields[self.name] = _fitness(problem, completed(*series))
        return fields

    def joined(self, earlier: Fields, own: Fields, record: Record, cell: Cell) -> Fields:
        holds = earlier["best_fitness"] >= own["best_fitness"]
        names = "best_fitness", "best_individual", "best_evaluation"
        fields = {name: np.where(holds, earlier[name].T, own[name].T).T for name in names}
        if self.count:
            curves = np.maximum(own[self.name], earlier["best_fitness"][:, None])
            fields[self.name] = spliced(earlier[self.name], curves, len(_ahead(record, cell)))
        return fields


def _fitness(problem: Problem, scores: NDArray) -> NDArray:
    return problem.to_fitness(problem.join_digits(scores[..., : problem.score_digits]))


def _ahead(record: Record, cell: Cell) -> NDArray:
    checkpoints = np.array(record.best_at, np.int64) - cell.earlier_evaluations
    return checkpoints[checkpoints > 0]


def _challenge(champion: _Champion, iteration: Iteration, counted: Array) -> _Champion:
    """The champion after the first `counted` samples of this iteration. The earlier wins a tie."""
    samples = iteration.samples
    layout = samples.layout
    score, index = _fittest(samples, counted)
    wins = (counted > 0) & ((champion.moment[2] < 0) | ~at_least(champion.score, score))
    is_fittest = layout.spread(layout.sample_index(len(samples.words)) == index)
    words = layout.over_samples("max", jnp.where(is_fittest, samples.words, 0))
    challenger = _Champion(score, words, jnp.stack([iteration.fixed.epoch, iteration.clock, index]))
    return jax.tree.map(lambda new, old: jnp.where(layout.keep(wins), new, old), challenger, champion)


def _fittest(samples: Samples, counted: Array) -> tuple[Array, Array]:
    """The score and index of the first fittest of the first `counted` samples, by a knock-out."""
    layout = samples.layout
    index = jnp.broadcast_to(layout.sample_index(len(samples.words)), samples.score[:, 0].shape)
    score = jnp.where(layout.spread(index < counted), samples.score, lowest_score(samples.score))
    while len(score) > 1:
        if len(score) % 2:
            score, index = (jnp.concatenate([values, values[-1:]]) for values in (score, index))
        holds = at_least(score[0::2], score[1::2])
        score = jnp.where(layout.spread(holds), score[0::2], score[1::2])
        score, index = layout.keep((score, jnp.where(holds, index[0::2], index[1::2])))
    return score[0], index[0]
