"""Keeping compiled functions on disk, where a stale or damaged file can only cost a compilation.

numba's own cache looks at a function's own file alone, though helpers and constants from other
files are compiled into it. It also numbers its entries in a shared index, so processes that compile
at once can give one signature another's code. And it reads only from a folder that it may write to,
which a container's image often is not.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import llvmlite
import numba
import numpy as np
from numba.core import caching
from numba.core.serialize import dumps

_DIGEST_BYTES = 32
_ROOT = Path(__file__).parents[1]
# An editor's lock file is no module, and may point nowhere.
_PATHS = sorted(path for path in _ROOT.rglob("*.py") if path.stem.isidentifier())


def _source_digest() -> bytes | None:
    """A digest of all the package's source, or None if it is not in plain files."""
    digest = hashlib.sha256()
    for path in _PATHS:
        digest.update(path.relative_to(_ROOT).as_posix().encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest() if _PATHS else None


def _stamps() -> list[tuple[int, int]] | None:
    with suppress(OSError):
        return [(status.st_mtime_ns, status.st_size) for status in map(os.stat, _PATHS)]
    return None


_STAMPS = _stamps()
_SOURCE = _source_digest()
_TOOLS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)


def _source_is_known() -> bool:
    """Packages load on first use, so after an upgrade in place a process may mix two sources."""
    return _SOURCE is not None and _stamps() == _STAMPS


class MachineCode(caching.NullCache):
    """One function's entries: a file for each signature and processor, replaced atomically.

    A file starts with a digest of the source and of its own content, which is checked before
    anything in it is read. It is written to the folder that numba would choose, and also looked for
    in those that numba passed over as read-only.
    """

    loaded: ClassVar[set[Path]] = set()
    saved: ClassVar[set[Path]] = set()
    lost: ClassVar[set[str]] = set()
    """What this process has read, has written, and has compiled but could not keep."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def cache_path(self) -> str | None:
        try:
            return caching.CompileResultCacheImpl(self._function).locator.get_cache_path()
        except RuntimeError:
            # numba found no writable folder: a read-only install with no home.
            return None

    def _folders(self) -> list[str]:
        kinds = [caching.UserProvidedCacheLocator] if numba.config.CACHE_DIR else []
        folders = []
        for kind in [*kinds, caching.InTreeCacheLocator, caching.UserWideCacheLocator]:
            folder = kind(self._function, self._function.__code__.co_filename).get_cache_path()
            if folder == self.cache_path:
                break
            folders.append(folder)
        return [self.cache_path, *folders] if self.cache_path else folders

    def _path(self, folder: str, key: tuple[Any, ...]) -> Path:
        module = self._function.__module__.rpartition(".")[2]
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(folder, f"{module}.{self._function.__name__}.{variant}.nbc")

    def _seal(self, content: bytes) -> bytes:
        origin = (_SOURCE, _TOOLS, self._function.__qualname__, numba.config.BOUNDSCHECK)
        return hashlib.sha256(repr(origin).encode() + content).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        key = (signature, context.codegen().magic_tuple(), _TOOLS[0])
        for folder in self._folders() if _source_is_known() else []:
            try:
                entry = (path := self._path(folder, key)).read_bytes()
            except OSError:
                continue
            seal, content = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
            # Different types can print alike, and so share a file name.
            if seal == self._seal(content) and (found := pickle.loads(content))[0] == key:
                self.loaded.add(path)
                return _Packing().rebuild(context, found[1])
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._save(signature, compiled):
            self.lost.add(f"{self._function.__module__}.{self._function.__name__}")

    def _save(self, signature: Any, compiled: Any) -> bool:
        # Such globals are addresses in this process.
        if not self.cache_path or not _source_is_known() or compiled.library.has_dynamic_globals:
            return False
        key = (signature, compiled.codegen.magic_tuple(), _TOOLS[0])
        content, path = dumps((key, _Packing().reduce(compiled))), self._path(self.cache_path, key)
        partial = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
        # A full disk, or a folder that is gone, costs the next process a compilation.
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(self._seal(content) + content)
                os.replace(partial, path)
                self.saved.add(path)
                return True
            finally:
                partial.unlink(missing_ok=True)
        return False


class _Packing(caching.CompileResultCacheImpl):
    """numba's way to turn a compiled function into plain values and back, without its folder."""

    def __init__(self) -> None:
        pass
