"""The Nyström feature map."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.utils import check_random_state

from gramian._base import ARRAY_LIKE, NON_NEGATIVE, POSITIVE_COUNT, REAL, one_of, warn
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
from gramian._solvers.lowrank import (
    Basis,
    PartialCholesky,
    best_pivots,
    greedy_pivots,
    noise_level,
    rounding,
    square_block,
)
from gramian.approximation._base import (
    LandmarkMap,
    follow,
    output_dtype,
    warn_indefinite,
    warn_unused,
)
from gramian.approximation._kmeans import cluster_means
from gramian.kernels import Kernel

# A Cholesky factor that overshoots the diagonal by more than this is not trusted.
_ROUNDING_DEFICIT = 1e-8
_N_COMPONENTS, _N_CANDIDATES = 100, 59


class Nystroem(LandmarkMap, WithKernelParams):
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

    component_indices_: Any
    _order: Array | None

    _kernel_defaults = dict.fromkeys(["gamma", "degree", "coef0", "kernel_params"])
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
        kernel_params: dict[str, Any] | None = None,
        n_components: int = _N_COMPONENTS,
        landmarks: str | ArrayLike = "uniform",
        n_candidates: int | None = _N_CANDIDATES,
        random_state: Any = None,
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

    def _given_kernel(self) -> KernelLike:
        function = callable(self.kernel) and not isinstance(self.kernel, Kernel)
        if (function or is_precomputed(self.kernel)) and self._set_parameters():
            raise ValueError(
                "Don't pass gamma, coef0 or degree to Nystroem if using a callable or "
                "precomputed kernel."
            )
        return super()._given_kernel()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the landmarks. X is samples, or a square matrix for "precomputed"."""
        self._fit(X, y, False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the features of X, parsing it only once."""
        return self._fit(X, y, True)

    @atomic_fit
    def _fit(self, X: Any, y: Any, transform: bool) -> Any:
        samples = self._training_samples(X)
        encoded = self._encode_all(samples)
        tasks = Tasks(self, X, y, None, None)

        def at(ids: Array) -> dict[str, Any]:
            return self._attributes(self._kept_samples(samples, ids), encoded.take(ids), ids)

        rng = check_random_state(self.random_state)
        if not isinstance(self.landmarks, str):
            attributes = at(_check_positions(self.landmarks, len(encoded)))
        elif self.landmarks == "uniform":
            attributes = at(rng.permutation(len(encoded))[: self._size(encoded)])
        elif self.landmarks == "greedy":
            attributes = at(self._greedy(encoded, rng, tasks, at))
        else:
            means = cluster_means(
                self._vectors(samples), self._size(encoded), rng, Resources.of(self.n_jobs)
            )
            attributes = self._attributes(means, encode(self.kernel_, means, Resources.of()), None)
        self.__dict__.update(attributes)
        self._warn_of_unused()
        features = self._features(encoded, output_dtype(X)) if transform else None
        tasks.finish()
        return features

    def _warn_of_unused(self) -> None:
        rule = self.landmarks if isinstance(self.landmarks, str) else None
        if self.n_candidates != _N_CANDIDATES and rule != "greedy":
            warn_unused("n_candidates", self.n_candidates, 'without landmarks="greedy"')
        if rule is None and self.n_components not in (_N_COMPONENTS, len(self.normalization_)):
            warn_unused("n_components", self.n_components, "when the landmarks are given")

    def _size(self, samples: Encoding) -> int:
        if self.n_components > len(samples):
            warn(
                f"n_components > n_samples, so n_components was set to {len(samples)}, which "
                "evaluates the whole kernel matrix.",
                UserWarning,
            )
        return min(self.n_components, len(samples))

    def _vectors(self, samples: Samples) -> Samples:
        message = (
            f'landmarks="kmeans" averages vectors of numbers, which the kernel {self.kernel_!r} '
            'is not given here. Use landmarks="greedy", or PivotedCholesky.'
        )
        if is_precomputed(self.kernel_) or getattr(self.kernel_, "sample_kind", "any") == "objects":
            raise ValueError(message)
        try:
            vectors = as_vectors(samples)
            # The means come as a plain matrix, in which a kernel can't find columns by name.
            encode(self.kernel_, vectors[:1], Resources.of())
        except (TypeError, ValueError) as error:
            raise ValueError(message) from error
        return vectors

    def _greedy(
        self,
        samples: Encoding,
        rng: np.random.RandomState,
        tasks: Tasks,
        attributes: Callable[[Array], dict[str, Any]],
    ) -> Array:
        size = self._size(samples)
        factor = PartialCholesky(samples, size, Resources.of(self.n_jobs))
        if self.n_candidates is None:
            steps = best_pivots(factor, size)
        else:
            steps = greedy_pivots(factor, size, self.n_candidates, rng)
        if follow(steps, tasks, lambda: attributes(factor.pivots)):
            return factor.pivots
        # Once nothing is left to remove, any samples will do to keep the promised width.
        others = np.setdiff1d(np.arange(len(samples)), factor.pivots)
        return np.append(factor.pivots, others[: size - factor.rank])

    def _attributes(self, kept: Samples, landmarks: Encoding, ids: Array | None) -> dict[str, Any]:
        size = len(landmarks)
        basis = Basis(landmarks, np.arange(size), Resources.of(self.n_jobs))
        if definite := basis.deficit <= max(_ROUNDING_DEFICIT, 100 * noise_level(landmarks)):
            weights = np.zeros((size, size))
            weights[basis.order, : len(basis)] = basis.whitening
        else:
            weights = self._absolute_root(landmarks)
        return {
            "components_": kept,
            "component_indices_": ids,
            "normalization_": weights.T,
            # The order of the landmarks in which the weights are triangular, if there is one.
            "_order": basis.order if definite else None,
            "_n_features_out": size,
            "_derived": {},
        }

    def _absolute_root(self, landmarks: Encoding) -> Array:
        """|K|^(−1/2), which is what scikit-learn's comes to for an indefinite kernel."""
        values, vectors = linalg.eigh(
            square_block(landmarks, Resources.of(self.n_jobs)), driver="evd"
        )
        largest = np.abs(values).max()
        if values[0] < -1e-5 * largest:
            warn_indefinite(self.kernel_, "the features stand for its absolute value")
        clear = np.abs(values) > 4 * rounding(landmarks) * largest
        return (vectors[:, clear] / np.sqrt(np.abs(values[clear]))) @ vectors[:, clear].T

    def _make_projection(self) -> Projection:
        landmarks = self._encode_kept(self.components_, self.component_indices_)
        if self._order is None or not len(self._order):
            return Projection(landmarks, self.normalization_.T)
        weights = self.normalization_.T[self._order]
        return Projection(landmarks.take(self._order), weights, upper=True)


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
