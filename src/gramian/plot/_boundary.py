"""A model's decisions in the plane."""

from numbers import Integral

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_outlier_detector
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d, get_tags
from sklearn.utils.validation import check_is_fitted

from gramian._base import is_frame, require, wrapped
from gramian._data import Samples
from gramian._runtime import Array
from gramian.plot._common import VERBATIM, Axes, as_points, axes, layers, legend, named, values_of


def decision_boundary(
    model: BaseEstimator,
    X: Samples,
    y: ArrayLike | None = None,
    *,
    resolution: int = 300,
    ax: Axes = None,
) -> Axes:
    """Draw a classifier's or an outlier detector's regions, margins and support vectors.

    With two classes, the solid line is the boundary and the dashed ones are the margins, where the
    decision function is ±1. Support vectors have rings.

    Parameters
    ----------
    model : fitted estimator, Pipeline or search
    X : array-like of shape (n_samples, 2)
        The samples to draw, which also set the limits. Behind a Pipeline's transformers, support
        vectors are marked only if these are the training samples.
    y : array-like of shape (n_samples,), default=None
        The samples' classes. By default, the predicted ones.
    resolution : int, default=300
        The number of points along each axis at which the model is evaluated.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from gramian import SVC, plot
    >>> X, y = make_moons(noise=0.2, random_state=0)
    >>> ax = plot.decision_boundary(SVC(C=10).fit(X, y), X, y)
    """
    check_is_fitted(model)
    points = as_points(X, "X")
    if points.shape[1] != 2:
        raise ValueError(f"A boundary can be drawn for 2 features. X has {points.shape[1]}.")
    if not (isinstance(resolution, Integral) and resolution >= 2):
        raise ValueError(f"resolution must be an integer of at least 2. Got {resolution!r}.")
    outliers = is_outlier_detector(model)
    if not (outliers or hasattr(model, "classes_")):
        raise ValueError(f"{model!r} is no classifier or outlier detector, and has no boundary.")
    classes = np.array([-1, 1]) if outliers else model.classes_
    labels = model.predict(X) if y is None else column_or_1d(y)
    if len(labels) != len(points):
        raise ValueError(f"y has {len(labels)} labels for {len(points)} samples.")

    margins = 0.1 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    lowest = points.min(axis=0) - margins
    if any(get_tags(each).input_tags.positive_only for each in layers(model)):
        lowest = np.where(points.min(axis=0) < 0, lowest, np.maximum(lowest, 0))
    limits = np.linspace(lowest, points.max(axis=0) + margins, resolution)
    xs, ys = np.meshgrid(*limits.T)
    grid: Samples = np.column_stack([xs.ravel(), ys.ravel()])
    if (frame := wrapped(X) if is_frame(X) else None) is not None:
        columns = dict(zip(frame.columns, grid.T, strict=True))
        grid = nw.from_dict(columns, backend=frame.implementation).to_native()
    winners = np.searchsorted(classes, model.predict(grid)).reshape(xs.shape)

    ax = axes(ax)
    palette = _palette(len(classes))
    box = (*limits[[0, -1], 0], *limits[[0, -1], 1])
    ax.imshow(palette[winners], alpha=0.2, extent=box, origin="lower", aspect="auto")
    if len(classes) == 2 and hasattr(model, "decision_function"):
        values = model.decision_function(grid).reshape(xs.shape)
        for level in (0,) if outliers else (-1, 0, 1):
            if values.min() < level < values.max():
                style = {"linestyles": "--" if level else "-", "linewidths": 0.8 if level else 1.4}
                ax.contour(xs, ys, values, [level], colors="black", **style)
    for name in [*classes, *np.setdiff1d(labels, classes)]:
        colour = palette[classes == name] if name in classes else "grey"
        if (own := labels == name).any():
            label = ("inlier" if name == 1 else "outlier") if outliers and y is None else str(name)
            named(ax.scatter(*points[own].T, s=16, color=colour, zorder=3), label)
    if (support := _support(model, X, points)) is not None:
        style = {"s": 70, "facecolors": "none", "edgecolors": "black", "linewidths": 0.7}
        named(ax.scatter(*support.T, zorder=4, **style), "support vector")
    ax.set(xlim=box[:2], ylim=box[2:])
    if frame is not None:
        ax.set_xlabel(str(frame.columns[0]), **VERBATIM)
        ax.set_ylabel(str(frame.columns[1]), **VERBATIM)
    if len(classes) <= 10:
        legend(ax, loc="upper right", fontsize="small")
    return ax


def _palette(n_classes: int) -> Array:
    maps = require("matplotlib", "plot").colormaps
    if n_classes <= 10:
        return maps["tab10"](np.arange(n_classes))[:, :3]
    return maps["turbo"](np.linspace(0, 1, n_classes))[:, :3]


def _support(model: BaseEstimator, X: Samples, points: Array) -> Array | None:
    """Where the support vectors lie among the untransformed samples, if that can be told."""
    transformed = False
    *outer, model = layers(model)
    for layer in outer:
        if isinstance(layer, Pipeline) and len(layer) > 1:
            X, transformed = layer[:-1].transform(X), True
    if not hasattr(model, "support_vectors_"):
        return None
    vectors = np.asarray(values_of(model.support_vectors_), float)
    if not transformed:
        return vectors
    if model.support_.max(initial=0) >= len(points):
        return None
    # Only rounding may differ, in whatever unit and however far from 0 the samples are.
    rows = np.asarray(values_of(X), float)
    same = np.abs(rows[model.support_] - vectors) <= 1e-5 * np.ptp(rows, axis=0).max()
    return points[model.support_] if same.all() else None
