"""The released version, from this checkout's history, to be run in a process of its own."""

import importlib
import io
import subprocess
import sys
import tarfile
from pathlib import Path
from types import ModuleType

RELEASE = "b31a6e1"


def released_source() -> Path | None:
    """It stays in build/, with the machine code that it compiles."""
    root = Path(__file__).parents[1]
    folder = root / "build" / RELEASE
    if not folder.is_dir():
        try:
            archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=root)
        except (OSError, subprocess.CalledProcessError):
            print(f"The release is left out, since git can't find the commit {RELEASE} here.")
            return None
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder / "src"


def import_from(source: Path | None, name: str) -> ModuleType:
    """A module from this folder, or the installed one for None."""
    if source:
        sys.path.insert(0, str(source))
    module = importlib.import_module(name)
    assert source is None or Path(str(module.__file__)).is_relative_to(source)
    return module
