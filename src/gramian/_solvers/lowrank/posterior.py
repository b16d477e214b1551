"""The posterior of a Gaussian process, y ~ N(mean, scale K + noise I), for each column of y.

A mean that is to be fitted has a flat prior. That is the same as centring the targets and the
samples in feature space, since the average of y then says nothing about the function, and fixes
its level to within noise / n. The likelihood is that of the other n − 1 directions (REML).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank.centers import Basis
from gramian._solvers.lowrank.cholesky import inverse_transposed, noise_level, rounding
from gramian._solvers.lowrank.evidence import Evidence
from gramian._solvers.lowrank.ridge import centre_matrix, shifted_cholesky, whole_matrix

# Rounding alone makes eigenvalues of up to this share of the matrix's norm.
_RESOLUTION = 16 * float(np.finfo(np.float64).eps)
# A share of the targets' squared length, and a relative difference, that rounding explains.
_NO_RESIDUAL, _NO_DIFFERENCE = 1e-9, 1e-10


class Problem(NamedTuple):
    samples: Encoding
    targets: Array  # less the given mean, or their average
    fit_mean: bool
    noise: Array | None  # for each target, or None to fit it
    scale: Array | None
    resources: Resources


class Posterior(NamedTuple):
    """With k the kernel values of x against the kept samples, the mean at x is
    k @ coefficients + level.

    Let μ be the samples' centroid in feature space, or 0 if the mean is given. With
    z = k @ root − root_offset and t = ⟨φ(x) − μ, μ⟩ = k @ centroid − centroid_norm, the variance is
    scale (‖φ(x) − μ‖² − z² @ gains + excess t²) + floor.
    """

    noise: Array
    scale: Array
    log_likelihood: float
    coefficients: Array
    level: Array
    root: Array
    root_offset: Array
    gains: Array
    centroid: Array | None
    centroid_norm: float
    floor: Array
    excess: float = 0.0
    triangular: bool = False
    indefinite: bool = False


def exact_posterior(problem: Problem) -> Posterior:
    return _by_cholesky(problem) or _by_spectrum(problem)


def _centred_matrix(problem: Problem) -> tuple[Array, Array, float]:
    """The Gram matrix, the column means that were taken out of it, and its mean diagonal before."""
    matrix = whole_matrix(problem.samples, problem.resources, 3)
    height = float(np.abs(matrix.diagonal()).mean())
    return matrix, centre_matrix(matrix) if problem.fit_mean else np.zeros(len(matrix)), height


def _floor(problem: Problem, noise: Array, scale: Array, height: float) -> Array:
    """The variance of a fitted level, and what rounding hides of the prior's."""
    return problem.fit_mean * noise / len(problem.targets) + _RESOLUTION * height * scale


def _by_cholesky(problem: Problem) -> Posterior | None:
    """With nothing to search for, a factorisation is several times quicker than the spectrum."""
    _, targets, fit_mean, noise, scale, _ = problem
    if noise is None or scale is None or np.ptp(noise / scale) > 0:
        return None
    matrix, means, height = _centred_matrix(problem)
    size, ratio = len(matrix), noise[0] / scale[0]
    if fit_mean:
        # Centring leaves constants the eigenvalue 0. They get another, whose effects are undone.
        matrix += height
    if (lower := shifted_cholesky(matrix, ratio)) is None:
        return None
    root = inverse_transposed(lower)
    whitened = root.T @ targets
    coefficients = root @ whitened
    log_determinant, excess = 2 * np.log(lower.diagonal()).sum(), 0.0
    if fit_mean:
        coefficients -= coefficients.mean(axis=0)
        log_determinant -= np.log(size * height + ratio)
        excess = size / (size * height + ratio)
    complexity = log_determinant + (size - fit_mean) * np.log(2 * np.pi * scale)
    return Posterior(
        noise,
        scale,
        log_likelihood=-0.5 * (np.square(whitened).sum(axis=0) / scale + complexity).sum(),
        coefficients=coefficients,
        level=-means @ coefficients,
        root=root,
        root_offset=means @ root,
        gains=np.ones(targets.shape),
        centroid=np.full(size, 1 / size) if fit_mean else None,
        centroid_norm=means.mean(),
        floor=_floor(problem, noise, scale, height),
        excess=excess,
        triangular=True,
    )


def _maximise(
    problem: Problem,
    values: Array,
    energies: Array,
    rests: Array,
    lost_trace: float,
    copies: Array,
) -> tuple[Array, Array, float]:
    """Each target's noise and scale, and the log likelihood of them all."""
    n_dimensions, found = len(problem.targets) - problem.fit_mean, []
    for j, rest in enumerate(rests):
        evidence = Evidence(values, energies[:, j], rest, lost_trace, n_dimensions)
        noise, scale = (
            None if each is None else each[j] for each in (problem.noise, problem.scale)
        )
        noise, scale = evidence._replace(n_dimensions=n_dimensions - copies[j]).maximise(
            noise, scale
        )
        found.append((noise, scale, float(evidence(noise, scale))))
    noises, scales, likelihoods = np.array(found).T.copy()
    return noises, scales, likelihoods.sum()


def _count_copies(vectors: Array, values: Array, target: Array) -> int:
    """How many rows repeat another's sample and target, unless most do.

    Taken as new measurements, a few copied rows would prove that there is no noise at all.
    """
    marks = vectors @ (values * np.sin(np.arange(1, len(values) + 1)))
    order = np.lexsort((marks, target))
    alike = np.abs(np.diff(marks[order])) <= _NO_DIFFERENCE * np.abs(marks).max()
    count = int(np.count_nonzero(alike & (np.diff(target[order]) == 0)))
    return count if 2 * count <= len(target) else 0


def _by_spectrum(problem: Problem) -> Posterior:
    matrix, means, height = _centred_matrix(problem)
    size = len(matrix)
    values, vectors = linalg.eigh(matrix.T, driver="evd", overwrite_a=True, check_finite=False)
    norm = max(np.abs(values).max(), size * abs(means.mean()))
    # A matrix that came in float32 shows its coarser rounding in its negative eigenvalues.
    blur = np.clip(-2 * values[0], _RESOLUTION * norm, 16 * rounding(problem.samples) * norm)
    # What the kernel can't express is noise, and must not reach the coefficients.
    n_null = np.count_nonzero(values <= blur)
    indefinite = min(values[0], size * means.mean()) < -1e-5 * norm
    along = vectors.T @ problem.targets
    rests = np.square(along[:n_null]).sum(axis=0)
    values, along, root = values[n_null:], along[n_null:], vectors[:, n_null:]
    # Rounding mixes constants into the eigenvectors, where small eigenvalues would magnify them.
    root = root - (root.mean(axis=0) if problem.fit_mean else 0)

    energies, copies = np.square(along), np.zeros(len(rests), int)
    if n_null > problem.fit_mean:
        for j in np.flatnonzero(rests <= _NO_RESIDUAL * energies.sum(axis=0)):
            copies[j] = min(
                _count_copies(root, values, problem.targets[:, j]), n_null - problem.fit_mean
            )
    noise, scale, log_likelihood = _maximise(problem, values, energies, rests, 0.0, copies)
    gains = 1 / (values[:, None] + noise / scale)
    coefficients = root @ (along * gains)
    return Posterior(
        noise,
        scale,
        log_likelihood,
        coefficients,
        level=-means @ coefficients,
        root=root,
        root_offset=means @ root,
        gains=gains,
        centroid=np.full(size, 1 / size) if problem.fit_mean else None,
        centroid_norm=means.mean(),
        floor=_floor(problem, noise, scale, height),
        indefinite=bool(indefinite),
    )


def posterior_on_centers(problem: Problem, basis: Basis, trace: float) -> Posterior:
    """Titsias's approximation, given the trace of the whole Gram matrix."""
    targets, size = problem.targets, len(problem.targets)
    ones = np.ones(size)
    second, sums = basis.moments(problem.samples, ones, np.column_stack([ones, targets]))
    lost_trace = trace - np.trace(second)
    if lost_trace <= noise_level(problem.samples) * trace:
        lost_trace = 0.0
    means = problem.fit_mean * sums[:, 0] / size
    second -= size * np.outer(means, means)
    values, vectors = linalg.eigh(second, driver="evd", overwrite_a=True, check_finite=False)
    clear = values > _RESOLUTION * max(values.max(initial=0), size * means @ means)
    values, vectors = values[clear], vectors[:, clear]
    along = vectors.T @ (sums[:, 1:] - np.outer(means, targets.sum(axis=0)))
    energies, totals = np.square(along) / values[:, None], np.square(targets).sum(axis=0)
    rests = np.maximum(totals - energies.sum(axis=0), _RESOLUTION * totals)

    copies = np.zeros(len(rests), int)
    noise, scale, log_likelihood = _maximise(problem, values, energies, rests, lost_trace, copies)
    shifted = values[:, None] + noise / scale
    root, root_offset = basis.whitening @ vectors, means @ vectors
    return Posterior(
        noise,
        scale,
        log_likelihood,
        coefficients=root @ (along / shifted),
        level=-root_offset @ (along / shifted),
        root=root,
        root_offset=root_offset,
        gains=values[:, None] / shifted,
        centroid=basis.whitening @ means if problem.fit_mean else None,
        centroid_norm=means @ means,
        floor=_floor(problem, noise, scale, abs(trace) / size),
    )
