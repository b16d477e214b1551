"""The encoding of a rational kernel: each sample as the acceptor of its transducer's outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from gramian._arrays import Ids, count_keys, mix, offsets_of, wide
from gramian._gram import Dot, Encoding, Fill, Form, Score, Vectors
from gramian._runtime import Array, Resources, jit
from gramian.kernels._automata._machine import EPSILON, Machine, compose, products
from gramian.kernels._automata._sums import DivergenceError, path_sums, unit
from gramian.kernels._automata._tables import Layout, Tables
from gramian.kernels._automata._tasks import for_each
from gramian.kernels._automata._walk import ENDLESS, Walk, as_floats, check_range

# Outputs are listed if that takes no more than this for each arc of their acceptor.
_STEPS_AN_ARC, _OUTPUTS_AN_ARC = 256, 16
# Nanoseconds for a pair of arcs in a table.
_TABLE_COST = 1.0


class _Outputs(NamedTuple):
    machine: Machine
    log_norm: float
    listed: tuple[Array, Array] | None
    """A key for each output and its weight, which is normalised if the kernel is."""


def _listed(machine: Machine) -> tuple[Array, Array] | None:
    """The key and the wide weight of each string that it accepts, if they are few."""
    spoken = machine.labels != EPSILON
    symbols, numbers = np.unique(machine.labels[spoken], return_inverse=True)
    labels = machine.labels.copy()
    labels[spoken] = numbers
    silent = machine.arcs.where(~spoken)
    ends = path_sums(silent.reversed(), machine.finals)
    walk = Walk.of(machine._replace(labels=labels), path_sums(silent, unit(len(ends))), ends)
    if walk.ahead[0] == ENDLESS:
        return None
    # The empty string has the key 0.
    sums = [ends[:1][ends[:1].real > 0]]
    keys, size, allowance = [np.zeros(len(sums[0]), np.int64)], 0, len(labels) + 64
    for strings, weights, steps in walk.strings(1, ENDLESS, np.ones(len(symbols), bool)):
        size += len(weights)
        if steps > _STEPS_AN_ARC * allowance or size > _OUTPUTS_AN_ARC * allowance:
            return None
        keys.append(
            _hashes(symbols[strings.items], strings.offsets, np.zeros(len(weights), np.int64))
        )
        sums.append(weights)
    return np.concatenate(keys), np.concatenate(sums)


@jit
def _hashes(symbols: Array, offsets: Array, out: Array) -> Array:
    for i in range(out.size):
        for at in range(offsets[i], offsets[i + 1]):
            out[i] = mix(out[i], symbols[at])
    return out


def _log_sum(first: Machine, second: Machine) -> float:
    """The logarithm of Σ_z first(z) second(z), whatever cycles they have."""
    both = compose(first, second).trimmed()
    ending = products(path_sums(both.arcs, unit(len(both.finals))), both.finals)
    return float(np.logaddexp.reduce(wide.to_logs(ending)))


def _outputs(machine: Machine, normalize: bool, resources: Resources) -> _Outputs:
    machine, _ = machine.trimmed().without_silent_cycles()
    if (found := _listed(machine)) is not None:
        values, shift = as_floats(found[1], normalize)
        norm = float(np.sqrt(np.square(values).sum())) or 1.0
        return _Outputs(
            machine, np.log(norm) + shift, (found[0], values / norm if normalize else values)
        )
    if (layout := Layout.of(machine)) is None:
        log_square = _log_sum(machine, machine)
    else:
        table = Tables([layout], resources)
        log_square = wide.to_logs(table.sums(0, table, np.zeros(1, np.int64)))[0]
    # By Cauchy and Schwarz, the sum of any two samples converges if each one's own does.
    if not log_square < np.inf:
        raise DivergenceError
    if not normalize:
        check_range(log_square / 2)
    return _Outputs(machine, log_square / 2, None)


class _Store:
    """What the encodings that are taken from one another share."""

    def __init__(self, outputs: list[_Outputs], normalize: bool, resources: Resources) -> None:
        self.machines, self.resources = [one.machine for one in outputs], resources
        self.listed = np.array([one.listed is not None for one in outputs], bool)
        log_norms = np.array([one.log_norm for one in outputs])
        self.shifts = np.where(normalize & (log_norms > -np.inf), log_norms, 0.0)
        self.squares = np.exp(2 * (log_norms - self.shifts))

    @cached_property
    def tables(self) -> tuple[Tables, Array]:
        """The layouts of the samples that have one, and each sample's place among them, or -1."""
        layouts = list(map(Layout.of, self.machines))
        laid = np.array([one is not None for one in layouts], bool)
        tables = Tables([one for one in layouts if one is not None], self.resources)
        return tables, np.where(laid, offsets_of(laid)[:-1], -1)

    def values(self, row: int, other: "_Store", columns: Array) -> Array:
        (tables, places), (others, other_places) = self.tables, other.tables
        laid = (other_places[columns] >= 0) & (places[row] >= 0)
        logs = np.empty(len(columns))
        if laid.any():
            logs[laid] = wide.to_logs(
                tables.sums(int(places[row]), others, other_places[columns[laid]])
            )
        logs[~laid] = [_log_sum(self.machines[row], other.machines[j]) for j in columns[~laid]]
        return np.exp(logs - self.shifts[row] - other.shifts[columns])


@dataclass(eq=False)
class Transduced(Encoding):
    """Two samples with few outputs are compared as sparse rows, and any others as automata."""

    kernel: object
    store: _Store
    ids: Array
    vectors: Encoding
    cost: float

    @classmethod
    def of(
        cls,
        kernel: object,
        sizes: Sequence[int],
        acceptor: Callable[[int], Machine],
        transducer: Machine,
        normalize: bool,
        resources: Resources,
    ) -> Self:
        """Encode the samples `acceptor(i)`, which have so many arcs."""
        done: dict[int, _Outputs] = {}

        def task(i: int) -> None:
            try:
                done[i] = _outputs(compose(acceptor(i), transducer), normalize, resources)
            except DivergenceError:
                raise ValueError(
                    "The sum of the squared weights of its outputs diverges. Lower the weights on "
                    "the cycles that the transducer can take without reading, or on the sample's."
                ) from None

        for_each(kernel, task, range(len(sizes)), sizes, resources)
        outputs = [done[i] for i in range(len(sizes))]
        nothing = np.empty(0, np.int64), np.empty(0)
        keys, values = zip(nothing, *(one.listed or nothing for one in outputs), strict=True)
        offsets = offsets_of(list(map(len, keys[1:])))
        rows = count_keys(np.concatenate(keys), offsets, np.concatenate(values))
        vectors = Vectors.from_rows(kernel, Form(Dot()), rows, None)
        unlisted = sum(len(one.machine.labels) ** 2 for one in outputs if one.listed is None)
        cost = vectors.cost + _TABLE_COST * unlisted / max(len(outputs), 1)
        return cls(
            kernel, _Store(outputs, normalize, resources), np.arange(len(sizes)), vectors, cost
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, ids: Ids) -> Self:
        return replace(self, ids=self.ids[ids], vectors=self.vectors.take(ids))

    @property
    def listed(self) -> Array:
        return self.store.listed[self.ids]

    def diag(self) -> Array:
        return np.where(self.listed, self.vectors.diag(), self.store.squares[self.ids])

    def index(self) -> Fill:
        fill_listed = self.vectors.index()
        every, unlisted = np.arange(len(self)), np.flatnonzero(~self.listed)

        def fill(rows: Transduced, out: Array) -> None:
            fill_listed(rows.vectors, out)
            for i in range(len(rows)) if len(unlisted) else np.flatnonzero(~rows.listed).tolist():
                rest = unlisted if rows.store.listed[rows.ids[i]] else every
                out[i, rest] = rows.store.values(rows.ids[i], self.store, self.ids[rest])

        return fill

    def scorer(self, weights: Array) -> Score:
        by_pairs = super().scorer(weights)
        if not self.listed.all():
            return by_pairs
        collapsed = self.vectors.scorer(weights)
        return lambda rows: collapsed(rows.vectors) if rows.listed.all() else by_pairs(rows)
