"""The commands' cache of compiled programs."""

import os
import subprocess
import sys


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
