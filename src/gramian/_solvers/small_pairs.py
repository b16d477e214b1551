"""Many small two-class problems in one compiled loop.

With hundreds of classes of a few samples each, setting up the general solver for each pair would
take many times longer than solving it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramian._core import evaluate, simd
from gramian._core.encoding import Encoding
from gramian._core.jit import Array, jit
from gramian._solvers.pair_steps import BETA, LOWER, SLOPE, UPPER, take_pair_steps, work_array
from gramian._solvers.smo import FINAL_SHARE

LARGEST_CLASS = 256
_CLASSES_AT_ONCE = 32
# A pair that needs more is ill-conditioned, and better off with the full solver's Newton steps.
_MAX_STEPS = 2000


class Batch(NamedTuple):
    """One class against several later ones. A pair that was not `solved` needs the full solver."""

    others: range
    solved: Array
    first: Array  # (pairs, the class's samples): their coefficients in each pair
    second: Array  # the coefficient of each sample of the other classes
    intercepts: Array
    objectives: Array
    n_iter: Array


class SmallPairs:
    """`samples` are sorted by class, class c has `sizes[c]`, and α_i <= `bounds[i]`."""

    def __init__(self, samples: Encoding, sizes: list[int], bounds: Array, tol: float) -> None:
        self.samples, self.bounds, self.target = samples, bounds, FINAL_SHARE * tol
        self.starts = np.cumsum([0, *sizes])
        self.own_starts = np.cumsum([0, *np.square(sizes)])
        classes = [self._classes(label, label + 1) for label in range(len(sizes))]
        self.own = np.concatenate([evaluate.training_matrix(each, 1).ravel() for each in classes])

    def _classes(self, start: int, stop: int) -> Encoding:
        return self.samples.take(slice(self.starts[start], self.starts[stop]))

    def solve(self, label: int) -> Iterator[Batch]:
        """Solve the pairs of this class with each later one."""
        n_classes, columns = len(self.starts) - 1, self._classes(label, label + 1)
        fill = columns.index()
        block = simd.aligned_zeros((2 * LARGEST_CLASS) ** 2 + simd.MAX_LANES, np.float64)
        work = work_array(2 * LARGEST_CLASS)
        for start in range(label + 1, n_classes, _CLASSES_AT_ONCE):
            others = range(start, min(start + _CLASSES_AT_ONCE, n_classes))
            rows = self._classes(others.start, others.stop)
            cross = evaluate.fill_block(fill, rows, np.empty((len(rows), len(columns))), 1)
            first, second = np.zeros((len(others), len(columns))), np.zeros(len(rows))
            results = np.zeros((4, len(others)))
            _solve(
                label, start, self.starts, self.own, self.own_starts, cross, self.bounds,
                (1, self.target, _MAX_STEPS), block, work, first, second, results,
            )  # fmt: skip
            yield Batch(others, results[0] > 0, first, second, *results[1:])


@jit
def _solve(
    label: int,
    first_other: int,
    starts: Array,
    own: Array,
    own_starts: Array,
    cross: Array,
    bounds: Array,
    limits: tuple[int, float, int],
    block: Array,
    work: Array,
    first: Array,
    second: Array,
    results: Array,
) -> None:
    """`limits` are the last three arguments of `take_pair_steps`."""
    m = starts[label + 1] - starts[label]
    for pair in range(first.shape[0]):
        other = first_other + pair
        top, n = starts[other] - starts[first_other], starts[other + 1] - starts[other]
        size = m + n
        for i in range(m):
            work[SLOPE, i], work[BETA, i] = 1.0, 0.0
            work[LOWER, i], work[UPPER, i] = 0.0, bounds[starts[label] + i]
            for j in range(m):
                block[i * size + j] = own[own_starts[label] + i * m + j]
        for i in range(n):
            work[SLOPE, m + i], work[BETA, m + i] = -1.0, 0.0
            work[LOWER, m + i], work[UPPER, m + i] = -bounds[starts[other] + i], 0.0
            for j in range(m):
                block[(m + i) * size + j] = block[j * size + m + i] = cross[top + i, j]
            for j in range(n):
                block[(m + i) * size + m + j] = own[own_starts[other] + i * n + j]

        steps, done, indefinite = take_pair_steps(block, size, work, *limits)

        n_free, free_slopes, objective, rounding = 0, 0.0, 0.0, 0.0
        highest, lowest = -np.inf, np.inf
        for i in range(size):
            beta, slope = work[BETA, i], work[SLOPE, i]
            if i < m:
                first[pair, i] = beta
            else:
                second[top + i - m] = beta
            objective -= 0.5 * (abs(beta) + beta * slope)
            rounding += 1e-15 * abs(beta * block[i * size + i])
            if beta == work[LOWER, i]:
                highest = max(highest, slope)
            elif beta == work[UPPER, i]:
                lowest = min(lowest, slope)
            else:
                n_free, free_slopes = n_free + 1, free_slopes + slope
        results[0, pair] = done and not indefinite and rounding <= max(limits[1], 1e-6)
        results[1, pair] = free_slopes / n_free if n_free else 0.5 * (highest + lowest)
        results[2, pair], results[3, pair] = objective, steps
