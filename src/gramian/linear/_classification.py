"""The linear support vector classifier."""

from typing import Self

import numpy as np
import scipy.sparse as sp
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gramian._base import N_JOBS, is_fitted, one_of
from gramian._data import dense
from gramian._runtime import Array
from gramian.linear._base import BaseLinear
from gramian.linear._problem import ClassWeight, Seed


class LinearSVC(ClassifierMixin, BaseLinear):
    """The linear support vector classifier, from memory or from files larger than memory.

    For each class against the rest it minimises R(w) + C Σ_i ℓ(y_i ⟨w, x_i⟩). Dual coordinate
    descent takes a few passes over the nonzero entries, and hands over to Newton's method where
    the problem is ill-conditioned. The duality gap certifies the result.

    Parameters
    ----------
    penalty : "l2", "l1" or "elasticnet", default="l2"
        R(w) is ½‖w‖², ‖w‖₁, or ``l1_ratio`` of the second plus the rest of the first.
    loss : "squared_hinge", "hinge" or "logistic", default="squared_hinge"
        ℓ(m) is max(0, 1 − m)², max(0, 1 − m) or log(1 + exp(−m)). Each goes with any penalty.
    dual : "auto" or bool, default="auto"
        Accepted as in scikit-learn, and without effect: the solver chooses its method.
    tol : float, default=1e-4
        The relative duality gap at which to stop.
    C : float, default=1.0
        The weight of the loss. Smaller is smoother.
    multi_class : "ovr" or "crammer_singer", default="ovr"
        A machine for each class, or one joint hinge loss with the L2 penalty, on which `loss` and
        `penalty` have no effect.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The intercept is the weight of a constant feature of this value. So it is penalised, and
        the less the larger the value.
    class_weight : dict or "balanced", default=None
        A factor on C for each class. With more than two classes and "ovr", it applies in the
        class's own machine, as in scikit-learn. A class of weight 0 is left out.
    verbose : int, default=0
        Print a line about each machine, and about each pass of `fit_stream`.
    random_state : int, RandomState or None, default=None
        Draws the order of the updates. It doesn't change the optimum.
    max_iter : int, default=1000
        The most evaluations of the gap for one machine. In `fit_stream` each is a pass.
    l1_ratio : float, default=0.5
        For "elasticnet" only.
    warm_start : bool, default=False
        Start from the last fit, which saves time after a change of C or with rows appended to X.
    cache_size : float, default=200
        Megabytes of samples that `fit_stream` holds in memory.
    n_jobs : int, default=None
        The number of classes that `fit` trains at once. None uses the cores that are allowed.

    Attributes
    ----------
    classes_, class_weight_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without `fit_intercept`
    duality_gap_ : float
        (primal − dual) / primal, the largest over the machines. The objective is at most this
        share above the optimum.
    objective_, dual_objective_ : float
        The primal value, and the dual's with LIBLINEAR's sign, summed over the machines.
    n_iter_ : int
    convergence_ : dict
        Arrays "iteration", "gap" and "objective".
    zero_based_ : bool
        After `fit_stream` on svmlight files: whether their indices start at 0.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from gramian import LinearSVC
    >>> model = LinearSVC(C=10).fit([[0, 0], [0, 1], [2, 0], [2, 1]], ["a", "a", "b", "b"])
    >>> model.predict([[1.8, 0.5]]).tolist(), model.duality_gap_ <= model.tol
    (['b'], True)
    """

    classes_: Array
    class_weight_: Array
    _logit_shifts: Array | None

    _constraints = {
        "loss": [one_of("hinge", "squared_hinge", "logistic")],
        "multi_class": [one_of("ovr", "crammer_singer")],
        "class_weight": [one_of("balanced"), dict, None],
        "n_jobs": N_JOBS,
    }

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: ClassWeight = None,
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
        l1_ratio: float = 0.5,
        warm_start: bool = False,
        cache_size: float = 200,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.l1_ratio = l1_ratio
        self.warm_start = warm_start
        self.cache_size = cache_size
        self.n_jobs = n_jobs

    def _is_logistic(self) -> bool:
        return self.loss == "logistic" and self.multi_class == "ovr"

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if version < 2 and is_fitted(self):
            self.__dict__.pop("_present", None)
            self._logit_shifts = np.zeros(1) if self._is_logistic() else None

    def _has_probabilities(self) -> bool:
        if not (self._logit_shifts is not None if is_fitted(self) else self._is_logistic()):
            raise AttributeError("predict_proba needs loss='logistic' and multi_class='ovr'.")
        return True

    def logit_shifts(self) -> Array | None:
        # What `predict_proba` takes from the scores, for code that writes it in another form.
        return self._logit_shifts

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array, which is smaller after an L1 penalty."""
        check_is_fitted(self)
        self.coef_ = sp.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an ordinary array again."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def decision_function(self, X: object) -> Array:
        """Return the scores of samples, or of the lines of svmlight files.

        For two classes the shape is (n_samples,), and positive means `classes_[1]`. For more, it
        is (n_samples, n_classes).
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: object) -> Array:
        """Return the class with the highest score."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: object) -> Array:
        """Return the logarithm of `predict_proba`."""
        scores = self.decision_function(X) - self._logit_shifts
        if scores.ndim == 1:
            return log_expit(np.column_stack([-scores, scores]))
        return log_softmax(log_expit(scores), axis=1)

    @available_if(_has_probabilities)
    def predict_proba(self, X: object) -> Array:
        """Return each machine's probability, scaled to sum to 1. For the logistic loss only.

        The effect of `class_weight` on the odds is taken out, so the most probable class may differ
        from that of `predict`.
        """
        return np.exp(self.predict_log_proba(X))
