"""Classification with learned kernel weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from gramian._base import BOOLEAN, POSITIVE, Fields, adopt
from gramian._estimator import check_labels, check_weights, fitting
from gramian._gram import LazyGram
from gramian._runtime import Resources
from gramian._solvers.graph import Floods
from gramian._solvers.mkl import Member
from gramian._solvers.smo import Labels, Machine, Options, machines
from gramian.mkl._base import BaseMKL, Kernels
from gramian.mkl._problem import Combination, Settings, Sources, prepare
from gramian.mkl._training import Solution, learned, report, train, weight_fields
from gramian.svm import (
    BaseSVC,
    Calibration,
    Classes,
    ClassWeight,
    Pair,
    PairGrams,
    PairTable,
    Seed,
    identities,
    pair_fields,
)

Mends = dict[int, Callable[[Machine], Machine]]
"""For a pair's number, what keeps its machines from flooding a graph."""


def _pairs(classes: Classes) -> list[Pair]:
    return [classes.pair(number) for number in np.flatnonzero(classes.trainable()).tolist()]


def _members(classes: Classes, C: float) -> list[Member]:
    """All pairs of classes are trained at once, since they share the weights."""
    members = []
    for _, _, ids, labels in _pairs(classes):
        if whole := len(ids) == len(classes.sample_weights):
            # In their own order, all the samples need no copy, and can use the caches of rows.
            labels = Labels(*(values[np.argsort(ids)] for values in labels))
        members.append(Member(machines.hinge_problem(labels, C), None if whole else ids))
    return members


def _table(
    problem: Combination, classes: Classes, calibrated: bool, solution: Solution
) -> tuple[PairTable, Mends]:
    table, mends = PairTable(classes, calibrated), {}
    floods = Floods.of(learned(problem, solution)[1])
    for pair, machine in zip(_pairs(classes), solution.machines, strict=True):
        if len(pair.ids) == len(classes.sample_weights):
            machine = replace(machine, coefficients=machine.coefficients[pair.ids])
        if floods:
            mends[pair.number] = mend = floods.mend(pair.ids, pair.labels, machine)
            machine = mend(machine)
        table.record(pair, machine)
    return table, mends


def _calibration(problem: Combination, classes: Classes, random_state: Seed) -> Calibration:
    tables = problem.sources.matrices.values() or [problem.sources.inputs.samples]
    names = np.sum([identities(table) for table in tables], axis=0)
    return Calibration.of(names[problem.kept], classes, random_state)


def _calibrate(
    calibration: Calibration, grams: PairGrams, table: PairTable, mends: Mends, C: float, tol: float
) -> None:
    """The folds are plain machines on the learned kernel."""

    def run(pair: Pair, gram: LazyGram) -> None:
        mend, options = mends.get(pair.number, lambda same: same), Options(tol, -1, True)
        calibration.run(
            table,
            pair,
            lambda labels, guess: mend(machines.classify(gram, labels, options, guess, C=C)),
        )

    grams.for_each(np.flatnonzero(grams.classes.trainable()), run)


class MKLClassifier(BaseMKL, BaseSVC):
    """A support vector classifier that learns how much each of several kernels matters.

    It minimises ½ Σ_j ‖w_j‖² / θ_j + C Σ_i max(0, 1 − y_i f(x_i)) over θ >= 0 with ‖θ‖_p <= 1,
    which is `SVC` on the kernel Σ_j θ_j k_j. With more than two classes it minimises the sum of
    that over all pairs, with one θ. A fit costs about as much as an `SVC` on each kernel.

    Parameters
    ----------
    kernels : list of (name, kernel) or (name, kernel, columns), or "precomputed", default=None
        A kernel is a `gramian.kernels.Kernel`, a function `f(X, Y)` that returns a matrix, one of
        `SVC`'s names such as "rbf", or "drop" to leave it out. `columns` is as in `OnColumns`, or a
        function of X that returns such. `name__parameter` sets a kernel's parameter. None means
        five RBF kernels, with gamma at 1/16, 1/4, 1, 4 and 16 times "scale".

        With "precomputed", or a list of `(name, "precomputed")`, X is an array of shape
        (n_samples, n_train, n_kernels), or outside cross-validation also a list of matrices.
    p : float in [1, inf], default=2.0
        1 selects few kernels, and infinity gives them all the weight 1.
    C : float, default=1.0
        The weight of the loss. Smaller is smoother.
    kernel_scaling : "variance", "diagonal" or None, default="variance"
        "variance" divides each kernel by its variance in feature space on the training data,
        mean k(x, x) − mean k(x, y), and leaves out one that is constant. "diagonal" uses
        k(x, y) / √(k(x, x) k(y, y)).
    tol : float, default=1e-3
        The relative duality gap to stop at.
    max_iter : int, default=-1
        The most rounds, each of which has one step for the weights at most. With -1 the solver
        runs until it converges, or warns and stops if its progress shows that it won't.
    cache_size : float, default=200
        Megabytes for kernel values, for all the kernels together.
    probability : bool, default=False
        Fit `predict_proba` by Platt scaling on five folds, with the learned kernel.
    class_weight : dict or "balanced", default=None
    decision_function_shape : "ovr" or "ovo", default="ovr"
    break_ties : bool, default=False
    random_state : int, RandomState or None, default=None
    n_jobs : int, default=None
        These five are as in `SVC`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_kernels,)
        θ, in the order of `kernels`.
    named_weights_ : dict
        The same by name.
    kernel_scales_ : ndarray of shape (n_kernels,)
        The factor that `kernel_scaling` puts on each kernel, or 0 for one that is left out.
    kernel_ : Kernel or "precomputed"
        The learned combination, for any estimator. It holds only the kernels of nonzero weight.
        For precomputed matrices, the combination is `X @ (weights_ * kernel_scales_)`.
    objective_ : float
        The objective above, at the fitted model.
    dual_objective_ : float
        ½ ‖(αᵀ Q_j α)_j‖_{p/(p−1)} − Σα, which has LIBSVM's sign, as in `SVC`.
    duality_gap_ : float
        (objective_ + dual_objective_) / abs(objective_), from float64 kernel values. The
        objective is within this share of its minimum.
    rademacher_bound_ : float
        `rademacher_bound` at the scaled kernels' traces and the model's own block norm. With more
        than two classes, the largest of any pair.
    n_iter_ : int
        The number of rounds.
    convergence_ : dict of ndarray
        "iteration", "gap" and "objective", for each round.

    The other attributes are those of `SVC`.

    Examples
    --------
    >>> from gramian import MKLClassifier
    >>> from gramian.kernels import RBF, Spectrum
    >>> X = [("good film", 1.0), ("good book", 2.0), ("awful film", 1.0), ("awful book", 2.0)]
    >>> model = MKLClassifier([("text", Spectrum(3), 0), ("price", RBF(), 1)], p=1)
    >>> model.fit(X, [1, 1, 0, 0]).named_weights_
    {'text': 1.0, 'price': 0.0}
    >>> model.predict([("good play", 5.0)])
    array([1])
    """

    _constraints = {"C": [POSITIVE], "probability": [BOOLEAN]}

    def __init__(
        self,
        kernels: Kernels = None,
        *,
        p: float = 2.0,
        C: float = 1.0,
        kernel_scaling: str | None = "variance",
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        probability: bool = False,
        class_weight: ClassWeight = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernels = kernels
        self.p = p
        self.C = C
        self.kernel_scaling = kernel_scaling
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.probability = probability
        self.class_weight = class_weight
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    @fitting
    def fit(self, X: object, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the weights and each pair's machine. The arguments are as for `SVC.fit`."""
        settings, resources = Settings.of(self), Resources.of(self.n_jobs, self.cache_size)
        sources = Sources.read(settings, X)
        labels = check_labels(type(self).__name__, y, len(sources.inputs))
        weights = check_weights(sample_weight, len(labels))
        classes = Classes.of(labels, weights, self.class_weight)
        problem = prepare(settings, sources, weights, True, resources)
        tabulate = partial(_table, problem, classes, self.probability)

        def fields(solution: Solution, table: PairTable | None = None) -> Fields:
            own = pair_fields(*learned(problem, solution), classes, table or tabulate(solution)[0])
            return {**own, **weight_fields(problem, solution)}

        monitor = self._monitor(X, y, sample_weight, None, fields)
        solution = train(problem, lambda spread: _members(classes, self.C), resources, monitor)
        report(problem, solution)
        table, mends = tabulate(solution)
        if self.probability:
            grams = PairGrams(learned(problem, solution)[1], classes, resources)
            calibration = _calibration(problem, classes, self.random_state)
            _calibrate(calibration, grams, table, mends, self.C, settings.tol)
        adopt(self, fields(solution, table))
        monitor.finish()
        return self
