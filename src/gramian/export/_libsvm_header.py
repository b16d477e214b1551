"""The lines of a LIBSVM model file that come before its support vectors."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from gramian._runtime import Array
from gramian.io import FilePath, file_error
from gramian.svm import SVC, SVR, NuSVC, NuSVR, OneClassSVM

MACHINES: dict[str, type] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
KERNELS = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
"""For each of LIBSVM's kernels, our name and its parameters."""

LARGEST = 2**31 - 1

_KEYS = {
    key.lower(): key
    for key in (
        *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho"),
        *("label", "probA", "probB", "prob_density_marks", "nr_sv"),
    )
}
_WHOLE = re.compile(r"[-+]?[0-9]{1,10}")


def shown(token: str) -> str:
    return repr(token[:40] + "..." * (len(token) > 40))


def _number(token: str) -> float:
    try:
        return float(token) if token.isascii() and "_" not in token else math.nan
    except ValueError:
        return math.nan


def parse_numbers(path: FilePath, line: int, what: str, tokens: Sequence[str]) -> list[float]:
    values = list(map(_number, tokens))
    if not all(map(math.isfinite, values)):
        token = next(token for token in tokens if not math.isfinite(_number(token)))
        hint = " The decimal mark is a point." * ("," in token)
        raise file_error(path, line, f"{what} {shown(token)} is not a finite number.{hint}")
    return values


class Header:
    """Each key's line and words. Nothing is allocated on the word of a declared count."""

    def __init__(self, path: FilePath, lines: Iterator[tuple[int, str]]) -> None:
        self.path, self.end = path, 1
        self._entries: dict[str, tuple[int, list[str]]] = {}
        for self.end, text in lines:
            if not (words := text.split()):
                continue
            if text.strip().lower() == "sv":
                return
            if not text.endswith("\n") and self._entries:
                break
            if (key := _KEYS.get(words[0].lower())) is None:
                cause = f"{shown(text.strip())} is no line of a LIBSVM model's header."
                hint = " This is a model of LIBLINEAR." * (words[0] == "solver_type")
                raise file_error(path, self.end, cause + hint)
            if key in self:
                raise file_error(path, self.end, f"{key} was given on line {self.line(key)} too.")
            self._entries[key] = self.end, words[1:]
        cause = "is cut off: it ends before the line 'SV'." if self._entries else "is empty."
        raise file_error(path, self.end, f"the file {cause}")

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def line(self, key: str) -> int:
        return self._entries[key][0]

    def error(self, key: str, cause: str) -> ValueError:
        return file_error(self.path, self.line(key), cause)

    def _words(self, key: str, size: int) -> list[str]:
        if key not in self:
            raise file_error(self.path, self.end, f"the header ends here with no line for {key}.")
        if len(words := self._entries[key][1]) != size:
            raise self.error(key, f"{key} has {len(words):,} values, where {size:,} are needed.")
        return words

    def choice(self, key: str, choices: Sequence[str]) -> str:
        if (word := self._words(key, 1)[0]).lower() not in choices:
            raise self.error(key, f"{key} is {shown(word)}, and not one of {', '.join(choices)}.")
        return word.lower()

    def numbers(self, key: str, size: int = 1) -> Array:
        words = self._words(key, size)
        return np.array(parse_numbers(self.path, self.line(key), f"in {key},", words))

    def integers(self, key: str, size: int = 1, least: int = 0) -> Array:
        for word in (words := self._words(key, size)):
            if not (_WHOLE.fullmatch(word) and least <= int(word) <= LARGEST):
                wanted = f"a whole number from {least:,} to {LARGEST:,}"
                raise self.error(key, f"in {key}, {shown(word)} is not {wanted}.")
        return np.array(list(map(int, words)), np.int64)
