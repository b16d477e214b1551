"""Telling the tokens of a CoNLL file from its comments, titles and header."""

import re
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from gramian.io._text import MOST_TITLES, FilePath, Line, file_error, read_lines

# Prose, which few tags look like.
WORD = re.compile(r"[A-Z]?[a-z][^\sA-Z]*")

_SPACES = re.compile(r"[ \t]+")
_ALL_QUOTED = re.compile(r'"[^\t]*"(\t"[^\t]*")+')
_GLOBAL_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)", re.IGNORECASE)
_DIRECTIVE = re.compile(r"#(begin|end) document\b|# +new(doc|par)\b|#new(doc|par)($| id\b)", re.I)
_METADATA = re.compile(r"#+ *[\w.:-]+( [\w.:-]+)* =(\s|$)|#+ +[\w.:-]+(=|: )")
_COLUMN_NAME = re.compile(
    "id|index|words?|tokens?|form|text|lemma|[ux]?pos|postag|chunk|tags?|labels?|ner?|entity|bio|"
    "iob|feats|head|deprel|deps|misc|sentence"
)


class Row(NamedTuple):
    number: int
    fields: list[str]
    tabs: bool


def read_rows(
    path: FilePath, encoding: str, header: bool | None
) -> tuple[list[str], list[list[Row]]]:
    """The columns' names if the file gives them, and the tokens of each sentence."""
    lines = [(number, line.rstrip(" \t")) for number, line in read_lines(path, encoding=encoding)]
    texts = [(number, text) for number, line in lines if (text := _text(line))]
    written = [line.lstrip("\t") for _, line in lines[:1000] if _text(line)]
    plain = [line for line in written if not line.lstrip(" ").startswith("#")] or written
    tabs = 2 * sum("\t" in line for line in plain) >= len(plain)
    if tabs and all(map(_ALL_QUOTED.fullmatch, plain)):
        lines = [(number, _unquoted(line)) for number, line in lines]
        texts = [(number, text) for number, line in lines if (text := _text(line))]
    names, start = _find_header(texts, tabs, header)
    for number, text in texts:
        if declared := text[0] == "#" and _GLOBAL_COLUMNS.match(text):
            if names and names != declared[1].lower().split():
                raise file_error(path, number, "these columns differ from those named above.")
            names = declared[1].lower().split()

    blocks: list[list[Line]] = [[]]
    for number, line in lines[start:]:
        if _text(line):
            blocks[-1].append((number, line))
        elif blocks[-1]:
            blocks.append([])
    sentences = _Sentences(path, blocks, tabs, len(names))
    return names, [rows for block in blocks if (rows := sentences.tokens(block))]


def _text(line: str) -> str:
    text = line.lstrip(" \t")
    return "" if text[:10].upper() == "-DOCSTART-" else text


def _unquoted(line: str) -> str:
    """A line from a spreadsheet that quotes every cell."""
    if not _ALL_QUOTED.fullmatch(line):
        return line
    return "\t".join(cell[1:-1].replace('""', '"') for cell in line.split("\t")).rstrip("\t")


def _fields(line: str, tabs: bool) -> list[str]:
    if tabs:
        fields = line.lstrip("\t").split("\t")
        return [field.strip(" ") or field for field in fields] if " " in line else fields
    return _SPACES.split(line.lstrip(" \t"))


def _is_title(fields: list[str]) -> bool:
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

    def __init__(self, path: FilePath, blocks: list[list[Line]], tabs: bool, width: int) -> None:
        self._path, self._tabs = path, tabs
        self._split = {number: _fields(line, tabs) for block in blocks for number, line in block}
        self._plain = [fields for fields in self._split.values() if fields[0][:1] != "#"]
        self._width = width or (len(self._plain[0]) if self._plain else 0)
        self._numbered = len(self._plain[0]) > 2 if self._plain else False
        self._numbered &= all(fields[0][0].isdigit() for fields in self._plain[:100])
        self._column = cache(self._values)

    def _values(self, column: int) -> tuple[set[str], bool, bool]:
        """A column's values, counting from the end, and whether any are words or numbers."""
        values = {fields[column] for fields in self._plain if len(fields) > -column}
        return values, any(map(WORD.fullmatch, values)), any(map(str.isdigit, values))

    def tokens(self, block: list[Line]) -> list[Row]:
        split = [self._split[number] for number, _ in block]
        width = max((len(fields) for fields in split if fields[0][:1] != "#"), default=self._width)
        rows: list[Row] = []
        for (number, line), fields in zip(block, split, strict=True):
            if not self._tabs and len(fields) == width - 1 and re.match(r"  \S", line):
                # A space as a token, and then the space that separates it.
                fields = [" ", *fields]
            elif fields[0][:1] == "#" and self._is_comment(number, line.lstrip(), width, not rows):
                continue
            rows.append(Row(number, fields, self._tabs))
        return rows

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


def _is_prose(fields: list[str]) -> bool:
    return WORD.fullmatch(fields[-1]) is not None
