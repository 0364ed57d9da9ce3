import json
import pickle
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from scipy import stats
from significance import LEVEL

import uedas_jax as ue
from uedas_jax.engine.calibration import MAX_TRIALS


def search_on(curve, algorithm, chance, cut_off=lambda size: 0, **options):
    """A search whose runs succeed with a known probability, as does their being cut off."""

    def runs_of(cell):
        size = getattr(cell.algorithm, algorithm.declared_size().name)
        successes, cut_offs, _ = chance.multinomial(cell.runs, [curve(size), cut_off(size), 0])
        return SimpleNamespace(success=np.ones(successes, bool), cut_off=np.ones(cut_offs, bool))

    with mock.patch("uedas_jax.engine.simulation.simulate_cells", lambda cells, warn: map(runs_of, cells)):
        return ue.calibrate(algorithm, ue.LeadingOnes(100) if algorithm.border else ue.OneMax(100), **options)


@pytest.mark.parametrize(
    ("algorithm", "curve", "truth"),
    [
        (ue.CGA(2), lambda m: 1 - 0.05 ** (m / 199.99), 200),  # the target is only just reached
        (ue.CGA(2), lambda m: 1 - 0.05 ** (m / 200.01), 202),  # and only just missed
        (ue.PBIL(1), lambda alpha: 1 - 0.05 ** (0.0437 / alpha), 0.0437),
    ],
)
def test_the_interval_covers_the_truth(algorithm, curve, truth):
    chance = np.random.default_rng(0)
    found = [search_on(curve, algorithm, chance) for _ in range(150)]
    misses = sum(not each.interval[0] <= truth <= each.interval[1] for each in found)
    assert stats.binom.sf(misses - 1, len(found), 0.05) > LEVEL
    assert all(each.interval[0] <= each.value <= each.interval[1] for each in found)
    assert max(len(each.trials) for each in found) <= MAX_TRIALS
    assert np.median([each.interval[1] / each.interval[0] for each in found]) < 1.06
    assert np.median([each.value for each in found]) == pytest.approx(truth, 0.015)


def test_a_curve_that_stays_at_the_target_gives_a_wide_interval():
    found = search_on(
        lambda m: 0.5 if m < 20 else 0.95 if m < 200 else 1, ue.CGA(2), np.random.default_rng(0)
    )
    assert found.interval[0] <= 20 and found.interval[1] >= 200


def test_only_sizes_that_suit_the_initial_frequencies_are_tried():
    found = search_on(lambda m: float(m > 33), ue.CGA(10, initial=0.3), np.random.default_rng(0))
    assert found.interval == (40, 40)


def test_a_target_out_of_reach_is_refused():
    with pytest.raises(ue.InputError, match=r"no m as far as 500 .* Raise limit"):
        search_on(lambda m: 0.5, ue.CGA(2), np.random.default_rng(0), limit=500)


@pytest.mark.parametrize(
    ("curve", "cut_off"),
    [
        (lambda m: min(m / 100, 1), lambda m: 1 - min(m / 100, 1)),  # every failure is a cut-off
        (lambda m: min(m / 100, 0.99), lambda m: 0.1 * (m < 90)),  # enough to move the answer from 96 to 86
        (lambda m: 0.949 if m < 50 else 1, lambda m: 0.051 * (m < 50)),  # too close for any verdict
    ],
)
@pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
def test_an_answer_that_the_default_budget_decides_is_refused(curve, cut_off):
    chance = np.random.default_rng(0)
    with pytest.raises(ue.InputError, match=r"(?s)default budget.*Give max_evaluations"):
        search_on(curve, ue.CGA(2), chance, cut_off)
    assert curve(search_on(curve, ue.CGA(2), chance, cut_off, max_evaluations=99).verified) >= 0.95


def test_cut_offs_that_decide_nothing_are_no_obstacle():
    found = search_on(lambda m: float(m > 33), ue.CGA(2), np.random.default_rng(0), lambda m: 0.5 * (m < 33))
    assert found.interval == (34, 34)


@pytest.mark.slow
def test_with_borders_the_budget_must_be_given(uedas):
    status, out, notes = uedas(*"calibrate mmas --problem jump --n 12 --k 5".split())
    assert (status, out) == (2, "") and "default budget" in notes
    with pytest.warns(ue.CutOffWarning, match="depends on max_evaluations") as caught:
        found = ue.calibrate(ue.CGA(2, border="1/n"), ue.OneMax(20), max_evaluations=300, tolerance=1)
    assert len(caught) == 1 and found.value > 1
    assert pickle.loads(pickle.dumps(found)) == found and len(repr(found)) < 200


def test_the_smallest_m_agrees_with_the_exact_chain(uedas):
    problem = ue.OneMax(4)
    truth = next(m for m in range(2, 20, 2) if ue.exact(ue.CGA(m), problem).success_probability >= 0.9)
    status, out, _ = uedas("calibrate", "cga", "--n", 4, "--beta", 0.9, "--json")
    found = json.loads(out)
    assert status == 0 and found["m"] == truth and found["interval"] == [truth, truth]
    guaranteed = found["guaranteed_m"]
    assert (
        ue.lower_bound(ue.CGA(guaranteed - 2), problem) < 0.9 <= ue.lower_bound(ue.CGA(guaranteed), problem)
    )
    trial = found["trials"][-1]
    assert (
        ue.simulate(ue.CGA(trial["value"]), problem, trial["runs"], trial["seed"]).success.sum()
        == trial["successes"]
    )


@pytest.mark.slow
def test_the_largest_alpha_separates_success_from_failure():
    problem = ue.OneMax(8)
    found = ue.calibrate(ue.PBIL(1, ue.Tournament(1)), problem, 0.98, tolerance=0.1)
    low, high = found.interval
    assert found.guaranteed < low == found.verified and high < 1.2 * low
    rates = [
        ue.simulate(ue.PBIL(alpha, ue.Tournament(1)), problem, 50_000).success.mean() for alpha in (low, high)
    ]
    assert rates[0] > 0.98 > rates[1]


def test_umda_keeps_its_share_of_selected_samples(uedas):
    # With one bit, the best half of 2 is a one in 3/4 of the runs. Of 4, two are ones in 11/16 and one is
    # in 4/16, which starts afresh: 11/12.
    status, out, notes = uedas(
        "calibrate", "umda", "--best", 5, "--of", 10, "--n", 1, "--beta", 0.85, "--json"
    )
    found = json.loads(out)
    assert status == 0 and "Ignoring" not in notes
    assert (found["best"], found["of"], found["interval"]) == (2, 4, [4, 4])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("sigcga", "no size or rate"),
        ("umda", "needs best"),
        ("cga --confidence 95", "between 0 and 1"),
        ("cga --confidence 0.999999999", "runs needed"),
        ("cga --runs 10", "runs must be at least"),
    ],
)
def test_mistakes(uedas, flags, message):
    status, _, error = uedas("calibrate", *flags.split(), "--n", 10)
    assert status == 2 and message in error and "Running" not in error
