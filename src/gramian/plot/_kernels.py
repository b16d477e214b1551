"""Pictures of a kernel."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import dct
from sklearn.utils import check_array, column_or_1d

from gramian._base import require
from gramian._data import Samples, labelled_matrix
from gramian._gram import check_symmetric
from gramian._runtime import Array
from gramian.kernels import Kernel
from gramian.plot._common import VERBATIM, Axes, axes, colours, legend, named

_MOST_NAMED_CLASSES = 30
_N_POINTS = 1 << 14
# The transform looks this many times farther out than the picture does.
_WINDOW = 32


def _matrix(kernel: object, X: Samples) -> Array:
    if isinstance(kernel, str):
        raise ValueError(f"Pass a kernel object, such as RBF(), in place of the name {kernel!r}.")
    if callable(kernel) == (X is None):
        raise ValueError(
            "Pass a kernel and its samples X, or a Gram matrix alone. Labels go in y=."
        )
    if callable(kernel):
        values: object = kernel(X) if isinstance(kernel, Kernel) else kernel(X, X)
    else:
        values, _ = labelled_matrix(kernel)
    K = check_array(values, dtype=[np.float64, np.float32], input_name="the Gram matrix")
    if K.shape[0] != K.shape[1]:
        raise ValueError(f"The Gram matrix must be square. Got shape {K.shape}.")
    return K


def gram_matrix(
    kernel: object, X: Samples = None, y: ArrayLike | None = None, *, ax: Axes = None
) -> Axes:
    """Draw a Gram matrix, with each class's samples together.

    A kernel that suits the task shows bright squares on the diagonal.

    Parameters
    ----------
    kernel : Kernel, callable or array of shape (n_samples, n_samples)
    X : samples that the kernel takes, default=None
        Leave it out if `kernel` is the matrix.
    y : array-like of shape (n_samples,), default=None
        The classes.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import plot
    >>> from gramian.kernels import Spectrum
    >>> ax = plot.gram_matrix(Spectrum(2), ["ACAC", "GTGT", "CACA"], ["a", "g", "a"])
    """
    K = _matrix(kernel, X)
    if y is not None:
        if len(labels := column_or_1d(y)) != len(K):
            raise ValueError(f"y has {len(labels)} labels for {len(K)} samples.")
        classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        order = np.argsort(codes, kind="stable")
        K = K[np.ix_(order, order)]
    ax = axes(ax)
    ax.figure.colorbar(ax.imshow(K, **colours(K)), ax=ax, label="kernel value")
    ax.set(xlabel="sample", ylabel="sample")
    if y is not None and len(classes) <= _MOST_NAMED_CLASSES:
        ends = np.cumsum(sizes) - 0.5
        for axis, draw in ((ax.xaxis, ax.axvline), (ax.yaxis, ax.axhline)):
            axis.set_ticks(ends - sizes / 2, [str(name) for name in classes], **VERBATIM)
            axis.set_label_text("class")
            for end in ends[:-1]:
                draw(end, color="white", linewidth=0.6)
    return ax


def eigenvalues(
    kernel: object, X: Samples = None, *, label: str | None = None, ax: Axes = None
) -> Axes:
    """Draw a Gram matrix's eigenvalues, largest first, on a logarithmic scale. It takes O(n³).

    The faster they fall, the fewer components an approximation needs. Negative ones are drawn as
    crosses, by their size, and those lost in rounding are left out.

    Parameters
    ----------
    kernel, X
        As in `gram_matrix`.
    label : str, default=None
        A name for the legend, to compare kernels on the same axes.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from gramian import plot
    >>> plot.eigenvalues([[2, 1], [1, 2]]).lines[0].get_ydata()
    array([3., 1.])
    """
    check_symmetric(K := _matrix(kernel, X), "precomputed" if X is None else kernel)
    values, ranks = np.linalg.eigvalsh(K.astype(float))[::-1], np.arange(1, len(K) + 1)
    # The solver's rounding, or that of the entries if they came as float32.
    noise = max(len(K) * np.finfo(float).eps, 4 * np.finfo(K.dtype).eps) * abs(values).max()
    ax = axes(ax)
    (line,) = ax.plot(ranks[values > noise], values[values > noise], ".-")
    named(line, label or None)
    if (negative := values < -noise).any():
        (crosses,) = ax.plot(ranks[negative], -values[negative], "x", color=line.get_color())
        named(crosses, f"{label}, negative" if label else "negative")
    ax.set(xlabel="rank", ylabel="eigenvalue", yscale="log" if values.any() else "linear")
    if label or negative.any():
        legend(ax)
    return ax


def kernel_profile(
    kernel: Kernel, *, extent: float | None = None, label: str | None = None, ax: Axes = None
) -> Array:
    """Draw a translation-invariant kernel's k(t) on the line, beside its Fourier spectrum.

    The spectrum is S(ω) = ∫ k(t) cos(ωt) dt / 2π, computed numerically. It shows which frequencies
    the kernel lets a model use, and is nowhere negative if the kernel is positive definite.

    Parameters
    ----------
    kernel : Kernel
        An unresolved one is resolved as for one feature of variance 1.
    extent : float, default=None
        The largest distance shown. By default, about where the kernel has died away.
    label : str, default=None
        A name for the legend, to compare kernels on the same axes.
    ax : matplotlib.axes.Axes or a pair of them, default=None
        A single one is split in two.

    Returns
    -------
    ndarray of two matplotlib.axes.Axes

    Examples
    --------
    >>> from gramian import plot
    >>> from gramian.kernels import RBF, Laplacian
    >>> both = plot.kernel_profile(RBF(1.0), label="RBF")
    >>> both = plot.kernel_profile(Laplacian(1.0), label="Laplacian", ax=both)
    """
    if not isinstance(kernel, Kernel) or kernel.sample_kind == "objects":
        raise ValueError(f"A profile needs a Kernel on vectors. Got {kernel!r}.")
    if extent is not None and not (isinstance(extent, Real) and 0 < extent < np.inf):
        raise ValueError(f"extent must be a positive number. Got {extent!r}.")
    resolved = kernel.resolve([[0.0], [2.0]])

    def profile(distances: Array, origin: float = 0.0) -> Array:
        return resolved(origin + distances[:, None], [[origin]])[:, 0]

    probes = np.geomspace(1e-6, 1e6, 1201)
    if not (
        resolved.is_stationary
        or np.allclose(profile(probes[400:800], 1.0), profile(probes[400:800]))
    ):
        raise ValueError(f"{kernel!r} is not translation-invariant, so it has no profile.")
    sizes = abs(profile(probes))
    reach = 1.25 * probes[sizes >= 0.03 * sizes.max()].max()
    distances = np.linspace(0, _WINDOW * reach, _N_POINTS + 1)
    # A triangular window can't make a positive spectrum negative, as a sharp cut would.
    windowed = profile(distances) * np.linspace(1, 0, len(distances))
    spectrum = dct(windowed, type=1) * distances[1] / (2 * np.pi)
    frequencies = np.arange(len(spectrum)) * np.pi / distances[-1]
    shown = frequencies <= 1.5 * frequencies[abs(spectrum) >= 0.03 * abs(spectrum).max()].max()

    left, right = _two(ax)
    line = np.linspace(-1, 1, 801) * (extent or reach)
    named(left.plot(line, profile(abs(line)))[0], label or None)
    frequencies, spectrum = frequencies[shown], spectrum[shown]
    right.plot(np.r_[-frequencies[:0:-1], frequencies], np.r_[spectrum[:0:-1], spectrum])
    left.set(xlabel="x − y", title="kernel")
    right.set(xlabel="angular frequency ω", title="Fourier spectrum")
    if label:
        legend(left, loc="upper right", fontsize="small")
    return np.array([left, right])


def _two(ax: Axes) -> tuple[Axes, Axes]:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        return pyplot.subplots(1, 2, figsize=(9, 3.5), layout="constrained")[1]
    if np.size(ax) == 2:
        return ax[0], ax[1]
    divider = require("mpl_toolkits.axes_grid1", "plot").make_axes_locatable(ax)
    return ax, divider.append_axes("right", size="100%", pad=0.5)
