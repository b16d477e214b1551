"""Choosing the quickest way to a kernel sum that meets a tolerance."""

from functools import cached_property

import numpy as np

from gramian._gram.combined import WeightedSum
from gramian._gram.encoding import Encoding
from gramian._gram.evaluate import Expansion, check_finite, diagonal, fill_block
from gramian._gram.multipole.plan import Demand, Plan, exact_cost
from gramian._gram.multipole.stationary import Stationary
from gramian._gram.projection import Projection
from gramian._gram.symmetric import symmetric_product
from gramian._gram.units import kernel_spread, probes
from gramian._runtime import Array, Resources

# Much below this share of the largest value, rounding hides the error of an interpolant.
_FINEST_SHARE = 2e-12
# The rows that are checked must be so much better than required, to speak for the others.
_CHECKED_ROWS, _MARGIN = 256, 4
_TYPICAL_PRODUCTS = 30
_FEW_COLUMNS = 4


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


class _Terms:
    """The plan of a sum of kernels. Each has its own length scale, and so its own tree."""

    def __init__(
        self, rows: WeightedSum, columns: WeightedSum, demand: Demand, resources: Resources
    ) -> None:
        self.n_rows, self.resources, self.cost = len(rows), resources, 0.0
        self.terms: list[tuple[float, Encoding, Encoding, float, Plan | _Terms | None]] = []
        for factor, left, right in zip(rows.factors, rows.parts, columns.parts, strict=True):
            if factor:
                share = demand._replace(tol=demand.tol / len(rows.parts) / abs(factor))
                plan = _planned(left, right, share, resources)
                self.cost += plan.cost if plan else exact_cost(left, right, share)
                self.terms.append(
                    (factor, left, right, 0.0 if demand.symmetric else share.tol, plan)
                )

    def __call__(self, weights: Array) -> Array:
        out = np.zeros((self.n_rows, weights.shape[1]))
        for factor, rows, columns, tol, plan in self.terms:
            if plan:
                out += factor * plan(weights)
            else:
                out += factor * Expansion(columns, weights, tol)(rows, self.resources)
        return out


def _planned(
    rows: Encoding, columns: Encoding, demand: Demand, resources: Resources
) -> Plan | _Terms | None:
    """The product by trees, unless the plain one is quicker for every term of the kernel."""
    if isinstance(rows, WeightedSum) and isinstance(columns, WeightedSum):
        whole = _Terms(rows, columns, demand, resources)
        return whole if any(term[-1] for term in whole.terms) else None
    return Plan.of(rows, columns, demand, resources)


def _by_trees(
    rows: Encoding, columns: Encoding, weights: Array, tol: float, resources: Resources
) -> Array | None:
    if not (tol and weights.size):
        return None
    if (plan := _planned(rows, columns, Demand(tol, weights.shape[1]), resources)) is None:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        return check_finite(plan(weights), rows.kernel)


def product_within(
    rows: Encoding, columns: Encoding, weights: Array, tol: float, resources: Resources
) -> Array:
    """k(rows, columns) @ weights, each entry within `tol` times the sum of its |weights|."""
    found = _by_trees(rows, columns, weights, tol, resources)
    if found is None:
        return Expansion(columns, weights, tol, len(rows))(rows, resources)
    return found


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
        self.cost = self._plan.cost if self._plan else exact_cost(samples, samples, demand)
        """Rough nanoseconds for a product with one vector."""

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
