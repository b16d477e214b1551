"""Principal components in feature space, from the leading eigenvectors of a centred matrix."""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.utils.extmath import randomized_svd

from gramian._gram import Encoding, Projection
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Basis, centre_matrix, rounding, whole_matrix

# As in scikit-learn, an eigenvalue below this share of the largest is 0.
_NEGLIGIBLE = 1e-12


class Eigensolver(NamedTuple):
    """These parameters of `KernelPCA`."""

    n_components: int | None
    eigen_solver: str
    tol: float
    max_iter: int | None
    iterated_power: int | str
    remove_zero_eig: bool


class Eigenpairs(NamedTuple):
    values: Array
    vectors: Array
    n_iter: int
    indefinite: bool


class Components(NamedTuple):
    """With k the kernel values of x against the kept samples, x has k @ weights − offset."""

    pairs: Eigenpairs
    weights: Array
    offset: Array


def exact_components(
    samples: Encoding, solver: Eigensolver, rng: np.random.RandomState, resources: Resources
) -> Components:
    whole = solver.n_components is None or solver.n_components >= len(samples)
    matrix = whole_matrix(samples, resources, 3 if whole else 2)
    noise = rounding(samples) * np.abs(matrix.diagonal()).sum()
    means = centre_matrix(matrix)
    pairs = _leading(matrix, noise, solver, rng)
    weights = pairs.vectors * _inverse_roots(pairs.values)
    weights -= weights.mean(axis=0)
    return _oriented(pairs, weights, means @ weights)


def components_on_centers(
    samples: Encoding, basis: Basis, n_centers: int, solver: Eigensolver, rng: np.random.RandomState
) -> Components:
    size = len(samples)
    second, sums = basis.moments(samples, np.ones(size), np.ones((size, 1)))
    # Dependent centres were dropped, and their components have the eigenvalue 0.
    missing = min(solver.n_components or 1, n_centers, size) - len(basis)
    scatter = np.pad(second - sums * sums.T / size, (0, max(missing, 0)))
    pairs = _leading(scatter, rounding(samples) * np.trace(second), solver, rng)
    directions = pairs.vectors[: len(basis)] * (pairs.values > 0)
    weights, offset = basis.whitening @ directions, sums[:, 0] @ directions / size
    vectors = Projection(basis.columns, weights)(samples, basis.resources)
    vectors -= offset
    vectors *= _inverse_roots(pairs.values)
    return _oriented(pairs._replace(vectors=vectors), weights, offset)


def _inverse_roots(values: Array) -> Array:
    return 1 / np.sqrt(np.where(values > 0, values, np.inf))


def _oriented(pairs: Eigenpairs, weights: Array, offset: Array) -> Components:
    """Make each eigenvector's largest entry positive."""
    vectors = pairs.vectors
    signs = np.where(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(offset))] < 0, -1, 1)
    return Components(pairs._replace(vectors=vectors * signs), weights * signs, offset * signs)


def _leading(
    matrix: Array, noise: float, solver: Eigensolver, rng: np.random.RandomState
) -> Eigenpairs:
    """The leading eigenpairs, with 0 for eigenvalues that are negative or within the noise."""
    size, method, n_iter = len(matrix), solver.eigen_solver, 1
    wanted = min(solver.n_components or size, size)
    if method == "auto":
        method = "arpack" if size > 200 and wanted < 10 else "dense"
    if method == "randomized":
        vectors, values, right = randomized_svd(
            matrix, wanted, n_iter=solver.iterated_power, flip_sign=False, random_state=rng
        )
        values = values * np.sign(np.einsum("ij,ji->j", vectors, right))
    elif method == "arpack" and wanted < size and matrix.any():
        values, vectors, n_iter = _arpack(matrix, wanted, solver, rng)
    else:
        values, vectors = _dense_eigenpairs(matrix, wanted)
    order = np.argsort(-values, kind="stable")
    values, vectors = values[order], vectors[:, order]
    indefinite = bool(values[-1] < -max(1e-5 * abs(values[0]), 16 * noise))
    values[values <= max(_NEGLIGIBLE * values[0], 4 * noise)] = 0
    if solver.remove_zero_eig or solver.n_components is None:
        values, vectors = values[values > 0], vectors[:, values > 0]
    return Eigenpairs(values, vectors, n_iter, indefinite)


def _arpack(
    matrix: Array, wanted: int, solver: Eigensolver, rng: np.random.RandomState
) -> tuple[Array, Array, int]:
    # ARPACK's tolerance turns absolute for eigenvalues far below 1.
    unit, n_products = float(np.abs(matrix.diagonal()).max()) or 1.0, 0

    def multiply(vector: Array) -> Array:
        nonlocal n_products
        n_products += 1
        # The symmetric product reads only half of the matrix.
        return linalg.blas.dsymv(1 / unit, matrix.T, vector)

    operator = LinearOperator(matrix.shape, multiply, dtype=np.float64)
    start = rng.uniform(-1, 1, len(matrix))
    values, vectors = eigsh(
        operator, wanted, which="LA", tol=solver.tol, maxiter=solver.max_iter, v0=start
    )
    return values * unit, vectors, n_products


def _dense_eigenpairs(matrix: Array, wanted: int) -> tuple[Array, Array]:
    size = len(matrix)
    if 4 * wanted < size:
        values, vectors = linalg.eigh(matrix, subset_by_index=(size - wanted, size - 1))
        # LAPACK can return too few of a subset that cuts through equal eigenvalues.
        if len(values) == wanted:
            return values, vectors
    values, vectors = linalg.eigh(matrix.T, driver="evd", overwrite_a=True, check_finite=False)
    return values[size - wanted :], vectors[:, size - wanted :]
