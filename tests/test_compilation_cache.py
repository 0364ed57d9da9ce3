"""The commands' cache of compiled programs."""

import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME names the cache folder on Linux")
def test_a_command_keeps_its_programs_in_the_users_cache_folder(tmp_path):
    environment = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    command = [sys.executable, "-m", "uedas_jax", *"run cga --n 8 --m 4 --runs 1".split()]
    subprocess.run(command, env=environment | {"XDG_CACHE_HOME": str(tmp_path)}, check=True)
    assert list((tmp_path / "uedas_jax").iterdir())


def test_entries_that_were_cut_short_are_replaced_without_a_word(tmp_path):
    def run():
        command = [sys.executable, "-m", "uedas_jax", *"run cga --n 8 --m 4 --runs 1 --json".split()]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stderr

    run()
    cut = {entry: entry.stat().st_size // 2 for entry in tmp_path.iterdir()}
    assert cut
    for entry, size in cut.items():
        os.truncate(entry, size)
    assert "cache" not in run()
    assert all(entry.stat().st_size > size for entry, size in cut.items())
