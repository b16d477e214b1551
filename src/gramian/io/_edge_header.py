"""Finding where the edges of a file start, and which column is which."""

import csv
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from gramian._runtime import Array
from gramian.io._edge_lines import Layout, edge_fields, is_marked, named_content
from gramian.io._table import Head, content, find_delimiter, is_number, split_fields
from gramian.io._text import MOST_TITLES, FilePath, file_error

HEADER_ADVICE = "Pass header=True to skip the line, or header=False to keep it."


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SOURCES = _words("source src from start origin sender citing follower parent u 1")
_TARGETS = _words(
    "target tgt trg dst dest destination to end receiver recipient cited followee followed child "
    "v 2"
)
_WEIGHTS = _words("weight weights edgeweight")
_INDEXES = _words("id index idx unnamed0 edge edgeid row no") | {""}
_NOT_WEIGHTS = _words("time timestamp date datetime year label type")
_NODES = _words(
    "node vertex id name user friend person item author coauthor paper gene protein drug actor "
    "movie page account customer product member neighbor neighbour contact head tail subject "
    "object employee manager buyer seller hashtag tag word entity"
)
_MISSING = _words("na null none")


class _Row(NamedTuple):
    number: int
    text: str
    fields: list[str]


def _key(field: str) -> str:
    """A column's name, so that "FromNodeId", "from_id" and "From" are the same."""
    key = re.sub(r"[\W_]", "", field.lower())
    return re.sub(r"^(node|vertex|id)+|(node|vertex|id|name)+$", "", key) or key


def _role(fields: list[str], role: frozenset[str]) -> int | None:
    """The one column with such a name. Words go before the digit of "node1"."""
    keys = {j: _key(field) for j, field in enumerate(fields) if not is_number(field)}
    found = [j for j, key in keys.items() if key in role]
    found = [j for j in found if keys[j] in ("source", "target")] or found
    return found[0] if len(found) == 1 else None


def _names_ends(fields: list[str]) -> bool:
    return _role(fields, _SOURCES) is not None and _role(fields, _TARGETS) is not None


def _is_column_word(field: str) -> bool:
    key = _key(field)
    known = key in _SOURCES or key in _TARGETS or key in _NODES or key[:-1] in _NODES
    return known and not is_number(field) and field[0] not in "#@%"


def _is_usual_header(fields: list[str]) -> bool:
    return _names_ends(fields) or sum(map(_is_column_word, fields)) > 1


def _shape(name: str) -> str:
    """What "n1" shares with "n2", and "a" with "b"."""
    return "a" if len(name) == 1 and name.isalpha() else re.sub(r"\d+", "0", name)


def find_layout(
    path: FilePath, head: Head, names: bool, weighted: bool, header: bool | None
) -> tuple[Layout, int]:
    """The layout, and the number of the line from which to read edges."""
    delimiter, rows = _rows(path, head, names)
    if not rows:
        return Layout(delimiter, names, ragged=not weighted), 1
    first, *body = rows[_count_titles(rows, names) :]
    if names and header is None:
        verdict = _is_header_of_names(first.fields, body, delimiter is None)
    else:
        verdict = _is_header_of_numbers(first.fields, body) if header is None else header
    titled = verdict or (verdict is None and _names_ends(first.fields))
    labels = first.fields if titled else _commented_header(head, first, delimiter, header)
    if not names and delimiter == "\t" and not labels:
        # Numbers hold no spaces, and people line them up with several tabs.
        delimiter = None
        first = first._replace(fields=edge_fields(first.text, None))
    width = len(labels or first.fields)
    if width < 2 or (width > 3 and weighted and not labels):
        advice = "Pass weighted=False to read only the first two." if width > 3 else ""
        cause = f"expected two nodes and perhaps a weight, but found {first.text[:60]!r}. {advice}"
        raise file_error(path, first.number, cause.strip())
    data = body if titled else [first, *body]
    if header is None and data and len(data[0].fields) > max(len(labels), 2):
        _refuse_row_numbers(path, data)
    columns = (0, 1, 2)[: min(width, 2 + weighted)]
    if labels:
        columns = _columns(path, first.number, labels, data, weighted)
    guessed = tuple(first.fields) if verdict and header is None else ()
    layout = Layout(delimiter, names, width, columns, not weighted, guessed, verdict is None)
    return layout, first.number + bool(verdict)


def _rows(path: FilePath, head: Head, names: bool) -> tuple[str | None, list[_Row]]:
    """The delimiter, and the first lines that are not comments."""
    texts = [text for _, line in head.lines if (text := content(line))]
    if names:
        texts = [named_content(line, ",") for _, line in head.lines if content(line)]
        if len(texts) < 2:
            texts += [line for _, line in head.lines if is_marked(line)]
    delimiter = head.separator or find_delimiter(texts)
    rows = []
    for number, line in head.lines:
        if text := named_content(line, delimiter) if names else content(line):
            try:
                rows.append(_Row(number, text, edge_fields(text, delimiter)))
            except csv.Error as error:
                raise file_error(path, number, str(error)) from None
            # pandas gives its index a column without a name.
            if line[0] == delimiter == "\t" and _is_usual_header(rows[-1].fields):
                rows[-1].fields.insert(0, "")
    if not names:
        return delimiter, rows
    plain = [len(row.fields) for row in rows if not is_marked(row.text) and row.fields[1:]]
    widths = Counter(plain or [len(row.fields) for row in rows if row.fields[1:]] or [2])
    width = widths.most_common(1)[0][0]

    def is_comment(row: _Row) -> bool:
        try:
            layout = Layout(delimiter, True, width)
            short = delimiter is None and len(row.fields) < width
            bare = [row.fields[0][1:], *row.fields[1:]]
            return short or _is_usual_header(bare) or layout.is_comment(row.fields)
        except ValueError as error:
            raise file_error(path, row.number, str(error)) from None

    return delimiter, [row for row in rows if not (is_marked(row.text) and is_comment(row))]


def _count_titles(rows: list[_Row], names: bool) -> int:
    """How many lines stand above the table. None of them could be one of its edges."""
    for start in range(min(len(rows) - 1, MOST_TITLES), 0, -1):
        first, body = rows[start], rows[start + 1 :]
        if len(first.fields) < 2:
            continue
        if names:
            headed = _is_usual_header(first.fields) or _is_header_of_names(first.fields, body)
        else:
            headed = _is_header_of_numbers(first.fields, body)
        set_apart = first.number > rows[start - 1].number + 1
        if all(_is_title(row, first, names, bool(headed), set_apart) for row in rows[:start]):
            return start
    return 0


def _is_title(row: _Row, first: _Row, names: bool, headed: bool, set_apart: bool) -> bool:
    if not re.search(r"[^\W\d_]{2}", row.text) or _is_usual_header(row.fields[:2]):
        return False
    if _names_ends(row.fields) and len(row.fields) >= len(first.fields):
        return False
    numeric = [is_number(field) for field in row.fields[:2]]
    if len(row.fields) == 1:
        return not names or headed or set_apart or len(row.text.split()) > 2
    if all(numeric):
        return False
    if len(row.fields) != len(first.fields):
        if set_apart and len(row.fields) > len(first.fields) and not is_number(row.fields[-1]):
            return True
        return headed or not (names or numeric[0] or len(row.fields) > len(first.fields) > 2)
    return headed and _is_usual_header(first.fields) and (set_apart or not names)


def _is_header_of_numbers(fields: list[str], body: list[_Row]) -> bool:
    if _is_unnamed_index(fields, body):
        return True
    words = [field for field in fields if field]
    return len(words) > 1 and not any(
        is_number(field) or not re.match(r"[\W_]{0,2}[^\W\d_]", field) for field in words
    )


def _is_header_of_names(fields: list[str], body: list[_Row], spaced: bool = False) -> bool | None:
    """None if only the whole file can tell."""
    if _is_unnamed_index(fields, body) or any(_key(field) in _WEIGHTS for field in fields[2:]):
        return True
    if not body:
        return _is_usual_header(fields)
    others = [row.fields for row in body if row.fields != fields]
    nodes = {name for row in others for name in row[:2]}
    shapes = {_shape(name) for name in nodes - set(fields)}
    alike = all(_shape(name) in shapes for name in fields[:2])
    if any(map(is_number, fields)) or (alike and (fields != ["u", "v"] or nodes & {"u", "v"})):
        return False
    if fields[2:] and _is_usual_header(fields):
        return True
    if not nodes.isdisjoint(fields[:2]):
        return None if _names_ends(fields) else False
    # A word above a column of numbers names it.
    for column, field in enumerate(fields):
        cells = [row[column] for row in others if row[column:]]
        if cells and all(map(is_number, cells)) and _key(field) not in _MISSING and field:
            if column > 1 or all(map(is_number, nodes)):
                return not field.startswith(("#", "{"))
            return None
    # Between spaces, "#my comment" is as doubtful as a header.
    words = [fields[0].lstrip("#%" if spaced else ""), *fields[1:]]
    return None if all(re.match(r"[^\W\d]", word) for word in words) else False


def drops_first_edge(path: FilePath, line: int, edges: Array, ids: list[str]) -> bool:
    """Whether the first of these edges between names is a header, whose names no edge shares."""
    first = [ids[end] for end in edges[0]]
    repeats = (edges == edges[0]).all(axis=1)
    others = edges[~repeats]
    shared = bool((others <= edges[0].max()).any())
    if _is_usual_header(first) and not shared:
        if repeats[1:].any():
            raise file_error(path, line, "this header is repeated further down. Remove it there.")
        return True
    if not _names_ends(first):
        if shared or not len(others):
            return False
        # A pair that touches nothing else stands out only where few do.
        lone = (np.bincount(others.ravel())[others] == 1).all(axis=1)
        if lone.mean() >= 0.5 and not any(map(_is_column_word, first)):
            return False
    cause = f"{first[0][:40]!r} and {first[1][:40]!r} may be nodes or a header. {HEADER_ADVICE}"
    raise file_error(path, line, cause)


def _commented_header(
    head: Head, first: _Row, delimiter: str | None, header: bool | None
) -> list[str]:
    """The columns' names in a comment above the edges, where NumPy and SNAP put them."""
    above = [line.strip() for number, line in head.lines if number < first.number and line.strip()]
    if header is None and above and above[-1][0] in "#%":
        text = above[-1].lstrip("#% ").replace('"', "")
        fields = split_fields(text, delimiter if delimiter and delimiter in text else None)
        if len(fields) == len(first.fields) and _names_ends(fields):
            return fields
    return []


def _counts_rows(rows: list[_Row]) -> bool:
    column = [row.fields[0] for row in rows]
    return any(column == [str(i + base) for i in range(len(rows))] for base in (0, 1))


def _is_unnamed_index(fields: list[str], body: list[_Row]) -> bool:
    return len(fields) > 2 and not fields[0] and bool(body) and _counts_rows(body)


def _refuse_row_numbers(path: FilePath, rows: list[_Row]) -> None:
    if len(rows) < 6 or not _counts_rows(rows) or any(len(row.fields) < 3 for row in rows):
        return
    # Paths and rings count their rows too, and no node's number has a fraction.
    steps = sum(row.fields[1] == str(int(row.fields[0]) + 1) for row in rows)
    weights = any(re.match(r"-|\{|\d*\.\d", row.fields[2]) for row in rows)
    if steps < len(rows) - 1 and not weights:
        cause = (
            "the first column counts the rows, so it may be an index. Name the columns in a "
            "header, such as 'index,source,target', or pass header=False if it holds nodes."
        )
        raise file_error(path, rows[0].number, cause)


def _columns(
    path: FilePath, line: int, labels: list[str], rows: list[_Row], weighted: bool
) -> tuple[int, ...]:
    """The columns of the source, the target and perhaps the weight, going by their names."""
    keys = [re.sub(r"[\W_]", "", label.lower()) for label in labels]
    source, target = _role(labels, _SOURCES), _role(labels, _TARGETS)
    weight = _role(labels, _WEIGHTS) if labels[2:] else None
    free = [j for j in range(len(labels)) if j != weight]
    if source is None or target is None:
        if keys[0] in _INDEXES and len(free) > 2:
            if keys[0] == "id" and not _counts_rows(rows):
                cause = "'id' may be a node or an index. Name the nodes 'source' and 'target'."
                raise file_error(path, line, cause)
            free = free[1:]
        source, target = free[1::-1] if free[0] == target or free[1] == source else free[:2]
    if not weighted:
        return source, target
    if weight is None:
        others = [j for j in free if j not in (source, target) and keys[j] not in _INDEXES]
        if not others:
            return source, target
        weight = others[0]
        if others[1:] or weight < max(source, target) or keys[weight] in _NOT_WEIGHTS:
            cause = (
                f"{labels[weight][:40]!r} may not be a weight. Name the column of weights "
                "'weight', or pass weighted=False to read only the nodes."
            )
            raise file_error(path, line, cause)
    return source, target, weight
