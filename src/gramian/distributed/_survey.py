"""What a support vector machine needs to know of all the data before its first round."""

import hashlib
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from gramian._base import is_frame, warn
from gramian._data import Samples, each, take
from gramian._estimator import Inputs, KernelLike, validated
from gramian._runtime import Array
from gramian.distributed._cluster import Cluster, Shard
from gramian.distributed._moments import StandIn, resolve_on, stand_in, suits_moments
from gramian.distributed._rounds import Rows, joined
from gramian.kernels import SURVEYED, Kernel
from gramian.svm import CheckY, identities

# So many quantiles place a shard's targets well enough to set a tolerance by.
_N_QUANTILES = 128
# The most samples that are fetched for a kernel that needs more of them than their moments.
_MOST_RESOLVED_ON = 50_000


class Reader(NamedTuple):
    kernel: KernelLike
    check_y: CheckY
    classify: bool


class Survey(NamedTuple):
    """`values` are a shard's classes, or stand for its targets. `totals` are their weights."""

    n_samples: int
    values: Array
    totals: Array
    counts: Array
    """For each value, the samples of nonzero weight."""
    stand_in: StandIn | None = None
    width: tuple[int, ...] = ()


def survey(shard: Shard, reader: Reader) -> Survey | None:
    if not (size := len(weights := shard.weights)):
        return None
    samples = validated(reader.kernel, shard.X)
    values, codes = np.unique(reader.check_y(shard.y, size), return_inverse=True)
    totals, counts = np.bincount(codes, weights), np.bincount(codes, weights > 0).astype(np.int64)
    if not reader.classify and weights.any():
        values, totals, counts = _quantiles(
            *(part[counts > 0] for part in (values, totals, counts))
        )
    by_moments = weights.any() and suits_moments(reader.kernel, samples)
    moments = stand_in(samples, weights) if by_moments else None
    return Survey(size, values, totals, counts, moments, getattr(samples, "shape", ())[1:])


def _quantiles(values: Array, totals: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Merge runs of ascending values. No run has a large share of them, or of the weight."""
    shares = np.arange(_N_QUANTILES) / _N_QUANTILES
    heavy = np.searchsorted(totals.cumsum(), shares * totals.sum())
    edges = np.unique([*(shares * len(values)).astype(int), *heavy, *(heavy + 1), len(values)])
    middles = values[(edges[:-1] + edges[1:]) // 2]
    return middles, np.add.reduceat(totals, edges[:-1]), np.add.reduceat(counts, edges[:-1])


def _draw(shard: Shard, _: object, start: int, among_kept: Array) -> tuple[Rows, Array]:
    ids = np.flatnonzero(shard.weights)[among_kept]
    return Rows(start + ids, take(shard.X, ids)), shard.weights[ids]


def draw(cluster: Cluster, starts: Array, sizes: Array, wanted: Array) -> tuple[Rows, Array]:
    """Samples and their weights, by their ascending numbers among those of nonzero weight."""
    lows = sizes.cumsum() - sizes
    own = np.split(wanted, np.searchsorted(wanted, lows[1:]))
    arguments = [(start, ids - low) for start, ids, low in zip(starts, own, lows, strict=True)]
    rows, weights = zip(*cluster.call_each(_draw, arguments), strict=True)
    return joined(rows), np.concatenate(weights)


def resolved(inputs: Inputs, cluster: Cluster, starts: Array, surveys: list[Survey]) -> KernelLike:
    """The kernel of a fit on all the data. `inputs` are a few of the samples."""
    if not isinstance(kernel := inputs.kernel, Kernel):
        return kernel
    stand_ins = [own.stand_in for own in surveys if own.stand_in]
    if len(stand_ins) == len(surveys):
        return resolve_on(kernel, stand_ins)
    rough = kernel.resolve_on(inputs.samples, None)
    if repr(rough.get_params()) == repr(kernel.get_params()):
        return rough
    sizes = np.array([own.counts.sum() for own in surveys])
    wanted = np.arange(n_samples := sizes.sum())
    unknown = {
        name: p for name, p in rough.get_params().items() if name.split("__")[-1] == "ignore"
    }
    if repr(rough.get_params()) == repr(clone(kernel).set_params(**unknown).get_params()):
        # A few sequences tell whether they are nucleotides, as they do in memory.
        wanted = wanted[:: n_samples // SURVEYED + 1]
    elif n_samples > _MOST_RESOLVED_ON:
        wanted = np.sort(np.random.default_rng(0).choice(n_samples, _MOST_RESOLVED_ON, False))
        warn(
            f"The kernel {kernel!r} has parameters that depend on the data, and they are resolved "
            f"on {len(wanted):,} of the {n_samples:,} samples. To choose them yourself, pass "
            "kernel.resolve(samples).",
            UserWarning,
        )
    rows, weights = draw(cluster, starts, sizes, wanted)
    return kernel.resolve_on(validated(kernel, rows.X), weights)


def names(kernel: KernelLike, X: Samples, start: int) -> Array:
    """`identities` that hold across shards: floats as they are, or else digests."""
    own = identities(samples := validated(kernel, X))
    if own.dtype.kind == "f":
        return own
    items = map(tuple, each(samples)) if is_frame(samples) else samples
    texts = (
        repr(item if isinstance(item, str | bytes | tuple) else start + name)
        for item, name in zip(items, own.tolist(), strict=True)
    )
    return np.array([hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts])
