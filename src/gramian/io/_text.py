"""The one way that readers open a text file."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

FilePath = str | os.PathLike[str]

LONGEST_LINE = 1 << 26

# Content decides, since downloads are often unpacked without being renamed.
_ARCHIVES: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
# The mark of UTF-32 starts with that of UTF-16, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_UNDECODED = re.compile("[\udc80-\udcff]")


def file_error(path: FilePath, line: int, cause: str) -> ValueError:
    """The error to raise for a fault in a file. Lines count from 1."""
    return ValueError(f"{os.fspath(path)}, line {line}: {cause}")


@contextmanager
def open_unpacked(path: FilePath, line: Callable[[], int]) -> Iterator[tuple[Any, str | None]]:
    """Give a file's bytes, unpacked, and the encoding that a byte order mark names.

    `line` tells which line is being read, for the error if an archive turns out to be damaged.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"Expected the path of a file, but got {type(path).__name__}.")
    with ExitStack() as stack:
        stream: Any = stack.enter_context(open(os.path.expanduser(path), "rb"))
        try:
            for magic, unpack in _ARCHIVES.items():
                if re.match(magic, stream.peek(10)):
                    stream = stack.enter_context(unpack(stream))
                    break
            head = stream.peek(4)
            if head.startswith(b"PK\x03\x04"):
                raise file_error(path, 1, "this is a zip archive. Extract the file first.")
            yield stream, next((e for mark, e in _MARKS.items() if head.startswith(mark)), None)
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if getattr(error, "errno", None):
                raise
            cause = f"the archive is truncated or damaged ({error})."
            raise file_error(path, line(), cause) from error


def read_lines(
    path: FilePath, *, encoding: str = "utf-8", longest: int = LONGEST_LINE
) -> Iterator[tuple[int, str]]:
    """Yield the number and text of every line, blank ones too, without its ending.

    The file may be compressed with gzip, bzip2 or xz. A byte order mark overrides `encoding`.
    Lines end in LF, CRLF or CR, and one of more than `longest` characters is refused.
    """
    number = 1
    with open_unpacked(path, lambda: number) as (stream, marked):
        encoding = marked or encoding
        try:
            # The decoder works ahead of the lines, so only escaping can place a bad byte.
            text = io.TextIOWrapper(stream, encoding, "surrogateescape")
            while line := text.readline(longest + 1):
                line = line.removesuffix("\n")
                if len(line) > longest:
                    raise file_error(path, number, f"it has more than {longest:,} characters.")
                if not line.isascii():
                    if bad := _UNDECODED.search(line):
                        byte = ord(bad[0]) - 0xDC00
                        raise file_error(path, number, f"byte {byte:#x} is not valid {encoding}.")
                    # Files that were joined end to end have marks on later lines too.
                    line = line.removeprefix("\ufeff")
                yield number, line
                number += 1
        except UnicodeError as error:
            raise file_error(path, number, f"the text is not valid {encoding}.") from error
