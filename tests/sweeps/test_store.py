import errno
import json
import os
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import uedas_jax as ue
from uedas_jax.store import manifests, writing
from uedas_jax.store.shards import Shard
from uedas_jax.sweeps.contents import content_digest
from uedas_jax.sweeps.study import read_study


def study(m=(6, 10, 20), runs=200, **top):
    problem = {"name": "onemax", "n": 16}
    return {"runs": runs, "problem": problem, "algorithm": {"name": "cga", "m": list(m)}} | top


def sweep(study, folder, **options):
    """The runs that had to be simulated."""
    totals = [0]
    ue.sweep(study, folder, progress=lambda done, total: totals.append(total), **options)
    return totals[-1]


def pieces(folder):
    return {path.name: path.read_bytes() for path in (folder / "pieces").iterdir()}


def assert_same_results(first, second):
    assert (first / "summary.csv").read_bytes() == (second / "summary.csv").read_bytes()
    assert_frame_equal(ue.load(first), ue.load(second))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    ue.sweep(study(), folder)
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def test_uedas_run_replays_a_cell(uedas, whole):
    frame = ue.load(whole)
    for row in pd.read_csv(whole / "summary.csv", engine="pyarrow").to_dict("records"):
        flags = (f"--{name}={row[name]}" for name in ("problem", "n", "m", "runs", "seed"))
        printed = json.loads(uedas("run", row["algorithm"], *flags, "--json")[1])
        assert printed["success_interval"] == [row["success_interval_low"], row["success_interval_high"]]
        for name in ("runs", "success_rate", "mean_iterations", "budget_hits", "median_evaluations"):
            assert printed[name] == row[name]
        algorithm = ue.CGA(row["m"])
        assert row["lower_bound"] == ue.lower_bound(algorithm, ue.OneMax(16))
        assert row["paper_bound"] == ue.paper_bound(algorithm, ue.OneMax(16))
        direct = ue.simulate(algorithm, ue.OneMax(16), 200, row["seed"]).to_frame()
        assert_frame_equal(frame[frame.m == row["m"]][direct.columns].reset_index(drop=True), direct)


def test_only_what_is_missing_is_computed(whole, tmp_path):
    assert sweep(study([10], 50), tmp_path) == 50
    first = pieces(tmp_path)
    assert sweep(study([10.0, 20], 50), tmp_path) == 50
    assert sweep(study(), tmp_path) == 500
    assert sweep(study(), tmp_path) == 0
    assert pieces(tmp_path).items() >= first.items()
    assert_same_results(tmp_path, whole)


def test_a_smaller_study_keeps_the_rest(whole, copy, tmp_path):
    assert sweep(study([10], 30), copy) == 0
    ue.sweep(study([10], 30), tmp_path / "fresh")
    assert_same_results(copy, tmp_path / "fresh")
    assert sweep(study([20], 5), copy) == 0
    for summary in (False, True):
        kept, original = ue.load(copy, summary, everything=True), ue.load(whole, summary)
        kept = kept[original.columns].sort_values("m", kind="stable", ignore_index=True)
        assert_frame_equal(kept, original)
    assert sweep(study(), copy) == 0
    assert_same_results(copy, whole)


def test_shards_resume_with_any_number_of_hosts(whole, tmp_path):
    done = sweep(study(), tmp_path, shard="1/3")
    assert 0 < done < 300 and not (tmp_path / "summary.csv").exists()
    with pytest.warns(UserWarning, match="3 of 3 cells are unfinished"):
        partial = ue.load(tmp_path)
    assert len(partial.merge(ue.load(whole))) == len(partial) == done
    assert done + sweep(study(), tmp_path, shard=(1, 2)) + sweep(study(), tmp_path, shard="0/2") == 600
    assert_same_results(tmp_path, whole)


def test_folders_of_separate_hosts_can_be_copied_together(whole, tmp_path):
    for shard in ("0/2", "1/2", "1/3"):
        ue.sweep(study(), tmp_path / shard.replace("/", "-"), shard=shard)
        shutil.copytree(tmp_path / shard.replace("/", "-"), tmp_path / "all", dirs_exist_ok=True)
    assert sweep(study(), tmp_path / "all") == 0
    assert_same_results(tmp_path / "all", whole)


def test_progress_rises_to_the_total(tmp_path):
    seen = []
    ue.sweep(study(), tmp_path, progress=lambda *report: seen.append(report))
    assert seen == sorted(seen) and seen[-1] == (600, 600)


def test_small_and_huge_numbers_survive_in_one_cell(tmp_path):
    values = [[-5, 127], [128, 40_000], [2**62, 3], [2**70, 1]]
    plan = read_study(study([6], 8))
    writer = writing.Writer(tmp_path, Shard(), pytest.fail)
    with writer.claim(plan, lambda entries: None):
        for i, pair in enumerate(values):
            writer.add(*plan.entries, 2 * i + np.arange(2), {"best_fitness": np.array(pair)})
            writer.save()
    assert ue.load(tmp_path).best_fitness.tolist() == [value for pair in values for value in pair]


@pytest.mark.parametrize("problem", [ue.OneMax(16), ue.BinVal(70)])
def test_curves_are_those_of_simulate(whole, tmp_path, problem):
    at = {"best_at": [1, 5, 40, 10**6], "variance_at": [0, 7]}
    curves = study([6, 10], 20, problem={"name": problem.name, "n": problem.n}, **at)
    ue.sweep(curves | {"runs": 7}, tmp_path)
    summary = ue.sweep(curves, tmp_path)
    direct = ue.simulate(ue.CGA(10), problem, 20, summary.seed[1], record=ue.Record(**at))
    assert len(ue.load(tmp_path)) == 40 and "variance" not in ue.load(tmp_path)
    for curve, checkpoints in (("best_so_far", "best_at"), ("variance", "variance_at")):
        frame = ue.load(tmp_path, curve=curve).query("m == 10")
        assert frame[checkpoints].tolist() == at[checkpoints] * 20
        assert frame[curve].tolist() == getattr(direct, curve).ravel().tolist()
        assert frame.evaluations.tolist() == direct.evaluations.repeat(len(at[checkpoints])).tolist()
    with pytest.raises(ue.InputError, match="add a line such as variance_at"):
        ue.load(whole, curve="variance")


def test_many_cells_share_few_files(tmp_path):
    ue.sweep(study(range(2, 252, 2), 3), tmp_path)
    assert len(ue.load(tmp_path, summary=True)) == 125 and len(pieces(tmp_path)) < 25


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]]
)
def test_a_damaged_piece_is_reported_and_recomputed(whole, copy, damage):
    path = min((copy / "pieces").iterdir())
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        assert sweep(study(), copy) > 0
    assert_same_results(copy, whole)


def test_a_damaged_manifest_costs_no_run(whole, copy):
    (copy / "manifest.json").write_text('{"format_ver')
    with pytest.raises(ue.InputError, match="delete it and sweep again"):
        ue.sweep(study(), copy)
    (copy / "manifest.json").unlink()
    assert sweep(study(), copy) == 0
    assert_same_results(copy, whole)


def test_other_seeds_and_stream_versions_are_refused(whole, copy, monkeypatch):
    with pytest.raises(ue.InputError, match="seed 0, and this study has seed 1"):
        ue.sweep(study(seed=1), copy)
    monkeypatch.setattr(manifests, "STREAM_VERSION", manifests.STREAM_VERSION + 1)
    with pytest.raises(ue.InputError, match="random-stream version"):
        ue.sweep(study(), copy)
    assert_same_results(copy, whole)
    (copy / "manifest.json").unlink()
    with pytest.raises(ue.InputError, match="random-stream version"):
        ue.sweep(study(), copy)


def test_another_budget_is_another_cell(whole, copy):
    with pytest.warns(UserWarning, match="cut off in 6 of 6 cells"):
        assert sweep(study(max_evaluations=[20, 40]), copy) > 1000
    frame = ue.load(copy)
    assert frame.groupby("max_evaluations").evaluations.max().to_dict() == {20: 20, 40: 40}
    assert sweep(study(), copy) == 0
    summary = ue.load(copy, summary=True, everything=True)
    assert len(summary) == 9 and summary.lower_bound.isna().equals(summary.max_evaluations <= 40)
    assert_same_results(copy, whole)


def test_a_changed_graph_or_fitness_is_refused(uedas, tmp_path, monkeypatch):
    graph = tmp_path / "graph.txt"
    graph.write_text("3 2\n1 2 1\n2 3 1\n")
    on_graph = study([6], 5, problem={"name": "maxcut", "graph": str(graph)})
    assert ue.sweep(on_graph, tmp_path / "graph").best_fitness.tolist() == [2]
    graph.write_text("3 2\n1 2 1\n2 3 5\n")
    with pytest.raises(ue.InputError, match="has changed"):
        ue.sweep(on_graph, tmp_path / "graph")

    (tmp_path / "swept_fitness.py").write_text(
        "import numpy\nweights, shift = numpy.arange(4), 0\ndef f(x): return x @ weights + shift"
    )
    monkeypatch.syspath_prepend(tmp_path)
    custom = study([6], 5, problem={"name": "swept_fitness:f", "n": 4})
    assert [sweep(custom, tmp_path / "custom") for _ in range(2)] == [5, 0]
    for name, value in (("weights", np.arange(1, 5)), ("shift", 1)):
        with monkeypatch.context() as patch, pytest.raises(ue.InputError, match="has changed"):
            patch.setattr(f"swept_fitness.{name}", value)
            ue.sweep(custom, tmp_path / "custom")

    # As another JAX would have left it.
    path = tmp_path / "custom" / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["contents"] = dict.fromkeys(manifest["contents"], "other")
    manifest["cells"][0]["settings"]["content"], manifest["machines"][0]["packages"]["jax"] = "other", "0.9.1"
    path.write_text(json.dumps(manifest))
    with pytest.raises(ue.InputError, match=r"install jax==0\.9\.1"):
        ue.sweep(custom, path.parent)
    assert "install jax==0.9.1" in uedas("export", path.parent, "--format", "ioh")[2]
    assert len(ue.load(path.parent)) == 5 and uedas("export", path.parent)[0] == 0


def test_a_random_key_is_part_of_a_fitness():
    keys = map(jax.random.key, (0, 0, 1))
    problems = [ue.Custom(lambda x, key=key: x.sum() + jax.random.key_data(key)[1], 4) for key in keys]
    first, same, other = (content_digest(problem, {}) for problem in problems)
    assert first == same != other


def test_a_folder_without_runs_takes_any_study(tmp_path):
    with writing.Writer(tmp_path, Shard(), pytest.fail).claim(read_study(study()), lambda entries: None):
        pass
    assert sweep(study([6], 5, seed=1), tmp_path) == 5


def test_merged_combinations_get_the_most_runs():
    (entry,) = read_study(study([6], "10 * c", variables={"c": [1, 3, 2]})).entries.values()
    assert entry.runs == 30


def test_a_second_writer_on_the_same_work_is_refused(whole, tmp_path):
    tried = []

    def meanwhile(done, total):
        if not tried:
            for other, shard in ((study(), "0/2"), (study(), None), (study(), "2/3"), (study([8]), "1/2")):
                with pytest.raises(ue.InputError, match=r"another sweep \(shard 0/2\)"):
                    ue.sweep(other, tmp_path, shard=shard)
            tried.append(sweep(study(), tmp_path, shard="1/2"))

    ue.sweep(study(), tmp_path, shard="0/2", progress=meanwhile)
    assert tried[0] > 0
    assert_same_results(tmp_path, whole)


@pytest.mark.parametrize("number", [errno.ENOSYS, 524])
def test_a_file_system_without_flock_is_named_and_no_lock_is_left(whole, tmp_path, monkeypatch, number):
    def flock(descriptor, operation):
        raise OSError(number, os.strerror(number))

    (tmp_path / "locks").mkdir()
    (tmp_path / "locks" / "0-of-1.lock").write_text("as a killed job would leave a soft lock")
    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.warns(UserWarning, match="has no flock"):
        assert sweep(study(), tmp_path) == 600
    assert_same_results(tmp_path, whole)


def test_any_missing_or_mistyped_key_of_a_manifest_is_reported(copy):
    path = copy / "manifest.json"
    manifest = json.loads(path.read_text())
    cell = manifest["cells"][0]
    optional = {"earlier_cells", "accepted_edits", "family", "bounds"}
    for table in (manifest, cell, cell["settings"]):
        for key, value in list(table.items()):
            for damage in ({key: 0.5 if key != "format_version" else "2"}, {})[: 2 - (key in optional)]:
                table.pop(key)
                table.update(damage)
                path.write_text(json.dumps(manifest))
                with pytest.raises(ue.InputError, match="json is damaged"):
                    ue.load(copy)
                table[key] = value


def test_a_folder_with_other_results_is_refused(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ue.InputError, match="not a sweep's"):
        ue.sweep(study(), tmp_path)
    with pytest.raises(ue.InputError, match="holds no sweep"):
        ue.load(tmp_path)
    assert os.listdir(tmp_path) == ["summary.csv"]
