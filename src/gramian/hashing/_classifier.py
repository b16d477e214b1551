"""A classifier with a personal model for each task, in one table of fixed size."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gramian._base.params import POSITIVE, POSITIVE_COUNT, StrOptions
from gramian._base.saved import Saved
from gramian._core.jit import Array
from gramian._core.threads import thread_count
from gramian._estimator.fitting import Tasks, atomic_fit, warn
from gramian._estimator.targets import check_labels, check_two_classes, check_weights, weigh_classes
from gramian._solvers.hashed import Examples, Table, learn_batch
from gramian.hashing import _probability as probability
from gramian.hashing._classes import code_bits, empty_table, n_outputs_for, table_of
from gramian.hashing._content import Content, Layout
from gramian.hashing._hasher import MultitaskHasher
from gramian.hashing._rows import NO_TASK, Rows, tally
from gramian.hashing._tasks import empty_filter, only_seen, remember, task_keys
from gramian.hashing._training import LOSSES, Fit, Training

# What `fit` says of its solution, which no longer holds once the model has moved on.
_CERTIFICATE = ("objective_", "duality_gap_", "convergence_")


class Contribution(NamedTuple):
    token: str
    value: float
    shared: float
    personal: float


class HashedMultitaskClassifier(CallbackSupportMixin, ClassifierMixin, Saved):
    """f(x, u) = ⟨φ(x), w⟩ + ⟨φ(x), w_u⟩ + b: a shared linear SVM, and a personal one for each task.

    All the weights lie in one signed hash table (Weinberger et al., ICML 2009), so the model's
    size depends on `n_bits` alone, whatever the number of words, tasks or classes. `fit` minimises

        ½‖w‖² + ½ Σ_u ‖w_u‖² / task_weight² + C Σ_i loss(y_i f(x_i, u_i))

    by dual coordinate descent, where a pass takes time linear in the content. More than two
    classes are each trained against the rest. An unseen or missing task gets the shared model.

    Parameters
    ----------
    n_bits : int, default=22
        The table has 2^n_bits weights, and the model takes 13 bytes for each. At most 30.
    text_column : str, int, list of either, slice or None, default=0
        The columns of content: texts, lists of tokens, dicts, numbers or vectors. None means all
        but the task's.
    task_column : str, int or None, default=1
        The column of task ids. With None there are no tasks.
    task_weight : float, default=1.0
        What the personal features are multiplied by. 0 turns them off.
    ngram_range, char_ngram_range, max_edits, lowercase, binary, normalize
        The features φ of a text, as in :class:`MultitaskHasher`. By default they are its distinct
        words and signs, scaled to unit length.
    C : float, default=1.0
        The weight of the loss against the penalty.
    loss : {"hinge", "squared_hinge", "logistic"}, default="hinge"
    fit_intercept : bool, default=True
        Whether there is a b, which all tasks share.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's samples.
    tol : float, default=1e-3
        The relative duality gap at which `fit` stops.
    max_iter : int, default=1000
        The most passes that `fit` takes.
    random_state : int, RandomState or None, default=0
        Seeds the hash function and the order of the samples.
    n_jobs : int, default=None
        The number of threads. None means all that the process may use. Results don't depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (2^n_bits,)
        The table. With two classes, a seen task's decision value is
        `hasher_.transform(X) @ coef_ + intercept_`.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    hasher_ : MultitaskHasher
        The features, as they were fixed by the first fit.
    class_weight_ : ndarray of shape (n_classes,)
    n_iter_ : int
        The passes that the last call took.
    objective_, duality_gap_ : float
        The primal objective, and (primal - dual) / primal. `partial_fit` removes them.
    convergence_ : dict of ndarray
        The "iteration", "gap" and "objective" at each check. `partial_fit` removes it.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if they have any.

    Examples
    --------
    >>> from gramian.hashing import HashedMultitaskClassifier
    >>> X = [("cheap pills", "ann"), ("lunch today?", "ann"), ("golf news", "ann")]
    >>> X += [("cheap pills", "bo"), ("lunch today?", "bo"), ("golf news", "bo")]
    >>> y = ["spam", "ham", "spam", "spam", "ham", "ham"]
    >>> model = HashedMultitaskClassifier(16).fit(X, y)
    >>> model.predict([("Golf!", "ann"), ("Golf!", "bo"), ("pills", "new user")]).tolist()
    ['spam', 'ham', 'spam']
    """

    classes_: Array
    coef_: Array
    intercept_: Array
    hasher_: MultitaskHasher

    _parameter_constraints = {
        **MultitaskHasher._parameter_constraints,
        "C": [POSITIVE],
        "loss": [StrOptions(set(LOSSES))],
        "fit_intercept": ["boolean"],
        "class_weight": [StrOptions({"balanced"}), dict, None],
        "tol": [POSITIVE],
        "max_iter": [POSITIVE_COUNT],
        "random_state": ["random_state"],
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
        C: float = 1.0,
        loss: str = "hinge",
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float = 1e-3,
        max_iter: int = 1000,
        random_state: Any = 0,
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
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = tags.input_tags.sparse = True
        return tags

    def _hashing_parameters(self) -> dict[str, Any]:
        names = set(MultitaskHasher._get_param_names()) - {"random_state", "n_jobs"}
        return {name: getattr(self, name) for name in sorted(names)}

    def _start(self, X: Any) -> Content:
        """Fix the features, and read X."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        self.hasher_ = MultitaskHasher(**self._hashing_parameters(), random_state=int(seed))
        content = self.hasher_._content(self.hasher_._note_columns(X))
        self.n_features_in_ = self.hasher_.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(self.hasher_, "feature_names_in_"):
            self.feature_names_in_ = self.hasher_.feature_names_in_
        self._seen_tasks = empty_filter(self.n_bits)
        return content

    def _examples(self, content: Content, codes: Array, weights: Array) -> Examples:
        bits = code_bits(self.hasher_.n_bits, n_outputs_for(len(self.classes_)))
        matrix = self.hasher_._matrix(content, bits, self.n_jobs)
        return Examples.of(matrix, codes, self.C * weights, self.fit_intercept)

    def _table(self) -> Table:
        return table_of(self.coef_, self.intercept_)

    @atomic_fit
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from the start, to a duality gap of `tol`.

        Parameters
        ----------
        X : data frame, 2-D array or list of (content, task) pairs
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        content = self._start(X)
        labels = check_labels(self, y, len(content.tasks))
        weights = check_weights(sample_weight, len(labels))
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self.class_weight_ = weigh_classes(self.class_weight, self.classes_, codes, weights)
        weights = weights * self.class_weight_[codes]
        self._class_totals = np.bincount(codes, weights)
        check_two_classes(self._class_totals)
        remember(self._seen_tasks, content.tasks[weights > 0])
        self._n_samples_seen = len(labels)

        tasks = Tasks(self, X, y, sample_weight, None)
        training = Training(self, self._examples(content, codes, weights), weights)

        def attributes(fit: Fit) -> dict[str, Any]:
            return training.attributes(fit)

        fit = training.run(lambda fit: tasks.step("pass", lambda: attributes(fit)), tasks.watched)
        self.__dict__.update(attributes(fit))
        tasks.finish()
        return self
