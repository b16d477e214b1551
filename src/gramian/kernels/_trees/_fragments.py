"""Sums over the pairs of nodes of two trees, of the fragments that start at both.

The indexed trees are merged into one graph of their distinct subtrees, grouped by production, or
for partial trees by label. Each node of another tree then meets just its own group, and meets a
subtree once however many trees have it.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Ids, Ragged, distinct, element, find, offsets_of, plus, times
from gramian._arrays import wide as _wide
from gramian._gram import Encoding, Fill, Score
from gramian._runtime import SERIAL, Array, borrowing, helper, jit
from gramian.kernels._trees._brackets import ARITY, LABEL, PRODUCTION, SIZE, SUBTREE

# A diagonal is read from square blocks of up to this size.
_DIAGONAL_NODES = 4096
_DIAGONAL_TREES = 256
# A compiled call returns after about this many pairs of nodes, so that Ctrl-C is noticed.
_LONGEST_CALL = 10**7
_BLOCK_ENTRIES = 1 << 22
# Above this logarithm of a tree's norm, its values or their normalising factors may leave float64.
_LARGEST_HALF = 300
# A tree with more pairs of nodes to visit would take minutes for each kernel value.
MOST_PAIRS = 10**9


class Rule(NamedTuple):
    """What a pair of nodes is worth."""

    partial: bool
    decay: float
    mu: float
    leaves: float
    """Two leaves."""
    leaf_and_inner: float
    """A leaf and an inner node, which only partial trees can match."""


class _Index(NamedTuple):
    """The distinct subtrees, numbered group by group."""

    keys: Array
    groups: Array  # where each key's subtrees start, and an empty group for other keys
    child_offsets: Array
    children: Array  # from right to left
    posting_offsets: Array
    trees: Array
    counts: Array
    widest: int

    @classmethod
    def of(cls, forest: Ragged, field: int) -> "_Index":
        nodes = forest.items
        keys = distinct(nodes[:, field])
        # A stable sort leaves each subtree's occurrences in the order of their trees.
        order = np.lexsort((nodes[:, SUBTREE], nodes[:, field]))
        new = np.ones(len(order), bool)
        new[1:] = np.diff(nodes[order, SUBTREE]) != 0
        numbers = np.empty(len(order), np.int64)
        numbers[order] = new.cumsum() - 1
        examples, owners = order[new], forest.owners()[order]
        groups = np.append(nodes[examples, field].searchsorted(keys), [len(examples)] * 2)
        child_offsets = offsets_of(nodes[examples, ARITY])
        children = _list_children(nodes, examples, numbers, child_offsets)
        posted = np.flatnonzero(new | (np.diff(owners, prepend=-1) != 0))
        posting_offsets = np.append(np.flatnonzero(new[posted]), len(posted))
        counts = np.diff(posted, append=len(order)).astype(np.float64)
        postings = posting_offsets, owners[posted], counts
        widest = int(nodes[:, ARITY].max(initial=0))
        return cls(keys, groups, child_offsets, children, *postings, widest)


@jit
def _list_children(nodes: Array, examples: Array, numbers: Array, offsets: Array) -> Array:
    children = np.empty(offsets[-1], np.int64)
    for subtree in range(examples.size):
        child = examples[subtree] - 1
        for at in range(offsets[subtree], offsets[subtree + 1]):
            children[at] = numbers[child]
            child -= nodes[child, SIZE]
    return children


def _check_size(forest: Ragged, partial: bool) -> None:
    """Refuse a tree that takes too long to compare with itself, and so with any like it."""
    for tree in np.flatnonzero(forest.lengths > (MOST_PAIRS / 4) ** 0.5).tolist():
        nodes = forest.take(slice(tree, tree + 1)).items
        groups = np.unique_inverse(nodes[:, LABEL if partial else PRODUCTION]).inverse_indices
        work = np.maximum(nodes[:, ARITY] * partial, 1)
        # Each node meets each distinct subtree of its group, and in partial trees child by child.
        _, examples = np.unique(nodes[:, SUBTREE], return_index=True)
        pairs = np.bincount(groups, work) @ np.bincount(groups[examples], work[examples])
        if pairs > MOST_PAIRS:
            raise ValueError(
                f"Sample {tree} is too large a tree: its {len(nodes):,} nodes make {pairs:,.0f} "
                f"pairs to compare, and the limit is {MOST_PAIRS:,}, which a chain of equal labels "
                "reaches at a depth of 31,600. fragments='subtree' has no limit."
            )


@dataclass(eq=False)
class Fragments(Encoding):
    """`halves` are the logarithms of what each tree's values are divided by, if they are."""

    kernel: object
    rule: Rule
    forest: Ragged
    halves: Array | None
    cost: float

    @classmethod
    def of(cls, kernel: object, rule: Rule, forest: Ragged, normalize: bool) -> Self:
        _check_size(forest, rule.partial)
        keys = forest.items[:, LABEL if rule.partial else PRODUCTION]
        pairs = np.square(np.unique_counts(keys).counts / max(len(forest), 1)).sum()
        self = cls(kernel, rule, forest, None, 5 + pairs * (8 if rule.partial else 2))
        if normalize:
            logs = self._log_diagonal()
            self.halves = np.where(logs > -np.inf, logs / 2, np.inf)
        return self

    def __len__(self) -> int:
        return len(self.forest)

    def take(self, ids: Ids) -> Self:
        halves = None if self.halves is None else self.halves[ids]
        return replace(self, forest=self.forest.take(ids), halves=halves)

    def _index(self, forest: Ragged) -> _Index:
        return _Index.of(forest, LABEL if self.rule.partial else PRODUCTION)

    def _sums(
        self, rows: Ragged, index: _Index, n_columns: int, wide: bool, by_node: bool = False
    ) -> Array:
        """The raw values, as floats that may have overflowed or as wide numbers."""
        rule, nodes = self.rule, rows.items
        factors = np.array([0, 1, rule.decay, rule.mu, rule.leaves, rule.leaf_and_inner], float)
        if wide:
            factors = _wide.from_floats(factors)
        found = find(index.keys, nodes[:, LABEL if rule.partial else PRODUCTION])
        firsts = index.groups[found]
        sizes = index.groups[found + 1] - firsts
        if not rule.partial and not rule.leaves:
            sizes[nodes[:, ARITY] == 0] = 0
        places, room = _plan(nodes, rows.offsets, sizes)
        owners = np.arange(len(nodes)) if by_node else rows.owners()
        out = np.full((len(nodes) if by_node else len(rows), n_columns), factors[0])
        stack = np.empty(room, factors.dtype)
        above = np.empty(index.widest, factors.dtype)
        plan = _Plan(nodes, owners, firsts, sizes, places)
        work = Ragged(sizes, offsets_of(sizes * (1 + nodes[:, ARITY] * rule.partial)))
        for part in work.batches(_LONGEST_CALL):
            _visit(plan, part.start, part.stop, index, rule.partial, factors, stack, above, out)
        return out

    def _log_diagonal(self) -> Array:
        out, blocks = (
            np.empty(len(self)),
            list(self.forest.batches(_DIAGONAL_NODES, _DIAGONAL_TREES)),
        )

        def task(part: slice) -> None:
            for block in blocks[part]:
                forest = self.forest.take(block)
                index = self._index(forest)
                sums = self._sums(forest, index, len(forest), False).diagonal()
                if not np.isfinite(sums).all():
                    sums = self._sums(forest, index, len(forest), True).diagonal()
                out[block] = _wide.to_logs(sums)

        SERIAL.split(task, len(blocks), _DIAGONAL_NODES, 100.0, multiple=1)
        return out

    def diag(self) -> Array:
        if self.halves is not None:
            return np.isfinite(self.halves).astype(np.float64)
        with np.errstate(over="ignore"):
            return np.exp(self._log_diagonal())

    def index(self) -> Fill:
        index = self._index(self.forest)
        scales = None if self.halves is None else np.exp(-self.halves)

        def fill(rows: Fragments, out: Array) -> None:
            sums = self._sums(rows.forest, index, len(self), False)
            if self.halves is None or rows.halves is None:
                out[...] = sums
                return
            overflowed = np.flatnonzero(~np.isfinite(sums.sum(axis=1)))
            sums *= scales
            np.multiply(sums, np.exp(-rows.halves)[:, None], out=out)
            if len(overflowed):
                logs = _wide.to_logs(
                    self._sums(rows.forest.take(overflowed), index, len(self), True)
                )
                out[overflowed] = np.exp(logs - rows.halves[overflowed, None] - self.halves)

        return fill

    def node_scorer(self, weights: Array) -> Score:
        """Like `scorer`, with a row for each node: the sum over the fragments that start there."""
        index, width = self._index(self.forest), weights.shape[1]
        scaled = weights if self.halves is None else weights * np.exp(-self.halves)[:, None]
        # A subtree is posted to the outputs, with its weights, in place of the trees that have it.
        postings = index.counts, index.trees, index.posting_offsets
        shape = len(index.posting_offsets) - 1, len(self)
        merged = sp.csr_array(postings, shape) @ sp.csr_array(scaled)
        index = index._replace(
            posting_offsets=merged.indptr.astype(np.int64),
            trees=merged.indices.astype(np.int64),
            counts=merged.data,
        )

        def score(rows: Fragments) -> Array:
            values, offsets = (
                self._sums(rows.forest, index, width, False, True),
                rows.forest.offsets,
            )
            if self.halves is None or rows.halves is None:
                return values
            owners = rows.forest.owners()
            values *= np.exp(-rows.halves)[owners, None]
            large = np.isfinite(rows.halves) & (rows.halves > _LARGEST_HALF)
            large[owners[~np.isfinite(values).all(axis=1)]] = True
            for tree in np.flatnonzero(large).tolist():
                one = rows.take(slice(tree, tree + 1))
                values[offsets[tree] : offsets[tree + 1]] = self._large_by_node(one, weights)
            return values

        return score

    def _large_by_node(self, tree: "Fragments", weights: Array) -> Array:
        """For one tree whose raw values may overflow. Wide numbers have no sign for the weights."""
        assert self.halves is not None
        out = np.zeros((len(tree.forest.items), weights.shape[1]))
        for part in self.forest.batches(len(self.forest.items), _BLOCK_ENTRIES // len(out) + 1):
            some = self.forest.take(part)
            logs = _wide.to_logs(self._sums(tree.forest, self._index(some), len(some), True, True))
            values = np.exp(logs - tree.halves - self.halves[part])
            out += np.einsum("ij,jk->ik", values, weights[part])
        return out


class _Plan(NamedTuple):
    """For each node of the rows: its tree, its group, and where its values go on the stack."""

    nodes: Array
    owners: Array
    firsts: Array
    sizes: Array
    places: Array


@jit
def _plan(nodes: Array, offsets: Array, sizes: Array) -> tuple[Array, int]:
    """Give each node room for its values and a final 0, where its children's were.

    Also returns the room needed, which includes a place above the children to work in.
    """
    places = np.empty((sizes.size, 2), np.int64)
    room = 0
    for tree in range(offsets.size - 1):
        top = 0
        for node in range(offsets[tree], offsets[tree + 1]):
            room = max(room, top + sizes[node] + 1)
            places[node, 1] = top
            # The leftmost node of a subtree is its first, and lies lowest.
            places[node, 0] = places[node + 1 - nodes[node, SIZE], 0] if nodes[node, ARITY] else top
            top = places[node, 0] + sizes[node] + 1
    return places, room


@helper
def _look_up(stack: Array, place: int, first: int, size: int, subtree: int) -> Any:
    """A node's value with a subtree. Outside the node's group, this finds the final 0."""
    return element(stack, place + np.intp(min(np.uintp(subtree - first), np.uintp(size))))


@borrowing
def _visit(
    plan: _Plan,
    start: int,
    stop: int,
    index: _Index,
    partial: bool,
    factors: Array,
    stack: Array,
    above: Array,
    out: Array,
) -> None:
    """Work out the values of the nodes from start to stop, and add them to their trees' rows."""
    nodes, owners, firsts, sizes, places = plan
    _, _, child_offsets, children, posting_offsets, trees, counts, _ = index
    zero, one, decay, mu = factors[0], factors[1], factors[2], factors[3]
    leaves, leaf_and_inner = factors[4], factors[5]
    alone = times(decay, decay)
    for node in range(start, stop):
        first, size, arity = firsts[node], sizes[node], nodes[node, ARITY]
        place, spare = places[node, 0], places[node, 1]
        values = stack[spare : spare + size]
        if not partial:
            for at in range(size):
                values[at] = decay if arity else leaves
            # Equal productions have equally many children, so the group's lie at a fixed stride.
            child, others = node - 1, child_offsets[first]
            for which in range(arity):
                where, low, count = places[child, 0], firsts[child], sizes[child]
                # A leaf is part of the production already, and extends no fragment.
                for at in range(size if count and nodes[child, ARITY] else 0):
                    other = element(children, others + at * arity + which)
                    below = _look_up(stack, where, low, count, other)
                    values[at] = times(values[at], plus(one, below))
                child -= nodes[child, SIZE]
        else:
            for at in range(size):
                others = element(child_offsets, first + at)
                width = element(child_offsets, first + at + 1) - others
                if arity == 0 or width == 0:
                    values[at] = leaves if arity == width else leaf_and_inner
                    continue
                # The subsequence programme over the children, for all lengths at once.
                total, child = alone, node - 1
                for which in range(arity):
                    where = element(places, 2 * child)
                    low, count = element(firsts, child), element(sizes, child)
                    run = corner = zero
                    for j in range(width):
                        below = _look_up(stack, where, low, count, element(children, others + j))
                        ending = times(below, plus(one, corner))
                        total = plus(total, ending)
                        run = plus(times(run, decay), ending)
                        corner = above[j] if which else zero
                        above[j] = plus(times(corner, decay), run)
                    child -= nodes[np.uintp(child), SIZE]
                values[at] = times(mu, total)

        row = out[owners[node]]
        for at in range(size):
            value = stack[np.uintp(place + at)] = values[at]
            for posting in range(
                element(posting_offsets, first + at), element(posting_offsets, first + at + 1)
            ):
                tree = np.uintp(element(trees, posting))
                row[tree] = plus(row[tree], times(value, element(counts, posting)))
        stack[place + size] = zero
