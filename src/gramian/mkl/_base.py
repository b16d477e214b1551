"""What the three estimators share: reading their kernels, and the samples that those take."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gramian._base import N_JOBS, POSITIVE, POSITIVE_COUNT, interval, is_frame, one_of
from gramian._data import Samples, count, take
from gramian._estimator import KernelEstimator, KernelLike, is_precomputed, validated
from gramian._gram import Encoding
from gramian._runtime import Array
from gramian._solvers.smo import Machine, Progress, machines
from gramian.kernels import RBF, Kernel, Sum
from gramian.mkl import _precomputed
from gramian.mkl._combination import Combination
from gramian.mkl._views import Encoder, View, as_kernel, check_views, default_kernels, read_views
from gramian.svm import BaseSVM


class BaseMKL(BaseSVM):
    """While a fit runs, `kernel_` is the plain sum, and `_derived` has what its steps hand on."""

    kernels: Any
    p: float
    kernel_scaling: str | None
    weights_: Array
    kernel_scales_: Array

    # These parameters of the plain machines have one value here.
    warm_start = verbose = False

    _constraints = {
        "kernels": [list, tuple, one_of("precomputed"), None],
        "p": [interval(Real, 1, None, closed="left"), one_of(math.inf)],
        "kernel_scaling": [one_of("variance", "diagonal"), None],
        "tol": [POSITIVE],
        "cache_size": [POSITIVE],
        "max_iter": [POSITIVE_COUNT, one_of(-1)],
        "n_jobs": N_JOBS,
    }

    @property
    def kernel(self) -> KernelLike:  # type: ignore[override]
        """What kind of input the kernels take between them, for the tags."""
        views = [view for view in read_views(self.kernels) if not view.dropped]
        if is_precomputed(self.kernels) or any(is_precomputed(view.kernel) for view in views):
            return "precomputed"
        whole = [view.kernel for view in views if view.columns is None]
        return Sum([kernel for kernel in whole if isinstance(kernel, Kernel)] or [RBF()])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.pairwise
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, and if `deep` each kernel and its own, under its name."""
        parameters = super().get_params(deep=False)
        for name, kernel, _ in read_views(self.kernels) if deep else []:
            parameters.setdefault(name, kernel)
            if isinstance(kernel, Kernel):
                parameters.update({f"{name}__{k}": v for k, v in kernel.get_params().items()})
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters. `text=kernel` replaces a kernel, and `text__k=4` sets one of its own."""
        self.kernels = parameters.pop("kernels", self.kernels)
        views = read_views(self.kernels)
        if replaced := {view.name for view in views} & set(parameters) - {*self._get_param_names()}:
            views = [
                view._replace(kernel=parameters.pop(view.name)) if view.name in replaced else view
                for view in views
            ]
            self.kernels = [view[: 2 if view.columns is None else 3] for view in views]
        for name, kernel, _ in views:
            for key in parameters:
                if key.startswith(f"{name}__") and not isinstance(kernel, Kernel):
                    raise ValueError(
                        f"Invalid parameter {key!r}: {kernel!r} has no parameters of its own. "
                        "Use a kernel object, such as gramian.kernels.RBF()."
                    )
        return super(KernelEstimator, self).set_params(**parameters)

    def _training_samples(self, X: Any) -> Samples:
        given = self.kernels is not None and not is_precomputed(self.kernels)
        views = check_views(self.kernels, self._get_param_names()) if given else []
        matrices = []
        if is_precomputed(self.kernel):
            matrices = _precomputed.read_matrices(X, None, len(views) or None)
            views = views or [View(f"kernel-{j + 1}", "precomputed") for j in range(len(matrices))]
            sources = {
                view.name: _precomputed.check_square(matrix)
                for view, matrix in zip(views, matrices, strict=True)
                if not view.dropped
            }
            # The first matrix stands for the samples.
            X = next(iter(sources.values()))
        else:
            sources = {view.name: as_kernel(view, X) for view in views if not view.dropped}
        self._derived = {"names": [view.name for view in views], "sources": sources}
        samples = super()._training_samples(X)
        self._check_names(matrices, reset=True)
        return samples

    def _check_names(self, matrices: list[Samples], reset: bool) -> bool:
        """Matrices in frames must all name the samples alike. Return whether there are any."""
        frames = list(filter(is_frame, matrices))
        for at, frame in enumerate(frames):
            self._check_columns("precomputed", frame, frame, reset=reset and at == 0)
        return bool(frames)

    def _given_kernel(self) -> KernelLike:
        if is_precomputed(self.kernel):
            return "precomputed"
        return Sum(list(self._derived["sources"].items())) if self._derived["names"] else RBF()

    def _prepare(self, samples: Samples, weights: Array) -> tuple[Combination, Array]:
        """Encode and scale the kernels on the samples of nonzero weight; give their positions."""
        names, sources = self._derived["names"], self._derived["sources"]
        self._derived = {}
        kept = np.flatnonzero(weights)
        weights, kernels = weights[kept], None
        parts: dict[str, Encoding]
        if is_precomputed(self.kernel_):
            parts = {
                name: _precomputed.encode_matrix(name, matrix).take(kept)
                for name, matrix in sources.items()
            }
        else:
            if len(kept) < count(samples):
                samples = take(samples, kept)
            if not names:
                sources = default_kernels(samples, weights)
                names = list(sources)
            encode = Encoder(samples, weights, self.kernel_scaling == "diagonal")
            kernels, parts = {}, {}
            for name, kernel in sources.items():
                kernels[name], parts[name] = encode(kernel)
        return Combination(self, names, kernels, parts, weights), kept

    def _test_samples(self, X: Any) -> Samples:
        check_is_fitted(self)
        if is_precomputed(self.kernel_):
            factors = self.weights_ * self.kernel_scales_
            matrices = _precomputed.read_matrices(X, self.n_features_in_, len(factors))
            X = sum(
                factors[j] * _precomputed.check_matrix(matrices[j]) for j in np.flatnonzero(factors)
            )
            if self._check_names(matrices, reset=False):
                return validated(self.kernel_, X)
        return super()._test_samples(X)

    def _options(self, on_round: Callable[[Progress], bool] | None = None) -> machines.Options:
        return machines.Options(float(self.tol), -1, True, on_round)

    def _report(self, machines: list[Machine]) -> None:
        """`Combination.solve` has done so."""
