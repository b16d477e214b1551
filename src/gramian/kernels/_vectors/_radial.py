"""Kernels that are functions of a distance.

Distances are as accurate as direct subtraction makes them, however far the data lies from 0.
"""

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from sklearn.utils import check_random_state

from gramian._base import ARRAY_LIKE, GAMMA, POSITIVE, interval, one_of
from gramian._data import Samples
from gramian._gram import Absolute, Encoding, Form, Squared, forms
from gramian._runtime import Array, Resources
from gramian.kernels._base import overrides
from gramian.kernels._vectors._base import GammaKernel
from gramian.kernels._vectors._profile import METRICS, Profile, Profiled
from gramian.kernels._vectors._scales import FeatureScales, per_feature

# For half-integer orders, the coefficients of t and t² in front of exp(-t).
_MATERN_POLYNOMIALS = {0.5: (0.0, 0.0), 1.5: (1.0, 0.0), 2.5: (1.0, 1 / 3)}


class RadialKernel(GammaKernel, FeatureScales):
    """k(x, y) = profile(d(x, y)): a base for your own kernel on dense and sparse vectors.

    A subclass sets `metric` and writes `profile`. The distances come from the loops that `RBF`
    uses, in O(n_features) and on all cores. A parameter named `gamma` may be "scale", which makes
    gamma * d independent of X's unit, or "auto". Write `spectrum` for `RandomFourierFeatures`.

    Attributes
    ----------
    metric : "sqeuclidean", "euclidean", "manhattan" or "chi2"
        The last is Σ_i (x_i − y_i)² / (x_i + y_i), for x, y >= 0.
    profile : callable
        A static method compiled by `numba.njit` or `numba.vectorize`, which takes a distance and
        then parameters of the kernel by name. With arithmetic, powers, `exp`, `expm1`, `log`,
        `log1p`, `tanh`, `sqrt`, `abs`, `min` and `max` it runs on vector instructions, and with
        anything else on one number at a time. Or a plain method `profile(self, d)`, which maps a
        flat float32 or float64 array of distances.
    thread_safe : bool, default=True
        Whether `profile` may be called from several threads at once.

    Examples
    --------
    >>> import numba
    >>> from gramian.kernels import RadialKernel
    >>> class Cauchy(RadialKernel):
    ...     metric = "sqeuclidean"
    ...     def __init__(self, gamma=1.0):
    ...         self.gamma = gamma
    ...     @staticmethod
    ...     @numba.njit
    ...     def profile(d, gamma):
    ...         return 1 / (1 + gamma * d)
    >>> Cauchy()([[0, 0]], [[0, 0], [1, 0], [2, 0]])
    array([[1. , 0.5, 0.2]])
    """

    metric: str
    profile: Callable[..., ArrayLike]
    thread_safe: ClassVar[bool] = True

    # Whether `_form` gives the same values as `metric` and `profile`, with nothing to compile.
    _has_form: ClassVar[bool] = False

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        own = cls.__mro__[: cls.__mro__.index(RadialKernel)]
        written = {name for base in own for name in vars(base)}
        if "gram" in written and "thread_safe" not in written:
            # The default vouches for a function of one number, not for a whole `gram`.
            cls.thread_safe = False
        if vars(cls).keys() & {"metric", "profile"}:
            # This is another kernel than its parent, whose shortcuts would be wrong for it.
            cls._has_form = "_form" in vars(cls)
            owner = next((base for base in cls.__mro__ if "spectrum" in vars(base)), cls)
            if owner is not cls and hasattr(owner, "profile"):
                cls.spectrum = None

    def _migrate(self, version: int) -> None:
        if not self._has_form:
            # In format 1, a subclass's `profile` and `metric` had no effect on its values.
            self.__dict__["_has_form"] = True

    @property
    def is_stationary(self) -> bool:
        return not self.positive_only

    @property
    def positive_only(self) -> bool:
        return getattr(self, "metric", None) == "chi2"

    def _checked_metric(self) -> str:
        metric = getattr(self, "metric", None)
        if not isinstance(metric, str) or metric not in METRICS:
            raise ValueError(
                f"The metric of {self!r} must be one of {sorted(METRICS)}. Got {metric!r}."
            )
        return metric

    def _scale_gamma(self, variance: float, n_features: int) -> float:
        if (metric := self._checked_metric()) == "sqeuclidean":
            return super()._scale_gamma(variance, n_features)
        size = math.sqrt(n_features) if metric == "euclidean" else n_features
        return 1 / (size * np.sqrt(variance))

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        gamma = getattr(self, "gamma", None)
        open_ended = isinstance(gamma, str) and gamma in ("scale", "auto")
        return super()._resolve(X, weights) if open_ended else self._placed(X)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        X = self._coordinates(X)
        if self._has_form:
            return super()._encode(X, resources)
        if not callable(getattr(self, "profile", None)):
            raise NotImplementedError(f"{type(self).__name__} must define the method profile(d).")
        profile = Profile(self, self.profile, self._checked_metric())
        return Profiled.of(profile, X, self.thread_safe)


class _Decaying(RadialKernel):
    """exp(−gamma d), with one gamma or one a feature."""

    _constraints = {"gamma": [*GAMMA, ARRAY_LIKE]}

    def _rate(self, use: str = "spectrum") -> float:
        """The gamma that remains after any scaling by feature."""
        if isinstance(self.gamma, str):
            raise ValueError(f"The {use} of {self!r} depends on the data. Call resolve(X) first.")
        return 1.0 if np.ndim(self.gamma) else self.gamma

    def _stretch(self) -> tuple[str, Array] | None:
        if (rates := per_feature(self, "gamma", zero=True)) is None:
            return None
        return "gamma", np.sqrt(rates) if self._checked_metric() == "sqeuclidean" else rates

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        if self._has_form or np.isscalar(self.gamma):
            return super()._encode(X, resources)
        # A subclass's own profile expects one gamma.
        return self._with(gamma=1.0).encode_samples(self._coordinates(X), resources)


class RBF(_Decaying):
    """The Gaussian kernel, k(x, y) = exp(−gamma ‖x − y‖²), in O(n_features).

    Parameters
    ----------
    gamma : float, "scale", "auto" or array-like of shape (n_features,), default="scale"
        "scale" is 1 / (n_features * X.var()), and "auto" is 1 / n_features. An array gives
        exp(−Σ_i gamma_i (x_i − y_i)²), at the same speed.

    Examples
    --------
    >>> from gramian.kernels import RBF
    >>> RBF(0.5)([[0, 0]], [[0, 0], [1, 1]]).round(4)
    array([[1.    , 0.3679]])
    """

    metric = "sqeuclidean"

    def __init__(self, gamma: Any = "scale") -> None:
        self.gamma = gamma

    def _checked_metric(self) -> str:
        # A subclass that doesn't go through `profile` may mean something else by `metric`.
        own_way = self._has_form or overrides(self, "gram")
        return RBF.metric if own_way else super()._checked_metric()

    def profile(self, d: Array) -> Array:
        """The kernel's values at these squared distances."""
        return np.exp(-self._rate("profile") * d)

    def _form(self) -> Form:
        return Form(Squared(), forms.DECAY, np.array([self._rate()], float))

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩: normal, with variance 2 gamma."""
        draws = _student(np.inf, n_frequencies, n_features, random_state)
        return self._stretched(draws * math.sqrt(2 * self._rate()))


class Laplacian(_Decaying):
    """k(x, y) = exp(−gamma ‖x − y‖), in O(n_features).

    Parameters
    ----------
    gamma : float, "scale", "auto" or array-like of shape (n_features,), default="scale"
        "scale" makes the kernel independent of X's unit: it is 1 / (n_features * X.std()) for
        "manhattan", and 1 / (√n_features * X.std()) for "euclidean". "auto" is 1 / n_features.
        An array gives exp(−‖gamma ∘ (x − y)‖), at the same speed.
    metric : "manhattan" or "euclidean", default="manhattan"
        The norm. scikit-learn's `laplacian_kernel` uses the first, and most textbooks the second.

    Examples
    --------
    >>> from gramian.kernels import Laplacian
    >>> Laplacian(0.2, metric="euclidean")([[0, 0]], [[3, 4]]).round(4)
    array([[0.3679]])
    """

    _constraints = {"metric": [one_of("manhattan", "euclidean")]}

    def __init__(self, gamma: Any = "scale", *, metric: str = "manhattan") -> None:
        self.gamma = gamma
        self.metric = metric

    def profile(self, d: Array) -> Array:
        """The kernel's values at these distances."""
        return np.exp(-self._rate("profile") * d)

    def _form(self) -> Form:
        if self.metric == "manhattan":
            return Form(Absolute(), forms.DECAY, np.array([self._rate()], float))
        return Form(Squared(), forms.MATERN, np.array([self._rate(), 0, 0], float))

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩: Cauchy, by coordinate or as a whole."""
        if self.metric == "manhattan":
            draws = check_random_state(random_state).standard_cauchy((n_frequencies, n_features))
        else:
            draws = _student(1, n_frequencies, n_features, random_state)
        return self._stretched(draws * self._rate())


class _Lengths(RadialKernel):
    """A function of the Euclidean distance in units of one `length_scale`, or of one a feature."""

    length_scale: Any
    _constraints = {"length_scale": [POSITIVE, ARRAY_LIKE]}

    def _length(self) -> float:
        return float(self.length_scale) if isinstance(self.length_scale, Real) else 1.0

    def _stretch(self) -> tuple[str, Array] | None:
        lengths = per_feature(self, "length_scale")
        return None if lengths is None else ("length_scale", 1 / lengths)


class Matern(_Lengths):
    """k(x, y) = 2^(1−ν) / Γ(ν) t^ν K_ν(t), with t = √(2ν) ‖x − y‖ / length_scale.

    It costs O(n_features). Orders other than 0.5, 1.5, 2.5 and infinity add a Bessel function
    for each value, which makes them some hundred times slower.

    Parameters
    ----------
    nu : float, default=1.5
        The smoothness, up to 1000, or infinity for the Gaussian kernel.
    length_scale : float or array-like of shape (n_features,), default=1.0

    Examples
    --------
    >>> from gramian.kernels import Matern
    >>> Matern(0.5, length_scale=5.0)([[0, 0]], [[3, 4]]).round(4)
    array([[0.3679]])
    """

    _constraints = {"nu": [interval(Real, 0, 1000, closed="right"), one_of(np.inf)]}
    metric = "euclidean"

    def __init__(self, nu: float = 1.5, *, length_scale: ArrayLike = 1.0) -> None:
        self.nu = nu
        self.length_scale = length_scale

    def profile(self, d: Array) -> Array:
        """The kernel's values at these distances, taken after any scaling by feature."""
        squares = np.square(np.asarray(d, np.float64) / self._length())
        if self.nu == np.inf:
            return np.exp(-0.5 * squares)
        return _matern(float(self.nu), math.sqrt(2 * self.nu), squares)

    def _form(self) -> Form:
        length = self._length()
        if self.nu == np.inf:
            return Form(Squared(), forms.DECAY, np.array([0.5 / length / length]))
        scale = math.sqrt(2 * self.nu) / length
        if self.nu in _MATERN_POLYNOMIALS:
            return Form(Squared(), forms.MATERN, np.array([scale, *_MATERN_POLYNOMIALS[self.nu]]))
        return Form(Squared(), finish=partial(_matern, float(self.nu), scale))

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩: Student's t, of 2ν degrees."""
        draws = _student(2 * self.nu, n_frequencies, n_features, random_state)
        return self._stretched(draws / self._length())


class RationalQuadratic(_Lengths):
    """k(x, y) = (1 + ‖x − y‖² / (2 alpha length_scale²))^−alpha, in O(n_features).

    It is a mixture of Gaussian kernels of all widths.

    Parameters
    ----------
    alpha : float, default=1.0
        The larger it is, the more alike those widths are.
    length_scale : float or array-like of shape (n_features,), default=1.0

    Examples
    --------
    >>> from gramian.kernels import RationalQuadratic
    >>> RationalQuadratic(2.0, length_scale=2.5)([[0, 0]], [[3, 4]])
    array([[0.25]])
    """

    _constraints = {"alpha": [POSITIVE]}
    metric = "sqeuclidean"

    def __init__(self, alpha: float = 1.0, *, length_scale: ArrayLike = 1.0) -> None:
        self.alpha = alpha
        self.length_scale = length_scale

    def profile(self, d: Array) -> Array:
        """The kernel's values at these squared distances, taken after any scaling by feature."""
        return np.exp(-self.alpha * np.log1p(d * (0.5 / self.alpha / self._length() ** 2)))

    def _form(self) -> Form:
        scale, alpha = 1 / self._length(), float(self.alpha)
        return Form(Squared(), forms.RATIONAL, np.array([scale, 0.5 / alpha, alpha]))

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩: normal, with a gamma variance."""
        rng = check_random_state(random_state)
        draws = rng.standard_normal((n_frequencies, n_features))
        draws *= np.sqrt(rng.gamma(self.alpha, 1 / self.alpha, (n_frequencies, 1)))
        return self._stretched(draws / self._length())


def _student(degrees: float, n_rows: int, n_features: int, random_state: Any) -> Array:
    """Rows from the multivariate t distribution, which for infinite degrees is the normal."""
    rng = check_random_state(random_state)
    draws = rng.standard_normal((n_rows, n_features))
    if degrees < np.inf:
        # With very few degrees, a draw can underflow to 0.
        draws *= np.sqrt(degrees / np.maximum(rng.chisquare(degrees, (n_rows, 1)), 1e-200))
    return draws


def _matern(nu: float, scale: float, squared_distances: Array) -> Array:
    """Climb from two low orders by a recurrence of positive terms, since K_ν itself overflows."""
    t = np.minimum(scale * np.sqrt(squared_distances), 1e4)

    def low_order(order: float) -> Array:
        with np.errstate(all="ignore"):
            values = 2 / special.gamma(order) * (t / 2) ** order * special.kv(order, t)
        return np.where(np.isfinite(values), values, 1.0)

    if nu <= 2:
        return low_order(nu)
    n_steps = math.ceil(nu) - 2
    start = nu - n_steps
    below, values = low_order(start - 1), low_order(start)
    for order in start + np.arange(n_steps):
        below, values = values, values + t * t / (4 * order * (order - 1)) * below
    return values
