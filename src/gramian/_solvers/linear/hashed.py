"""Dual coordinate descent for machines whose weights share one hash table.

With several classes, each machine tells one class from the rest. Collisions tie the machines
together, so they are one problem with a dual variable for each pair of a sample and a machine.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gramian._arrays import Rows, element, inner, prefetch, read_only, slices, sparse_rows
from gramian._runtime import SERIAL, Array, Resources, borrowing, helper
from gramian._solvers.linear import losses
from gramian._solvers.linear.losses import Loss
from gramian._solvers.linear.problem import Problem
from gramian._solvers.linear.solver import Solver

N_KEYS = 256
# A pair is set aside while its score could move by this much and leave its dual at a bound.
_BAND = 0.1
# What a round costs in Python, in entries.
_OVERHEAD = 100_000
_SCRATCH = 1 << 14
_BATCH_PASSES = 5


class Table(NamedTuple):
    """Machine j weighs the feature with index c by the entry (c >> shift) + offsets[c % N_KEYS, j].

    That wraps around the end of `weights`, whose length is a power of two.
    """

    weights: Array
    intercepts: Array
    offsets: Array
    shift: int


class Examples(NamedTuple):
    """`codes` numbers the classes. A single machine's positive class is 1."""

    rows: Rows
    codes: Array
    costs: Array
    loss: Loss

    def targets(self, n_machines: int) -> Array:
        return np.where(self.codes[:, None] == np.arange(n_machines) + (n_machines == 1), 1.0, -1.0)


class Progress(NamedTuple):
    """A solution as it stands. `bound` is a value of the dual, so at most the optimum."""

    weights: Array
    intercepts: Array
    dual: Array
    objective: float
    bound: float


@helper
def _slot(table: Table, code: int, machine: int) -> np.uint64:
    offset = element(table.offsets, (code & N_KEYS - 1) * table.intercepts.size + machine)
    return np.uint64((code >> table.shift) + offset & table.weights.size - 1)


@borrowing
def _score(table: Table, rows: Rows, first: int, out: Array) -> None:
    n_machines, last = table.intercepts.size, rows.indices.size - 1
    for i in range(out.shape[0]):
        for j in range(n_machines):
            out[i, j] = table.intercepts[j]
        for at in range(rows.indptr[first + i], rows.indptr[first + i + 1]):
            later = element(rows.indices, min(at + 12, last)) >> table.shift
            for line in range(0, min(n_machines, 128) + 7, 8):
                prefetch(table.weights, later + min(line, n_machines - 1))
            code, value = element(rows.indices, at), element(rows.values, at)
            for j in range(n_machines):
                out[i, j] += value * table.weights[_slot(table, code, j)]


def score(table: Table, rows: Rows, resources: Resources = SERIAL) -> Array:
    """Each machine's decision value for each row. A row may repeat an index."""
    # One compiled version then serves a model that was loaded as a memory map too.
    table = table._replace(weights=read_only(table.weights), intercepts=read_only(table.intercepts))
    out = np.empty((rows.n_rows, len(table.intercepts)))
    pieces = list(slices(rows, rows.n_rows, 16.0 * out.shape[1]))
    resources.run(lambda k: _score(table, rows, pieces[k].start, out[pieces[k]]), len(pieces))
    return out


@borrowing
def _sweep(
    table: Table,
    examples: Examples,
    order: Array,
    dual: Array,
    active: Array,
    met: Array,
    stiffness: Array,
    scratch: Array,
) -> int:
    """Step on the active pairs, note in `met` their scores before that, and return the work done.

    A weight's penalty is multiplied by 1 + its entry in `stiffness`, unless that array is empty.
    """
    rows, loss, weights = examples.rows, examples.loss, table.weights
    n_machines, stiff, work = table.intercepts.size, stiffness.size > 0, 0
    for i in order:
        start, stop, cost = rows.indptr[i], rows.indptr[i + 1], examples.costs[i]
        for j in range(n_machines):
            if not active[i, j]:
                continue
            work += stop - start + 8
            total = table.intercepts[j]
            for at in range(start, stop):
                slot = _slot(table, element(rows.indices, at), j)
                total += element(rows.values, at) * weights[slot]
            met[i, j] = total
            target = 1.0 if examples.codes[i] == j + (n_machines == 1) else -1.0
            violation = losses.violation(loss, target, cost, dual[i, j], total)
            if violation < 0:
                active[i, j] = violation > -_BAND
                continue

            reach = rows.bias**2 / (1.0 + stiffness[weights.size + j] if stiff else 1.0)
            # A row's features may collide for this machine. Adding up the sizes of those that
            # could overestimates the curvature, which shortens the step but keeps it safe.
            curvature = reach
            for at in range(start, stop):
                slot, size = _slot(table, element(rows.indices, at), j), abs(rows.values[at])
                if stiff:
                    size /= np.sqrt(np.float32(1) + stiffness[slot])
                slot &= np.uint64(_SCRATCH - 1)
                curvature += size * (size + 2.0 * scratch[slot])
                scratch[slot] += size
            new = losses.dual_step(loss, target, cost, dual[i, j], total, curvature)
            change, dual[i, j] = new - dual[i, j], new
            table.intercepts[j] += change * reach
            for at in range(start, stop):
                slot, step = _slot(table, element(rows.indices, at), j), change * rows.values[at]
                weights[slot] += step / (1.0 + stiffness[slot]) if stiff else step
                scratch[slot & np.uint64(_SCRATCH - 1)] = 0.0
    return work


class _Descent:
    def __init__(self, table: Table, examples: Examples, stiffness: Array, seed: int) -> None:
        self.table, self.examples, self.stiffness = table, examples, stiffness
        shape = (examples.rows.n_rows, len(table.intercepts))
        self.dual, self.met = np.zeros(shape), np.zeros(shape)
        self.active = np.repeat(examples.costs[:, None] > 0, shape[1], axis=1)
        self._scratch = np.zeros(_SCRATCH)
        self._rng = np.random.default_rng(seed)

    def sweep(self) -> int:
        self.order = self._rng.permutation(np.flatnonzero(self.active.any(axis=1)))
        state = (self.dual, self.active, self.met, self.stiffness, self._scratch)
        return sum(
            _sweep(self.table, self.examples, self.order[some], *state)
            for some in slices(self.examples.rows, len(self.order), 4.0 * self.dual.shape[1])
        )


def _private_slots(table: Table, indices: Array) -> tuple[Array, Array] | None:
    """The distinct indices and each machine's entries for them, if no two of those collide."""
    size = len(table.weights)
    # Most text shows a collision in its first rows, which saves sorting the rest.
    for some in (indices[: 1 << 16], indices):
        codes = np.unique(some)
        if len(codes) ** 2 * len(table.intercepts) > 20 * size:
            return None
        slots = (codes[:, None] >> table.shift) + table.offsets[codes % N_KEYS] & size - 1
        if len(np.unique(slots)) < slots.size:
            return None
    return codes, slots


def solve_together(
    table: Table, examples: Examples, tol: float, seed: int, resources: Resources
) -> Iterator[Progress]:
    """Improve a table of zeros in place, round after round. The intercepts are penalised too."""
    if (private := _private_slots(table, examples.rows.indices)) is None:
        return _descend(table, examples, seed, resources)
    return _solve_apart(table, examples, *private, tol, seed)


def _solve_apart(
    table: Table, examples: Examples, codes: Array, slots: Array, tol: float, seed: int
) -> Iterator[Progress]:
    """Untied machines get the whole linear solver, whose Newton steps a few columns often need."""
    rows = examples.rows
    columns = codes.searchsorted(rows.indices)
    rows = sparse_rows(rows.values, columns, rows.indptr, len(codes), rows.bias)
    solvers = [
        Solver(Problem(rows, targets.copy(), examples.costs, examples.loss), seed)
        for targets in examples.targets(len(table.intercepts)).T
    ]
    while True:
        for j, solver in enumerate(solvers):
            if solver.objective - solver.bound > tol * solver.objective:
                solver.iterate(tol * max(solver.bound, 1e-3 * solver.objective))
            table.weights[slots[:, j]] = solver.weights[:-1]
            table.intercepts[j] = solver.weights[-1]
        dual = np.column_stack([solver.dual for solver in solvers])
        objective, bound = np.sum([(each.objective, each.bound) for each in solvers], axis=0)
        yield Progress(table.weights, table.intercepts, dual, objective, bound)


def _descend(
    table: Table, examples: Examples, seed: int, resources: Resources
) -> Iterator[Progress]:
    rows, n_machines, loss = examples.rows, len(table.intercepts), examples.loss
    descent = _Descent(table, examples, np.empty(0, np.float32), seed)
    pairs = (loss, examples.targets(n_machines).ravel(), np.repeat(examples.costs, n_machines))
    dual = descent.dual.reshape(-1)
    budget = n_machines * rows.work + _OVERHEAD + len(table.weights) // 16
    while True:
        spent = 0
        for _ in range(50):
            if (spent := spent + descent.sweep() + _OVERHEAD // 100) > budget:
                break
        scores = score(table, rows, resources).reshape(-1)
        penalty = 0.5 * (inner(table.weights, table.weights) + inner(*[table.intercepts] * 2))
        objective = penalty + losses.loss_sum(*pairs, scores)
        bound = -penalty - losses.conjugate_sum(*pairs, dual, 1.0)
        yield Progress(table.weights, table.intercepts, descent.dual, objective, bound)
        losses.violations(*pairs, dual, scores, scores)
        descent.active.reshape(-1)[:] = (scores > -_BAND) & (pairs[2] > 0)


@borrowing
def _stiffen(table: Table, rows: Rows, first: int, dual: Array, stiffness: Array) -> None:
    for i in range(dual.shape[0]):
        for j in range(dual.shape[1]):
            size = 2.0 * abs(dual[i, j])
            if size > 0:
                stiffness[table.weights.size + j] += size * rows.bias**2
                for at in range(rows.indptr[first + i], rows.indptr[first + i + 1]):
                    slot = _slot(table, element(rows.indices, at), j)
                    stiffness[slot] += size * element(rows.values, at) ** 2


def stiffen(table: Table, rows: Rows, dual: Array, stiffness: Array) -> None:
    """Let the weights remember these samples, by the curvature that their loss has along each.

    That is 2|β|x²: the hinge is taken as a parabola with its slope β half a margin from the foot.
    `stiffness` is float32, with an entry for each weight and then for each intercept.
    """
    for some in slices(rows, rows.n_rows, dual.shape[1]):
        _stiffen(table, rows, some.start, dual[some], stiffness)


def learn_batch(
    table: Table, examples: Examples, stiffness: Array, seed: int, max_passes: int
) -> tuple[Array, Array, int]:
    """Lower ½ Σ (1 + stiffness)(w − w_before)² + the batch's loss, and stiffen, all in place.

    Returns the samples in the order that they were first met, their scores then, and the passes.
    """
    descent = _Descent(table, examples, stiffness, seed)
    descent.sweep()
    order, scores = descent.order, descent.met[descent.order]
    # A single step is exact for one sample.
    n_passes = min(max_passes, _BATCH_PASSES if descent.dual.size > 1 else 1)
    for _ in range(n_passes - 1):
        descent.active[order] = True
        descent.sweep()
    stiffen(table, examples.rows, descent.dual, stiffness)
    return order, scores, n_passes


@contextmanager
def undone_on_failure(table: Table, rows: Rows, stiffness: Array) -> Iterator[None]:
    """Guard the entries that these rows reach. Copying a table costs more than a small batch."""
    size, n_machines = len(table.weights), len(table.intercepts)
    touched: Array | slice = slice(size)
    if len(rows.indices) * n_machines < size // 4:
        touched = (rows.indices[:, None] >> table.shift) + np.arange(n_machines) & size - 1
    places = [(table.weights, touched), (table.intercepts, slice(None))]
    places += [(stiffness, touched), (stiffness, slice(size, None))]
    before = [array[where].copy() for array, where in places]
    try:
        yield
    except BaseException:
        for (array, where), values in zip(places, before, strict=True):
            array[where] = values
        raise
