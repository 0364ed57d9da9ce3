import hashlib
import math
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

import uedas_jax as ue
from uedas_jax.numerics.expressions import Expression
from uedas_jax.results import ranges
from uedas_jax.store.shards import Shard
from uedas_jax.sweeps.shares import share
from uedas_jax.sweeps.study import read_study

TEXT = """runs = 100
seed = 3

[problem]
name = "onemax"
n = [20, 100]

[algorithm]
name = "cga"
m = [10, 20, 40]
"""


def study(algorithm=None, problem=None, **top):
    problem, algorithm = problem or {"n": 100}, algorithm or {"m": 10}
    return read_study(
        top | {"problem": {"name": "onemax"} | problem, "algorithm": {"name": "cga"} | algorithm}
    )


def values(study, name):
    return [entry.parameters[name] for entry in study.entries.values()]


def seeds(study):
    return [entry.seed for entry in study.entries.values()]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"from": 0.1, "to": 0.5, "step": 0.1}, [0.1, 0.2, 0.3, 0.4, 0.5]),
        ({"from": 0.3, "to": 0.05, "step": -0.1}, [0.3, 0.2, 0.1]),
        ({"from": 0.25, "to": 1, "count": 4}, [0.25, 0.5, 0.75, 1]),
        ({"from": 0.001, "to": 1, "count": 4, "scale": "log"}, [0.001, 0.01, 0.1, 1]),
        ([0.5, "1/n", {"from": 0.1, "to": 0.2, "count": 2}, 0.50], [0.5, 0.01, 0.1, 0.2]),
    ],
)
def test_lists_ranges_and_expressions(given, expected):
    assert values(study({"name": "pbil", "alpha": given}), "alpha") == expected


def test_computed_values_are_rounded_only_as_far_as_needed():
    formula, sizes = "sqrt(n) * log(n)", {"n": {"from": 10, "to": 100, "count": 3, "scale": "log"}}
    borderless = study({"m": formula}, sizes)
    assert values(borderless, "n") == [10, 32, 100]
    assert values(borderless, "m") == [8, 20, 46]
    assert borderless.rounded == {"n", "m"}
    assert values(study({"m": formula, "border": "1/n"}), "m") == [pytest.approx(10 * math.log(100), 1e-11)]
    umda = study({"name": "umda", "of": "2 * best", "best": "log(n)"}, max_evaluations="n * log(n)")
    assert [values(umda, name) for name in ("best", "of", "max_evaluations")] == [[5], [10], [461]]


def test_variables_and_several_tables():
    found = read_study(
        {
            "variables": {"c": np.array([1, 1.1, 2])},
            "problem": [
                {"name": ["OneMax", "leading_ones"], "n": range(4, 5)},
                {"name": "linear", "weights": [1, 2]},
            ],
            "algorithm": [{"name": "cga", "m": "even(c * n)"}, {"name": "mmas", "rho": 0.5}],
        }
    )
    cells = {(p["problem"], p.get("m")) for p in (entry.parameters for entry in found.entries.values())}
    assert len(found.entries) == 9
    assert cells == {(name, m) for name in ("onemax", "leadingones") for m in (4, 8, None)} | {
        ("linear", m) for m in (2, 4, None)
    }
    assert [origin["c"] for origin in next(iter(found.entries.values())).origins] == [1, 1.1]


def test_a_cell_is_labelled_only_by_the_variables_that_it_reads():
    found = read_study(
        {
            "best_at": "10 * last",
            "variables": {"c": [1, 2], "d": "2 * c", "last": 3},
            "problem": {"name": "onemax", "n": 4},
            "algorithm": [{"name": "cga", "m": "d * n"}, {"name": "mmas", "rho": [0.5, "2 / n"]}],
        }
    )
    first, mmas, second = found.entries.values()
    assert [(entry.labels["c"], entry.labels["d"]) for entry in (first, second)] == [(1, 2), (2, 4)]
    assert not {"c", "d"} & mmas.labels.keys()
    assert mmas.origins == [{"last": 3}, {"last": 3, "rho": "2 / n"}]


def test_a_seed_depends_on_the_cells_own_parameters_alone():
    (seed,) = seeds(study({"m": 10}))
    label = b'0 {"algorithm": "cga", "m": 10, "n": 100, "problem": "onemax"}'
    assert seed == int(hashlib.sha256(label).hexdigest()[:12], 16)
    assert seed == seeds(study({"name": "CGA", "m": [20, 10.0]}, {"n": "10**2"}, runs=7))[1]
    assert seeds(study(max_evaluations=[50, 60], stop="optimum")) == [seed, seed]
    assert seed not in seeds(study(seed=1)) + seeds(study({"m": 12})) + seeds(study(None, {"n": 99}))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("runs =", "rnus =", "unknown key 'rnus'; did you mean 'runs'"),
        ("[algorithm]", "[algoritm]", "did you mean 'algorithm'"),
        ('name = "cga"', 'nmae = "cga"', "did you mean 'name'"),
        ('"onemax"\nn = [20, 100]', '"maxcut"\ngraph = 3', r"\[problem\]: .*3"),
        ("runs = 100", "stop = 0", "unknown stop 0"),
        ('"onemax"', '"onemx"', "did you mean 'onemax'"),
        ("m = [10, 20, 40]", "m = 10\nboarder = 0.1", "did you mean 'border'"),
        ("m = [10, 20, 40]", "", "cga needs m"),
        ("m = [10, 20, 40]", "m = 10\nstop = 'budget'", "stop belongs at the top"),
        ("m = [10, 20, 40]", "m = 10\nM = 20", "given twice"),
        ("[10, 20, 40]", "[10, 21]", "not 21.*nearest valid m is 20 or 22"),
        ("[10, 20, 40]", "true", "m: the value must be a finite number, not True"),
        ("[10, 20, 40]", "nan", "m: the value must be a finite number"),
        ("[10, 20, 40]", "[]", "m: the list is empty"),
        ("[10, 20, 40]", "'sqr(n)'", "did you mean 'sqrt'"),
        ("[10, 20, 40]", "'2 * k'", "unknown name in '2 \\* k'"),
        ("[10, 20, 40]", "'m + 2'", "depend on themselves"),
        ("[10, 20, 40]", "'1 / (n - 100) + 10'", "no finite value, n = 100"),
        ("[10, 20, 40]", "{from = 10, to = 20, stpe = 2}", "did you mean 'step'"),
        ("[10, 20, 40]", "{from = 10, to = 2, step = 2}", "do not lead from 10 to 2"),
        ("[10, 20, 40]", "{from = 2, to = 1e15, step = 2}", "in 100,000 values"),
        ("[10, 20, 40]", "{from = 2, to = 150000, step = 2}", "number of cells must be at most"),
        ("[10, 20, 40]", "{from = 0, to = 20, count = 3, scale = 'log'}", "above 0"),
        ("[10, 20, 40]", "sqrt(n)", "not valid TOML.*line 10"),
        ('"cga"\nm = [10, 20, 40]', '"pbil"\nalpha = "n / 16"', r"alpha must be in \(0, 1\], not 1.25"),
        ("runs = 100", "runs = [1, 2]", "runs must be one number"),
        ("runs = 100", "runs = 0.5", "runs must be a whole number"),
        ("runs = 100", "runs = 1e12", "runs must be at most"),
        ("runs = 100", "stop = 'optimal'", "did you mean 'optimum'"),
        ("runs = 100", "record = ['border_hits']", "only with borders"),
        ("seed = 3", "best_at = [0, 5]", "best_at must be at least 1"),
        ("seed = 3", "variance_at = 2.5", "variance_at must be a whole number"),
        ("runs = 100", "runs = 1e8\nbest_at = [1, 2]", "runs × checkpoints must be at most"),
        ("m = [10, 20, 40]", "m = 10\nborder = '1/k'", "border: unknown name"),
        ("seed = 3", "seed = -1", "seed must be at least 0"),
        ("seed = 3", "[variables]\nm = 3", "'m' cannot name a variable"),
        ("seed = 3", "[variables]\nborder = 0.1", "'border' cannot name a variable"),
        ("[algorithm]", "[method]", "does not belong"),
    ],
)
def test_a_mistake_is_named_before_any_work(uedas, tmp_path, old, new, message):
    path = tmp_path / "study.toml"
    path.write_text(TEXT.replace(old, new))
    status, out, error = uedas("sweep", path, "--out", tmp_path / "results")
    assert (status, out) == (2, "") and error.count("\n") <= 2
    assert not (tmp_path / "results").exists()
    with pytest.raises(ue.InputError, match=message):
        read_study(path)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "n.__class__",
        "(lambda: 1)()",
        "[n for n in (1, 2)]",
        "'a' * 10**9",
        "9**9**9**9",
        "1 << 10**9",
        "exp(1e9)",
        "1e308 * 10",
        "(-1) ** 0.5",
        "n ^ 2",
        "2(n)",
        "sqrt",
        "1; 2",
        "-" * 1000 + "1",
    ],
)
def test_expressions_neither_run_code_nor_hang(text):
    with pytest.raises(ue.InputError):
        Expression(text).evaluate({"n": 10})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    (tmp_path / "plain.toml").write_text(TEXT)
    (tmp_path / "windows.toml").write_text("# α\n" + TEXT, encoding, newline="\r\n")
    assert read_study(tmp_path / "windows.toml").entries == read_study(tmp_path / "plain.toml").entries


def test_a_dry_run_lists_the_cells_and_writes_nothing(uedas, tmp_path):
    (tmp_path / "study.toml").write_text(TEXT)
    status, out, _ = uedas("sweep", tmp_path / "study.toml", "--out", tmp_path / "results", "--dry-run")
    assert status == 0 and len(out.splitlines()) == 6 and "m=40" in out.splitlines()[-1]
    assert not (tmp_path / "results").exists()


def test_the_sweep_files_in_experiments_are_valid():
    paths = list((Path(__file__).parents[2] / "experiments").glob("*.toml"))
    assert paths and all(read_study(path).entries for path in paths)


def runs_in(shares):
    return sorted((cell, run) for cell, own in shares.items() for run in ranges.runs_in(own).tolist())


@hypothesis.given(strategies.integers(1, 300), strategies.integers(1, 9))
def test_shards_cover_every_run_once(runs, total):
    cells = study({"m": [10, 4000]}, {"n": [10, 3000]}, runs=runs).cells
    shares = [runs_in(share(cells, Shard(number, total))) for number in range(total)]
    assert sorted(run for own in shares for run in own) == [
        (cell, run) for cell in sorted(cells) for run in range(runs)
    ]
    assert runs < 100 or max(map(len, shares)) <= 1.3 * min(map(len, shares))


RUNS = strategies.sets(strategies.integers(0, 25))


@hypothesis.given(RUNS, RUNS, RUNS, strategies.integers(1, 30))
def test_ranges_behave_as_sets(first, second, third, end):
    def of(runs):
        return ranges.ranges_of(np.array(sorted(runs))) if runs else ranges.NO_RUNS

    assert ranges.runs_in(of(first)).tolist() == sorted(first) and ranges.count(of(first)) == len(first)
    assert set(np.flatnonzero(ranges.contains(of(first), np.arange(30)))) == first
    assert np.array_equal(ranges.union([of(first), of(second), of(third)]), of(first | second | third))
    assert np.array_equal(ranges.without(of(first), of(second)), of(first - second))
    assert np.array_equal(ranges.below(of(first), end), of(first & set(range(end))))


def test_a_border_may_be_an_expression():
    found = study({"m": 10, "border": ["1/(2*n)", "1 / n", "None", "1e-2", 0.25]}, {"n": 10})
    assert values(found, "border") == [0.05, "1 / n", "None", "1e-2", 0.25]
    assert [cell.algorithm.border for cell in found.cells.values()] == [0.05, "1/n", None, 0.01, 0.25]


def test_compared_cells_share_the_largest_default_budget_of_their_n():
    def budgets(found):
        assert all(
            e.settings["max_evaluations"] == found.cells[e.id].max_evaluations for e in found.entries.values()
        )
        return [cell.max_evaluations for cell in found.cells.values()]

    def default(algorithm, n):
        return ue.Cell(algorithm, ue.OneMax(n), 1).max_evaluations

    mmas, jump = {"name": "mmas", "rho": [0.5, 0.01]}, {"name": "jump", "n": [12, 30], "k": [2, 4]}
    assert budgets(study(mmas, jump)) == [default(ue.MMAS(0.01), n) for n in [12] * 4 + [30] * 4]
    assert budgets(study(mmas, max_evaluations="1 / rho")) == [2, 100]
    assert budgets(study({"m": [10, 40]})) == [default(ue.CGA(m), 100) for m in (10, 40)]
    assert budgets(study({"m": [10, 40]}, stop="budget")) == [default(ue.CGA(40), 100)] * 2


def test_checkpoints_are_rounded_sorted_and_not_an_axis():
    spaced = {"from": 1, "to": 4, "count": 5, "scale": "log"}
    found = study(None, {"n": [10, 20]}, best_at=["n * log(n)", spaced], variance_at=0)
    assert [entry.record for entry in found.entries.values()] == [
        ue.Record(best_at=[1, 2, 3, 4, last], variance_at=[0]) for last in (23, 60)
    ]
