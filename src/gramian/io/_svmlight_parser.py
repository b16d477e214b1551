"""The svmlight format, parsed a block of lines at a time."""

import io
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._arrays import element
from gramian._runtime import Array, borrowing, helper
from gramian.io._labels import EXACT, join_labels
from gramian.io._numbers import digit, parse_float, powers_of_ten
from gramian.io._text import LONGEST_LINE, FilePath, file_error, open_unpacked

LARGEST_INDEX = 2**31 - 3
NO_QUERY = np.iinfo(np.int64).min

_LF, _CR, _SPACE, _HASH, _COLON, _PLUS, _MINUS, _Q, _I, _D = b"\n\r #:+-qid"
_TOKEN = re.compile(rb"[^\s#]*")
_HEADER = re.compile(rb"#[ \t]*Column indices are (zero|one)-based")


class Lines(NamedTuple):
    """Some samples as CSR arrays, with the file's own indices, sorted, and their line numbers.

    `labels` are floats, unless they are integers too large for that, or tuples. `zero_based` is
    what the file's header says, if it has one.
    """

    labels: Array
    queries: Array
    numbers: Array
    indptr: Array
    indices: Array
    values: Array
    zero_based: bool | None = None

    def line_of(self, entry: Any) -> int:
        return int(self.numbers[np.searchsorted(self.indptr, entry, "right") - 1])


@helper
def _is_blank(byte: int) -> bool:
    return byte == _SPACE or byte == 9 or byte == 11 or byte == 12


@helper
def _ends_line(byte: int) -> bool:
    return (byte == _LF) | (byte == _CR) | (byte == _HASH)


@helper
def _ends_token(byte: int) -> bool:
    return (byte == _SPACE) | (9 <= byte <= 13) | (byte == _HASH)


@helper
def _integer(text: Array, at: int) -> tuple[Any, int]:
    """The digits here and where they end, or −1 if there are none or they overflow."""
    start, number = at, np.uint64(0)
    while digit(text, at) < np.uint64(10):
        number = number * np.uint64(10) + digit(text, at)
        at += 1
    return (np.int64(number) if 0 < at - start <= 19 else -1), at


@borrowing
def _parse(
    text: Array,
    end: int,
    line: int,
    tens: Array,
    out: Lines,
    hard: Array,
    starts: Array,
    multilabel: bool,
) -> tuple[int, int, int, bool, int]:
    """Parse whole lines, the first of which has the number `line`.

    A number that is left to Python gets three entries in `hard`: its place (or −1 − row for a
    label), its offset and its line. This returns the counts of rows and of such numbers, the next
    line's number, whether the indices ascend, and the offset of a malformed token or −1.
    `starts` gets each row's offset. With `multilabel`, the labels are all left to Python.
    """
    at = n_rows = n_entries = n_hard = 0
    ascending = True
    out.indptr[0] = 0
    while at < end:
        # Files that were joined end to end have byte order marks on later lines too.
        if text[at] == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF:
            at += 3
        # The label comes before the first index.
        previous = -2
        while True:
            while _is_blank(element(text, at)):
                at += 1
            token, first = at, element(text, at)
            if _ends_line(first):
                break
            if previous == -2:
                place, previous = -1 - n_rows, -1
                out.numbers[n_rows], out.queries[n_rows] = line, NO_QUERY
                starts[n_rows] = at
                if multilabel:
                    while not _ends_token(text[at]) and text[at] != _COLON:
                        at += 1
                    if text[at] == _COLON:
                        # The line has no labels, and this is its first pair.
                        at = token
                    continue
            elif first == _Q:
                if text[at + 1] != _I or text[at + 2] != _D or text[at + 3] != _COLON:
                    return n_rows, n_hard, line, ascending, token
                sign = text[at + 4]
                query, at = _integer(text, at + 4 + ((sign == _MINUS) | (sign == _PLUS)))
                if query < 0 or not _ends_token(text[at]) or out.queries[n_rows] != NO_QUERY:
                    return n_rows, n_hard, line, ascending, token
                out.queries[n_rows] = -query if sign == _MINUS else query
                continue
            else:
                index, at = _integer(text, at + (first == _PLUS))
                if element(text, at) != _COLON or not 0 <= index <= LARGEST_INDEX:
                    return n_rows, n_hard, line, ascending, token
                out.indices[np.uint64(n_entries)] = index
                ascending &= index > previous
                place, previous = n_entries, index
                at, n_entries = at + 1, n_entries + 1
            start = at
            number, at = parse_float(text, at, tens)
            if number != number or not _ends_token(element(text, at)):
                hard[3 * n_hard], hard[3 * n_hard + 1], hard[3 * n_hard + 2] = place, start, line
                n_hard += 1
                while not _ends_token(text[at]):
                    at += 1
            if place < 0:
                out.labels[n_rows] = number
            else:
                out.values[np.uint64(place)] = number
        if previous != -2:
            n_rows += 1
            out.indptr[n_rows] = n_entries
        while text[at] != _LF and text[at] != _CR:
            at += 1
        at += 1 + (text[at] == _CR and at + 1 < end and text[at + 1] == _LF)
        line += 1
    return n_rows, n_hard, line, ascending, -1


def _token(text: bytearray, at: int) -> bytes:
    return bytes(_TOKEN.match(text, at)[0])  # type: ignore[index]


def _show(token: bytes) -> str:
    return repr(token[:40].decode(errors="replace") + "..." * (len(token) > 40))


def _number_fault(token: bytes, is_label: bool) -> str:
    what = f"the {'label' if is_label else 'value'} {_show(token)}"
    several = " For lines with several labels or none, use read_svmlight(multilabel=True)."
    if is_label and b":" in token:
        return f"it starts with {_show(token)} where a label is expected.{several}"
    if re.fullmatch(rb"[-+]?\d[\d.]*,[\d,]+([eE][-+]?\d+)?", token):
        one = f", and a line has only one label.{several}" if is_label else "."
        return f"{what} has a comma. The decimal mark is a point{one}"
    return f"{what} is not a finite number." if token else "an index has no value after its colon."


def _pair_fault(token: bytes) -> str:
    if token.startswith(b"qid:"):
        return f"{_show(token)} is not a line's one query id, which is a 64-bit integer."
    if re.match(rb"\+?\d+:", token):
        return f"the index in {_show(token)} is above the limit of {LARGEST_INDEX:,}."
    if re.match(rb"-\d+:", token):
        return f"the index in {_show(token)} is negative."
    return f"expected index:value with a whole number as the index, but found {_show(token)}."


def _float(token: bytes) -> float:
    try:
        return float(token)
    except ValueError:
        return math.nan


def _exact(token: bytes, number: float) -> int | float:
    """A label's value: an integer, if it is written as one of 64 bits that a float would round."""
    large = EXACT <= abs(number) <= 2.0**64 and re.fullmatch(rb"[-+]?\d{1,20}", token)
    return int(token) if large and -(2**63) <= int(token) < 2**64 else number


class _Parser:
    """Parses one file. Its arrays are made once, since fresh pages cost as much as parsing."""

    def __init__(self, path: FilePath, size: int, multilabel: bool) -> None:
        self.path, self.size, self._multilabel = path, size, bool(multilabel)
        self._zero_based: bool | None = None
        self._in_header = True
        self.line = 1
        self._text, self._filled = bytearray(), 0
        self._resize(size)

    def _resize(self, size: int) -> None:
        # One more byte lets the last line be given its ending.
        self._text = self._text[: self._filled] + bytes(size + 1 - self._filled)
        # A label takes two bytes or more with its separator, and an index three.
        rows, entries = size // 2 + 2, size // 3 + 2
        by_row = [np.empty(rows, dtype) for dtype in (np.float64, np.int64, np.int64, np.int64)]
        self._out = Lines(
            by_row[0],
            by_row[1],
            by_row[2],
            by_row[3],
            np.empty(entries, np.int32),
            np.empty(entries),
        )
        self._hard, self._starts = np.empty(3 * rows, np.int64), np.empty(rows, np.int64)

    def line_being_read(self) -> int:
        return self.line + self._text.count(b"\n", 0, self._filled)

    def blocks(self, stream: Any) -> Iterator[Lines]:
        while True:
            text, room = self._text, len(self._text) - 1
            while self._filled < room and (
                count := stream.readinto1(memoryview(text)[self._filled : room])
            ):
                self._filled += count
            if (filled := self._filled) < room:
                text[filled] = _LF
                yield self._parsed(filled + 1)
                return
            # A CR at the very end may be half of a CRLF.
            end = text.rfind(b"\n", 0, filled) + 1 or text.rfind(b"\r", 0, filled - 1) + 1
            if end:
                yield self._parsed(end)
                text[: filled - end], self._filled = text[end:filled], filled - end
            elif room <= LONGEST_LINE:
                self._resize(min(4 * room, LONGEST_LINE + 2))
            else:
                cause = f"it has more than {LONGEST_LINE:,} characters."
                raise file_error(self.path, self.line, cause)

    def _parsed(self, end: int) -> Lines:
        text, out = self._text, self._out
        outputs = (out, self._hard, self._starts)
        n_rows, n_hard, self.line, ascending, fault = _parse(
            np.frombuffer(text, np.uint8),
            end,
            self.line,
            powers_of_ten(),
            *outputs,
            self._multilabel,
        )
        for place, at, line in self._hard[: 3 * n_hard].reshape(-1, 3).tolist():
            token = _token(text, at)
            if not math.isfinite(number := _float(token)):
                raise file_error(self.path, line, _number_fault(token, place < 0))
            if place < 0:
                out.labels[-1 - place] = number
            else:
                out.values[place] = number
        if fault >= 0:
            raise file_error(self.path, self.line, _pair_fault(_token(text, fault)))
        sizes = (n_rows, n_rows, n_rows, n_rows + 1, out.indptr[n_rows], out.indptr[n_rows])
        if self._in_header:
            header = _HEADER.search(text, 0, self._starts[0] if n_rows else end)
            self._zero_based = header[1] == b"zero" if header else None
            self._in_header = not (header or n_rows)
        arrays = [part[:size].copy() for part, size in zip(out[:6], sizes, strict=True)]
        lines = Lines._make([*arrays, self._zero_based])
        if self._multilabel:
            lines = lines._replace(labels=self._label_sets(lines))
        elif n_rows and abs(lines.labels).max() >= EXACT:
            pairs = zip(self._first_tokens(n_rows), lines.labels.tolist(), strict=True)
            lines = lines._replace(labels=join_labels([np.array([_exact(*p)]) for p in pairs]))
        return lines if ascending else self._sorted(lines)

    def _first_tokens(self, n_rows: int) -> list[bytes]:
        return [_token(self._text, at) for at in self._starts[:n_rows].tolist()]

    def _label_sets(self, lines: Lines) -> Array:
        sets = np.empty(len(lines.labels), object)
        for row, token in enumerate(self._first_tokens(len(sets))):
            parts = [] if b":" in token else token.split(b",")
            if not all(map(math.isfinite, numbers := list(map(_float, parts)))):
                cause = f"the labels {_show(token)} are not finite numbers with commas between."
                raise file_error(self.path, lines.numbers[row], cause)
            sets[row] = tuple(sorted(map(_exact, parts, numbers)))
        return sets

    def _sorted(self, lines: Lines) -> Lines:
        matrix = sp.csr_array((lines.values, lines.indices, lines.indptr.astype(np.int32)))
        matrix.sort_indices()
        repeated = np.append(np.diff(matrix.indices, prepend=-1) == 0, False)
        repeated[lines.indptr] = False
        if repeated.any():
            cause = f"the index {matrix.indices[repeated.argmax()]} appears twice."
            raise file_error(self.path, lines.line_of(repeated.argmax()), cause)
        return lines._replace(indices=matrix.indices, values=matrix.data)


class _StrictParser(_Parser):
    """Refuses indices that are out of order."""

    def _sorted(self, lines: Lines) -> Lines:
        falling = np.append(np.diff(lines.indices, prepend=-1) < 0, False)
        falling[lines.indptr] = False
        if falling.any():
            before, after = lines.indices[(at := int(falling.argmax())) - 1 : at + 1]
            cause = f"the index {after} follows {before}, but indices must ascend."
            raise file_error(self.path, lines.line_of(at), cause)
        return super()._sorted(lines)


class _Recoded:
    """A stream in a wide encoding, with every character outside ASCII as a question mark."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, "replace")

    def readinto1(self, buffer: memoryview) -> int:
        piece = self._text.read(len(buffer)).replace("\ufeff", " ").encode("ascii", "replace")
        buffer[: len(piece)] = piece
        return len(piece)


def parse_file(path: FilePath, size: int = 1 << 20, multilabel: bool = False) -> Iterator[Lines]:
    """Yield the samples of about `size` bytes of text at a time. No block is empty."""
    parser = _Parser(path, size, multilabel)
    with open_unpacked(path, parser.line_being_read) as (stream, encoding):
        source = stream if encoding in (None, "utf-8") else _Recoded(stream, str(encoding))
        for lines in parser.blocks(source):
            if len(lines.labels):
                yield lines


def parse_part(path: FilePath, text: str, first_line: int) -> Iterator[Lines]:
    """Yield the samples in a part of a file, whose other parts are in another format.

    Indices must ascend, since LIBSVM computes other values from a model whose indices don't.
    """
    parser = _StrictParser(path, min(len(text) + 16, 1 << 20), False)
    parser.line = first_line
    return (lines for lines in parser.blocks(io.BytesIO(text.encode())) if len(lines.labels))
