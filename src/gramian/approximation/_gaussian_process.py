"""Gaussian process regression."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from gramian._base import ARRAY_LIKE, BOOLEAN, POSITIVE, POSITIVE_COUNT, REAL, Fields, one_of
from gramian._estimator import Callbacks, Formula, KernelLike, fitting, is_precomputed
from gramian._gram import Encoding, diagonal, evaluate
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Posterior
from gramian._solvers.process import Errors, Kriging, fast_sums
from gramian.approximation._base import Centring
from gramian.approximation._process import Settings, Units, posterior_fields, prepare, train
from gramian.approximation._steps import Reader, Seed, settings_of

_BATCH_ENTRIES = 1 << 23


class KernelGPRegressor(MultiOutputMixin, RegressorMixin, Centring):
    """Gaussian process regression, for any kernel, whose parameters it can learn.

    The model is y ~ N(mean, scale K + noise I), for each target separately. With `mean=0` it
    predicts as `KernelRidge` does with alpha = noise / scale.

    For n samples the exact fit takes O(n³) time and up to 24 n² bytes. Larger data is learned on
    neighbourhoods, and solved on all samples by conjugate gradients in O(n) memory. A step then
    takes n² kernel values, or about O(n) time for radial kernels in up to three dimensions. With m
    centres it takes O(n m²) time and O(n + m²) memory, and is Titsias's variational approximation:
    the likelihood becomes a lower bound, and what the centres miss stays in the predicted variance.

    Parameters
    ----------
    kernel : str, Kernel, callable or "precomputed", default="rbf"
        As in `PivotedCholesky`. One from `sklearn.gaussian_process.kernels` is converted with its
        bounds, and its `WhiteKernel` becomes the noise.
    optimize : bool, default=False
        Learn the kernel's continuous parameters by maximising the marginal likelihood. The search
        starts from their given values, and from others that follow the data's units. A parameter
        that is an array gets a value for each feature. Entries that are 0 or negative stay.
    bounds : dict or None, default=None
        "fixed" or (low, high), by the names in this estimator's `get_params`, such as
        "kernel__length_scale", "noise" and "scale". A given noise or scale that has bounds is
        where the search starts.
    noise : float, array-like of shape (n_targets,) or None, default=None
        The variance of the noise. None fits it by maximising the marginal likelihood.
    scale : float, array-like of shape (n_targets,) or None, default=None
        The factor on the kernel. None fits it likewise.
    mean : float, array-like of shape (n_targets,) or None, default=None
        The prior mean, in the targets' units. None learns it under a flat prior, and counts its
        uncertainty in the predicted variance. That takes two samples: with one, it is 0.
    normalize_y : bool, default=False
        Standardise each column of y first, as scikit-learn does. A given `noise` or `scale`, and
        the likelihood, then refer to the standardised targets, and `mean=None` is their average.
    n_centers : int or None, default=None
        How many samples to draw as centres. None uses all the samples.
    solver : "auto", "exact" or "cg", default="auto"
        "auto" is exact while that fits in memory. It takes "cg" sooner with `optimize`, past 4,000
        samples, and with fast sums, from 20,000, unless many targets or a costly kernel make that
        slower. With "cg", variances are approximate: they come from a low-rank part and the
        nearest samples.
    tol : float or None, default=None
        Conjugate gradients stop once the residuals are this share of a prediction's typical error.
        None is 0.01, or 0.1 for over 20,000 samples without fast sums.
    max_iter : int, default=500
        The most steps of each climb of the likelihood, and of conjugate gradients.
    gamma, degree, coef0, n_jobs
        As in `SVC`.
    random_state : int, RandomState or None, default=None
        Draws the centres and the neighbourhoods.

    Attributes
    ----------
    noise_, scale_, mean_ : float, or ndarray of shape (n_targets,) if y is a matrix
        In the targets' units, whatever `normalize_y` is. When the mean is learned, a linear kernel
        measures the samples from their middle, so `mean_` is the level there.
    kernel_ : Kernel, callable or "precomputed"
        With the learned parameters. The covariance is `scale_` times this.
    log_marginal_likelihood_value_ : float
    n_iter_ : int
        The steps of learning and of solving together.
    X_fit_, support_, dual_coef_, n_features_in_, feature_names_in_
        As in `KernelRidge`.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian import KernelGPRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(0, 6, (300, 1))
    >>> model = KernelGPRegressor().fit(X, np.sin(X[:, 0]) + rng.normal(0, 0.1, 300))
    >>> round(model.noise_, 2)
    0.01
    >>> mean, std = model.predict([[3.0], [30.0]], return_std=True)
    >>> bool(std[0] < 0.05 and std[1] > 0.5)
    True

    It finds that only the first of two features matters:

    >>> from gramian.kernels import Matern
    >>> X = rng.uniform(0, 6, (300, 2))
    >>> model = KernelGPRegressor(Matern(2.5, length_scale=[1, 1]), optimize=True)
    >>> first, second = model.fit(X, np.sin(X[:, 0]) + rng.normal(0, 0.1, 300)).kernel_.length_scale
    >>> bool(second > 10 * first)
    True
    """

    dual_coef_: Array
    mean_: float | Array
    noise_: float | Array
    scale_: float | Array
    log_marginal_likelihood_value_: float
    n_iter_: int
    # For conjugate gradients, a `Kriging` for each target. Otherwise the fields of a `Posterior`.
    _krigings: list[tuple[Any, ...]] | None = None
    _root: Array
    _root_offset: Array
    _gains: Array
    _triangular: bool
    _centroid: Array | None
    _centroid_norm: float
    _excess: float
    _floor: Array

    _constraints = {
        "noise": [POSITIVE, ARRAY_LIKE, None],
        "scale": [POSITIVE, ARRAY_LIKE, None],
        "mean": [REAL, ARRAY_LIKE, None],
        "normalize_y": [BOOLEAN],
        "optimize": [BOOLEAN],
        "bounds": [dict, None],
        "solver": [one_of("auto", "exact", "cg")],
        "tol": [POSITIVE, None],
        "max_iter": [POSITIVE_COUNT],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        optimize: bool = False,
        bounds: dict[str, Any] | None = None,
        noise: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        normalize_y: bool = False,
        n_centers: int | None = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int = 500,
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.optimize = optimize
        self.bounds = bounds
        self.noise = noise
        self.scale = scale
        self.mean = mean
        self.normalize_y = normalize_y
        self.n_centers = n_centers
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: ArrayLike) -> Self:
        """Fit the posterior. X is as for `SVC.fit`, and y has one or more columns."""
        resources, settings = Resources.of(self.n_jobs), settings_of(Settings, self)
        prepared = prepare(Reader.of(self), settings, X, y, resources)
        monitor: Callbacks[Fields] = self._monitor(X, y, None, None, dict)
        self._adopt(train(prepared, settings, monitor))
        monitor.finish()
        return self

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version >= 2:
            return
        self.mean, self.optimize, self.bounds = None, False, None
        self.solver, self.tol, self.max_iter = "auto", None, 500
        if self.__sklearn_is_fitted__():
            # Format 1 has a given mean, and one noise and scale for all the standardised targets.
            offsets, units = self.__dict__.pop("_y_mean"), self.__dict__.pop("_y_std")
            ones, width = np.ones(len(units)), self._root.shape[1]
            posterior = Posterior(
                self.noise_ * ones,
                self.scale_ * ones,
                self.log_marginal_likelihood_value_,
                self.dual_coef_.reshape(len(self.support_), len(units)),
                level=0 * ones,
                root=self._root,
                root_offset=np.zeros(width),
                gains=np.ones((width, len(units))),
                centroid=None,
                centroid_norm=0.0,
                floor=0 * ones,
                triangular=self._triangular,
            )
            shape = Units(offsets, units, self.dual_coef_.ndim == 1)
            self.__dict__.update(posterior_fields(posterior, shape), n_iter_=1)

    @property
    def intercept_(self) -> float | Array:
        """`mean_`, under the name that the other models have for their constant."""
        return self.mean_

    def log_marginal_likelihood(self) -> float:
        """Return log p(y | X) at the fitted parameters, or with centres its lower bound.

        With conjugate gradients it is an estimate. It is summed over the targets. With a learned
        mean it is the restricted likelihood, that of the targets' differences, so compare it only
        among models that all learn the mean.
        """
        check_is_fitted(self)
        return self.log_marginal_likelihood_value_

    def predict(
        self,
        X: object,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = False,
    ) -> Array | tuple[Array, Array]:
        """Return the posterior mean, and on request its standard deviation or covariance.

        Those are of the function itself, or with `include_noise` of new observations. With several
        targets, they have a last axis for the target.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std and return_cov can be requested.")
        resources = Resources.of(self.n_jobs)
        rows = self._encode_test(X, resources)
        mean = self._sums(rows, resources) + self.mean_
        own = 0 if self.dual_coef_.ndim == 1 else slice(None)
        if not (return_std or return_cov):
            return mean[:, own]
        if is_precomputed(self.kernel_):
            raise ValueError(
                "The variance needs the kernel among the new samples, which a precomputed matrix "
                "lacks. Pass the kernel as a function, which may look values up in your matrix."
            )
        if self._krigings and len(rows):
            columns = self._columns(resources)
            errors = (Errors(Kriging(*each), columns, rows, resources) for each in self._krigings)
            parts = [each.covariance() if return_cov else each.variance() for each in errors]
            spread = np.stack(parts, axis=-1) * self.scale_
        elif self._krigings:
            spread = np.empty((0,) * return_cov + mean.shape)
        else:
            spread = (self._covariance if return_cov else self._variance)(rows, resources)
        noise = self.noise_ * bool(include_noise)
        if return_std:
            return mean[:, own], np.sqrt(spread + noise)[:, own]
        spread[np.diag_indices(len(rows))] += noise
        return mean[:, own], spread[..., own]

    def sample_y(
        self, X: object, n_samples: int = 1, random_state: Seed = 0, *, include_noise: bool = False
    ) -> Array:
        """Draw functions from the posterior at X, or with `include_noise` new observations.

        The shape is (len(X), n_samples), with an axis for the target in between if y was a matrix.
        It takes O(len(X)³) time.
        """
        if not POSITIVE_COUNT.accepts(n_samples):
            raise ValueError(f"n_samples must be a positive whole number. Got {n_samples!r}.")
        rng = check_random_state(random_state)
        mean, covariance = self.predict(X, return_cov=True, include_noise=include_noise)
        draws = []
        for own in np.moveaxis(np.atleast_3d(covariance), -1, 0):
            # The symmetric root exists for a singular matrix, and doesn't depend on signs.
            values, vectors = linalg.eigh(own)
            normal = vectors.T @ rng.standard_normal((len(own), n_samples))
            draws.append((vectors * np.sqrt(np.maximum(values, 0))) @ normal)
        return mean[..., None] + np.stack(draws, axis=1).reshape(*mean.shape, n_samples)

    def formula(self) -> Formula:
        coefficients = np.atleast_2d(self.dual_coef_.T)
        return Formula(self.kernel_, self.X_fit_, coefficients, self.mean_, self._origin)

    def _sums(self, rows: Encoding, resources: Resources) -> Array:
        if self._krigings:
            columns, allowed = (
                self._columns(resources),
                [Kriging(*k).allowed for k in self._krigings],
            )
            weights = self.dual_coef_.reshape(len(columns), -1)
            if (
                sums := fast_sums(rows, columns, weights, np.array(allowed), resources)
            ) is not None:
                return sums
        return self._times("dual_coef_", rows, resources)

    # `Posterior` has the formula that these four follow.

    def _features(self, rows: Encoding, resources: Resources) -> Array:
        features = self._times("_root", rows, resources, self._triangular)
        features -= self._root_offset
        return features

    def _along_centroid(self, rows: Encoding, resources: Resources) -> Array:
        if self._centroid is None:
            return np.zeros(len(rows))
        return self._times("_centroid", rows, resources)[:, 0] - self._centroid_norm

    def _variance(self, rows: Encoding, resources: Resources) -> Array:
        along = self._along_centroid(rows, resources)
        prior = diagonal(rows) - self._centroid_norm - 2 * along + self._excess * along**2
        explained = np.empty((len(rows), self._gains.shape[1]))
        size = max(_BATCH_ENTRIES // max(len(self.support_), 1), 1)
        for batch in gen_batches(len(rows), size) if len(rows) else []:
            features = self._features(rows.take(batch), resources)
            for j, gains in enumerate(self._gains.T):
                explained[batch, j] = np.einsum("ij,ij->i", features * gains, features)
        return np.maximum(prior[:, None] - explained, 0) * self.scale_ + self._floor

    def _covariance(self, rows: Encoding, resources: Resources) -> Array:
        along, features = self._along_centroid(rows, resources), self._features(rows, resources)
        prior = evaluate.matrix(rows, rows, resources)
        prior += self._excess * np.outer(along, along) - np.add.outer(along, along)
        prior -= self._centroid_norm
        roots = (features * np.sqrt(gains) for gains in self._gains.T)
        return np.dstack([prior - root @ root.T for root in roots]) * self.scale_ + self._floor
