"""Readers for sequences and for parse trees."""

import re

from gramian.io._text import MOST_TITLES, FilePath, Line, file_error, read_lines

# Enough for any human chromosome on one line.
_LONGEST_SEQUENCE_LINE = 1 << 28
_NOT_A_RESIDUE = re.compile(r"[^A-Za-z*.?~-]")
# Residues come in one case, unless they are nucleotides with masked repeats.
_RESIDUES = re.compile(r"[A-Za-z*.?~-]*|[^a-z]*|[ACGTUNacgtun\W\d]*")
_BRACKET = re.compile(r"[()]")
_SPACES = re.compile(r"\s+", re.ASCII)
# The last is how the Penn Treebank's files start their notice.
_TREE_COMMENTS = ("#", ";", "%", "//", "*x*")
# Inside a tree, a mark alone or beside a bracket is a leaf.
_INNER_COMMENT = re.compile(r"\s*(?:#+|;+|%+|//) +[^\s()][^()]*")


def read_fasta(
    path: FilePath, *, upper: bool = True, encoding: str = "utf-8"
) -> tuple[list[str], list[str]]:
    """Read the sequences of a FASTA file, and their headers.

    A sequence may be wrapped over any number of lines, or be empty. It consists of letters and
    the signs ``* - . ? ~``. Spaces in it, blank lines, a title above the first header, and lines
    that start with ";" or "#" are skipped. A line may have up to 2**28 characters.

    Parameters
    ----------
    path : str or Path
        The file may be compressed.
    upper : bool, default=True
        Whether to put the sequences in upper case. Kernels tell "a" from "A", and many files
        use lower case only to mark repeats.
    encoding : str, default="utf-8"
        A byte order mark overrides it.

    Returns
    -------
    sequences : list of str
    headers : list of str
        The whole line after each ">". Headers may repeat.

    Raises
    ------
    ValueError
        It names the file, the line and what is wrong there.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_fasta
    >>> _ = Path("sites.fa").write_text(">bound\\nACGT\\nacg\\n>free\\nTTGA\\n")
    >>> read_fasta("sites.fa")
    (['ACGTACG', 'TTGA'], ['bound', 'free'])
    """
    headers: list[str] = []
    sequences: list[str] = []
    parts: list[str] = []
    titles: list[ValueError] = []
    for number, line in read_lines(path, encoding=encoding, longest=_LONGEST_SEQUENCE_LINE):
        line = line.strip()
        if not line or line[0] in ";#":
            continue
        if line[0] == ">":
            if headers:
                sequences.append("".join(parts))
            headers.append(line[1:].strip())
            parts = []
            continue
        if not headers:
            hint = " This looks like FASTQ." if line[0] == "@" else ""
            cause = f"expected a header that starts with '>', but found {line[:30]!r}.{hint}"
            titles.append(file_error(path, number, cause))
            if line[0] == "@" or ">" in line or _RESIDUES.fullmatch(line) or titles[MOST_TITLES:]:
                raise titles[0]
            continue
        if not (line.isascii() and line.isalpha()):
            line = "".join(line.split())
            if bad := _NOT_A_RESIDUE.search(line):
                hint = " A header must start its own line." if bad[0] == ">" else ""
                raise file_error(path, number, f"{bad[0]!r} can't be part of a sequence.{hint}")
        parts.append(line.upper() if upper else line)
    if headers:
        sequences.append("".join(parts))
    elif titles:
        raise titles[0]
    return sequences, headers


def read_trees(path: FilePath, *, encoding: str = "utf-8") -> list[str]:
    """Read bracketed trees, one a line or indented over several.

    Blank lines, a title without brackets above the first tree, and comments that start with "#",
    ";", "%" or "//" are skipped. A line may have up to 2**26 characters.

    Parameters
    ----------
    path : str or Path
        The file may be compressed.
    encoding : str, default="utf-8"
        A byte order mark overrides it.

    Returns
    -------
    trees : list of str
        Each on one line with single spaces, as `ParseTree` and nltk's `Tree.fromstring` take it.

    Raises
    ------
    ValueError
        It names the file, the line and what is wrong there.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_trees
    >>> _ = Path("parses.mrg").write_text("(S (NP it)\\n   (VP rains))\\n(NP (N rain))\\n")
    >>> read_trees("parses.mrg")
    ['(S (NP it) (VP rains))', '(NP (N rain))']
    """
    trees: list[str] = []
    parts: list[str] = []
    titles: list[Line] = []
    depth = opened = 0
    for number, line in read_lines(path, encoding=encoding):
        if not (trees or depth or _BRACKET.search(line)) and len(titles) < MOST_TITLES:
            if (text := line.strip()) and not text.startswith(_TREE_COMMENTS):
                titles.append((number, text))
            continue
        if depth and _INNER_COMMENT.fullmatch(line):
            continue
        start = 0
        for bracket in _BRACKET.finditer(line):
            if not depth:
                if _is_comment(path, number, line[start : bracket.start()]):
                    break
                if bracket[0] == ")":
                    raise file_error(path, number, "unbalanced brackets: a ')' closes nothing.")
                start, opened = bracket.start(), number
            depth += 1 if bracket[0] == "(" else -1
            if not depth:
                tree = _SPACES.sub(" ", " ".join([*parts, line[start : bracket.end()]]))
                trees.append(tree.replace(" )", ")"))
                parts, start = [], bracket.end()
        if depth:
            parts.append(line[start:])
        else:
            _is_comment(path, number, line[start:])
    if depth:
        cause = f"unbalanced brackets: the tree that starts here lacks {depth} ')'."
        raise file_error(path, opened, cause)
    if titles and not trees:
        _is_comment(path, *titles[0])
    return trees


def _is_comment(path: FilePath, number: int, outside: str) -> bool:
    """Check that text outside the brackets is blank or starts a comment, and say which."""
    outside = outside.strip()
    if outside and not outside.startswith(_TREE_COMMENTS):
        raise file_error(path, number, f"{outside[:30]!r} is outside the brackets of any tree.")
    return bool(outside)
