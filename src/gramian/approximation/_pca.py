"""Kernel principal component analysis."""

from typing import NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from gramian._base import BOOLEAN, COUNT, NON_NEGATIVE, POSITIVE_COUNT, Fields, one_of
from gramian._data import as_vectors
from gramian._estimator import (
    Callbacks,
    Formula,
    KernelLike,
    TrainingSet,
    encode,
    fitting,
    is_precomputed,
    validated,
)
from gramian._gram import Encoding, Projection
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import solve_directly, solve_exact
from gramian.approximation._base import Centring, Transformer, output_dtype
from gramian.approximation._components import (
    Components,
    Eigensolver,
    components_on_centers,
    exact_components,
)
from gramian.approximation._steps import (
    Reader,
    Seed,
    centre,
    draw_basis,
    kept_fields,
    prepare,
    settings_of,
    warn_indefinite,
    warn_unused,
)


class KernelPCA(Centring, Transformer):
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

    eigenvalues_: Array
    eigenvectors_: Array
    gamma_: float
    n_iter_: int
    X_transformed_fit_: Array
    dual_coef_: Array
    _weights: Array
    _offset: Array
    _mean: Array

    _constraints = {
        "n_components": [POSITIVE_COUNT, None],
        "alpha": [NON_NEGATIVE],
        "fit_inverse_transform": [BOOLEAN],
        "eigen_solver": [one_of("auto", "dense", "arpack", "randomized")],
        "tol": [NON_NEGATIVE],
        "max_iter": [POSITIVE_COUNT, None],
        "iterated_power": [COUNT, one_of("auto")],
        "remove_zero_eig": [BOOLEAN],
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
        kernel_params: dict[str, object] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        remove_zero_eig: bool = False,
        n_centers: int | None = None,
        random_state: Seed = None,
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

    @fitting
    def fit(self, X: object, y: object = None) -> Self:
        """Find the components. X is samples, or a square matrix for "precomputed"."""
        resources, settings = Resources.of(self.n_jobs), settings_of(_Settings, self)
        data = prepare(Reader.of(self), X, resources)
        originals = _invertible(data) if self.fit_inverse_transform else None
        self._warn_of_unused()
        samples, origin = centre(data)
        monitor: Callbacks[Fields] = self._monitor(X, y, None, 0, dict)
        rng, solver = check_random_state(self.random_state), settings_of(Eigensolver, self)
        support, found = _train(samples, settings.n_centers, solver, rng, resources)
        if found.pairs.indefinite:
            warn_indefinite(data.kernel, "its negative eigenvalues were set to 0")
        fields = {**_fields(data, settings, support, found), "_origin": origin}
        if originals is not None:
            scores = found.pairs.vectors * np.sqrt(found.pairs.values)
            fields |= _inverse_map(data.kernel, scores, originals, settings, rng, resources)
        self._adopt(fields)
        monitor.finish()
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

    def fit_transform(self, X: object, y: object = None) -> Array:
        """Fit, and return the components of X, which the fit has already computed."""
        self.fit(X, y)
        return (self.eigenvectors_ * np.sqrt(self.eigenvalues_)).astype(output_dtype(X), copy=False)

    def transform(self, X: object) -> Array:
        """Return the projections on the components: float32 for float32 input."""
        resources = Resources.of(self.n_jobs)
        scores = self._times("_weights", self._encode_test(X, resources), resources)
        scores -= self._offset
        return scores.astype(output_dtype(X), copy=False)

    def formula(self) -> Formula:
        return Formula(self.kernel_, self.X_fit_, self._weights.T, -self._offset, self._origin)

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
        resources = Resources.of(self.n_jobs)
        columns = _encode_scores(self.kernel_, self.X_transformed_fit_, resources)
        rows = _encode_scores(self.kernel_, scores, resources)
        samples = Projection(columns, self.dual_coef_)(rows, resources) + self._mean
        return samples.astype(output_dtype(X), copy=False)

    def _in_order(self, X: object) -> object:
        """Match a frame's columns to the components, if it has the names that `transform` gives."""
        if not nw.dependencies.is_into_dataframe(X):
            return X
        frame, names = nw.from_native(X), self.get_feature_names_out().tolist()
        return frame.select(names).to_native() if set(frame.columns) == set(names) else X


class _Settings(NamedTuple):
    gamma: float | str | None
    alpha: float
    n_centers: int | None


def _train(
    samples: Encoding,
    n_centers: int | None,
    solver: Eigensolver,
    rng: np.random.RandomState,
    resources: Resources,
) -> tuple[Array, Components]:
    if n_centers is None:
        return np.arange(len(samples)), exact_components(samples, solver, rng, resources)
    basis = draw_basis(samples, n_centers, rng, resources)
    return basis.ids, components_on_centers(samples, basis, n_centers, solver, rng)


def _fields(data: TrainingSet, settings: _Settings, support: Array, found: Components) -> Fields:
    fields = {
        **kept_fields(data, support),
        "eigenvalues_": found.pairs.values,
        "eigenvectors_": found.pairs.vectors,
        "n_iter_": found.pairs.n_iter,
        "_weights": found.weights,
        "_offset": found.offset,
        "_n_features_out": len(found.offset),
    }
    if isinstance(n_features := fields.get("n_features_in_"), int):
        given = 1 / n_features if settings.gamma is None else settings.gamma
        fields["gamma_"] = getattr(data.kernel, "gamma", given)
    return fields


def _invertible(data: TrainingSet) -> Array:
    if is_precomputed(data.kernel):
        raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
    if sp.issparse(data.samples) or "n_features_in_" not in data.columns:
        raise ValueError("fit_inverse_transform needs X to be a dense matrix of numbers.")
    return as_vectors(data.samples)


def _encode_scores(kernel: KernelLike, scores: Array, resources: Resources) -> Encoding:
    return encode(kernel, validated(kernel, as_vectors(scores)), resources)


def _inverse_map(
    kernel: KernelLike,
    scores: Array,
    originals: Array,
    settings: _Settings,
    rng: np.random.RandomState,
    resources: Resources,
) -> Fields:
    encoded, mean = _encode_scores(kernel, scores, resources), originals.mean(axis=0)
    alphas = np.full(len(mean), float(settings.alpha))
    problem = (encoded, originals - mean, np.ones(len(scores)), alphas)
    if settings.n_centers is None:
        solution = solve_exact(*problem, resources)
    else:
        basis = draw_basis(encoded, settings.n_centers, rng, resources)
        solution, scores = solve_directly(*problem, basis), scores[basis.ids]
    return {"X_transformed_fit_": scores, "dual_coef_": solution.coefficients, "_mean": mean}
