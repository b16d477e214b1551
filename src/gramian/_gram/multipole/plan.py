"""Deciding, level by level, what to do with each pair of cubes: drop, interpolate, sum or halve it.

Every kernel value is replaced by one that is within the tolerance, so the bound on a sum holds for
any weights. All choices are the same for a pair and its mirror image.
"""

import math
from typing import NamedTuple

import numpy as np

from gramian._gram.encoding import Encoding
from gramian._gram.multipole import chebyshev
from gramian._gram.multipole.gaussian import GaussianField, Sweep
from gramian._gram.multipole.moments import FarField, point_cost
from gramian._gram.multipole.near import NearField
from gramian._gram.multipole.pairwise import PairwiseField, pair_cost
from gramian._gram.multipole.stationary import Stationary
from gramian._gram.multipole.tree import Boxes, Pairs, Tree, classify, enclosing, pair_children
from gramian._runtime import Array, Resources

# Costs are rough nanoseconds. A tree takes this long to start, and this long for each point.
_START_COST, _POINT_COST = 2e7, 400.0
# What float64 adds to an encoding's cost, and what each output adds.
_DOUBLE_COST, _OUTPUT_COST = 0.6, 0.1
# By dimension: the cost of measuring an offset, the most values in a pair that isn't worth halving,
# and the longest offset.
_MEASURING_COST = {1: 1.5e5, 2: 2.5e5, 3: 1e6}
_LEAF_VALUES = {1: 1000, 2: 1500, 3: 5000}
_OFFSETS = {1: 256, 2: 256, 3: 48}
# Where a call from Python sums each cube, cubes must be larger.
_CALL_COST = 1e5
# About so many pairs share a cube's moments.
_SHARERS = 16
# Of the values between cubes that are within reach of each other, about this share is computed.
_WITHIN_REACH = 0.7
_PAIRS_A_POINT, _MOST_LEVELS, _MOST_KINDS = 32, 256, 4096


class Demand(NamedTuple):
    """What a plan is for. If it is `symmetric`, so is the matrix that stands in for K."""

    tol: float
    n_outputs: int = 1
    n_products: int = 1
    symmetric: bool = False


class Plan:
    """The map from weights to k(rows, columns) @ weights."""

    def __init__(
        self,
        kernel: Stationary,
        rows: Encoding,
        columns: Encoding,
        demand: Demand,
        resources: Resources,
    ) -> None:
        self.kernel, self.demand, self.resources = kernel, demand, resources
        self.value_cost = _value_cost(columns, demand)
        self.reach = kernel.reach(demand.tol * (0.99 if kernel.is_ours else 0.5))
        self.sources = Tree(kernel.sources)
        self.targets = self.sources if rows is columns else Tree(kernel.targets)
        self.far: list[FarField] = []
        self.near: list[NearField] = []
        # A kernel that nothing fits must not waste more than this on trying.
        self._allowance = exact_cost(rows, columns, demand) * demand.n_products / 3
        self._descend()
        if kernel.form is None:
            self._encodings = rows.take(self.targets.order), columns.take(self.sources.order)

    @classmethod
    def of(
        cls, rows: Encoding, columns: Encoding, demand: Demand, resources: Resources
    ) -> "Plan | None":
        """A plan, if the kernel allows one and it is quicker than computing every value."""
        exact = exact_cost(rows, columns, demand)
        least = _POINT_COST * (len(rows) + len(columns))
        if exact < least or exact * demand.n_products < _START_COST + least:
            return None
        if (kernel := Stationary.of(rows, columns)) is None:
            return None
        plan = cls(kernel, rows, columns, demand, resources)
        return plan if plan.cost < 0.8 * exact else None

    @property
    def cost(self) -> float:
        far = sum(field.cost for field in self.far) * self.demand.n_outputs
        return far + sum(field.n_values for field in self.near) * self.value_cost

    def _descend(self) -> None:
        centre, side = enclosing(self.targets, self.sources)
        boxes = self.targets.root(centre), self.sources.root(centre)
        pairs = Pairs(np.zeros(1, np.int32), np.zeros(1, np.int32))
        n_dimensions = self.kernel.n_dimensions
        leaf = (
            _LEAF_VALUES[n_dimensions] + (self.kernel.form is None) * _CALL_COST / self.value_cost
        )
        most_pairs = _PAIRS_A_POINT * (len(self.targets.order) + len(self.sources.order))
        sweep = Sweep.of(self.kernel, side, self.reach, self.demand.tol)
        # Whether each box's parent was so full that all of its pairs were halved.
        whole = [np.ones(1, bool)] * 2
        for level in range(_MOST_LEVELS, -1, -1):
            counts = [(each.stops - each.starts).astype(np.float64) for each in boxes]
            if sweep and side == sweep.side:
                pairs, sweep = pairs.take(~self._separate(sweep, boxes, counts, whole, pairs)), None
            sizes = counts[0][pairs.targets], counts[1][pairs.sources]
            values = sizes[0] * sizes[1]
            if sweep:
                left, wanted = np.ones(len(values), bool), np.maximum(*sizes) ** 2 > leaf
            else:
                left = ~self._interpolate(boxes, side, pairs, values, sizes[0] + sizes[1])
                wanted = left & (values > leaf)
            halved = wanted & (level > 0)
            # The centres of smaller cubes would be rounded.
            for each, members in zip(boxes, pairs, strict=True):
                if (coarse := np.spacing(np.abs(each.centres).max(axis=1)) > side / 16).any():
                    halved &= ~coarse[members]
            # Kinks along whole planes or spheres can leave more pairs than memory should hold.
            while np.count_nonzero(halved) * 4**n_dimensions > most_pairs:
                halved &= values > np.median(values[halved])
            if (summed := left & ~halved).any():
                self.near.append(NearField(boxes, pairs.take(summed)))
            if not halved.any():
                return
            if not np.array_equal(halved, wanted):
                sweep = None
            boxes, pairs, n_children = self._halve(boxes, side, pairs.take(halved))
            whole = [np.repeat(counts[k] ** 2 > leaf, n_children[k]) for k in range(2)]
            side /= 2

    def _separate(
        self,
        sweep: Sweep,
        boxes: tuple[Boxes, Boxes],
        counts: list[Array],
        whole: list[Array],
        pairs: Pairs,
    ) -> Array:
        """Give all pairs of busy cubes to a Gaussian's sweeps, and mark them.

        A sweep can't leave out a pair, so its cubes must have none that a higher level has summed.
        """
        direct = counts[0][pairs.targets] * counts[1][pairs.sources]
        share = _WITHIN_REACH * self.value_cost / self.demand.n_outputs
        used = [
            whole[k]
            & (share * np.bincount(pairs[k], direct, len(whole[k])) > sweep.cost(counts[k]))
            for k in range(2)
        ]
        if (done := used[0][pairs.targets] & used[1][pairs.sources]).any():
            self.far.append(GaussianField(boxes, used, sweep))
        return done

    def _halve(
        self, boxes: tuple[Boxes, Boxes], side: float, pairs: Pairs
    ) -> tuple[tuple[Boxes, Boxes], Pairs, list[Array]]:
        def split(tree: Tree, which: int) -> tuple[Boxes, Array]:
            wanted = np.bincount(pairs[which], minlength=len(boxes[which].starts)) > 0
            return tree.split(boxes[which], side, wanted, self.resources)

        sources, columns = split(self.sources, 1)
        targets, rows = (
            (sources, columns) if self.targets is self.sources else split(self.targets, 0)
        )
        n_children = [np.diff(rows), np.diff(columns)]
        room = int((n_children[0][pairs.targets] * n_children[1][pairs.sources]).sum())
        out = Pairs(np.empty(room, np.int32), np.empty(room, np.int32))
        bounds = targets.bounds, sources.bounds
        count = pair_children(
            pairs, (rows, columns), bounds, self.kernel.is_manhattan, self.reach, out
        )
        return (targets, sources), Pairs(out.targets[:count], out.sources[:count]), n_children

    def _interpolate(
        self, boxes: tuple[Boxes, Boxes], side: float, pairs: Pairs, values: Array, points: Array
    ) -> Array:
        """Give the pairs for which that is accurate and quicker to a far field, and mark them."""
        kernel, demand, n_dimensions = self.kernel, self.demand, self.kernel.n_dimensions
        done = np.zeros(len(values), bool)
        # Most pairs of much wider cubes would be dropped a level further down.
        if side > 2 * self.reach or not len(values):
            return done
        width = _OFFSETS[n_dimensions]
        codes, turns = np.empty(len(values), np.intp), np.empty(len(values), np.uint8)
        centres = boxes[0].centres, boxes[1].centres
        classify(pairs, centres, side, width, kernel.is_radial, codes, turns)
        direct = values * (self.value_cost / demand.n_outputs)
        uses = demand.n_outputs * demand.n_products
        stakes = np.bincount(codes, direct, width) * uses
        stakes[width - 1] = 0
        measuring = _MEASURING_COST[n_dimensions] * (1 + self.value_cost / 20)
        worthy = np.flatnonzero(stakes > 2 * measuring)
        worthy = worthy[np.argsort(-stakes[worthy], kind="stable")]
        worthy = worthy[: int(min(max(self._allowance, 0) / measuring, _MOST_KINDS))]
        if not len(worthy):
            return done
        self._allowance -= measuring * len(worthy)
        numbers = np.full(len(stakes), len(worthy), np.int16)
        numbers[worthy] = np.arange(len(worthy))
        kinds = numbers[codes]
        members = np.split(kinds.argsort(kind="stable"), np.cumsum(np.bincount(kinds)))
        found: list[chebyshev.Translation | None] = [None] * len(worthy)

        def consider(kind: int) -> None:
            offset = np.array(np.unravel_index(worthy[kind], (width,) * 3))[3 - n_dimensions :]
            series = chebyshev.interpolate(kernel, offset, side, demand.tol)
            own = members[kind]
            if series is None or series.order < 0:
                done[own] = series is not None
                return

            def savings(n_rows: float, n_entries: float) -> Array:
                shared = points[own] * (point_cost(n_rows) / _SHARERS)
                return direct[own] - shared - pair_cost(n_rows, n_entries)

            size = chebyshev.n_terms(series.order, n_dimensions)
            if savings(size, size**2 / 8).clip(0).sum() * uses > 6 * size**2:
                matrix = chebyshev.translation(series, n_dimensions)
                done[own] = savings(matrix.depths[0], len(matrix.panels)) > 0
                found[kind] = matrix if done[own].any() else None

        (self.resources if kernel.kernel.threaded else self.resources.serial()).run(
            consider, len(worthy)
        )
        if translations := [each for each in found if each is not None]:
            used = np.array([each is not None for each in [*found, None]])
            far = done & used[kinds]
            kinds = (np.cumsum(used) - 1).astype(np.int16)[kinds[far]]
            self.far.append(
                PairwiseField(
                    boxes, side, pairs.take(far), kinds, turns[far], translations, n_dimensions
                )
            )
        return done

    def __call__(self, weights: Array) -> Array:
        kernel, resources = self.kernel, self.resources
        ordered = np.ascontiguousarray(weights[self.sources.order].T, np.float64)
        sums = np.zeros((len(ordered), len(self.targets.order)))
        points = self.targets.points, self.sources.points
        for field in self.far:
            field.add(points, ordered, sums, resources)
        # Leaving out a source for a whole cube of targets has no mirror image.
        reach = math.inf if self.demand.symmetric else self.reach
        for near in self.near:
            if kernel.form is None:
                near.add_encoded(*self._encodings, ordered, sums, resources)
            else:
                near.add_compiled(
                    kernel.form, kernel.is_manhattan, reach, points, ordered, sums, resources
                )
        out = np.empty(sums.shape[::-1])
        out[self.targets.order] = sums.T
        return out


def exact_cost(rows: Encoding, columns: Encoding, demand: Demand) -> float:
    n_values = len(rows) + len(columns) if columns.collapses else len(rows) * len(columns)
    return n_values * _value_cost(columns, demand)


def _value_cost(columns: Encoding, demand: Demand) -> float:
    return columns.cost + _DOUBLE_COST + _OUTPUT_COST * demand.n_outputs
