"""What a model gives the solvers, and the one loop over the examples."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import overload

from gramian._runtime import (
    INLINE_OPTIONS,
    Array,
    Function,
    Resources,
    borrowing,
    stop_if_cancelled,
)
from gramian._solvers.structured.blocks import (
    GAP,
    HINGE,
    LOSS,
    NO_ROOM,
    SCALE,
    Blocks,
    make_blocks,
    step,
    with_room,
)
from gramian._solvers.structured.terms import (
    StridedRows,
    Terms,
    add,
    clip,
    dot,
    int64,
    make_rows,
    make_terms,
    plain,
)

_COMPILED: set[type] = set()
_SECONDS_PER_CALL = 0.1
# How many vectors as long as the weights a solver keeps.
_N_VECTORS = 16


@dataclass(frozen=True)
class Oracle:
    """Encoded examples, in which `search` finds the worst output.

    `data` is a NamedTuple whose class has a function registered by `searches`, or any object with
    a Python method `search(rows, item, w, scale, terms)`. Both write the terms of
    φ(x, y′) − φ(x, y) for the y′ that maximises scale · Δ(y, y′) + ⟨w, φ(x, y′)⟩, and return their
    count and Δ(y, y′). For slack rescaling, y′ maximises Δ(y, y′) (scale + ⟨w, φ(x, y′) − φ(x, y)⟩)
    and the terms are multiplied by Δ.

    Example i has one slack over the items `starts[i]` to `starts[i + 1]`, each less its cost. By
    default each item is an example. `lower` is 0 for a weight that may not be negative and −inf
    for a free one. `revisits` is how many passes over the remembered outputs follow each pass of
    searches; they pay where a search costs far more than scoring its result.
    """

    data: object
    n_items: int
    n_weights: int
    max_terms: int
    rows: StridedRows = field(default_factory=make_rows)
    starts: Array | None = None
    costs: Array | None = None
    lower: Array | None = None
    revisits: int = 0

    def in_groups(self, costs: list[float]) -> "Oracle":
        """Make an example of each run of items that have these costs."""
        starts = np.arange(0, self.n_items + 1, len(costs))
        return replace(self, starts=starts, costs=np.tile(costs, len(starts) - 1))


def searches(data_class: type, *, allocates: bool = False) -> Callable[[Function], Function]:
    """Compile `function(data, rows, item, w, scale, terms)` as the search of this class."""

    def register(function: Function) -> Function:
        options = {**INLINE_OPTIONS, "forceinline": False, "_nrt": allocates}

        # Dispatching on the type, unlike passing a function, lets numba keep the loop on disk.
        @overload(search, jit_options=options, strict=False)
        def choose(data: Any, rows: Any, item: Any, w: Any, scale: Any, terms: Any) -> Any:
            return function if data.instance_class is data_class else None

        _COMPILED.add(data_class)
        return numba.njit(**options)(function)

    return register


def search(
    data: Any, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
) -> tuple[int, float]:
    return data.search(rows, item, w, scale, terms)


class _Examples(NamedTuple):
    starts: Array
    costs: Array
    bounds: Array
    found: Terms
    spare: Terms
    products: Array


@borrowing
def _sweep(
    data: object,
    rows: StridedRows,
    examples: _Examples,
    order: Array,
    w: Array,
    v: Array,
    lower: Array,
    factor: float,
    drift: float,
    blocks: Blocks,
    totals: Array,
) -> int:
    """Search each example, then step on its block or add `factor` times its terms to v.

    Returns how many were done, which is fewer than asked if the blocks need room.
    """
    found, spare = examples.found, examples.spare
    for done in range(len(order)):
        i, scale = order[done], totals[SCALE]
        # The true output is always a candidate, which approximate inference may overlook.
        count, loss, value = int64(0), 0.0, 0.0
        for item in range(examples.starts[i], examples.starts[i + 1]):
            size, delta = search(data, rows, item, w, scale, spare)
            delta -= examples.costs[item]
            hinge = scale * delta + dot(rows, spare, size, w, examples.products)
            if scale == 0.0:
                delta = -examples.costs[item]
                hinge += delta
            if not hinge <= value:
                count, loss, value = size, delta, hinge
                found, spare = spare, found
        if len(blocks.heads):
            gap = step(blocks, i, rows, found, count, loss, value, w, v, lower, totals)
            if gap == NO_ROOM:
                return done
            totals[GAP] += gap
        else:
            totals[LOSS] += examples.bounds[i] * loss
            if factor != 0.0:
                add(rows, found, count, factor * examples.bounds[i], v)
                clip(v, lower, w)
        totals[HINGE] += examples.bounds[i] * value
        totals[SCALE] += drift
    return len(order)


@borrowing
def _revisit(
    rows: StridedRows, order: Array, w: Array, v: Array, lower: Array, blocks: Blocks, totals: Array
) -> int:
    for done in range(len(order)):
        none = int64(0)
        gap = step(blocks, order[done], rows, blocks.parts, none, 0.0, -np.inf, w, v, lower, totals)
        if gap == NO_ROOM:
            return done
    return len(order)


class Plane(NamedTuple):
    """The lower bound offset + ⟨slope, ·⟩ on Σ Cᵢ ξᵢ, tight where it was taken. Shards' add up."""

    offset: float
    slope: Array


def check_weights_fit(n_weights: int, resources: Resources) -> None:
    """Call it before making anything as long as the weights."""
    what = f"Training {n_weights:,} weights"
    resources.require(8 * _N_VECTORS * n_weights, what, "Use fewer features.")


class Problem:
    """An oracle and each example's bound Cᵢ, which is C times its weight."""

    def __init__(self, oracle: Oracle, bounds: Array, resources: Resources) -> None:
        check_weights_fit(oracle.n_weights, resources)
        self.oracle = oracle
        self.bounds = plain(bounds)
        self.active = np.flatnonzero(self.bounds).astype(np.int64)
        self.n_weights = oracle.n_weights
        self.lower = plain([] if oracle.lower is None else oracle.lower)
        self._examples = _Examples(
            plain(np.arange(oracle.n_items + 1) if oracle.starts is None else oracle.starts, "i8"),
            plain(np.zeros(oracle.n_items) if oracle.costs is None else oracle.costs),
            self.bounds,
            make_terms(oracle.max_terms),
            make_terms(oracle.max_terms),
            np.empty(oracle.max_terms),
        )
        self._no_blocks = make_blocks(np.empty(0), 0, 0, 0)
        compiled = type(oracle.data) in _COMPILED
        self._sweep = _sweep if compiled else getattr(_sweep, "py_func", _sweep)
        self._batch = 16

    def _batches(self, order: Array) -> Iterator[Array]:
        """Cut the order into calls short enough for Ctrl-C. The cuts don't affect the result."""
        while len(order):
            stop_if_cancelled()
            batch, order = order[: self._batch], order[self._batch :]
            began = time.perf_counter()
            yield batch
            if time.perf_counter() - began > _SECONDS_PER_CALL:
                self._batch = max(len(batch) // 2, 1)
            elif len(batch) == self._batch:
                self._batch *= 2

    def accumulate(
        self, order: Array, w: Array, v: Array, factor: float, scale: float, drift: float = 0.0
    ) -> Array:
        """Add factor · Cᵢ times each example's terms to v, and return the totals.

        With a drift, the scale grows by it at each example and w follows v.
        """
        totals = np.array([0.0, 0.0, 0.0, scale])
        fixed = self.oracle.data, self.oracle.rows, self._examples
        lower = self.lower if drift else self.lower[:0]
        for batch in self._batches(order):
            self._sweep(*fixed, batch, w, v, lower, factor, drift, self._no_blocks, totals)
        return finite(totals)

    def improve(
        self, order: Array, w: Array, v: Array, blocks: Blocks, searching: bool, damping: float
    ) -> tuple[Blocks, Array]:
        """Step on these examples' blocks, and return the blocks and the totals."""
        totals = np.array([0.0, 0.0, 0.0, 1.0, damping])
        rows, lower = self.oracle.rows, self.lower
        fixed = self.oracle.data, rows, self._examples
        for batch in self._batches(order) if searching else [order]:
            while len(batch):
                if searching:
                    done = self._sweep(*fixed, batch, w, v, lower, 0.0, 0.0, blocks, totals)
                else:
                    done = _revisit(rows, batch, w, v, lower, blocks, totals)
                if len(batch := batch[done:]):
                    blocks = with_room(blocks)
        return blocks, finite(totals)

    def risk(self, w: Array) -> float:
        """Σ Cᵢ ξᵢ at w."""
        return float(self.accumulate(self.active, w, w, 0.0, 1.0)[HINGE])

    def plane(self, w: Array, augmented: bool = True) -> Plane:
        """The tangent at w of Σ Cᵢ ξᵢ, or of what the ramp subtracts: the same without Δ."""
        slope = np.zeros(self.n_weights)
        totals = self.accumulate(self.active, plain(w), slope, 1.0, float(augmented))
        return Plane(float(totals[LOSS]), slope)


def finite(totals: Array) -> Array:
    if not np.isfinite(totals).all():
        raise ValueError("The scores overflowed. Scale the features down, or lower C.")
    return totals
