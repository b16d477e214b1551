"""Many small two-class problems in one compiled loop.

With hundreds of classes of a few samples each, or several values of C for each pair, setting up
the general solver each time would take many times longer than solving.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramian._arrays import simd
from gramian._gram import Encoding, evaluate, kernel_spread
from gramian._runtime import SERIAL, Array, helper, jit, stop_if_cancelled
from gramian._solvers.smo.pair_steps import BETA, LOWER, SLOPE, UPPER, take_pair_steps, work_array
from gramian._solvers.smo.search import FINAL_SHARE
from gramian._solvers.smo.selection import BOUND_SLACK

LARGEST_CLASS = 256
# A pair's whole block pays for itself sooner if it serves several values of C.
LARGEST_ON_A_PATH = 1024
_ROWS_AT_ONCE = 32 * LARGEST_CLASS
_CLASSES_AT_ONCE = 32
# A pair that needs more is ill-conditioned, and better off with the full solver's Newton steps.
_FEWEST_STEPS = 2000
_STEPS_PER_VARIABLE = 4


class Batch(NamedTuple):
    """One class against several later ones. Each array's first axis is for the values of C.

    A pair that was not `solved` needs the full solver.
    """

    others: range
    first: Array  # (Cs, pairs, the class's samples): their coefficients in each pair
    second: Array  # the coefficient of each sample of the other classes
    solved: Array
    intercepts: Array
    objectives: Array
    n_iter: Array
    violations: Array


class SmallPairs:
    """`samples` are sorted by class, class c has `sizes[c]`, `Cs` ascend, and α <= C weights."""

    def __init__(
        self, samples: Encoding, sizes: list[int], weights: Array, Cs: Array, tol: float
    ) -> None:
        self.samples, self.weights, self.Cs = samples, weights, Cs
        # With a small C the decision values vary by less than the margin, and need a closer solve.
        reach = Cs * weights.mean() * np.sqrt(2 * np.mean(sizes)) * kernel_spread(samples)
        self.targets = FINAL_SHARE * tol * np.where(reach < 0.5, np.maximum(reach, 1e-9), 1.0)
        self.largest = max(sizes)
        self.starts = np.cumsum([0, *sizes])
        self.own_starts = np.cumsum([0, *np.square(sizes)])
        classes = [self._classes(label, label + 1) for label in range(len(sizes))]
        self.own = np.concatenate(
            [evaluate.training_matrix(each, SERIAL).ravel() for each in classes]
        )
        self._spare_blocks: list[Array] = []

    def _classes(self, start: int, stop: int) -> Encoding:
        return self.samples.take(slice(self.starts[start], self.starts[stop]))

    def solve(self, label: int) -> Iterator[Batch]:
        """Solve the pairs of this class with each later one."""
        n_classes, columns = len(self.starts) - 1, self._classes(label, label + 1)
        fill, n_Cs = columns.index(), len(self.Cs)
        try:
            block = self._spare_blocks.pop()
        except IndexError:
            block = simd.aligned_zeros((2 * self.largest) ** 2 + simd.MAX_LANES, np.float64)
        step = max(min(_ROWS_AT_ONCE // (self.largest * n_Cs), _CLASSES_AT_ONCE), 1)
        work = work_array(len(columns) + self.largest)
        for start in range(label + 1, n_classes, step):
            stop_if_cancelled()
            others = range(start, min(start + step, n_classes))
            rows = self._classes(others.start, others.stop)
            cross = evaluate.fill_block(fill, rows, np.empty((len(rows), len(columns))), SERIAL)
            first = np.zeros((n_Cs, len(others), len(columns)))
            second, results = np.zeros((n_Cs, len(rows))), np.zeros((5, n_Cs, len(others)))
            _solve(
                label, start, self.starts, self.own, self.own_starts, cross, self.weights,
                self.Cs, 1, self.targets, block, work, first, second, results,
            )  # fmt: skip
            yield Batch(others, first, second, results[0] > 0, *results[1:])
        self._spare_blocks.append(block)


@helper
def _copy(source: Array, start: int, target: Array, at: int, count: int) -> None:
    whole = count - count % simd.DOUBLE_LANES
    for j in range(0, whole, simd.DOUBLE_LANES):
        simd.store(target, at + j, simd.load(source, start + j))
    for j in range(whole, count):
        target[at + j] = simd.element(source, start + j)


@helper
def _grow(work: Array, size: int, C: float, last_C: float) -> None:
    """If most support vectors are on their bounds, they will be on the next ones too."""
    n_bound = n_support = 0
    for i in range(size):
        beta = work[BETA, i]
        n_support += beta != 0
        n_bound += beta != 0 and abs(beta) == work[UPPER, i] - work[LOWER, i]
    factor = C / last_C if 4 * n_bound > n_support and np.isfinite(C) else 1.0
    for i in range(size):
        sign = 1.0 if work[UPPER, i] > 0 else -1.0
        work[SLOPE, i] = sign - factor * (sign - work[SLOPE, i])
        work[BETA, i] *= factor


@helper
def _report(work: Array, block: Array, size: int, target: float, out: Array) -> None:
    """Set `out` to: whether rounding is small enough, the intercept, objective and violation."""
    n_free, free_slopes, objective, rounding = 0, 0.0, 0.0, 0.0
    highest, lowest, slack = -np.inf, np.inf, 0.0
    for i in range(size):
        slack += BOUND_SLACK * abs(work[BETA, i])
    for i in range(size):
        beta, slope = work[BETA, i], work[SLOPE, i]
        objective -= 0.5 * (abs(beta) + beta * slope)
        rounding += 1e-15 * abs(beta * block[i * size + i])
        rising, falling = beta + slack < work[UPPER, i], beta - slack > work[LOWER, i]
        if rising:
            highest = max(highest, slope)
        if falling:
            lowest = min(lowest, slope)
        if rising and falling:
            n_free, free_slopes = n_free + 1, free_slopes + slope
    out[0] = rounding <= max(target, 1e-6)
    out[1] = free_slopes / n_free if n_free else 0.5 * (highest + lowest)
    out[2], out[4] = objective, highest - lowest


@jit
def _solve(
    label: int,
    first_other: int,
    starts: Array,
    own: Array,
    own_starts: Array,
    cross: Array,
    weights: Array,
    Cs: Array,
    n_groups: int,
    targets: Array,
    block: Array,
    work: Array,
    first: Array,
    second: Array,
    results: Array,
) -> None:
    """`n_groups` is 1. As a literal, it would make numba compile `take_pair_steps` again."""
    m = starts[label + 1] - starts[label]
    for pair in range(first.shape[1]):
        other = first_other + pair
        top, n = starts[other] - starts[first_other], starts[other + 1] - starts[other]
        size = m + n
        for i in range(m):
            work[SLOPE, i], work[BETA, i] = 1.0, 0.0
            _copy(own, own_starts[label] + i * m, block, i * size, m)
            for j in range(n):
                block[np.uintp(i * size + m + j)] = simd.element(cross, (top + j) * m + i)
        for i in range(n):
            work[SLOPE, m + i], work[BETA, m + i] = -1.0, 0.0
            _copy(cross, (top + i) * m, block, (m + i) * size, m)
            _copy(own, own_starts[other] + i * n, block, (m + i) * size + m, n)

        for at in range(Cs.size):
            if at:
                _grow(work, size, Cs[at], Cs[at - 1])
            for i in range(size):
                bound = Cs[at] * weights[starts[label] + i if i < m else starts[other] + i - m]
                work[LOWER, i], work[UPPER, i] = (0.0, bound) if i < m else (-bound, 0.0)
                if abs(work[BETA, i]) > bound * (1 - 1e-14):
                    work[BETA, i] = bound if i < m else -bound
            limit, target = max(_STEPS_PER_VARIABLE * size, _FEWEST_STEPS), targets[at]
            steps, done, indefinite = take_pair_steps(block, size, work, n_groups, target, limit)
            for i in range(m):
                first[at, pair, i] = work[BETA, i]
            for i in range(n):
                second[at, top + i] = work[BETA, m + i]
            _report(work, block, size, target, results[:, at, pair])
            results[3, at, pair] = steps
            if indefinite or not (done and results[0, at, pair]):
                results[0, at, pair] = 0.0
                break
