"""Shared and personal features in one signed hash table."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from gramian._base import (
    ARRAY_LIKE,
    BOOLEAN,
    N_JOBS,
    NON_NEGATIVE,
    Saved,
    adopt,
    check_parameters,
    interval,
    is_fitted,
)
from gramian._runtime import Array, Resources
from gramian.hashing._content import Content
from gramian.hashing._hashing import Hashing, Header
from gramian.hashing._table import Columns, by_position, find_layout


class HashingModel(Saved):
    """An estimator with the hasher's parameters, whose fit leaves the fields of a `Hashing`."""

    n_features_in_: int
    feature_names_in_: Array
    _fixed: dict[str, Any]
    _header: dict[str, Any] | None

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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.sparse = True
        return tags

    def _hashing(self) -> Hashing:
        return Hashing.restored(self._fixed, self._header)

    def _migrate_hashing(self, hasher: "MultitaskHasher") -> None:
        """Format 1 had only a hasher's parameters, and the number and names of its columns."""
        names = list(getattr(hasher, "feature_names_in_", ())) or None
        columns = (by_position(each, names) for each in (hasher.text_column, hasher.task_column))
        layout = find_layout(np.empty((0, hasher.n_features_in_)), *columns)
        self._header = Header(hasher.n_features_in_, names, bool(names), *layout, False)._asdict()
        self._fixed = Hashing.of(hasher, hasher.random_state).parameters()


class MultitaskHasher(TransformerMixin, HashingModel):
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

    def __init__(
        self,
        n_bits: int = 22,
        *,
        text_column: Columns = 0,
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
        return tags

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if is_fitted(self):
            self._migrate_hashing(self)

    def _prepare(self) -> Hashing:
        self._validate_params()
        hashing = Hashing.of(self, self.random_state)
        hashing.report()
        return hashing

    def fit(self, X: object = None, y: object = None) -> Self:
        """Check the parameters and X, and note its columns so that later input can be checked."""
        hashing = self._prepare()
        if X is not None:
            hashing, _ = hashing.read_first(X, Resources.of(self.n_jobs))
        return adopt(self, hashing.fields())

    def fit_transform(self, X: object, y: object = None) -> sp.csr_array | sp.csr_matrix:
        """Note the columns of X, and return its rows."""
        hashing, content = self._prepare().read_first(X, resources := Resources.of(self.n_jobs))
        matrix = _matrix(hashing, content, resources)
        adopt(self, hashing.fields())
        return matrix

    def transform(self, X: object) -> sp.csr_array | sp.csr_matrix:
        """Return CSR rows of shape (n_samples, 2^n_bits), for a data frame or a list of rows.

        They are a sparse matrix or array, as scikit-learn's `sparse_interface` setting says.
        """
        if is_fitted(self):
            check_parameters(type(self), {"n_jobs": self.n_jobs})
            hashing = self._hashing()
        else:
            self._validate_params()
            hashing = Hashing.of(self, self.random_state)
        resources = Resources.of(self.n_jobs)
        return _matrix(hashing, hashing.read(X, type(self).__name__, resources), resources)


def _matrix(
    hashing: Hashing, content: Content, resources: Resources
) -> sp.csr_array | sp.csr_matrix:
    values, columns, offsets = hashing.csr_arrays(content, hashing.n_bits, resources)
    # Some of scikit-learn's estimators refuse 64-bit indices.
    offsets = offsets.astype(sp.get_index_dtype(maxval=len(values)))
    matrix = sp.csr_array((values, columns, offsets), (len(content), 1 << hashing.n_bits))
    matrix.sort_indices()
    matrix.eliminate_zeros()
    return matrix if get_config()["sparse_interface"] == "sparray" else sp.csr_matrix(matrix)
