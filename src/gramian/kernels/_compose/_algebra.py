"""Sums, products, multiples and normalisation of kernels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

from gramian._base import NON_NEGATIVE
from gramian._data import Samples
from gramian._gram import Encoding, Multiplied, UnitLength, WeightedSum
from gramian._runtime import Array, Resources
from gramian.kernels._base import Kernel, Readers, Takes

Named = tuple[str, Kernel]


def with_names(parts: Sequence[Kernel | Named]) -> list[Named]:
    """Name each bare kernel after its class, with a number where that would be ambiguous."""
    given = {part[0] for part in parts if not isinstance(part, Kernel)}
    totals = Counter(type(part).__name__.lower() for part in parts if isinstance(part, Kernel))
    named = []
    for part in parts:
        if isinstance(part, Kernel):
            name = stem = type(part).__name__.lower()
            number = 0
            while name in given or (name == stem and totals[stem] > 1):
                number += 1
                name = f"{stem}-{number}"
            given.add(name)
            part = (name, part)
        named.append((part[0], part[1]))
    return named


def _is_part(part: object) -> bool:
    if isinstance(part, tuple | list) and len(part) == 2:
        return isinstance(part[0], str) and isinstance(part[1], Kernel)
    return isinstance(part, Kernel)


class _Combination(Kernel):
    """Several kernels on the same samples, whose parameters are reached by name."""

    def __init__(self, kernels: Sequence[Kernel | Named]) -> None:
        self.kernels = kernels

    @classmethod
    def _join(cls, *operands: Kernel) -> Self:
        """Combine, keeping the list flat so that parameter paths stay short."""
        parts: list[Kernel | Named] = []
        for operand in operands:
            parts.extend(operand.kernels if type(operand) is cls else [operand])
        return cls(parts)

    def named_parts(self) -> list[Named]:
        """The parts, or none if they are malformed, which only use should complain of."""
        valid = isinstance(self.kernels, list | tuple) and all(map(_is_part, self.kernels))
        return with_names(self.kernels) if valid else []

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

    @property
    def sample_kind(self) -> Takes:
        kinds = {kernel.sample_kind for _, kernel in self.named_parts()}
        return kinds.pop() if len(kinds) == 1 else "objects" if "objects" in kinds else "any"

    @property
    def is_stationary(self) -> bool:
        return all(kernel.is_stationary for _, kernel in self.named_parts())

    @property
    def positive_only(self) -> bool:
        return any(kernel.positive_only for _, kernel in self.named_parts())

    @property
    def _reads_by_name(self) -> bool:
        return all(kernel._reads_by_name for _, kernel in self.named_parts())

    def _readers(self, X: Samples) -> Readers:
        for _, kernel in self.named_parts():
            yield from kernel._readers(X)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        parts: list[Kernel | Named] = []
        for given, (name, kernel) in zip(self.kernels, self.named_parts(), strict=True):
            resolved = kernel.resolve_on(kernel.check_samples(X), weights)
            parts.append(resolved if isinstance(given, Kernel) else (name, resolved))
        return self._with(kernels=parts)

    def _encode_parts(self, X: Samples, resources: Resources) -> list[Encoding]:
        return [
            kernel.encode_samples(kernel.check_samples(X), resources)
            for _, kernel in self.named_parts()
        ]


class Sum(_Combination):
    """k(x, y) = Σ_j k_j(x, y), which `a + b` also makes. It costs what its parts do.

    Parameters
    ----------
    kernels : list of Kernel or of (str, Kernel)
        A part without a name gets its class's in lower case, numbered from 1 if there are
        several: "linear", "rbf-1", "rbf-2".

    Examples
    --------
    >>> from gramian.kernels import RBF, Linear
    >>> (RBF() + Linear()).set_params(rbf__gamma=2.0)
    Sum(kernels=[RBF(gamma=2.0), Linear()])
    """

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return WeightedSum(self, self._encode_parts(X, resources), [1.0] * len(self.kernels))


class Product(_Combination):
    """k(x, y) = Π_j k_j(x, y), which `a * b` also makes. It costs what its parts do.

    Parameters
    ----------
    kernels : list of Kernel or of (str, Kernel)
        Named as in `Sum`.

    Examples
    --------
    >>> from gramian.kernels import Linear
    >>> (Linear() * Linear())([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return Multiplied(self, self._encode_parts(X, resources))


class _Transformed(Kernel):
    """A function of another kernel on the same samples."""

    kernel: Kernel

    @property
    def sample_kind(self) -> Takes:
        return getattr(self.kernel, "sample_kind", "any")

    @property
    def is_stationary(self) -> bool:
        return getattr(self.kernel, "is_stationary", False)

    @property
    def positive_only(self) -> bool:
        return getattr(self.kernel, "positive_only", False)

    @property
    def _reads_by_name(self) -> bool:
        return getattr(self.kernel, "_reads_by_name", False)

    def _readers(self, X: Samples) -> Readers:
        return self.kernel._readers(X)

    def _resolve(self, X: Samples, weights: Array | None) -> Self:
        return self._with(kernel=self.kernel.resolve_on(self.kernel.check_samples(X), weights))

    def _encode_inner(self, X: Samples, resources: Resources) -> Encoding:
        return self.kernel.encode_samples(self.kernel.check_samples(X), resources)


class Scaled(_Transformed):
    """k(x, y) = factor * kernel(x, y), which `2.0 * a` also makes.

    Parameters
    ----------
    kernel : Kernel
    factor : float, default=1.0
        Not negative.

    Examples
    --------
    >>> from gramian.kernels import Linear
    >>> 2.0 * Linear()
    Scaled(factor=2.0, kernel=Linear())
    """

    _constraints = {"kernel": [Kernel], "factor": [NON_NEGATIVE]}

    def __init__(self, kernel: Kernel, factor: float = 1.0) -> None:
        self.kernel = kernel
        self.factor = factor

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return WeightedSum(self, [self._encode_inner(X, resources)], [float(self.factor)])


class Normalized(_Transformed):
    """k(x, y) / √(k(x, x) k(y, y)), and 0 where either of those is 0.

    It adds one value of the inner kernel for each sample.

    Parameters
    ----------
    kernel : Kernel

    Examples
    --------
    >>> from gramian.kernels import Linear, Normalized
    >>> Normalized(Linear())([[3, 4]], [[1, 0], [0, 0]]).round(4)
    array([[0.6, 0. ]])
    """

    _constraints = {"kernel": [Kernel]}

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        return UnitLength.of(self, self._encode_inner(X, resources))
