"""The state of several machines that share one stream of samples, and loops over its blocks."""

import math
from typing import NamedTuple

import numpy as np

from gramian._arrays import Rows, dot_row, maximum
from gramian._runtime import Array, borrowing, helper
from gramian._solvers.linear import losses
from gramian._solvers.linear.losses import Loss


class Block(NamedTuple):
    """Sparse samples, numbered from `first`. A label is a target, or a class's number."""

    first: int
    rows: Rows
    labels: Array
    weights: Array


class Coding(NamedTuple):
    """The target and the cost of a sample of weight 1, by machine and by class.

    For regression there is one cost and there are no targets.
    """

    targets: Array
    costs: Array

    def of(self, machine: int, labels: Array, weights: Array) -> tuple[Array, Array]:
        """Some samples' targets and costs in one machine."""
        if not self.targets.size:
            return labels.copy(), self.costs[machine, 0] * weights
        codes = labels.astype(np.intp)
        return self.targets[machine, codes], self.costs[machine, codes] * weights


class Machines(NamedTuple):
    """`duals` has a row for each sample of the stream, and the other arrays one for each machine.

    `conjugates` are the sums Σ g(β). They are kept up with each update, so that the dual's value is
    known without the samples.
    """

    loss: Loss
    coding: Coding
    l1: float
    l2: Array
    shared: Array
    conjugates: Array
    duals: Array


@helper
def terms(coding: Coding, machine: int, label: float, weight: float) -> tuple[float, float]:
    """`Coding.of`, for one sample."""
    if coding.targets.size == 0:
        return label, coding.costs[machine, 0] * weight
    return coding.targets[machine, int(label)], coding.costs[machine, int(label)] * weight


@borrowing
def survey(machines: Machines, block: Block, weights: Array, sums: Array, out: Array) -> None:
    """Add the losses at `weights` to `sums`, and give each sample's largest violation."""
    for i in range(len(out)):
        largest = -math.inf
        for k in range(len(sums)):
            target, cost = terms(machines.coding, k, block.labels[i], block.weights[i])
            score, beta = (
                dot_row(block.rows, i, weights[k], 0.0),
                machines.duals[block.first + i, k],
            )
            sums[k] += cost * losses.value(machines.loss, target, score)
            largest = maximum(losses.violation(machines.loss, target, cost, beta, score), largest)
        out[i] = largest
