"""The reader for CoNLL column files and CoNLL-U."""

import os
import re
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from gramian.io._text import FilePath, file_error, read_lines

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_OTHER_ID = re.compile(r"[0-9]+[-.][0-9]+")
_SPACES = re.compile(r"[ \t]+")

Column = int | str


def _fields(line: str, tabs: bool) -> list[str]:
    line = line.strip(" \t")
    return [field.strip(" ") for field in line.split("\t")] if tabs else _SPACES.split(line)


def _is_conllu(fields: list[str]) -> bool:
    return len(fields) == 10 and re.fullmatch(r"1|1-[0-9]+|0\.1", fields[0]) is not None


def _index(column: Any, width: int, conllu: bool, path: FilePath) -> int:
    if isinstance(column, str):
        if conllu and column.lower() in _CONLLU:
            return _CONLLU.index(column.lower())
        names = f"CoNLL-U has {', '.join(_CONLLU)}" if conllu else "Only CoNLL-U has named columns"
        raise ValueError(f"{os.fspath(path)} has no column {column!r}. {names}.")
    if not isinstance(column, Integral):
        raise TypeError(f"A column is a position or a name. Got {column!r}.")
    if not -width <= int(column) < width:
        raise ValueError(f"{os.fspath(path)} has {width} columns, so none has the index {column}.")
    return int(column)


def read_conll(
    path: FilePath,
    *,
    columns: Column | Sequence[Column] | None = None,
    label: Column | None = None,
    encoding: str = "utf-8",
) -> tuple[list[list[Any]], list[list[str]]]:
    """Read sentences and their tags from a CoNLL column file or from CoNLL-U.

    A line is a token, and a blank line ends a sentence. Every token has as many columns as the
    first. They are separated by tabs if the first token's are, and otherwise by white space. Ten
    columns that start with the number 1 are CoNLL-U, whose multiword ranges and empty nodes are
    skipped. So are "-DOCSTART-" lines, and comments. A line that starts with "#" is a comment
    unless it has a token's columns; then, if it starts a sentence, it must also not be of the form
    "# key = value".

    Parameters
    ----------
    path : str or Path
        The file may be compressed with gzip, bzip2 or xz.
    columns : int, str or list of them, default=None
        The column that gives each token, or several that give it as a tuple. CoNLL-U's may go by
        name: "id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps" and "misc".
        The default is the word: "form", or the first column.
    label : int or str, default=None
        The column of the tags. The default is "upos", or the last column.
    encoding : str, default="utf-8"
        A byte order mark overrides it.

    Returns
    -------
    sentences : list of lists of str, or of tuples of str
    tags : list of lists of str

    Raises
    ------
    ValueError
        It names the file, the line and what is wrong there.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_conll
    >>> _ = Path("news.conll").write_text("Rome NNP B-LOC\\nfell VBD O\\n\\nWhy WRB O\\n")
    >>> read_conll("news.conll")
    ([['Rome', 'fell'], ['Why']], [['B-LOC', 'O'], ['O']])
    >>> read_conll("news.conll", columns=[0, 1])[0][1]
    [('Why', 'WRB')]
    """
    lines = list(read_lines(path, encoding=encoding))
    texts = (line.strip(" \t") for _, line in lines)
    tokens = [text for text in texts if text and not text.startswith("-DOCSTART-")]
    first = next((text for text in tokens if text[0] != "#"), None)
    if first is None:
        return [], []
    tabs = "\t" in first
    width, conllu = len(_fields(first, tabs)), _is_conllu(_fields(first, tabs))
    columns = int(conllu) if columns is None else columns
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    chosen: Any = [columns] if single else columns
    wanted = [_index(column, width, conllu, path) for column in chosen]
    tag = _index((3 if conllu else -1) if label is None else label, width, conllu, path)

    sentences: list[list[Any]] = [[]]
    tags: list[list[str]] = [[]]
    for number, line in lines:
        fields = _fields(line, tabs)
        if fields == [""] or fields[0].startswith("-DOCSTART-"):
            if sentences[-1]:
                sentences.append([])
                tags.append([])
            continue
        if fields[0].startswith("#"):
            metadata = not sentences[-1] and not tabs and "=" in fields[1:]
            if conllu or len(fields) != width or metadata:
                continue
        if width == 1:
            raise file_error(
                path, number, "expected a token and its tag, separated by white space."
            )
        if len(fields) != width:
            kind = "tab-separated " if tabs else ""
            cause = (
                f"expected {width} {kind}columns, as the first token has, but found {len(fields)}."
            )
            raise file_error(path, number, cause)
        if conllu and _OTHER_ID.fullmatch(fields[0]):
            continue
        if conllu and fields[0] != str(expected := len(sentences[-1]) + 1):
            hint = " Is a blank line missing?" if fields[0] == "1" else ""
            raise file_error(path, number, f"expected the id {expected}, not {fields[0]!r}.{hint}")
        sentences[-1].append(fields[wanted[0]] if single else tuple(fields[j] for j in wanted))
        tags[-1].append(fields[tag])
    return (sentences, tags) if sentences[-1] else (sentences[:-1], tags[:-1])
