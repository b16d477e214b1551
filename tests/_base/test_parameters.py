"""Every estimator names a parameter whose value it can't take."""

import pytest
from sklearn.base import clone

import gramian
from tests.saved.models import estimators

CASES = {type(model).__name__: (model, X, y) for model, X, y in estimators()}
OUT_OF_RANGE = {"C": 0, "nu": 1.5, "tol": -1, "cache_size": 0, "n_jobs": 0, "random_state": -1}


class Junk:
    pass


def test_no_estimator_is_left_out():
    assert set(CASES) == {
        name for name in gramian.__all__ if hasattr(getattr(gramian, name), "fit")
    }


@pytest.mark.parametrize("name", CASES)
def test_a_value_of_the_wrong_kind_or_size_is_refused_by_name(name):
    model, X, y = CASES[name]
    # A graph is checked as data, with messages of its own.
    names = set(model.get_params(deep=False)) - {"graph"}
    wrong = [(each, Junk()) for each in names]
    for parameter, value in wrong + [item for item in OUT_OF_RANGE.items() if item[0] in names]:
        with pytest.raises(ValueError, match=f"The '{parameter}' parameter of {name} must be"):
            clone(model).set_params(**{parameter: value}).fit(X, y)
