import json
import pickle
import re
import signal
import subprocess
import sys

import numpy as np
import optax
import pandas as pd
import pytest

import uedas_jax as ue


@pytest.mark.parametrize(
    ("flags", "algorithm", "problem"),
    [
        ("cga --problem onemax --n 20 --m 10", ue.CGA(10), ue.OneMax(20)),
        (
            "PBIL --problem linear --weights 1,-2,0.5 --alpha 0.5 --tournaments 2",
            ue.PBIL(0.5, ue.Tournament(2)),
            ue.Linear([1, -2, 0.5]),
        ),
        (
            "pbil --n 9 --schedule linear_schedule(0.2,0.5,transition_steps=9)",
            ue.PBIL(optax.linear_schedule(0.2, 0.5, 9)),
            ue.OneMax(9),
        ),
        (
            "umda --problem jump --n 8 --k 2 --best 2 --of 6 --border 1/n --noise-sigma 0.5",
            ue.UMDA(2, 6, border="1/n"),
            ue.GaussianNoise(ue.Jump(8, 2), 0.5),
        ),
    ],
)
def test_the_command_gives_what_python_gives(uedas, flags, algorithm, problem):
    status, output, _ = uedas("run", *flags.split(), "--runs", "1e3", "--seed", 3, "--json")
    assert status == 0
    assert json.loads(output).items() >= ue.simulate(algorithm, problem, 1000, seed=3).summary().items()


def test_cut_off_runs_are_reported_with_the_remedy(uedas):
    status, output, notes = uedas(*"run cga --n 20 --m 10 --max-evaluations 130 --json".split())
    summary = json.loads(output)
    assert status == 0 and summary["mean_iterations"] is None and 0 < summary["budget_hits"] < 1000
    with pytest.warns(ue.CutOffWarning) as caught:
        ue.simulate(ue.CGA(10), ue.OneMax(20), max_evaluations=130)
    (warning,) = caught
    assert warning.filename == __file__ and "Raise --max-evaluations" in notes
    assert str(warning.message) in notes.replace("--max-evaluations", "max_evaluations")


def test_python_warns_once_for_many_cells_and_not_of_a_fixed_budget():
    cells = [ue.Cell(ue.CGA(10), ue.OneMax(20), 7, max_evaluations=budget) for budget in (2, 4, None)]
    with pytest.warns(ue.CutOffWarning, match="14 of 21 runs were cut off in 2 of 3 cells") as caught:
        ue.simulate_cells(cells)
        runs = ue.simulate(ue.CGA(10), ue.OneMax(20), 100, stop="budget", max_evaluations=70)
    assert len(caught) == 1 and (runs.cut_off == ~runs.success).all()


def test_failure_is_not_printed_as_speed(uedas):
    command = "run cga --n 100 --m 2 --runs 100".split()
    timed = [line for line in uedas(*command)[1].splitlines() if re.search(r"median \d|iterations", line)]
    assert len(timed) == 2 and all(" to fail" in line for line in timed)
    summary = json.loads(uedas(*command, "--json")[1])
    assert summary["median_evaluations_to_optimum"] is summary["expected_running_time"] is None
    assert summary["median_evaluations_to_convergence"] == summary["median_evaluations"] > 0


def test_the_median_to_the_optimum_counts_failures_as_endless():
    evaluations, success = np.array([1, 2, 30, 40, 50]), np.array([False, False, True, True, True])
    about = "", "", 0, 0, "converged", 99, "", "", ue.Record()
    runs = ue.Runs(*about, evaluations, evaluations, np.zeros(5, np.int8), success)
    for summary in (runs.summary(), pickle.loads(pickle.dumps(runs)).summary()):
        assert summary["median_evaluations_to_optimum"] == 50
        assert summary["median_evaluations_to_convergence"] == 30
        assert summary["expected_running_time"] == 41


@pytest.mark.parametrize(
    ("name", "writer"), [("a.npz", (np, "savez_compressed")), ("a.csv", (pd.DataFrame, "to_csv"))]
)
def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch, name, writer):
    runs = ue.simulate(ue.CGA(10), ue.OneMax(20))
    runs.save(tmp_path / name)
    saved, write = (tmp_path / name).read_bytes(), getattr(*writer)

    def fill_the_disk(*arguments, **options):
        write(*arguments, **options)
        raise OSError("No space left on device")

    monkeypatch.setattr(*writer, fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        ue.simulate(ue.CGA(10), ue.OneMax(20), seed=1).save(tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [saved]


@pytest.mark.slow
def test_a_users_own_fitness_with_files_and_plots(uedas, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "ring_fitness.py").write_text("def changes(x):\n    return (x[1:] != x[:-1]).sum()\n")
    plots = "--plot-runtimes r.png --plot-frequencies f.pdf --plot-best b.svg"
    status, output, _ = uedas(
        *f"run cga --problem ring_fitness:changes --n 6 --m 20 --out runs.csv {plots}".split()
    )
    assert status == 0 and re.search("success rate +unknown", output)
    frame = pd.read_csv("runs.csv")
    assert np.array_equal(frame["run"], range(1000)) and frame["best_fitness"].max() == 5
    assert [(tmp_path / name).read_bytes()[1:4] for name in ("r.png", "f.pdf", "b.svg")] == [
        b"PNG",
        b"PDF",
        b"?xm",
    ]


@pytest.mark.slow
def test_huge_and_infinite_fitness_values_are_printed_and_saved(uedas, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "never_feasible.py").write_text("def f(x):\n    return x[0] - float('inf')\n")
    short = ["run", "cga", "--m", 4, "--runs", 1, "--max-evaluations", 4, "--record", "best", "--json"]
    _, output, _ = uedas(*short, "--problem", f"{tmp_path}/never_feasible.py:f", "--n", 3)
    assert json.loads(output)["best_fitness"] is None
    _, output, _ = uedas(*short, "--problem", "binval", "--n", 15_000, "--out", tmp_path / "runs.csv")
    assert str(json.loads(output)["best_fitness"]) in (tmp_path / "runs.csv").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("cga --n 20 --m 5", "even"),
        ("cga --n 20", "needs m"),
        ("cga --n 20 --m 10 --alpha 0.1", "unknown cga option 'alpha'"),
        ("cga --n twenty --m 10", "--n takes numbers"),
        ("cgaa --n 20 --m 10", "did you mean 'cga'"),
        ("cga --n 20 --m 10 --rnus 5", "--runs"),
        ("cga --n 20 --m 10 --runs 0", "runs must be at least 1"),
        ("cga --n 20 --m 10 --problem missing:f", "No module named 'missing'"),
        ("cga --n 20 --m 10 --out nowhere/runs.csv", "does not exist"),
        ("cga --n 20 --m 10 --variance-at 1,2", "--out FILE.npz"),
        ("cga --m 10 --problem maxcut --graph nowhere.txt", "nowhere.txt"),
        ("pbil --n 20 --schedule linear_schedule(print(1))", "a call with numbers"),
        ("pbil --n 20 --alpha 0.1 --best 2", "both best and of"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(uedas, flags, cause):
    status, output, notes = uedas("run", *flags.split())
    assert (status, output) == (2, "") and cause in notes and notes.count("\n") == 1


def test_ctrl_c_ends_the_command_cleanly():
    command = [sys.executable, "-m", "uedas_jax", *"run cga --n 1000 --m 1000 --runs 1e7".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr.readline().startswith("Simulating")
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert re.fullmatch(r"(Simulating.*\n)*Ran on cpu .*\nInterrupted.\n", process.stderr.read())
        finally:
            process.kill()


def test_devices(uedas):
    status, output, _ = uedas("devices", "--json")
    assert status == 0 and json.loads(output)["workers"] >= 1
