"""Many two-class problems in one compiled loop, with their values of C and their probabilities.

With hundreds of classes of a few samples each, or several solves for each pair, setting up the
general solver each time would take many times longer than solving.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gramian._arrays import DOUBLE_LANES, read_only, simd
from gramian._gram import Encoding, Matrix, evaluate, kernel_spread, order_of
from gramian._runtime import SERIAL, Array, borrowing, helper, stop_if_cancelled
from gramian._solvers.smo.in_memory import (
    APPLIED,
    BETA,
    CONVERGED,
    FAILED,
    FITTED,
    GAIN,
    LOWER,
    OUT_OF_STEPS,
    SAMPLE,
    SIZE,
    SPLIT,
    UPPER,
    Space,
    begin,
)
from gramian._solvers.smo.machines import Options
from gramian._solvers.smo.platt import N_FOLDS, sigmoid_of
from gramian._solvers.smo.quick_machines import (
    INTERCEPT,
    MARGIN,
    N_ITER,
    OBJECTIVE,
    STATE,
    fit,
    growth,
    is_in_memory,
    step_limit,
)

# A call's pairs have about this many entries in all, counted once for each solve, so that it
# returns soon enough for Ctrl-C.
_ENTRIES_AT_ONCE = 2e7
# Rows of the scratch array, which has a column for each of a pair's samples.
_OWN, _FACTOR, _WEIGHT, _WHOLE, _FOLD, _DECISION, _TARGET = range(7)
# After a report's own entries: the sigmoid, and whether there is one.
_SLOPE, _OFFSET, _CALIBRATED = range(MARGIN + 1, MARGIN + 4)


class Members(NamedTuple):
    """Samples that are sorted by class. Class c's begin at `starts[c]`.

    For probabilities, each sample has a fold and a number that it shares with equal samples, and
    each class the doubt in its labels. Otherwise those three are empty.
    """

    starts: Array
    sample_weights: Array
    class_weights: Array
    folds: Array
    names: Array
    doubts: Array


class Batch(NamedTuple):
    """One class against several later ones. Each array's first axis is for the values of C.

    A pair that is not `solved` needs the general solver, and has a guess as its coefficients.
    """

    others: range
    first: Array  # (Cs, pairs, the class's samples): their coefficients in each pair
    second: Array  # the coefficient of each sample of the other classes
    solved: Array
    stopped: Array  # by max_iter
    intercepts: Array
    objectives: Array
    n_iter: Array
    violations: Array
    sigmoids: Array
    calibrated: Array


class _Task(NamedTuple):
    """What the compiled loop reads, apart from the batch. `nu` is 0 where C counts."""

    Cs: Array
    nu: float
    tol: float
    max_iter: int
    kernel_order: float
    ids: Array  # each sample's row of a matrix in memory; or else empty, and then:
    own: Array  # each class's own kernel values
    own_starts: Array


class _Room(NamedTuple):
    """A thread's arrays. A pair's kernel values are put together in `block`."""

    block: Array
    scratch: Array
    seen: Array
    report: Array


class SmallPairs:
    """Hinge machines for `Cs`, which ascend, or else ν-machines."""

    def __init__(
        self, samples: Encoding, members: Members, Cs: Array, nu: float, options: Options
    ) -> None:
        self.samples, self.members, self.sizes = samples, members, np.diff(members.starts)
        self.spread = kernel_spread(samples)
        ids, own = np.empty(0, np.intp), [np.empty(0)]
        self.matrix = samples if isinstance(samples, Matrix) and is_in_memory(samples) else None
        if self.matrix is None:
            classes = (self._classes(label, label + 1) for label in range(len(self.sizes)))
            own = [evaluate.training_matrix(each, SERIAL).ravel() for each in classes]
        else:
            ids = self.matrix.ids.astype(np.intp)
        blocks = np.concatenate(own), np.cumsum([0, *np.square(self.sizes)])
        order = order_of(self.spread)
        self.task = _Task(Cs, nu, options.tol, options.max_iter, order, ids, *blocks)
        self._spare: list[tuple[Space, _Room]] = []

    def _classes(self, start: int, stop: int) -> Encoding:
        return self.samples.take(slice(self.members.starts[start], self.members.starts[stop]))

    def _allocate(self) -> tuple[Space, _Room]:
        size = int(np.sort(self.sizes)[-2:].sum())
        if self.matrix is None:
            stride = simd.padded(size)
            values = block = simd.aligned_zeros(size * stride, np.float64)
        else:
            values, block, stride = self.matrix.values, np.empty(0), len(self.matrix.values)
        seen = np.zeros(self.members.names.max(initial=0) + 1, np.intp)
        room = _Room(block, np.zeros((_TARGET + 1, size)), seen, np.zeros(MARGIN + 1))
        return Space.of(read_only(values.reshape(-1)), self.spread, size, stride), room

    def solve(self, label: int, guess: Array | None = None) -> Iterator[Batch]:
        """Solve the pairs of this class with each later one. `guess` has LIBSVM's layout."""
        task, starts, columns = self.task, self.members.starts, self._classes(label, label + 1)
        fill = columns.index() if self.matrix is None else None
        try:
            space, room = self._spare.pop()
        except IndexError:
            space, room = self._allocate()
        n_Cs, sizes = len(task.Cs), len(columns) + self.sizes
        n_solves = max(n_Cs * (1 + N_FOLDS * bool(len(self.members.folds))), 4)
        shares = sizes * (sizes + 300.0) * (n_solves / _ENTRIES_AT_ONCE)
        ends, limits = np.cumsum(shares), step_limit(self.samples, sizes)
        stop = label + 1
        while (start := stop) < len(sizes):
            stop = max(int(ends.searchsorted(ends[start - 1] + 1)), start + 1)
            rows, cross = self._classes(start, stop), np.empty((0, 0))
            if fill is not None:
                cross = evaluate.fill_block(fill, rows, np.empty((len(rows), len(columns))), SERIAL)
            first = np.zeros((n_Cs, stop - start, len(columns)))
            second = np.zeros((n_Cs, len(rows)))
            if guess is not None:
                first[0] = guess[start - 1 : stop - 1, starts[label] : starts[label + 1]]
                second[0] = guess[label, starts[start] : starts[stop]]
            reports = np.zeros((n_Cs, stop - start, _CALIBRATED + 1))
            reports[..., STATE] = FAILED
            # A large pair is alone in its batch, and takes a call for each C.
            step = 1 if shares[start] > 1 else n_Cs
            for at in range(0, n_Cs, step):
                stop_if_cancelled()
                _solve(
                    space, room, task, self.members, label, start, at, at + step, limits, cross,
                    first, second, reports,
                )  # fmt: skip
            states, intercepts, objectives, n_iter, violations = reports.transpose(2, 0, 1)[:MARGIN]
            stopped = (states == OUT_OF_STEPS) & (n_iter == task.max_iter)
            yield Batch(
                range(start, stop), first, second, (states == CONVERGED) | stopped, stopped,
                intercepts, objectives, n_iter, violations, reports[..., _SLOPE:_CALIBRATED],
                reports[..., _CALIBRATED] > 0,
            )  # fmt: skip
        self._spare.append((space, room))


@helper
def _copy(source: Array, start: int, target: Array, at: int, count: int) -> None:
    whole = count - count % DOUBLE_LANES
    for j in range(0, whole, DOUBLE_LANES):
        simd.store(target, at + j, simd.load(source, start + j))
    for j in range(whole, count):
        target[np.uintp(at + j)] = simd.element(source, start + j)


@borrowing
def _assemble(
    block: Array, stride: int, own: Array, a: int, b: int, cross: Array, top: int, m: int, n: int
) -> None:
    """Put together the blocks that start at `a` and `b`, and that from row `top` of `cross`."""
    for i in range(m):
        _copy(own, a + i * m, block, i * stride, m)
        for j in range(n):
            block[np.uintp(i * stride + m + j)] = simd.element(cross, (top + j) * m + i)
    for i in range(n):
        _copy(cross, (top + i) * m, block, (m + i) * stride, m)
        _copy(own, b + i * n, block, (m + i) * stride + m, n)


@helper
def _sums(scratch: Array, row: int, m: int, size: int) -> tuple[float, float]:
    first = second = 0.0
    for v in range(size):
        first += scratch[row, v] if v < m else 0.0
        second += 0.0 if v < m else scratch[row, v]
    return first, second


@helper
def _train(
    space: Space, room: _Room, task: _Task, m: int, C: float, max_steps: int, report: Array
) -> None:
    """`machines.classify` or `classify_nu`, for the sample weights in `scratch[_WEIGHT]`."""
    work, scratch, size = space.work, room.scratch, space.shape[SIZE]
    plain = _sums(scratch, _WEIGHT, m, size)
    weighted = plain[0] * scratch[_FACTOR, 0], plain[1] * scratch[_FACTOR, m]
    # Where class weights make ν infeasible, it only sets the C of a second machine.
    sets_C = task.nu * (weighted[0] + weighted[1]) > 2 * min(weighted[0], weighted[1]) * (1 + 1e-12)
    sets_C &= task.nu * (plain[0] + plain[1]) <= 2 * min(plain[0], plain[1]) * (1 + 1e-12)
    first, second = plain if sets_C else weighted
    total, n_steps = min(0.5 * task.nu * (first + second), min(first, second)), 0
    for stage in range(1 + sets_C):
        is_nu, n_used = task.nu > 0 and stage == 0, 0
        for v in range(size):
            weight = scratch[_WEIGHT, v] * (1.0 if is_nu and sets_C else scratch[_FACTOR, v])
            bound = weight if is_nu or weight == 0 else C * weight
            work[LOWER, v], work[UPPER, v] = (0.0, bound) if v < m else (-bound, 0.0)
            work[GAIN, v] = 0.0 if is_nu else 1.0 if v < m else -1.0
            work[BETA, v] *= C if stage else 1.0
            n_used += weight > 0
        space.shape[SPLIT] = m if is_nu else size
        unit = task.kernel_order * min((first + second) / n_used, total / np.sqrt(n_used))
        unit, total = (unit, total) if is_nu else (1.0, 0.0)
        fit(space, total, task.tol, unit, max_steps - n_steps, report)
        n_steps, C = n_steps + int(report[N_ITER]), 1 / report[MARGIN]
        for v in range(size * stage):
            report[OBJECTIVE] += abs(work[BETA, v])
        if report[STATE] != CONVERGED and n_steps != task.max_iter:
            break
    report[N_ITER] = n_steps


@helper
def _deal(room: _Room, members: Members, m: int, size: int, label: int, other: int) -> None:
    """Set the folds and the targets. A sample that occurs in both classes has the fold −1."""
    scratch, seen = room.scratch, room.seen
    for turn in range(3):
        for v in range(size):
            sample = members.starts[label] + v if v < m else members.starts[other] + v - m
            name = members.names[sample]
            if turn < 2:
                seen[name] = turn * (seen[name] | (1 if v < m else 2))
                continue
            doubt = 0.0 if seen[name] == 3 else members.doubts[label if v < m else other]
            scratch[_FOLD, v] = -1 if seen[name] == 3 else members.folds[sample]
            scratch[_TARGET, v] = 1 - doubt if v < m else doubt


@helper
def _hold_out(space: Space, scratch: Array, m: int, fold: int) -> bool:
    """Set a fold's weights and its guess, and return whether there is a machine to train."""
    size, n_held = space.shape[SIZE], 0
    for v in range(size):
        n_held += scratch[_FOLD, v] == fold
        scratch[_WEIGHT, v] = 0.0 if scratch[_FOLD, v] == fold else scratch[_OWN, v]
    whole, left = _sums(scratch, _OWN, m, size), _sums(scratch, _WEIGHT, m, size)
    trainable = left[0] > 0 and left[1] > 0
    for v in range(size):
        if trainable:
            factor = whole[0] / left[0] if v < m else whole[1] / left[1]
            scratch[_WEIGHT, v] *= factor
            space.work[BETA, v] = scratch[_WHOLE, v] * factor
        elif scratch[_FOLD, v] == fold:
            scratch[_DECISION, v] = (left[0] > 0) - (left[1] > 0)
    return trainable and n_held > 0


@borrowing
def _solve(
    space: Space,
    room: _Room,
    task: _Task,
    members: Members,
    label: int,
    first_other: int,
    first_step: int,
    last_step: int,
    limits: Array,
    cross: Array,
    first: Array,
    second: Array,
    reports: Array,
) -> None:
    """The folds follow `Calibration.run`, which has the reasons."""
    starts, work, scratch, report = members.starts, space.work, room.scratch, room.report
    m, n_folds = starts[label + 1] - starts[label], N_FOLDS if members.folds.size else 0
    for pair in range(first.shape[1]):
        other = first_other + pair
        top, n = starts[other] - starts[first_other], starts[other + 1] - starts[other]
        size = m + n
        limit = limits[other] if task.max_iter < 0 else min(limits[other], task.max_iter)
        if first_step == 0:
            for v in range(size):
                sample = starts[label] + v if v < m else starts[other] + v - m
                space.ids[SAMPLE, v] = task.ids[sample] if task.ids.size else v
                scratch[_OWN, v] = members.sample_weights[sample]
                scratch[_FACTOR, v] = members.class_weights[sample]
                scratch[_WHOLE, v] = first[0, pair, v] if v < m else second[0, top + v - m]
            stride = int(np.sqrt(space.values.size))
            if not task.ids.size:
                stride = size + -size % DOUBLE_LANES
                a, b = task.own_starts[label], task.own_starts[other]
                _assemble(room.block, stride, task.own, a, b, cross, top, m, n)
            begin(space, stride, size)
            if n_folds:
                _deal(room, members, m, size, label, other)

        for at in range(first_step, last_step):
            if at and reports[at - 1, pair, STATE] != CONVERGED and limit != task.max_iter:
                break
            for v in range(size):
                scratch[_WEIGHT, v], work[BETA, v] = scratch[_OWN, v], scratch[_WHOLE, v]
            factor, ended = 1.0, True
            for fold in range(-1, n_folds):
                if fold >= 0 and not _hold_out(space, scratch, m, fold):
                    continue
                _train(space, room, task, m, task.Cs[at], limit, report)
                for v in range(size if n_folds else 0):
                    if scratch[_FOLD, v] == fold:
                        scratch[_DECISION, v] = work[FITTED, v] / report[MARGIN] + report[INTERCEPT]
                if fold < 0:
                    for entry in range(report.size):
                        reports[at, pair, entry] = report[entry]
                    for v in range(size):
                        beta = 0.0 if report[STATE] == FAILED else work[BETA, v] / report[MARGIN]
                        scratch[_WHOLE, v] = beta
                        if v < m:
                            first[at, pair, v] = beta
                        else:
                            second[at, top + v - m] = beta
                    if at + 1 < task.Cs.size:
                        factor = growth(space, task.Cs[at + 1] / task.Cs[at])
                stopped = report[STATE] == OUT_OF_STEPS and report[N_ITER] == task.max_iter
                ended = stopped or report[STATE] == CONVERGED
                if not ended:
                    break
            if n_folds and ended:
                slope, offset = sigmoid_of(
                    scratch[_DECISION, :size], scratch[_TARGET, :size], scratch[_OWN, :size]
                )
                reports[at, pair, _SLOPE], reports[at, pair, _OFFSET] = slope, offset
                reports[at, pair, _CALIBRATED] = 1.0
            for v in range(size):
                scratch[_WHOLE, v] *= factor
                work[APPLIED, v] *= factor
                work[FITTED, v] *= factor
