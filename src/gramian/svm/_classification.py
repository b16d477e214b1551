"""Support vector classifiers."""

import math
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gramian._base import warn
from gramian._estimator import KernelLike, check_labels, fitting
from gramian._runtime import Resources
from gramian._solvers.smo import machines
from gramian.svm._base import C_RANGE, NU_RANGE
from gramian.svm._classifier import BaseSVC
from gramian.svm._fitting import report
from gramian.svm._layout import all_pairs
from gramian.svm._pairs import Classes, ClassWeight, pair_fields
from gramian.svm._probability import Seed
from gramian.svm._training import ClassSettings, Loss, hinge, prepare, train


class _SVC(BaseSVC):
    def _loss(self, classes: Classes) -> Loss:
        raise NotImplementedError

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one machine for each pair of classes.

        Parameters
        ----------
        X : samples that the kernel takes, or a square matrix for "precomputed"
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts as two copies of the sample, and 0 as leaving it out.
        """
        settings, resources = ClassSettings.of(self), Resources.of(self.n_jobs, self.cache_size)
        problem = prepare(
            settings, partial(check_labels, type(self).__name__), X, y, sample_weight, resources
        )
        loss, n_pairs = self._loss(problem.classes), math.comb(len(problem.classes.names), 2)
        fields = partial(pair_fields, problem.training, problem.moved, problem.classes)
        monitor = self._monitor(X, y, sample_weight, n_pairs if n_pairs > 1 else None, fields)
        table = train(problem, loss, resources, monitor)
        report(settings.common, problem.training.kernel, table.machines())
        self._adopt(fields(table))
        monitor.finish()
        return self


class _PenalisedSVC(_SVC):
    """A classifier whose loss is weighted by C."""

    _constraints = {"C": C_RANGE}

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs


class SVC(_PenalisedSVC):
    """The support vector classifier, for any kernel.

    For each pair of classes it minimises ½‖w‖² + C Σ_i max(0, 1 − y_i f(x_i)). A fit takes a few
    kernel values for each pair of a sample and a support vector, and a prediction takes one.

    Parameters
    ----------
    C : float, default=1.0
        The weight of the loss. Smaller is smoother.
    kernel : str, Kernel or callable, default="rbf"
        "linear", "poly" or "polynomial", "rbf", "sigmoid", "laplacian", "cosine", "chi2",
        "additive_chi2", "precomputed", a `gramian.kernels.Kernel`, or a function `f(X, Y)` that
        returns a matrix.
    degree : int, default=3
    gamma : float, "scale" or "auto", default="scale"
    coef0 : float, default=0.0
        These three belong to the named kernels. Beside a kernel object they are an error.
    shrinking : bool, default=True
        Set aside samples that seem settled. They are checked again before the solver stops.
    probability : bool, default=False
        Fit `predict_proba` by Platt scaling on five folds. It may disagree with `predict`.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, as a share of the margin, or of the
        range of the decision values if that is much smaller.
    cache_size : float, default=200
        Megabytes for kernel values, for all threads together.
    class_weight : dict or "balanced", default=None
        A factor on each class's sample weights. "balanced" gives all classes the same total.
    verbose : bool, default=False
        Print a line about each machine.
    max_iter : int, default=-1
        The most SMO steps for one machine. With -1 the solver runs until it converges, or warns
        and stops if its progress shows that it won't.
    decision_function_shape : "ovr" or "ovo", default="ovr"
        One column for each class, or for each pair. Training is by pairs either way.
    break_ties : bool, default=False
        Settle a tied vote by confidence instead of for the first class.
    random_state : int, RandomState or None, default=None
        Draws the folds for `probability`. Nothing else is random.
    warm_start : bool, default=False
        Start from the last fit, which saves time after a change of C or with rows appended to X.
        It doesn't change the optimum.
    n_jobs : int, default=None
        The number of threads. None uses the cores that the process is allowed.

    Attributes
    ----------
    classes_, class_weight_, n_support_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
        The support vectors' positions in X, class by class.
    support_vectors_ : array, sparse matrix, data frame or list
        Those samples. Empty for "precomputed".
    dual_coef_ : array or sparse matrix of shape (n_classes - 1, n_SV)
        In scikit-learn's layout, and sparse if X was.
    coef_ : array or sparse matrix of shape (n_pairs, n_features)
        For a linear kernel only.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
    dual_objective_ : ndarray of shape (n_pairs,)
        The minimum of ½ αᵀQα − Σα, which has LIBSVM's sign.
    convergence_ : dict of ndarray
        "iteration" and "violation": the steps taken and the largest violation of the optimality
        conditions after each round, for the pair that took the most steps.
    probA_, probB_ : ndarray of shape (n_pairs,)
        The sigmoids' parameters. Empty without `probability`.
    kernel_ : Kernel, callable or "precomputed"
        The kernel, with the parameters that depend on the data frozen.
    fit_status_ : int
        0 if every machine converged, and otherwise 1.
    shape_fit_ : tuple
    n_features_in_, feature_names_in_
        Where X has columns, and names for them.

    Examples
    --------
    >>> from gramian import SVC
    >>> SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]).predict([[0.9, 0.1]])
    array([1])
    """

    def _loss(self, classes: Classes) -> Loss:
        return hinge(self.C)


class RampSVC(_PenalisedSVC):
    """A support vector classifier that label noise can't pull far.

    It minimises ½‖w‖² + C Σ_i min(1, max(0, 1 − y_i f(x_i))): the hinge clipped to [0, 1]. A
    misclassified sample costs 1 however wrong it is, and stops being a support vector. The loss
    is not convex. The concave-convex procedure descends from `SVC`'s solution to a local minimum,
    with a warm-started solve for each round. With a small C, giving up a rare class can cost least.
    The decision is then constant, and the probabilities are the classes' shares: raise C, or set
    `class_weight="balanced"`.

    The parameters and attributes are those of `SVC`. `max_iter` and `n_iter_` count steps over
    all rounds, and `-dual_objective_` is the objective above.

    Examples
    --------
    >>> from gramian import RampSVC
    >>> X, y = [[-3], [-2.5], [-2], [-1], [1], [2], [3]], [0, 1, 0, 0, 1, 1, 1]
    >>> RampSVC(kernel="linear").fit(X, y).support_vectors_.tolist()
    [[-1.0], [1.0]]
    """

    def _loss(self, classes: Classes) -> Loss:
        return Loss(partial(machines.classify_ramp, C=self.C))


class NuSVC(_SVC):
    """The support vector classifier with ν in place of C.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of the samples violate the margin, and at least this share are support
        vectors. A pair of classes allows at most twice its smaller class's share. If no pair
        allows `nu`, that is an error; if only some don't, they use their largest, with a warning.
    class_weight : dict or "balanced", default=None
        These count towards the shares, so "balanced" allows any `nu`. Where they alone make `nu`
        too large, they scale the C that `nu` amounts to without them, as they do in `SVC`.

    The other parameters and the attributes are those of `SVC`. `dual_objective_` is ½‖w‖².

    Examples
    --------
    >>> from gramian import NuSVC
    >>> NuSVC(nu=0.5).fit([[0], [1], [4], [5]], ["a", "a", "b", "b"]).predict([[3]]).tolist()
    ['b']
    """

    _constraints = {"nu": NU_RANGE}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: ClassWeight = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def _loss(self, classes: Classes) -> Loss:
        totals = classes.totals
        pairs = np.column_stack(all_pairs(len(totals)))[classes.trainable()]
        sizes = np.stack([totals[pairs], (totals * classes.factors)[pairs]])
        limits = (2 * sizes.min(axis=2) / sizes.sum(axis=2)).max(axis=0)
        infeasible = self.nu > limits * (1 + 1e-12)
        advice = f"Lower it to at most {limits.min():.4g}, or set class_weight='balanced'."
        if infeasible.all():
            raise ValueError(f"The specified nu is infeasible for these class sizes. {advice}")
        if infeasible.any():
            warn(
                f"The specified nu is infeasible for {infeasible.sum()} of {len(pairs)} pairs of "
                f"classes, which use their largest feasible value instead. {advice}",
                UserWarning,
            )
        return Loss(partial(machines.classify_nu, nu=self.nu), nu=float(self.nu))
