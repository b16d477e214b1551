"""Kernel principal component analysis."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.sparse.linalg import eigsh
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, check_random_state
from sklearn.utils.extmath import randomized_svd
from sklearn.utils.validation import check_is_fitted

from gramian._base import BOOLEAN, COUNT, NON_NEGATIVE, POSITIVE_COUNT, one_of
from gramian._data import Samples, as_vectors
from gramian._estimator import (
    KernelLike,
    Tasks,
    WithKernelParams,
    atomic_fit,
    encode,
    is_precomputed,
)
from gramian._gram import Encoding, Projection
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Basis, rounding, solve_directly, solve_exact, whole_matrix
from gramian.approximation._base import (
    Centring,
    Transformer,
    draw_basis,
    output_dtype,
    warn_indefinite,
    warn_unused,
)

# As in scikit-learn, an eigenvalue below this share of the largest is 0.
_NEGLIGIBLE = 1e-12


class KernelPCA(Centring, Transformer, WithKernelParams):
    """Principal components in a kernel's feature space, exact or on a few centres.

    They come from the leading eigenvectors of the centred Gram matrix, for which n samples take
    8 n² bytes and up to O(n³) time. With m centres, the components are the best within their
    span, found in O(n m²) time and O(n n_components + m²) memory. A linear kernel gives the same
    components wherever the data lies.

    Parameters
    ----------
    n_components : int or None, default=None
        None keeps all that have a nonzero eigenvalue.
    kernel, gamma, degree, coef0, kernel_params, n_centers, n_jobs
        As in `KernelRidge`.
    alpha : float, default=1.0
        The ridge penalty of the inverse map.
    fit_inverse_transform : bool, default=False
        Learn a map back to X, by kernel ridge regression about its mean. It needs dense vectors.
    eigen_solver : "auto", "dense", "arpack" or "randomized", default="auto"
        "auto" takes "arpack" for fewer than 10 components of more than 200 samples or centres,
        and otherwise "dense".
    tol : float, default=0
    max_iter : int or None, default=None
        These two are for "arpack", which by default goes on to machine precision.
    iterated_power : int or "auto", default="auto"
        The number of power iterations for "randomized".
    remove_zero_eig : bool, default=False
        Drop components of eigenvalue 0, even if that leaves fewer than `n_components`.
    random_state : int, RandomState or None, default=None
        Draws the centres, and the start of an iterative solver.
    copy_X : bool, default=True
        Has no effect: the kept samples are always copied, and X is never changed.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        Of the centred Gram matrix, or of its approximation, in descending order.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
    X_fit_, support_, kernel_, n_features_in_, feature_names_in_
        As in `KernelRidge`.
    gamma_ : float
        For a named kernel on vectors.
    X_transformed_fit_, dual_coef_ : ndarray
        The inverse map's samples and coefficients.
    n_iter_ : int
        The products with the matrix that "arpack" made, or 1 for the other solvers.

    Examples
    --------
    >>> from gramian import KernelPCA
    >>> KernelPCA(1, kernel="rbf").fit_transform([[0.0], [0.1], [5.0]]).round(2)
    array([[-0.47],
           [-0.47],
           [ 0.94]])
    """

    dual_coef_: Array

    _constraints = {
        "n_components": [POSITIVE_COUNT, None],
        "alpha": [NON_NEGATIVE],
        "fit_inverse_transform": [BOOLEAN],
        "eigen_solver": [one_of("auto", "dense", "arpack", "randomized")],
        "tol": [NON_NEGATIVE],
        "max_iter": [POSITIVE_COUNT, None],
        "iterated_power": [COUNT, one_of("auto")],
        "remove_zero_eig": [BOOLEAN],
        "n_centers": [POSITIVE_COUNT, None],
        "copy_X": [BOOLEAN],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: KernelLike = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        n_centers: int | None = None,
        random_state: Any = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.n_centers = n_centers
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the components. X is samples, or a square matrix for "precomputed"."""
        samples = self._training_samples(X)
        originals = self._invertible(samples) if self.fit_inverse_transform else None
        self._warn_of_unused()
        encoded = self._centre(self._encode_all(samples))
        tasks = Tasks(self, X, y, None, 0)
        rng = check_random_state(self.random_state)
        if self.n_centers is None:
            support = np.arange(len(encoded))
            values, vectors, weights, offset = self._exact(encoded, rng)
        else:
            basis = draw_basis(encoded, self.n_centers, rng, Resources.of(self.n_jobs))
            support = basis.ids
            values, vectors, weights, offset = self._on_centers(encoded, basis, rng)
        signs = np.where(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))] < 0, -1, 1)
        self.eigenvalues_, self.eigenvectors_ = values, vectors * signs
        self._weights, self._offset = weights * signs, offset * signs
        self._n_features_out = len(values)
        self.__dict__.update(self._kept_attributes(samples, support))
        for name in ("gamma_", "X_transformed_fit_", "dual_coef_", "_mean"):
            self.__dict__.pop(name, None)
        if hasattr(self, "n_features_in_"):
            given = 1 / self.n_features_in_ if self.gamma is None else self.gamma
            self.gamma_ = getattr(self.kernel_, "gamma", given)
        if originals is not None:
            self._fit_inverse(originals, rng)
        tasks.finish()
        return self

    def _warn_of_unused(self) -> None:
        solver = f"with eigen_solver={self.eigen_solver!r}"
        if self.iterated_power != "auto" and self.eigen_solver != "randomized":
            warn_unused("iterated_power", self.iterated_power, solver)
        # The dense solver meets any tolerance, in one step.
        for name in ("tol", "max_iter") if self.eigen_solver == "randomized" else ():
            if value := getattr(self, name):
                warn_unused(name, value, f"{solver}: set iterated_power")

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and hasattr(self, "dual_coef_"):
            self._mean = np.zeros(self.dual_coef_.shape[1])

    def _exact(self, samples: Encoding, rng: np.random.RandomState) -> tuple[Array, ...]:
        """Eigenvalues, eigenvectors, and the weights and offset that project kernel values."""
        whole = self.n_components is None or self.n_components >= len(samples)
        matrix = whole_matrix(samples, Resources.of(self.n_jobs), 3 if whole else 2)
        means = matrix.mean(axis=0)
        noise = rounding(samples) * np.abs(matrix.diagonal()).sum()
        matrix -= means
        matrix -= (means - means.mean())[:, None]
        values, vectors = self._leading(matrix, noise, rng)
        weights = vectors * inverse_roots(values)
        weights -= weights.mean(axis=0)
        return values, vectors, weights, means @ weights

    def _on_centers(
        self, samples: Encoding, basis: Basis, rng: np.random.RandomState
    ) -> tuple[Array, ...]:
        size = len(samples)
        second, sums = basis.moments(samples, np.ones(size), np.ones((size, 1)))
        noise = rounding(samples) * np.trace(second)
        # Dependent centres were dropped, and their components have the eigenvalue 0.
        missing = min(self.n_components or 1, self.n_centers or size, size) - len(basis)
        scatter = np.pad(second - sums * sums.T / size, (0, max(missing, 0)))
        values, directions = self._leading(scatter, noise, rng)
        directions = directions[: len(basis)] * (values > 0)
        weights, offset = basis.whitening @ directions, sums[:, 0] @ directions / size
        vectors = Projection(basis.columns, weights)(samples, Resources.of(self.n_jobs))
        vectors -= offset
        vectors *= inverse_roots(values)
        return values, vectors, weights, offset

    def _leading(
        self, matrix: Array, noise: float, rng: np.random.RandomState
    ) -> tuple[Array, Array]:
        """The leading eigenpairs, with 0 for eigenvalues that are negative or within the noise."""
        size = len(matrix)
        wanted = min(self.n_components or size, size)
        solver, self.n_iter_ = self.eigen_solver, 1
        if solver == "auto":
            solver = "arpack" if size > 200 and wanted < 10 else "dense"
        if solver == "randomized":
            vectors, values, right = randomized_svd(
                matrix, wanted, n_iter=self.iterated_power, flip_sign=False, random_state=rng
            )
            values = values * np.sign(np.einsum("ij,ji->j", vectors, right))
        elif solver == "arpack" and wanted < size and matrix.any():
            values, vectors = self._arpack(matrix, wanted, rng)
        else:
            values, vectors = _dense_eigenpairs(matrix, wanted)
        order = np.argsort(-values, kind="stable")
        values, vectors = values[order], vectors[:, order]
        if values[-1] < -max(1e-5 * abs(values[0]), 16 * noise):
            warn_indefinite(self.kernel_, "its negative eigenvalues were set to 0")
        values[values <= max(_NEGLIGIBLE * values[0], 4 * noise)] = 0
        if self.remove_zero_eig or self.n_components is None:
            return values[values > 0], vectors[:, values > 0]
        return values, vectors

    def _arpack(self, matrix: Array, wanted: int, rng: np.random.RandomState) -> Any:
        self.n_iter_ = 0
        # ARPACK's tolerance turns absolute for eigenvalues far below 1.
        unit = float(np.abs(matrix.diagonal()).max()) or 1.0

        def multiply(vector: Array) -> Array:
            self.n_iter_ += 1
            # The symmetric product reads only half of the matrix.
            return linalg.blas.dsymv(1 / unit, matrix.T, vector)

        operator = sp.linalg.LinearOperator(matrix.shape, multiply, dtype=np.float64)
        start = rng.uniform(-1, 1, len(matrix))
        values, vectors = eigsh(
            operator, wanted, which="LA", tol=self.tol, maxiter=self.max_iter, v0=start
        )
        return values * unit, vectors

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the components of X, which the fit has already computed."""
        return self.fit(X, y)._training_scores().astype(output_dtype(X), copy=False)

    def _training_scores(self) -> Array:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def transform(self, X: Any) -> Array:
        """Return the projections on the components: float32 for float32 input."""
        rows = self._encode_test(X)
        scores = self._projection("_weights")(rows, Resources.of(self.n_jobs))
        scores -= self._offset
        return scores.astype(output_dtype(X), copy=False)

    def _invertible(self, samples: Samples) -> Array:
        if is_precomputed(self.kernel_):
            raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
        takes = getattr(self.kernel_, "sample_kind", "any")
        if sp.issparse(samples) or takes == "objects" or not hasattr(self, "n_features_in_"):
            raise ValueError("fit_inverse_transform needs X to be a dense matrix of numbers.")
        return as_vectors(samples)

    def _encode_scores(self, scores: Array) -> Encoding:
        check = getattr(self.kernel_, "_samples", as_vectors)
        return encode(self.kernel_, check(scores), Resources.of())

    def _fit_inverse(self, originals: Array, rng: np.random.RandomState) -> None:
        scores = self._training_scores()
        encoded = self._encode_scores(scores)
        alphas = np.full(originals.shape[1], float(self.alpha))
        self._mean = originals.mean(axis=0)
        problem = (encoded, originals - self._mean, np.ones(len(scores)), alphas)
        if self.n_centers is None:
            solution = solve_exact(*problem, Resources.of(self.n_jobs))
        else:
            basis = draw_basis(encoded, self.n_centers, rng, Resources.of(self.n_jobs))
            solution, scores = solve_directly(*problem, basis), scores[basis.ids]
        self.X_transformed_fit_, self.dual_coef_ = scores, solution.coefficients

    def inverse_transform(self, X: ArrayLike) -> Array:
        """Map components back to approximate samples. It needs `fit_inverse_transform`."""
        check_is_fitted(self)
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        scores = check_array(self._in_order(X), dtype=np.float64, input_name="X")
        if scores.shape[1] != len(self.eigenvalues_):
            raise ValueError(
                f"X has {scores.shape[1]} columns, but there are {len(self.eigenvalues_)} "
                "components."
            )
        inverse = Projection(self._encode_scores(self.X_transformed_fit_), self.dual_coef_)
        samples = inverse(self._encode_scores(scores), Resources.of(self.n_jobs)) + self._mean
        return samples.astype(output_dtype(X), copy=False)

    def _in_order(self, X: Any) -> Any:
        """Match a frame's columns to the components, if it has the names that `transform` gives."""
        if not nw.dependencies.is_into_dataframe(X):
            return X
        frame, names = nw.from_native(X), self.get_feature_names_out().tolist()
        return frame.select(names).to_native() if set(frame.columns) == set(names) else X


def inverse_roots(values: Array) -> Array:
    return 1 / np.sqrt(np.where(values > 0, values, np.inf))


def _dense_eigenpairs(matrix: Array, wanted: int) -> tuple[Array, Array]:
    size = len(matrix)
    if 4 * wanted < size:
        values, vectors = linalg.eigh(matrix, subset_by_index=(size - wanted, size - 1))
        # LAPACK can return too few of a subset that cuts through equal eigenvalues.
        if len(values) == wanted:
            return values, vectors
    values, vectors = linalg.eigh(matrix.T, driver="evd", overwrite_a=True, check_finite=False)
    return values[size - wanted :], vectors[:, size - wanted :]
