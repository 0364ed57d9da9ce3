"""A request for runs, checked and with its defaults filled in. This needs no JAX."""

import itertools
from dataclasses import dataclass, field, replace

from uedas_jax.algorithms.base import Algorithm
from uedas_jax.algorithms.rule import Rule
from uedas_jax.algorithms.smart_restart import SmartRestart, Stage
from uedas_jax.checks import InputError, one_of, seed_number, whole_number
from uedas_jax.numerics.sampling import MAX_BITS_AN_ITERATION
from uedas_jax.numerics.streams import derived_seed
from uedas_jax.numerics.values import frequency_shape
from uedas_jax.problems.base import Problem
from uedas_jax.problems.targets import checked_target, with_target
from uedas_jax.results.record import RunFunction, check_function

STOPPING_RULES = ("converged", "optimum", "budget")
BACKENDS = ("auto", "xla", "kernel")
MAX_EVALUATIONS = 2**60


def default_budget(algorithm: Algorithm, n: int, values: int = 2) -> int:
    """The evaluations in the algorithm's `default_iterations`: for most, 10,000 + 20 (n + `drift_size`)².

    With more values than two, n (values − 1) takes the place of n.
    """
    rule, usual = algorithm.rule_for(n, values), algorithm.default_iterations(n, values)
    iterations = min(rule.warm_up + usual, MAX_EVALUATIONS // rule.samples + 2)
    return min(int(rule.evaluations_in(iterations)), MAX_EVALUATIONS)


def check_kinds(algorithm: Algorithm, problem: Problem) -> None:
    if not isinstance(algorithm, Algorithm):
        raise InputError(f"the first argument must be an algorithm, such as CGA(m=50), not {algorithm!r}")
    if not isinstance(problem, Problem):
        raise InputError(f"the second argument must be a problem, such as OneMax(100), not {problem!r}")


@dataclass(frozen=True)
class Cell:
    """Runs `first_run` … `first_run + runs − 1` of one algorithm on one problem. See `simulate`."""

    algorithm: Algorithm
    problem: Problem
    runs: int
    seed: int = 0
    first_run: int = 0
    stop: str | None = None
    max_evaluations: int | None = None
    stop_when: RunFunction | None = None
    target: float | None = None
    stage: Stage | None = field(default=None, kw_only=True)  # of a restart, if this is one

    def __post_init__(self) -> None:
        check_kinds(self.algorithm, self.problem)
        if self.problem.is_dynamic:
            object.__setattr__(self, "algorithm", self.algorithm.for_dynamic_problem())
        if self.target is not None:
            object.__setattr__(self, "target", checked_target(self.target, self.problem))
            object.__setattr__(self, "problem", with_target(self.problem, self.target))
        if self.stop_when is not None:
            check_function("stop_when", self.stop_when)
        n, values, budget = self.problem.n, self.problem.values, self.max_evaluations
        self.algorithm.check_values(values)
        self.algorithm.numbers_for(self.problem)
        initial = self.algorithm.initial_frequencies(n, values)
        loci = "n" if values == 2 else "n × (values − 1)"
        whole_number(f"{loci} × the samples in an iteration", self.sampled_bits, 1, MAX_BITS_AN_ITERATION)
        budget = default_budget(self.algorithm, n, values) if budget is None else budget
        checked = {
            "runs": whole_number("runs", self.runs),
            "seed": seed_number(self.seed),
            "first_run": whole_number("first_run", self.first_run, 0, 2**62),
            "stop": self._stopping_rule(),
            "max_evaluations": whole_number("max_evaluations", budget, 1, MAX_EVALUATIONS),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if initial.shape != frequency_shape(n, values) and len(initial) < self.first_run + self.runs:
            raise InputError(
                f"initial has {len(initial):,} rows, but run {self.first_run + self.runs - 1:,} needs its "
                "own; ask for fewer runs, or repeat the rows with numpy.repeat"
            )

    @property
    def rule(self) -> Rule:
        return self.algorithm.rule_for(self.problem.n, self.problem.values)

    @property
    def samples(self) -> int:
        """Evaluations in one iteration."""
        return self.rule.samples

    @property
    def sampled_bits(self) -> int:
        """In one iteration. A variable with r values counts as r − 1 of them."""
        return self.problem.n * (self.problem.values - 1) * self.samples

    @property
    def stages(self) -> list[Stage]:
        """Those of a restart that the budget pays for, the last perhaps in part."""
        assert isinstance(self.algorithm, SmartRestart)
        stages, budget = self.algorithm.stages(self.problem.n, self.problem.values), self.max_evaluations or 0
        return list(itertools.takewhile(lambda stage: stage.earlier_evaluations < budget, stages))

    def in_stage(self, stage: Stage) -> "Cell":
        budget = min(stage.evaluations, (self.max_evaluations or 0) - stage.earlier_evaluations)
        return replace(self, algorithm=stage.algorithm, max_evaluations=budget, stage=stage)

    @property
    def own_seed(self) -> int:
        """Each stage of a restart draws other numbers."""
        return (
            derived_seed(self.seed, f"stage {self.stage.number}")
            if self.earlier_evaluations and self.stage
            else self.seed
        )

    @property
    def earlier_iterations(self) -> int:
        return self.stage.earlier_iterations if self.stage else 0

    @property
    def earlier_evaluations(self) -> int:
        return self.stage.earlier_evaluations if self.stage else 0

    def _default_stop(self) -> str:
        usual = self.algorithm.default_stop if self.target is None else "optimum"
        has_only_the_event = self.stop_when is not None and not self.problem.knows_optimum
        return "budget" if usual == "optimum" and has_only_the_event else usual

    def _stopping_rule(self) -> str:
        algorithm = self.algorithm
        converges = algorithm.may_converge and algorithm.border is None
        stop = one_of("stop", self.stop or self._default_stop(), STOPPING_RULES)
        if stop == "converged" and not converges:
            where = "with borders" if algorithm.may_converge else f"with {algorithm.name}"
            raise InputError(f'{where} the frequencies never converge; use stop "optimum" or "budget"')
        if stop == "optimum" and not self.problem.knows_optimum:
            default = "" if self.stop else f" (the default for {algorithm!r})"
            raise InputError(
                f'stop "optimum"{default} needs a known optimum; '
                'give the problem one, or use stop "budget" with max_evaluations'
            )
        return stop
