"""What values a parameter may take, and checking them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp


class InvalidParameterError(ValueError, TypeError):
    """It is both, as scikit-learn's is."""


class Allowed(NamedTuple):
    """Some values, and their description for an error message."""

    text: str
    accepts: Callable[[Any], bool]


Choices = Sequence[Allowed | type | None]
Constraints = Mapping[str, Choices]
"""For each parameter, its alternatives: some values, the instances of a type, or None."""


def interval(
    kind: Any,
    low: float | None,
    high: float | None,
    *,
    closed: Literal["left", "right", "both", "neither"],
) -> Allowed:
    """Numbers of the kind `Real` or `Integral`. None is infinity, which a closed end includes."""
    start, stop = -math.inf if low is None else low, math.inf if high is None else high
    has_start, has_stop = closed in ("left", "both"), closed in ("right", "both")

    def accepts(value: Any) -> bool:
        return isinstance(value, kind) and (
            start < value < stop or (has_start and value == start) or (has_stop and value == stop)
        )

    ends = f"{'[' if has_start else '('}{start}, {stop}{']' if has_stop else ')'}"
    return Allowed(f"{'an int' if kind is Integral else 'a float'} in the range {ends}", accepts)


def one_of(*choices: str | float) -> Allowed:
    text = f"one of {{{', '.join(map(repr, sorted(choices)))}}}" if choices[1:] else repr(*choices)
    return Allowed(text, lambda value: isinstance(value, str | Real) and value in choices)


def _is_array_like(value: Any) -> bool:
    sized = any(hasattr(value, name) for name in ("__len__", "shape", "__array__"))
    return sized and not (np.isscalar(value) or sp.issparse(value))


def _is_splitting(value: Any) -> bool:
    known = value is None or isinstance(value, Iterable) or hasattr(value, "split")
    return int(value) >= 2 if isinstance(value, Integral) else known and not isinstance(value, str)


BOOLEAN = Allowed("a bool", lambda value: isinstance(value, bool | np.bool_))
CALLABLE = Allowed("a callable", callable)
ARRAY_LIKE = Allowed("an array-like", _is_array_like)
SPLITTING = Allowed("an int of 2 or more, a splitter, a list of splits or None", _is_splitting)
FRACTION = Allowed("a float in (0, 1)", lambda x: isinstance(x, Real) and 0 < float(x) < 1)
REAL = interval(Real, None, None, closed="neither")
POSITIVE = interval(Real, 0, None, closed="neither")
NON_NEGATIVE = interval(Real, 0, None, closed="left")
COUNT = interval(Integral, 0, None, closed="left")
POSITIVE_COUNT = interval(Integral, 1, None, closed="left")

GAMMA: Choices = [one_of("scale", "auto"), NON_NEGATIVE]
N_JOBS: Choices = [None, POSITIVE_COUNT, interval(Integral, None, -1, closed="right")]
VERBOSE: Choices = [COUNT, BOOLEAN]
RANDOM_STATE: Choices = [
    interval(Integral, 0, 2**32 - 1, closed="both"),
    np.random.RandomState,
    None,
]


def _allowed(choice: Allowed | type | None) -> Allowed:
    if choice is None:
        return Allowed("None", lambda value: value is None)
    if isinstance(choice, type):
        return Allowed(f"an instance of {choice.__name__!r}", lambda x: isinstance(x, choice))
    return choice


@cache
def constraints_of(cls: type) -> dict[str, list[Allowed]]:
    """A class's `_constraints` add to those of its bases, and replace those of the same name."""
    tables = (vars(base).get("_constraints", {}) for base in reversed(cls.__mro__))
    return {name: list(map(_allowed, each)) for table in tables for name, each in table.items()}


def check_parameters(cls: type, values: Mapping[str, Any]) -> None:
    constraints = constraints_of(cls)
    for name, value in values.items():
        choices = constraints.get(name)
        if choices and not any(choice.accepts(value) for choice in choices):
            *others, last = (choice.text for choice in choices)
            either = f"{', '.join(others)} or {last}" if others else last
            raise InvalidParameterError(
                f"The {name!r} parameter of {cls.__name__} must be {either}. Got {value!r} instead."
            )
