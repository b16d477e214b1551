"""Machine code on disk is used only if it is whole, and made from this source and processor."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gramian

PACKAGE = Path(gramian.__file__).parent
HELPER = "from gramian._runtime.compiling import helper\n@helper\ndef factor():\n    return {}\n"
LOOP = """
from gramian._runtime.compiling import jit
from gramian.factor import factor
@jit
def scaled(x):
    return x * factor()
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the compiling machinery, with one function whose helper is in another file."""
    root = tmp_path / "gramian"
    (root / "_runtime").mkdir(parents=True)
    for name in ("compiling.py", "machine_code.py"):
        shutil.copy(PACKAGE / "_runtime" / name, root / "_runtime")
    (root / "__init__.py").touch()
    (root / "factor.py").write_text(HELPER.format(2))
    (root / "loop.py").write_text(LOOP)
    return root


def start(install, argument="3", before="", first="", **variables):
    script = f"{first}from gramian.loop import scaled\n{before}\n"
    script += f"print(scaled({argument}), 'loaded' if scaled.stats.cache_hits else 'compiled')"
    environment = {**os.environ, "PYTHONPATH": str(install.parent), **variables}
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-B", "-c", script]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    return process.communicate()[0].strip()


def run(*arguments, **options):
    return finish(start(*arguments, **options))


def test_an_edit_to_a_helper_compiles_again(install):
    assert [run(install), run(install)] == ["6 compiled", "6 loaded"]
    (install / "factor.py").write_text(HELPER.format(5))
    assert run(install) == "15 compiled"
    assert len(list(install.glob("__pycache__/*"))) == 1


def test_a_process_that_outlives_an_upgrade_leaves_no_old_code(install):
    upgrade = f"open({str(install / 'factor.py')!r}, 'w').write({HELPER.format(5)!r})"
    assert [run(install, before=upgrade), run(install)] == ["6 compiled", "15 compiled"]


def test_a_module_that_loads_after_an_upgrade_is_neither_given_old_code_nor_kept_as_old(install):
    assert run(install) == "6 compiled"
    script = "import gramian._runtime.compiling\n"
    script += f"open({str(install / 'factor.py')!r}, 'w').write({HELPER.format(50)!r})\n"
    assert run(install, first=script) == "150 compiled"
    (install / "factor.py").write_text(HELPER.format(2))
    assert run(install) == "6 loaded"


def test_a_damaged_entry_is_a_miss(install):
    run(install)
    (entry,) = install.glob("__pycache__/*")
    whole = entry.read_bytes()
    for damaged in (b"", whole[:-100], whole[:2000] + b"\xff" * 8 + whole[2008:]):
        entry.write_bytes(damaged)
        assert run(install) == "6 compiled"
    assert run(install) == "6 loaded"


def test_two_kinds_of_processor_share_a_folder(install):
    found = [run(install), run(install, NUMBA_CPU_NAME="generic"), run(install)]
    assert found == ["6 compiled", "6 compiled", "6 loaded"]


def test_processes_compile_different_signatures_at_once(install):
    expected = {"3": "6", "1.5": "3.0", "2j": "4j"}
    for outcome in ("compiled", "loaded"):
        processes = [start(install, argument) for argument in expected]
        assert list(map(finish, processes)) == [f"{x} {outcome}" for x in expected.values()]


def test_a_full_disk_leaves_nothing_behind(install):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert run(install, before=full) == "6 compiled"
    assert not list(install.glob("__pycache__/*"))


def test_runs_where_no_cache_can_be_written(install):
    # Root can write anywhere, so numba is left with a locator that finds no folder.
    assert run(install, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator") == "6 compiled"
    assert not list(install.glob("__pycache__/*"))


def test_a_cache_that_has_become_read_only_is_still_read(install):
    assert run(install) == "6 compiled"
    # First with nowhere to write, and then with only a home folder.
    for locator in ("UserProvidedCacheLocator", "UserWideCacheLocator"):
        variables = {
            "NUMBA_CACHE_LOCATOR_CLASSES": locator,
            "XDG_CACHE_HOME": str(install / "home"),
        }
        assert run(install, **variables) == "6 loaded"
