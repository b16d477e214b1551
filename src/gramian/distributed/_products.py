"""A shard's kernel values with the few samples that moved, which are most of a worker's time."""

from functools import cached_property

import numpy as np

from gramian._gram import Encoding, Expansion, NearGram, Radial, check_finite, negligible
from gramian._runtime import Array, Resources

# Fewer don't repay sorting the shard, or laying out its rows.
_FEWEST_ROWS, _FEWEST_COLUMNS = 2048, 128


class ShardRows:
    """Under a radial kernel the rows lie in tiles of neighbours, which skip far columns."""

    def __init__(self, samples: Encoding, resources: Resources) -> None:
        self.samples, self.resources = samples, resources

    @cached_property
    def _near(self) -> NearGram | None:
        # The gradient is a sum over all the rounds, and is never computed again.
        near = NearGram.of(self.samples, self.resources)
        return None if near is None else near.exact

    def product(self, rows: Array, columns: Encoding, weights: Array) -> Array:
        """K[rows, columns] @ weights to rounding. `rows` ascend."""
        samples, resources = self.samples, self.resources
        is_large = len(rows) >= _FEWEST_ROWS and len(columns) >= _FEWEST_COLUMNS
        if not (is_large and (radial := Radial.of(columns)) and (near := self._near)):
            some = samples if len(rows) == len(samples) else samples.take(rows)
            return Expansion(columns, weights[:, None], n_rows=len(rows))(some, resources)[:, 0]
        points = radial.rows.dense()
        order = near.space.order(points)
        sources = NearGram(near.space, points, near.factor, order, resources).sources(
            order, weights[order], negligible(columns) * np.abs(weights).max()
        )
        region, sums = near.region(rows), np.zeros(len(samples))
        region.add_product(sources, sums, resources)
        return check_finite(sums[rows], samples.kernel)
