"""Preparing a fit: from the parameters and X to one encoding for each kernel."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from gramian._data import Samples, take
from gramian._estimator import Inputs, is_precomputed
from gramian._gram import Encoding, brought_near
from gramian._runtime import Array, Resources
from gramian.kernels import RBF, Kernel, Sum
from gramian.mkl import _precomputed
from gramian.mkl._views import Encoder, View, as_kernel, check_views, default_kernels


class Settings(NamedTuple):
    """With no `views`, the kernels are the default ones, or the matrices that X has."""

    owner: str
    views: list[View]
    precomputed: bool
    p: float
    scaling: str | None
    tol: float
    max_iter: int

    @classmethod
    def of(cls, model: Any) -> "Settings":
        given = model.kernels is not None and not is_precomputed(model.kernels)
        views = check_views(model.kernels, list(model.get_params(deep=False))) if given else []
        numbers = float(model.p), model.kernel_scaling, float(model.tol), int(model.max_iter)
        return cls(type(model).__name__, views, is_precomputed(model.kernel), *numbers)


class Sources(NamedTuple):
    """X, as it was given and as validated, and the kernels or else the matrices that are in use."""

    X: object
    inputs: Inputs
    names: list[str]
    kernels: Mapping[str, Kernel]
    matrices: Mapping[str, Array]

    @classmethod
    def read(cls, settings: Settings, X: object) -> "Sources":
        views = settings.views
        if not settings.precomputed:
            kernels = {view.name: as_kernel(view, X) for view in views if not view.dropped}
            inputs = Inputs.read(Sum(list(kernels.items())) if views else RBF(), X, settings.owner)
            return cls(X, inputs, [view.name for view in views], kernels, {})
        given = _precomputed.read_matrices(X, None, len(views) or None)
        views = views or [View(f"kernel-{j + 1}", "precomputed") for j in range(len(given))]
        matrices = {
            view.name: _precomputed.check_square(matrix)
            for view, matrix in zip(views, given, strict=True)
            if not view.dropped
        }
        # The first matrix stands for the samples.
        inputs = Inputs.read("precomputed", next(iter(matrices.values())), settings.owner)
        if _precomputed.check_names(record := BaseEstimator(), given, reset=True):
            inputs = Inputs(inputs.kernel, inputs.samples, vars(record))
        return cls(X, inputs, [view.name for view in views], {}, matrices)


class Combination(NamedTuple):
    """The kernels, resolved and encoded on the samples at `kept`, which have these `weights`.

    The mappings lack the `names` that were dropped. The solver sees the `parts` as `moved`.
    """

    settings: Settings
    sources: Sources
    kept: Array
    weights: Array
    names: list[str]
    kernels: Mapping[str, Kernel]
    parts: Mapping[str, Encoding]
    moved: Mapping[str, Encoding]


def prepare(
    settings: Settings, sources: Sources, weights: Array, centre: bool, resources: Resources
) -> Combination:
    kept = np.flatnonzero(weights)
    weights, names, kernels = weights[kept], sources.names, {}
    parts: dict[str, Encoding] = {
        name: _precomputed.encode_matrix(name, matrix).take(kept)
        for name, matrix in sources.matrices.items()
    }
    if not settings.precomputed:
        samples: Samples = sources.inputs.samples
        samples = take(samples, kept) if len(kept) < len(sources.inputs) else samples
        given = sources.kernels or default_kernels(samples, weights)
        names = names or list(given)
        encode = Encoder(samples, weights, settings.scaling == "diagonal", resources)
        for name, kernel in given.items():
            kernels[name], parts[name] = encode(kernel)
    moved = {name: brought_near(part) if centre else part for name, part in parts.items()}
    return Combination(settings, sources, kept, weights, names, kernels, parts, moved)
