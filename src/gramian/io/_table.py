"""Text files with a few fields a line, as edge lists and the TU format have."""

import csv
import math
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from gramian._core.jit import Array
from gramian.io._text import FilePath, file_error, read_lines

Line = tuple[int, str]
Split = Callable[[str], list[str]]

LONGEST_LINE = 1 << 20
_CHUNK_LINES = 1 << 13
# A spreadsheet's error values are faults in the data, not comments.
_COMMENT = re.compile(r"^\s*(?!#N/A|#NAME\?|#[A-Z/0]+!)[#%].*|\s#(\s.*|$)")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_WHOLE = re.compile(r"[\d\s,;]+")


class Table(NamedTuple):
    path: FilePath
    values: Array  # (rows, fields)
    lines: Array

    def require(self, good: Array, problem: str) -> None:
        """Refuse the first value that is not `good`. It takes the place of {} in `problem`."""
        if not good.all():
            row, column = np.unravel_index(np.argmin(good), good.shape)
            value = f"{self.values[row, column]:.15g}"
            raise file_error(self.path, self.lines[row], problem.format(value))

    def integers(self, what: str, n_fields: int) -> Array:
        """The first fields, which must be whole numbers."""
        values = self.values[:, :n_fields]
        if values.dtype.kind == "f":
            whole = (values == np.floor(values)) & (np.abs(values) < 2**53)
            self.require(whole, f"{what} must be an integer, but is {{}}.")
        return values.astype(np.int64, copy=False)


def content(line: str) -> str:
    """A line without its comment. One that holds nothing but separators becomes empty."""
    line = _COMMENT.sub("", line).strip() if "#" in line or "%" in line else line.strip()
    return line if line.strip(",; \t") else ""


def open_table(path: FilePath, encoding: str = "utf-8") -> tuple[Line | None, Generator[Line]]:
    """The first line that has content, and all the lines after it."""
    lines = cast(Generator[Line], read_lines(path, encoding=encoding, longest=LONGEST_LINE))
    for number, line in lines:
        if line.startswith("%%MatrixMarket"):
            lines.close()
            raise file_error(path, number, "this is a Matrix Market file. Use scipy.io.mmread.")
        if text := content(line):
            return (number, text), lines
    return None, lines


def find_delimiter(line: str) -> str | None:
    """What separates the fields of a first line. None is any white space."""
    line = re.sub(r'"[^"]*"|\s\{.*\}$', "", line)
    words = line.split()
    if ";" in line:
        return ";"
    if "\t" in line and ",\t" not in line:
        return "\t"
    return "," if "," in line and not (words[2:] and _DECIMAL_COMMA.fullmatch(words[-1])) else None


def split_fields(line: str, delimiter: str | None) -> list[str]:
    if '"' in line:
        line = line if delimiter else line.replace("\t", " ")
        fields = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    else:
        fields = line.split(delimiter)
    fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def is_number(field: str) -> bool:
    with suppress(ValueError):
        float(field)
        return "_" not in field
    return False


def parse_number(path: FilePath, line: int, field: str, advice: str = "") -> float:
    if not is_number(field):
        if _DECIMAL_COMMA.fullmatch(field):
            advice = " Write it with a decimal point, not a comma."
        raise file_error(path, line, f"{field[:40]!r} is not a number.{advice}")
    if not math.isfinite(value := float(field)):
        raise file_error(path, line, f"{field[:40]!r} is not a finite number.")
    return value


def each_row(
    path: FilePath, lines: Iterable[Line], split: Split, width: int
) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that has content."""
    for number, line in lines:
        if text := content(line):
            try:
                fields = split(text)
            except (ValueError, csv.Error) as error:
                raise file_error(path, number, str(error)) from None
            if len(fields) != width:
                cause = f"expected {width} fields, but found {len(fields)} in {text[:60]!r}."
                raise file_error(path, number, cause)
            yield number, fields


def read_numbers(
    path: FilePath,
    lines: Iterator[Line],
    delimiter: str | None,
    split: Split,
    width: int,
    advice: str = "",
) -> Table:
    """Read `width` numbers from each line. `advice` is for other text in the first two fields."""
    blocks, numbers = [np.empty((0, width), np.int64)], [np.empty(0, np.int64)]
    while chunk := list(islice(lines, _CHUNK_LINES)):
        if (block := _plain_block([line for _, line in chunk], delimiter, width)) is not None:
            numbers.append(np.arange(chunk[0][0], chunk[-1][0] + 1))
        else:
            rows = list(each_row(path, chunk, split, width))
            values = [
                parse_number(path, at, field, advice if column < 2 else "")
                for at, row in rows
                for column, field in enumerate(row)
            ]
            block = np.reshape(values, (len(rows), width))
            numbers.append(np.array([at for at, _ in rows], np.int64))
        blocks.append(block)
    return Table(path, np.concatenate(blocks), np.concatenate(numbers))


def _plain_block(lines: list[str], delimiter: str | None, width: int) -> Array | None:
    """NumPy's quick parse of lines that all hold just the numbers, or else None."""
    if not lines[0].strip():
        return None
    for dtype in (np.int64, np.float64)[not _WHOLE.fullmatch(lines[0]) :]:
        with suppress(ValueError, DeprecationWarning):
            block = np.loadtxt(lines, dtype, comments=None, delimiter=delimiter, ndmin=2)
            return (
                block if block.shape == (len(lines), width) and np.isfinite(block).all() else None
            )
    return None
