"""A multiclass SVM that is told which changes to a sample leave its class alone."""

import copy
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gramian._base import BOOLEAN, CALLABLE, POSITIVE_COUNT, is_frame, one_of
from gramian._data import as_samples, as_vectors, concatenate, count, dense, take
from gramian._estimator import (
    KernelEstimator,
    Tasks,
    atomic_fit,
    check_labels,
    check_two_classes,
    check_weights,
    weigh_classes,
)
from gramian._runtime import Array
from gramian._solvers.structured import (
    UNIT,
    Oracle,
    Rows,
    Terms,
    make_rows,
    plain,
    put,
    row_dot,
    searches,
)
from gramian.approximation import Nystroem
from gramian.kernels import Kernel, Linear
from gramian.structured._base import Layout, check_invariances, warn_unused
from gramian.structured._images import ImageTransform
from gramian.structured._token_model import KERNEL_SETTINGS, _Landmarks
from gramian.structured._vectors import MatrixStructured


class Classes(NamedTuple):
    """Each class has `width` weights, the last of which multiplies `constant`."""

    labels: Array
    width: int
    constant: float


@searches(Classes)
def _worst(
    data: Classes, rows: Rows, item: int, w: Array, scale: float, terms: Terms
) -> tuple[int, float]:
    own, last = data.labels[item] * data.width, data.width - 1
    best, top = own, -np.inf
    for at in range(0, w.size, data.width):
        value = row_dot(rows, item, w, at) + data.constant * w[at + last] + scale * (at != own)
        if value > top:
            best, top = at, value
    count = 0
    if best != own:
        for at, sign in ((best, 1.0), (own, -1.0)):
            count = put(terms, count, item, at, sign)
            count = put(terms, count, UNIT, at + last, sign * data.constant)
    return count, 1.0 * (best != own)


class InvariantSVC(ClassifierMixin, MatrixStructured, KernelEstimator):
    """A multiclass SVM whose margin holds for transformed samples too (Teo et al., 2007).

    It minimises ½ Σ ‖w_c‖² + C Σᵢ ξᵢ. A sample has one slack: the largest value of
    1 − cost(t) + f_c(t(xᵢ)) − f_y(t(xᵢ)) over the transforms t and the wrong classes c, or 0. The
    sample itself is always among them, at no cost. Unlike adding the copies to the data, this
    charges for the worst one only. The copies are made once and kept in memory, and a pass scores
    each of them.

    Parameters
    ----------
    transforms : list, default=None
        Each is an `ImageTransform`, a function that maps the matrix X to one of the same shape, or
        a pair of either and its cost. `image_transforms` lists the usual ones. With none, this is
        the SVM of Crammer and Singer.
    C : float, default=1.0
        The worst of several copies is harder to fit than a sample, so this is more than in `SVC`.
    kernel : str, Kernel or callable, default="rbf"
        The samples and their copies are mapped to this kernel's `Nystroem` features. With "linear"
        or None they are used as they are.
    degree, gamma, coef0
        For a named kernel, as in `SVC`.
    n_components : int, default=1000
        The most landmarks, which are drawn from the samples and their copies. Training holds 8
        bytes for each landmark and each copy.
    fit_intercept : bool, default=True
        The intercepts are the weights of a constant feature, and are penalised with the others.
        It is the root of the mean k(x, x), so that units don't matter. With no kernel it is 1, as
        in `LinearSVC`.
    class_weight : dict or "balanced", default=None
    solver, surrogate, tol, max_iter, cache_size, random_state
        As in `StructuredSVM`.
    n_jobs : int, default=None
        The number of threads for the kernel.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features), or with one row for two classes
        Unless the kernel is linear, its columns are those of `feature_map_`.
    intercept_ : ndarray of shape (n_classes,) or (1,)
    feature_map_ : Nystroem or None
    objective_, dual_objective_, duality_gap_, convergence_, n_iter_
        As in `StructuredSVM`.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from gramian.structured import InvariantSVC, image_transforms
    >>> X, y = load_digits(return_X_y=True)
    >>> model = InvariantSVC(image_transforms(shift=0.5), n_components=100).fit(X[:100], y[:100])
    >>> model.predict(X[200:203]), y[200:203]
    (array([1, 5, 0]), array([1, 5, 0]))
    """

    classes_: Array
    coef_: Array
    intercept_: Array
    feature_map_: Nystroem | None

    _constraints = {
        "transforms": [list, tuple, None],
        "kernel": [one_of("linear", "poly", "rbf", "sigmoid"), CALLABLE, None],
        "n_components": [POSITIVE_COUNT],
        "fit_intercept": [BOOLEAN],
        "class_weight": [dict, one_of("balanced"), None],
    }

    def __init__(
        self,
        transforms: Any = None,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        n_components: int = 1000,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        solver: str = "frank-wolfe",
        surrogate: str = "hinge",
        tol: float = 1e-2,
        max_iter: int = 1000,
        cache_size: float = 200.0,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.transforms = transforms
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.n_components = n_components
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.solver = solver
        self.surrogate = surrogate
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    @atomic_fit
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from samples that the kernel takes. The transforms get a matrix in float64."""
        oracle, weights, layout = self._training_problem(X, y, sample_weight)
        self._solve(oracle, weights, layout, Tasks(self, X, y, sample_weight, None))
        return self

    def decision_function(self, X: Any) -> Array:
        """Return a score for each class, or for two classes one that favours the second."""
        X = self._inputs(X, reset=False)
        if self.feature_map_ is not None:
            X = self.feature_map_.transform(X)
        scores = X @ self.coef_.T + self.intercept_
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score. No transform is applied."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def _inputs(self, X: Any, reset: bool) -> Any:
        """A float64 matrix, unless the kernel takes other samples."""
        if not reset:
            check_is_fitted(self)
        kernel = self.kernel if reset else getattr(self.feature_map_, "kernel_", None)
        if not isinstance(kernel, Kernel) or kernel.sample_kind == "vectors":
            return self._matrix(X, reset)
        samples = kernel.check_samples(X)
        self._check_columns(kernel, X, samples, reset)
        numeric = isinstance(samples, np.ndarray) and samples.dtype.kind in "biuf"
        if kernel.sample_kind == "any" and (
            sp.issparse(samples) or (numeric and samples.ndim == 2)
        ):
            return as_vectors(samples)
        return samples.tolist() if isinstance(samples, np.ndarray) else samples

    def _copies(self, X: Any) -> tuple[Any, list[float]]:
        """Each row followed by its transformed copies, and the costs of those."""
        transforms = check_invariances(
            [(t, t.cost) if isinstance(t, ImageTransform) else t for t in self.transforms or ()],
            "transforms",
        )
        costs = [0.0, *(cost for _, cost in transforms)]
        if not transforms:
            return X, costs
        n, step, blocks = count(X), len(costs), [X]
        order = np.arange(n * step).reshape(step, n).T.ravel()
        if isinstance(X, list) or is_frame(X):
            blocks += [as_samples(transform(copy.deepcopy(X))) for transform, _ in transforms]
            for number, block in enumerate(blocks[1:]):
                if count(block) != n:
                    raise ValueError(f"transforms[{number}] gave {count(block)} samples for {n}.")
            return take(reduce(concatenate, blocks), order), costs
        if not sp.issparse(X):
            copies = np.empty((n * step, X.shape[1]))
            copies[::step] = X
        for number, (transform, _) in enumerate(transforms):
            changed = transform(X.copy())
            if np.shape(changed) != X.shape:
                raise ValueError(
                    f"transforms[{number}] must map all of X to a matrix of the same shape, "
                    f"{X.shape}. It gave {np.shape(changed)}."
                )
            try:
                changed = as_vectors(changed)
            except ValueError as error:
                raise ValueError(f"transforms[{number}] gave unusable values. {error}") from None
            if sp.issparse(X):
                blocks.append(sp.csr_array(changed))
            else:
                copies[number + 1 :: step] = dense(changed)
        if sp.issparse(X):
            copies = sp.vstack(blocks, format="csr")[order]
        return copies, costs

    def _mapped(self, X: Any, weights: Array, copies: Any) -> tuple[Any, Nystroem | None, float]:
        """The copies' features, their map and their typical length.

        What the kernel takes from the data comes from the originals.
        """
        if self.kernel is None:
            warn_unused(self, KERNEL_SETTINGS, "without a kernel")
            return copies, None, 1.0
        if isinstance(self.kernel, str) and self.kernel == "linear":
            square = np.average(Linear().diag(X), weights=weights)
            return copies, None, float(np.sqrt(square)) or 1.0
        kernel = self._given_kernel()
        if isinstance(kernel, Kernel):
            kernel = kernel.resolve_on(kernel.check_samples(X), weights)
        size = min(self.n_components, count(copies))
        feature_map = _Landmarks(
            kernel, n_components=size, random_state=self.random_state, n_jobs=self.n_jobs
        )
        features = feature_map.set_output(transform="default").fit_transform(copies)
        # Saved files name public classes only.
        feature_map.__class__ = Nystroem
        if isinstance(kernel, Kernel):
            square = np.average(np.abs(kernel.diag(X)), weights=weights)
        else:
            # A function has no diagonal to ask for, but the features of a landmark are exact.
            square = np.einsum("ij,ij->i", features, features).max()
        return features, feature_map, float(np.sqrt(square)) or 1.0

    def _training_problem(self, X: Any, y: Any, sample_weight: Any) -> tuple[Oracle, Array, Layout]:
        X = self._inputs(X, reset=True)
        classes, codes = np.unique(check_labels(self, y, count(X)), return_inverse=True)
        given = check_weights(sample_weight, len(codes))
        weights = given * weigh_classes(self.class_weight, classes, codes, given)[codes]
        check_two_classes(np.bincount(codes, weights))
        kept = np.flatnonzero(weights)
        # A class without weight is left out of the problem, and is never predicted.
        present, codes = np.unique(codes[kept], return_inverse=True)
        X = X if weights.all() else take(X, kept)
        copies, costs = self._copies(X)
        copies, feature_map, constant = self._mapped(X, given[kept], copies)
        labels, width = plain(codes.repeat(len(costs)), np.int64), copies.shape[1] + 1
        oracle = Oracle(
            Classes(labels, width, constant * bool(self.fit_intercept)),
            len(labels),
            len(present) * width,
            4,
            make_rows(copies),
            starts=len(costs) * np.arange(len(kept) + 1),
            costs=np.tile(costs, len(kept)),
            revisits=min(len(costs), 10),
        )
        layout = {
            "classes_": classes,
            "feature_map_": feature_map,
            "_present": present,
            "_constant": constant,
        }
        return oracle, weights[kept], layout

    def _weight_attributes(self, w: Array, layout: Layout) -> dict[str, Any]:
        learned = w.reshape(len(layout["_present"]), -1)
        learned = np.column_stack([learned[:, :-1], layout["_constant"] * learned[:, -1]])
        # Below the mean of the other classes' scores, one is never the highest.
        table = np.tile(learned.mean(axis=0), (len(layout["classes_"]), 1))
        table[:, -1] -= 1
        table[layout["_present"]] = learned
        if len(table) == 2:
            table = table[1:] - table[:1]
        return {"coef_": table[:, :-1].copy(), "intercept_": table[:, -1].copy()}
