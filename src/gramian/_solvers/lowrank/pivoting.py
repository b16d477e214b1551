"""Rules for choosing the pivots of a partial Cholesky factor.

Each is a generator that yields after every extension of the factor, so its caller can stop it.
"""

from collections.abc import Iterator

import numpy as np

from gramian._gram import Expansion
from gramian._runtime import Array
from gramian._solvers.lowrank.cholesky import BlockCholesky, PartialCholesky

# Pivots in a block: whole vectors, and enough to pay for reading the factor from memory.
_BLOCK = 64
_MOST_CANDIDATES = 512
# Running scores are recomputed once they have fallen by this much, before cancellation shows.
_STALE = 1e-6


def _unfinished(factor: PartialCholesky, rank: int, enough: float = 0.0) -> bool:
    return factor.rank < rank and factor.residual.sum() > enough


def _n_candidates(factor: PartialCholesky, wanted: float) -> int:
    """Limit a batch, so that its block costs less than the columns that come of it."""
    affordable = max(np.sqrt(len(factor.samples) * _BLOCK) / 2, 8)
    return int(np.ceil(min(wanted, affordable, _MOST_CANDIDATES)))


def random_pivots(
    factor: PartialCholesky, rank: int, tol: float, rng: np.random.RandomState
) -> Iterator[None]:
    """Draw each pivot in proportion to the residual diagonal.

    A batch is proposed from the diagonal as it stands, and each is accepted with the share of its
    residual that those accepted before it have left. That is the distribution of drawing one at
    a time (accelerated randomly pivoted Cholesky, by Epperly, Tropp and Webber).
    """
    enough, acceptance = tol * factor.trace, 0.5
    while _unfinished(factor, rank, enough):
        most = min(_BLOCK, rank - factor.rank)
        size = _n_candidates(factor, 1.25 * most / acceptance + 8)
        ids = rng.choice(len(factor.residual), size, p=factor.residual / factor.residual.sum())
        distinct, positions = np.unique(ids, return_inverse=True)
        batch = BlockCholesky(factor, distinct, most)
        bars = np.maximum(rng.random_sample(size) * batch.residual[positions], factor.floor[ids])
        n_tried = 0
        for position, bar in zip(positions.tolist(), bars.tolist(), strict=True):
            n_tried += 1
            if batch.residual[position] > bar:
                batch.choose(position)
                if batch.is_full:
                    break
        acceptance = max(len(batch.chosen), 1) / n_tried
        batch.commit(enough)
        yield


def largest_pivots(factor: PartialCholesky, rank: int, tol: float) -> Iterator[None]:
    """Take the largest residual diagonal each time.

    Residuals only fall, so the best of the leading candidates is the best of all for as long as
    it is ahead of where the next one stood.
    """
    enough = tol * factor.trace
    while _unfinished(factor, rank, enough):
        most = min(_BLOCK, rank - factor.rank)
        ids, next_best = leaders(factor.residual, _n_candidates(factor, 4 * most))
        batch = BlockCholesky(factor, ids, most)
        while not batch.is_full:
            residual = np.where(batch.residual > batch.floor, batch.residual, 0)
            best = int(residual.argmax())
            if not residual[best] or (batch.chosen and residual[best] < next_best):
                break
            batch.choose(best)
        batch.commit(enough)
        yield


def leaders(scores: Array, count: int) -> tuple[Array, float]:
    """The positions of the highest positive scores, earlier ones first in a tie, and the next."""
    if count >= len(scores):
        return np.flatnonzero(scores > 0), 0.0
    next_best = float(np.partition(scores, -count - 1)[-count - 1])
    ids = np.flatnonzero(scores > max(next_best, 0))
    if next_best > 0:
        ids = np.sort(np.append(ids, np.flatnonzero(scores == next_best)[: count - len(ids)]))
    return ids, next_best


def _squared_norms(columns: Array) -> Array:
    return np.einsum("ij,ij->j", columns, columns)


def greedy_pivots(
    factor: PartialCholesky, rank: int, n_candidates: int, rng: np.random.RandomState
) -> Iterator[None]:
    """Of a few random candidates, take the one that removes most trace: ‖R[:, j]‖² / R[j, j].

    This is Smola and Schölkopf's sparse greedy matrix approximation.
    """
    while _unfinished(factor, rank):
        ids = np.flatnonzero(factor.residual)
        if n_candidates < len(ids):
            ids = rng.choice(ids, n_candidates, replace=False)
        columns = factor.columns(ids)
        best = (_squared_norms(columns) / factor.residual[ids]).argmax()
        factor.append(ids[best], columns[:, best])
        yield


def best_pivots(factor: PartialCholesky, rank: int) -> Iterator[None]:
    """Of all samples, take the one that removes most trace.

    The squared norms of the residual's columns are kept up to date with one product by K a step.
    """
    samples, n_samples = factor.samples, len(factor.samples)
    norms, stale = np.zeros(n_samples), np.inf
    while _unfinished(factor, rank):
        alive = np.flatnonzero(factor.residual)
        if norms[alive].max() <= stale:
            for start in range(0, len(alive), 4 * _BLOCK):
                ids = alive[start : start + 4 * _BLOCK]
                norms[ids] = _squared_norms(factor.columns(ids))
            fresh = norms.copy()
            stale = _STALE * norms[alive].max()
        while True:
            best = alive[(norms[alive] / factor.residual[alive]).argmax()]
            column = factor.columns(np.array([best]))
            # A small residual magnifies the cancellation in its own running norm.
            trusted = norms[best] >= _STALE * fresh[best]
            norms[best] = fresh[best] = _squared_norms(column)[0]
            if trusted:
                break
        before = factor.factor
        new = factor.append(best, column[:, 0])
        applied = Expansion(samples, new[:, None])(samples, factor.resources)[:, 0]
        applied -= np.einsum("ik,k->i", before, np.einsum("ik,i->k", before, new))
        norms -= new * (2 * applied - new * np.square(new).sum())
        yield
