"""Choosing the quickest way to a kernel sum that meets a tolerance."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gramian._gram.combined import WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import Expansion, check_finite, diagonal, fill_block
from gramian._gram.multipole.plan import Demand, Plan
from gramian._gram.multipole.stationary import Stationary
from gramian._gram.projection import Projection
from gramian._gram.symmetric import symmetric_product
from gramian._gram.units import kernel_spread, probes
from gramian._runtime import Array, Resources

_FINEST_SHARE = 2e-12
_CHECKED_ROWS, _MARGIN = 256, 4
_TYPICAL_PRODUCTS = 30
_FEW_COLUMNS = 4

Product = Callable[[Array], Array]


def coordinates(samples: Encoding) -> Array | None:
    """The samples as points in up to three dimensions, if the kernel is made of radial ones."""
    found = Stationary.of(samples, samples)
    return None if found is None else found.sources


def has_fast_sums(samples: Encoding) -> bool:
    """Whether products with the Gram matrix can take about linear time."""
    if isinstance(samples, WeightedSum):
        return not samples.collapses and all(
            part.collapses or has_fast_sums(part) for part in samples.parts
        )
    return coordinates(samples) is not None


def _planned(
    rows: Encoding, columns: Encoding, demand: Demand, resources: Resources
) -> Product | None:
    """The product by trees, unless the plain one is quicker for every term of the kernel."""
    if not (isinstance(rows, WeightedSum) and isinstance(columns, WeightedSum)):
        return Plan.of(rows, columns, demand, resources)
    # Each term has its own columns and length scale, and so its own tree.
    terms = [term for term in zip(rows.factors, rows.parts, columns.parts, strict=True) if term[0]]
    shares = [demand._replace(tol=demand.tol / len(terms) / abs(term[0])) for term in terms]
    plans = [
        _planned(*term[1:], share, resources) for term, share in zip(terms, shares, strict=True)
    ]
    if not any(plans):
        return None

    def product(weights: Array) -> Array:
        out = np.zeros((len(rows), weights.shape[1]))
        for (factor, left, right), share, plan in zip(terms, shares, plans, strict=True):
            tol = 0.0 if demand.symmetric else share.tol
            out += factor * (
                plan(weights) if plan else Expansion(right, weights, tol)(left, resources)
            )
        return out

    return product


def _by_trees(
    rows: Encoding, columns: Encoding, weights: Array, tol: float, resources: Resources
) -> Array | None:
    if not (tol and weights.size):
        return None
    if (plan := _planned(rows, columns, Demand(tol, weights.shape[1]), resources)) is None:
        return None
    return check_finite(plan(weights), rows.kernel)


def product_within(
    rows: Encoding, columns: Encoding, weights: Array, tol: float, resources: Resources
) -> Array:
    """k(rows, columns) @ weights, each entry within `tol` times the sum of its |weights|."""
    found = _by_trees(rows, columns, weights, tol, resources)
    return Expansion(columns, weights, tol)(rows, resources) if found is None else found


def finest_error(samples: Encoding) -> float:
    """The smallest error in kernel values that interpolation can be sure of."""
    return _FINEST_SHARE * float(np.abs(diagonal(samples.take(probes(len(samples))))).max())


def fast_product(
    rows: Encoding, columns: Encoding, weights: Array, allowed: Array, resources: Resources
) -> Array | None:
    """k(rows, columns) @ weights with these errors in its columns, or None if no tree pays.

    Large weights that cancel can ask for more than a bound can promise. Their errors mostly cancel
    too, so the finest sums are then kept if exact ones for some of the rows confirm them.
    """
    sizes = np.abs(weights).sum(axis=0)
    tol = float((allowed[sizes > 0] / sizes[sizes > 0]).min(initial=np.finfo(float).max))
    finest = finest_error(columns)
    found = _by_trees(rows, columns, weights, max(tol, finest), resources)
    if found is None or tol >= finest:
        return found
    ids = np.random.RandomState(0).randint(len(rows), size=_CHECKED_ROWS)
    errors = np.abs(Expansion(columns, weights)(rows.take(ids), resources) - found[ids])
    return found if (errors <= allowed / _MARGIN).all() else None


class FastGram:
    """The `GramOperator` of `samples`, with its products planned once for about `n_products`.

    They are those of one symmetric matrix, whose entries are within `error` of K's. That is `tol`,
    or 0 where exact products are quicker. Weights may have several columns.
    """

    dtype: type = np.float64
    savings = None

    def __init__(
        self,
        samples: Encoding,
        tol: float,
        resources: Resources,
        n_products: int = _TYPICAL_PRODUCTS,
    ) -> None:
        self.samples, self.resources = samples, resources
        demand = Demand(tol, 1, n_products, symmetric=True)
        self._plan = _planned(samples, samples, demand, resources) if tol else None
        self.error = tol if self._plan else 0.0

    def __len__(self) -> int:
        return len(self.samples)

    def diag(self) -> Array:
        return diagonal(self.samples)

    @cached_property
    def spread(self) -> float:
        return kernel_spread(self.samples)

    def block(self, ids: Array, out: Array) -> None:
        some = self.samples.take(ids)
        fill_block(some.index(), some, out, self.resources)

    def product(self, ids: Array, weights: Array, rows: Array | None = None) -> Array:
        table = weights[:, None] if weights.ndim == 1 else weights
        everything = rows is None and np.array_equal(ids, np.arange(len(self)))
        if self._plan is None and everything and table.shape[1] <= _FEW_COLUMNS:
            out = symmetric_product(self.samples, table, self.resources)
        elif self._plan is None:
            some = self.samples if rows is None else self.samples.take(rows)
            out = Projection(self.samples.take(ids), table)(some, self.resources)
        else:
            whole = np.column_stack([np.bincount(ids, column, len(self)) for column in table.T])
            out = check_finite(self._plan(whole), self.samples.kernel)
            out = out if rows is None else out[rows]
        return out[:, 0] if weights.ndim == 1 else out
