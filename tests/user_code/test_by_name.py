"""Users' code on the command line and in sweeps, and its fingerprints."""

import json
import os
import re
import sys
import types
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import uedas_jax as ue
from uedas_jax import catalog
from uedas_jax.sweeps.study import read_study

RULES = """
from __future__ import annotations
from dataclasses import dataclass
import jax.numpy as jnp
import uedas_jax as ue

SIGN = 1

@dataclass(frozen=True)
class Mine(ue.EDA):
    k: int
    gain: float = 1
    lazy: bool = False
    mode: str = "up"
    samples, size_parameter, size_step = 2, "k", 2

    def update(self, p, memory, x, fitness, key):
        step = jnp.where(fitness[0] >= fitness[1], SIGN, -SIGN) * (x[0] - x[1])
        return p + self.gain * (-1 if self.lazy or self.mode == "down" else 1) * step / self.k, memory

class Bare(ue.EDA):
    m: float

class Broken(ue.EDA):
    samples = 1
    def init(self, n):
        return missing
"""
FITNESS = """
import functools
import typing
import numpy as np
import helpers_of_mine

TABLE, calls = np.arange(3), 0

class Scaled:
    def __init__(self, factor):
        self.factor, self.func = factor, abs
    def __call__(self, x):
        return self.factor * helpers_of_mine.weigh(x, TABLE)

scaled = Scaled(2)

class Pair(typing.NamedTuple):
    chosen: list
    others: tuple
    def value(self):
        return self.chosen[0]

LOW, HIGH = [0], [1]
pair = Pair(HIGH, (LOW, HIGH))

@functools.cache
def bonus():
    return 5 * pair.value()

def f(x, shift=0):
    global calls
    calls += 1
    return scaled(x) + shift + bonus()

def best(x):
    return x.all() == best.sign

best.sign = True
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("my_rules.py").write_text(RULES)
    Path("my_fitness.py").write_text(FITNESS)
    Path("helpers_of_mine.py").write_text("def weigh(x, table):\n    return int(x @ table)\n")
    yield
    for name in [name for name in sys.modules if name.startswith("my_") or "_of_mine" in name]:
        del sys.modules[name]


def study(algorithm=None, **problem):
    algorithm = algorithm or {"name": "my_rules:Mine", "k": [4, 6]}
    return {"runs": 64, "algorithm": algorithm, "problem": problem or {"name": "onemax", "n": 3}}


def edit(file, old, new):
    assert old in Path(file).read_text()
    Path(file).write_text(Path(file).read_text().replace(old, new))


@pytest.mark.slow
def test_a_rule_has_its_own_flags(uedas):
    def success(*arguments):
        status, out, notes = uedas("run", "--json", *arguments, "--k", 8, "--n", 3, "--runs", 64)
        assert status == 0, notes
        return json.loads(out)["success_rate"]

    assert success("my_rules:Mine") > 0.9
    assert success("--mode", "up", "my_rules.py:Mine", "--lazy") < 0.1
    assert "--gain" in uedas("run", "my_rules:Mine", "--help")[1]


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_a_field_and_an_argument_of_one_type_are_options_of_one_kind(header):
    kinds = {"Literal[1, 2]": "number", "Literal['up', 'down']": "text", "str | None": "text"}
    kinds |= {"Sequence[float]": "numbers", "Optional[bool]": "switch", "float": "number"}
    kinds |= {"Tuple[float, ...]": "numbers", "List[int]": "numbers"}
    declared = [f"a{index}: {annotation}" for index, annotation in enumerate(kinds)]
    imports = "from dataclasses import dataclass; from typing import *; import uedas_jax as ue"
    rule = f"@dataclass(frozen=True)\nclass Rule(ue.EDA): {'; '.join(declared)}"
    Path("my_types.py").write_text(f"{header}\n{imports}\n{rule}\ndef f(x, {', '.join(declared)}): ...")
    for options in catalog.algorithm_options("my_types:Rule"), catalog.problem_options("my_types:f"):
        assert [options[f"a{index}"].kind for index in range(len(kinds))] == list(kinds.values())


def test_the_command_calibrates_a_declared_size(uedas):
    status, out, notes = uedas("calibrate", "my_rules:Mine", "--n", 3, "--confidence", 0.9, "--json")
    assert status == 0, notes
    exact = (m for m in range(2, 20, 2) if ue.exact(ue.CGA(m), ue.OneMax(3)).success_probability >= 0.9)
    assert json.loads(out)["k"] == next(exact)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run my_rules:Mine --n 3", "needs k"),
        ("run my_rules:Mine --n 3 --k 2.5", "whole number"),
        ("run my_rules:Mine --n 3 --k 2 --gian 1", "--gain"),
        ("run my_rules:Mine --n 3 --k 2 --problem jump", "rename the field"),
        ("run my_rules:Yours --n 3", "cannot load"),
        ("run my_rules:SIGN --n 3", "derived from uedas_jax.EDA"),
        ("run my_rules:Bare --n 3 --m 2", "@dataclass"),
        ("run my_rules:Broken --n 3", "NameError at line 27 of my_rules.py"),
        ("run mnie --n 3", "module:Class"),
        ("bound my_rules:Mine --n 3 --k 2", "simulate instead"),
    ],
)
def test_mistakes_are_named(uedas, command, message):
    status, _, notes = uedas(*command.split())
    assert status == 2 and message in notes


def test_a_sweep_refuses_an_edited_rule_and_replays_an_unedited_one(uedas):
    first = ue.sweep(study(), "results")
    assert first.algorithm.tolist() == ["my_rules:Mine"] * 2
    edit("my_rules.py", "step = ", "step =  \\\n ")
    edit("my_rules.py", "step / self.k", "step / self.k  ")
    edit("my_rules.py", " memory", " kept")
    assert ue.sweep(study(), "results").equals(first)
    assert uedas("export", "results", "--format", "ioh", "--out", "replayed")[0] == 0

    for old, new in (("SIGN = 1", "SIGN = 2"), ("float = 1", "float = 2"), (">=", "> ")):
        edit("my_rules.py", old, new)
        with pytest.raises(ue.InputError, match=r"my_rules:Mine.*has changed"):
            ue.sweep(study() | {"runs": 100}, "results")
        assert "has changed" in uedas("export", "results", "--format", "ioh", "--out", "again")[2]
        edit("my_rules.py", new, old)
    assert ue.sweep(study(), "results").equals(first)


def test_a_field_may_not_be_an_option_of_the_problem_too():
    with pytest.raises(ue.InputError, match="field k, but jump"):
        read_study(study(name="jump", n=9, k=2))


def test_no_field_or_variable_may_be_named_like_a_result():
    restarts = {"name": "smartrestart", "border": "1/n"}
    curves = {"record": ["best", "border_hits"], "best_at": [1], "variance_at": [1], "stop": "budget"}
    summary = ue.sweep(study({"name": "cga", "m": 4, "border": "1/n"}) | curves | {"max_evaluations": 9}, "a")
    ue.sweep(study(restarts), "b")
    frames = [
        summary,
        ue.load("a"),
        ue.load("b"),
        *(ue.load("a", curve=c) for c in ("best_so_far", "variance")),
    ]
    for name in {name for frame in frames for name in frame} - {"m", "border"}:
        with pytest.raises(ue.InputError, match="cannot name a variable"):
            read_study(study(restarts) | {"variables": {name: 1}})
    edit("my_rules.py", "gain", "lower_bound")
    with pytest.raises(ue.InputError, match=r"field lower_bound.*rename"):
        read_study(study())


def test_a_class_defined_after_the_first_sweep_is_found():
    read_study(study({"name": "cga", "m": 4}))
    for samples in (1, 3):

        @dataclass(frozen=True)
        class Latecomer(ue.EDA):
            def update(self, p, memory, x, fitness, key):
                return x[0], memory

        Latecomer.samples = samples
        (cell,) = read_study(study({"name": "Latecomer"})).cells.values()
        assert cell.samples == samples


def test_a_bare_name_that_is_also_a_built_in_is_refused():
    @dataclass(frozen=True)
    class MMAS(ue.EDA):
        rho: float

    with pytest.raises(ue.InputError, match="your class and a built-in"):
        read_study(study({"name": "MMAS", "rho": 0.5}))
    (cell,) = read_study(study({"name": "mmas", "rho": 0.5})).cells.values()
    assert type(cell.algorithm) is ue.MMAS
    del catalog.DEFINED["mmas"]


def fitness_of_ones(name="my_fitness:f", **options):
    cells = read_study(study({"name": "cga", "m": 4}, name=name, n=3, **options)).cells.values()
    return [cell.problem.evaluate([1, 1, 1]) for cell in cells]


@pytest.mark.parametrize(
    ("argument", "given"), [("base", 2.0), ("base: float", 2), ("base=1.5", "n - 1"), ("base: float", "2")]
)
def test_a_real_argument_stays_real(argument, given):
    Path("my_fitness.py").write_text(f"def f(x, {argument}): return (base**-x).sum()")
    assert fitness_of_ones(base=given) == [1.5]


def test_a_real_field_stays_real_and_has_the_cell_of_the_whole_number():
    whole, real = (read_study(study({"name": "my_rules:Mine", "k": 4, "gain": g})).cells for g in (2, 2.0))
    assert whole.keys() == real.keys()
    assert [type(cell.algorithm.gain) for cell in (*whole.values(), *real.values())] == [int, float]


def test_a_whole_argument_is_whole():
    Path("my_fitness.py").write_text("def f(x, k: int, c=1): return x[:k].sum() * c")
    assert fitness_of_ones(k="0.6 * n", c=0.5) == [1]
    with pytest.raises(ue.InputError, match="k must be a whole number"):
        fitness_of_ones(k=1.5)


@pytest.mark.parametrize("annotation", ["int | float", "'float | int'"])
def test_an_argument_of_either_type_stays_as_typed(annotation):
    Path("my_fitness.py").write_text(f"def f(x, k: {annotation}): return x.sum() * k + isinstance(k, int)")
    assert fitness_of_ones(k=[0.5, 2]) == [1.5, 7]


def test_arguments_may_differ_in_case_alone():
    Path("my_fitness.py").write_text("def f(x, k=1, K=2, N=3): return x.sum() + 10 * k + 100 * K + 1000 * N")
    assert fitness_of_ones(k=4) == [3243] and fitness_of_ones(K=5, N=6) == [6513]


@pytest.mark.parametrize(("argument", "options"), [("n=20", {}), ("noise_sigma=1", {"noise_sigma": 2})])
def test_a_default_that_contradicts_an_option_is_refused(argument, options):
    Path("my_fitness.py").write_text(
        f"def f(x, {argument}): return x.sum()\ndef g(x, n=3, values=5): return n"
    )
    with pytest.raises(ue.InputError, match=f"argument {argument}.*rename it"):
        fitness_of_ones(**options)
    assert fitness_of_ones("my_fitness:g") == [3]


def test_whole_formulas_are_exact():
    own = study({"name": "rls"}, name="binval", n=60)
    (cell,) = read_study(own | {"target": "2**n - 2**(n - 58)"}).cells.values()
    assert cell.target == 2**60 - 4
    for formula in ("n**n**n", "2**1000 * 2**1000"):
        with pytest.raises(ue.InputError, match="no finite value"):
            read_study(own | {"target": formula})


def test_a_target_from_a_formula_is_reached_by_the_fitness_that_it_names():
    own = study({"name": "rls", "initial": [1] * 9 + [0]}, name="cliff", n=10)
    (cell,) = read_study(own | {"target": "n - 1 - n / 3 + 0.5"}).cells.values()
    assert ue.simulate_cells([cell])[0].evaluations.max() == 1


@pytest.mark.parametrize(
    ("formula", "n", "target"),
    [("(1 - 0.95) * n", 180, 9), ("(1 - 0.9995) * n", 2000, 1), ("n * 1e-12", 3, 3e-12)],
)
def test_a_target_that_is_whole_but_for_rounding_is_whole(formula, n, target):
    (cell,) = read_study(study({"name": "rls"}, name="onemax", n=n) | {"target": formula}).cells.values()
    assert cell.target == target


def test_bytecode_hides_no_edit_of_a_helper(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    Path("my_fitness.py").write_text("from signs_of_mine import SIGN\nf = lambda x: SIGN * x.sum()")
    for sign in (1, -1):
        Path("signs_of_mine.py").write_text(f"SIGN = {sign:+}")
        os.utime("signs_of_mine.py", (10**9, 10**9))
        assert fitness_of_ones() == [3 * sign]


@pytest.mark.parametrize("helper", ["signs_of_mine.py", "signs_of_mine/__init__.py"])
def test_each_folder_has_its_own_helpers(helper):
    for folder, sign in (("up", 1), ("down", -1)):
        Path(folder, helper).parent.mkdir(parents=True)
        Path(folder, helper).write_text(f"SIGN = {sign}")
        Path(folder, "my_sum.py").write_text("from signs_of_mine import SIGN\nf = lambda x: SIGN * x.sum()")
    assert fitness_of_ones(["up/my_sum.py:f", "down/my_sum.py:f"]) == [3, -3]


def test_a_sweep_calls_plain_python_for_its_runs_alone():
    problem = {"name": "my_fitness:f", "n": 3, "python": True, "optimum": 11}
    for _ in range(2):
        ue.sweep(study({"name": "cga", "m": 4}, **problem), "results")
        assert sys.modules["my_fitness"].calls == ue.load("results").evaluations.sum()


def python_fingerprints():
    problem = {"name": "my_fitness:f", "n": 3, "python": True, "is_optimal": "my_fitness:best"}
    return read_study(study({"name": "cga", "m": 4}, **problem)).contents


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("my_fitness.py", "arange(3)", "arange(1, 4)"),
        ("my_fitness.py", "Scaled(2)", "Scaled(3)"),
        ("my_fitness.py", "factor * helpers", "factor + helpers"),
        ("my_fitness.py", "shift=0", "shift=1"),
        ("my_fitness.py", "return 5", "return 6"),
        ("my_fitness.py", "x.all()", "x.any()"),
        ("my_fitness.py", "sign = True", "sign = False"),
        ("my_fitness.py", "self.chosen[0]", "-self.chosen[0]"),
        ("my_fitness.py", "Pair(HIGH", "Pair(LOW"),
        ("helpers_of_mine.py", "x @ table", "-x @ table"),
    ],
)
def test_the_fingerprint_of_plain_python_follows_the_source_of_its_modules(file, old, new):
    before = python_fingerprints()
    sys.modules["my_fitness"].f(jnp.ones(3))
    edit("my_fitness.py", "\nTABLE", "\n# A comment.\nTABLE")
    assert python_fingerprints() == before
    edit(file, old, new)
    assert python_fingerprints() != before


@pytest.mark.parametrize(
    "body",
    [
        "def f(x):\n    from scores_of_mine.sums import total\n    return total(x)",
        "from scores_of_mine import sums\nf = sums.total",
        "import importlib\nf = (sums := importlib.import_module('scores_of_mine.sums')).total",
    ],
    ids=["inside a function", "at the top", "by importlib"],
)
def test_the_fingerprint_covers_what_a_package_imports_and_nothing_else_of_it(body):
    def fingerprint():
        return read_study(study({"name": "cga", "m": 4}, name="my_fitness:f", n=3, python=True)).contents

    Path("scores_of_mine").mkdir()
    files = {"__init__": "", "sums": "from .signs import SIGN\ntotal = lambda x: SIGN", "signs": "SIGN = 1"}
    for name, text in (files | {"plots": "COLOUR = 1"}).items():
        Path(f"scores_of_mine/{name}.py").write_text(text)
    Path("my_fitness.py").write_text(body)
    before = fingerprint()
    edit("scores_of_mine/plots.py", "1", "2")
    assert fingerprint() == before
    edit("scores_of_mine/signs.py", "1", "-1")
    assert fingerprint() != before and sys.modules["my_fitness"].f(None) == -1


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
def test_the_fingerprint_covers_an_array_that_was_read_from_a_file(library):
    edit("my_fitness.py", "np.arange(3)", "arrays.asarray(np.loadtxt('table.txt'))")
    edit("my_fitness.py", "import typing", f"import {library} as arrays, typing")
    found = []
    for numbers in ("1 2 3", "1 2 4"):
        Path("table.txt").write_text(numbers)
        sys.modules.pop("my_fitness", None)
        found.append(python_fingerprints())
    assert found[0] != found[1]


def test_a_function_without_a_source_file_has_a_fingerprint_too(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", notebook := types.ModuleType("__main__"))
    found = []
    for sign in "++-":
        exec(f"def g(x): return {sign}sum(x)\ndef f(x): return g(x)", vars(notebook))
        found.append(read_study(study({"name": "cga", "m": 4}, name="__main__:f", n=3, python=True)).contents)
    assert found[0] == found[1] != found[2]


def test_an_accepted_edit_keeps_the_cells_and_is_remembered(uedas):
    Path("study.toml").write_text(
        'runs = 9\n[algorithm]\nname = "cga"\nm = 4\n[problem]\nname = "my_fitness:f"\nn = 3\npython = true'
    )
    first = ue.sweep("study.toml", "results")
    edit("study.toml", "runs = 9", "runs = 12")
    edit("helpers_of_mine.py", "x @ table", "table @ x + 0")
    status, _, notes = uedas("sweep", "study.toml", "--out", "results")
    assert status == 2 and "--accept-edits" in notes
    status, out, _ = uedas("sweep", "study.toml", "--out", "results", "--accept-edits", "--json")
    assert status == 0 and json.loads(out)["simulated_runs"] == 3
    assert ue.sweep("study.toml", "results").cell.equals(first.cell)
    assert uedas("export", "results", "--format", "ioh", "--out", "replayed")[0] == 0
    edit("my_fitness.py", "return 5", "return 2 + 3")
    with pytest.raises(ue.InputError, match="has changed"):
        ue.sweep("study.toml", "results")
    assert ue.sweep("study.toml", "results", accept_edits=True).cell.equals(first.cell)


def test_cells_whose_runs_were_corrected_do_not_join_the_old_ones():
    def settings(algorithm, problem, **top):
        (entry,) = read_study(study(algorithm, **problem) | top).entries.values()
        return entry.settings

    Path("my_fitness.py").write_text("def f(x, key): return x.sum()\ndef best(x): return x.all()")
    dynamic = {"name": "my_fitness:f", "n": 3, "key": "iteration", "is_optimal": "my_fitness:best"}
    assert "reevaluates" in settings({"name": "rls"}, dynamic)
    assert "reevaluates" not in settings({"name": "rls", "reevaluate": True}, dynamic)
    assert "reevaluates" not in settings({"name": "rls"}, {"name": "dynamicbinval", "n": 3})
    mine = {"name": "my_rules:Mine", "k": 4}
    assert "outlasts_convergence" in settings(mine, {}, stop="optimum")
    assert "outlasts_convergence" not in settings(mine, {}) | settings(mine | {"border": 0.1}, {})


def test_a_fingerprint_does_not_depend_on_how_a_device_lowers_the_program(monkeypatch):
    def fitness(x, key):
        return jnp.cumsum(x * jax.random.normal(key, x.shape)).max()

    expected = ue.Custom(fitness, 9, key="sample").fingerprint
    monkeypatch.setattr(jax.stages.Traced, "lower", pytest.fail)
    assert ue.Custom(fitness, 9, key="sample").fingerprint == expected


DOCUMENTED = {
    "algorithm": [
        {"name": "cga", "m": 6, "border": 0.1, "initial": 0.25},
        {"name": "pbil", "alpha": 0.25, "tournaments": 3},
        {"name": "pbil", "schedule": "linear_schedule(0.2, 0.02, 500)", "best": 2, "of": 3},
        {"name": "umda", "best": 2, "of": 3},
        {"name": "mmas", "rho": 0.25},
        {"name": "rls", "reevaluate": True},
        {"name": "ea", "parents": 2, "offspring": 3, "comma": True, "rate": 0.25},
        {"name": "ea", "reevaluate": True},
        {"name": "sigcga", "epsilon": 2.5, "border": 0.1},
        {"name": "smartrestart", "growth": 3, "budget_factor": 5, "m": 4},
        {"name": "smartrestart", "around": "pbil", "alpha": 0.25, "tournaments": 3},
        {"name": "smartrestart", "around": "umda", "best": 2, "of": 3},
    ],
    "problem": [
        *({"name": name, "n": 6} for name in ("binval", "leadingones", "cliff", "flat", "dynamicbinval")),
        *({"name": name, "n": 6, "k": 3} for name in ("jump", "trap")),
        *({"name": name, "n": 6, "values": 3} for name in ("onemax", "gonemax", "leadingones", "flat")),
        {"name": "deceptiveleadingblocks", "n": 6},
        {"name": "linear", "weights": [1, 2.5]},
        {"name": "maxcut", "graph": "edges.txt", "optimum": 2, "format": "edgelist"},
        {"name": "onemax", "n": 6, "noise_sigma": 0.5, "flip_rate": 0.25},
    ],
}


@pytest.mark.parametrize(
    ("kind", "table"), [(kind, table) for kind in DOCUMENTED for table in DOCUMENTED[kind]]
)
def test_documented_options_reach_the_built_in_from_a_command_and_a_sweep(kind, table, uedas, monkeypatch):
    Path("edges.txt").write_text("a b\nb c\n")
    tables = {"algorithm": {"name": "cga", "m": 6}, "problem": {"name": "onemax", "n": 6}, kind: table}
    (swept,) = read_study(tables).cells.values()
    options = {name: value for own in tables.values() for name, value in own.items() if name != "name"}
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]
    typed = []

    def note(*arguments, **keywords):
        typed.extend(arguments[:2])
        raise ue.InputError("nothing needs simulating")

    monkeypatch.setattr("uedas_jax.cli.run.Cell", note)
    notes = uedas("run", tables["algorithm"]["name"], "--problem", tables["problem"]["name"], *flags)[2]
    assert list(map(repr, typed)) == [repr(swept.algorithm), repr(swept.problem)], notes
    shown = repr(getattr(swept, kind)).lower()
    assert all(str(table[name]).lower() in shown for name in table.keys() - {"graph", "format", "around"})


def test_the_documented_options_are_those_of_the_manual_and_of_the_catalog():
    page = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    for kind, names, options in (
        ("algorithm", catalog.algorithm_names(), catalog.algorithm_options),
        ("problem", catalog.problem_names(), catalog.problem_options),
    ):
        for name in names:
            row = next(line for line in page.splitlines() if re.match(rf"\|[^|]*`{name}`", line))
            documented = {flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", row)}
            tried = {option for table in DOCUMENTED[kind] if table["name"] == name for option in table}
            assert (
                documented - {"reevaluate", "parents", "offspring", "comma", "rate"} <= options(name).keys()
            )
            assert documented & options(name).keys() <= tried
