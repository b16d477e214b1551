"""Gaussian process regression."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from gramian._base.params import POSITIVE, POSITIVE_COUNT
from gramian._core import evaluate
from gramian._core.encoding import Encoding
from gramian._core.jit import Array
from gramian._estimator.fitting import Tasks, atomic_fit
from gramian._estimator.kernel_estimator import KernelLike, is_precomputed
from gramian._estimator.pairwise import PairwiseNames
from gramian._solvers.centers import Basis
from gramian._solvers.cholesky import inverse_transposed
from gramian._solvers.evidence import Evidence
from gramian._solvers.ridge import shifted_cholesky, whole_matrix
from gramian.approximation._base import KeepsSamples, check_outputs, draw_basis, warn_indefinite
from gramian.kernels._base import _diagonal
from gramian.kernels._samples import count

_EPS = float(np.finfo(np.float64).eps)
_BATCH_ENTRIES = 1 << 23


class _Posterior(NamedTuple):
    """With k the kernel values against the kept samples, the mean at x is k @ coefficients, and
    the variance is scale (k(x, x) − ‖k @ root‖²).
    """

    noise: float
    scale: float
    log_likelihood: float
    coefficients: Array
    root: Array
    triangular: bool = False


class KernelGPRegressor(MultiOutputMixin, RegressorMixin, KeepsSamples, PairwiseNames):
    """Gaussian process regression, exact or on a few centres, for any kernel.

    The model is y ~ N(0, scale K + noise I), and its mean is that of `KernelRidge` with
    alpha = noise / scale. For n samples the exact fit takes O(n³) time and up to 24 n² bytes.
    With m centres it takes O(n m²) time and O(n + m²) memory, and is Titsias's variational
    approximation: the likelihood becomes a lower bound, and what the centres miss stays in the
    predicted variance.

    Parameters
    ----------
    kernel : str, Kernel, callable or "precomputed", default="rbf"
        As in `PivotedCholesky`. Its own parameters are not fitted: compare them by
        `log_marginal_likelihood` or by cross-validation.
    noise : float or None, default=None
        The variance of the noise. None fits it by maximising the marginal likelihood.
    scale : float or None, default=None
        The factor on the kernel. None fits it likewise.
    normalize_y : bool, default=False
        Standardise each column of y first. `noise`, `scale` and the likelihood then refer to the
        standardised targets, and predictions to the original ones.
    n_centers : int or None, default=None
        How many samples to draw as centres. None gives the exact posterior.
    gamma, degree, coef0, n_jobs
        As in `SVC`.
    random_state : int, RandomState or None, default=None
        Draws the centres.

    Attributes
    ----------
    noise_, scale_ : float
        Several targets share them.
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

    _parameter_constraints = {
        **PairwiseNames._parameter_constraints,
        "noise": [POSITIVE, None],
        "scale": [POSITIVE, None],
        "normalize_y": ["boolean"],
        "n_centers": [POSITIVE_COUNT, None],
    }

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        *,
        noise: float | None = None,
        scale: float | None = None,
        normalize_y: bool = False,
        n_centers: int | None = None,
        gamma: float | str = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.noise = noise
        self.scale = scale
        self.normalize_y = normalize_y
        self.n_centers = n_centers
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Fit the posterior. X is as for `SVC.fit`, and y has one or more columns."""
        samples = self._training_samples(X)
        given = check_outputs(self, y, count(samples))
        encoded, support = self._encode_training(samples, np.ones(len(given)))
        tasks = Tasks(self, X, y, None, 0)
        targets = given.reshape(len(given), -1)
        self._y_mean, self._y_std = np.zeros(targets.shape[1]), np.ones(targets.shape[1])
        if self.normalize_y:
            self._y_mean, std = targets.mean(axis=0), targets.std(axis=0)
            self._y_std = np.where(std > 16 * _EPS * np.abs(self._y_mean), std, 1.0)
        targets = (targets - self._y_mean) / self._y_std

        if self.n_centers is None:
            posterior = self._by_cholesky(encoded, targets) or self._by_spectrum(encoded, targets)
        else:
            rng = check_random_state(self.random_state)
            basis = draw_basis(encoded, self.n_centers, rng, self.n_jobs)
            posterior, support = self._on_centers(encoded, targets, basis), basis.ids
        self.__dict__.update(self._kept_attributes(samples, support))
        self.noise_, self.scale_ = float(posterior.noise), float(posterior.scale)
        self.log_marginal_likelihood_value_ = float(posterior.log_likelihood)
        self.dual_coef_ = posterior.coefficients.reshape(len(support), *given.shape[1:])
        self._root, self._triangular = posterior.root, posterior.triangular
        tasks.finish()
        return self

    def _by_cholesky(self, samples: Encoding, targets: Array) -> _Posterior | None:
        """With nothing to fit, a factorisation is several times quicker than the spectrum."""
        noise, scale = self.noise, self.scale
        if noise is None or scale is None:
            return None
        lower = shifted_cholesky(whole_matrix(samples, self.n_jobs, 3), noise / scale)
        if lower is None:
            return None
        root = inverse_transposed(lower)
        whitened = root.T @ targets
        complexity = np.log(2 * np.pi * scale * lower.diagonal() ** 2).sum()
        value = -0.5 * (np.square(whitened).sum() / scale + targets.shape[1] * complexity)
        return _Posterior(noise, scale, value, root @ whitened, root, True)

    def _by_spectrum(self, samples: Encoding, targets: Array) -> _Posterior:
        matrix = whole_matrix(samples, self.n_jobs, 3)
        values, vectors = linalg.eigh(matrix.T, driver="evd", overwrite_a=True, check_finite=False)
        if values[0] < -1e-5 * np.abs(values).max():
            warn_indefinite(self.kernel_, "only its positive part was used")
        # What the kernel can't express is noise, and must not reach the coefficients.
        null = values <= _EPS * values[-1]
        values[null] = 0
        along = vectors.T @ targets
        evidence = Evidence(values, np.square(along).sum(axis=1), 0.0, 0.0, *targets.shape)
        noise, scale = evidence.maximise(self.noise, self.scale)
        shrink = np.where(null, 0, 1 / np.sqrt(values + noise / scale))
        vectors *= shrink
        coefficients = vectors @ (along * shrink[:, None])
        return _Posterior(noise, scale, evidence(noise, scale), coefficients, vectors)

    def _on_centers(self, samples: Encoding, targets: Array, basis: Basis) -> _Posterior:
        second, cross = basis.moments(samples, np.ones(len(targets)), targets)
        values, vectors = linalg.eigh(second, driver="evd", overwrite_a=True, check_finite=False)
        clear = values > 16 * _EPS * values.max(initial=0)
        values, vectors = values[clear], vectors[:, clear]
        along = vectors.T @ cross
        energies, total = np.square(along).sum(axis=1) / values, np.square(targets).sum()
        rest = max(total - energies.sum(), _EPS * total)
        lost_trace = max(_diagonal(samples).sum() - values.sum(), 0.0)
        evidence = Evidence(values, energies, rest, lost_trace, *targets.shape)
        noise, scale = evidence.maximise(self.noise, self.scale)
        shifted, directions = values + noise / scale, basis.whitening @ vectors
        coefficients = directions @ (along / shifted[:, None])
        root = directions * np.sqrt(values / shifted)
        return _Posterior(noise, scale, evidence(noise, scale), coefficients, root)

    def log_marginal_likelihood(self) -> float:
        """Return log p(y | X) at `noise_` and `scale_`, or with centres its lower bound."""
        check_is_fitted(self)
        return self.log_marginal_likelihood_value_

    def predict(self, X: Any, return_std: bool = False, return_cov: bool = False) -> Any:
        """Return the posterior mean, and on request its standard deviation or covariance.

        Those are of the function itself: add `noise_` to the variance for a new observation.
        With several targets, they have a last axis for the target.
        """
        if return_std and return_cov:
            raise ValueError("At most one of return_std and return_cov can be requested.")
        rows = self._encode_test(X)
        mean = self._projection("dual_coef_")(rows, self.n_jobs) * self._y_std + self._y_mean
        own = 0 if self.dual_coef_.ndim == 1 else slice(None)
        if not (return_std or return_cov):
            return mean[:, own]
        if is_precomputed(self.kernel_):
            raise ValueError(
                "The variance needs the kernel among the new samples, which a precomputed matrix "
                "lacks. Pass the kernel as a function, which may look values up in your matrix."
            )
        explained = self._projection("_root", self._triangular)
        units = self.scale_ * self._y_std**2
        if return_cov:
            features = explained(rows, self.n_jobs)
            covariance = evaluate.matrix(rows, rows, self.n_jobs) - features @ features.T
            return mean[:, own], (covariance[..., None] * units)[..., own]
        variance = _diagonal(rows).copy()
        size = max(_BATCH_ENTRIES // max(len(self.support_), 1), 1)
        for batch in gen_batches(len(rows), size) if len(rows) else []:
            features = explained(rows.take(batch), self.n_jobs)
            variance[batch] -= np.einsum("ij,ij->i", features, features)
        return mean[:, own], np.sqrt(np.maximum(variance, 0)[:, None] * units)[:, own]
