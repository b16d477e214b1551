"""The reader for CoNLL column files and CoNLL-U."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple

from gramian.io._conll_lines import WORD, Sentence, read_sentences
from gramian.io._text import FilePath, file_error

_CONLLU = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_OTHER_ID = re.compile(r"[0-9]+[-.][0-9]+")
_WORD_NAMES = ("form", "word", "token", "words", "tokens", "text")

Column = int | str


class _Layout(NamedTuple):
    names: list[str]
    ids: int | None  # The column that numbers the tokens.
    word: int


def read_conll(
    path: FilePath,
    *,
    columns: Column | Sequence[Column] | None = None,
    label: Column | None = None,
    header: bool | None = None,
    encoding: str = "utf-8",
) -> tuple[list[list[Any]], list[list[str]]]:
    """Read sentences and their tags from a CoNLL column file or from CoNLL-U.

    A line is a token, and a blank line ends a sentence. The tokens of a sentence have the same
    number of columns. These are separated by tabs if at least half the tokens have one, and
    otherwise by white space. Comments, "-DOCSTART-" lines, multiword ranges and empty nodes are
    skipped. A line that starts with "#" is a token if it has a token's columns and doesn't read as
    a remark.

    Parameters
    ----------
    path : str or Path
        The file may be compressed.
    columns : int, str or list of them, default=None
        The column that gives each token, or several that give it as a tuple. They may go by the
        names in a header or in "# global.columns", or by those of CoNLL-U: "id", "form", "lemma",
        "upos", "xpos", "feats", "head", "deprel", "deps" and "misc". The default is the word:
        "form", or the column after one that numbers the tokens, or else the first.
    label : int or str, default=None
        The column of the tags. The default is "upos", or else the last column.
    header : bool, default=None
        Whether the first line names the columns. None recognises usual names such as "word" and
        "tag", and refuses a first line that is unlike every other.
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
    names, blocks = read_sentences(path, encoding, header)
    if not blocks:
        return [], []
    layout = _find_layout(names, blocks)
    single = isinstance(columns, str) or not isinstance(columns, Iterable)
    chosen: Any = [layout.word if columns is None else columns] if single else columns
    if label is None:
        label = "upos" if "upos" in layout.names else -1
    _check_widths(path, blocks, layout, label == -1)
    if header is None and not layout.names:
        _refuse_title(path, blocks)
    width = min(len(block.tokens[0]) for block in blocks)
    *wanted, tag = (_index(column, width, layout.names, path) for column in [*chosen, label])

    sentences: list[list[Any]] = []
    tags = []
    for tokens, numbers, _ in blocks:
        if (ids := layout.ids) is not None:
            plain = [t[ids].isdecimal() or not _OTHER_ID.fullmatch(t[ids]) for t in tokens]
            tokens, numbers = list(compress(tokens, plain)), list(compress(numbers, plain))
            if layout.names == _CONLLU or columns is None:
                _check_ids(path, [token[ids] for token in tokens], numbers, layout.names == _CONLLU)
        cells = [list(map(itemgetter(j), tokens)) for j in (*wanted, tag)]
        if not all(map(all, cells)):
            for number, token in zip(numbers, tokens, strict=True):
                if empty := [j for j in (*wanted, tag) if not token[j]]:
                    raise file_error(path, number, f"column {empty[0]} is empty.")
        if tokens:
            sentences.append(cells[0] if single else [row[:-1] for row in zip(*cells, strict=True)])
            tags.append(cells[-1])
    return sentences, tags


def _find_layout(names: list[str], blocks: list[Sentence]) -> _Layout:
    first = blocks[0].tokens[0]
    if not names and len(first) == 10 and re.fullmatch(r"1|1-[0-9]+|0\.1", first[0]):
        names = _CONLLU
    if "id" in names and "form" in names:
        return _Layout(names, names.index("id"), names.index("form"))
    # CoNLL-2012 has the document and its part before the token's number.
    shares = {j: _counting(blocks[:100], j) for j in range(min(3, len(first) - 2))}
    ids = max((j for j in shares if shares[j] > 0.5), key=shares.__getitem__, default=None)
    word = 0 if ids is None else ids + 1
    return _Layout(names, ids, next((names.index(n) for n in _WORD_NAMES if n in names), word))


def _counting(blocks: list[Sentence], column: int) -> float:
    """The share of tokens that this column numbers, with the columns before it unchanged."""
    if column and all(len(block.tokens) == 1 for block in blocks):
        return 0.0
    hits = total = 0
    last: int | None = None
    for tokens, _, _ in blocks:
        for place, fields in enumerate(tokens):
            cell = fields[column] if fields[column:] else ""
            if _OTHER_ID.fullmatch(cell):
                continue
            value = int(cell) if cell.isdecimal() and len(cell) < 19 else None
            follows = last is not None and value == last + 1
            starts = value in (0, 1) and (
                not place or "-" in "".join(tokens[0][column : column + 1])
            )
            hits += (follows or starts) and fields[:column] == tokens[0][:column]
            total, last = total + 1, value
    return hits / max(total, 1)


def _check_widths(path: FilePath, blocks: list[Sentence], layout: _Layout, by_last: bool) -> None:
    counts = Counter(len(token) for block in blocks for token in block.tokens)
    usual = len(layout.names) or counts.most_common(1)[0][0]
    if usual == 1:
        cause = "expected a token and its tag, separated by white space."
        raise file_error(path, blocks[0].numbers[0], cause)
    if counts.keys() == {usual}:
        return
    known: list[set[str]] = []
    for tokens, numbers, tabs in blocks:
        width = len(tokens[0])
        # One token by itself is more likely damaged than a sentence with columns of its own.
        own = not layout.names and width > layout.word + 1
        own = own and (layout.ids is not None or len(tokens) > 1)
        if not own or usual in map(len, tokens):
            width = usual
        for number, token in zip(numbers, tokens, strict=True):
            if len(token) != width:
                kind = "tab-separated " if tabs else ""
                cause = f"expected {width} {kind}columns, but found {len(token)}."
                raise file_error(path, number, cause)
        if width < usual and by_last:
            rows = (token for block in blocks for token in block.tokens if len(token) == usual)
            known = known or [set(column) for column in zip(*rows, strict=True)]
            last = {token[-1] for token in tokens}
            if last.isdisjoint(known[-1]) and not last.isdisjoint(known[width - 1] - {"-", "_"}):
                cause = (
                    f"this sentence has {width} columns for {usual}, and seems to lack its tags."
                )
                raise file_error(path, numbers[0], cause)


def _refuse_title(path: FilePath, blocks: list[Sentence]) -> None:
    first, *others = (token[-1] for block in blocks for token in block.tokens)
    unlike = WORD.fullmatch(first) and (len(others) >= 20 or len(blocks[0].tokens) == 1)
    if unlike and others and not any(map(WORD.fullmatch, others)):
        cause = (
            f"{first[:40]!r} is unlike every tag, so this may be a header or a title. "
            "Pass header=True to skip the line, or header=False to keep it."
        )
        raise file_error(path, blocks[0].numbers[0], cause)


def _check_ids(path: FilePath, ids: list[str], numbers: list[int], from_one: bool) -> None:
    start = int(ids[0]) if ids and ids[0].isdecimal() and not from_one else 1
    for expected, (number, found) in enumerate(zip(numbers, ids, strict=True), start):
        if found != str(expected) and found.lstrip("0") != str(expected).lstrip("0"):
            hint = " Is a blank line missing?" if found in ("0", "1") else ""
            raise file_error(path, number, f"expected the id {expected}, not {found!r}.{hint}")


def _index(column: object, width: int, names: list[str], path: FilePath) -> int:
    if isinstance(column, str):
        if column.lower() in names:
            return names.index(column.lower())
        has = f"It has {', '.join(names)}"
        has = has if names else "Only CoNLL-U and files with a header have named columns"
        raise ValueError(f"{os.fspath(path)} has no column {column!r}. {has}.")
    if not isinstance(column, Integral):
        raise TypeError(f"A column is a position or a name. Got {column!r}.")
    if not -width <= int(column) < width:
        raise ValueError(f"{os.fspath(path)} has {width} columns, so none has the index {column}.")
    return int(column)
