"""Learning a Gaussian process, choosing how to solve it, and turning the result into fields."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from gramian._base import Fields, warn
from gramian._estimator import Monitor, TrainingSet, is_precomputed
from gramian._gram import Origin, centred, diagonal, evaluate, has_fast_sums, probes
from gramian._runtime import SERIAL, Array
from gramian._solvers.lowrank import Posterior, Problem, exact_posterior, posterior_on_centers
from gramian._solvers.process import (
    LEAST_NOISE,
    Learned,
    NotDefiniteError,
    Solved,
    Task,
    learn,
    solve,
)
from gramian.approximation._process._preparing import Prepared, Settings, Units
from gramian.approximation._steps import checked_basis, kept_fields, warn_indefinite

# Learning takes a dozen factorisations where a fit takes one, so it stops being exact sooner.
_MOST_TO_LEARN_EXACTLY, _FEWEST_FOR_SUMS = 4000, 20_000
# Rough nanoseconds of the exact fit over n³, and the passes over the matrix that iterating takes.
_EXACT_COST, _TYPICAL_PASSES = 0.05, 25
# Below this share of the prior variance, a noise is too near rounding for a Cholesky factor.
_FAINT = 1e-9


def _fits(problem: Problem) -> bool:
    return 24.0 * len(problem.targets) ** 2 <= problem.resources.memory_bytes


def _is_exact(prepared: Prepared, settings: Settings) -> bool:
    """Whether to hold the whole matrix."""
    if settings.solver != "auto":
        return settings.solver == "exact"
    samples, targets, *_ = prepared.problem
    size = len(samples)
    if size <= _MOST_TO_LEARN_EXACTLY or is_precomputed(prepared.data.kernel):
        return True
    quicker = _EXACT_COST * size < _TYPICAL_PASSES * targets.shape[1] * (samples.cost + 1)
    # Iterating only approximates the variances, best in the few dimensions of fast sums.
    iterate = settings.optimize or (size >= _FEWEST_FOR_SUMS and has_fast_sums(samples))
    return (quicker or not iterate) and _fits(prepared.problem)


class _Training:
    def __init__(self, prepared: Prepared, settings: Settings) -> None:
        self.prepared, self.settings = prepared, settings
        self.iterative = settings.n_centers is None and not _is_exact(prepared, settings)
        if not (samples := prepared.problem.samples).trusted:
            # Learning and iterating read one triangle, and would never notice that it's asymmetric.
            evaluate.training_matrix(samples.take(probes(len(samples))), SERIAL)
        # The centres are those that the seed gives any other estimator.
        self.order = check_random_state(settings.random_state).permutation(
            len(prepared.problem.targets)
        )

    def learn(self, monitor: Monitor[Fields]) -> Learned | None:
        """None where the posterior can find the scale and the noise, and there is nothing else."""
        _, problem, _, _, family, scale, noise = self.prepared
        simple = all(each.is_open or (each.low == each.high).all() for each in (scale, noise))
        nothing_free = problem.scale is not None and problem.noise is not None
        if not family.parameters and (nothing_free or (simple and not self.iterative)):
            return None
        size, resources = len(problem.targets), problem.resources
        exact = self.settings.solver == "exact" or size <= _MOST_TO_LEARN_EXACTLY
        if exact := exact and not self.iterative:
            advice = "Set solver='cg', or n_centers."
            resources.require(24.0 * size**2, f"The exact likelihood of {size:,} samples", advice)
        jitter, limit = LEAST_NOISE * self.iterative, self.settings.max_iter
        task = Task(family, problem.targets, problem.fit_mean, scale, noise, exact, jitter, limit)

        def on_step(so_far: Learned) -> bool:
            return monitor.step("learn", lambda: self.finish(so_far, Monitor()))

        if (learned := learn(task, self.order, on_step, resources)) is None:
            if self.iterative or not simple:
                raise NotDefiniteError
            warn_indefinite(self.prepared.data.kernel, "its parameters were not learned")
        elif not learned.converged:
            warn(
                f"The likelihood was still rising after max_iter={limit} steps. Raise max_iter.",
                ConvergenceWarning,
            )
        return learned

    def finish(self, learned: Learned | None, monitor: Monitor[Fields]) -> Fields:
        data, problem, units, origin, family, scale, noise = self.prepared
        if learned is not None and family.parameters:
            data = replace(data, kernel=family.kernel(learned.point))
            samples = family.encode(learned.point)
            samples, origin = centred(samples) if problem.fit_mean else (samples, [])
            problem = problem._replace(samples=samples)
        if learned is not None:
            prior = np.abs(diagonal(problem.samples)).mean() * learned.scale
            # The noise was learned on top of the jitter.
            total = learned.noise + self.iterative * LEAST_NOISE * prior
            # The posterior's own search sees what centres miss, and resolves the faintest noise.
            again = self.settings.n_centers or (total < _FAINT * prior).any()
            again = again and not self.iterative
            problem = problem._replace(
                scale=None if again and scale.is_open else np.clip(learned.scale, *scale[1:]),
                noise=None if again and noise.is_open else np.clip(total, *noise[1:]),
            )
        n_steps = 0 if learned is None else learned.n_iter
        if self.iterative:
            return self._iterate(data, problem, origin, n_steps, monitor)
        if self.settings.n_centers is None:
            support, posterior = np.arange(len(problem.samples)), exact_posterior(problem)
        else:
            centers = self.order[: self.settings.n_centers]
            basis = checked_basis(problem.samples, centers, problem.resources)
            trace = diagonal(problem.samples).sum()
            support, posterior = basis.ids, posterior_on_centers(problem, basis, trace)
        if posterior.indefinite:
            warn_indefinite(data.kernel, "only its positive part was used")
        common = {"_origin": origin, "n_iter_": max(n_steps, 1)}
        return {**kept_fields(data, support), **posterior_fields(posterior, units), **common}

    def _iterate(
        self,
        data: TrainingSet,
        problem: Problem,
        origin: Origin,
        n_steps: int,
        monitor: Monitor[Fields],
    ) -> Fields:
        samples, targets, fit_mean, noises, scales, resources = problem
        assert noises is not None
        assert scales is not None
        limits, units = (self.settings.tol, self.settings.max_iter), self.prepared.units
        done: list[Solved] = []
        stopped = False

        def one(j: int, on_step: Callable[[Callable[[], Solved]], bool]) -> Solved:
            own = targets[:, j], scales[j], noises[j]
            return solve(samples, *own, fit_mean, limits, on_step, resources)

        def fields(solved: list[Solved]) -> Fields:
            # Targets that the fit has not got to are given one step.
            solved = solved + [one(j, lambda _: True) for j in range(len(solved), len(scales))]
            n_dimensions = len(samples) - fit_mean
            misfits = np.array([each.misfit for each in solved])
            terms = misfits / scales + n_dimensions * np.log(2 * np.pi * scales)
            ratios = np.array([each.kriging.ratio for each in solved])
            noise = ratios * scales if self.prepared.noise.is_open else noises
            likelihood = -(terms.sum() + sum(each.log_determinant for each in solved)) / 2
            coefficients = np.column_stack([each.coefficients for each in solved])
            levels = np.array([each.level for each in solved])
            krigings = [
                tuple(each.kriging._replace(allowed=float(each.kriging.allowed * size)))
                for each, size in zip(solved, units.sizes, strict=True)
            ]
            return {
                **kept_fields(data, np.arange(len(samples))),
                **_in_units(noise, scales, likelihood, coefficients, levels, units),
                "_krigings": krigings,
                "_origin": origin,
                "n_iter_": n_steps + sum(each.n_iter for each in solved),
            }

        def on_step(current: Callable[[], Solved]) -> bool:
            nonlocal stopped
            stopped = monitor.step("solve", lambda: fields([*done, current()]))
            return stopped

        while len(done) < len(scales) and not stopped:
            done.append(one(len(done), on_step))
        if not all(each.converged for each in done):
            warn(
                f"Conjugate gradients stopped short of tol, with max_iter={limits[1]}. "
                "Raise max_iter, or the noise if it is nearly 0.",
                ConvergenceWarning,
            )
        return fields(done)


def train(prepared: Prepared, settings: Settings, monitor: Monitor[Fields]) -> Fields:
    training = _Training(prepared, settings)
    try:
        learned = training.learn(monitor)
        # A callback that ends the learning still gets a model that is solved.
        return training.finish(learned, Monitor() if learned and learned.stopped else monitor)
    except NotDefiniteError:
        chosen = training.iterative and settings.solver == "auto" and not settings.optimize
        if chosen and _fits(prepared.problem):
            # The exact fit can use the kernel's positive part.
            return train(prepared, settings._replace(solver="exact"), monitor)
        raise ValueError(
            f"The kernel {prepared.data.kernel!r} is indefinite on this data, so it is no "
            "covariance. Choose another, or set n_centers to use its positive part."
        ) from None


def _in_units(
    noise: Array, scale: Array, likelihood: float, coefficients: Array, level: Array, units: Units
) -> Fields:
    offsets, sizes, is_vector = units

    def shaped(values: Array) -> float | Array:
        return float(values[0]) if is_vector else values

    return {
        "dual_coef_": (coefficients * sizes)[:, 0 if is_vector else slice(None)],
        "mean_": shaped(offsets + level * sizes),
        "noise_": shaped(noise * sizes**2),
        "scale_": shaped(scale * sizes**2),
        "log_marginal_likelihood_value_": float(likelihood),
    }


def posterior_fields(posterior: Posterior, units: Units) -> Fields:
    """The posterior in the units of y."""
    return {
        **_in_units(*posterior[:5], units),
        "_root": posterior.root,
        "_root_offset": posterior.root_offset,
        "_gains": posterior.gains,
        "_triangular": posterior.triangular,
        "_centroid": posterior.centroid,
        "_centroid_norm": float(posterior.centroid_norm),
        "_excess": float(posterior.excess),
        "_floor": posterior.floor * units.sizes**2,
    }
