"""Working-set SMO: the solver for any kernel.

Each round keeps the last working set's free variables, adds the worst violators of the
optimality conditions, optimises them on their own block of the Gram matrix, and then updates the
other variables' slopes from just those that moved.
"""

import numpy as np

from gramian._arrays import add_rows, read_only, simd
from gramian._gram import GramOperator
from gramian._runtime import Array, stop_if_cancelled
from gramian._solvers.smo import selection
from gramian._solvers.smo.problem import Problem, Status
from gramian._solvers.smo.search import FINAL_SHARE, ROUND_REDUCTION, Search, Settings
from gramian._solvers.smo.working_set import WorkingSet

WORKING_SET_SIZE = 512
# The cost of a block grows as the square of its size, and that of a product not at all.
_DEAR_WORKING_SET = 256
# A Newton step on more variables than this would hold up Ctrl-C.
_LARGEST_WORKING_SET = 1024
# A problem is hard if it takes more than this many steps for each variable.
_HARD_STEPS = 30
# Float32 kernel values may move the slopes that are probed by this share of the tolerance.
_SINGLE_SHARE = 0.125
_N_PROBES = 48
# The estimate of that error supposes that all support vectors are neighbours, so it may be this
# many tolerances. A cluster that is small enough to escape the probes then stays well below one.
_SINGLE_ESTIMATE = 2.0
# Narrowing empties the cache, so it has to drop a good share of the samples.
_SHRINK_SHARE = 0.7
_SHRINK_EVERY = 4


class Solver(Search):
    """`fitted` is K c for the coefficients c, if that is known."""

    def __init__(
        self,
        gram: GramOperator,
        problem: Problem,
        settings: Settings,
        beta: Array,
        fitted: Array | None = None,
    ) -> None:
        super().__init__(gram, problem, settings, beta)
        self.savings, size = gram.savings, len(beta)
        self.whole = size <= WORKING_SET_SIZE
        self.diagonal = np.zeros(size)
        self.taken = np.zeros(size, bool)
        if self.savings is not None and not self.whole:
            self.savings.use_single(
                _SINGLE_SHARE * settings.tol / 8 / min(problem.largest_variable(), 1)
            )
        dear = self.savings is not None and self.savings.has_dear_rounds
        largest = _LARGEST_WORKING_SET if dear else WORKING_SET_SIZE
        if self.savings is not None and self.savings.has_dear_blocks:
            largest = _DEAR_WORKING_SET
        # On a small problem, large blocks would add up to more than the whole matrix.
        capacity = min(largest, max(simd.padded(size // 8), WORKING_SET_SIZE // 2))
        self.working = WorkingSet(problem, size if self.whole else capacity)
        self.sets = [self.working]
        self._restart(fitted)
        self.next_growth: float = _HARD_STEPS * size

    def _restart(self, fitted: Array | None = None) -> None:
        """Make every variable active, and compute K c afresh."""
        self._focus_on(None)
        # Samples out of focus, each batch with the coefficients that its fitted values are for.
        self.dormant: list[tuple[Array, Array]] = []
        self.fitted = np.zeros(len(self.gram)) if fitted is None else fitted
        if self.whole:
            self._load(self.active)
        if fitted is None and len(nonzero := np.flatnonzero(self.beta)):
            self._add_to_fitted(nonzero, self.beta[nonzero])

    def _focus_on(self, samples: Array | None) -> None:
        """Update only these samples, or all, and work only on their variables."""
        self.rows, self.active = samples, np.arange(len(self.beta))
        self.focus: Array | slice = slice(None) if samples is None else samples
        if samples is not None:
            needed = np.zeros(len(self.gram), bool)
            needed[samples] = True
            self.active = self.active[needed[self.problem.samples]]
        if self.savings is not None:
            self.savings.focus(samples)

    def _load(self, variables: Array) -> None:
        block = self.working.prepare(variables, self.gram.dtype)
        self.gram.block(self.problem.samples[variables], block)
        self.diagonal[variables] = block.diagonal()

    def _add_to_fitted(self, variables: Array, changes: Array) -> None:
        samples = self.problem.samples
        if self.whole:
            sums = np.zeros(len(samples))
            add_rows(read_only(self.working.block), variables, changes, sums, 0, len(sums))
            self.fitted[samples] += sums
        else:
            self.fitted[self.focus] += self.gram.product(samples[variables], changes, self.rows)
            self.working.effort += 0.3 * len(variables) * len(self.active)

    def run(self) -> Status:
        tol, max_iter, shrinking, on_round, adaptive = self.settings
        n_rounds = 0
        rechecked, loosest = False, tol
        next_probe = _SINGLE_SHARE * tol
        while True:
            stop_if_cancelled()
            absolute, norm, scaled = selection.magnitudes(self.beta, self.diagonal)
            estimate = self._error * norm
            if estimate > next_probe:
                next_probe = min(1.5 * estimate, _SINGLE_ESTIMATE * tol)
                if estimate > _SINGLE_ESTIMATE * tol or not self._single_is_accurate():
                    self._use_double()
            self._survey()
            self.history.append((self.n_iter, self.gap))
            noise, floor = self._rounding(scaled)
            goal = max(tol, floor)

            if self.dormant and self.gap <= (goal if rechecked else 10 * goal):
                rechecked = True
                self._wake()
            elif self.gap <= goal:
                if adaptive and self.gap > floor and self._tighten(loosest, norm):
                    tol = self.settings.tol
                    next_probe = _SINGLE_SHARE * tol
                    self.history.pop()
                    continue
                if self._error * absolute <= _SINGLE_SHARE * tol or self._single_is_accurate():
                    return self._ending(noise)
                self._use_double()
            elif self.n_iter == max_iter:
                return Status.MAX_ITER
            elif max_iter < 0 and self._is_stalled():
                return Status.STALLED
            else:
                n_rounds += 1
                if shrinking and not self.whole and n_rounds % _SHRINK_EVERY == 0:
                    self._shrink()
                self._add_to_fitted(*self._round(max(FINAL_SHARE * tol, floor)))
                if on_round and on_round(self):
                    return Status.STOPPED

    def take_round(self) -> None:
        """Take one round if one is due, and leave it to the caller to bring `fitted` up to date."""
        self._survey()
        _, floor = self._rounding(selection.magnitudes(self.beta, self.diagonal)[2])
        if self.gap > max(self.settings.tol, floor):
            self._round(max(FINAL_SHARE * self.settings.tol, floor))

    @property
    def _error(self) -> float:
        return self.savings.error if self.savings is not None else 0.0

    def _round(self, closest: float) -> tuple[Array, Array]:
        """Return the variables that moved, and by how much."""
        problem, working = self.problem, self.working
        if not self.whole:
            self._grow()
            self._load(self._choose())
        target = closest if self.whole else max(closest, ROUND_REDUCTION * self.gap)
        before, fitted = (
            self.beta[working.variables],
            self.fitted[problem.samples[working.variables]],
        )
        values, n_steps = working.optimise(before, fitted, target, self._steps_left())
        self.n_iter += max(n_steps, 1)
        changes = values - before
        moved = np.flatnonzero(changes)
        self.beta[working.variables] = values
        working.effort += 5e4 + 5 * len(problem.gain)
        return working.variables[moved], changes[moved]

    def _grow(self) -> None:
        """On a hard problem, make room for all the free variables, for the Newton steps."""
        working, problem = self.working, self.problem
        if self.n_iter < self.next_growth or working.capacity >= _LARGEST_WORKING_SET:
            return
        self.next_growth = 1.5 * self.n_iter
        n_free = np.count_nonzero((self.beta > problem.lower) & (self.beta < problem.upper))
        if 2 * n_free > working.capacity:
            working.reserve(min(2 * working.capacity, _LARGEST_WORKING_SET))

    def _choose(self) -> Array:
        problem, last = self.problem, self.working.variables
        values = self.beta[last]
        free = last[(values > problem.lower[last]) & (values < problem.upper[last])]
        # The newest come first in a working set, so the oldest are the ones to leave.
        kept = free[: self.working.capacity // 2]
        chosen = np.empty(self.working.capacity, np.intp)
        count = selection.choose(
            self.urges, self.peaks, self.active, kept, self.n_iter, self.taken, chosen
        )
        return chosen[:count]

    def _shrink(self) -> None:
        """Stop updating samples whose variables sit at a bound with no partner to leave it."""
        if self.savings is not None and self.savings.caches_all:
            return
        urges = self.urges[:, : len(self.active)]
        opposite = self.peaks.reshape(-1, 2)[:, ::-1].reshape(-1, 1)
        needed = np.zeros(len(self.fitted), bool)
        needed[self.problem.samples[self.active[(urges >= -opposite).any(axis=0)]]] = True
        current = np.arange(len(needed))[self.focus]
        if np.count_nonzero(needed) > _SHRINK_SHARE * len(current):
            return
        self.dormant.append((current[~needed[current]], self.problem.coefficients(self.beta)))
        self._focus_on(np.flatnonzero(needed))
        self._survey()

    def _current_fitted(self) -> Array:
        fitted = self.fitted.copy()
        for samples, coefficients in self.dormant:
            changes = self.problem.coefficients(self.beta) - coefficients
            moved = np.flatnonzero(changes)
            fitted[samples] += self.gram.product(moved, changes[moved], samples)
        return fitted

    def _wake(self) -> None:
        self.fitted = self._current_fitted()
        self.dormant = []
        self._focus_on(None)

    def _use_double(self) -> None:
        assert self.savings is not None
        self.savings.use_double()
        self._restart()

    def _single_is_accurate(self) -> bool:
        """Check some support vectors in float64, since duplicates' errors add up in step."""
        coefficients = self.problem.coefficients(self.beta)
        support = np.flatnonzero(coefficients)
        current = np.arange(len(coefficients))[self.focus]
        probes = current[coefficients[current] != 0]
        probes = probes[:: max(len(probes) // _N_PROBES, 1)]
        assert self.savings is not None
        exact = self.savings.exact_product(support, coefficients[support], probes)
        error = np.abs(exact - self.fitted[probes]).max(initial=0)
        return bool(error <= _SINGLE_SHARE * self.settings.tol)
