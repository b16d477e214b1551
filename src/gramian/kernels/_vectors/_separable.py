"""Kernels that are products over coordinates of a function of (x_i − y_i) / width."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from gramian._arrays import Ids, SparseRows
from gramian._base import POSITIVE, POSITIVE_COUNT
from gramian._data import Samples
from gramian._gram import Encoding, Fill, check_same_width, next_pair
from gramian._runtime import Array, Resources, helper, jit
from gramian.kernels._vectors._base import VectorKernel

_MAX_DEGREE = 99


class BSpline(VectorKernel):
    """k(x, y) = Π_i B((x_i − y_i) / width) / B(0), for the centred B-spline B of odd degree.

    It is 0 once any coordinate differs by width * (degree + 1) / 2. A value costs
    O(n_features * degree).

    Parameters
    ----------
    degree : int, default=3
        Odd, since only then is the kernel positive semi-definite, and at most 99.
    width : float, default=1.0
        The distance between knots.

    Examples
    --------
    >>> from gramian.kernels import BSpline
    >>> BSpline()([[0.0]], [[0.0], [1.0], [2.0]])
    array([[1.  , 0.25, 0.  ]])
    """

    _constraints = {"degree": [POSITIVE_COUNT], "width": [POSITIVE]}
    is_stationary = True

    def __init__(self, degree: int = 3, *, width: float = 1.0) -> None:
        self.degree = degree
        self.width = width

    def _odd_degree(self) -> int:
        if self.degree % 2 == 0 or self.degree > _MAX_DEGREE:
            raise ValueError(
                f"BSpline's degree must be odd and at most {_MAX_DEGREE}. Got {self.degree}."
            )
        return int(self.degree)

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return _Products.of(self, X, spline_pieces(self._odd_degree()), self.width)

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩.

        Each u = w_i width / 2 has a density in proportion to (sin(u) / u)^(degree + 1).
        """
        rng, power = check_random_state(random_state), self._odd_degree() + 1
        size = n_frequencies * n_features
        draws = np.empty(0)
        while missing := size - len(draws):
            # Rejection from the envelope min(1, u^-power), whose tail has 1 / power of its mass.
            share, test, side = 1 - rng.random_sample((3, 2 * missing + 16))
            tail = share * power < 1
            u = np.where(tail, (share * power) ** (-1 / (power - 1)), (1 - share) / (1 - 1 / power))
            accepted = test <= np.where(tail, np.sin(u), np.sinc(u / np.pi)) ** power
            draws = np.append(draws, np.copysign(u, side - 0.5)[accepted][:missing])
        return draws.reshape(n_frequencies, n_features) * (2 / self.width)


class Sinc(VectorKernel):
    """k(x, y) = Π_i sin(π t_i) / (π t_i), with t = (x − y) / width, in O(n_features).

    Parameters
    ----------
    width : float, default=1.0
        The distance to the first zero. The spectrum is flat up to the frequency π / width.

    Examples
    --------
    >>> from gramian.kernels import Sinc
    >>> Sinc(2.0)([[0.0]], [[0.0], [1.0]]).round(4)
    array([[1.    , 0.6366]])
    """

    _constraints = {"width": [POSITIVE]}
    is_stationary = True

    def __init__(self, width: float = 1.0) -> None:
        self.width = width

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return _Products.of(self, X, np.empty((0, 0)), self.width)

    def spectrum(self, n_frequencies: int, n_features: int, random_state: Any = None) -> Array:
        """Draw rows w for which k(x, y) = E cos⟨w, x − y⟩: uniform within ±π / width."""
        limit = np.pi / self.width
        return check_random_state(random_state).uniform(-limit, limit, (n_frequencies, n_features))


@cache
def spline_pieces(degree: int) -> Array:
    """Row m has the coefficients in u of B / B(0) at m + u from the edge of its support.

    The sums alternate and cancel, so they are done in whole numbers.
    """

    def coefficient(m: int, power: int) -> int:
        terms = (
            (-1) ** k * math.comb(degree + 1, k) * (m - k) ** (degree - power) for k in range(m + 1)
        )
        return math.comb(degree, power) * sum(terms)

    centre = (degree + 1) // 2
    peak = coefficient(centre, 0)
    return np.array(
        [
            [float(Fraction(coefficient(m, power), peak)) for power in range(degree + 1)]
            for m in range(centre + 1)
        ]
    )


@dataclass(eq=False)
class _Products(Encoding):
    """A spline's `pieces`, or none for the sinc. Either is 1 at 0, so shared zeros are skipped."""

    kernel: object
    rows: SparseRows
    n_features: int
    pieces: Array
    width: float
    cost: float
    by_width: bool = False

    @classmethod
    def of(cls, kernel: object, X: Samples, pieces: Array, width: float) -> Self:
        rows = SparseRows.from_csr(sp.csr_array(X))
        cost = 5 + 10 * rows.n_stored() / X.shape[0]
        return cls(kernel, rows, X.shape[1], pieces, float(width), cost)

    def __len__(self) -> int:
        return len(self.rows.starts)

    def take(self, ids: Ids) -> Self:
        return replace(self, rows=self.rows.take(ids))

    def differentiated(self) -> Self:
        """The derivative of the values with respect to the width."""
        return replace(self, by_width=True)

    def diag(self) -> Array:
        return np.full(len(self), float(not self.by_width))

    def index(self) -> Fill:
        def fill(rows: _Products, out: Array) -> None:
            check_same_width(rows.n_features, self.n_features)
            _multiply(rows.rows, self.rows, self.pieces, self.width, self.by_width, out)

        return fill


@helper
def _factor(t: float, pieces: Array) -> float:
    if pieces.shape[0] == 0:
        angle = np.pi * t
        if angle == np.inf:
            return 0.0
        return np.sin(angle) / angle if angle else 1.0
    inside = pieces.shape[0] - 1 - t
    if inside <= 0:
        return 0.0
    piece = int(inside)
    value = 0.0
    for power in range(pieces.shape[1] - 1, -1, -1):
        value = value * (inside - piece) + pieces[piece, power]
    return value


@helper
def _rate(t: float, pieces: Array) -> float:
    """−t times the derivative of `_factor`."""
    if pieces.shape[0] == 0:
        return _factor(t, pieces) - np.cos(np.pi * t)
    inside = pieces.shape[0] - 1 - t
    if inside <= 0 or t == 0:
        return 0.0
    piece = int(inside)
    slope = 0.0
    for power in range(pieces.shape[1] - 1, 0, -1):
        slope = slope * (inside - piece) + power * pieces[piece, power]
    return t * slope


@jit
def _multiply(
    rows: SparseRows, columns: SparseRows, pieces: Array, width: float, by_width: bool, out: Array
) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            a, b = rows.starts[i], columns.starts[j]
            product, rate = 1.0, 0.0
            while product != 0 and (a < rows.stops[i] or b < columns.stops[j]):
                x, y, a, b = next_pair(rows, a, rows.stops[i], columns, b, columns.stops[j])
                t = abs(x - y) / width
                factor = _factor(t, pieces)
                if by_width:
                    rate = rate * factor + product * _rate(t, pieces)
                product *= factor
            out[i, j] = rate / width if by_width else product
