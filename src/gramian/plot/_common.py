"""What the pictures share."""

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from gramian._base import is_frame, require, wrapped
from gramian._data import dense
from gramian._runtime import Array

# matplotlib is not imported just to name its types.
Axes = Any
Artist = Any

# Text properties for what users wrote, which matplotlib would otherwise read as mathematics or TeX.
VERBATIM = {"parse_math": False, "usetex": False}

_names: WeakKeyDictionary[object, str] = WeakKeyDictionary()


def axes(ax: Axes, size: tuple[float, float] | None = None) -> Axes:
    if ax is not None:
        return ax
    return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]


def named(artist: Artist, name: object) -> None:
    """Give an artist an entry in `legend`, unless the name is None."""
    if name is not None:
        artist.set_label(str(name))
        _names[artist] = str(name)


def legend(ax: Axes, **style: object) -> None:
    """Draw a legend with our artists' names as they are, and the user's artists as usual."""
    # matplotlib leaves out labels that start with an underscore.
    handles = [artist for artist in ax.get_children() if artist in _names]
    others = [artist for artist in ax.get_legend_handles_labels()[0] if artist not in _names]
    labels = [artist.get_label() for artist in others] + ["name"] * len(handles)
    texts = ax.legend(others + handles, labels, **style).get_texts()
    for text, artist in zip(texts[::-1], handles[::-1], strict=False):
        text.set(text=_names[artist], **VERBATIM)


def values_of(X: object) -> Array:
    return wrapped(X).to_numpy() if is_frame(X) else dense(X)


def as_points(X: object, name: str) -> Array:
    """Finite float64 rows, from an array, a sparse matrix or a frame."""
    return check_array(values_of(X), dtype=float, input_name=name)


def colours(values: Array) -> dict[str, object]:
    """A colour scale that has 0 in its middle if the values have both signs."""
    if values.min(initial=0) < -1e-9 * (reach := abs(values).max(initial=0)):
        return {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    return {"cmap": "viridis"}


def layers(model: BaseEstimator) -> Iterator[BaseEstimator]:
    """The model, and then what is inside it for as long as that is a Pipeline or a search."""
    while model is not None:
        yield model
        model = (
            model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
        )


def holder(model: BaseEstimator, attribute: str) -> BaseEstimator:
    """The fitted model with this attribute, inside any Pipelines and searches."""
    check_is_fitted(model)
    for layer in layers(model):
        if hasattr(layer, attribute):
            return layer
    raise ValueError(f"This needs a model with {attribute}, and {model!r} has none.")
