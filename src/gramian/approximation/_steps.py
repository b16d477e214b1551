"""The parts of `prepare`, `train` and `report` that these estimators share."""

from numbers import Number
from typing import NamedTuple, TypeVar

import numpy as np

from gramian._base import Fields, warn
from gramian._data import dense
from gramian._estimator import (
    Inputs,
    KernelLike,
    KernelModel,
    TrainingSet,
    check_targets,
    choose_kernel,
    kernel_defaults,
    require_y,
)
from gramian._gram import Encoding, Origin, brought_near, centred, evaluate
from gramian._runtime import SERIAL, Array, Resources
from gramian._solvers.lowrank import CLEARLY_NEGATIVE, Basis, rounding
from gramian.kernels import Kernel

Seed = int | np.random.RandomState | None
Settings = TypeVar("Settings", bound=NamedTuple)

# Places in the data, spaced unevenly so that no period in it can make them alike.
_PROBES = np.arange(16) * (5**0.5 - 1) / 2 % 1
_FEW_ROUNDINGS = 1000
# Differences below this share of a kernel's values are partly lost when it is factorised.
_REMOTE = 1e-11


def settings_of(kind: type[Settings], model: KernelModel) -> Settings:
    """The model's parameters that have the names of the kind's fields."""
    return kind._make(getattr(model, name) for name in kind._fields)


class Reader(NamedTuple):
    """All that a fit needs of an estimator to read X. `owner` is its name, for messages."""

    kernel: KernelLike
    owner: str
    wants_table: bool

    @classmethod
    def of(cls, model: KernelModel) -> "Reader":
        on_rows = "kernel_params" in kernel_defaults(model.__class__)
        plain = not isinstance(model.kernel, str | Kernel)
        return cls(choose_kernel(model), type(model).__name__, on_rows and plain)

    def read(self, X: object) -> Inputs:
        return Inputs.read(self.kernel, as_table(X) if self.wants_table else X, self.owner)


def as_table(X: object) -> object:
    """A function that was written for scikit-learn expects a list of rows as an array."""
    if not isinstance(X, list):
        return X
    for row in X:
        if not isinstance(row, list | tuple) or len(row) != len(X[0]):
            return X
        if not row or not all(isinstance(value, Number) for value in row):
            return X
    return np.array(X)


def prepare(reader: Reader, X: object, resources: Resources) -> TrainingSet:
    """For a fit that has neither targets nor weights."""
    inputs = reader.read(X)
    return inputs.encode(np.ones(len(inputs)), resources)


def check_outputs(owner: str, y: object, n_samples: int) -> Array:
    """One column of targets as a vector, or several as a matrix."""
    require_y(owner, y)
    table = np.asarray(dense(y))
    if table.ndim != 2 or not table.shape[1]:
        return check_targets(owner, table, n_samples)
    return np.column_stack([check_targets(owner, column, n_samples) for column in table.T])


def centre(data: TrainingSet) -> tuple[Encoding, Origin]:
    """Move the samples for a method that centres them in feature space, and so won't notice.

    It warns if centring would leave little but rounding, as it can of a precomputed matrix.
    """
    samples, origin = centred(data.encoded)
    some = samples.take(np.unique((_PROBES * len(samples)).astype(np.intp)))
    block = evaluate.matrix(some, some, SERIAL)
    means = block.mean(axis=0)
    left = np.abs(block - means - means[:, None] + means.mean()).max()
    if np.ptp(block) and left < _FEW_ROUNDINGS * rounding(samples) * np.abs(block).max():
        warn(
            f"The kernel {data.kernel!r} tells these samples apart by little more than its "
            "rounding, so the result may be far off. Centre and scale the data before computing "
            "the kernel."
        )
    return samples, origin


def warn_if_remote(data: TrainingSet) -> None:
    """For a method whose result depends on the origin, so that it can't move the samples."""
    if (near := brought_near(data.encoded)) is data.encoded:
        return
    if 0 < near.diag().mean() < _REMOTE * data.encoded.diag().mean():
        warn(
            f"The samples are so far from 0 that the kernel {data.kernel!r} rounds away much of "
            "what tells them apart. Centre them, for example with StandardScaler."
        )


def draw_basis(
    samples: Encoding, n_centers: int, rng: np.random.RandomState, resources: Resources
) -> Basis:
    """Draw centres uniformly: the ones that `Nystroem` draws from the same seed."""
    return checked_basis(samples, rng.permutation(len(samples))[:n_centers], resources)


def checked_basis(samples: Encoding, centers: Array, resources: Resources) -> Basis:
    basis = Basis(samples, centers, resources)
    if basis.deficit > CLEARLY_NEGATIVE:
        warn_indefinite(samples.kernel, f"only {len(basis)} of the centres could be used")
    return basis


def kept_fields(data: TrainingSet, support: Array) -> Fields:
    """Those of a `KeepsSamples`."""
    return {**data.fields(), "support_": support, "X_fit_": data.copy(support)}


def warn_indefinite(kernel: object, consequence: str) -> None:
    warn(f"The kernel {kernel!r} is indefinite on this data, so {consequence}.")


def warn_unused(name: str, value: object, reason: str) -> None:
    warn(f"{name}={value!r} has no effect {reason}.")
