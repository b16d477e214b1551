import gc
import os
import signal
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest
from hypothesis import HealthCheck, settings

from gramian._runtime import memory_limit

# Compiling on first use would trip any deadline.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# A shell's background jobs ignore Ctrl-C, and the tests that send it would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["MPLBACKEND"] = "agg"
# For the workers, which start later: an idle thread that spins takes a core from another worker.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# With so many libraries loaded, frequent collections take a tenth of the time to compile.
gc.set_threshold(50_000, 20, 100)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("GRAMIAN_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the public data sets: set GRAMIAN_DATA to their folder")
    return Path(folder)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def limit_memory(monkeypatch):
    """A function that puts the process under a job's limit of so many bytes."""

    def limit(size):
        monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=size))
        memory_limit.cache_clear()

    yield limit
    memory_limit.cache_clear()
