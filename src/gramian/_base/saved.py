"""What keeps a saved model readable by later releases."""

import re
from functools import cache
from typing import Any, ClassVar

from sklearn.base import BaseEstimator

from gramian._base.frames import is_frame, put_together, take_apart
from gramian._base.names import Published
from gramian._base.params import Constraints, check_parameters

FORMAT_VERSION = 2
_CALLBACKS = re.compile(r"_\w*callback")


class Saved(BaseEstimator, metaclass=Published):
    """A parameter object whose saved state carries a format version.

    `_derived` is for what can be rebuilt from the rest, such as an index. It is never saved.
    """

    _constraints: ClassVar[Constraints] = {}

    def _validate_params(self) -> None:
        check_parameters(type(self), self.get_params(deep=False))

    def __getstate__(self) -> dict[str, Any]:
        state = {**self.__dict__, "_format_version": FORMAT_VERSION}
        if any(name.endswith("_") for name in state):
            # A fitted model is saved without its callbacks. An unfitted one may be on its way to a
            # search's worker, where they are needed.
            state = {name: value for name, value in state.items() if not _CALLBACKS.match(name)}
        if "_derived" in state:
            state["_derived"] = {}
        for name, value in list(state.items()):
            # skops writes a dict as JSON, which has no room for keys such as pairs of tags.
            if type(state[name]) is dict and not all(type(key) is str for key in state[name]):
                state.setdefault("_as_items", []).append(name)
                state[name] = list(value.items())
            elif is_frame(value):
                state.setdefault("_as_columns", []).append(name)
                state[name] = take_apart(value)
        return state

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
        if version < FORMAT_VERSION:
            self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Bring the attributes that were loaded from an earlier format up to the current one."""

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        # Inspecting the signature anew would be a tenth of a small fit's time.
        return list(super()._get_param_names())
