"""Public classes and functions go by their package's name, whichever file defines them."""

import sys
from abc import ABCMeta
from functools import update_wrapper
from inspect import currentframe
from types import FunctionType
from typing import Any

_HOMES: dict[type, str] = {}


class Published(ABCMeta):
    """Lets `inspect` find the source of a class whose `__module__` is its package.

    pickle and skops write `__module__` into saved files, so it must be the public name. `inspect`
    opens the file that the same attribute names, and has no other hook.
    """

    def __getattribute__(cls, name: str) -> Any:
        value = type.__getattribute__(cls, name)
        caller = name == "__module__" and (frame := currentframe()) and frame.f_back
        if caller and caller.f_globals.get("__name__") == "inspect":
            return _HOMES.get(cls, value)
        return value


def _own_constructor(cls: Any) -> None:
    """Copy an inherited `__init__`, since Python names the function when an argument is wrong."""
    inherited = cls.__init__
    if "__init__" not in vars(cls) and isinstance(inherited, FunctionType):
        parts = (inherited.__code__, inherited.__globals__, None, inherited.__defaults__)
        own = FunctionType(*parts, inherited.__closure__)
        own.__kwdefaults__ = inherited.__kwdefaults__
        cls.__init__ = update_wrapper(own, inherited)
        own.__qualname__ = f"{cls.__name__}.__init__"


def publish(package: str) -> None:
    """Give everything in a package's `__all__` the package's name, in saved files too."""
    module = sys.modules[package]
    for member in (getattr(module, name) for name in module.__all__):
        first_line = vars(member).get("__firstlineno__")
        if isinstance(member, type):
            _HOMES.setdefault(member, member.__module__)
            _own_constructor(member)
        member.__module__ = package
        if first_line:
            # From Python 3.13, `inspect` needs this, and setting `__module__` deletes it.
            member.__firstlineno__ = first_line
