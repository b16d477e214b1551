"""One machine of a multiple-kernel fit, which keeps K_j c for every kernel j.

New weights then cost no kernel value, and the SMO solver carries on from where it was.
"""

import math

import numpy as np

from gramian._arrays import Ids, simd
from gramian._runtime import Array
from gramian._solvers.mkl import kernel_weights
from gramian._solvers.mkl.bank import Bank, Mixture
from gramian._solvers.smo import (
    Machine,
    Problem,
    Settings,
    Solver,
    Status,
    enclosing_offset,
    selection,
)

# With several kernels behind each value, larger working sets than a single machine's pay.
_WORKING_SET_SIZES = (256, 1024)
_HESSIAN_SAMPLES = 512
# A target this many units from the median is an outlier.
_WILD_GAIN = 3.0
# In rough nanoseconds, not counting the kernels: when callbacks are due again.
_LONGEST_HOLD = 5e8


class Member:
    """One of the machines that share the weights, on the samples `ids`, or with None on all."""

    def __init__(self, problem: Problem, ids: Array | None = None) -> None:
        self.problem, self.ids = problem, ids
        self.beta = problem.feasible()
        self.working_set: Array = np.empty(0, np.intp)
        self.n_steps = 0
        self.violation = self.gap = math.inf
        self.indefinite = False

    def reset(self, n_kernels: int) -> None:
        size = self.problem.samples[-1] + 1
        self.outputs = np.zeros((n_kernels, size))
        """K_j c for each kernel."""
        self.known = [np.zeros(size), np.zeros(size)]
        """The c behind the outputs of the kernels of weight 0, and of the others."""

    def follow(self, bank: Bank, weights: Array, live: bool) -> None:
        """Bring the outputs up to date, for the kernels that have weight or for the others."""
        coefficients = self.problem.coefficients(self.beta)
        kernels = np.flatnonzero(((weights > 0) == live) & (bank.scales > 0))
        bank.add_products(kernels, self.ids, coefficients - self.known[live], self.outputs)
        self.known[live] = coefficients

    def assess(self, weights: Array) -> None:
        """Work out the intercept, the dual's value and the gap at these weights."""
        problem, beta = self.problem, self.beta
        self.fitted = np.einsum("j,ji->i", weights, self.outputs)
        slopes = problem.gain - self.fitted[problem.samples]
        rise = slopes[beta < problem.upper].max(initial=-np.inf)
        self.violation = max(rise - slopes[beta > problem.lower].min(initial=np.inf), 0.0)
        self.intercept = float(selection.find_levels(problem, beta, slopes)[0])
        if any(problem.totals):
            self.intercept = -enclosing_offset(
                problem, beta, self.fitted, self.intercept, self.violation
            )
        self.gap = selection.duality_gap(problem, beta, slopes, np.array([self.intercept]))
        self.value = float((beta * (problem.gain + slopes)).sum() / 2)

    def improve(self, bank: Bank, weights: Array, reduction: float, hold: bool) -> float:
        """Run SMO, and return its effort, which is 0 if float64 allows no step.

        It takes one round. Or, to `hold` the weights until the violation has fallen to the share
        `reduction`, it takes many, which can cache the weighted sum and set samples aside.
        """
        if not self.violation:
            return 0.0
        tol = reduction * self.violation
        if hold and (gram := bank.held_sum(weights, self.ids)) is not None:
            settings = Settings(tol, on_round=lambda now: now.effort > _LONGEST_HOLD)
            solver = Solver(gram, self.problem, settings, self.beta)
            solver.n_iter = self.n_steps
            solver.run()
        else:
            solver = self._take_round(Mixture(bank, weights, self.ids), tol)
        if solver.n_iter == self.n_steps:
            return 0.0
        self.working_set, self.n_steps = solver.working.variables, solver.n_iter
        self.indefinite |= solver.working.indefinite
        self.follow(bank, weights, live=True)
        self.assess(weights)
        return solver.working.effort

    def _take_round(self, mixture: Mixture, tol: float) -> Solver:
        """Resume where the last round ended. `follow` then updates K c, kernel by kernel."""
        solver = Solver(mixture, self.problem, Settings(tol), self.beta, self.fitted)
        solver.n_iter, working = self.n_steps, solver.working
        if not solver.whole:
            working.reserve(int(np.clip(simd.padded(len(mixture) // 4), *_WORKING_SET_SIZES)))
            working.variables = self.working_set
        solver.take_round()
        return solver

    @property
    def coefficients(self) -> Array:
        return self.known[True]

    def reach(self, kernel_size: float) -> float:
        """About the share of the objective that depends on the model.

        It is small where the decision values and their terms span little of the problem's unit,
        as with a small C, or where a few wild targets make up most of the loss.
        """
        if any(self.problem.totals):
            return 1.0
        span = max(np.ptp(self.fitted), np.linalg.norm(self.beta) * kernel_size)
        gain, unit = self.problem.gain, self.problem.unit
        wild = self.beta @ (gain - gain.clip(-_WILD_GAIN * unit, _WILD_GAIN * unit))
        return float(min(span / unit, abs(1 - wild / self.value) if self.value else 1.0))

    def energies(self) -> Array:
        return np.einsum("ji,i->j", self.outputs, self.coefficients)

    def positions(self) -> Ids:
        """Where its samples are in the bank."""
        return slice(None) if self.ids is None else self.ids

    def curvature(self, bank: Bank, weights: Array, softness: float) -> Array:
        """Its share of the Hessian in the weights, from a sample of the free variables."""
        problem = self.problem
        free = np.flatnonzero((self.beta > problem.lower) & (self.beta < problem.upper))
        if (n_free := len(free)) < 2:
            return np.zeros((len(bank), len(bank)))
        free = np.random.default_rng(0).permutation(free)[:_HESSIAN_SAMPLES]
        samples = problem.samples[free]
        block: Array = np.empty((len(free), len(free)), bank.dtype)
        Mixture(bank, weights, self.ids).block(samples, block)
        # Where the block is nearly singular, it is their boxes that hold the coefficients back.
        reach = np.abs(self.fitted).mean() / (problem.upper - problem.lower)[free]
        rounding = 100 * np.finfo(bank.dtype).eps * np.abs(block.diagonal()).max()
        ridge = softness * reach + rounding
        return kernel_weights.curvature(block, self.outputs[:, samples], n_free, ridge)

    def machine(self, status: Status) -> Machine:
        intercept = self.intercept + self.problem.centre
        return Machine(
            self.coefficients,
            intercept,
            self.fitted + intercept,
            -self.value,
            self.n_steps,
            status,
            self.indefinite,
        )
