"""Classification with learned kernel weights."""

from typing import Any

import numpy as np

from gramian._base import BOOLEAN, POSITIVE
from gramian._data import Samples
from gramian._estimator import Tasks, is_precomputed
from gramian._gram import Encoding, LazyGram
from gramian._runtime import Array, Resources, run_tasks
from gramian._solvers.mkl import Member
from gramian._solvers.smo import Labels, Machine, Options, machines
from gramian.mkl._base import BaseMKL
from gramian.mkl._combination import Combination
from gramian.svm import BaseSVC, Pairs, Training, identities


class _JointTraining(Training):
    """All pairs of classes at once, since they share the weights."""

    model: "MKLClassifier"

    @property
    def n_steps(self) -> None:
        return None

    def _identities(self) -> Array:
        if matrices := self.model._derived["matrices"]:
            return np.sum([identities(matrix) for matrix in matrices], axis=0)
        return super()._identities()

    def _encodings(self) -> tuple[Encoding, Encoding]:
        return self.combination.encodings()

    def run(self, tasks: Tasks) -> None:
        model = self.model
        self.combination: Combination = model._derived["combination"]
        model._derived = {}
        self.trained = trained = np.flatnonzero(self.pending).tolist()
        self.columns = [self._places(pair)[1] for pair in trained]
        members = []
        for pair, ids in zip(trained, self.columns, strict=True):
            labels = self._labels(pair, ids)
            if len(ids) < len(self.kept):
                members.append(Member(machines.hinge_problem(labels, model.C), ids))
            else:
                # In their own order, all the samples need no copy, and can use the caches of rows.
                labels = Labels(*(values[np.argsort(ids)] for values in labels))
                members.append(Member(machines.hinge_problem(labels, model.C)))
        self.combination.solve(members, tasks, self.attributes)
        if self.sigmoids.size:
            self._record_all()
            _, encoding = self._encodings()
            pairs = Pairs(encoding, self.members, model._cache_bytes, Resources.of(model.n_jobs))

            def calibrate(at: int) -> None:
                pair = trained[at]
                self._calibrate(pair, pairs.gram(self.first[pair], self.second[pair]))

            run_tasks(calibrate, len(trained), pairs.n_workers)

    def _record_all(self) -> None:
        results = zip(self.trained, self.columns, self.combination.machines(), strict=True)
        for pair, ids, machine in results:
            if len(ids) == len(self.kept):
                machine.coefficients = machine.coefficients[ids]
            self._record(pair, machine)

    def attributes(self) -> dict[str, Any]:
        self._record_all()
        return super().attributes() | self.combination.attributes()


class MKLClassifier(BaseMKL, BaseSVC):
    """A support vector classifier that learns how much each of several kernels matters.

    It minimises ½ Σ_j ‖w_j‖² / θ_j + C Σ_i max(0, 1 − y_i f(x_i)) over θ >= 0 with ‖θ‖_p <= 1,
    which is `SVC` on the kernel Σ_j θ_j k_j. With more than two classes it minimises the sum of
    that over all pairs, with one θ. A fit costs about as much as an `SVC` on each kernel.

    Parameters
    ----------
    kernels : list of (name, kernel) or (name, kernel, columns), or "precomputed", default=None
        A kernel is a `gramian.kernels.Kernel`, a function `f(X, Y)` that returns a matrix,
        "linear", "poly", "rbf", "sigmoid", or "drop" to leave it out. `columns` is as in
        `OnColumns`, or a function of X that returns such. `name__parameter` sets a kernel's
        parameter. None means five RBF kernels, with gamma at 1/16, 1/4, 1, 4 and 16 times "scale".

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

    _training = _JointTraining
    _constraints = {
        "C": [POSITIVE],
        "probability": [BOOLEAN],
    }

    def __init__(
        self,
        kernels: Any = None,
        *,
        p: float = 2.0,
        C: float = 1.0,
        kernel_scaling: str | None = "variance",
        tol: float = 1e-3,
        max_iter: int = -1,
        cache_size: float = 200,
        probability: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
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

    def _encode_training(self, samples: Samples, weights: Array) -> tuple[Encoding, Array]:
        matrices = [*self._derived["sources"].values()] if is_precomputed(self.kernel_) else []
        combination, kept = self._prepare(samples, weights)
        self._derived = {"combination": combination, "matrices": matrices}
        return next(iter(combination.parts.values())), kept

    def _train(
        self, gram: LazyGram, labels: Labels, options: Options, guess: Array | None
    ) -> Machine:
        """A fold for the probabilities, with the weights fixed."""
        return machines.classify(gram, labels, options, guess, C=self.C)
