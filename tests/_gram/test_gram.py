import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gramian._arrays import add_rows, gather, read_only
from gramian._gram import LazyGram, RowCache
from gramian._runtime import SERIAL, Resources
from gramian.kernels import Kernel

X = np.random.default_rng(0).normal(size=(700, 4))
K = X @ X.T


class Counting(Kernel):
    def __init__(self, log):
        self.log = log

    def gram(self, X, Y):
        self.log.append(len(X) * len(Y))
        return X @ Y.T


@given(st.integers(1, 30), st.lists(st.lists(st.integers(0, 39), min_size=1), max_size=8))
def test_cache_is_right_through_any_evictions(capacity, requests):
    samples = Counting([]).encode_samples(X[:40], Resources.of())
    cache = RowCache(samples, samples, capacity, np.float64, SERIAL)
    for request in requests:
        ids, weights = np.array(request), np.arange(1.0, len(request) + 1)
        assert_allclose(cache.product(ids, weights), weights @ K[ids, :40], atol=1e-10)


def test_cache_keeps_the_rows_used_last():
    log = []
    samples = Counting(log).encode_samples(X[:10], Resources.of())
    cache = RowCache(samples, samples, 3, np.float64, SERIAL)
    for ids in ([0, 1, 2], [0], [3], [0, 3]):
        cache.fetch(np.array(ids))
    assert sum(log) == 4 * 10


@pytest.mark.parametrize("cache_bytes", [0, 8 * 700 * 300, 1e9])
@pytest.mark.parametrize("single", [False, True])
def test_blocks_and_products_under_any_budget(cache_bytes, single, rng):
    gram = LazyGram(
        Counting([]).encode_samples(X, Resources.of()), Resources.of().with_cache(cache_bytes)
    )
    if single:
        gram.use_single(1.0)
    assert gram.dtype == (np.float32 if single else np.float64)
    for focus in (None, np.arange(0, 700, 2), np.arange(0, 700, 6), None):
        gram.focus(focus)
        members = np.arange(700) if focus is None else focus
        for _ in range(4):
            ids, weights = rng.choice(members, 100), rng.normal(size=100)
            block = np.empty((100, 100), gram.dtype)
            gram.block(ids, block)
            assert_allclose(block, K[np.ix_(ids, ids)], atol=1e-5)
            assert_allclose(
                gram.product(ids, weights, focus), weights @ K[np.ix_(ids, members)], atol=1e-4
            )
            assert_allclose(gram.product(ids, weights), weights @ K[ids], atol=1e-4)
            exact = gram.exact_product(ids, weights, members)
            assert_allclose(exact, weights @ K[np.ix_(ids, members)], atol=1e-10)


@pytest.mark.parametrize("cache_bytes", [0, 8 * 700 * 300])
def test_the_cache_stays_within_its_budget(cache_bytes):
    gram = LazyGram(Counting([]).encode_samples(X, SERIAL), SERIAL.with_cache(cache_bytes))
    tracemalloc.start()
    gram.product(np.arange(700), np.ones(700))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 0.9 * cache_bytes <= held <= cache_bytes + 1e5


def test_offsets_are_64_bit(tmp_path):
    # The file is sparse, so only the last row takes any room.
    size = 50_000
    values = np.memmap(tmp_path / "large", np.float32, "w+", shape=(size, size))
    assert values.size > 2**31
    values[-1] = np.arange(size)
    last, out, sums = np.array([size - 1]), np.empty((1, 1)), np.zeros(size)
    gather(read_only(np.asarray(values)), last, last, out)
    add_rows(read_only(np.asarray(values)), last, np.array([2.0]), sums, 0, size)
    assert out[0, 0] == size - 1
    assert_allclose(sums, 2 * np.arange(size))
