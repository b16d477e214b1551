import threading
import time

import joblib
import pytest
from threadpoolctl import threadpool_limits

from gramian._runtime import run_tasks, stop_if_cancelled, thread_count


def test_n_jobs_overrides_every_limit(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    assert thread_count(3) == 3
    assert thread_count(-1) == joblib.cpu_count()
    assert thread_count(-1000) == 1


def test_threadpoolctl_is_honoured():
    before = thread_count()
    with threadpool_limits(1):
        assert thread_count() == 1
    assert thread_count() == before


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_workers_share_the_cores(backend, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = joblib.Parallel(2, backend)(joblib.delayed(thread_count)() for _ in range(2))
    assert sum(counts) <= max(joblib.cpu_count(), 2)


def test_each_task_runs_once_and_nested_ones_stay_on_their_thread():
    seen = []

    def task(outer):
        thread = threading.get_ident()
        run_tasks(lambda inner: seen.append((outer, inner, thread == threading.get_ident())), 3, 4)

    run_tasks(task, 20, 4)
    assert sorted(seen) == [(outer, inner, True) for outer in range(20) for inner in range(3)]


def test_a_failure_ends_the_other_tasks():
    started, ended = threading.Event(), []

    def task(number):
        if number == 0:
            started.wait(30)
            raise KeyError("first")
        started.set()
        for _ in range(3000):
            time.sleep(0.01)
            stop_if_cancelled()
        ended.append(number)

    with pytest.raises(KeyError, match="first"):
        run_tasks(task, 5, 2)
    assert not ended
