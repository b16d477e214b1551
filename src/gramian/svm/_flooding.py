"""Keeping one class from taking a whole graph, where the samples are its nodes.

With few labels, a node kernel is far larger at a labelled node than anywhere else. The machine then
fits each label on its own, and leaves all other nodes to the intercept. The two classes' sums of
kernel values still tell those nodes apart, once each is divided by its level.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gramian._gram import Encoding, UnitLength
from gramian._runtime import Array
from gramian._solvers.graph import class_levels
from gramian._solvers.smo import Labels, Machine
from gramian.kernels import Nodes

# Normalising costs a row for each node, so a flood is then judged on a sample.
_PROBES = 256
# Relative to the largest kernel sum, smaller ones are rounding.
_NOISE = 1e-11
# A class is flooded if it gets less than this part of its due. Equal labels give the intercept no
# side to take, so there the machine is overruled only if the class all but vanishes.
_FLOOD, _EVEN_FLOOD = 0.5, 0.2


class Floods:
    """Finds and corrects floods by machines that were trained on these nodes."""

    def __init__(self, nodes: Nodes, scales: Array | None) -> None:
        self.nodes, self.filter, self.scales = nodes.nodes, nodes.pool.filter, scales
        self.probes = np.setdiff1d(np.arange(len(self.filter.laplacian)), self.nodes)
        if scales is not None and len(self.probes) > _PROBES:
            self.probes = np.random.default_rng(0).choice(self.probes, _PROBES, replace=False)

    @classmethod
    def of(cls, samples: Encoding) -> "Floods | None":
        if isinstance(samples, UnitLength) and isinstance(samples.inner, Nodes):
            return cls(samples.inner, samples.scales)
        return cls(samples, None) if isinstance(samples, Nodes) else None

    @cached_property
    def _lengths(self) -> Array | float:
        return 1.0 if self.scales is None else np.sqrt(np.abs(self.filter.diagonal(self.probes)))

    def _sums(self, ids: Array, machine: Machine) -> tuple[Array, Array]:
        """The positive and the negative class's sums at all nodes, and their levels there."""
        laplacian, nodes = self.filter.laplacian, self.nodes[ids]
        weights = machine.coefficients * (1 if self.scales is None else self.scales[ids])
        parts = [np.bincount(nodes, np.maximum(s * weights, 0), len(laplacian)) for s in (1, -1)]
        sums = np.ascontiguousarray(self.filter.times(np.column_stack(parts)).T)
        sums[np.abs(sums) <= _NOISE * sums.max()] = 0
        levels = class_levels(laplacian, nodes[weights != 0], np.maximum(sums, 0))
        levels[:, ~levels.all(axis=0)] = 0.5
        return sums, levels[:, laplacian.components]

    def is_flood(self, ids: Array, labels: Labels, machine: Machine) -> bool:
        """Whether a class gets far less than both its labels and its sums ask for."""
        sums, levels = (each[:, self.probes] for each in self._sums(ids, machine))
        # Sums of both signs, as a band-pass kernel gives, have no level.
        if not (reached := sums.any(axis=0)).any() or sums.min() < 0:
            return False
        given = (sums[0] - sums[1] + machine.intercept * self._lengths > 0)[reached].mean()
        found = (sums[0] / levels[0] > sums[1] / levels[1])[reached].mean()
        labelled = np.average(labels.signs > 0, weights=labels.sample_weights)
        least = _EVEN_FLOOD if np.isclose(labelled, 0.5) else _FLOOD
        return bool(
            given < least * min(found, labelled) or 1 - given < least * (1 - max(found, labelled))
        )

    def evened(self, ids: Array, machine: Machine) -> Machine:
        """The machine with each class's coefficients divided by its level."""
        sums, levels = self._sums(ids, machine)
        nodes, factors = self.nodes[ids], 0.5 / levels
        decisions = (sums * factors)[:, nodes] * (1 if self.scales is None else self.scales[ids])
        return replace(
            machine,
            coefficients=machine.coefficients
            * np.where(machine.coefficients > 0, *factors[:, nodes]),
            # What is left of it decides only where no label reaches.
            intercept=float(np.sign(machine.intercept) * _NOISE * sums.max()),
            decisions=decisions[0] - decisions[1],
        )
