"""Keeping one class from taking a whole graph, where the samples are its nodes.

With few labels, a node kernel is far larger at a labelled node than anywhere else. The machine then
fits each label on its own, and leaves all other nodes to the intercept. The two classes' sums of
kernel values still tell those nodes apart, once each is divided by its level.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, Protocol, TypeGuard

import numpy as np

from gramian._gram import Encoding, UnitLength, WeightedSum, inverse_roots
from gramian._runtime import Array
from gramian._solvers.graph.balance import class_levels
from gramian._solvers.smo import Labels, Machine

# Normalising costs a row for each node, so a flood is then judged on a sample.
_PROBES = 256
# Relative to the largest kernel sum, smaller ones are rounding.
_NOISE = 1e-11
# A class is flooded if it gets less than this part of its due. Equal labels give the intercept no
# side to take, so there the machine is overruled only if the class all but vanishes.
_FLOOD, _EVEN_FLOOD = 0.75, 0.2
_SIGNS = np.array([[-1.0], [1.0]])


class _Nodes(Protocol):
    """A node kernel's encoding. `pool.filter` is the kernel's matrix on the whole graph."""

    nodes: Array
    pool: Any


def _are_nodes(samples: object) -> TypeGuard[_Nodes]:
    return hasattr(samples, "nodes") and hasattr(samples, "pool")


def _terms(samples: Encoding) -> list[Encoding]:
    """What a kernel is made of by adding, scaling and normalising."""
    if isinstance(samples, WeightedSum):
        return [term for part in samples.parts for term in _terms(part)]
    return _terms(samples.inner) if isinstance(samples, UnitLength) else [samples]


def _diagonal(samples: Encoding, nodes: Array) -> Array:
    if _are_nodes(samples):
        return samples.pool.filter.diagonal(nodes)
    if isinstance(samples, WeightedSum):
        return np.dot(samples.factors, [_diagonal(part, nodes) for part in samples.parts])
    return np.ones(len(nodes))


def _unchanged(machine: Machine) -> Machine:
    return machine


class Floods:
    """Finds and corrects floods by models that were trained on these nodes."""

    def __init__(self, samples: Encoding, term: _Nodes) -> None:
        self.nodes, self.laplacian = term.nodes, term.pool.filter.laplacian
        self.probes = np.setdiff1d(np.arange(len(self.laplacian)), self.nodes)
        self._times = self._product(samples)

    @classmethod
    def of(cls, samples: Encoding) -> "Floods | None":
        """None unless all the kernel's terms are on the nodes of one graph."""
        terms = _terms(samples)
        on_nodes = [term for term in terms if _are_nodes(term)]
        if not on_nodes or len(on_nodes) < len(terms):
            return None
        first = on_nodes[0]
        alike = all(
            np.array_equal(term.nodes, first.nodes)
            and np.array_equal(term.pool.filter.laplacian.roots, first.pool.filter.laplacian.roots)
            for term in on_nodes[1:]
        )
        return cls(samples, first) if alike else None

    def _product(self, samples: Encoding) -> Callable[[Array], Array]:
        """Multiplies by the kernel's matrix on the whole graph."""
        if _are_nodes(samples):
            return samples.pool.filter.times
        if isinstance(samples, WeightedSum):
            terms = list(zip(samples.factors, map(self._product, samples.parts), strict=True))
            return lambda weights: np.sum([by * times(weights) for by, times in terms], axis=0)
        assert isinstance(samples, UnitLength)
        if len(self.probes) > _PROBES:
            self.probes = np.random.default_rng(0).choice(self.probes, _PROBES, replace=False)
        inner = self._product(samples.inner)

        @cache
        def scales() -> Array:
            # The other nodes only help to measure the levels, for which a typical scale will do.
            known = np.full(len(self.laplacian), np.median(samples.scales))
            known[self.probes] = inverse_roots(_diagonal(samples.inner, self.probes))
            known[self.nodes] = samples.scales
            return known[:, None]

        return lambda weights: scales() * inner(scales() * weights)

    def _sums(self, ids: Array, rows: Array) -> tuple[Array, Array]:
        """For each class's coefficients, the positive ones' sums at all nodes, and their levels."""
        laplacian, nodes = self.laplacian, self.nodes[ids]
        parts = [np.bincount(nodes, np.maximum(own, 0), len(laplacian)) for own in rows]
        sums = np.ascontiguousarray(self._times(np.column_stack(parts)).T)
        sums[np.abs(sums) <= _NOISE * sums.max()] = 0
        levels = class_levels(laplacian, nodes[rows.any(axis=0)], np.maximum(sums, 0))
        # A class that is absent from a component, or alone in it, is left as it is there.
        levels[(levels == 0) | (levels == 1)] = 1 / len(rows)
        return sums, levels[:, laplacian.components]

    def _starves(self, sums: Array, levels: Array, scores: Array, labelled: Array) -> bool:
        """Whether a class gets clearly less than both its labels and its sums ask for."""
        reached = self.probes[sums[:, self.probes].any(axis=0)]
        # Sums of both signs, as a band-pass kernel gives, have no level.
        if not len(reached) or sums[:, reached].min() < 0:
            return False
        given, found = (
            np.bincount(each[:, reached].argmax(axis=0), minlength=len(sums)) / len(reached)
            for each in (scores, sums / levels)
        )
        least = _EVEN_FLOOD if np.allclose(labelled, 1 / len(sums)) else _FLOOD
        return bool((given < least * np.minimum(found, labelled)).any())

    def _is_flood(self, ids: Array, labels: Labels, machine: Machine) -> bool:
        sums, levels = self._sums(ids, _SIGNS * machine.coefficients)
        share = np.average(labels.signs > 0, weights=labels.sample_weights)
        scores = sums + np.array([[0], [machine.intercept]])
        return self._starves(sums, levels, scores, np.array([1 - share, share]))

    def mend(self, ids: Array, labels: Labels, machine: Machine) -> Callable[[Machine], Machine]:
        """What to do to this machine, and to those of its folds."""
        return partial(self._evened, ids) if self._is_flood(ids, labels, machine) else _unchanged

    def _evened(self, ids: Array, machine: Machine) -> Machine:
        """The machine with each class's coefficients divided by its level."""
        sums, levels = self._sums(ids, _SIGNS * machine.coefficients)
        negative, positive = 0.5 / levels[:, self.nodes[ids]]
        own = sums[:, self.nodes[ids]]
        return replace(
            machine,
            coefficients=machine.coefficients
            * np.where(machine.coefficients > 0, positive, negative),
            # What is left of it decides only where no label reaches.
            intercept=float(np.sign(machine.intercept) * _NOISE * sums.max()),
            decisions=positive * own[1] - negative * own[0],
        )

    def against_rest(self, ids: Array, given: Array, labelled: Array) -> Array:
        """Each class's coefficients against the rest, with no intercept, evened if they flood.

        `labelled` is each class's share of the labels. Two classes share one row.
        """
        binary = len(given) == 1
        rows = _SIGNS * given if binary else given
        sums, levels = self._sums(ids, rows)
        if not self._starves(sums, levels, sums, labelled):
            return given
        own = np.maximum(rows, 0) / (len(rows) * levels[:, self.nodes[ids]])
        return (2 * own - own.sum(axis=0))[int(binary) :]
