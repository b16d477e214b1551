"""Forcing one of the methods for sums by Hamming distance."""

import math
from contextlib import contextmanager

import pytest

from gramian.kernels._kmers import _buckets, _hamming, _masks


@contextmanager
def using(method, batch=40):
    """With "table", values are scanned and weighted sums come from a table."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_masks, "BATCH", batch)
        if method in ("masks", "buckets"):
            patch.setattr(_hamming, "VECTOR_COST", 1e9 if method == "masks" else 1e7)
        if method != "buckets":
            patch.setattr(_buckets, "_PROBE_COST", math.inf)
            patch.setattr(_buckets, "_WEIGHT_COST", math.inf)
        if method != "masks":
            patch.setattr(_masks, "_COUNT_COST", 1e12)
            patch.setattr(_masks, "_LOOKUP_COST", 1e12)
        if method == "table":
            patch.setattr(_hamming, "LOOKUP_COST", 0.0)
        time = 0.0 if method == "table" else math.inf
        patch.setattr(_hamming.Layout, "time", time)
        yield
