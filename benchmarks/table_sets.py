"""Tables as their files hold them, with text, gaps and units left as they are."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, make_friedman1

Labelled = tuple[pd.DataFrame, Any]


def _csv(path: str, target: str | int = -1, **options: Any) -> Callable[[Path], Labelled]:
    """A target that is given by its position means that the file has no header."""

    def read(folder: Path) -> Labelled:
        named = isinstance(target, str)
        frame = pd.read_csv(folder / path, header=0 if named else None, **options)
        y = frame.pop(target if named else frame.columns[target])
        return frame.rename(columns=str), y.to_numpy()

    return read


CLASSES = {
    "adult": _csv("adult/adult.data.gz", skipinitialspace=True, na_values="?"),
    "magic04": _csv("magic04/magic04.data.gz"),
    "letter": _csv("letter/letter-recognition.data.gz", 0),
    "covtype": _csv("covtype/covtype_93k.csv.gz", "Cover_Type"),
}
NUMBERS = {
    "california_housing": _csv("california_housing/housing.csv.gz", "median_house_value"),
    "abalone": _csv("abalone/abalone.data.gz"),
    "diamonds": _csv("diamonds/diamonds.csv.gz", "price"),
    **{name: _csv(f"uci_regression/{name}.csv.gz") for name in ("pol", "elevators", "protein")},
}


def orders(size: int) -> Labelled:
    """Steps and an interaction, in skewed columns with gaps, beside text and useless columns."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(size, 12))).add_prefix("noise")
    price, age, shop = (
        rng.lognormal(3, 1.5, size),
        rng.uniform(18, 80, size),
        rng.integers(0, 12, size),
    )
    y = 2.0 * (price > 30) + 1.5 * ((age > 40) & (shop % 3 == 0)) + rng.normal(size=12)[shop]
    age[rng.random(size) < 0.1] = np.nan
    frame = frame.assign(price=price, age=age, shop=[f"shop {each}" for each in shop])
    return frame, y + 0.5 * rng.normal(size=size)


def _framed(X: Any, y: Any) -> Labelled:
    return pd.DataFrame(X).rename(columns=str), y


BUNDLED_CLASSES = {
    "breast_cancer": lambda _: _framed(*load_breast_cancer(return_X_y=True)),
    "digits": lambda _: _framed(*load_digits(return_X_y=True)),
}
BUNDLED_NUMBERS = {
    "diabetes": lambda _: _framed(*load_diabetes(return_X_y=True)),
    "friedman": lambda _: _framed(*make_friedman1(100_000, noise=1.0, random_state=0)),
    "orders": lambda _: orders(100_000),
}
