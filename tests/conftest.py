import math
import signal
import sys

import hypothesis
import pytest

from uedas_jax.cli import console, main

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=30, database=None
)
hypothesis.settings.load_profile("seeded")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs would ignore it


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory):
    """Commands under test, in this process or a child, leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compilation_cache")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(autouse=True)
def no_shared_programs_yet():
    """Which program a cell gets depends on the calls before it, and so would on the order of the tests."""
    if capacities := sys.modules.get("uedas_jax.engine.capacities"):
        capacities.families.clear()


@pytest.fixture
def uedas(capsys, monkeypatch):
    """Runs a command in this process and returns its exit status, standard output and standard error."""
    monkeypatch.setattr(console, "FIRST_LINE_SECONDS", math.inf)  # or a slow machine would add notes

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
