"""The conformance suite that every kernel should pass."""

import copy
import pickle
import warnings
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone

from gramian._base import is_frame
from gramian._data import as_samples, count, frames, take
from gramian._runtime import Array
from gramian.kernels._base import Kernel


def check_kernel(kernel: Kernel, X: object) -> None:
    """Check that a kernel keeps the promises that estimators rely on.

    These are: finite, symmetric values; `diag`, `matvec` and `distance` that agree with the
    matrix; blocks that equal those of the joint matrix, whatever the kernel was resolved on; the
    same values after `clone` and pickling; and no change to the kernel or the data. Whether it
    is positive semi-definite is a question for `check_mercer`.

    Parameters
    ----------
    kernel : Kernel
    X : samples
        At least two. A few dozen varied ones make a good test.

    Raises
    ------
    AssertionError
        It names the first promise that is broken.

    Examples
    --------
    >>> from gramian.kernels import RBF, check_kernel
    >>> check_kernel(RBF(), [[0, 1], [2, 0], [1, 1], [3, 2]])
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"check_kernel needs a Kernel instance. Got {kernel!r}.")
    X = as_samples(X)
    if (size := count(X)) < 2:
        raise ValueError(f"check_kernel needs at least two samples. Got {size}.")
    with warnings.catch_warnings():
        # The blocks are cut at random, and some may well have nothing in common.
        warnings.filterwarnings("ignore", "Nothing to compare")
        _check(kernel, X, size)


def _check(kernel: Kernel, X: object, size: int) -> None:
    kernel_before, data_before = _contents(kernel), _contents(X)

    def require(condition: bool, promise: str) -> None:
        if not condition:
            raise AssertionError(f"{kernel!r} fails the check that {promise}.")

    def agree(actual: Array, expected: Array, promise: str) -> None:
        tolerance = 1e-8 * max(np.abs(expected).max(), np.abs(matrix).max())
        same = np.shape(actual) == expected.shape and np.abs(actual - expected).max() <= tolerance
        require(same, promise)

    matrix = kernel(X)
    require(_contents(X) == data_before, "the data is left unchanged")
    agree(kernel(X, take(X, np.arange(size))), matrix, "k(X) equals k(X, X)")
    agree(matrix.T, matrix, "the matrix is symmetric")
    agree(kernel.resolve(X)(X), matrix, "resolving on X doesn't change k(X)")

    rng = np.random.default_rng(0)
    train, test = np.array_split(rng.permutation(size), 2)
    resolved = kernel.resolve(take(X, train))
    joint = resolved(X)
    for rows, columns in [(test, train), (train, test), (test[:1], train), (test, train[[0, 0]])]:
        block = resolved(take(X, rows), take(X, columns))
        agree(block, joint[np.ix_(rows, columns)], "a block equals that of the joint matrix")
    block = kernel(take(X, test), take(X, train))
    agree(block, joint[np.ix_(test, train)], "k(X, Y) resolves on Y")

    diagonal = matrix.diagonal()
    agree(kernel.diag(X), diagonal, "diag(X) is the diagonal of k(X)")
    squared = np.maximum(diagonal[:, None] + diagonal - 2 * matrix, 0)
    agree(kernel.distance(X) ** 2, squared, "distance(X) follows from k(X)")
    for shape in [(len(train),), (len(train), 3)]:
        V = rng.normal(size=shape)
        product = resolved.matvec(take(X, test), take(X, train), V)
        agree(product, block @ V, "matvec(X, Y, V) equals k(X, Y) @ V")

    agree(clone(kernel)(X), matrix, "a clone gives the same values")
    agree(clone(resolved)(X), joint, "a clone of a resolved kernel gives the same values")
    try:
        saved = pickle.dumps(resolved)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise AssertionError(
            f"{kernel!r} fails the check that it can be pickled. Define its class and any "
            "function that it holds at the top level of a module."
        ) from error
    agree(pickle.loads(saved)(X), joint, "it gives the same values after pickling")
    require(_contents(kernel) == kernel_before, "use doesn't change the kernel")
    require(_contents(X) == data_before, "the data is left unchanged")


def _contents(value: Any, parents: tuple[int, ...] = ()) -> Any:
    """A snapshot to compare with `==`. Pickles won't do: they record objects' private caches."""
    if isinstance(value, str | bytes | int | float | None) or id(value) in parents:
        return repr(value) if id(value) not in parents else None
    if len(parents) > 50:
        return type(value)
    parents = (*parents, id(value))
    if sp.issparse(value):
        parts = [getattr(value, name, None) for name in ("data", "indices", "indptr", "coords")]
        return _contents([value.shape, *parts], parents)
    if is_frame(value):
        return _contents([frames.column_names(value), frames.to_array(value)], parents)
    if isinstance(value, np.ndarray | np.generic):
        flat = _contents(value.tolist(), parents) if value.dtype == object else value.tobytes()
        return value.shape, value.dtype, flat
    if isinstance(value, Mapping):
        return [(repr(key), _contents(item, parents)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return [_contents(item, parents) for item in value]
    if isinstance(value, Set):
        return copy.copy(value)
    if hasattr(value, "__dict__") and not isinstance(value, type):
        # A cached property fills in the instance's dictionary without changing the object.
        own = {key: item for key, item in vars(value).items() if not hasattr(type(value), key)}
        return _contents(vars(value) if isinstance(value, Kernel) else own, parents)
    return type(value)
