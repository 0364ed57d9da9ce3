"""Spreads, slopes, scales, targets and formulas, as a paper needs them."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import LogNorm
from scipy import stats
from significance import LEVEL

import uedas_jax as ue
from uedas_jax.report.formulas import as_tex
from uedas_jax.results import statistics
from uedas_jax.results.columns import STOP_REASONS

pytestmark = pytest.mark.filterwarnings("ignore::uedas_jax.CutOffWarning")
STUDY = {
    "runs": 60,
    "max_evaluations": 150,
    "best_at": [1, 10, 100],
    "problem": {"name": "onemax", "n": [6, 20]},
    "algorithm": {"name": "cga", "m": ["3*n*ln(n) / 10", "sqrt(n) + 2"], "border": "1/n"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    ue.sweep(STUDY, folder)
    return folder


def runs_taking(times, budget=10**6, record=None, **fields):
    success, spent = times <= budget, np.minimum(times, budget)
    codes = np.where(success, STOP_REASONS.index("optimum"), STOP_REASONS.index("budget"))
    about = "a", "problem", 0, 0, "optimum", budget, "", "", record or ue.Record()
    return ue.Runs(*about, spent, spent, codes, success, **fields)


def legend(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


@pytest.mark.parametrize("ending", ["evaluations", "evaluations_to_optimum"])
def test_quartiles_and_deviation_are_given_where_censoring_allows(ending):
    times, names = np.arange(1, 101), ("lower_quartile", "upper_quartile", "std")
    for budget, expected in (
        (100, [25, 75, times.std(ddof=1)]),
        (80, [25, 75, None]),
        (50, [25, None, None]),
    ):
        summary = runs_taking(times, budget).summary()
        assert [summary[f"{name}_{ending}"] for name in names] == expected


def covers_95_percent(hits):
    return stats.binomtest(int(np.sum(hits)), len(hits), 0.95).pvalue > LEVEL


def test_the_interval_of_the_expected_running_time_covers_it():
    """A geometric time is memoryless, so restarts leave its mean as it is."""
    samples = np.random.default_rng(0).geometric(0.01, (1500, 500))
    intervals = [statistics.ratio_of_sums(np.minimum(times, 70), times <= 70)[1] for times in samples]
    assert covers_95_percent([low < 100 < high for low, high in intervals])


def test_the_interval_of_a_slope_covers_it():
    x, errors = np.log([10, 20, 50, 400]), np.array([0.3, 0.1, 0.1, 0.02])
    samples = 1.5 * x + errors * np.random.default_rng(1).normal(size=(3000, 4))
    fits = [statistics.slope(x, y, 1.96 * errors) for y in samples]
    assert covers_95_percent([abs(slope - 1.5) < margin for slope, margin in fits])

    line = stats.linregress(x, samples[0])
    expected = line.slope, stats.t.ppf(0.975, 2) * line.stderr
    assert statistics.slope(x, samples[0], np.full(4, np.nan)) == pytest.approx(expected)


def test_scaling_gives_the_slopes_interval_and_divides_by_an_order(folder):
    own = ue.load(folder, summary=True).query("m < 4 or m > 17")
    y, name = own.expected_running_time.to_numpy(), "expected_running_time"
    margins = np.log(own[f"{name}_interval_high"] / y)
    slope, margin = np.log(y[1] / y[0]) / np.log(20 / 6), np.hypot(*margins) / np.log(20 / 6)
    texts = legend(ue.plot_scaling(own, y=name))
    assert f"slope {slope:.2f} ± {margin:.2f}" in texts[0] and "bands and ±: 95% intervals" in texts

    divided = ue.plot_scaling(own, y=name, divide_by="n**2 * log(m)")
    assert divided.axes[0].lines[0].get_ydata() == pytest.approx(y / (own.n**2 * np.log(own.m)))
    assert "divided by n**2 * log(m)" in divided.axes[0].get_ylabel()
    for formula, message in (("n - 6", "at least"), ("q", "unknown name"), ("n^2", "a power")):
        with pytest.raises(ue.InputError, match=message):
            ue.plot_scaling(own, divide_by=formula)


@pytest.mark.parametrize("kind", ["curves", "scaling", "ecdf", "fixed_budget", "fixed_target"])
def test_any_axis_can_be_logarithmic_and_bands_are_named(folder, kind):
    for log, scales in (("y", ("linear", "log")), ("xy", ("log", "log")), ("none", ("linear", "linear"))):
        axes = getattr(ue, f"plot_{kind}")(folder, log=log).axes[0]
        assert (axes.get_xscale(), axes.get_yscale()) == scales
        assert log == "none" or axes.get_ylim()[0] > 0
    texts = " ".join([axes.get_ylabel(), *legend(axes.figure)])
    assert kind == "ecdf" or "95% interval" in texts or "quartiles" in texts


def test_the_command_passes_scales_and_orders_on(uedas, folder, tmp_path):
    assert isinstance(ue.plot_heatmap(folder, y="best_fitness", log="y").axes[0].images[0].norm, LogNorm)
    out = "--out", tmp_path / "figure.svg"
    assert uedas("plot", folder, "--kind", "scaling", "--divide-by", "n*log(n)", "--log", "x", *out)[0] == 0
    assert "divided by n*log(n)" in out[1].read_text()
    status, _, error = uedas("plot", folder, "--log", "z", *out)
    assert status == 2 and "x, y, xy, none" in error


def test_automatic_targets_follow_the_time():
    """The fitness leaps from −7,700 to 0 in 20 evaluations, and then creeps to 50."""
    at = np.arange(1, 5021)
    curve = np.where(at <= 20, -7700 * (20 - at) // 19, (at - 20) // 100)
    best = {"best_fitness": curve[-1:], "best_evaluation": at[-1:], "best_so_far": curve[None]}
    runs = runs_taking(at[-1:], record=ue.Record(best_at=at), **best)
    (axes,) = ue.plot_ecdf(dataclasses.replace(runs, success=None)).axes
    evaluations, shares = axes.lines[0].get_xydata().T
    assert abs(shares - evaluations / 5020).max() < 0.04 and "targets 0 to 50" in axes.get_title()


@pytest.mark.parametrize(
    ("formula", "tex"),
    [
        ("3*n*ln(n)", r"3 n \ln(n)"),
        ("n**(1/3) * 2", r"n^{1 / 3} \cdot 2"),
        ("1/(2*n) - (k - 1)", "1 / (2 n) - (k - 1)"),
        ("n / 2 * k", r"n / 2 \cdot k"),
        ("(-k)**2 * -n", "(-k)^{2} (-n)"),
        ("ω * Delta * größe", r"\omega  \Delta  \cdot \mathit{\textit{größe}}"),
        ("(2**k)**n", "(2^{k})^{n}"),
        ("ceil(sqrt(n) * log2(n))", r"\lceil \sqrt{n} \log_2(n)\rceil "),
        ("even(1e-7 * my_size)", r"\mathrm{even}(1 \cdot 10^{-7} \cdot \mathit{my\_size})"),
    ],
)
def test_formulas_keep_their_meaning_in_tex(formula, tex):
    assert as_tex(formula) == tex


def test_tables_set_formulas_as_mathematics_and_names_as_text(folder):
    tests = ue.compare(folder)
    for text in (ue.latex_table(tests), ue.latex_table(folder, labels={"m = sqrt(n) + 2": "k = a*b"})):
        assert r"m = $3 n \ln(n) / 10$" in text and "border = $1 / n$" in text
    assert "k = a{*}b" in text


def test_compare_says_when_it_ranked_within_a_budget(uedas, folder):
    note = "ranked only within 150 evaluations"
    assert pd.notna(ue.compare(folder).within_evaluations).any()
    assert note in uedas("compare", folder)[1] and note in ue.latex_table(ue.compare(folder))
    assert "ranked only" not in ue.latex_table(ue.compare(*(runs_taking(np.arange(1, k)) for k in (9, 19))))


def test_tables_have_no_letter_that_pdflatex_rejects():
    text = ue.latex_table(runs_taking(np.arange(1, 9)), labels=["Δ = ω − √n"])
    assert r"$\Delta$ = $\omega$ $-$ $\surd$n" in text


def test_a_table_that_wraps_beyond_a_page_is_a_longtable():
    results = [runs_taking(np.arange(1, 9))] * 20
    for width, is_long in ((5, False), (60, True)):
        text = ue.latex_table(results, labels=[f"{i:x<{width}}" for i in range(20)])
        assert (r"\begin{longtable}" in text) == is_long


def test_a_table_without_results_is_refused():
    with pytest.raises(ue.InputError, match="record the best"):
        ue.latex_table(dataclasses.replace(runs_taking(np.arange(1, 9)), success=None))
