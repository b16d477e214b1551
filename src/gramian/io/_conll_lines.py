"""Telling the tokens of a CoNLL file from its comments, titles and header."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from gramian.io._text import MOST_TITLES, FilePath, Line, file_error, read_lines

# Prose, which few tags look like.
WORD = re.compile(r"[A-Z]?[a-z][^\sA-Z]*")

_ALL_QUOTED = re.compile(r'"[^\t]*"(\t"[^\t]*")+')
_GLOBAL_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"#(begin|end) document\b|# +new(doc|par)\b|#new(doc|par)($| id\b)", re.I)
_METADATA = re.compile(r"#+ *[\w.:-]+( [\w.:-]+)* =(\s|$)|#+ +[\w.:-]+(=|: )")
_COLUMN_NAME = re.compile(
    "id|index|words?|tokens?|form|text|lemma|[ux]?pos|postag|chunk|tags?|labels?|ner?|entity|bio|"
    "iob|feats|head|deprel|deps|misc|sentence"
)


Cells = tuple[str, ...]
"""A token's columns. The garbage collector soon ignores a plain tuple, which halves the time."""


class Sentence(NamedTuple):
    """Tokens, the numbers of their lines, and whether tabs separate their columns."""

    tokens: list[Cells]
    numbers: list[int]
    tabs: bool


def read_sentences(
    path: FilePath, encoding: str, header: bool | None
) -> tuple[list[str], list[Sentence]]:
    """The columns' names if the file gives them, and the sentences."""
    lines = [line.rstrip(" \t") for _, line in read_lines(path, encoding=encoding)]
    texts = _texts(lines)
    written = [lines[number - 1].lstrip("\t") for number, _ in _texts(lines[:1000])]
    plain = [line for line in written if not line.lstrip(" ").startswith("#")] or written
    tabs = 2 * sum("\t" in line for line in plain) >= len(plain)
    if tabs and all(map(_ALL_QUOTED.fullmatch, plain)):
        texts = _texts(lines := list(map(_unquoted, lines)))
    names, start = _find_header(texts, tabs, header)
    for number, text in texts:
        if declared := text[0] == "#" and _GLOBAL_COLUMNS.match(text):
            if names and names != declared[1].lower().split():
                raise file_error(path, number, "these columns differ from those named above.")
            names = declared[1].lower().split()

    numbers = [number for number, _ in texts if number > start]
    cuts = [k for k, number in enumerate(numbers) if not k or numbers[k - 1] + 1 < number]
    reader = _Sentences(path, lines, numbers, tabs, len(names))
    sentences = (reader.read(numbers[k:end]) for k, end in pairwise([*cuts, len(numbers)]))
    return names, [sentence for sentence in sentences if sentence.tokens]


def _texts(lines: list[str]) -> list[Line]:
    """Those that don't separate sentences, without their indentation."""
    return [
        (number, text)
        for number, line in enumerate(lines, 1)
        if (text := line.lstrip(" \t")) and (text[0] != "-" or text[:10].upper() != "-DOCSTART-")
    ]


def _unquoted(line: str) -> str:
    """A line from a spreadsheet that quotes every cell."""
    if not _ALL_QUOTED.fullmatch(line):
        return line
    return "\t".join(cell[1:-1].replace('""', '"') for cell in line.split("\t")).rstrip("\t")


def _fields(line: str, tabs: bool) -> Cells:
    if tabs:
        fields = line.lstrip("\t").split("\t")
        return tuple([field.strip(" ") or field for field in fields] if " " in line else fields)
    return tuple(filter(None, line.replace("\t", " ").split(" ")))


def _is_title(fields: Sequence[str]) -> bool:
    """Whether a line among tab-separated ones is prose, and not a token typed with spaces."""
    words = fields[0].split()
    return len(fields) == 1 and len(words) > 1 and (_is_prose(words) or words[-1].isdigit())


def _find_header(texts: list[Line], tabs: bool, header: bool | None) -> tuple[list[str], int]:
    """The names in the header, and how many lines it ends."""
    rows = [(number, _fields(text, tabs)) for number, text in texts[:1000] if text[0] != "#"]
    if header is False or not rows:
        return [], 0
    for place, (number, fields) in enumerate(rows[:MOST_TITLES]):
        names = [re.sub(r"[ _-]", "", field.lower()).removesuffix("id") or "id" for field in fields]
        usual = len(names) > 1 and all(map(_COLUMN_NAME.fullmatch, names))
        # In "word POS", the second may be a tag like any other.
        if usual and not any(other[-1] == fields[-1] for at, other in rows if at != number):
            below_titles = all(
                len(other) != len(fields) or (at < number - 1 and WORD.fullmatch(other[-1]))
                for at, other in rows[:place]
            )
            if below_titles:
                return [field.lower() for field in fields], number
    titles = [*takewhile(lambda row: tabs and _is_title(row[1]), rows)]
    if not header or len(titles) == len(rows):
        return [], titles[-1][0] if 0 < len(titles) <= MOST_TITLES else 0
    rows = rows[len(titles) :]
    number, fields = rows[0]
    fits = rows[1:] and len(rows[1][1]) == len(fields)
    return [field.lower() for field in fields] if fits else [], number


class _Sentences:
    """Judges each line that starts with "#" by the tokens that don't."""

    def __init__(
        self, path: FilePath, lines: list[str], numbers: list[int], tabs: bool, width: int
    ) -> None:
        self._path, self._lines, self._tabs = path, lines, tabs
        self._split = {number: _fields(lines[number - 1], tabs) for number in numbers}
        self._plain = [fields for fields in self._split.values() if fields[0][:1] != "#"]
        self._width = width or (len(self._plain[0]) if self._plain else 0)
        self._numbered = len(self._plain[0]) > 2 if self._plain else False
        self._numbered &= all(fields[0][0].isdigit() for fields in self._plain[:100])
        self._column = cache(self._values)

    def _values(self, column: int) -> tuple[set[str], bool, bool]:
        """A column's values, counting from the end, and whether any are words or numbers."""
        values = {fields[column] for fields in self._plain if len(fields) > -column}
        return values, any(map(WORD.fullmatch, values)), any(map(str.isdigit, values))

    def read(self, numbers: list[int]) -> Sentence:
        split = [self._split[number] for number in numbers]
        width = max([len(fields) for fields in split if fields[0][:1] != "#"], default=self._width)
        tokens: list[Cells] = []
        kept: list[int] = []
        for number, fields in zip(numbers, split, strict=True):
            line = self._lines[number - 1]
            if not self._tabs and len(fields) == width - 1 and re.match(r"  \S", line):
                # A space as a token, and then the space that separates it.
                fields = (" ", *fields)
            elif fields[0][:1] == "#" and self._is_comment(number, line.lstrip(), width, not kept):
                continue
            tokens.append(fields)
            kept.append(number)
        return Sentence(tokens, kept, self._tabs)

    def _is_comment(self, number: int, text: str, width: int, leading: bool) -> bool:
        fields = self._split[number]
        if self._numbered or _DIRECTIVE.match(text) or (len(fields) == 1 and leading):
            return True
        if (leading and _METADATA.match(text)) or re.match(r"#+ +\S", fields[0]):
            return True
        if width and len(fields) != width:
            # Within a sentence, a hashtag that lacks a column is a fault and not a remark.
            return leading or not fields[0].strip("#") or len(fields) > width or " " in fields[0]
        if self._tabs or not self._plain:
            return not self._tabs and not width and len(fields) > 1 and _is_prose(fields)
        for column in range(1 - len(fields), 0):
            values, words, numbers = self._column(column)
            if (WORD.fullmatch(fields[column]) and not words) or (
                column == -1 and leading and fields[-1].isdigit() and not numbers
            ):
                return True
        values, words, _ = self._column(-1)
        if leading and fields[0] == "#" and fields[-1] not in values and _is_prose(fields):
            cause = (
                f"{text[:40]!r} may be a comment or a token. Write a comment as '# key = value', "
                "or separate the columns by tabs."
            )
            raise file_error(self._path, number, cause)
        return False


def _is_prose(fields: Sequence[str]) -> bool:
    return WORD.fullmatch(fields[-1]) is not None
