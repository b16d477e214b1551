"""Taking one line of an edge list apart, where a "#" may start a comment or belong to a name."""

import ast
import re
from typing import NamedTuple

from gramian.io._table import (
    SPREADSHEET_ERROR,
    comment_starts,
    content,
    is_number,
    split_fields,
    wrong_width,
)

# The start of a hashtag, or of a comment that lacks its space.
_MARKED = re.compile(r"\s*[#%][^\s#%]")
_NUMBERED = re.compile(r"\s# +[^\s,;|]*\d[^\s,;|]* *($|[,;|\t])")


def is_marked(line: str) -> bool:
    return _MARKED.match(line) is not None


def named_content(line: str, delimiter: str | None) -> str:
    """As `content`, but a "#" that belongs to a name stays."""
    if "#" not in line and "%" not in line:
        return content(line)
    if not (is_marked(line) or content(line)):
        return ""
    for start in comment_starts(line):
        before = split_fields(line[:start], delimiter)
        after_weight = len(before) > 2 and is_number(before[-1])
        as_in_store_1 = delimiter and not after_weight and _NUMBERED.match(line, start)
        if len(before) > 1 and not as_in_store_1:
            return line[:start].strip()
    return line.strip()


def edge_fields(text: str, delimiter: str | None) -> list[str]:
    """The fields, of which the dictionary that networkx writes is one."""
    if text.endswith("}") and "{" in text:
        start, _, data = text.partition("{")
        if len(nodes := split_fields(start, delimiter)) > 1:
            return [*nodes, "{" + data]
    return split_fields(text, delimiter)


class Layout(NamedTuple):
    delimiter: str | None
    names: bool
    width: int = 2
    columns: tuple[int, ...] = (0, 1)  # Of the source, the target and perhaps the weight.
    ragged: bool = False  # Whether lines may have further fields.
    header: tuple[str, ...] = ()  # Kept if it was guessed, to notice it again.
    in_doubt: bool = False  # Whether the first edge may yet turn out to be a header.

    def split(self, line: str) -> list[str]:
        """The source, the target and perhaps the weight. A comment has none."""
        text = named_content(line, self.delimiter) if self.names else content(line)
        if not text:
            return []
        fields = edge_fields(text, self.delimiter)
        if text[0] in "#%" and self.is_comment(fields):
            return []
        if not self._fits(fields):
            raise wrong_width(text, len(fields), self.width)
        if self.header and tuple(fields) == self.header:
            raise ValueError("the header is repeated. If this is an edge, pass header=True.")
        chosen = [fields[column] for column in self.columns]
        if chosen[2:] and chosen[2].startswith("{"):
            chosen[2] = _weight_in(chosen[2])
        return chosen

    def _fits(self, fields: list[str]) -> bool:
        return max(self.columns) < len(fields) and (self.ragged or len(fields) <= self.width)

    def is_comment(self, fields: list[str]) -> bool:
        """Whether a line that starts with a mark such as that of "#ml" is no edge."""
        if SPREADSHEET_ERROR.fullmatch(fields[0]):
            return False
        words = len(fields[0].split()) > 1
        fits = self._fits(fields)
        if fits and self.columns[2:]:
            weight = fields[self.columns[2]]
            fits = is_number(weight) or weight.startswith("{")
        if len(fields) < 2 or re.search("[:=]", fields[0]):
            return True
        if not fits:
            return words or self.delimiter is None
        if words or (self.delimiter is None and len(fields) > self.width):
            raise ValueError(
                f"{fields[0][:40]!r} may be a name or start a comment. Put a name in quotes, or a "
                f"space after a comment's {fields[0][0]!r}."
            )
        return False


def _weight_in(data: str) -> str:
    try:
        return "1" if data == "{}" else repr(ast.literal_eval(data).get("weight", 1))
    except (ValueError, SyntaxError, AttributeError, TypeError, RecursionError, MemoryError):
        raise ValueError(f"{data[:60]!r} is not a dictionary of plain values.") from None
