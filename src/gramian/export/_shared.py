"""What the conversions share: parameters, refusals, and checking one model against another."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.extmath import row_norms

from gramian._data import Samples
from gramian._runtime import Array

# Below this, errors on a few samples leave room for those on others to stay within 10⁻⁹.
_EXACT = 1e-10
# Beyond this share of the values, they are those of another model.
_WRONG = 1e-6
_N_PROBES = 64


class WrongKindError(TypeError, ValueError):
    """The model is not one of those that can be converted."""


def kind_of(thing: object) -> str:
    owner: Any = thing if hasattr(thing, "__qualname__") else type(thing)
    return f"{owner.__module__}.{owner.__qualname__}"


def best_of(model: Any) -> Any:
    """A search's best model, which makes its predictions. Any other model is its own."""
    is_search = "cv_results_" in getattr(model, "__dict__", ()) and hasattr(
        model, "best_estimator_"
    )
    return best_of(model.best_estimator_) if is_search else model


def parameters_for(kind: type, model: Any) -> dict[str, Any]:
    """Copies of the model's parameters, as far as that class has them too."""
    names = kind().get_params(deep=False).keys()
    return {name: deepcopy(v) for name, v in model.get_params(deep=False).items() if name in names}


def columns_of(model: object) -> dict[str, Any]:
    names = ("n_features_in_", "feature_names_in_")
    return {name: deepcopy(getattr(model, name)) for name in names if hasattr(model, name)}


def plain_rows(rows: Samples) -> Samples:
    """A copy in the form that LIBSVM's code reads: float64, in C order or with 32-bit indices."""
    if not sp.issparse(rows):
        return np.array(rows, np.float64, order="C")
    if max(rows.shape[1], rows.nnz) >= 2**31 - 2:
        raise ValueError("The model's vectors need 64-bit indices, which LIBSVM's code lacks.")
    rows = rows.tocsr().astype(np.float64, copy=True)
    rows.sum_duplicates()
    rows.indices, rows.indptr = rows.indices.astype(np.int32), rows.indptr.astype(np.int32)
    return rows


def probes_among(rows: Samples) -> Samples:
    """Some of a model's vectors to try it on, with the longest, where rounding is worst."""
    ids = np.linspace(0, rows.shape[0] - 1, _N_PROBES).astype(np.intp)
    return plain_rows(rows[np.unique(np.append(ids, row_norms(rows).argmax()))])


class Trial(NamedTuple):
    """A model's `values` on some samples, which its counterparts are held to.

    Libraries round differently, and where the terms of a sum cancel, that is all that is left of
    it. `unit` is a size that the values have even if they happen to vanish on these samples.
    """

    values: Array
    predict: Callable[[Any], Array]
    unit: float = 0.0

    def error(self, candidate: Any) -> tuple[float, float]:
        """The largest difference, as a share of the values and as it is."""
        values = self.values.reshape(len(self.values), -1)
        errors = abs(self.predict(candidate).reshape(values.shape) - values).max(axis=0)
        sizes = np.maximum(abs(values).max(axis=0), max(self.unit, 1e-300))
        return float((errors / sizes).max()), float(errors.max())

    def settle(self, library: str, plain: Any, other: Callable[[], Any] = lambda: None) -> Any:
        """The plain counterpart, or another form if that is clearly closer. Never a wrong one."""
        chosen, (share, size) = plain, self.error(plain)
        if not max(share, size) <= _EXACT and (second := other()) is not None:
            found = self.error(second)
            if not 4 * found[0] >= share:
                chosen, (share, size) = second, found
        if not share <= _WRONG:
            raise ValueError(
                f"{library}'s arithmetic and gramian's give values for this model that differ by "
                f"{size:.2g}, since its sums cancel almost wholly. Centre and scale the features, "
                "for example with StandardScaler, or regularise more, and fit it again."
            )
        return chosen
