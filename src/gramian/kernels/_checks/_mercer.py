"""Whether a kernel is symmetric and positive semi-definite."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from gramian._base import Published, is_frame
from gramian._data import as_samples, as_vectors, dense, squared_up, take
from gramian._runtime import Array
from gramian.kernels._base import Kernel

# For each number of features, how many lattice points lie on each side of 0 along an axis.
_LATTICE_RADIUS = {1: 1024, 2: 48, 3: 12}
# An irrational ratio keeps the lattices from lining up with a profile's own period.
_SPACINGS = np.pi ** np.arange(-12.0, 12.5, 0.5)


@dataclass(frozen=True)
class MercerReport(metaclass=Published):
    """What `check_mercer` found. It is true if the kernel passed.

    Attributes
    ----------
    is_mercer : bool
        Whether it is symmetric and nothing was negative beyond rounding.
    symmetric : bool
    min_eigenvalue : float or None
        The smallest eigenvalue of the matrix's symmetric part. None if there was no data.
    min_spectrum : float or None
        The lowest value of the Fourier transform, as a share of the largest in size. None if
        there was data.
    """

    is_mercer: bool
    symmetric: bool
    min_eigenvalue: float | None = None
    min_spectrum: float | None = None

    def __bool__(self) -> bool:
        return self.is_mercer


def check_mercer(
    kernel_or_matrix: object, X: object = None, *, n_features: int = 1
) -> MercerReport:
    """Test whether a kernel is symmetric and positive semi-definite.

    A failure proves that it isn't. A pass is evidence only: other data could still fail.

    Parameters
    ----------
    kernel_or_matrix : Kernel, callable f(X, Y) or square matrix
    X : samples, default=None
        With X, or for a matrix, this finds the smallest eigenvalue, in O(n³). Without, the kernel
        must be stationary, and this tests the sign of its Fourier transform, which by Bochner's
        theorem decides the matter. Features from about 1e-6 to 1e6 wide are seen.
    n_features : 1, 2 or 3, default=1
        The dimension in which to take the Fourier transform.

    Returns
    -------
    MercerReport

    Examples
    --------
    >>> from gramian.kernels import RBF, Stationary, check_mercer
    >>> box = Stationary(lambda d: abs(d).max(axis=-1) <= 1)
    >>> round(check_mercer(box, [[1], [2], [3]]).min_eigenvalue, 4)
    -0.4142
    >>> bool(check_mercer(box)), bool(check_mercer(RBF(1.0)))
    (False, True)
    """
    if not callable(kernel_or_matrix):
        if X is not None:
            raise ValueError("Pass X with a kernel only: a matrix already holds the values.")
        return _check_matrix(kernel_or_matrix)
    if X is not None:
        # A copy on one side, so that no triangle is filled in from the other.
        samples = as_samples(X)
        return _check_matrix(kernel_or_matrix(samples, take(samples, slice(None))))
    if not (isinstance(kernel_or_matrix, Kernel) and kernel_or_matrix.is_stationary):
        raise ValueError(
            f"{kernel_or_matrix!r} is not known to be stationary, so pass the data X to test it on."
        )
    if n_features not in _LATTICE_RADIUS:
        raise ValueError(f"n_features must be 1, 2 or 3; for more, pass X. Got {n_features!r}.")
    return _check_spectrum(kernel_or_matrix, n_features)


def _check_matrix(values: object) -> MercerReport:
    single = getattr(values, "dtype", None) == np.float32
    matrix = as_vectors(squared_up(values) if is_frame(values) else dense(values))
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"A Gram matrix must be square. Got shape {matrix.shape}.")
    rounding = (1e-6 if single else 1e-12) * np.abs(matrix).max()
    symmetric = bool(np.abs(matrix - matrix.T).max() <= 10 * rounding)
    smallest = float(linalg.eigvalsh((matrix + matrix.T) / 2)[0])
    passed = symmetric and bool(smallest >= -len(matrix) * rounding)
    return MercerReport(passed, symmetric, min_eigenvalue=smallest)


def _check_spectrum(kernel: Kernel, n_features: int) -> MercerReport:
    """Transform the profile on lattices from fine to coarse.

    Under a triangular window, each Fourier coefficient is a quadratic form in the lattice's Gram
    matrix. So cutting the profile off can't make a valid kernel fail, however slowly it decays.
    """
    radius = _LATTICE_RADIUS[n_features]
    steps = np.stack(np.meshgrid(*[np.arange(-radius, radius + 1.0)] * n_features), axis=-1)
    window = np.prod(1 - np.abs(steps) / (radius + 1), axis=-1)
    kernel = kernel.resolve(np.outer([-1.0, 1.0], np.ones(n_features)))
    origin = np.zeros((1, n_features))
    symmetric, lowest = True, np.inf
    for spacing in _SPACINGS:
        profile: Array = kernel(spacing * steps.reshape(-1, n_features), origin)[:, 0]
        symmetric &= bool(np.abs(profile - profile[::-1]).max() <= 1e-11 * np.abs(profile).max())
        spectrum = np.fft.fftn(np.fft.ifftshift(profile.reshape(window.shape) * window)).real
        lowest = min(lowest, float(spectrum.min() / (np.abs(spectrum).max() or 1.0)))
    return MercerReport(symmetric and lowest >= -1e-7, symmetric, min_spectrum=lowest)
