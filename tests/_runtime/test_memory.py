import os

import numpy as np
import psutil
import pytest

from gramian._runtime import memory_limit
from gramian.kernels import Linear


def test_the_limit_is_known_without_sysconf(monkeypatch):
    memory_limit.cache_clear()
    total = psutil.virtual_memory().total
    monkeypatch.delattr(os, "sysconf", raising=False)
    assert 0 < memory_limit() <= total


def test_a_matrix_beyond_a_jobs_limit_is_refused(limit_memory):
    limit_memory(1e8)
    with pytest.raises(MemoryError, match=r"needs 0\.2 GB, and there are 0\.1 GB"):
        Linear()(np.ones((5000, 1)))
