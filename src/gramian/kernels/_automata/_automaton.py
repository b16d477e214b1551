"""The weighted automata and transducers that users build."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np

from gramian._arrays import ZERO, content_key, wide
from gramian._base import FORMAT_VERSION, Published
from gramian._data import as_python, is_missing
from gramian._runtime import Array
from gramian.kernels._automata._machine import ANY, EPSILON, Machine
from gramian.kernels._automata._sums import Arcs, DivergenceError, path_sums, unit, zeros
from gramian.kernels._automata._walk import Walk

Finals = Mapping[Any, float] | Iterable[Hashable]

_MARKS: dict[Hashable, int] = {None: EPSILON, "": EPSILON, "<eps>": EPSILON, ...: ANY}
# Beyond this, a cost's rounding error alone is a factor of several on its weight.
_LARGEST_COST = 1e15


class _Content(NamedTuple):
    """The useful arcs and states. Labels are places in `symbols`, and state 0 is the start."""

    symbols: Sequence[Hashable]
    ends: Array
    labels: Array
    costs: Array
    final_costs: Array

    def machine(self) -> Machine:
        sources, targets = np.array(self.ends, np.int64, order="C")
        arcs = Arcs(len(self.final_costs), sources, targets, _weights(self.costs))
        labels = np.array(self.labels, np.int64, order="C")
        return Machine(arcs, labels[0], labels[-1], _weights(self.final_costs))


def _weights(costs: Array) -> Array:
    finite = costs < np.inf
    return np.where(
        finite, wide.from_logs(-np.where(finite, costs, 0).clip(max=_LARGEST_COST)), ZERO
    )


def _costs(values: list[Any], are_costs: bool, what: str, names: Sequence[object]) -> Array:
    numbers = np.array(
        [v if type(v) is float or isinstance(v, Real) else np.nan for v in values], float
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        costs = numbers if are_costs else -np.log(numbers)
    if not (valid := costs > -_LARGEST_COST).all():
        at = int(valid.argmin())
        needed = (
            f"cost {values[at]!r}, but a number above {-_LARGEST_COST:g} is needed."
            if are_costs
            else f"weight {values[at]!r}, but a finite number of at least 0 is needed. If these "
            "are negative logarithms, pass costs=True."
        )
        raise ValueError(f"{what} {names[at]!r} has the {needed}")
    return costs


def _plain(label: Any) -> Hashable:
    label = label.item() if isinstance(label, np.generic) else as_python(label)
    if is_missing(label):
        raise ValueError(f"A label is {label!r}. For epsilon, use None.")
    if type(label) not in (str, int):
        content_key(label)
    return label


def _read(
    arcs: Iterable[Sequence[Any]],
    finals: Finals,
    start: Hashable,
    costs: bool,
    sides: Sequence[str],
) -> tuple[_Content, list[Hashable]]:
    """Check and trim what the user gave. Also return the name of each state that is left."""
    rows, width, default = list(arcs), 2 + len(sides), 0.0 if costs else 1.0
    for position, arc in enumerate(rows):
        if (
            isinstance(arc, str | bytes)
            or not hasattr(arc, "__len__")
            or not 0 <= len(arc) - width <= 1
        ):
            raise ValueError(
                f"Arc {position} is {arc!r}, but (source, target, {', '.join(sides)}) is needed, "
                "with or without a weight after them."
            )
    if isinstance(finals, str | bytes) or not isinstance(finals, Iterable):
        raise TypeError(
            f"finals must be a list of states or a dict of their weights. Got {finals!r}."
        )
    if not isinstance(finals, Mapping):
        finals = dict.fromkeys(finals, default)
    states: dict[Hashable, int] = defaultdict(count().__next__)
    symbols: dict[Hashable, int] = defaultdict(count().__next__, _MARKS)
    ends = np.empty((2, len(rows)), np.int64)
    states[start if start is not None else rows[0][0] if rows else next(iter(finals), 0)]
    ends[:] = [[states[arc[side]] for arc in rows] for side in (0, 1)]
    labels = np.array([[symbols[arc[side]] for arc in rows] for side in range(2, width)], np.int64)
    if ((labels[-1] == ANY) & ((labels[0] != ANY) | (len(sides) == 1))).any():
        raise ValueError(
            "The label ... is for a transducer's input, and for an output that copies it."
        )
    given = [arc[width] if len(arc) > width else default for arc in rows]
    arc_costs = _costs(given, costs, "Arc", range(len(rows)))
    last = [states[state] for state in finals]
    final_costs = np.full(len(states), np.inf)
    final_costs[last] = _costs(list(finals.values()), costs, "The final state", list(finals))

    live = np.flatnonzero(arc_costs < np.inf)
    whole = _Content((), ends[:, live], labels[:, live], arc_costs[live], final_costs)
    useful, kept = whole.machine().useful()
    ends, labels = (useful.cumsum() - 1)[whole.ends[:, kept]], whole.labels[:, kept]
    used = np.unique(labels[labels >= 0])
    tokens, names = list(symbols)[len(_MARKS) :], list(states)
    content = _Content(
        [_plain(tokens[at]) for at in used.tolist()],
        ends,
        np.where(labels < 0, labels, used.searchsorted(labels)),
        whole.costs[kept],
        final_costs[useful],
    )
    return content, [names[at] for at in np.flatnonzero(useful).tolist()]


class _Weighted(metaclass=Published):
    _content: _Content

    def _hold(self, content: _Content) -> None:
        vars(self)["_content"] = content._replace(symbols=tuple(content.symbols))

    @property
    def symbols(self) -> Sequence[Hashable]:
        return self._content.symbols

    @property
    def n_states(self) -> int:
        return len(self._content.final_costs)

    @property
    def n_arcs(self) -> int:
        return len(self._content.costs)

    # What the kernels compute with. Its labels are places in `symbols`.
    def machine(self) -> Machine:
        return self._content.machine()

    def __repr__(self) -> str:
        states = f"{self.n_states:,} state{'s' * (self.n_states != 1)}"
        arcs = f"{self.n_arcs:,} arc{'s' * (self.n_arcs != 1)}"
        return f"<{type(self).__name__} with {states} and {arcs}>"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{self!r} can't be changed. Make a new one.")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"_format_version": FORMAT_VERSION, **self._content._asdict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state["_format_version"]) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}. Upgrade gramian."
            )
        self._hold(_Content._make(state[name] for name in _Content._fields))


class Automaton(_Weighted):
    """A weighted set of sequences, such as a speech lattice or an uncertain read, as one sample.

    A path leads from the start to a final state. It spells its labels, and its weight is the
    product of its arcs' and that state's. `Spectrum` and `Rational` sum over all paths. Making one
    takes O(arcs), apart from solving its cycles. It never changes, and drops what lies on no path.

    Parameters
    ----------
    arcs : iterable of (source, target, label) or (source, target, label, weight)
        States are any names or numbers. A label is a character, a word or another token, as in a
        plain sequence. None, "" and "<eps>" are epsilon, which spells nothing.
    finals : list of states, or dict of their weights
    start : state, default=None
        By default, the first arc's source.
    costs : bool, default=False
        Whether weights are given as negative natural logarithms, which may lie far beyond the
        range of float64.

    Attributes
    ----------
    n_states, n_arcs : int
    symbols : tuple
        The distinct labels, without epsilon.
    total_cost : float
        The negative logarithm of the sum of all paths' weights. Infinite if there is no path.

    Raises
    ------
    ValueError
        If that sum diverges. It names the states of the cycles at fault.

    Examples
    --------
    >>> from gramian.kernels import Automaton, Spectrum
    >>> heard = Automaton([(0, 1, "ice", 0.7), (0, 1, "I", 0.3), (1, 2, "cream")], finals=[2])
    >>> Spectrum(2, normalize=False)([heard], [["ice", "cream"], ["I", "cream"]])
    array([[0.7, 0.3]])
    """

    def __init__(
        self,
        arcs: Iterable[Sequence[Any]],
        finals: Finals,
        *,
        start: Hashable = None,
        costs: bool = False,
    ) -> None:
        content, names = _read(arcs, finals, start, costs, ["label"])
        self._hold(content)
        try:
            _ = self._backward
        except DivergenceError as error:
            states = [names[state] for state in error.states]
            shown = ", ".join(map(repr, states[:6])) + f" and {len(states) - 6:,} more" * (
                len(states) > 6
            )
            raise DivergenceError(
                f"The weights of the cycles through state{'s' * (len(states) > 1)} {shown} don't "
                "converge: the ways of returning to a state weigh 1 or more in all (a cost of 0 or "
                "less), so the sum over paths is infinite.",
                states,
            ) from None

    @classmethod
    def from_choices(cls, choices: Iterable[Any], *, costs: bool = False) -> Self:
        """Make an uncertain read or a confusion network.

        Each position is a label, or a dict of labels and their weights, as in
        ``["A", {"C": 0.9, "T": 0.1}, {"G": 0.8, None: 0.2}]``.
        """
        slots = [
            one if isinstance(one, Mapping) else {one: 0.0 if costs else 1.0} for one in choices
        ]
        if not all(slots):
            raise ValueError(f"Position {slots.index({})} has no labels. For a gap, use None.")
        arcs = [(at, at + 1, *choice) for at, slot in enumerate(slots) for choice in slot.items()]
        return cls(arcs, [len(slots)], costs=costs)

    @property
    def total_cost(self) -> float:
        return 0.0 - float(wide.to_logs(self._backward[:1])[0])

    def normalized(self) -> Self:
        """Return a copy whose paths' weights are scaled to sum to 1, if it has any paths."""
        shift = self.total_cost if self.total_cost < np.inf else 0.0
        scaled = object.__new__(type(self))
        scaled.__setstate__(
            self.__getstate__() | {"final_costs": self._content.final_costs - shift}
        )
        return scaled

    @cached_property
    def _backward(self) -> Array:
        machine = self.machine()
        return path_sums(machine.arcs.reversed(), machine.finals)

    # Its substrings, each weighted by all the paths that lead to it and from it.
    @cached_property
    def walk(self) -> Walk:
        machine = self.machine()
        plain, exits = machine.without_silent_cycles()
        initial, ends = zeros(len(plain.finals)), zeros(len(plain.finals))
        initial[exits], ends[: self.n_states] = (
            path_sums(machine.arcs, unit(self.n_states)),
            self._backward,
        )
        return Walk.of(plain, initial, ends)


class Transducer(_Weighted):
    """A weighted map from sequences to sequences, which defines a `Rational` kernel.

    T(x, z) is the sum of the weights of the paths that read x and write z. Making one takes
    O(arcs). It never changes, and drops what lies on no path.

    Parameters
    ----------
    arcs : iterable of (source, target, input, output) or (source, target, input, output, weight)
        States and labels are as in `Automaton`. The input ``...`` reads any one symbol, and the
        output ``...`` writes that symbol again.
    finals : list of states, or dict of their weights
    start : state, default=None
        By default, the first arc's source.
    costs : bool, default=False
        Whether weights are given as negative natural logarithms.

    Attributes
    ----------
    n_states, n_arcs : int
    symbols : tuple
        The distinct labels of both sides, without epsilon.

    Examples
    --------
    >>> from gramian.kernels import Rational, Transducer
    >>> fillers = Transducer([(0, 0, ..., ...), (0, 0, "um", None, 0.5)], finals=[0])
    >>> Rational(fillers, normalize=False)([["yes", "um", "please"]], [["yes", "please"]])
    array([[0.5]])
    """

    def __init__(
        self,
        arcs: Iterable[Sequence[Any]],
        finals: Finals,
        *,
        start: Hashable = None,
        costs: bool = False,
    ) -> None:
        self._hold(_read(arcs, finals, start, costs, ["input", "output"])[0])

    @classmethod
    def ngrams(cls, k: int) -> Self:
        """Make the transducer that writes each substring of k symbols. It gives `Spectrum(k)`."""
        return cls(_picking(k, 1.0, 0.0), [k])

    @classmethod
    def gappy(cls, k: int, decay: float) -> Self:
        """Make the transducer that writes each subsequence of k symbols, weighted decay^span.

        It gives `Subsequence(k, decay)`.
        """
        if not isinstance(decay, Real) or not 0 < decay <= 1:
            raise ValueError(f"decay must be a number in (0, 1]. Got {decay!r}.")
        return cls(_picking(k, decay, decay), [k])


def _picking(k: int, kept: float, skipped: float) -> list[tuple[Any, ...]]:
    """State i has written i symbols. Those before the first and after the last cost nothing."""
    if not isinstance(k, Integral) or k < 1:
        raise ValueError(f"k must be an integer of at least 1. Got {k!r}.")
    loops = [(i, i, ..., None, skipped if 0 < i < k else 1.0) for i in range(k + 1)]
    return [*loops, *((i, i + 1, ..., ..., kept) for i in range(k))]
