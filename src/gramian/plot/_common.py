"""What the pictures share."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from gramian._base.extras import require
from gramian._core.jit import Array

Axes = Any


def axes(ax: Axes, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def colours(values: Array) -> dict[str, Any]:
    """A colour scale that has 0 in its middle if the values have both signs."""
    if values.min(initial=0) < -1e-9 * (reach := abs(values).max(initial=0)):
        return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    return {"cmap": "viridis"}


def holder(model: Any, attribute: str) -> Any:
    """The fitted model with this attribute, inside any Pipelines and searches."""
    check_is_fitted(model)
    inner = model
    while not hasattr(inner, attribute):
        inner = (
            inner[-1] if isinstance(inner, Pipeline) else getattr(inner, "best_estimator_", None)
        )
        if inner is None:
            raise ValueError(f"This needs a model with {attribute}, and {model!r} has none.")
    return inner
