"""Each support vector machine as a `Problem`, and its solution as a decision function.

Every function takes sample weights and an optional `guess` at the coefficients. A sample of
weight 0 has no say, but still gets its decision value, which makes it a held-out sample.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gramian._gram import GramOperator, order_of, target_scale
from gramian._runtime import Array
from gramian._solvers.smo.interior import solve_either_way
from gramian._solvers.smo.problem import Problem, Solution, Status
from gramian._solvers.smo.search import Settings
from gramian._solvers.smo.selection import BOUND_SLACK

# Below this share of the size that it could have, a ν-classifier's margin is taken to be 0.
_NO_MARGIN = 1e-12
# An exact solution's margin is real if it is this many times the error of the slopes.
_CLEAR_MARGIN = 100
_REFINING_STEPS = 2_000_000


@dataclass
class Machine:
    """f(x) = Σ_i coefficients[i] k(x, x_i) + intercept"""

    coefficients: Array
    intercept: float
    decisions: Array
    """f at the training samples."""
    objective: float = 0.0
    n_iter: int = 0
    status: Status = Status.CONVERGED
    indefinite: bool = False
    degenerate: bool = False
    """Whether a ν-classifier found no margin, or one too small to divide by."""
    history: tuple[tuple[int, float], ...] = ()


class Labels(NamedTuple):
    """Each sample's class as +1 or −1, its own weight, and its class's weight."""

    signs: Array
    sample_weights: Array
    class_weights: Array

    @property
    def weights(self) -> Array:
        return self.sample_weights * self.class_weights


class Progress(NamedTuple):
    n_iter: int
    gap: float
    machine: Callable[[], Machine]


class Options(NamedTuple):
    """`on_round` is called after each round of the solver, and returns True to stop it."""

    tol: float
    max_iter: int
    shrinking: bool
    on_round: Callable[[Progress], bool] | None = None

    def after(self, n_iter: int) -> "Options":
        """The options for a further solve within the same limit on steps."""
        return self if self.max_iter < 0 else self._replace(max_iter=self.max_iter - n_iter)


def _problem(
    gain: Array, lower: Array, upper: Array, totals: tuple[float, ...], copies: int = 1
) -> Problem:
    """With two totals, the variables that can be negative make up the second group."""
    samples = np.arange(len(gain)) % (len(gain) // copies)
    groups = (lower < 0).astype(np.intp) if len(totals) == 2 else np.zeros(len(gain), np.intp)
    return Problem(gain, lower, upper, samples, groups, totals)


def _machine(problem: Problem, solution: Solution) -> Machine:
    intercept = float(solution.levels.sum() / len(solution.levels)) + problem.centre
    return Machine(
        problem.coefficients(solution.beta),
        intercept,
        solution.fitted + intercept,
        solution.objective,
        solution.n_iter,
        solution.status,
        solution.indefinite,
        history=solution.history,
    )


def _solve(
    gram: GramOperator,
    problem: Problem,
    options: Options,
    guess: Array | None,
    convert: Callable[[Problem, Solution], Machine] = _machine,
    eager: bool = False,
) -> Solution:
    tol = options.tol * problem.unit
    settings = Settings(tol, options.max_iter, options.shrinking, adaptive=bool(problem.gain.any()))
    on_round = options.on_round

    def report(n_iter: int, gap: float, solution: Callable[[], Solution]) -> bool:
        assert on_round is not None
        return on_round(Progress(n_iter, gap, lambda: convert(problem, solution())))

    return solve_either_way(gram, problem, settings, guess, report if on_round else None, eager)


def _bounds(signs: Array, sizes: Array) -> tuple[Array, Array]:
    return np.where(signs < 0, -sizes, 0.0), np.where(signs > 0, sizes, 0.0)


def _times(C: float, weights: Array) -> Array:
    """C times the weights, keeping zeros when C is infinite."""
    return np.where(weights > 0, C, 0.0) * weights


def _without_gains(
    signs: Array, weights: Array, totals: tuple[float, ...], kernel_spread: float
) -> Problem:
    """With no gains to set a scale, the unit is about what one support vector adds to a slope."""
    problem = _problem(np.zeros(len(signs)), *_bounds(signs, weights), totals)
    n_samples = np.count_nonzero(weights)
    # With a tiny ν, the total is spread over many samples, and none of them fills its box.
    typical = min(weights.sum() / n_samples, totals[0] / np.sqrt(n_samples))
    return problem._replace(unit=float(typical * order_of(kernel_spread)))


def hinge_problem(labels: Labels, C: float) -> Problem:
    return _problem(labels.signs, *_bounds(labels.signs, _times(C, labels.weights)), (0.0,))


def classify(
    gram: GramOperator, labels: Labels, options: Options, guess: Array | None, *, C: float
) -> Machine:
    problem = hinge_problem(labels, C)
    return _machine(problem, _solve(gram, problem, options, guess))


def classify_ramp(
    gram: GramOperator, labels: Labels, options: Options, guess: Array | None, *, C: float
) -> Machine:
    """The concave-convex procedure of Collobert, Sinz, Weston and Bottou (ICML 2006).

    The ramp is the hinge at 1 less a hinge at 0. Replacing the second by its tangent mirrors the
    box of each misclassified sample. No round raises the objective, so the set of them settles.
    """
    machine = classify(gram, labels, options, guess, C=C)
    signs, sizes = labels.signs, _times(C, labels.weights)
    outliers = np.zeros(len(signs), bool)
    seen = {np.packbits(outliers).tobytes()}
    while machine.status == Status.CONVERGED:
        # A decision within the solver's tolerance of 0 keeps its side, so that it can't flutter.
        outliers = signs * machine.decisions < np.where(outliers, options.tol, -options.tol)
        if (key := np.packbits(outliers).tobytes()) in seen:
            break
        seen.add(key)
        problem = _problem(signs, *_bounds(np.where(outliers, -signs, signs), sizes), (0.0,))
        solution = _solve(gram, problem, options.after(machine.n_iter), machine.coefficients)
        machine = replace(
            _machine(problem, solution.after(machine)),
            objective=solution.objective - sizes[outliers].sum(),
        )
    return machine


def classify_nu(
    gram: GramOperator, labels: Labels, options: Options, guess: Array | None, *, nu: float
) -> Machine:
    """Where ν asks for more than the lighter class has, all of that class is used.

    If class weights are to blame, ν instead sets the C of an ordinary weighted machine.
    """
    signs, plain = labels.signs, labels.sample_weights
    total, feasible = _class_total(signs, labels.weights, nu)
    plain_total, plain_feasible = _class_total(signs, plain, nu)
    if feasible or not plain_feasible:
        return _classify_nu(gram, signs, labels.weights, total, options, guess)
    first = _classify_nu(gram, signs, plain, plain_total, options, guess)
    C = np.abs(first.coefficients).sum() / (2 * plain_total)
    machine = classify(gram, labels, options.after(first.n_iter), first.coefficients, C=C)
    return replace(
        machine,
        objective=machine.objective + np.abs(machine.coefficients).sum(),
        n_iter=first.n_iter + machine.n_iter,
        degenerate=first.degenerate,
    )


def _class_total(signs: Array, weights: Array, nu: float) -> tuple[float, bool]:
    """What each class's variables sum to, and whether that is all that ν asks for."""
    wanted, lighter = (
        nu * weights.sum() / 2,
        min(weights[signs > 0].sum(), weights[signs < 0].sum()),
    )
    return min(wanted, lighter), wanted <= lighter * (1 + 1e-12)


def _classify_nu(
    gram: GramOperator,
    signs: Array,
    weights: Array,
    total: float,
    options: Options,
    guess: Array | None,
) -> Machine:
    problem = _without_gains(signs, weights, (total, -total), gram.spread)
    least_margin = _NO_MARGIN * total * np.abs(gram.diag()).max()

    def margin(solution: Solution) -> float:
        return float(solution.levels[1] - solution.levels[0]) / 2

    def has_margin(solution: Solution) -> bool:
        least = _CLEAR_MARGIN * solution.error if solution.exact else least_margin
        return margin(solution) > least

    def convert(problem: Problem, solution: Solution) -> Machine:
        machine = _machine(problem, solution)
        if not has_margin(solution):
            return replace(machine, degenerate=machine.status == Status.CONVERGED)
        scale = margin(solution)
        return replace(
            machine,
            coefficients=machine.coefficients / scale,
            intercept=machine.intercept / scale,
            decisions=machine.decisions / scale,
            objective=machine.objective / scale**2,
        )

    tol = options.tol
    solution = _solve(gram, problem, options, guess, convert)
    # Dividing by the margin magnifies the solver's error, so a small margin needs a closer solve.
    # One too small to find would take for ever, so that gets a limited number of steps.
    limit = _REFINING_STEPS + 10 * solution.n_iter if options.max_iter < 0 else options.max_iter
    while solution.status == Status.CONVERGED and not solution.exact:
        needed = options.tol * margin(solution) / problem.unit
        if tol <= 2 * needed:
            break
        if tol <= least_margin / problem.unit:
            # SMO can see no further, but on unscaled features the interior-point method can.
            rest = options._replace(tol=tol).after(solution.n_iter)
            closest = _solve(gram, problem, rest, solution.beta, convert, eager=True)
            return convert(problem, closest.after(solution) if closest.exact else solution)
        closer = options._replace(tol=max(needed, tol / 100), max_iter=limit - solution.n_iter)
        refined = _solve(gram, problem, closer, solution.beta, convert).after(solution)
        if refined.status == Status.MAX_ITER and options.max_iter < 0:
            machine = convert(problem, solution)
            return replace(machine, n_iter=refined.n_iter, degenerate=tol > 10 * needed)
        tol, solution = closer.tol, refined
    return convert(problem, solution)


def _two_sided(
    y: Array, weights: Array, C: float, epsilon: float, totals: tuple[float, ...]
) -> Problem:
    """A sample has one variable that pulls the function up, and one that pulls it down."""
    centre, unit = target_scale(y, weights)
    gains = np.concatenate([y - centre - epsilon, y - centre + epsilon])
    bounds = _bounds(np.repeat([1.0, -1.0], len(y)), np.tile(_times(C, weights), 2))
    return _problem(gains, *bounds, totals, copies=2)._replace(unit=unit, centre=centre)


def tube_problem(y: Array, weights: Array, C: float, epsilon: float) -> Problem:
    return _two_sided(y, weights, C, epsilon, (0.0,))


def _regress(
    gram: GramOperator, problem: Problem, options: Options, guess: Array | None
) -> Machine:
    if guess is not None:
        guess = np.concatenate([np.maximum(guess, 0), np.minimum(guess, 0)])
    return _machine(problem, _solve(gram, problem, options, guess))


def regress(
    gram: GramOperator,
    y: Array,
    weights: Array,
    options: Options,
    guess: Array | None,
    *,
    C: float,
    epsilon: float,
) -> Machine:
    return _regress(gram, tube_problem(y, weights, C, epsilon), options, guess)


def regress_nu(
    gram: GramOperator,
    y: Array,
    weights: Array,
    options: Options,
    guess: Array | None,
    *,
    C: float,
    nu: float,
) -> Machine:
    total = C * nu * weights.sum() / 2
    return _regress(gram, _two_sided(y, weights, C, 0.0, (total, -total)), options, guess)


def enclosing_problem(weights: Array, nu: float, kernel_spread: float) -> Problem:
    return _without_gains(np.ones(len(weights)), weights, (nu * weights.sum(),), kernel_spread)


def enclosing_offset(
    problem: Problem, beta: Array, fitted: Array, level: float, tol: float
) -> float:
    # Samples on the boundary scatter around it by the tolerance. Putting it just below them
    # all makes them inliers, so that at most a share ν of the training set is outside.
    offset = fitted[beta + BOUND_SLACK * beta.sum() < problem.upper].min(initial=-level)
    return offset - max(tol / 4, 1e-13 * abs(offset))


def enclose(
    gram: GramOperator, weights: Array, options: Options, guess: Array | None, *, nu: float
) -> Machine:
    """The one-class machine."""
    problem = enclosing_problem(weights, nu, gram.spread)

    def convert(problem: Problem, solution: Solution) -> Machine:
        level, tol = solution.levels[0], options.tol * problem.unit
        offset = enclosing_offset(problem, solution.beta, solution.fitted, level, tol)
        machine = _machine(problem, solution)
        return replace(machine, intercept=-offset, decisions=solution.fitted - offset)

    return convert(problem, _solve(gram, problem, options, guess, convert))
