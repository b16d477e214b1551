"""What the pictures share."""

from collections.abc import Iterator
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


def layers(model: Any) -> Iterator[Any]:
    """The model, and then what is inside it for as long as that is a Pipeline or a search."""
    while model is not None:
        yield model
        model = (
            model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
        )


def holder(model: Any, attribute: str) -> Any:
    """The fitted model with this attribute, inside any Pipelines and searches."""
    check_is_fitted(model)
    for layer in layers(model):
        if hasattr(layer, attribute):
            return layer
    raise ValueError(f"This needs a model with {attribute}, and {model!r} has none.")
