import os

import jax
import pytest

import uedas_jax as ue
from uedas_jax.engine import tilings
from uedas_jax.engine.jobs import program_for
from uedas_jax.scheduler import cores


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, 4),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        (
            "2:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_workers_respect_a_containers_quota(monkeypatch, tmp_path, groups, files, expected):
    for name, text in (files | {"own": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(64), raising=False)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    assert cores.core_count() == expected


def test_tiles_follow_the_cache_unless_that_could_change_rounding(monkeypatch):
    cpu = jax.devices("cpu")[0]

    def widest(problem, cache):
        monkeypatch.setattr(tilings, "cache_bytes", lambda: cache)
        return program_for(ue.Cell(ue.PBIL(0.1), problem, 1), ue.Record(), cpu).tiling(cpu).widths[-1]

    assert widest(ue.OneMax(100), 2**20) == 4 * widest(ue.OneMax(100), 2**18)
    floating = ue.Custom(lambda x: x.mean(), 100)
    assert widest(floating, 2**22) == widest(floating, 2**16)
