"""A kernel in a structured estimator, which scores samples through their Nyström features."""

from dataclasses import dataclass
from typing import Any, Self

from gramian._base import (
    ARRAY_LIKE,
    CALLABLE,
    COUNT,
    GAMMA,
    N_JOBS,
    POSITIVE_COUNT,
    REAL,
    Choices,
    one_of,
)
from gramian._data import Samples, count
from gramian._estimator import NAMED, KernelLike, choose_kernel, kernel_defaults
from gramian._runtime import Array
from gramian.approximation import Nystroem
from gramian.kernels import Blockwise, Kernel
from gramian.structured._training import Settings, warn_unused

KERNEL_CONSTRAINTS: dict[str, Choices] = {
    "kernel": [one_of(*NAMED), CALLABLE, None],
    "degree": [COUNT],
    "gamma": [*GAMMA, ARRAY_LIKE],
    "coef0": [REAL],
    "n_components": [POSITIVE_COUNT],
    "n_jobs": N_JOBS,
}


@dataclass(frozen=True)
class KernelSettings(Settings):
    """`kernel` is None where the samples are used as they are."""

    kernel: KernelLike | None
    n_components: int
    n_jobs: int | None

    @classmethod
    def of(cls, model: Any, **given: Any) -> Self:
        if model.kernel is None:
            defaults = {**kernel_defaults(model.__class__), "n_components": 1000}
            warn_unused(model, defaults, "without a kernel")
        linear = model.kernel is None or (
            isinstance(model.kernel, str) and model.kernel == "linear"
        )
        return super().of(model, kernel=None if linear else choose_kernel(model), **given)

    def map_samples(self, kernel: Any, samples: Samples) -> tuple[Array, Nystroem]:
        """The samples' features, and the map that was fitted to them."""
        feature_map = Nystroem(
            # By itself it would call a function on two rows, and not on two matrices as `SVC` does.
            kernel if isinstance(kernel, Kernel) else Blockwise(kernel),
            n_components=min(self.n_components, count(samples)),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        return feature_map.set_output(transform="default").fit_transform(samples), feature_map
