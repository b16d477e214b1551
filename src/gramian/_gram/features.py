"""Explicit features for a kernel of low rank: from its formula, or else from its values."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from gramian._arrays import SparseRows, ranges, times_transposed
from gramian._gram import evaluate
from gramian._gram.combined import Multiplied, UnitLength, WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.loops import forms
from gramian._gram.vectors import Vectors, WideVectors
from gramian._runtime import Array, Resources, stop_if_cancelled

# Features may take as much memory as the cache, or this many times the values that they come from.
_DATA_MULTIPLE = 8
# What is left of k(x, x) is rounding below this share of it.
_ROUNDING = 2e-14
_N_ROWS = 64


class _Recipe(NamedTuple):
    width: int
    n_values: int
    """How many numbers the samples hold."""
    make: Callable[[], Array]


def count_features(samples: Encoding, most: int, resources: Resources) -> int | None:
    """How many features the kernel's formula gives, if at most so many, and if they fit.

    It reads no samples, so it doesn't find that sparse rows use few of their many columns.
    """
    recipe = _fitting_recipe(samples, most, resources, scan=False)
    return None if recipe is None else recipe.width


def explicit_features(samples: Encoding, most: int, resources: Resources) -> Array | None:
    """Rows F with F Fᵀ = K to rounding, if at most so many columns do.

    Where the formula gives none, they reproduce the diagonal. That implies the rest only if the
    kernel is positive semidefinite.
    """
    if (recipe := _fitting_recipe(samples, most, resources, scan=True)) is not None:
        return np.require(recipe.make(), np.float64, ["C", "W", "A"])
    most = min(most, int(max(resources.cache_bytes / (8 * len(samples)), _N_ROWS)))
    # A few more rows than `most` show nearly every kernel to be of higher rank, at little cost.
    some = samples.take(slice(None, None, max(len(samples) // (most + _N_ROWS // 4), 1)))
    if len(some) < len(samples) and _pivoted_cholesky(some, most) is None:
        return None
    return _pivoted_cholesky(samples, most)


def _fitting_recipe(
    samples: Encoding, most: int, resources: Resources, scan: bool
) -> _Recipe | None:
    recipe = _recipe(samples, most, scan)
    if recipe is None or recipe.width > most:
        return None
    room = max(resources.cache_bytes / 8, _DATA_MULTIPLE * recipe.n_values)
    return recipe if len(samples) * recipe.width <= room else None


def _recipe(samples: Encoding, most: int, scan: bool) -> _Recipe | None:
    if isinstance(samples, Vectors):
        return _polynomial(samples, most, scan)
    if isinstance(samples, UnitLength) and (inner := _recipe(samples.inner, most, scan)):
        return inner._replace(make=lambda: inner.make() * samples.scales[:, None])
    if not isinstance(samples, WeightedSum | Multiplied):
        return None
    parts = [recipe for part in samples.parts if (recipe := _recipe(part, most, scan))]
    if len(parts) < len(samples.parts):
        return None
    widths, n_values = [part.width for part in parts], sum(part.n_values for part in parts)
    if isinstance(samples, Multiplied):
        return _Recipe(
            math.prod(widths), n_values, lambda: reduce(_outer, (part.make() for part in parts))
        )
    if min(samples.factors) < 0:
        return None
    terms = list(zip(np.sqrt(samples.factors), parts, strict=True))
    return _Recipe(
        sum(widths), n_values, lambda: np.hstack([root * part.make() for root, part in terms])
    )


def _outer(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)


def _series(form: forms.Form) -> dict[int, float] | None:
    """The kernel's positive coefficient for each power of x·y, if it is such a polynomial."""
    if type(form.term) is not forms.Dot or form.finish:
        return None
    if form.link == forms.IDENTITY:
        return {1: 1.0}
    if form.link == forms.SERIES:
        terms = dict(enumerate(form.parameters))
    elif form.link == forms.POWER and (degree := int(form.parameters[2])) <= _N_ROWS:
        a, b = form.parameters[:2]
        with np.errstate(over="ignore", invalid="ignore"):
            terms = {k: math.comb(degree, k) * a**k * b ** (degree - k) for k in range(degree + 1)}
    else:
        return None
    if not all(0 <= factor < math.inf for factor in terms.values()):
        return None
    return {power: float(factor) for power, factor in terms.items() if factor} or None


def _polynomial(samples: Vectors, most: int, scan: bool) -> _Recipe | None:
    if (series := _series(samples.form)) is None:
        return None
    # Asking long rows for their data would copy them.
    data, n_columns = None if isinstance(samples, WideVectors) else samples.data, samples.n_features
    n_values = data.n_stored() if isinstance(data, SparseRows) else len(samples) * (n_columns or 0)
    columns: Callable[[], Array] = samples.dense
    if isinstance(data, SparseRows) and (n_columns is None or n_columns > most):
        if not scan:
            return None
        # Few keys may be in use. A few rows rule that out for text.
        for rows in (data.take(slice(_N_ROWS)), data):
            keys = np.unique(rows.keys[_entries(rows)])
            if len(keys) > most:
                return None
        n_columns, columns = len(keys), partial(_used_columns, data, keys)
    if not n_columns:
        return None
    width = sum(math.comb(n_columns + power - 1, power) for power in series)
    return _Recipe(width, n_values, lambda: _monomials(columns(), series))


def _entries(rows: SparseRows) -> Array:
    return ranges(rows.starts, rows.stops - rows.starts)[0]


def _used_columns(rows: SparseRows, keys: Array) -> Array:
    entries, out = _entries(rows), np.zeros((len(rows.starts), len(keys)))
    owners = np.repeat(np.arange(len(out)), rows.stops - rows.starts)
    out[owners, np.searchsorted(keys, rows.keys[entries])] = rows.values[entries]
    return out


def _monomials(X: Array, series: dict[int, float]) -> Array:
    """Each product of columns, times the root of its multinomial and its power's coefficient."""
    if series == {1: 1.0}:
        return X
    # For each monomial of one degree: its values, its last column, and how often that occurs in it.
    block, last, repeats = np.ones((len(X), 1)), np.zeros(1, np.intp), np.zeros(1)
    blocks = []
    for power in range(max(series) + 1):
        if power:
            parents, columns = np.nonzero(last[:, None] <= np.arange(X.shape[1]))
            repeats = np.where(last[parents] == columns, repeats[parents], 0) + 1
            block, last = block.take(parents, 1), columns
            block *= X.take(columns, 1)
            block *= np.sqrt(power / repeats)
        if power in series:
            blocks.append(math.sqrt(series[power]) * block)
    return np.hstack(blocks)


def _pivoted_cholesky(samples: Encoding, most: int) -> Array | None:
    diagonal = evaluate.diagonal(samples)
    rest, factor, fill = diagonal.copy(), np.zeros((len(samples), min(most, 16))), samples.index()
    column = np.empty((1, len(samples)))
    for rank in range(most + 1):
        stop_if_cancelled()
        noise = _ROUNDING * math.sqrt(rank) * diagonal
        if (rest < -1e3 * noise).any():
            return None
        pivot = int(np.where(rest > noise, rest, 0).argmax())
        if rest[pivot] <= noise[pivot]:
            return np.ascontiguousarray(factor[:, :rank]) if rank else None
        if rank == most:
            break
        if rank == factor.shape[1]:
            factor = np.pad(factor, ((0, 0), (0, min(rank, most - rank))))
        evaluate.fill_checked(fill, samples.take(slice(pivot, pivot + 1)), column)
        new = column[0] - times_transposed(factor, factor[pivot : pivot + 1])[:, 0]
        factor[:, rank] = new = new / math.sqrt(rest[pivot])
        rest -= new * new
        rest[pivot] = 0
    return None
