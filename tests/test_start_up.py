"""Packages load on first use, and `python -m gramian compile` leaves nothing to compile."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gramian
from gramian.__main__ import main

ROOT = Path(__file__).parent.parent
PACKAGES = sorted(set(dir(gramian)) - set(gramian.__all__))


def python(*arguments, **variables):
    environment = {**os.environ, **variables}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)


def test_a_package_loads_when_it_is_first_used():
    script = """
import sys, gramian
assert not {"numpy", "numba", "sklearn", "gramian.svm"} & set(sys.modules)
from gramian import SVC
assert SVC is gramian.svm.SVC
assert not {"gramian.structured", "gramian.plot", "gramian.auto"} & set(sys.modules)
assert gramian.plot.__name__ == "gramian.plot"
"""
    assert python("-c", script).stderr == ""


def test_the_stub_lists_every_package():
    folders = Path(gramian.__file__).parent.glob("[a-z]*/__init__.py")
    assert sorted(path.parent.name for path in folders) == PACKAGES
    with pytest.raises(AttributeError, match="SCV"):
        gramian.SCV  # noqa: B018


def test_compiling_leaves_no_loop_for_any_estimator_or_kernel():
    # What is loaded counts as what is compiled does, so the state of the cache can't hide a gap.
    script = """
import warnings
from gramian._runtime import MachineCode
from gramian._warmup import PARTS
from tests.saved import models, variants

warnings.simplefilter("ignore")
for part in PARTS.values():
    part()
before = MachineCode.loaded | MachineCode.saved
models.entries(), variants.entries()
print(sorted(path.name for path in (MachineCode.loaded | MachineCode.saved) - before))
print(MachineCode.lost)
"""
    result = python("-c", script)
    assert result.stdout.splitlines() == ["[]", "set()"], result.stderr


def test_the_command_fills_a_folder_and_says_so(tmp_path):
    first, second = (
        python("-m", "gramian", "compile", "files", NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)
    )
    count = len(list(tmp_path.rglob("*.nbc")))
    assert count
    assert (first.returncode, second.returncode) == (0, 0)
    assert f"Compiled {count} loops" in first.stdout
    assert str(tmp_path) in first.stdout
    assert "Compiled 0 loops" in second.stdout


def test_the_command_fails_where_nothing_can_be_kept(monkeypatch, capsys):
    monkeypatch.setattr("numba.config.CACHE_LOCATOR_CLASSES", "IPythonCacheLocator")
    monkeypatch.setattr(sys, "argv", ["gramian", "compile"])
    assert main() == 1
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [([], "required"), (["compile", "smv"], "'smv'"), (["compile", "--jobs", "0"], "at least 1")],
)
def test_wrong_arguments_are_named(arguments, cause, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gramian", *arguments])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert cause in capsys.readouterr().err
