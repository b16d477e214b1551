"""The Nyström feature map."""

from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_random_state

from gramian._base import (
    ARRAY_LIKE,
    NON_NEGATIVE,
    POSITIVE_COUNT,
    REAL,
    Fields,
    derived,
    one_of,
    warn,
)
from gramian._data import Samples, as_vectors
from gramian._estimator import (
    KernelLike,
    Monitor,
    Support,
    TrainingSet,
    encode,
    fitting,
    is_precomputed,
)
from gramian._gram import Encoding, Projection, evaluate
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import (
    Basis,
    PartialCholesky,
    best_pivots,
    greedy_pivots,
    noise_level,
    rounding,
)
from gramian.approximation._base import LandmarkMap, output_dtype, project
from gramian.approximation._kmeans import cluster_means
from gramian.approximation._steps import (
    Reader,
    Seed,
    prepare,
    settings_of,
    warn_if_remote,
    warn_indefinite,
    warn_unused,
)
from gramian.kernels import Kernel

# A Cholesky factor that overshoots the diagonal by more than this is not trusted.
_ROUNDING_DEFICIT = 1e-8
_N_COMPONENTS, _N_CANDIDATES = 100, 59


class Nystroem(LandmarkMap):
    """Features Z with Z Zᵀ = K[:, L] K[L, L]⁺ K[L, :] ≈ K, for landmarks L.

    With the same arguments, it gives scikit-learn's landmarks and Z Zᵀ. The features are a
    rotation of scikit-learn's, because a triangular root of K[L, L] halves the work. For m
    landmarks, a fit costs O(m³) once they are chosen, and a sample m kernel values and m² / 2
    multiply-adds.

    Parameters
    ----------
    kernel : str, Kernel, callable or "precomputed", default="rbf"
        A name is one of `sklearn.metrics.pairwise_kernels`. A callable takes two single samples.
    gamma, coef0, degree : float, default=None
        For a named kernel. None means 1 / n_features, 1 and 3. `gamma` may also be "scale".
    kernel_params : dict, default=None
        Keyword arguments for a callable, or `gamma`, `coef0` and `degree` for a named kernel.
    n_components : int, default=100
        The number of landmarks, unless they are given.
    landmarks : "uniform", "kmeans", "greedy" or array of int, default="uniform"
        Samples drawn at random; the means of clusters, for vectors only; samples chosen one by
        one to remove the most from trace(K − Z Zᵀ); or the samples at these positions.
    n_candidates : int or None, default=59
        How many random samples each greedy step compares, at n (kernel value + m) each for n
        samples. The best of 59 is among the best 5% with probability 0.95. None compares all of
        them, for n² kernel values a step.
    random_state : int, RandomState or None, default=None
    n_jobs : int, default=None
        As in `SVC`.

    Attributes
    ----------
    components_ : array, sparse matrix, data frame or list
        The landmarks. Empty for "precomputed".
    component_indices_ : ndarray of shape (n_components,)
        Their positions in X, or None for "kmeans".
    normalization_ : ndarray of shape (n_components, n_components)
        Z = K[:, L] @ normalization_.T. If K[L, L] is singular, the last features are 0.
    kernel_, n_features_in_, feature_names_in_
        As in `SVC`.

    Examples
    --------
    >>> from gramian import Nystroem
    >>> Z = Nystroem(gamma=0.5, landmarks=[0, 2]).fit_transform([[0], [1], [2]])
    >>> (Z @ Z.T).round(2)
    array([[1.  , 0.61, 0.14],
           [0.61, 0.65, 0.61],
           [0.14, 0.61, 1.  ]])
    """

    component_indices_: Array | None
    # The order of the landmarks in which the weights are triangular, if there is one.
    _order: Array | None

    _constraints = {
        "coef0": [REAL, None],
        "degree": [NON_NEGATIVE, None],
        "n_components": [POSITIVE_COUNT],
        "landmarks": [one_of("uniform", "kmeans", "greedy"), ARRAY_LIKE],
        "n_candidates": [POSITIVE_COUNT, None],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        gamma: float | str | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, object] | None = None,
        n_components: int = _N_COMPONENTS,
        landmarks: str | ArrayLike = "uniform",
        n_candidates: int | None = _N_CANDIDATES,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.landmarks = landmarks
        self.n_candidates = n_candidates
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: object, y: object = None) -> Self:
        """Choose the landmarks. X is samples, or a square matrix for "precomputed"."""
        self._fit(X, y, None)
        return self

    def fit_transform(self, X: object, y: object = None) -> Array:
        """Fit, and return the features of X, parsing it only once."""
        return cast(Array, self._fit(X, y, output_dtype(X)))

    @fitting
    def _fit(self, X: object, y: object, dtype: type | None) -> Array | None:
        """Return the features of X if a `dtype` is given."""
        named = isinstance(self.kernel, str | Kernel) and not is_precomputed(self.kernel)
        if not named and (self.gamma, self.coef0, self.degree) != (None, None, None):
            raise ValueError(
                "Don't pass gamma, coef0 or degree to Nystroem if using a callable or "
                "precomputed kernel."
            )
        resources, settings = Resources.of(self.n_jobs), settings_of(_Settings, self)
        data = prepare(Reader.of(self), X, resources)
        monitor = self._monitor(X, y, None, None, partial(_fields, data))
        found, features = _train(data, settings, resources, monitor), None
        _report(data, settings, found)
        if dtype is not None:
            support = Support(data.kernel, found.samples, _positions(found.ids), len(data.kept))
            projection = _projection(support.encode(resources), found.weights, found.order)
            features = project(projection, data.encoded, dtype, resources)
        self._adopt(_fields(data, found))
        monitor.finish()
        return features

    @derived
    def _support(self) -> Support:
        return self._kept(self.components_, _positions(self.component_indices_))

    @derived
    def _projection(self, resources: Resources) -> Projection:
        return _projection(self._support().encode(resources), self.normalization_.T, self._order)


class _Settings(NamedTuple):
    n_components: int
    landmarks: str | ArrayLike
    n_candidates: int | None
    random_state: Seed


class _Landmarks(NamedTuple):
    samples: Samples
    ids: Array | None
    weights: Array
    order: Array | None
    indefinite: bool = False


def _train(
    data: TrainingSet, settings: _Settings, resources: Resources, monitor: Monitor[_Landmarks]
) -> _Landmarks:
    def at(ids: Array) -> _Landmarks:
        return _whiten(data.copy(ids), ids, data.encoded.take(ids), resources)

    rule, rng, n_samples = (
        settings.landmarks,
        check_random_state(settings.random_state),
        len(data.kept),
    )
    size = min(settings.n_components, n_samples)
    if not isinstance(rule, str):
        return at(_check_positions(rule, n_samples))
    if rule == "uniform":
        return at(rng.permutation(n_samples)[:size])
    if rule == "kmeans":
        means = cluster_means(_vectors(data, resources), size, rng, resources)
        return _whiten(means, None, encode(data.kernel, means, resources), resources)
    factor = PartialCholesky(data.encoded, size, resources)
    if settings.n_candidates is None:
        steps = best_pivots(factor, size)
    else:
        steps = greedy_pivots(factor, size, settings.n_candidates, rng)
    if any(monitor.step("pivots", lambda: at(factor.pivots)) for _ in steps):
        return at(factor.pivots)
    # Once nothing is left to remove, any samples will do to keep the promised width.
    others = np.setdiff1d(np.arange(n_samples), factor.pivots)
    return at(np.append(factor.pivots, others[: size - factor.rank]))


def _check_positions(landmarks: ArrayLike, n_samples: int) -> Array:
    ids = np.asarray(landmarks)
    if ids.ndim != 1 or not ids.size or ids.dtype.kind not in "iu":
        raise ValueError(
            "landmarks must be 'uniform', 'kmeans', 'greedy' or a non-empty list of positions in "
            f"X. Got an array of {ids.dtype} with shape {ids.shape}."
        )
    if len(outside := ids[(ids < 0) | (ids >= n_samples)]):
        raise ValueError(f"landmarks has the position {outside[0]}, but X has {n_samples} samples.")
    return ids.astype(np.intp)


def _vectors(data: TrainingSet, resources: Resources) -> Samples:
    message = (
        f'landmarks="kmeans" averages vectors of numbers, which the kernel {data.kernel!r} '
        'is not given here. Use landmarks="greedy", or PivotedCholesky.'
    )
    if is_precomputed(data.kernel) or getattr(data.kernel, "sample_kind", "any") == "objects":
        raise ValueError(message)
    try:
        vectors = as_vectors(data.samples)
        # The means come as a plain matrix, in which a kernel can't find columns by name.
        encode(data.kernel, vectors[:1], resources)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    return vectors


def _whiten(
    samples: Samples, ids: Array | None, encoded: Encoding, resources: Resources
) -> _Landmarks:
    size = len(encoded)
    basis = Basis(encoded, np.arange(size), resources)
    if basis.deficit <= max(_ROUNDING_DEFICIT, 100 * noise_level(encoded)):
        weights = np.zeros((size, size))
        weights[basis.order, : len(basis)] = basis.whitening
        return _Landmarks(samples, ids, weights, basis.order)
    # |K|^(−1/2), which is what scikit-learn's comes to for an indefinite kernel.
    values, vectors = linalg.eigh(evaluate.training_matrix(encoded, resources), driver="evd")
    largest = np.abs(values).max()
    clear = np.abs(values) > 4 * rounding(encoded) * largest
    weights = (vectors[:, clear] / np.sqrt(np.abs(values[clear]))) @ vectors[:, clear].T
    return _Landmarks(samples, ids, weights, None, values[0] < -1e-5 * largest)


def _report(data: TrainingSet, settings: _Settings, found: _Landmarks) -> None:
    rule = settings.landmarks if isinstance(settings.landmarks, str) else None
    if rule and settings.n_components > len(data.kept):
        warn(
            f"n_components > n_samples, so n_components was set to {len(data.kept)}, which "
            "evaluates the whole kernel matrix."
        )
    warn_if_remote(data)
    if found.indefinite:
        warn_indefinite(data.kernel, "the features stand for its absolute value")
    if settings.n_candidates != _N_CANDIDATES and rule != "greedy":
        warn_unused("n_candidates", settings.n_candidates, 'without landmarks="greedy"')
    if not rule and settings.n_components not in (_N_COMPONENTS, len(found.weights)):
        warn_unused("n_components", settings.n_components, "when the landmarks are given")


def _fields(data: TrainingSet, found: _Landmarks) -> Fields:
    return {
        **data.fields(),
        "components_": found.samples,
        "component_indices_": found.ids,
        "normalization_": found.weights.T,
        "_order": found.order,
        "_n_features_out": len(found.weights),
    }


def _positions(ids: Array | None) -> Array:
    """Cluster means have none."""
    return np.empty(0, np.intp) if ids is None else ids


def _projection(landmarks: Encoding, weights: Array, order: Array | None) -> Projection:
    if order is None or not len(order):
        return Projection(landmarks, weights)
    return Projection(landmarks.take(order), weights[order], upper=True)
