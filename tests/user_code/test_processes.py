"""Long-lived and forked processes."""

import gc
import subprocess
import sys

import pytest

import uedas_jax as ue
from uedas_jax.engine import capacities
from uedas_jax.scheduler import rounds
from uedas_jax.xla import memory_maps

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's memory maps")

FORKING = """
import multiprocessing
import uedas_jax as ue

def outcome(n):
    try:
        return int(ue.OneMax(n).evaluate([1] * n)) if n < 4 else len(ue.simulate(ue.CGA(4), ue.OneMax(n), 2))
    except ue.InputError as error:
        return "spawn" in str(error)

def in_child(*sizes):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map_async(outcome, sizes).get(100)

print(in_child(3), outcome(2), in_child(3, 5), outcome(3))
"""


def test_a_child_forked_after_jax_has_started_gets_an_error_and_an_earlier_one_works():
    printed = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True, check=True)
    assert printed.stdout == "[3] 2 [True, True] 3\n"


def test_compiled_programs_are_dropped_before_the_memory_maps_run_out(tmp_path, monkeypatch):
    def maps_after(n):
        ue.simulate(ue.CGA(4), ue.OneMax(n), 1, record=ue.Record(best=True))
        return memory_maps.maps_in_use()

    monkeypatch.setattr(capacities, "COMPILE_SECONDS", 0)  # so that each n gets its own program
    rounds._cached_executable.cache_clear()  # a full cache would drop a program for each new one
    gc.collect()
    one, two = maps_after(61), maps_after(62)
    assert two - one > 100
    limit = tmp_path / "max_map_count"
    limit.write_text(str(one + two))
    monkeypatch.setattr(memory_maps, "_LIMIT", limit)
    assert maps_after(63) < (one + two) / 2
