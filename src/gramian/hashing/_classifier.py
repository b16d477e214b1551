"""A classifier with a personal model for each task, in one table of fixed size."""

import copy
from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from gramian._arrays import sparse_rows
from gramian._base import (
    BOOLEAN,
    POSITIVE,
    POSITIVE_COUNT,
    RANDOM_STATE,
    Saved,
    constraints_of,
    one_of,
    warn,
)
from gramian._estimator import (
    Tasks,
    atomic_fit,
    check_labels,
    check_two_classes,
    check_weights,
    weigh_classes,
)
from gramian._runtime import Array, thread_count
from gramian._solvers.linear import Examples, Loss, learn_batch, score
from gramian.hashing._classes import code_bits, count_machines, table_of
from gramian.hashing._content import Content
from gramian.hashing._hasher import MultitaskHasher
from gramian.hashing._probability import Calibration
from gramian.hashing._rows import Rows
from gramian.hashing._table import Layout
from gramian.hashing._tasks import empty_filter, only_seen, remember
from gramian.hashing._training import Training

# What `fit` says of its solution, which no longer holds once the model has moved on.
_CERTIFICATE = ("objective_", "dual_objective_", "duality_gap_", "convergence_")
# The stiffness of a weight is a sum of squares in float32.
_LARGEST_FEATURE = 1e15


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
        but the task's. The default positions are refused where X's names or cells speak against
        them.
    task_column : str, int or None, default=1
        The column of task ids. With None there are no tasks, and X may be a plain list of texts or
        of token lists.
    task_weight : float, default=1.0
        What the personal features are multiplied by. 0 turns them off.
    ngram_range, char_ngram_range, max_edits, lowercase, binary, normalize
        The features φ of a text, as in :class:`MultitaskHasher`. By default they are its distinct
        words and signs, scaled to unit length.
    C : float, default=1.0
        The weight of the loss against the penalty.
    loss : {"hinge", "squared_hinge", "logistic"}, default="hinge"
    fit_intercept : bool, default=True
        Whether there is a b, which all tasks share. With two classes it is free, as in `SVC`.
        With more, each class's b is penalised like a weight.
    class_weight : dict or "balanced", default=None
        Multiplies the weight of each class's samples. It moves `predict`, while `predict_proba`
        keeps to the classes' real frequencies.
    tol : float, default=1e-3
        The relative duality gap at which `fit` stops.
    max_iter : int, default=1000
        The most iterations, each of a few passes.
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
        The iterations of `fit`, or the passes of the last `partial_fit`.
    objective_, dual_objective_, duality_gap_ : float
        The primal objective, minus the dual's, and (primal - dual) / primal.
        `partial_fit` removes them.
    convergence_ : dict of ndarray
        The "iteration", "gap" and "objective" at each iteration. `partial_fit` removes it.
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
    duality_gap_: float
    coef_: Array
    intercept_: Array
    hasher_: MultitaskHasher
    _calibration: dict[str, Any]

    _constraints = {
        **constraints_of(MultitaskHasher),
        "C": [POSITIVE],
        "loss": [one_of("hinge", "squared_hinge", "logistic")],
        "fit_intercept": [BOOLEAN],
        "class_weight": [one_of("balanced"), dict, None],
        "tol": [POSITIVE],
        "max_iter": [POSITIVE_COUNT],
        "random_state": RANDOM_STATE,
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

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if "_evidence" in vars(self):
            evidence, self._constant = self.__dict__.pop("_evidence"), 1.0
            self._calibration = Calibration.of_slopes(evidence, len(self.classes_))._asdict()

    def _hashing_parameters(self) -> dict[str, Any]:
        names = set(MultitaskHasher._get_param_names()) - {"random_state", "n_jobs"}
        return {name: copy.deepcopy(getattr(self, name)) for name in sorted(names)}

    def _start(self, X: Any) -> Content:
        """Fix the features, and read X."""
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        self.hasher_ = MultitaskHasher(**self._hashing_parameters(), random_state=int(seed))
        content = self.hasher_._fit_content(X) or self.hasher_._content(X)
        self.n_features_in_ = self.hasher_.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(self.hasher_, "feature_names_in_"):
            self.feature_names_in_ = self.hasher_.feature_names_in_
        self._seen_tasks = empty_filter(int(self.n_bits))
        return content

    def _set_classes(self, classes: Array, content: Content) -> None:
        if count_machines(len(classes)) > 1 << int(self.n_bits):
            raise ValueError(f"n_bits={self.n_bits} is too few for {len(classes)} classes.")
        self.classes_ = classes
        # A stream's intercept must move as readily as the weights, whatever the features' unit.
        self._constant = content.unit if len(classes) == 2 else 1.0

    def _examples(self, content: Content, codes: Array, weights: Array) -> Examples:
        bits = code_bits(self.n_bits, count_machines(len(self.classes_)))
        arrays = self.hasher_._csr_arrays(content, bits, self.n_jobs)
        rows = sparse_rows(*arrays, 1 << bits, self._constant * bool(self.fit_intercept))
        if content.largest * max(self.task_weight, 1) > _LARGEST_FEATURE:
            raise ValueError(f"X has features larger than {_LARGEST_FEATURE:g}. Scale them.")
        return Examples(rows, codes, float(self.C) * weights, Loss.named(self.loss))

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
        given = check_weights(sample_weight, len(labels))
        classes, codes = np.unique(labels, return_inverse=True)
        self._set_classes(classes, content)
        self.class_weight_ = weigh_classes(self.class_weight, classes, codes, given)
        weights = given * self.class_weight_[codes]
        self._present = np.bincount(codes, weights) > 0
        check_two_classes(self._present)
        remember(self._seen_tasks, content.tasks[weights > 0])

        tasks = Tasks(self, X, y, sample_weight, None)
        examples, seed = self._examples(content, codes, weights), self.hasher_.random_state
        given = given * (weights > 0)
        training = Training(examples, given, self.n_bits, count_machines(len(classes)), seed)
        training.run(self.tol, self.max_iter, thread_count(self.n_jobs), tasks)
        self.__dict__.update(training.attributes())
        if not self.duality_gap_ <= self.tol and not training.stopped:
            warn(
                f"The solver stopped with a relative duality gap of {self.duality_gap_:.2g}, above "
                f"tol={self.tol:g}. Consider scaling numeric features, lowering C or raising "
                "max_iter.",
                ConvergenceWarning,
            )
        tasks.finish()
        return self

    def _start_stream(self, X: Any, classes: Any) -> Content:
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all the labels at once. Pass a dict, such as one "
                "from sklearn.utils.compute_class_weight on a sample, or call fit first."
            )
        content = self._start(X)
        self._set_classes(np.unique(check_labels(self, classes, len(classes))), content)
        check_two_classes(np.ones(len(self.classes_)))
        self.coef_ = np.zeros(1 << int(self.n_bits))
        self.intercept_ = np.zeros(count_machines(len(self.classes_)))
        self._stiffness = np.zeros(len(self.coef_) + len(self.intercept_), np.float32)
        self._calibration = Calibration.blank(len(self.classes_))._asdict()
        self._present = np.zeros(len(self.classes_), bool)
        return content

    def _continue_stream(self, X: Any, classes: Any) -> Content:
        for name, value in self._hashing_parameters().items():
            if not np.array_equal(value, fitted := getattr(self.hasher_, name)):
                raise ValueError(
                    f"The model was trained with {name}={fitted!r}, so partial_fit can't go on "
                    f"with {name}={value!r}. Set it back, or start again with fit."
                )
        if classes is not None and not np.array_equal(
            np.unique(check_labels(self, classes, len(classes))), self.classes_
        ):
            raise ValueError(
                f"classes={classes!r} is not the same as on the last call: {self.classes_!r}."
            )
        for name in ("coef_", "intercept_", "_stiffness", "_seen_tasks"):
            # A model may have been loaded as a read-only memory map.
            setattr(self, name, np.require(getattr(self, name), requirements=["C", "W"]))
        return self.hasher_._content(X, self)

    @atomic_fit
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one more batch, of any size, in memory that doesn't grow with their number.

        It goes on from `fit` or earlier batches, and changes `coef_` in place. Each weight resists
        change as much as earlier samples relied on it, so one pass comes close to `fit`.

        Parameters
        ----------
        X : data frame, 2-D array or list of (content, task) pairs
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            Every label that will occur. An unfitted model needs it.
        sample_weight : array-like of shape (n_samples,), default=None
        """
        begin = self._continue_stream if hasattr(self, "coef_") else self._start_stream
        content = begin(X, classes)
        labels = check_labels(self, y, len(content.tasks))
        given = check_weights(sample_weight, len(labels))
        distinct, codes = np.unique(labels, return_inverse=True)
        numbers = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in distinct.tolist() if label not in numbers]:
            raise ValueError(f"y has the labels {unknown}, which are not in {self.classes_!r}.")
        codes = np.array([numbers[label] for label in distinct.tolist()])[codes]
        if not isinstance(self.class_weight, str):
            self.class_weight_ = weigh_classes(self.class_weight, self.classes_, codes, given)
        weights = given * self.class_weight_[codes]

        tasks = Tasks(self, X, y, sample_weight, 0)
        table = table_of(self.coef_, self.intercept_)
        examples = self._examples(content, codes, weights)
        order, scores, self.n_iter_ = learn_batch(
            table, examples, self._stiffness, self.hasher_.random_state, self.max_iter
        )
        remember(self._seen_tasks, content.tasks[weights > 0])
        self._present = self._present | (np.bincount(codes, weights, len(self.classes_)) > 0)
        if len(order):
            calibration = Calibration(**self._calibration)
            self._calibration = calibration.streamed(scores, codes[order], given[order])._asdict()
        for name in _CERTIFICATE:
            self.__dict__.pop(name, None)
        tasks.finish()
        return self

    def _score(self, placed: Rows, intercepts: Array) -> Array:
        rows = sparse_rows(placed.values, placed.keys, placed.offsets, 0, 0.0)
        return score(table_of(self.coef_, intercepts), rows)

    def _scores(self, X: Any) -> Array:
        """A column for each machine."""
        check_is_fitted(self)
        return self._scores_of(self.hasher_._content(X, self))

    def _scores_of(self, content: Content) -> Array:
        content.tasks = only_seen(self._seen_tasks, content.tasks)
        bits = code_bits(self.hasher_.n_bits, len(self.intercept_))
        decide = partial(self._score, intercepts=self.intercept_)
        scores = np.concatenate(self.hasher_._map(decide, content, bits, self.n_jobs))
        if scores.shape[1] > 1 and not self._present.all():
            # A class that has had no samples must lose even where all the others are unlikely.
            scores[:, ~self._present] = scores.min(axis=1, keepdims=True) - 1
        return scores

    def decision_function(self, X: Any) -> Array:
        """Return f: of shape (n_samples,) and positive for `classes_[1]`, or one for each class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest decision value."""
        scores = self._scores(X)
        winners = (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_[winners]

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`."""
        scores = self._scores(X)
        return Calibration(**self._calibration).log_probabilities(scores)

    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities, which may disagree with `predict`."""
        return np.exp(self.predict_log_proba(X))

    def explain(self, content: Any, task: Any = None, *, label: Any = None) -> list[Contribution]:
        """List a message's features with their shared and personal weights, the strongest first.

        The sum of value * (shared + personal), plus the intercept, is the decision value.

        Parameters
        ----------
        content : str, list of tokens, dict, number or vector
            One message. With several content columns, a sequence with a cell for each.
        task : str, number or tuple, default=None
            If it is missing or was never seen, the personal weights are 0.
        label : class, default=None
            The class that positive weights speak for. By default it is `classes_[1]` if there are
            two classes, and otherwise the predicted one.

        Returns
        -------
        list of named tuples (token, value, shared, personal)
            A character n-gram is written in brackets, and a wildcard as an asterisk.
        """
        check_is_fitted(self)
        hasher, n_machines = self.hasher_, len(self.intercept_)
        columns = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        labels = [columns[position] for position in hasher._fitted_layout().content]
        cells = [content] if len(labels) == 1 else content
        if isinstance(cells, str | bytes | Mapping) or len(cells) != len(labels):
            raise ValueError(f"content must be a sequence with a cell for each of {labels}.")
        message = Content([(*cells, task)], Layout(list(range(len(labels))), len(labels)))
        scores = self._scores_of(message)[0]
        if label is None:
            chosen = 1 if n_machines == 1 else int(scores.argmax())
        elif label in (classes := self.classes_.tolist()):
            chosen = classes.index(label)
        else:
            raise ValueError(f"label={label!r} is not one of the classes {classes}.")

        keys, values, _ = message.features(slice(1), hasher._analysis())
        keys, values = keys[values != 0], values[values != 0]
        # Each feature as a message of its own: a row for its shared place, then its personal one.
        alone = Rows(keys, np.ones(len(keys)), np.array([0, len(keys)]))
        placed = hasher._place(alone, message.tasks, code_bits(hasher.n_bits, n_machines))
        placed = placed._replace(offsets=np.arange(len(placed.keys) + 1))
        found = self._score(placed, np.zeros(n_machines))
        weights = np.zeros(2 * len(keys))
        weights[: len(found)] = (
            found[:, chosen] if n_machines > 1 else found[:, 0] * (2 * chosen - 1)
        )
        names = message.names(hasher._analysis(), labels)
        tokens = [names[key] for key in keys.tolist()]
        items = map(Contribution, tokens, values.tolist(), *weights.reshape(2, -1).tolist())
        return sorted(items, key=lambda item: -abs(item.value * (item.shared + item.personal)))
