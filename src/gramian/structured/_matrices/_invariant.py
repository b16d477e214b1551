"""A multiclass SVM that is told which changes to a sample leave its class alone."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self, TypeGuard, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import validate_data

from gramian._base import BOOLEAN, Fields, is_frame, one_of, standard
from gramian._data import Samples, as_samples, as_vectors, concatenate, count, dense, take
from gramian._estimator import (
    KernelModel,
    check_labels,
    check_two_classes,
    check_weights,
    column_fields,
    fitting,
    has_columns,
    warn_beside_function,
    weigh_classes,
)
from gramian._runtime import Array
from gramian._solvers.structured import (
    UNIT,
    Oracle,
    StridedRows,
    Terms,
    make_rows,
    plain,
    put,
    row_dot,
    searches,
)
from gramian.approximation import Nystroem
from gramian.kernels import Kernel, Linear
from gramian.structured._landmarks import KERNEL_CONSTRAINTS, KernelSettings
from gramian.structured._matrices._base import MatrixStructured, read_matrix
from gramian.structured._matrices._images import ImageTransform
from gramian.structured._training import Examples, Layout, Seed, check_invariances


class Classes(NamedTuple):
    """Each class has `width` weights, the last of which multiplies `constant`."""

    labels: Array
    width: int
    constant: float


@searches(Classes)
def _worst(
    data: Classes, rows: StridedRows, item: int, w: Array, scale: float, terms: Terms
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


@dataclass(frozen=True)
class InvariantSettings(KernelSettings):
    """If `scaled`, the constant feature has the samples' typical length."""

    transforms: Sequence[object] | None
    fit_intercept: bool
    class_weight: dict[Any, float] | str | None
    scaled: bool


@dataclass(frozen=True)
class ClassLayout(Layout):
    """A class without weight isn't `present`: it is left out of the problem."""

    classes: Array
    present: Array
    constant: float
    feature_map: Nystroem | None
    kernel_reads: bool

    def fields(self, w: Array) -> Fields:
        learned = w.reshape(len(self.present), -1)
        learned = np.column_stack([learned[:, :-1], self.constant * learned[:, -1]])
        # Below the mean of the other classes' scores, one is never the highest.
        table = np.tile(learned.mean(axis=0), (len(self.classes), 1))
        table[:, -1] -= 1
        table[self.present] = learned
        if len(table) == 2:
            table = table[1:] - table[:1]
        return {
            "classes_": self.classes,
            "coef_": table[:, :-1].copy(),
            "intercept_": table[:, -1].copy(),
            "feature_map_": self.feature_map,
            "_kernel_reads": self.kernel_reads,
        }


def _reads(kernel: object) -> TypeGuard[Kernel]:
    return isinstance(kernel, Kernel) and kernel.sample_kind != "vectors"


def _plain_samples(kernel: Kernel, samples: Samples) -> Samples:
    """A float64 matrix, unless the kernel takes other samples."""
    numeric = isinstance(samples, np.ndarray) and samples.dtype.kind in "biuf" and samples.ndim == 2
    if kernel.sample_kind == "any" and (numeric or sp.issparse(samples)):
        return as_vectors(samples)
    return samples.tolist() if isinstance(samples, np.ndarray) else samples


def _copies(given: Sequence[object] | None, X: Samples) -> tuple[Samples, list[float]]:
    """Each row followed by its transformed copies, and the costs of those."""
    transforms = check_invariances(
        [(t, t.cost) if isinstance(t, ImageTransform) else t for t in given or ()],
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


def _mapped(
    settings: InvariantSettings, X: Samples, weights: Array, copies: Samples
) -> tuple[Samples, Nystroem | None, float]:
    """The copies' features, their map and their typical squared length.

    What the kernel takes from the data comes from the originals.
    """
    if (kernel := settings.kernel) is None:
        square = np.average(Linear().diag(X), weights=weights) if settings.scaled else 1.0
        return copies, None, square
    if isinstance(kernel, Kernel):
        kernel = kernel.resolve_on(kernel.check_samples(X), weights)
        square = np.average(np.abs(kernel.diag(X)), weights=weights)
        return *settings.map_samples(kernel, copies), square
    # A function has no diagonal to ask for, but the features of a landmark are exact.
    features, feature_map = settings.map_samples(kernel, copies)
    return features, feature_map, np.einsum("ij,ij->i", features, features).max()


def _prepare(
    settings: InvariantSettings, X: object, y: object, sample_weight: ArrayLike | None
) -> Examples:
    if _reads(kernel := settings.kernel):
        samples = kernel.check_samples(X)
        table = X if is_frame(X) else samples
        columns: Fields = column_fields(table) if has_columns(kernel, samples) else {}
        samples = _plain_samples(kernel, samples)
    else:
        samples, columns = read_matrix(X)
    classes, codes = np.unique(check_labels(settings.owner, y, count(samples)), return_inverse=True)
    given = check_weights(sample_weight, len(codes))
    weights = given * weigh_classes(settings.class_weight, classes, codes, given)[codes]
    check_two_classes(np.bincount(codes, weights))
    kept = np.flatnonzero(weights)
    present, codes = np.unique(codes[kept], return_inverse=True)
    samples = samples if weights.all() else take(samples, kept)
    copies, costs = _copies(settings.transforms, samples)
    copies, feature_map, square = _mapped(settings, samples, given[kept], copies)
    constant, width = float(np.sqrt(square)) or 1.0, copies.shape[1] + 1
    labels = plain(codes.repeat(len(costs)), np.int64)
    data = Classes(labels, width, constant * bool(settings.fit_intercept))
    n_weights, revisits = len(present) * width, min(len(costs), 10)
    oracle = Oracle(data, len(labels), n_weights, 4, make_rows(copies), revisits=revisits)
    layout = ClassLayout(classes, present, constant, feature_map, _reads(kernel), columns=columns)
    return Examples(settings, layout, oracle.in_groups(costs), weights[kept])


class InvariantSVC(ClassifierMixin, MatrixStructured, KernelModel):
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
    intercept_: Array
    feature_map_: Nystroem | None
    # Whether the kernel says what X may hold. If not, X is a matrix.
    _kernel_reads: bool

    _constraints = {
        **KERNEL_CONSTRAINTS,
        "transforms": [list, tuple, None],
        "fit_intercept": [BOOLEAN],
        "class_weight": [dict, one_of("balanced"), None],
    }

    def __init__(
        self,
        transforms: Sequence[object] | None = None,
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
        random_state: Seed = 0,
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

    @fitting
    def fit(self, X: object, y: object, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from samples that the kernel takes. The transforms get a matrix in float64."""
        warn_beside_function(self)
        settings = InvariantSettings.of(self, scaled=self.kernel is not None)
        examples = _prepare(settings, X, y, sample_weight)
        return self._learn(examples, self._resources(), (X, y, sample_weight))

    def decision_function(self, X: object) -> Array:
        """Return a score for each class, or for two classes one that favours the second."""
        samples = self._inputs(X)
        if self.feature_map_ is not None:
            samples = self.feature_map_.transform(samples)
        scores = samples @ self.coef_.T + self.intercept_
        return scores.ravel() if len(self.classes_) == 2 else scores

    def predict(self, X: object) -> Array:
        """Return the class with the highest score. No transform is applied."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def _inputs(self, X: object) -> Samples:
        if not vars(self).get("_kernel_reads"):
            return self._test_matrix(X)
        kernel = cast(Kernel, cast(Nystroem, self.feature_map_).kernel_)
        if has_columns(kernel, samples := kernel.check_samples(X)):
            table = standard(X) if is_frame(X) else samples
            validate_data(self, table, reset=False, skip_check_array=True)
        return _plain_samples(kernel, samples)

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        if self.__dict__.pop("_present", None) is not None:
            self._kernel_reads = _reads(getattr(self.feature_map_, "kernel_", None))
