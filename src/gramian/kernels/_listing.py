"""From the features that a user's code lists to sorted rows of keys and amounts."""

from collections.abc import Hashable, ItemsView, Iterable, Iterator, Mapping
from contextlib import suppress
from numbers import Number
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from gramian._arrays import SparseRows, content_key, count_keys, offsets_of
from gramian._runtime import Array

Features = Mapping[Hashable, float] | Iterable[Hashable] | tuple[Array, Array]
Batched: TypeAlias = SparseRows | sp.sparray | sp.spmatrix | tuple[ArrayLike, ArrayLike, ArrayLike]

_FORMS = "a mapping from keys to amounts, an iterable of keys, or a pair of arrays (keys, amounts)"


class Listing(dict[Hashable, int]):
    """The int64 key of each feature that it has met. An integer that fits is its own key."""

    def __init__(self, kernel: object) -> None:
        self.kernel = kernel

    def __missing__(self, feature: Hashable) -> int:
        # Equal numbers share an entry, so the key must not depend on which came first.
        if type(feature) is not str and isinstance(feature, Number | np.bool_):
            with suppress(TypeError, ValueError, OverflowError):
                whole = int(feature)  # type: ignore[arg-type]
                if whole == feature and -(2**63) <= whole < 2**63:
                    return self.setdefault(feature, whole)
        return self.setdefault(feature, content_key(feature))

    def names(self, keys: Array) -> list[str]:
        features = {key: feature for feature, key in self.items()}
        return [str(features.get(key, key)) for key in keys.tolist()]

    def rows(self, results: Iterable[object]) -> SparseRows:
        """Count what `features` returned for each sample."""
        keys, amounts, offsets = self.listed(results)
        if amounts is None:
            return count_keys(keys, offsets)
        return _counted(keys, amounts, offsets, self.kernel)

    def listed(self, results: Iterable[object]) -> tuple[Array, Array | None, Array]:
        """The keys in the order given, their amounts unless all are 1, and the samples' offsets."""
        pairs = []
        for position, result in enumerate(results):
            # A generator is still the user's code, whose errors must pass as they are.
            listed = list(result) if isinstance(result, Iterator) else result
            try:
                pairs.append(self._read(listed))
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"The features that {self.kernel!r} gave for sample {position} are unusable. "
                    f"{error}"
                ) from None
        offsets = offsets_of([len(keys) for keys, _ in pairs])
        keys = np.concatenate([np.empty(0, np.int64), *(keys for keys, _ in pairs)])
        if all(amounts is None for _, amounts in pairs):
            return keys, None, offsets
        given = [np.ones(len(own)) if amounts is None else amounts for own, amounts in pairs]
        return keys, np.concatenate(given), offsets

    def _read(self, result: object) -> tuple[Array, Array | None]:
        if isinstance(result, tuple) and len(result) == 2 and isinstance(result[0], np.ndarray):
            return _paired(*result)
        if isinstance(result, np.ndarray) and result.dtype.kind not in "OSUT":
            return _integers(result, "An array of keys"), None
        if isinstance(result, Mapping):
            return self._keys(result), _amounts(list(result.values()))
        # These can be iterated, but that would seldom give the keys that were meant.
        doubtful = isinstance(result, str | bytes | ItemsView) or hasattr(result, "shape")
        if not isinstance(result, Iterable) or (doubtful and not isinstance(result, np.ndarray)):
            raise TypeError(f"They must be {_FORMS}. Got {type(result).__name__}.")
        return self._keys(result), None

    def _keys(self, features: Iterable[Hashable]) -> Array:
        try:
            return np.fromiter(map(self.__getitem__, features), np.int64)
        except TypeError as error:
            raise TypeError(
                f"A key must be hashable and spell its content, as strings, numbers and tuples "
                f"do: {error}"
            ) from None


def _integers(values: object, what: str) -> Array:
    array = np.asarray(values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise TypeError(
            f"{what} must hold integers in one dimension. Got {array.dtype} in shape {array.shape}."
        )
    # This copies: a function may reuse its arrays, and counting overwrites them.
    return array.astype(np.int64)


def _amounts(values: object) -> Array:
    array = np.asarray(values)
    if array.dtype.hasobject and all(isinstance(value, Number) for value in array.flat):
        array = array.astype(np.float64)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise TypeError("Each amount must be a real number.")
    return array.astype(np.float64)


def _paired(keys: object, amounts: object) -> tuple[Array, Array]:
    pair = _integers(keys, "The array of keys"), _amounts(amounts)
    if len(pair[0]) != len(pair[1]):
        raise ValueError(f"There are {len(pair[0])} keys and {len(pair[1])} amounts.")
    return pair


def _counted(keys: Array, amounts: Array, offsets: Array, kernel: object) -> SparseRows:
    if not (finite := np.isfinite(amounts)).all():
        position = offsets.searchsorted(finite.argmin(), "right") - 1
        raise ValueError(f"The kernel {kernel!r} gave sample {position} a NaN or infinite amount.")
    # Keys sort several times as quickly when they carry nothing along.
    return count_keys(keys, offsets, None if (amounts == 1).all() else amounts)


def as_rows(result: Batched, n_samples: int, kernel: object) -> SparseRows:
    """Count what `batch_features` returned. `SparseRows` come from `count_keys` already."""
    if isinstance(result, SparseRows) and len(result.starts) == n_samples:
        return result
    if sp.issparse(result):
        matrix = sp.csr_array(result)
        result = matrix.indices, matrix.data, matrix.indptr
    try:
        if not isinstance(result, tuple) or len(result) != 3:
            raise TypeError(
                "They must be a sparse matrix or three arrays (keys, amounts, offsets). "
                f"Got {type(result).__name__}."
            )
        keys, amounts = _paired(*result[:2])
        offsets = _integers(result[2], "The offsets")
        if len(offsets) != n_samples + 1:
            raise ValueError(f"They have {len(offsets) - 1} rows for {n_samples} samples.")
        if offsets[0] or offsets[-1] != len(keys) or (offsets[1:] < offsets[:-1]).any():
            raise ValueError("The offsets must ascend from 0 to the number of keys.")
    except (TypeError, ValueError) as error:
        raise ValueError(f"The batch_features of {kernel!r} are unusable. {error}") from None
    return _counted(keys, amounts, offsets, kernel)
