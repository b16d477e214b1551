"""Keeping compiled functions on disk, where a stale or damaged file can only cost a compilation.

numba's own cache looks at a function's own file alone, though helpers and constants from other
files are compiled into it. It also numbers its entries in a shared index, so processes that compile
at once can give one signature another's code.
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
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.serialize import dumps

_DIGEST_BYTES = 32


def _source_digest() -> bytes | None:
    """A digest of all the package's source, or None if it is not in plain files."""
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    # An editor's lock file is no module, and may point nowhere.
    paths = sorted(path for path in root.rglob("*.py") if path.stem.isidentifier())
    for path in paths:
        digest.update(path.relative_to(root).as_posix().encode())
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest() if paths else None


# Read on import: after an upgrade in place, a running process still compiles the old source.
_SOURCE = _source_digest()
_TOOLS = (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__)


class MachineCode(NullCache):
    """One function's entries: a file for each signature and processor, replaced atomically.

    A file starts with a digest of the source and of its own content, which is checked before
    anything in it is read. The folder is the one that numba would choose.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @cached_property
    def _store(self) -> CompileResultCacheImpl | None:
        try:
            return CompileResultCacheImpl(self._function) if _SOURCE else None
        except RuntimeError:
            # numba found no writable folder: a read-only install with no home.
            return None

    @property
    def cache_path(self) -> str | None:
        return self._store and self._store.locator.get_cache_path()

    def _path(self, key: tuple[Any, ...]) -> Path:
        module = self._function.__module__.rpartition(".")[2]
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        return Path(str(self.cache_path), f"{module}.{self._function.__name__}.{variant}.nbc")

    def _seal(self, content: bytes) -> bytes:
        origin = (_SOURCE, _TOOLS, self._function.__qualname__, numba.config.BOUNDSCHECK)
        return hashlib.sha256(repr(origin).encode() + content).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        if self._store is None:
            return None
        key = (signature, context.codegen().magic_tuple(), _TOOLS[0])
        try:
            entry = self._path(key).read_bytes()
        except OSError:
            return None
        seal, content = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if seal != self._seal(content):
            return None
        # Different types can print alike, and so share a file name.
        saved_key, code = pickle.loads(content)
        return self._store.rebuild(context, code) if saved_key == key else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._store is None or not self._store.check_cachable(compiled):
            return
        key = (signature, compiled.codegen.magic_tuple(), _TOOLS[0])
        content, path = dumps((key, self._store.reduce(compiled))), self._path(key)
        partial = path.with_suffix(f".{uuid.uuid4().hex[:16]}")
        # A full disk, or a folder that is gone, costs the next process a compilation.
        with suppress(OSError):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                partial.write_bytes(self._seal(content) + content)
                os.replace(partial, path)
            finally:
                partial.unlink(missing_ok=True)
