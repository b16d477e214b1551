"""Gaussian process regression."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from gramian._base import ARRAY_LIKE, BOOLEAN, POSITIVE, REAL, Fields
from gramian._estimator import Callbacks, KernelLike, TrainingSet, fitting, is_precomputed
from gramian._gram import Encoding, Origin, diagonal, evaluate
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Posterior, Problem, exact_posterior, posterior_on_centers
from gramian.approximation._base import Centring
from gramian.approximation._steps import (
    Reader,
    Seed,
    centre,
    check_outputs,
    draw_basis,
    kept_fields,
    settings_of,
    warn_indefinite,
)
from gramian.kernels import numbers

_EPS = float(np.finfo(np.float64).eps)
_BATCH_ENTRIES = 1 << 23


class KernelGPRegressor(MultiOutputMixin, RegressorMixin, Centring):
    """Gaussian process regression, exact or on a few centres, for any kernel.

    The model is y ~ N(mean, scale K + noise I), for each target separately. With `mean=0` it
    predicts as `KernelRidge` does with alpha = noise / scale. For n samples the exact fit takes
    O(n³) time and up to 24 n² bytes. With m centres it takes O(n m²) time and O(n + m²) memory,
    and is Titsias's variational approximation: the likelihood becomes a lower bound, and what the
    centres miss stays in the predicted variance.

    Parameters
    ----------
    kernel : str, Kernel, callable or "precomputed", default="rbf"
        As in `PivotedCholesky`. Its own parameters are not fitted: compare them by
        `log_marginal_likelihood` or by cross-validation.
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
        How many samples to draw as centres. None gives the exact posterior.
    gamma, degree, coef0, n_jobs
        As in `SVC`.
    random_state : int, RandomState or None, default=None
        Draws the centres.

    Attributes
    ----------
    noise_, scale_, mean_ : float, or ndarray of shape (n_targets,) if y is a matrix
        In the targets' units, whatever `normalize_y` is. When the mean is learned, a linear kernel
        measures the samples from their middle, so `mean_` is the level there.
    log_marginal_likelihood_value_ : float
    X_fit_, support_, dual_coef_, kernel_, n_features_in_, feature_names_in_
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
    """

    dual_coef_: Array
    mean_: float | Array
    noise_: float | Array
    scale_: float | Array
    log_marginal_likelihood_value_: float
    # As in `Posterior`.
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
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        noise: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        normalize_y: bool = False,
        n_centers: int | None = None,
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.scale = scale
        self.mean = mean
        self.normalize_y = normalize_y
        self.n_centers = n_centers
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: ArrayLike) -> Self:
        """Fit the posterior. X is as for `SVC.fit`, and y has one or more columns."""
        resources, settings = Resources.of(self.n_jobs), settings_of(_Settings, self)
        data, problem, units, origin = _prepare(Reader.of(self), settings, X, y, resources)
        monitor: Callbacks[Fields] = self._monitor(X, y, None, 0, dict)
        support, posterior = _train(problem, settings)
        if posterior.indefinite:
            warn_indefinite(data.kernel, "only its positive part was used")
        self._adopt({**kept_fields(data, support), **_fields(posterior, units), "_origin": origin})
        monitor.finish()
        return self

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version >= 2:
            return
        self.mean = None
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
            shape = _Units(offsets, units, self.dual_coef_.ndim == 1)
            self.__dict__.update(_fields(posterior, shape))

    def log_marginal_likelihood(self) -> float:
        """Return log p(y | X) at the fitted noise and scale, or with centres its lower bound.

        It is summed over the targets. With a learned mean it is the restricted likelihood, that of
        the targets' differences, so compare it only among models that all learn the mean.
        """
        check_is_fitted(self)
        return self.log_marginal_likelihood_value_

    def predict(
        self, X: object, return_std: bool = False, return_cov: bool = False
    ) -> Array | tuple[Array, Array]:
        """Return the posterior mean, and on request its standard deviation or covariance.

        Those are of the function itself: add `noise_` to the variance for a new observation.
        With several targets, they have a last axis for the target.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std and return_cov can be requested.")
        resources = Resources.of(self.n_jobs)
        rows = self._encode_test(X, resources)
        mean = self._times("dual_coef_", rows, resources) + self.mean_
        own = 0 if self.dual_coef_.ndim == 1 else slice(None)
        if not (return_std or return_cov):
            return mean[:, own]
        if is_precomputed(self.kernel_):
            raise ValueError(
                "The variance needs the kernel among the new samples, which a precomputed matrix "
                "lacks. Pass the kernel as a function, which may look values up in your matrix."
            )
        if return_cov:
            return mean[:, own], self._covariance(rows, resources)[..., own]
        return mean[:, own], np.sqrt(self._variance(rows, resources))[:, own]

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


class _Settings(NamedTuple):
    noise: ArrayLike | None
    scale: ArrayLike | None
    mean: ArrayLike | None
    normalize_y: bool
    n_centers: int | None
    random_state: Seed


class _Units(NamedTuple):
    """The solver sees (y − offsets) / sizes."""

    offsets: Array
    sizes: Array
    is_vector: bool


def _prepare(
    reader: Reader, settings: _Settings, X: object, y: object, resources: Resources
) -> tuple[TrainingSet, Problem, _Units, Origin]:
    inputs = reader.read(X)
    given = check_outputs(reader.owner, y, len(inputs))
    data, targets = inputs.encode(np.ones(len(given)), resources), given.reshape(len(given), -1)
    noise, scale, mean = (
        _for_each_target(name, getattr(settings, name), targets.shape[1])
        for name in ("noise", "scale", "mean")
    )
    if mean is None and len(targets) == 1 and not settings.normalize_y:
        # A learned mean would use up the one value, and leave none for the error bars.
        mean = np.zeros(targets.shape[1])
    fit_mean = mean is None and not settings.normalize_y
    offsets = _average(targets) if mean is None else mean
    sizes = _spread(targets) if settings.normalize_y else np.ones(len(offsets))
    samples, origin = centre(data) if fit_mean else (data.encoded, [])
    problem = Problem(samples, (targets - offsets) / sizes, fit_mean, noise, scale, resources)
    return data, problem, _Units(offsets, sizes, given.ndim == 1), origin


def _for_each_target(name: str, value: ArrayLike | None, n_targets: int) -> Array | None:
    if value is None:
        return None
    if len(values := numbers(np.atleast_1d(value), name)) not in (1, n_targets):
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_targets} targets. Got "
            f"{len(values)} numbers."
        )
    if name != "mean" and (values <= 0).any():
        raise ValueError(f"{name} must be positive. Got {value!r}.")
    return np.broadcast_to(values, n_targets)


def _train(problem: Problem, settings: _Settings) -> tuple[Array, Posterior]:
    if settings.n_centers is None:
        return np.arange(len(problem.samples)), exact_posterior(problem)
    rng = check_random_state(settings.random_state)
    basis = draw_basis(problem.samples, settings.n_centers, rng, problem.resources)
    return basis.ids, posterior_on_centers(problem, basis, diagonal(problem.samples).sum())


def _fields(posterior: Posterior, units: _Units) -> Fields:
    """The posterior in the units of y."""
    offsets, sizes, is_vector = units

    def shaped(values: Array) -> float | Array:
        return float(values[0]) if is_vector else values

    return {
        "dual_coef_": (posterior.coefficients * sizes)[:, 0 if is_vector else slice(None)],
        "mean_": shaped(offsets + posterior.level * sizes),
        "noise_": shaped(posterior.noise * sizes**2),
        "scale_": shaped(posterior.scale * sizes**2),
        "log_marginal_likelihood_value_": float(posterior.log_likelihood),
        "_root": posterior.root,
        "_root_offset": posterior.root_offset,
        "_gains": posterior.gains,
        "_triangular": posterior.triangular,
        "_centroid": posterior.centroid,
        "_centroid_norm": float(posterior.centroid_norm),
        "_excess": float(posterior.excess),
        "_floor": posterior.floor * sizes**2,
    }


def _average(targets: Array) -> Array:
    """Far from 0, a second pass recovers what summing has rounded away."""
    first = targets.mean(axis=0)
    return first + (targets - first).mean(axis=0)


def _spread(targets: Array) -> Array:
    """Each column's standard deviation, or 1 if it is constant."""
    std = targets.std(axis=0)
    return np.where(std > 16 * _EPS * np.abs(targets.mean(axis=0)), std, 1.0)
