"""A reader for OpenFst's text format."""

import math
import os
import re
from collections.abc import Hashable, Iterator

from gramian._base import warn
from gramian.io._text import MOST_TITLES, FilePath, file_error, read_lines
from gramian.kernels import Automaton, DivergenceError, Transducer

Row = tuple[int, list[str]]

_LONGEST_LINE = 1 << 20
# Other white space, such as a no-break space, may be a symbol.
_FIELDS = re.compile(r"[^ \t]+").findall
_WHOLE = re.compile(r"[0-9]{1,100}").fullmatch
_NUMBER = re.compile(
    r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)", re.I
).fullmatch
_WITH_COMMAS = re.compile(r"([-+]?[0-9][-+.0-9e]*|inf\w*),[-+.,_0-9einfty]+", re.I).fullmatch
_LIKE_A_COST = re.compile(
    r"[-+\u2212\u2013]?(nan|∞|\.?[0-9][-+0-9./e]*[%;,f]?)|BadNumber", re.I
).fullmatch
_BLANK_LABEL = re.compile(r"[0-9]+\t[0-9]+\t(([^ \t]+\t)? \t|\t-?[0-9]*\.[0-9])").match
_OTHER_SEPARATOR = re.compile(r"""["']?[0-9]+["']?[,;|]""").match
# As drawings show an arc, or with a comma in place of a space.
_WITH_COST = re.compile(r".*[^0-9,.][,;]-?[0-9]*\.[0-9]+|.+/-?[0-9]*\.[0-9]+").fullmatch
_GREEK = re.compile("[α-δζ-ω]").fullmatch
_EPSILONS = {"<eps>", "<epsilon>", "<ε>", "@0@", "@_epsilon_symbol_@", "!null", "*eps*"}


def read_fst(
    path: FilePath,
    *,
    transducer: bool = False,
    acceptor: bool | None = None,
    symbols: FilePath | None = None,
    input_symbols: FilePath | None = None,
    numbers: bool | None = None,
    epsilon: str | None = None,
    encoding: str = "utf-8",
) -> Automaton | Transducer:
    """Read a weighted automaton in OpenFst's text format, as `fstprint` writes it.

    An arc is ``source target label [cost]`` in an acceptor, and ``source target input output
    [cost]`` in a transducer. A final state is ``state [cost]``. The first line's state is the
    start, and a cost is the negative natural logarithm of a weight. Reading takes O(lines), apart
    from solving cycles.

    Parameters
    ----------
    path : str or Path
        The file may be compressed.
    transducer : bool, default=False
        Whether to keep both sides, for `Rational`. Otherwise the result is a sample, with a
        transducer's output side.
    acceptor : bool, default=None
        Whether the file's arcs have one label. Needed only if every arc has four fields and the
        last could be a cost or a label.
    symbols : str or Path, default=None
        A table with a symbol and its number on each line. Labels become its symbols, and the one
        with the number 0 is epsilon.
    input_symbols : str or Path, default=None
        The table of the input side, if that is kept and has its own.
    numbers : bool, default=None
        Whether labels are numbers, of which 0 is epsilon, or symbols, of which "0" is an ordinary
        one. By default a side has numbers if all its labels are whole numbers.
    epsilon : str, default=None
        The symbol for epsilon. By default ``<eps>`` and its usual other spellings.
    encoding : str, default="utf-8"
        A byte order mark overrides it.

    Returns
    -------
    Automaton or Transducer

    Raises
    ------
    ValueError
        It names the file, the line and what is wrong there, such as a cycle whose weights don't
        converge.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.io import read_fst
    >>> _ = Path("heard.txt").write_text("0 1 ice 0.36\\n0 1 I 1.2\\n1 2 <eps>\\n2 3 cream\\n3\\n")
    >>> lattice = read_fst("heard.txt")
    >>> lattice, lattice.symbols
    (<Automaton with 4 states and 4 arcs>, ('ice', 'I', 'cream'))
    """
    if not (rows := list(_rows(path, encoding))):
        cause = (
            "the file has no arcs or states, as a failed export leaves it. If an automaton with no "
            "paths is meant, use Automaton([], [])."
        )
        raise file_error(path, 1, cause)
    arcs = [row for row in rows if len(row[1]) > 2]
    # As in OpenFst, a state's last final line holds.
    finals = {int(row[1][0]): _cost(path, row, 1) for row in rows if len(row[1]) <= 2}
    if acceptor is None:
        acceptor = _is_acceptor(path, arcs, transducer)
    width = 3 if acceptor else 4
    for number, fields in arcs:
        if not 0 <= len(fields) - width <= 1:
            kind = "an acceptor" if acceptor else "a transducer"
            cause = (
                f"an arc of {kind} has {width} or {width + 1} fields, but this has {len(fields)}."
            )
            raise file_error(path, number, cause)
    costs = [_cost(path, row, width) for row in arcs]
    sources, targets = ([int(fields[side]) for _, fields in arcs] for side in (0, 1))
    start = int(rows[0][1][0])
    if arcs and start not in sources:
        cause = (
            f"the start state {start} has no arc that leaves it. The first line gives the start, "
            "so remove it if it is a name or a count, and move it down if it is a final state."
        )
        raise file_error(path, rows[0][0], cause)

    def side(column: int, table: FilePath | None) -> list[Hashable]:
        names = None if table is None else _symbol_table(table, encoding)
        if names is None and numbers is None and epsilon is None:
            _check_zero(path, arcs, column, 2 if acceptor else 5 - column)
        return _labels(path, arcs, column, names, numbers, epsilon)

    outputs = side(width - 1, symbols)
    sides = [side(2, input_symbols or symbols), outputs] if transducer else [outputs]
    try:
        result = (Transducer if transducer else Automaton)(
            zip(sources, targets, *sides, costs, strict=True), finals, start=start, costs=True
        )
    except DivergenceError as error:
        states = set(error.states)
        lines = zip(arcs, sources, targets, costs, strict=True)
        number = next(
            row[0] for row, *ends, cost in lines if cost < math.inf and states.issuperset(ends)
        )
        hint = " If this is a transducer for Rational, pass transducer=True."
        raise file_error(path, number, f"this arc is on a cycle. {error}{hint}") from None
    if arcs and not result.n_arcs:
        warn(
            f"In {os.fspath(path)} no final state can be reached by an arc from the start, state "
            f"{start}, which the first line gives. Is the file cut off, or in another order?"
        )
    return result


def _rows(path: FilePath, encoding: str) -> Iterator[Row]:
    """The lines of arcs and final states."""
    titles: list[ValueError] = []
    begun = has_arcs = False
    for number, line in read_lines(path, encoding=encoding, longest=_LONGEST_LINE):
        if not (fields := _FIELDS(line)) or fields[0][0] == "#":
            continue
        if _WHOLE(fields[0]) and (len(fields) < 3 or _WHOLE(fields[1])):
            if _BLANK_LABEL(line):
                raise file_error(path, number, "a label is blank. Name it, as in <eps> or <space>.")
            begun, has_arcs = True, has_arcs or len(fields) > 2
            yield number, fields
            continue
        cause = (
            f"expected an arc or a final state, with states as whole numbers and spaces or tabs "
            f"between the fields, but found {line[:40]!r}."
        )
        if begun and titles and len(fields) == 1:
            cause += " If this is an archive of several, as Kaldi writes, give each its own file."
        titles.append(file_error(path, number, cause))
        like_an_arc = (3 <= len(fields) <= 5 and _WHOLE(fields[1])) or _OTHER_SEPARATOR(fields[0])
        if begun or like_an_arc or (fields[0].lstrip("\"'-+")[:1].isdigit() and len(fields) > 1):
            raise titles[-1]
        if titles[MOST_TITLES:]:
            raise titles[0]
    if titles and not has_arcs:
        raise titles[0]


def _cost(path: FilePath, row: Row, column: int) -> float:
    number, fields = row
    if len(fields) <= column:
        return 0.0
    if _NUMBER(text := fields[column]) and (cost := float(text)) > -1e15:
        return cost
    cause = f"the cost {text[:30]!r} is not a number above -1e15, nor Infinity."
    if _WITH_COMMAS(text):
        cause = (
            f"the cost {text[:30]!r} has a comma. If it is a decimal comma, write a point. If this "
            "is a Kaldi lattice, with graph and acoustic costs, add them up with lattice-to-fst "
            "and the scales that you decode with."
        )
    raise file_error(path, number, cause)


def _is_acceptor(path: FilePath, arcs: list[Row], wants_transducer: bool) -> bool:
    for number, fields in arcs:
        if len(fields) < 5 and _WITH_COST(fields[-1]):
            cause = (
                f"{fields[-1][:30]!r} looks like a label and a cost. Put a space between them, or "
                "pass acceptor=True or acceptor=False if it is one symbol."
            )
            raise file_error(path, number, cause)
    other = next((row for row in arcs if len(row[1]) != 4), None)
    if other and len(other[1]) == 3:
        return True
    fours = [row for row in arcs if len(row[1]) == 4]
    differing = [row for row in fours if row[1][2] != row[1][3]]
    words = [row for row in fours if not (_NUMBER(row[1][3]) or _WITH_COMMAS(row[1][3]))]
    skipped = {number for number, _ in words}
    weighted = [row for row in differing if row[0] not in skipped and not _WHOLE(row[1][3])]
    if other:
        if 2 * len(weighted) <= len(fours):
            return False
        cause = (
            f"this arc has {len(other[1])} fields, but line {weighted[0][0]} looks like an "
            "acceptor's. A symbol can't contain spaces. If it is a transducer, pass acceptor=False."
        )
        raise file_error(path, other[0], cause)
    if words:
        # A few numbers among words are words, but a few words among numbers are faulty costs.
        sure = wants_transducer or any(
            fields[3] == fields[2] or fields[3].lower() in _EPSILONS for _, fields in words
        )
        n_words = sum(sure or not _LIKE_A_COST(fields[3]) for _, fields in words)
        if (len(weighted) if sure else len(fours) - n_words) < n_words:
            return False
    elif weighted or not arcs:
        return True
    elif wants_transducer or (not differing and len({fields[2] for _, fields in arcs}) > 1):
        # `fstprint` writes an acceptor's label twice unless it is told not to.
        return False
    elif not all(_WHOLE(fields[2]) for _, fields in arcs):
        return True
    number, fields = (words or differing or arcs)[0]
    cause = (
        f"every arc has four fields, so {fields[3][:30]!r} could be an acceptor's cost or a "
        "transducer's output. Pass acceptor=True or acceptor=False."
    )
    raise file_error(path, number, cause)


def _symbol_table(path: FilePath, encoding: str) -> dict[int, str]:
    table: dict[int, str] = {}
    for number, line in read_lines(path, encoding=encoding, longest=_LONGEST_LINE):
        fields = _FIELDS(line)
        if len(fields) == 2 and _WHOLE(fields[1]):
            if (known := table.setdefault(int(fields[1]), fields[0])) != fields[0]:
                raise file_error(path, number, f"the number {fields[1]} is that of {known!r} too.")
        elif fields and fields[0][0] != "#":
            raise file_error(
                path, number, f"expected a symbol and its number, but found {line[:40]!r}."
            )
    return table


def _check_zero(path: FilePath, arcs: list[Row], column: int, other_column: int) -> None:
    """Refuse a label 0 that its author may have meant as epsilon or as a symbol."""
    if not (number := next((number for number, fields in arcs if fields[column] == "0"), 0)):
        return
    own, other = ({fields[at] for _, fields in arcs} for at in (column, other_column))
    if all(map(_WHOLE, own)):
        if "0" in other and not all(map(_WHOLE, other)):
            cause = (
                "0 is a symbol on the other side, but this side has only numbers, of which 0 is "
                "epsilon. Pass numbers=False if it is a symbol, or epsilon='0'."
            )
            raise file_error(path, number, cause)
    elif not any(text.lower() in _EPSILONS or _WHOLE(text) for text in own - {"0"}):
        cause = (
            "0 is the only number among symbols, so it could be epsilon. Pass epsilon='0', or "
            "numbers=False if it is a symbol."
        )
        raise file_error(path, number, cause)


def _labels(
    path: FilePath,
    arcs: list[Row],
    column: int,
    table: dict[int, str] | None,
    numbers: bool | None,
    epsilon: str | None,
) -> list[Hashable]:
    """One side's labels, with None for epsilon."""
    lines: dict[str, int] = {}
    for number, fields in arcs:
        lines.setdefault(fields[column], number)
    names = set(table.values()) if table else set()
    if numbers is None and (numbers := all(map(_WHOLE, lines))) and table and names >= set(lines):
        numbers = all(int(text) in table for text in lines)
        if numbers and (other := [text for text in lines if table[int(text)] != text]):
            cause = (
                f"{other[0]} is both a symbol in the table and the number of another. Pass "
                "numbers=True or numbers=False."
            )
            raise file_error(path, lines[other[0]], cause)
    if epsilon is not None:
        silent = {epsilon}
    elif table is not None or numbers:
        silent = set()
    else:
        silent = _usual_epsilons(path, lines)
    if table and not numbers and 0 in table:
        silent.add(table[0])

    labels: dict[str, Hashable] = {}
    for text, number in lines.items():
        if text in silent or (numbers and not text.strip("0")):
            labels[text] = None
        elif numbers and not _WHOLE(text):
            raise file_error(path, number, f"the label {text[:30]!r} is not a whole number.")
        elif table is None:
            labels[text] = int(text) if numbers else text
        elif int(text) in table if numbers else text in names:
            name = table[int(text)] if numbers else text
            labels[text] = None if name in silent else name
        else:
            raise file_error(path, number, f"the label {text[:30]!r} is not in the symbol table.")
    return [labels[fields[column]] for _, fields in arcs]


def _usual_epsilons(path: FilePath, lines: dict[str, int]) -> set[str]:
    if silent := {text for text in lines if text.lower() in _EPSILONS}:
        return silent
    for text, number in lines.items():
        if text.lower() in ("eps", "epsilon") or (text in "εϵ" and any(map(_GREEK, lines))):
            cause = (
                f"{text!r} could be epsilon or a symbol. Pass epsilon={text!r}, or "
                "epsilon='<eps>' if it is a symbol."
            )
            raise file_error(path, number, cause)
    return {"ε", "ϵ"}
