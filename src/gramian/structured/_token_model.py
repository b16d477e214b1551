"""What `SequenceSVM` and `SegmentSVM` share: from sequences to a matrix of token features."""

from collections.abc import Callable, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from gramian._base import CALLABLE, COUNT, GAMMA, N_JOBS, POSITIVE_COUNT, REAL, is_frame, one_of
from gramian._data import as_samples, dense, is_table
from gramian._estimator import KernelEstimator, KernelLike
from gramian._runtime import Array
from gramian._solvers.structured import Rows, make_rows
from gramian.approximation import Nystroem
from gramian.structured._base import Layout, ListStructured, warn_unused
from gramian.structured._tokens import (
    Vocabulary,
    find_classes,
    first_token,
    is_named,
    locate,
    named_matrix,
    numeric_matrix,
)

_NAMES = {"linear", "rbf", "poly", "sigmoid", "laplacian", "chi2", "cosine"}
KERNEL_SETTINGS = {**KernelEstimator._kernel_defaults, "n_components": 1000}


def joined_names(layouts: list[Layout], key: str) -> Array | None:
    if layouts[0][key] is None:
        return None
    return name_array(dict.fromkeys(chain.from_iterable(layout[key] for layout in layouts)))


def name_array(names: Any) -> Array:
    return np.fromiter(names, object, len(names))


def _is_object(token: Any) -> bool:
    """Whether a token is text, or a row that mixes text with other things."""
    if isinstance(token, list | tuple):
        return len({isinstance(cell, str) for cell in token}) == 2
    return isinstance(token, str)


class _Landmarks(Nystroem):
    """Calls a plain function on two matrices, as `SVC` does, and not on two rows."""

    def _function_kernel(self, function: Callable[..., Any]) -> KernelLike:
        return function


class TokenModel(ListStructured):
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    n_components: int
    n_jobs: int | None
    classes_: Array

    _constraints = {
        "kernel": [one_of(*_NAMES), CALLABLE, None],
        "degree": [COUNT],
        "gamma": GAMMA,
        "coef0": [REAL],
        "n_components": [POSITIVE_COUNT],
        "n_jobs": N_JOBS,
    }

    def _plain(self, inputs: list[Any]) -> list[Any]:
        # Anything else is an error, which `sequence_starts` reports with its position.
        as_given = list | tuple | np.ndarray | str | bytes | Mapping | Set
        return [
            x if isinstance(x, as_given) or is_table(x) or not np.iterable(x) else as_samples(x)
            for x in inputs
        ]

    def _feature_map(self, n_tokens: int) -> Nystroem:
        kernel, settings = self.kernel, {}
        for name, default in KernelEstimator._kernel_defaults.items():
            if isinstance(kernel, str):
                settings[name] = getattr(self, name)
            elif getattr(self, name) != default:
                raise ValueError(
                    f"{name}={getattr(self, name)!r} has no effect beside the kernel {kernel!r}. "
                    f"Set it on the kernel, or as kernel__{name} in a search."
                )
        size = min(self.n_components, n_tokens)
        feature_map = _Landmarks(
            kernel,
            n_components=size,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
            **settings,
        )
        return feature_map.set_output(transform="default")

    def _first_tokens(self, X: list[Any], starts: Array, positions: Array) -> tuple[Any, Layout]:
        """The training tokens' features, and the layout that later ones are read in."""
        if not starts[-1]:
            raise ValueError("Every sequence in X is empty. At least one token is needed.")
        linear = self.kernel is None or (isinstance(self.kernel, str) and self.kernel == "linear")
        if self.kernel is None:
            warn_unused(self, KERNEL_SETTINGS, "without a kernel")
        layout: Layout = {"feature_names_": None, "n_token_features_": None, "feature_map_": None}
        takes = getattr(self.kernel, "sample_kind", "any" if callable(self.kernel) else "vectors")
        if takes == "objects" or (takes == "any" and _is_object(first_token(X, starts))):
            tokens: Any = _objects(X, positions)
        elif is_named(first_token(X, starts)):
            tokens = _named(X, starts, positions, vocabulary := Vocabulary())
            layout["feature_names_"] = name_array(vocabulary)
        else:
            tokens = numeric_matrix(X, starts, positions, None, None if linear else False)
        if not isinstance(tokens, list):
            layout["n_token_features_"] = tokens.shape[1]
        if not linear:
            layout["feature_map_"] = self._feature_map(int(starts[-1]))
            tokens = layout["feature_map_"].fit_transform(tokens)
            # Saved files name public classes only.
            layout["feature_map_"].__class__ = Nystroem
        layout["_sparse"] = sp.issparse(tokens)
        return tokens, layout

    def _tokens(
        self, X: list[Any], starts: Array, positions: Array, layout: Layout, cache: dict[str, Any]
    ) -> Any:
        """The tokens' features in a known layout. `cache` keeps the vocabulary for next time."""
        feature_map, width = layout["feature_map_"], layout["n_token_features_"]
        if not starts[-1]:
            return sp.csr_array((0, table_height(layout)))
        if width is None:
            tokens: Any = _objects(X, positions)
        elif (named := layout["feature_names_"] is not None) != is_named(first_token(X, starts)):
            form = "feature dicts" if named else "matrices"
            raise ValueError(f"The model was fitted on {form}, so X must have them too.")
        elif named:
            if "vocabulary" not in cache:
                cache["vocabulary"] = Vocabulary(layout["feature_names_"])
            tokens = _named(X, starts, positions, cache["vocabulary"])
        else:
            tokens = numeric_matrix(X, starts, positions, width, layout["_sparse"])
        return tokens if feature_map is None else feature_map.transform(tokens)

    def _merge_layouts(self, layouts: list[Layout]) -> Layout:
        merged = dict(layouts[0])
        if any(not np.array_equal(each["classes_"], merged["classes_"]) for each in layouts):
            merged["classes_"] = find_classes(each["classes_"].tolist() for each in layouts)
        if merged["feature_map_"] is None and merged["feature_names_"] is not None:
            merged["feature_names_"] = names = joined_names(layouts, "feature_names_")
            merged["n_token_features_"] = 0 if names is None else len(names)
        return merged


def _objects(X: list[Any], positions: Array) -> list[Any]:
    for x, position in zip(X, positions, strict=True):
        if is_frame(x):
            raise ValueError(
                f"X[{position}] is a data frame, but the kernel takes a list of tokens for each "
                "sequence. Pass the column that holds them."
            )
    return list(chain.from_iterable(X))


def _named(X: list[Any], starts: Array, positions: Array, vocabulary: Vocabulary) -> Any:
    tokens = chain.from_iterable(X)
    return named_matrix(tokens, vocabulary, lambda t: "X" + locate(starts, positions, t))


def table_height(layout: Layout) -> int:
    """The number of features that a token is scored by."""
    feature_map = layout["feature_map_"]
    return layout["n_token_features_"] if feature_map is None else feature_map.n_components


def table_rows(tokens: Any, sparse: bool, n_columns: int) -> Rows:
    return make_rows(sp.csr_array(tokens) if sparse else dense(tokens), n_columns)


def read_table(w: Array, height: int, n_columns: int, sparse: bool) -> Array:
    """The weight table at the start of w, with a row for each of its columns."""
    table = w[: height * n_columns]
    return table.reshape(height, n_columns).T if sparse else table.reshape(n_columns, height)


def batches(starts: Array, n_tokens: int) -> list[slice]:
    """Runs of sequences with about this many tokens each."""
    cuts = np.unique(np.searchsorted(starts[:-1], np.arange(0, starts[-1] + 1, n_tokens))).tolist()
    return [slice(a, b) for a, b in zip(cuts, [*cuts[1:], len(starts) - 1], strict=True) if a < b]
