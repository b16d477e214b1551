import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import gramian
from gramian._runtime import Resources, run_tasks, stop_if_cancelled, thread_count
from tests.catalogue import TEXTS, VECTORS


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


def test_joblib_threads_share_the_cores_whatever_the_environment_says(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", str(joblib.cpu_count()))
    assert joblib.Parallel(2, "threading")(joblib.delayed(thread_count)() for _ in "ab") == [1, 1]


def test_tasks_share_their_callers_threads():
    resources, seen = Resources.of(6), []
    resources.run(lambda _: seen.append(Resources.of(100).n_threads), 2)
    assert seen == [resources.share(2).n_threads] * 2 == [3, 3]
    assert Resources.of(100).n_threads == 100


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (gramian.LinearSVC(), VECTORS),
        (gramian.HashedMultitaskClassifier(8, task_column=None), TEXTS),
        (gramian.SVC(), VECTORS),
    ],
    ids=["linear", "hashed", "kernel"],
)
def test_a_fit_leaves_the_threads_of_other_fits_alone(model, X):
    def limits():
        return thread_count(), [library["num_threads"] for library in threadpool_info()]

    class Watcher:
        def on_fit_task_begin(self, estimator, context):
            with ThreadPoolExecutor(1) as other:
                seen.append(other.submit(limits).result())

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_end(self, estimator, context): ...

    seen = []
    clone(model).set_callbacks(Watcher()).fit(X, np.arange(len(X)) % 2)
    assert len(seen) > 1
    assert all(each == seen[0] for each in seen)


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
