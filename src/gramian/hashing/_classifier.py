"""A classifier with a personal model for each task, in one table of fixed size."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gramian._arrays import SparseRows, sparse_rows
from gramian._base import BOOLEAN, POSITIVE, POSITIVE_COUNT, RANDOM_STATE, adopt, is_fitted, one_of
from gramian._data import Samples
from gramian._estimator import Estimator, check_labels, check_two_classes, fitting
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.linear import Table, score
from gramian.hashing._batch import Design, Learning, prepare
from gramian.hashing._classes import code_bits, table_of
from gramian.hashing._content import Content
from gramian.hashing._hasher import HashingModel, MultitaskHasher
from gramian.hashing._hashing import Hashing
from gramian.hashing._probability import Calibration
from gramian.hashing._rows import end_to_end, row_offsets
from gramian.hashing._table import Columns, Layout
from gramian.hashing._tasks import only_seen
from gramian.hashing._training import Solution, fields_after, report, train, train_onward


class Contribution(NamedTuple):
    token: str
    value: float
    shared: float
    personal: float


class HashedMultitaskClassifier(ClassifierMixin, HashingModel, Estimator):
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
    class_weight_: Array
    coef_: Array
    intercept_: Array
    hasher_: MultitaskHasher
    n_iter_: int
    objective_: float
    dual_objective_: float
    duality_gap_: float
    convergence_: dict[str, Array]
    _constant: float
    _stiffness: Array
    _seen_tasks: Array
    _present: Array
    _calibration: dict[str, Any]

    _constraints = {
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
        text_column: Columns = 0,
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
        class_weight: object = None,
        tol: float = 1e-3,
        max_iter: int = 1000,
        random_state: int | np.random.RandomState | None = 0,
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

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if is_fitted(self):
            self._migrate_hashing(self.hasher_)
            evidence, self._constant = self.__dict__.pop("_evidence"), 1.0
            self._calibration = Calibration.of_slopes(evidence, len(self.classes_))._asdict()

    def _read_first(self, X: object, resources: Resources) -> tuple[Hashing, Content]:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        hashing = Hashing.of(self, int(seed))
        hashing.report()
        return hashing.read_first(X, resources)

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Train from the start, to a duality gap of `tol`.

        Parameters
        ----------
        X : data frame, 2-D array or list of (content, task) pairs
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        learning, resources = Learning.of(self), Resources.of(self.n_jobs)
        hashing, content = self._read_first(X, resources)
        labels = check_labels(type(self).__name__, y, len(content))
        design = Design.of(hashing, content, np.unique(labels))
        batch = prepare(learning, design, content, labels, sample_weight, resources, whole=True)
        monitor = self._monitor(X, y, sample_weight, None, partial(fields_after, batch))
        solution = train(batch, resources, monitor)
        report(solution, learning.tol)
        adopt(self, fields_after(batch, solution))
        monitor.finish()
        return self

    def _start_stream(
        self, X: object, classes: Samples, resources: Resources
    ) -> tuple[Design, Content, Solution]:
        if classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all the labels at once. Pass a dict, such as one "
                "from sklearn.utils.compute_class_weight on a sample, or call fit first."
            )
        hashing, content = self._read_first(X, resources)
        design = Design.of(
            hashing, content, np.unique(check_labels(type(self).__name__, classes, len(classes)))
        )
        check_two_classes(np.ones(len(design.classes)))
        return design, content, Solution.blank(design)

    def _continue_stream(
        self, X: object, classes: Samples, resources: Resources
    ) -> tuple[Design, Content, Solution]:
        for name, fitted in sorted(self._fixed.items()):
            if name != "random_state" and not np.array_equal(value := getattr(self, name), fitted):
                raise ValueError(
                    f"The model was trained with {name}={fitted!r}, so partial_fit can't go on "
                    f"with {name}={value!r}. Set it back, or start again with fit."
                )
        if classes is not None and not np.array_equal(
            np.unique(check_labels(type(self).__name__, classes, len(classes))), self.classes_
        ):
            raise ValueError(
                f"classes={classes!r} is not the same as on the last call: {self.classes_!r}."
            )
        # A model may have been loaded as a read-only memory map.
        coef, intercepts, stiffness, seen = (
            np.require(array, requirements=["C", "W"])
            for array in (self.coef_, self.intercept_, self._stiffness, self._seen_tasks)
        )
        calibration = Calibration(**self._calibration)
        before = Solution(coef, intercepts, stiffness, seen, self._present, calibration)
        design = Design(self._hashing(), self.classes_, self.class_weight_, self._constant)
        return design, design.hashing.read(X, type(self).__name__, resources), before

    @fitting
    def partial_fit(
        self,
        X: object,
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
        learning, resources = Learning.of(self), Resources.of(self.n_jobs)
        begin = self._continue_stream if is_fitted(self) else self._start_stream
        design, content, before = begin(X, classes, resources)
        labels = check_labels(type(self).__name__, y, len(content))
        batch = prepare(learning, design, content, labels, sample_weight, resources, whole=False)
        fields = partial(fields_after, batch, hasher=getattr(self, "hasher_", None))
        monitor = self._monitor(X, y, sample_weight, 0, fields)
        adopt(self, fields(train_onward(batch, before)))
        monitor.finish()
        return self

    def _scores(self, X: object) -> Array:
        """A column for each machine."""
        check_is_fitted(self)
        hashing, resources = self._hashing(), Resources.of(self.n_jobs)
        return self._scores_of(hashing, hashing.read(X, type(self).__name__, resources), resources)

    def _scores_of(self, hashing: Hashing, content: Content, resources: Resources) -> Array:
        content.tasks = only_seen(self._seen_tasks, content.tasks)
        bits = code_bits(hashing.n_bits, len(self.intercept_))
        decide = partial(_score, table_of(self.coef_, self.intercept_))
        scores = np.concatenate(hashing.map(decide, content, bits, resources))
        if scores.shape[1] > 1 and not self._present.all():
            # A class that has had no samples must lose even where all the others are unlikely.
            scores[:, ~self._present] = scores.min(axis=1, keepdims=True) - 1
        return scores

    def decision_function(self, X: object) -> Array:
        """Return f: of shape (n_samples,) and positive for `classes_[1]`, or one for each class."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: object) -> Array:
        """Return the class with the highest decision value."""
        scores = self._scores(X)
        winners = (scores[:, 0] > 0).astype(int) if scores.shape[1] == 1 else scores.argmax(axis=1)
        return self.classes_[winners]

    def predict_log_proba(self, X: object) -> Array:
        """Return the logarithm of `predict_proba`."""
        scores = self._scores(X)
        return Calibration(**self._calibration).log_probabilities(scores)

    def predict_proba(self, X: object) -> Array:
        """Return calibrated probabilities, which may disagree with `predict`."""
        return np.exp(self.predict_log_proba(X))

    def explain(
        self, content: Samples, task: object = None, *, label: object = None
    ) -> list[Contribution]:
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
        hashing, n_machines = self._hashing(), len(self.intercept_)
        columns = getattr(self, "feature_names_in_", [f"x{n}" for n in range(self.n_features_in_)])
        labels = [columns[position] for position in (self._header or {})["content"]]
        cells = [content] if len(labels) == 1 else content
        if isinstance(cells, str | bytes | Mapping) or len(cells) != len(labels):
            raise ValueError(f"content must be a sequence with a cell for each of {labels}.")
        message = Content([(*cells, task)], Layout(list(range(len(labels))), len(labels)))
        scores = self._scores_of(hashing, message, SERIAL)[0]
        if label is None:
            chosen = 1 if n_machines == 1 else int(scores.argmax())
        elif label in (classes := self.classes_.tolist()):
            chosen = classes.index(label)
        else:
            raise ValueError(f"label={label!r} is not one of the classes {classes}.")

        *_, keys, values = message.features(slice(1), hashing.analysis)
        keys, values = keys[values != 0], values[values != 0]
        # Each feature as a message of its own: a row for its shared place, then its personal one.
        alone = end_to_end(keys, np.ones(len(keys)), np.array([0, len(keys)]))
        placed = hashing.place(alone, message.tasks, code_bits(hashing.n_bits, n_machines))
        placed = end_to_end(placed.keys, placed.values, np.arange(len(placed.keys) + 1))
        found = _score(table_of(self.coef_, np.zeros(n_machines)), placed)
        weights = np.zeros(2 * len(keys))
        weights[: len(found)] = (
            found[:, chosen] if n_machines > 1 else found[:, 0] * (2 * chosen - 1)
        )
        names = message.names(hashing.analysis, labels)
        tokens = [names[key] for key in keys.tolist()]
        items = map(Contribution, tokens, values.tolist(), *weights.reshape(2, -1).tolist())
        return sorted(items, key=lambda item: -abs(item.value * (item.shared + item.personal)))


def _score(table: Table, placed: SparseRows) -> Array:
    return score(table, sparse_rows(placed.values, placed.keys, row_offsets(placed), 0, 0.0))
