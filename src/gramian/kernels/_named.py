"""Parameters that are reached by the names of their parts, as a Pipeline's are."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self, TypeVar

from gramian._base import Saved

Part = TypeVar("Part")


def with_names(parts: Sequence[Part | tuple[str, Part]]) -> list[tuple[str, Part]]:
    """Name each bare kernel after its class, with a number where that would be ambiguous."""
    given = {part[0] for part in parts if isinstance(part, tuple | list)}
    totals = Counter(type(part).__name__.lower() for part in parts)
    named = []
    for part in parts:
        if isinstance(part, tuple | list):
            named.append((part[0], part[1]))
            continue
        name = stem = type(part).__name__.lower()
        number = 0
        while name in given or (name == stem and totals[stem] > 1):
            number += 1
            name = f"{stem}-{number}"
        given.add(name)
        named.append((name, part))
    return named


class NamedParts(Saved):
    """Its one parameter, `kernels`, lists parts that each have parameters."""

    kernels: Sequence[Any]

    def named_parts(self) -> Sequence[tuple[str, Saved]]:
        """The parts, or none if they are malformed, which only use should complain of."""
        raise NotImplementedError

    def _validate_params(self) -> None:
        names = [name for name, _ in self.named_parts()]
        if not names:
            raise ValueError(
                f"{type(self).__name__} takes a non-empty list of kernels or of (name, kernel) "
                f"pairs. Got {self.kernels!r}."
            )
        for name in names:
            if names.count(name) > 1 or "__" in name or name == "kernels":
                raise ValueError(
                    f"The parts of a {type(self).__name__} need distinct names, without '__' and "
                    f"other than 'kernels'. Got {name!r}."
                )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        parameters: dict[str, Any] = {"kernels": self.kernels}
        for name, kernel in self.named_parts() if deep else []:
            parameters[name] = kernel
            parameters.update({f"{name}__{key}": v for key, v in kernel.get_params().items()})
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        self.kernels = parameters.pop("kernels", self.kernels)
        named = self.named_parts()
        if any(name in parameters for name, _ in named):
            self.kernels = [(name, parameters.pop(name, kernel)) for name, kernel in named]
        return super().set_params(**parameters)
