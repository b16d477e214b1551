"""The examples run, and so does the benchmark command."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out.strip()


def test_a_benchmark_runs_without_data():
    command = [sys.executable, "-m", "benchmarks", "svm", "--quick", "--only", "digits"]
    output = subprocess.check_output(command, cwd=ROOT, env={**os.environ, "GRAMIAN_DATA": ""})
    assert b"No data folder" in output
    assert b"| digits | gramian |" in output
