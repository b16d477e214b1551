"""Pictures of how a fit went and what it found."""

from collections.abc import Sequence
from numbers import Real

import numpy as np
from sklearn.base import BaseEstimator

from gramian.plot._common import VERBATIM, Axes, axes, holder, legend, named

_MEASURES = {
    "gap": "relative duality gap",
    "violation": "largest violation of optimality",
    "objective": "objective",
}
_MOST_LABELLED_CELLS = 100


def convergence(model: BaseEstimator, *, label: str | None = None, ax: Axes = None) -> Axes:
    """Draw how a solver approached its optimum, with `tol` as a dotted line.

    It shows what the solver stops on: the violation of optimality for a kernel machine, and the
    duality gap for the others. Where there is no gap, it shows the objective.

    Parameters
    ----------
    model : fitted estimator with `convergence_`, or a Pipeline or search that ends in one
    label : str, default=None
        A name for the legend, to compare fits on the same axes.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from gramian import SVC, plot
    >>> X, y = load_digits(return_X_y=True)
    >>> ax = plot.convergence(SVC(C=10).fit(X, y % 2))
    """
    model = holder(model, "convergence_")
    history = model.convergence_
    name = next((name for name in _MEASURES if np.isfinite(history.get(name, [])).any()), None)
    if name is None:
        raise ValueError(f"{model!r} recorded no progress to draw.")
    ax = axes(ax)
    values = history[name]
    (line,) = ax.plot(history["iteration"], values, ".-")
    named(line, label or None)
    ax.set(xlabel="iteration", ylabel=_MEASURES[name])
    if name != "objective":
        ax.axhline(model.tol, color=line.get_color(), linestyle=":", linewidth=1)
    if name != "objective" and (values > 0).any():
        ax.set_yscale("log")
    if label:
        legend(ax)
    return ax


def kernel_weights(model: BaseEstimator, *, ax: Axes = None) -> Axes:
    """Draw the weight that multiple kernel learning gave each kernel, in the order given.

    Parameters
    ----------
    model : fitted estimator from `gramian.mkl`, or a Pipeline or search that ends in one
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gramian import MKLClassifier, plot
    >>> ax = plot.kernel_weights(MKLClassifier().fit(*load_iris(return_X_y=True)))
    """
    weights = holder(model, "named_weights_").named_weights_
    ax = axes(ax, (6, 1.2 + 0.25 * len(weights)))
    bars = ax.barh(range(len(weights)), list(weights.values()))
    ax.set_yticks(range(len(weights)), list(weights), **VERBATIM)
    ax.bar_label(bars, fmt="%.2f", padding=2, fontsize="small")
    ax.set(xlabel="weight", ylim=(len(weights) - 0.4, -0.6))
    ax.margins(x=0.1)
    return ax


def search_scores(
    search: BaseEstimator, *, parameters: Sequence[str] | None = None, ax: Axes = None
) -> Axes:
    """Draw a search's mean held-out scores as a heat map, with a frame around the best.

    Parameters
    ----------
    search : fitted `SVCCV`, `SVRCV` or `GridSearchCV`, or a Pipeline that ends in one
    parameters : one or two names, default=None
        The parameters for the columns and the rows. By default, the first two that vary, with
        `epsilon` last. A cell shows the best score over any others.
    ax : matplotlib.axes.Axes, default=None

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gramian import SVCCV, plot
    >>> search = SVCCV(kernel_grid={"gamma": [0.01, 0.1, 1]}).fit(*load_iris(return_X_y=True))
    >>> ax = plot.search_scores(search)
    """
    search = holder(search, "cv_results_")
    results, refit = search.cv_results_, getattr(search, "refit", None)
    key = f"mean_test_{refit}" if f"mean_test_{refit}" in results else "mean_test_score"
    if key not in results:
        raise ValueError("The search has several scores. Name the one to draw in its refit=.")
    every = dict.fromkeys(name for candidate in results["params"] for name in candidate)
    known = {name: _steps(results["params"], name) for name in every}
    if parameters is None:
        ranked = sorted(known, key=lambda name: (len(known[name][0]) == 1, name == "epsilon"))
        parameters = ranked[:2]
    names = [parameters] if isinstance(parameters, str) else list(parameters)
    if not 1 <= len(names) <= 2 or not set(names) <= set(known):
        raise ValueError(f"parameters must be one or two of {list(known)}. Got {parameters!r}.")
    across, columns = known[names[0]]
    down, rows = known[names[1]] if len(names) == 2 else ([""], [0] * len(columns))
    table = np.full((len(down), len(across)), np.nan)
    np.fmax.at(table, (rows, columns), results[key])

    ax = axes(ax)
    image = ax.imshow(table, origin="lower", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="mean held-out score")
    ax.set_xticks(range(len(across)), across, **VERBATIM)
    ax.set_yticks(range(len(down)), down, **VERBATIM)
    ax.set_xlabel(names[0], **VERBATIM)
    ax.set_ylabel(names[1] if len(names) == 2 else "", **VERBATIM)
    for (row, column), score in np.ndenumerate(table):
        if table.size <= _MOST_LABELLED_CELLS and np.isfinite(score):
            colour = "black" if image.norm(score) > 0.5 else "white"
            ax.text(column, row, f"{score:.3g}", ha="center", va="center", color=colour)
    if np.isfinite(results[key]).any():
        best = int(np.nanargmax(results[key]))
        corners = 0.48 * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
        ax.plot(columns[best] + corners[0], rows[best] + corners[1], color="red")
    return ax


def _steps(candidates: list[dict[str, object]], name: str) -> tuple[list[str], list[int]]:
    """A parameter's distinct values as text, numbers ascending, and each candidate's place."""
    values = [candidate.get(name, "not set") for candidate in candidates]
    keys = [(0, value) if isinstance(value, Real) else (1, str(value)) for value in values]
    distinct = sorted(dict.fromkeys(keys), key=lambda key: (1, 0) if key[0] else key)
    texts = [str(value) if is_text else f"{value:.4g}" for is_text, value in distinct]
    return texts, [distinct.index(key) for key in keys]
