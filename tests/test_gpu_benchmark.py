import json
import subprocess
import sys
from pathlib import Path

import gpu
import pytest


@pytest.mark.slow
def test_the_quick_form_runs_every_part(tmp_path):
    script = Path(__file__).parents[1] / "benchmarks/gpu.py"
    ended = subprocess.run(
        [sys.executable, script, "--quick", "--out", tmp_path], capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stdout
    results = json.loads((tmp_path / "gpu.json").read_text())
    assert results["identical runs, xla"][0]["identical"] and results["flows"][0]["agrees"]
    assert results["identical runs, kernel"][0]["identical"]
    assert "| 21 | 5 |" in (tmp_path / "gpu.md").read_text()
    assert results["hand-over"][0]["device"].endswith("Stand-in") and results["maxcut"][0]["agrees"]


def test_a_part_fails_if_the_cpu_did_its_work(monkeypatch):
    monkeypatch.setitem(gpu.PARTS, "flows", (lambda quick: gpu.flows(quick=True), 0))
    assert list(gpu.rows_of("flows", quick=False))[-1] == {"failed": "it did not use the GPU"}
