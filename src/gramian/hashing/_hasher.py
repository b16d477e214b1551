"""Shared and personal features in one signed hash table."""

import copy
from collections.abc import Callable
from numbers import Integral
from typing import Any, Self, TypeVar

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from gramian._arrays import Ragged, offsets_of
from gramian._base import ARRAY_LIKE, BOOLEAN, N_JOBS, NON_NEGATIVE, Saved, interval, is_frame, warn
from gramian._data import Samples, table_width
from gramian._runtime import Array, run_tasks, thread_count
from gramian.hashing._content import Content
from gramian.hashing._rows import NO_TASK, Rows, place, tally
from gramian.hashing._table import (
    Layout,
    as_table,
    by_position,
    check_default_columns,
    column_names,
    find_layout,
)
from gramian.hashing._text import Analysis

Result = TypeVar("Result")

# So many characters are hashed at a time, which keeps the arrays between the steps in the cache.
_CHUNK = 1 << 18


def _checked_range(name: str, value: Any) -> tuple[int, int] | None:
    if value is None:
        return None
    whole = len(value) == 2 and all(isinstance(end, Integral) for end in value)
    if not (whole and 1 <= value[0] <= value[1]):
        raise ValueError(f"{name} must be (low, high) with 1 <= low <= high. Got {value!r}.")
    return int(value[0]), int(value[1])


class MultitaskHasher(TransformerMixin, Saved):
    """Hash content and its task into sparse rows of fixed width, with no dictionary.

    Each feature of φ(x) goes to a column with a sign, once as it is and once joined with the task
    and multiplied by `task_weight` (Weinberger et al., ICML 2009). Over seeds, the inner product
    of the rows for (x, s) and (y, t) has the mean ⟨φ(x), φ(y)⟩ (1 + task_weight² [s = t]), and a
    variance that falls as 1 / 2^n_bits. The time is linear in the content. Nothing is learnt, so
    `transform` needs no `fit`; after one, it uses the parameters as they were then.

    Parameters
    ----------
    n_bits : int, default=22
        There are 2^n_bits columns. At most 30.
    text_column : str, int, list of either, slice or None, default=0
        The columns of content, by name or position. None means all but the task's. A cell is a
        text, a list of tokens, a dict, a number or a vector. Values in the last three are used as
        they are. The default positions are refused where X's names or cells speak against them.
    task_column : str, int or None, default=1
        The column of task ids: strings, numbers or tuples. 1 and 1.0 are one task, and "1" is
        another. A row whose task is None, NaN or NA has shared features only. With None there
        are no tasks, and X may be a plain list of texts or of token lists.
    task_weight : float, default=1.0
        What the personal features are multiplied by. 0 leaves them out.
    ngram_range : (int, int) or None, default=(1, 1)
        The least and the most words in a feature. None means no words.
    char_ngram_range : (int, int) or None, default=None
        The least and the most characters in a further kind of feature.
    max_edits : int, default=0
        Also use each word's fragments with up to so many wildcards, as
        :class:`~gramian.kernels.FuzzyWords` does, so that "v1agra" meets "viagra". At most 3.
    lowercase : bool, default=True
        Whether to fold the case of texts. Tokens are never changed.
    binary : bool, default=True
        Whether a feature of a text or of tokens counts once, however often it occurs.
    normalize : bool, default=True
        Whether the features of each text or list of tokens are scaled to unit length.
    random_state : int, default=0
        The seed of the hash function. It gives the same columns in every process and release.
    n_jobs : int, default=None
        The number of threads. None means all that the process may use.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        Their names, if they had any.

    Examples
    --------
    >>> from gramian.hashing import MultitaskHasher
    >>> rows = MultitaskHasher().transform([("Buy now", "ann"), ("buy NOW", "bo")])
    >>> rows.shape
    (2, 4194304)
    >>> (rows @ rows.T).toarray().round(6)
    array([[2., 1.],
           [1., 2.]])
    """

    # What `fit` fixes: the parameters, the columns' names and layout, and what a row of strings is.
    _settings: dict[str, Any] = {}
    _names: list[str] | None = None
    _positions: list[Any]
    _token_lists: bool | None = None

    _constraints = {
        "n_bits": [interval(Integral, 1, 30, closed="both")],
        "text_column": [str, Integral, slice, ARRAY_LIKE, None],
        "task_column": [str, Integral, None],
        "task_weight": [NON_NEGATIVE],
        "ngram_range": [tuple, list, None],
        "char_ngram_range": [tuple, list, None],
        "max_edits": [interval(Integral, 0, 3, closed="both")],
        "lowercase": [BOOLEAN],
        "binary": [BOOLEAN],
        "normalize": [BOOLEAN],
        "random_state": [interval(Integral, 0, 2**32 - 1, closed="both")],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        n_bits: int = 22,
        *,
        text_column: Any = 0,
        task_column: str | int | None = 1,
        task_weight: float = 1.0,
        ngram_range: tuple[int, int] | None = (1, 1),
        char_ngram_range: tuple[int, int] | None = None,
        max_edits: int = 0,
        lowercase: bool = True,
        binary: bool = True,
        normalize: bool = True,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_bits = n_bits
        self.text_column = text_column
        self.task_column = task_column
        self.task_weight = task_weight
        self.ngram_range = ngram_range
        self.char_ngram_range = char_ngram_range
        self.max_edits = max_edits
        self.lowercase = lowercase
        self.binary = binary
        self.normalize = normalize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Check the parameters and X, and note its columns so that later input can be checked."""
        self._fit_content(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Note the columns of X, and return its rows."""
        return self._matrix(self._fit_content(X) or self._content(X))

    def transform(self, X: Any) -> Any:
        """Return CSR rows of shape (n_samples, 2^n_bits), for a data frame or a list of rows.

        They are a sparse matrix or array, as scikit-learn's `sparse_interface` setting says.
        """
        hasher = copy.copy(self)
        hasher.__dict__.update(self._settings)
        hasher._validate_params()
        return hasher._matrix(hasher._content(X))

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if not hasattr(self, "n_features_in_"):
            return
        self._settings, self._token_lists = self._current_settings(), False
        self._names = list(getattr(self, "feature_names_in_", ())) or None
        header: Samples = np.empty((0, self.n_features_in_))
        columns = (by_position(each, self._names) for each in (self.text_column, self.task_column))
        self._positions = list(find_layout(header, *columns))

    def _current_settings(self) -> dict[str, Any]:
        names = set(self._get_param_names()) - {"n_jobs"}
        return {name: copy.deepcopy(getattr(self, name)) for name in sorted(names)}

    def _matrix(self, content: Content) -> Any:
        values, columns, offsets = self._csr_arrays(content, self.n_bits, self.n_jobs)
        # Some of scikit-learn's estimators refuse 64-bit indices.
        offsets = offsets.astype(sp.get_index_dtype(maxval=len(values)))
        matrix = sp.csr_array((values, columns, offsets), (len(offsets) - 1, 1 << int(self.n_bits)))
        matrix.sort_indices()
        matrix.eliminate_zeros()
        return matrix if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix(matrix)

    def _fit_content(self, X: Any) -> Content | None:
        """Fix the parameters and the columns, all at once, and return the content of X, if any."""
        self._validate_params()
        self._analysis()
        if self.task_column is None and self.task_weight not in (0, 1):
            warn(
                f"task_weight={self.task_weight} has no effect with task_column=None.", UserWarning
            )
        fitted, content = MultitaskHasher(**self._current_settings()), None
        if X is not None:
            has_tasks = self.task_column is not None
            table, fitted._token_lists = as_table(X, self.text_column, has_tasks)
            check_default_columns(table, self.text_column, self.task_column)
            layout = find_layout(table, self.text_column, self.task_column)
            content = Content(table, layout)
            if is_frame(table):
                validate_data(fitted, table, skip_check_array=True)
            fitted.n_features_in_, fitted._names = table_width(table), column_names(table)
            fitted._positions = list(layout)
        for name in ("n_features_in_", "feature_names_in_", "_names", "_token_lists", "_positions"):
            self.__dict__.pop(name, None)
            if name in vars(fitted):
                setattr(self, name, getattr(fitted, name))
        self._settings = self._current_settings()
        return content

    def _fitted_layout(self) -> Layout:
        return Layout(*self._positions)

    def _content(self, X: Any, owner: object = None) -> Content:
        """Columns chosen by name may move. Others must be where they were in `fit`."""
        table, _ = as_table(X, self.text_column, self.task_column is not None, self._token_lists)
        names = column_names(table)
        if names and not self._names:
            check_default_columns(table, self.text_column, self.task_column)
        named = np.ravel(self.text_column).dtype.kind == "U"
        named &= not isinstance(self.task_column, Integral)
        if not hasattr(self, "n_features_in_") or (named and names):
            return Content(table, find_layout(table, self.text_column, self.task_column))
        known = self._names
        if (
            names
            and known
            and names != known
            and (hasattr(self, "feature_names_in_") or sorted(names) == sorted(known))
        ):
            raise ValueError(
                f"X has the columns {names}, where {known} are expected. Columns that are chosen "
                "by position must have the same names in the same order as in fit."
            )
        if (width := table_width(table)) != self.n_features_in_:
            raise ValueError(
                f"X has {width} features, but {type(owner or self).__name__} is expecting "
                f"{self.n_features_in_} features as input: the columns that it was fitted on."
            )
        return Content(table, self._fitted_layout())

    def _analysis(self) -> Analysis:
        words = _checked_range("ngram_range", self.ngram_range)
        characters = _checked_range("char_ngram_range", self.char_ngram_range)
        if not (words or characters or self.max_edits):
            raise ValueError(
                "ngram_range and char_ngram_range are both None: text has no features."
            )
        flags = map(bool, (self.lowercase, self.binary, self.normalize))
        return Analysis(words, characters, int(self.max_edits), *flags)

    def _place(self, features: Rows, tasks: Array, n_bits: int) -> Rows:
        tasks = tasks if self.task_weight else np.full(len(tasks), NO_TASK)
        return place(features, tasks, float(self.task_weight), int(self.random_state), int(n_bits))

    def _map(
        self, function: Callable[[Rows], Result], content: Content, n_bits: int, n_jobs: int | None
    ) -> list[Result]:
        """Apply a function to the placed features of each chunk of rows, on several threads."""
        analysis = self._analysis()
        size = _CHUNK >> 2 * analysis.max_edits
        chunks = list(Ragged(content.tasks, offsets_of(content.sizes())).batches(size))
        results: list[Any] = [None] * len(chunks)

        def work(number: int) -> None:
            features = content.features(chunks[number], analysis)
            results[number] = function(self._place(features, content.tasks[chunks[number]], n_bits))

        run_tasks(work, len(chunks), thread_count(n_jobs))
        return results

    def _csr_arrays(
        self, content: Content, n_bits: int, n_jobs: int | None
    ) -> tuple[Array, Array, Array]:
        """Values, columns and offsets. A row's columns are distinct, and in no order."""

        def merged(placed: Rows) -> tuple[Array, Array, Array]:
            rows = tally(*placed)
            return rows.values, rows.keys.astype(np.int32), np.diff(rows.offsets)

        parts = zip(*self._map(merged, content, n_bits, n_jobs), strict=True)
        values, columns, lengths = map(np.concatenate, parts)
        return values, columns, offsets_of(lengths)
