"""The kernel protocol, and the sums, products and multiples that its operators make."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import check_array

from gramian._base import NON_NEGATIVE, Saved, as_fitted_in, is_frame
from gramian._data import (
    Copier,
    Samples,
    as_samples,
    as_vectors,
    copy_of,
    count,
    dense,
    in_order,
    names_of,
    take,
)
from gramian._gram import (
    Encoding,
    Multiplied,
    WeightedSum,
    evaluate,
    product_within,
    squared_distances,
)
from gramian._runtime import Array, Resources
from gramian.kernels._function import FunctionOfSamples
from gramian.kernels._named import NamedParts, with_names
from gramian.kernels._overlap import Overlap, counts
from gramian.kernels._parts import Encoded, Explainer, NoParts, own_explainer, sum_explainer

Takes = Literal["vectors", "objects", "any"]

# That a handful of samples have the similarity 0 is an answer, and no sign of a mistake.
_FEWEST_PAIRS = 10


class Reader(NamedTuple):
    """A kernel that reads samples itself, its columns if not all, and its class's `_copier`."""

    kernel: "Kernel"
    columns: list[int] | None = None
    copier: Callable[[Any, list[Any]], Copier] | None = None


class Kernel(Saved):
    """A similarity k(x, y) between samples of any kind.

    To define a kernel, subclass this and write `gram`. Parameters follow scikit-learn's rule:
    `__init__` stores each under its own name and does nothing else. A subclass may also override
    `diag`, if it can be computed more quickly, and `resolve`, if a parameter depends on the data.
    A translation-invariant one may write `spectrum`, for `RandomFourierFeatures`. For speed, write
    `parse_samples` and set `thread_safe`, or start from `RadialKernel` or `FeatureKernel`.

    Kernels combine as `a + b`, `a * b` and `2.0 * a`. Use never changes one.

    Attributes
    ----------
    thread_safe : bool, default=False
        Set it in the class if `gram` and `diag` may be called from several threads at once.
    continuous : tuple of str, optional
        Set it in the class to name the parameters that a Gaussian process may learn.
    part_kind : str, optional
        Set it in a class that writes `contributions` to "position", "word", "node" or "feature",
        if its parts are those, so that they can be added to other kernels'.

    Examples
    --------
    >>> from gramian.kernels import Kernel
    >>> class SharedLetters(Kernel):
    ...     def gram(self, X, Y):
    ...         return [[len(set(x) & set(y)) for y in Y] for x in X]
    >>> SharedLetters()(["kernel", "trick"])
    array([[5., 2.],
           [2., 5.]])
    """

    thread_safe: ClassVar[bool] = False
    part_kind: ClassVar[str | None] = None

    # The library's own kernels write `_encode` in place of `gram`, and `_resolve` if they have
    # something to freeze. Other code calls `encode_samples` and `resolve_on`, which also respect a
    # subclass's public methods.

    # What a sample is. It decides how a column of a table is passed, and the estimator's tags.
    @property
    def sample_kind(self) -> Takes:
        return "any"

    # Whether k(x, y) is known to depend on x - y alone.
    @property
    def is_stationary(self) -> bool:
        return False

    # Whether negative features are refused.
    @property
    def positive_only(self) -> bool:
        return False

    # Whether it takes booleans and integers as they are, which saves a copy of up to 8 times X.
    @property
    def reads_narrow(self) -> bool:
        return False

    # Whether it finds the columns of a frame by their names, so that the others don't matter.
    @property
    def reads_by_name(self) -> bool:
        return False

    # Whether it counts what two samples share, so that 0 means that they share nothing.
    _counts: ClassVar[bool] = False

    # The columns of the frame that it was resolved on, if it was.
    _column_names: list[str] | None = None

    # NumPy's scalars defer to `__rmul__` instead of trying to make an array of a kernel.
    __array_ufunc__ = None

    def gram(self, X: Samples, Y: Samples) -> ArrayLike:
        """Return the matrix of k(x, y), with a row for each x in X and a column for each y in Y.

        X and Y are blocks of the samples as the user passed them (array, CSR matrix, data frame or
        list), or as `parse_samples` left them. A value must not depend on the rest of its block.
        """
        resources = Resources.of()
        kernel: Self = self._resolve(Y := self.check_samples(Y), None)
        rows = kernel._encode(self.check_samples(X), resources)
        return evaluate.matrix(rows, kernel._encode(Y, resources), resources)

    def parse_samples(self, X: Samples) -> Samples:
        """Return what `gram` needs of each sample, in a list, array, sparse matrix or data frame.

        It is called once for the samples of a fit or a prediction, and `gram` gets blocks of the
        result. An entry must depend on its own sample alone.
        """
        return X

    def __call__(self, X: Samples, Y: Samples = None) -> Array:
        """Return the float64 Gram matrix between X and Y, or X and itself.

        Parameters that depend on the data are resolved on Y. Frames' columns are matched by name.
        """
        resources = Resources.of()
        return evaluate.matrix(*self._encoded_pair(X, Y, resources), resources)

    def resolve(self, X: Samples) -> Self:
        """Return a copy with the parameters that depend on the data frozen for X."""
        self._validate_params()
        kernel: Self = clone(self)
        return kernel._resolve(self.check_samples(X), None).knowing_columns(X)

    def diag(self, X: Samples) -> Array:
        """Return k(x, x) for each x in X, without forming the matrix."""
        samples, _ = self._encoded_pair(X, None, Resources.of())
        if isinstance(samples, FunctionOfSamples) and overrides(self, "diag"):
            # The override has called this method, which must not call it back.
            samples.diagonal = None
        return evaluate.diagonal(samples)

    def matvec(self, X: Samples, Y: Samples, V: ArrayLike, *, tol: float | None = None) -> Array:
        """Return `k(X, Y) @ V`, for a vector or matrix V, in bounded memory.

        With `tol`, each entry may be off by that share of the sum of |V| in its column. Radial
        kernels then take about linear time in up to three dimensions, and skip far samples in more.
        """
        if tol is not None and (
            isinstance(tol, bool) or not isinstance(tol, Real) or not 0 <= float(tol) < np.inf
        ):
            raise ValueError(f"tol must be None or a finite number of at least 0. Got {tol!r}.")
        rows, columns = self._encoded_pair(X, Y, resources := Resources.of())
        table, is_vector = _as_columns(V, len(columns))
        sums = product_within(rows, columns, table, float(tol or 0), resources)
        return sums[:, 0] if is_vector else sums

    def contributions(self, X: Samples, Y: Samples, V: ArrayLike) -> list[Array]:
        """Split `k(X, Y) @ V` among the parts of each x in X, such as its positions or nodes.

        Each x gets an array with a row for each part, and the rows add up to x's row of the
        product. Write this method in a subclass for `gramian.explain`, which passes a matrix as V,
        and the samples as they were before `parse_samples`.
        """
        resources, Y = Resources.of(), self.in_order(Y, self._column_names)
        X = self.check_samples(self.in_order(X, names_of(Y) or self._column_names))
        kernel: Self = self.resolve_on(Y := self.check_samples(Y), None)
        rows, support = (Encoded(each, kernel.encode_samples(each, resources)) for each in (X, Y))
        table, is_vector = _as_columns(V, count(Y))
        explain = kernel._library_explainer(support, table, resources)
        return explain(rows, resources).split(is_vector)

    def distance(self, X: Samples, Y: Samples = None) -> Array:
        """Return the distances in feature space, √(k(x, x) + k(y, y) − 2 k(x, y))."""
        resources = Resources.of()
        out = squared_distances(*self._encoded_pair(X, Y, resources), resources)
        return np.sqrt(np.maximum(out, 0, out=out), out=out)

    def __add__(self, other: object) -> "Kernel":
        return Sum(_flattened(Sum, self, other)) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: object) -> "Kernel":
        # The built-in `sum` starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, other: object) -> "Kernel":
        if isinstance(other, Kernel):
            return Product(_flattened(Product, self, other))
        return Scaled(self, float(other)) if isinstance(other, Real) else NotImplemented

    __rmul__ = __mul__

    def check_samples(self, X: Samples) -> Samples:
        """Validate X, and return it in the container that the other private methods take."""
        if self.sample_kind != "vectors":
            return as_samples(X)
        return as_vectors(X, keep_narrow=self.reads_narrow)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        """Freeze parameters as if sample i occurred `weights[i]` times. May return `self`."""
        return self

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        raise NotImplementedError(f"{type(self).__name__} must define the method gram(X, Y).")

    def resolve_on(self, X: Samples, weights: Array | None) -> Self:
        self._validate_params()
        return self.resolve(X) if overrides(self, "resolve") else self._resolve(X, weights)

    def encode_samples(self, X: Samples, resources: Resources) -> Encoding:
        parses = overrides(self, "parse_samples")
        if overrides(self, "gram"):
            diagonal = self.diag if overrides(self, "diag") else None
            own = FunctionOfSamples(self, X, self.gram, diagonal, threaded=self.thread_safe)
            return own.parsed_by(self.parse_samples) if parses else own
        if parses:
            raise TypeError(f"{type(self).__name__} has parse_samples, so it must define gram too.")
        encoded = self._encode(X, resources)
        return encoded.counting(X) if self._counts else encoded

    def explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        if overrides(self, "contributions"):
            return own_explainer(self, support, weights)
        return self._library_explainer(support, weights, resources)

    def _library_explainer(
        self, support: Encoded, weights: Array, resources: Resources
    ) -> Explainer:
        # A base class's parts need not add up to a subclass's own `gram`.
        if overrides(self, "gram"):
            raise self._no_parts()
        return self._explainer(support, weights, resources)

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        raise self._no_parts()

    def _no_parts(self) -> NoParts:
        return NoParts(
            f"Explaining the kernel {self!r} is not supported: it doesn't split its value among "
            "the parts of a sample."
        )

    def _encoded_pair(
        self, X: Samples, Y: Samples, resources: Resources
    ) -> tuple[Encoding, Encoding]:
        alone = Y is None or Y is X
        Y = self.in_order(X if alone else Y, self._column_names)
        samples = self.check_samples(Y)
        kernel = self.resolve_on(samples, None)
        columns = kernel.encode_samples(samples, resources)
        if alone:
            return columns, columns
        rows = kernel.encode_samples(
            self.check_samples(self.in_order(X, names_of(Y) or self._column_names)), resources
        )

        def encode(ids: Array, resources: Resources) -> Encoding:
            whole = len(ids) == len(columns)
            return columns if whole else kernel.encode_samples(take(samples, ids), resources)

        if counts(rows):
            Overlap(count(samples), encode).check(rows, resources, fewest_pairs=_FEWEST_PAIRS)
        return rows, columns

    def knowing_columns(self, X: Samples) -> Self:
        return self._with(_column_names=names_of(X)) if is_frame(X) else self

    def in_order(self, X: Samples, names: list[str] | None) -> Samples:
        """X, with its columns as in the frame that had these names."""
        if names is None or self.reads_by_name:
            return X
        return X if self.sample_kind == "objects" and len(names) == 1 else in_order(X, names)

    def sample_readers(self, X: Samples) -> Iterator[Reader]:
        """The kernels in this one that read samples themselves."""
        return iter([Reader(self)]) if overrides(self, "gram") else self._readers(X)

    def _readers(self, X: Samples) -> Iterator[Reader]:
        cls = type(self)
        yield Reader(self, None, cls._copier)

    def _copier(self, readers: list[Self]) -> Copier:
        """How to copy a sample into a plain form, for kernels that all share this method."""
        return copy_of

    def as_fitted_in(self, version: int) -> Self:
        """What a fitted model of an earlier format meant by this kernel, whose defaults changed.

        Only a model's fields are asked, so its parameters take today's defaults at the next fit.
        """
        changes = {
            name: as_fitted_in(value, version)
            for name, value in self.get_params(deep=False).items()
            if "kernel" in name
        }
        return self._with(**changes) if changes else self

    def _with(self, **changes: object) -> Self:
        """A new kernel that shares these parameters and fields, apart from some."""
        kernel = type(self)(**{name: getattr(self, name) for name in self._get_param_names()})
        # A user's subclass may hold more than it declares, such as what its `resolve` has set.
        for name, value in (vars(self) | changes).items():
            if name != "_derived":
                setattr(kernel, name, value)
        return kernel


def _as_columns(V: ArrayLike, n_samples: int) -> tuple[Array, bool]:
    """V as a matrix, and whether it was a vector."""
    weights = check_array(
        dense(V), dtype=np.float64, ensure_2d=False, ensure_min_samples=0, input_name="V"
    )
    if len(weights) != n_samples:
        raise ValueError(f"V has {len(weights)} rows, but Y has {n_samples} samples.")
    return (weights[:, None], True) if weights.ndim == 1 else (weights, False)


def overrides(kernel: Kernel, method: str) -> bool:
    """Whether a user's subclass has written one of the public methods."""
    return getattr(type(kernel), method) is not getattr(Kernel, method)


def has_hooks(kernel: Kernel) -> bool:
    """Whether a user's own code gets the samples, which is promised float64."""
    return any(overrides(kernel, name) for name in ("gram", "parse_samples", "resolve"))


class _Composite(Kernel):
    """A function of other kernels on the same samples."""

    def _parts(self) -> list[Kernel]:
        """Those kernels, or none if the parameters are malformed."""
        raise NotImplementedError

    @property
    def sample_kind(self) -> Takes:
        kinds = {kernel.sample_kind for kernel in self._parts()}
        return kinds.pop() if len(kinds) == 1 else "objects" if "objects" in kinds else "any"

    @property
    def is_stationary(self) -> bool:
        return all(kernel.is_stationary for kernel in self._parts())

    @property
    def positive_only(self) -> bool:
        return any(kernel.positive_only for kernel in self._parts())

    @property
    def reads_narrow(self) -> bool:
        return not has_hooks(self) and all(kernel.reads_narrow for kernel in self._parts())

    @property
    def reads_by_name(self) -> bool:
        return all(kernel.reads_by_name for kernel in self._parts())

    def _readers(self, X: Samples) -> Iterator[Reader]:
        for kernel in self._parts():
            yield from kernel.sample_readers(X)

    def _encode_parts(self, X: Samples, resources: Resources) -> list[Encoding]:
        return [part.encode_samples(part.check_samples(X), resources) for part in self._parts()]


Named = tuple[str, Kernel]


def _is_part(part: object) -> bool:
    if isinstance(part, tuple | list) and len(part) == 2:
        return isinstance(part[0], str) and isinstance(part[1], Kernel)
    return isinstance(part, Kernel)


class _Combination(NamedParts, _Composite):
    def __init__(self, kernels: Sequence[Kernel | Named]) -> None:
        self.kernels = kernels

    def named_parts(self) -> list[Named]:
        valid = isinstance(self.kernels, list | tuple) and all(map(_is_part, self.kernels))
        return with_names(self.kernels) if valid else []

    def _parts(self) -> list[Kernel]:
        return [kernel for _, kernel in self.named_parts()]

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        parts: list[Kernel | Named] = []
        for given, (name, kernel) in zip(self.kernels, self.named_parts(), strict=True):
            resolved = kernel.resolve_on(kernel.check_samples(X), weights)
            parts.append(resolved if isinstance(given, Kernel) else (name, resolved))
        return self._with(kernels=parts)


def _flattened(kind: type[_Combination], *operands: Kernel) -> list[Kernel | Named]:
    """A flat list keeps parameter paths short."""
    return [part for one in operands for part in (one.kernels if type(one) is kind else [one])]


class Sum(_Combination):
    """k(x, y) = Σ_j k_j(x, y), which `a + b` also makes. It costs what its parts do.

    Parameters
    ----------
    kernels : list of Kernel or of (str, Kernel)
        A part without a name gets its class's in lower case, numbered from 1 if there are
        several: "linear", "rbf-1", "rbf-2".

    Examples
    --------
    >>> from gramian.kernels import RBF, Linear
    >>> (RBF() + Linear()).set_params(rbf__gamma=2.0)
    Sum(kernels=[RBF(gamma=2.0), Linear()])
    """

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return WeightedSum(self, self._encode_parts(X, resources), [1.0] * len(self.kernels))

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        return sum_explainer(self._parts(), support, weights, resources)


class Product(_Combination):
    """k(x, y) = Π_j k_j(x, y), which `a * b` also makes. It costs what its parts do.

    Parameters
    ----------
    kernels : list of Kernel or of (str, Kernel)
        Named as in `Sum`.

    Examples
    --------
    >>> from gramian.kernels import Linear
    >>> (Linear() * Linear())([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Multiplied(self, self._encode_parts(X, resources))


class Transformed(_Composite):
    """A function of one other kernel."""

    kernel: Kernel

    def _parts(self) -> list[Kernel]:
        return [self.kernel] if isinstance(self.kernel, Kernel) else []

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(kernel=self.kernel.resolve_on(self.kernel.check_samples(X), weights))


class Scaled(Transformed):
    """k(x, y) = factor * kernel(x, y), which `2.0 * a` also makes.

    Parameters
    ----------
    kernel : Kernel
    factor : float, default=1.0
        Not negative.

    Examples
    --------
    >>> from gramian.kernels import Linear
    >>> 2.0 * Linear()
    Scaled(factor=2.0, kernel=Linear())
    """

    _constraints = {"kernel": [Kernel], "factor": [NON_NEGATIVE]}

    def __init__(self, kernel: Kernel, factor: float = 1.0) -> None:
        self.kernel = kernel
        self.factor = factor

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return WeightedSum(self, self._encode_parts(X, resources), [float(self.factor)])

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        return sum_explainer([self.kernel], support, weights, resources)


class FunctionKernel(Kernel):
    """A kernel with a user's function among its parameters."""

    def __sklearn_clone__(self) -> Self:
        # scikit-learn would fail on a callable that can't be copied, such as one with a lock.
        return type(self)(
            **{
                name: clone(value) if isinstance(value, Kernel) else copy_of(value)
                for name, value in self.get_params(deep=False).items()
            }
        )
