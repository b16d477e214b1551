"""The one way that readers open a text file."""

import io
import json
import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

from xopen import xopen

FilePath = str | os.PathLike[str]
Line = tuple[int, str]

LONGEST_LINE = 1 << 26
MOST_TITLES = 10

# The encodings that a byte order mark names. The library's other answers are only guesses.
_MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16", "utf-32": "utf-32"}
_CONTROL = re.compile("[\0-\x08]")
_UNDECODED = re.compile("[\udc80-\udcff]")


def file_error(path: FilePath, line: int, cause: str) -> ValueError:
    """The error to raise for a fault in a file. Lines count from 1."""
    return ValueError(f"{os.fspath(path)}, line {line}: {cause}")


class _Archive(io.RawIOBase):
    """An archive's content, with an error that names the line at which it breaks off."""

    def __init__(self, stream: io.BufferedIOBase, path: FilePath, line: Callable[[], int]) -> None:
        self._stream, self._path, self._line = stream, path, line

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            # A read that fails gives nothing, so a long one would blame a much earlier line.
            return self._stream.readinto1(memoryview(buffer)[: 1 << 14])
        except Exception as error:  # Each decompressor has a class of its own.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            cause = f"the archive is truncated or damaged ({error})."
            raise file_error(self._path, self._line(), cause) from error


@contextmanager
def open_unpacked(
    path: FilePath, line: Callable[[], int]
) -> Iterator[tuple[io.BufferedReader, str | None]]:
    """Give a file's bytes, unpacked, and the encoding that a byte order mark names.

    `line` tells which line is being read, for the error if an archive turns out to be damaged.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Expected the path of a file, but got {type(path).__name__}.")
    with open(full := os.path.expanduser(path), "rb") as file:
        # Downloads are often unpacked without being renamed, and xopen would trust the suffix.
        cast(io.FileIO, file.raw).name = ""
        # With threads, it would start other programs.
        with xopen(file, "rb", threads=0) as opened:
            stream: io.BufferedReader = file
            if opened is not file:
                stream = io.BufferedReader(_Archive(cast(io.BufferedIOBase, opened), path, line))
            elif file.seekable() and zipfile.is_zipfile(full):
                raise file_error(path, 1, "this is a zip archive. Extract the file first.")
            yield stream, _MARKED.get(json.detect_encoding(stream.peek(4)))


def read_lines(
    path: FilePath, *, encoding: str = "utf-8", longest: int = LONGEST_LINE, ends: bool = False
) -> Iterator[Line]:
    """Yield the number and text of every line, blank ones too, without its ending.

    The file may be compressed with gzip, bzip2, xz or Zstandard. A byte order mark overrides
    `encoding`. Lines end in LF, CRLF or CR, and one of more than `longest` characters is refused.
    With `ends`, a line that has an ending keeps it, as LF.
    """
    number = 1
    with open_unpacked(path, lambda: number) as (stream, marked):
        encoding = marked or encoding
        try:
            # The decoder works ahead of the lines, so only escaping can place a bad byte.
            text = io.TextIOWrapper(stream, encoding, "surrogateescape")
            while whole := text.readline(longest + 1):
                line = whole.removesuffix("\n")
                if number == 1 and _CONTROL.search(line, 0, 1000):
                    cause = (
                        f"this is a zip archive or other binary data, or its text is not {encoding}"
                        ". Extract the file, or name its encoding."
                    )
                    raise file_error(path, 1, cause)
                if len(line) > longest:
                    raise file_error(path, number, f"it has more than {longest:,} characters.")
                if not line.isascii():
                    if bad := _UNDECODED.search(line):
                        byte = ord(bad[0]) - 0xDC00
                        raise file_error(path, number, f"byte {byte:#x} is not valid {encoding}.")
                    # Files that were joined end to end have marks on later lines too.
                    line = line.removeprefix("\ufeff")
                yield number, line + "\n" if ends and whole[-1] == "\n" else line
                number += 1
        except UnicodeError as error:
            raise file_error(path, number, f"the text is not valid {encoding}.") from error
