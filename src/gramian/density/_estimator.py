"""The kernel density estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from gramian._base import (
    BOOLEAN,
    N_JOBS,
    NON_NEGATIVE,
    POSITIVE,
    POSITIVE_COUNT,
    Fields,
    adopt,
    derived,
    is_fitted,
    is_frame,
    one_of,
    standard,
    warn,
)
from gramian._data import as_vectors, copy_of, in_order, names_of
from gramian._estimator import Callbacks, Estimator, check_weights, column_fields, fitting
from gramian._runtime import Array, Resources
from gramian.density._estimate import LogDensity, log_density
from gramian.density._profiles import KERNELS
from gramian.density._spaces import Normed, Sphere, space_of


class KernelDensity(Estimator):
    """Kernel density estimation, in place of scikit-learn's.

    The density is p(x) = Σ_i w_i k(d(x, x_i) / h) / (Z Σ_i w_i), where h is the bandwidth and Z
    the kernel's integral. Each value is within `atol` + `rtol` p(x) of that, however small it is.

    Indexing n samples takes O(n log n). A query then costs about as much as the samples within a
    few bandwidths of it. With `rtol` above 0 and up to three features, many queries of a Gaussian
    or exponential kernel share their work, and the time is nearly linear. For the Gaussian with
    one or two features, that holds at any `rtol`.

    Parameters
    ----------
    bandwidth : float or {"scott", "silverman"}, default=1.0
        h. For d features the rules give n^(−1/(d+4)) and (n (d+2) / 4)^(−1/(d+4)), which suit
        standardised features.
    algorithm : {"auto", "kd_tree", "ball_tree"}, default="auto"
        The kind of `tree_`. The density doesn't depend on it.
    kernel : {"gaussian", "tophat", "epanechnikov", "exponential", "linear", "cosine"}, \
default="gaussian"
        k(r) is exp(−r²/2), 1, 1 − r², exp(−r), 1 − r or cos(πr/2). All but the Gaussian and the
        exponential are 0 from r = 1 on, and are summed exactly whatever the tolerances.
    metric : str, default="euclidean"
        Any of `sklearn.neighbors.BallTree.valid_metrics`. The density integrates to 1 for the
        Minkowski family, "seuclidean", "mahalanobis" and "haversine".
    atol, rtol : float, default=0
        The absolute and the relative error allowed in the density. With both 0 it is exact to
        rounding.
    breadth_first : bool, default=True
        Accepted for scikit-learn's sake. The nearest samples are always visited first.
    leaf_size : int, default=40
        A leaf of the index holds from so many samples to twice as many, within 4 and 256.
    metric_params : dict, default=None
        `p` and `w` for "minkowski", `V` for "seuclidean", `V` or `VI` for "mahalanobis", and
        `func` for "pyfunc".
    n_jobs : int, default=None
        Threads. None means every allowed core.

    Attributes
    ----------
    bandwidth_ : float
        The bandwidth as a number.
    tree_ : sklearn.neighbors.KDTree or BallTree
        scikit-learn's tree of the samples of nonzero weight. It is built when first asked for.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    Examples
    --------
    >>> from gramian import KernelDensity
    >>> model = KernelDensity(bandwidth=0.5).fit([[0.0], [1.0], [1.5]])
    >>> model.score_samples([[1.0], [501.5]]).round(2).tolist()
    [-0.77, -500001.32]
    """

    bandwidth_: float
    n_features_in_: int
    feature_names_in_: Array
    _column_names: list[str] | None
    _samples: Array
    _weights: Array
    # The parameters at the time of the fit.
    _settings: dict[str, Any]

    _constraints = {
        "bandwidth": [POSITIVE, one_of("scott", "silverman")],
        "algorithm": [one_of("auto", "kd_tree", "ball_tree")],
        "kernel": [one_of(*KERNELS)],
        "metric": [one_of(*BallTree.valid_metrics)],
        "atol": [NON_NEGATIVE],
        "rtol": [NON_NEGATIVE],
        "breadth_first": [BOOLEAN],
        "leaf_size": [POSITIVE_COUNT],
        "metric_params": [None, dict],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        *,
        bandwidth: float | str = 1.0,
        algorithm: str = "auto",
        kernel: str = "gaussian",
        metric: str = "euclidean",
        atol: float = 0,
        rtol: float = 0,
        breadth_first: bool = True,
        leaf_size: int = 40,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.bandwidth = bandwidth
        self.algorithm = algorithm
        self.kernel = kernel
        self.metric = metric
        self.atol = atol
        self.rtol = rtol
        self.breadth_first = breadth_first
        self.leaf_size = leaf_size
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Keep a copy of the rows of X. y is ignored.

        A row of weight 0 is left out. For the rules of `bandwidth`, n is the sum of the weights if
        they are all whole numbers, and else the number of rows that are kept.
        """
        if self.algorithm == "kd_tree" and self.metric not in KDTree.valid_metrics:
            raise ValueError(
                f"invalid metric for algorithm='kd_tree': {self.metric!r}. Use algorithm='auto'."
            )
        samples = _rows(X)
        weights = check_weights(sample_weight, len(samples))
        columns = column_fields(X if is_frame(X) else samples)
        kept = np.flatnonzero(weights)
        samples, weights = samples.take(kept, axis=0), weights[kept]
        settings = {name: getattr(self, name) for name in KernelDensity._get_param_names()}
        settings["metric_params"] = {
            name: copy_of(value) for name, value in (self.metric_params or {}).items()
        }
        space_of(self.metric, settings["metric_params"], samples.shape[1])
        if self.metric == "haversine" and np.abs(samples[:, 0]).max() > 1.571:
            warn(
                "metric='haversine' takes latitude and then longitude, in radians, but X has a "
                "latitude beyond π/2. Convert degrees with np.radians."
            )
        fields = {
            "bandwidth_": _bandwidth(self.bandwidth, weights, samples.shape[1]),
            "_column_names": None if "feature_names_in_" in columns else names_of(X),
            "_samples": samples,
            "_weights": weights,
            "_settings": settings,
        }
        monitor: Callbacks[Fields] = self._monitor(X, y, sample_weight, 0, dict)
        adopt(self, {**columns, **fields})
        monitor.finish()
        return self

    def score_samples(self, X: object) -> Array:
        """Return the log density at each row: −inf where a compact kernel reaches no sample."""
        if not is_fitted(self):
            check_is_fitted(self)
        if is_frame(X):
            X = in_order(X, self._column_names)
            validate_data(self, standard(X), reset=False, skip_check_array=True)
        queries = _rows(X)
        if not is_frame(X) and (
            "feature_names_in_" in vars(self) or queries.shape[1] != self.n_features_in_
        ):
            validate_data(self, queries, reset=False, skip_check_array=True)
        resources = Resources.of(self.n_jobs)
        return self._log_density(resources)(queries, resources)

    def score(self, X: object, y: object = None) -> float:
        """Return the log-likelihood of X, which is the sum of `score_samples`."""
        return self.score_samples(X).sum()

    def sample(
        self, n_samples: int = 1, random_state: int | np.random.RandomState | None = None
    ) -> Array:
        """Draw rows from the density, with any kernel and any metric for which it integrates."""
        check_is_fitted(self)
        if not isinstance(n_samples, Integral) or n_samples < 0:
            raise ValueError(f"n_samples must be an int of 0 or more. Got {n_samples!r}.")
        if not isinstance(space := self._space(), Normed | Sphere):
            raise ValueError(
                f"metric={self._settings['metric']!r} gives no probability density to sample from."
            )
        random = check_random_state(random_state)
        totals = np.cumsum(self._weights / self._weights.max())
        chosen = np.searchsorted(totals[:-1], random.uniform(size=n_samples) * totals[-1], "right")
        kernel = self._settings["kernel"]
        return space.scatter(self._samples[chosen], kernel, self.bandwidth_, random)

    def __getattr__(self, name: str) -> Any:
        # As a property it would be built by whatever lists the attributes, such as a notebook.
        if name == "tree_" and is_fitted(self):
            return self._peer_tree()
        return object.__getattribute__(self, name)

    @derived
    def _peer_tree(self) -> KDTree | BallTree:
        settings, weights = self._settings, self._weights
        is_kd = settings["algorithm"] != "ball_tree" and settings["metric"] in KDTree.valid_metrics
        return (KDTree if is_kd else BallTree)(
            self._samples.copy(),
            settings["leaf_size"],
            settings["metric"],
            sample_weight=None if (weights == 1).all() else weights.copy(),
            **settings["metric_params"],
        )

    def _space(self) -> Any:
        settings = self._settings
        return space_of(settings["metric"], settings["metric_params"], self.n_features_in_)

    @derived
    def _log_density(self, resources: Resources) -> LogDensity:
        return log_density(
            self._samples, self._weights, self._space(), self.bandwidth_, self._settings, resources
        )


def _rows(X: Any) -> Array:
    if sp.issparse(X):
        raise TypeError("Sparse data was passed, but KernelDensity needs dense. Pass X.toarray().")
    return as_vectors(X)


def _bandwidth(bandwidth: float | str, weights: Array, width: int) -> float:
    if not isinstance(bandwidth, str):
        return float(bandwidth)
    # Every float from 2**53 on is whole, and no count.
    are_counts = weights.max() < 2**53 and (weights == weights.round()).all()
    size = float(weights.sum()) if are_counts else len(weights)
    return (size if bandwidth == "scott" else size * (width + 2) / 4) ** (-1 / (width + 4))
