import os
from types import SimpleNamespace

import numpy as np
import proclimits
import psutil
import pytest

from gramian._runtime import memory_limit
from gramian.kernels import Linear


@pytest.fixture(autouse=True)
def _read_anew():
    memory_limit.cache_clear()
    yield
    memory_limit.cache_clear()


def test_the_limit_is_known_without_sysconf(monkeypatch):
    total = psutil.virtual_memory().total
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert 0 < memory_limit() <= total


def test_a_matrix_beyond_a_jobs_limit_is_refused(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=10**8))
    with pytest.raises(MemoryError, match=r"needs 0\.2 GB, and there are 0\.1 GB"):
        Linear()(np.ones((5000, 1)))
