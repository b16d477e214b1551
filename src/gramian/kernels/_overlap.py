"""Warnings about samples in which a counting kernel finds nothing to compare."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from gramian._base import warn
from gramian._data import Samples
from gramian._gram import Bags, Encoding, Fill, Multiplied, UnitLength, WeightedSum, evaluate
from gramian._runtime import SERIAL, Array, Resources
from gramian.kernels._automata import Automaton

# On ordinary data, a few samples of each side show that the two have features in common.
_FEW_ROWS, _FEW_COLUMNS = 2, 16
_BLOCK_ROWS = 64


def _counted(encoded: Encoding | None, path: str = "") -> Iterator[tuple[str, Encoding, Samples]]:
    """The parts that counting kernels made, each with its place in the whole and its samples."""
    if encoded is not None and encoded.counted is not None:
        yield path, encoded, encoded.counted
    elif isinstance(encoded, WeightedSum | Multiplied):
        for number, part in enumerate(encoded.parts):
            yield from _counted(part, f"{path}/{number}")
    elif isinstance(encoded, UnitLength):
        yield from _counted(encoded.inner, path)
    elif isinstance(encoded, Bags):
        yield from _counted(encoded.parts, path)


def _spread(size: int, wanted: int) -> Array:
    return np.arange(0, size, max(-(-size // wanted), 1))


def _letters(sample: object) -> str:
    if isinstance(sample, Automaton):
        sample = sample.symbols
    if isinstance(sample, bytes):
        return sample.decode("latin-1")
    if isinstance(sample, list | tuple):
        return "".join(token for token in sample if isinstance(token, str))
    return sample if isinstance(sample, str) else ""


def alphabet_of(samples: Samples) -> frozenset[str]:
    return frozenset("".join(map(_letters, samples)))


def in_other_case(samples: Samples, alphabet: frozenset[str]) -> list[int]:
    """The samples that have none of these letters, but would have in the other case."""
    if {letter.swapcase() for letter in alphabet} <= alphabet:
        return []
    return [
        position
        for position, letters in enumerate(map(_letters, samples))
        if alphabet.isdisjoint(letters) and not alphabet.isdisjoint(letters.swapcase())
    ]


def warn_of_case(kernel: object, strangers: list[int], size: int) -> None:
    warn(
        f"Nothing to compare: {len(strangers)} of {size} samples, first sample {strangers[0]}, "
        f"share no feature with the training samples under {kernel!r}. Their letters are in the "
        "other case. Convert all samples with str.upper or str.lower."
    )


def warn_of_nothing_shared(kernel: object) -> None:
    warn(
        f"Nothing to compare: these samples share no feature with the training samples under "
        f"{kernel!r}, so all their kernel values are 0. Check that both have the same letter "
        "case, tokens and types of label, and that the kernel's features are not too long to recur."
    )


class _Side:
    """What one counting kernel made of the samples that others are compared with."""

    def __init__(self, encoded: Encoding, samples: Samples) -> None:
        self.encoded, self.samples = encoded, samples

    @cached_property
    def alphabet(self) -> frozenset[str]:
        return alphabet_of(self.samples)

    @cached_property
    def fill(self) -> Fill:
        return self.encoded.index()

    def meets(self, rows: Encoding) -> bool:
        block = np.empty((len(rows), len(self.encoded)))
        return bool(len(self.encoded) and evaluate.fill_block(self.fill, rows, block, SERIAL).any())


class Overlap:
    """Checks samples against `size` training samples, which `encode` gives by position.

    A stray sample of unknown words is ordinary, so it warns only if all the samples share nothing
    or if some are plainly in the wrong case. It encodes all the training samples only when a few
    of them leave that open.
    """

    def __init__(self, size: int, encode: Callable[[Array, Resources], Encoding]) -> None:
        self.size, self.encode = size, encode
        self._known: dict[int, dict[str, _Side]] = {}

    def _sides(self, most: int, resources: Resources) -> dict[str, _Side]:
        """Each counting kernel's part of up to so many of the training samples."""
        if (most := min(most, self.size)) not in self._known:
            parts = _counted(self.encode(_spread(self.size, most), resources))
            self._known[most] = {path: _Side(part, samples) for path, part, samples in parts}
        return self._known[most]

    def check(self, encoded: Encoding, resources: Resources, *, fewest_pairs: int = 1) -> None:
        """Between fewer pairs of samples than `fewest_pairs`, sharing nothing passes as chance."""
        for path, rows, samples in _counted(encoded):
            if not (
                self.size and len(rows) and (few := self._sides(_FEW_COLUMNS, resources).get(path))
            ):
                continue
            if in_other_case(samples, few.alphabet) and (
                strangers := in_other_case(
                    samples, self._sides(self.size, resources)[path].alphabet
                )
            ):
                warn_of_case(rows.kernel, strangers, len(rows))
            elif len(rows) * self.size >= fewest_pairs and not few.meets(
                rows.take(_spread(len(rows), _FEW_ROWS))
            ):
                self._check_all(rows, few, path, resources)

    def _check_all(self, rows: Encoding, few: _Side, path: str, resources: Resources) -> None:
        starts = range(0, len(rows), _BLOCK_ROWS)
        blocks = [rows.take(slice(start, start + _BLOCK_ROWS)) for start in starts]
        if few.meets(blocks[0]) or any(
            map((whole := self._sides(self.size, resources)[path]).meets, blocks)
        ):
            return
        # Samples that have no features at all, such as empty strings, are no sign of a mistake.
        if rows.diag().any() and whole.encoded.diag().any():
            warn_of_nothing_shared(rows.kernel)


def counts(encoded: Encoding) -> bool:
    """Whether a counting kernel made any part of this encoding."""
    return any(_counted(encoded))
