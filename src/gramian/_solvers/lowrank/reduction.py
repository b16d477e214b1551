"""Approximating weighted sums of samples in feature space by sums over fewer of them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from gramian._gram import Encoding, Expansion
from gramian._linalg import product
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank.cholesky import BlockCholesky, PartialCholesky
from gramian._solvers.lowrank.pivoting import leaders

# Samples outside a batch can become the best, so longer blocks cost accuracy.
_BLOCK = 16
_CANDIDATES = 256
# A block ends once its best candidate gains less than this share of what the best outside did.
_PATIENCE = 0.5


class Sum(NamedTuple):
    """The vectors w_o = Σ_i coefficients[i, o] φ(x_ids[i]), which may use these samples only."""

    ids: Array
    coefficients: Array


class Reduction(NamedTuple):
    sums: list[Sum]
    kept: Array
    error: float  # √(Σ ‖w − w′‖² / Σ ‖w‖²)
    indefinite: bool


def _gains(correlations: Array, residual: Array, floor: Array) -> Array:
    """By how much each sample would lower the squared distance, with all weights refitted."""
    squares = np.einsum("io,io->i", correlations, correlations)
    return np.divide(squares, residual, out=np.zeros(len(residual)), where=residual > floor)


class _Target:
    """One `Sum`, and its projection on the samples that have been chosen so far."""

    def __init__(self, samples: Encoding, original: Sum, most: int, resources: Resources) -> None:
        self.ids, own = original.ids, samples.take(original.ids)
        self.factor = PartialCholesky(own, min(_BLOCK, len(own)), resources, most)
        # Each sample's inner products with what is left of the vectors.
        self.correlations = Expansion(own, original.coefficients)(own, resources)
        self.squared_norm = float((self.correlations * original.coefficients).sum())
        self.coordinates: list[Array] = []
        self.gains = _gains(self.correlations, self.factor.residual, self.factor.floor)

    def result(self) -> Sum:
        pivots = self.factor.pivots
        if not len(pivots):
            return Sum(pivots, np.empty((0, self.correlations.shape[1])))
        weights = solve_triangular(
            self.factor.factor[pivots], np.array(self.coordinates), trans="T", lower=True
        )
        return Sum(self.ids[pivots], weights)


class _Round:
    """A target's view of one batch of candidates."""

    def __init__(self, target: _Target, slots: Array, most: int) -> None:
        members = np.flatnonzero(slots[target.ids] >= 0)
        self.target, self.slots = target, slots[target.ids[members]]
        self.batch = BlockCholesky(target.factor, members, most)
        self.correlations = target.correlations[members]
        self.positions = {slot: position for position, slot in enumerate(self.slots.tolist())}
        self.gains = _gains(self.correlations, self.batch.residual, self.batch.floor)

    def choose(self, slot: int) -> None:
        batch, position = self.batch, self.positions.get(slot)
        if position is not None and batch.residual[position] > batch.floor[position]:
            column = batch.choose(position)
            coordinates = self.correlations[position] / column[position]
            self.correlations -= column[:, None] * coordinates
            self.target.coordinates.append(coordinates)
            self.gains = _gains(self.correlations, batch.residual, batch.floor)

    def commit(self) -> None:
        target, factor = self.target, self.target.factor
        if count := len(self.batch.chosen):
            coordinates = np.array(target.coordinates[-count:])
            target.correlations -= product(self.batch.commit(), coordinates, factor.resources)
        target.gains = _gains(target.correlations, factor.residual, factor.floor)


def reduce(
    samples: Encoding, sums: list[Sum], most: int, tol: float, resources: Resources
) -> Reduction:
    """Choose up to `most` samples by orthogonal least squares, until the error is `tol`.

    Each step takes, of a batch of the most promising samples, the one that brings the sums
    nearest in total. The coefficients are then those of the orthogonal projection.
    """
    targets = [_Target(samples, each, most, resources) for each in sums]
    total = left = sum(target.squared_norm for target in targets)
    kept: list[int] = []
    # Each of many pairs of classes sees only its own share of a batch.
    spread = max(round(len(samples) * len(sums) / sum(len(each.ids) for each in sums)), 1)
    block = spread * _BLOCK

    def unfinished() -> bool:
        return len(kept) < most and (not kept or not tol or left > tol**2 * total)

    while unfinished():
        gains: Array = np.zeros(len(samples))
        for target in targets:
            gains[target.ids] += target.gains
        ids, next_best = leaders(gains, spread * _CANDIDATES)
        if not len(ids):
            break
        slots = np.full(len(samples), -1)
        slots[ids] = np.arange(len(ids))
        rounds = [_Round(each, slots, block) for each in targets if (slots[each.ids] >= 0).any()]
        owners = np.concatenate([each.slots for each in rounds])
        for step in range(block):
            gains = np.bincount(owners, np.concatenate([each.gains for each in rounds]))
            best = int(gains.argmax())
            if not unfinished() or gains[best] <= (_PATIENCE * next_best if step else 0):
                break
            for each in rounds:
                each.choose(best)
            kept.append(ids[best])
            left -= gains[best]
        for each in rounds:
            each.commit()

    indefinite = total < 0 or any(target.factor.indefinite for target in targets)
    error = float(np.sqrt(max(left, 0) / total)) if total > 0 else 0.0
    results = [target.result() for target in targets]
    return Reduction(results, np.sort(np.array(kept, np.intp)), error, indefinite)
