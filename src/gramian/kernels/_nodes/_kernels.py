"""Kernels between the nodes of one graph: functions of its normalised Laplacian.

See Smola and Kondor, "Kernels and Regularization on Graphs", COLT 2003.
"""

from collections.abc import Callable
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gramian._base import BOOLEAN, CALLABLE, COUNT, interval
from gramian._data import Samples
from gramian._gram import Encoding, UnitLength
from gramian._linalg import Laplacian
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Takes
from gramian.kernels._nodes._encoding import Nodes, Pool
from gramian.kernels._nodes._filters import (
    HIGHEST_DEGREE,
    Eigenvectors,
    Filter,
    Inverse,
    Recurrence,
    fitted_series,
    heat_series,
)
from gramian.kernels._nodes._input import (
    DENSE_LIMIT,
    OnGraph,
    as_nodes,
    freeze,
    laplacian_of,
)

# Up to this size, an eigendecomposition takes a few hundredths of a second.
_SMALL = 512
# A polynomial of a higher degree is slower than an eigendecomposition, where one is possible.
_LOW_DEGREE = 1000
# Below this, little of ε is left in 1 + ε.
EPSILON = interval(Real, 1e-14, None, closed="left")


class NodeKernel(OnGraph, Kernel):
    """k(u, v) = f(L)[u, v]"""

    normalize: bool

    _constraints = {"graph": [], "normalize": [BOOLEAN]}

    @property
    def sample_kind(self) -> Takes:
        return "objects"

    def _function(self, eigenvalues: Array) -> Array:
        raise NotImplementedError

    def _sparse_filter(self, laplacian: Laplacian) -> Filter:
        raise NotImplementedError

    def _filter(self, laplacian: Laplacian) -> Filter:
        if len(laplacian) <= _SMALL:
            return Eigenvectors(laplacian, self._function)
        return self._sparse_filter(laplacian)

    def check_samples(self, X: object) -> Samples:
        return as_nodes(X)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(graph=freeze(self.graph))

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        laplacian, numbering = laplacian_of(freeze(self.graph))
        pool = Pool(numbering.numbers(X), lambda: self._filter(laplacian), resources)
        nodes = Nodes(self, pool, np.arange(len(X)))
        return UnitLength.of(self, nodes) if self.normalize else nodes


class RegularizedLaplacian(NodeKernel):
    """K = (L + εI)⁻¹ between the nodes of a graph, with L = I − D^(−1/2) W D^(−1/2).

    A row of K, or a product with it, is one solve by conjugate gradients: at most about 22 / √ε
    passes over the edges, and a few dozen on a well-connected graph. To learn from many labelled
    nodes, `GraphRegularizedClassifier` needs only a few such solves in all.

    Parameters
    ----------
    graph : networkx graph, adjacency matrix or Graph
        Undirected, with weights W that are not negative. Samples are its node ids: a networkx
        graph's nodes, or a matrix's row numbers. L has a zero row for an isolated node.
    epsilon : float
        At least 1e-14. Similarity reaches about 1 / √ε steps.
    normalize : bool, default=False
        Divide by √(k(u, u) k(v, v)). On a large graph that costs a row for each sample.

    Examples
    --------
    >>> from gramian.kernels import RegularizedLaplacian
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> RegularizedLaplacian(path, epsilon=1.0)([0], [0, 1, 2]).round(3)
    array([[0.583, 0.236, 0.083]])
    """

    _constraints = {"epsilon": [EPSILON]}

    def __init__(self, graph: object, epsilon: float, *, normalize: bool = False) -> None:
        self.graph = graph
        self.epsilon = epsilon
        self.normalize = normalize

    def _function(self, eigenvalues: Array) -> Array:
        return 1 / (eigenvalues + self.epsilon)

    def _sparse_filter(self, laplacian: Laplacian) -> Filter:
        return Inverse(laplacian, float(self.epsilon))


class Diffusion(NodeKernel):
    """K = exp(−σL) between the nodes of a graph: the heat at v after a time σ, from a unit at u.

    A row of K, or a product with it, takes about 10 + 8 √σ passes over the edges. A row visits
    only the nodes within that many steps.

    Parameters
    ----------
    graph, normalize
        As in `RegularizedLaplacian`.
    sigma : float
        From 0 to 1e9. Similarity reaches about √σ steps.

    Examples
    --------
    >>> from gramian.kernels import Diffusion
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> Diffusion(path, sigma=1.0)([0], [0, 1, 2]).round(3)
    array([[0.468, 0.306, 0.1  ]])
    """

    _constraints = {
        # SciPy's Bessel functions end here.
        "sigma": [interval(Real, 0, 1e9, closed="both")],
    }

    def __init__(self, graph: object, sigma: float, *, normalize: bool = False) -> None:
        self.graph = graph
        self.sigma = sigma
        self.normalize = normalize

    def _function(self, eigenvalues: Array) -> Array:
        return np.exp(-self.sigma * eigenvalues)

    def _sparse_filter(self, laplacian: Laplacian) -> Filter:
        return Recurrence.chebyshev(laplacian, heat_series(float(self.sigma)))


class PStepRandomWalk(NodeKernel):
    """K = (aI − L)^p between the nodes of a graph: p steps of a walk that may stay where it is.

    A product with K takes p passes over the edges. A row visits only the nodes within p steps,
    and is 0 elsewhere. Values grow as a^p.

    Parameters
    ----------
    graph, normalize
        As in `RegularizedLaplacian`.
    a : float, default=2
        At least 2, which keeps K positive semi-definite. A larger one makes the walk lazier.
    p : int, default=2

    Examples
    --------
    >>> from gramian.kernels import PStepRandomWalk
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> PStepRandomWalk(path, p=2)([0], [0, 1, 2]).round(3)
    array([[1.5  , 1.414, 0.5  ]])
    """

    _constraints = {
        "a": [interval(Real, 2, None, closed="left")],
        "p": [COUNT],
    }

    def __init__(self, graph: object, *, a: float = 2, p: int = 2, normalize: bool = False) -> None:
        self.graph = graph
        self.a = a
        self.p = p
        self.normalize = normalize

    def _filter(self, laplacian: Laplacian) -> Filter:
        # Products keep the zeros exact, so small graphs use them too.
        if self.p * np.log2(float(self.a)) >= np.finfo(float).maxexp:
            raise ValueError(f"The values of the kernel {self!r} overflow. Lower a or p.")
        return Recurrence.power(laplacian, float(self.a) - 1, int(self.p))


class Spectral(NodeKernel):
    """K = Σ_i function(λ_i) u_i u_iᵀ, over the eigenpairs of a graph's normalised Laplacian.

    A function that is smooth on [0, 2] is replaced, to rounding, by a polynomial, and a row of K
    takes a pass over the edges for each degree. Any other, such as a cut-off, needs all the
    eigenvectors: O(n³), for graphs of up to 5,000 nodes.

    Parameters
    ----------
    graph, normalize
        As in `RegularizedLaplacian`.
    function : callable
        Maps eigenvalues, as an array or one at a time, to finite numbers. If none of those is
        negative, K is positive semi-definite. A lambda can't be pickled.

    Examples
    --------
    >>> import numpy as np
    >>> from gramian.kernels import Spectral
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> Spectral(path, lambda x: np.cos(x * np.pi / 4))([0], [0, 1]).round(3)
    array([[0.604, 0.354]])
    """

    _constraints = {"function": [CALLABLE]}

    def __init__(
        self, graph: object, function: Callable[..., ArrayLike], *, normalize: bool = False
    ) -> None:
        self.graph = graph
        self.function = function
        self.normalize = normalize

    def _values(self, eigenvalues: Array) -> Array:
        # np.where(x > 0, 1 / x, 0) divides by 0 on its way to a finite answer.
        with np.errstate(all="ignore"):
            try:
                values = np.asarray(self.function(eigenvalues.copy()))
            except (TypeError, ValueError):
                values = np.empty(0)
            if values.shape != eigenvalues.shape:
                values = np.array([self.function(value) for value in eigenvalues])
        if values.shape != eigenvalues.shape or values.dtype.kind not in "biuf":
            raise ValueError(
                f"Spectral's function {self.function!r} must give a real number for each "
                f"eigenvalue. For {len(eigenvalues)}, it gave {values.dtype} {values.shape}."
            )
        return values.astype(np.float64)

    def _function(self, eigenvalues: Array) -> Array:
        values = self._values(eigenvalues)
        if not (finite := np.isfinite(values)).all():
            raise ValueError(
                f"Spectral's function {self.function!r} gave {values[~finite][0]} for the "
                f"eigenvalue {eigenvalues[~finite][0]:.6g}."
            )
        return values

    def _sparse_filter(self, laplacian: Laplacian) -> Filter:
        series = fitted_series(self._values)
        if len(laplacian) <= DENSE_LIMIT and (series is None or len(series) > _LOW_DEGREE):
            return Eigenvectors(laplacian, self._function)
        if series is None:
            raise ValueError(
                f"On a graph of more than {DENSE_LIMIT:,} nodes, Spectral's function must be "
                f"finite and smooth on [0, 2]: no polynomial of degree {HIGHEST_DEGREE:,} matches "
                f"{self.function!r}. Round off its jumps, kinks and poles, as 1 / (x + 0.01) does."
            )
        return Recurrence.chebyshev(laplacian, series)
