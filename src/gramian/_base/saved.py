"""What a model holds, and what keeps a saved one readable by later releases."""

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache, cached_property, wraps
from typing import Any, ClassVar, TypeVar, get_origin

from sklearn.base import BaseEstimator

from gramian._base.frames import is_frame, put_together, take_apart
from gramian._base.names import Published
from gramian._base.params import Constraints, check_parameters

FORMAT_VERSION = 2

Fields = Mapping[str, object]
"""Fitted attributes by name."""

Model = TypeVar("Model", bound="Saved")
Value = TypeVar("Value")

# scikit-learn's own attributes: from `set_output` and `set_fit_request`, and for callbacks.
_SETTINGS = re.compile(r"_sklearn_|_metadata_request")
_CALLBACKS = re.compile(r"_\w*callback")


class Saved(BaseEstimator, metaclass=Published):
    """A parameter object whose saved state is its parameters, its fields and a format version.

    A field is an attribute that a class annotates, and whose name starts or ends with "_". Only
    `adopt` sets fields. What can be rebuilt from them, such as an index, is `derived`.
    """

    _constraints: ClassVar[Constraints] = {}

    def _validate_params(self) -> None:
        check_parameters(type(self), self.get_params(deep=False))

    @cached_property
    def _derived(self) -> dict[str, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if self._saves(name)}
        for name, value in list(state.items()):
            # skops writes a dict as JSON, which has no room for keys such as pairs of tags.
            if type(value) is dict and not all(type(key) is str for key in value):
                state.setdefault("_as_items", []).append(name)
                state[name] = list(value.items())
            elif is_frame(value):
                state.setdefault("_as_columns", []).append(name)
                state[name] = take_apart(value)
        return {**state, "_format_version": FORMAT_VERSION}

    def _saves(self, name: str) -> bool:
        if name[0] != "_" or name in fields_of(type(self)) or _SETTINGS.match(name):
            return True
        if _CALLBACKS.match(name):
            # An unfitted model may be on its way to a search's worker, where they are needed.
            return not is_fitted(self)
        # A user's subclass declares nothing, so it keeps what it has.
        return name != "_derived" and not _is_ours(type(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (version := state.pop("_format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this release of "
                f"gramian reads formats up to {FORMAT_VERSION}. Upgrade gramian to open it."
            )
        for name in state.pop("_as_items", []):
            state[name] = dict(state[name])
        for name in state.pop("_as_columns", []):
            state[name] = put_together(state[name])
        self.__dict__.update(state)
        if is_fitted(self):
            self._derived = {}
        if version < FORMAT_VERSION:
            self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Bring the attributes that were loaded from an earlier format up to the current one."""
        for name in fields_of(type(self)) & vars(self).keys():
            if "kernel" in name:
                setattr(self, name, as_fitted_in(getattr(self, name), version))

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # Inspecting the signature anew would be a tenth of a small fit's time.
        return list(super()._get_param_names())


def as_fitted_in(value: Any, version: int) -> Any:
    """A fitted kernel, or a list with some, as a model of an earlier format meant it."""
    if type(value) in (list, tuple):
        return type(value)(as_fitted_in(part, version) for part in value)
    return value.as_fitted_in(version) if hasattr(value, "as_fitted_in") else value


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("gramian.")


@cache
def fields_of(cls: type) -> frozenset[str]:
    return frozenset(
        name
        for base in filter(_is_ours, cls.__mro__)
        for name, kind in inspect.get_annotations(base).items()
        if "_" in (name[0], name[-1]) and get_origin(kind) is not ClassVar and name != "_derived"
    )


def is_fitted(model: Saved) -> bool:
    return not fields_of(type(model)).isdisjoint(vars(model))


def validate(model: Saved) -> None:
    """Check another object's parameters."""
    model._validate_params()  # noqa: SLF001 - scikit-learn's name for it, which classes extend


def adopt(model: Model, fields: Fields) -> Model:
    """Replace all that an earlier fit left by these fields, in one step."""
    declared = fields_of(type(model))
    if not declared.issuperset(fields):
        raise AttributeError(f"{type(model).__name__} doesn't declare {fields.keys() - declared}.")
    kept = {name: value for name, value in vars(model).items() if name not in declared}
    # scikit-learn checks that a prediction adds no attribute.
    model.__dict__ = {**kept, **fields, "_derived": {}}
    return model


def derived(method: Callable[..., Value]) -> Callable[..., Value]:
    """Keep a method's first result until the next fit. Its arguments must not affect the value."""

    name = method.__qualname__

    @wraps(method)
    def remembering(self: Saved, *arguments: object) -> Value:
        if name not in (known := self._derived):
            known[name] = method(self, *arguments)
        return known[name]

    return remembering
