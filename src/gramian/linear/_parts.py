"""A fitted linear model's weights, to take them to another library or bring them from there."""

from typing import Any, TypeVar

import numpy as np

from gramian._base import Fields, adopt
from gramian.linear._base import BaseLinear

Model = TypeVar("Model", bound=BaseLinear)

_SHARED = ("coef_", "intercept_", "classes_", "n_iter_", "n_features_in_", "feature_names_in_")


def linear_parts(model: object) -> dict[str, Any]:
    """The fitted attributes that our linear models and scikit-learn's have in common."""
    return {name: getattr(model, name) for name in _SHARED if hasattr(model, name)}


def corrects_odds(model: BaseLinear) -> bool:
    """Whether its probabilities undo class weights, and so don't follow from the scores alone."""
    return bool(np.any(vars(model).get("_logit_shifts")))


def assemble_linear(model: Model, parts: Fields) -> Model:
    """Make a model a fitted one, with no probabilities, from `linear_parts`."""
    return adopt(model, {**parts, "_logit_shifts": None} if "classes_" in parts else parts)
