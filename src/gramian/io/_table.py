"""Text files with a few fields a line, as edge lists and the TU format have."""

import csv
import math
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import NamedTuple, cast

import numpy as np

from gramian._runtime import Array
from gramian.io._text import FilePath, Line, file_error, read_lines

Split = Callable[[str], list[str]]

LONGEST_LINE = 1 << 20
_CHUNK_LINES = 1 << 13
_HEAD_LINES = 100
SPREADSHEET_ERROR = re.compile(r"#N/A|#NAME\?|#[A-Z/0]+!")
# A spreadsheet's error values are faults in the data, not comments.
_COMMENT_LINE = re.compile(rf"\s*(?!{SPREADSHEET_ERROR.pattern})[#%]")
_QUOTED_OR_HASH = re.compile(r'"[^"]*"|\{[^{}]*\}|\s#(?=\s|$)')
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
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


def comment_starts(line: str) -> Iterator[int]:
    """Where a "#" stands alone, outside quotes."""
    return (found.start() for found in _QUOTED_OR_HASH.finditer(line) if found[0][-1] == "#")


def content(line: str) -> str:
    """A line without its comment. One that holds nothing but separators becomes empty."""
    if "#" in line or "%" in line:
        line = "" if _COMMENT_LINE.match(line) else line[: next(comment_starts(line), None)]
    line = line.strip()
    return line if line.strip(',;|" \t') else ""


class Head(NamedTuple):
    """The start of a file, from which its layout is found."""

    lines: list[Line]
    rest: Iterator[Line]
    separator: str | None  # What a spreadsheet's "sep=" line names.


@contextmanager
def open_table(path: FilePath, encoding: str = "utf-8") -> Iterator[Head]:
    rest = cast(Generator[Line], read_lines(path, encoding=encoding, longest=LONGEST_LINE))
    with closing(rest):
        lines, separator, n_rows = [], None, 0
        for number, line in rest:
            if line.lower().startswith("%%matrixmarket"):
                raise file_error(path, number, "this is a Matrix Market file. Use scipy.io.mmread.")
            if not n_rows and (named := _SEPARATOR_LINE.fullmatch(line)):
                separator = named[1].strip(" ") or None
                continue
            lines.append((number, line))
            n_rows += bool(content(line))
            if n_rows == _HEAD_LINES or len(lines) == _CHUNK_LINES:
                break
        yield Head(lines, rest, separator)


def find_delimiter(lines: list[str]) -> str | None:
    """What gives the most lines the same number of fields. None is any white space."""
    lines = [re.sub(r'"[^"]*"|\s\{.*\}$', "_", line) for line in lines]

    def merit(delimiter: str | None) -> tuple[int, bool]:
        # In "a, b" the space only follows the delimiter.
        able = (line for line in lines if delimiter or not re.search(r"[,;|]\s", line))
        widths = Counter(len(split_fields(line.replace('"', ""), delimiter)) for line in able)
        return max((n for width, n in widths.items() if width > 1), default=0), bool(delimiter)

    return max(dict.fromkeys(map(_likely_delimiter, lines)), key=merit, default=None)


def _likely_delimiter(line: str) -> str | None:
    words = line.split()
    if "\t" in line and not re.search("[,;]\t", line) and not line.endswith(";"):
        return "\t"
    if ";" in line:
        return ";"
    if "," in line and not (words[2:] and _DECIMAL_COMMA.fullmatch(words[-1])):
        return ","
    return "|" if "|" in words or ("|" in line and not words[1:]) else None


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
            advice = " Write it with a decimal point, not a comma, and no thousands separator."
        raise file_error(path, line, f"{field[:40]!r} is not a number.{advice}")
    if not math.isfinite(value := float(field)):
        raise file_error(path, line, f"{field[:40]!r} is not a finite number.")
    return value


def split_exactly(line: str, delimiter: str | None, width: int) -> list[str]:
    """A `Split` for lines that all have `width` fields."""
    fields = split_fields(text := content(line), delimiter)
    if text and len(fields) != width:
        raise wrong_width(text, len(fields), width)
    return fields


def wrong_width(text: str, found: int, width: int) -> ValueError:
    return ValueError(f"expected {width} fields, but found {found} in {text[:60]!r}.")


def each_row(
    path: FilePath, lines: Iterable[Line], split: Split
) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line in which `split` finds any."""
    for number, line in lines:
        try:
            fields = split(line)
        except (ValueError, csv.Error) as error:
            raise file_error(path, number, str(error)) from None
        if fields:
            yield number, fields


def read_numbers(
    path: FilePath,
    lines: Iterator[Line],
    delimiter: str | None,
    split: Split,
    width: int,
    columns: list[int] | None = None,
    advice: str = "",
) -> Table:
    """Read the `columns` that `split` picks from lines of `width` fields, by default all.

    `advice` is for other text in the first two.
    """
    n_columns = len(columns) if columns else width
    blocks, numbers = [np.empty((0, n_columns), np.int64)], [np.empty(0, np.int64)]
    while chunk := list(islice(lines, _CHUNK_LINES)):
        if (block := _plain_block([line for _, line in chunk], delimiter, width)) is not None:
            block = block if columns in (None, list(range(width))) else block[:, columns]
            numbers.append(np.arange(chunk[0][0], chunk[-1][0] + 1))
        else:
            rows = list(each_row(path, chunk, split))
            values = [
                parse_number(path, at, field, advice if column < 2 else "")
                for at, row in rows
                for column, field in enumerate(row)
            ]
            block = np.reshape(values, (len(rows), n_columns))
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
