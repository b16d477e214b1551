"""The positions of sequences, and a trie of the substrings that support samples have at each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from gramian._arrays import Ragged, distinct, find, offsets_of
from gramian._data import Samples
from gramian._runtime import Array, Resources
from gramian.kernels._parts import Encoded, Explainer, Parts
from gramian.kernels._strings._sequences import BYTES
from gramian.kernels._strings._unknown import BARRIER, clear_lengths, letters_of

# With fewer symbols, NumPy's calls are so short that threads only wait for each other.
_BATCH = 1 << 15


def check_positions(X: Samples) -> list[Any]:
    for number, sample in enumerate(X):
        if not isinstance(sample, (str, *BYTES)) and type(sample) not in (list, tuple):
            raise ValueError(
                f"Sample {number} is of type {type(sample).__name__}, which has no positions. Only "
                "a string, bytes or a list of tokens is supported. For any sample, "
                "gramian.top_support gives the support samples that contribute most."
            )
    return list(X)


def _places(sequences: Ragged) -> Array:
    return np.arange(len(sequences.items)) - sequences.offsets[:-1].repeat(sequences.lengths)


class _Level(NamedTuple):
    """The substrings of one length. A key is the number of a prefix, and one more letter."""

    keys: Array
    values: Array


class PlacedTrie:
    """The weighted degree kernel's weight for each substring at each position.

    Few substrings of a new sequence are known, and none whose prefix isn't, so walking down is
    quicker than looking up all k of them.
    """

    def __init__(self, k: int, support: Ragged, weights: Array) -> None:
        self.k, self.letters, self.n_outputs = k, letters_of(support), weights.shape[1]
        codes, owners, room = (
            find(self.letters, support.items),
            support.owners(),
            clear_lengths(support),
        )
        starts, nodes = np.arange(len(codes)), _places(support)
        self.levels: list[_Level] = []
        for extra in range(min(k, room.max(initial=0))):
            starts, nodes = starts[kept := room[starts] > extra], nodes[kept]
            keys = distinct(own := self._keys(nodes, codes[starts + extra]))
            nodes, factor = find(keys, own), 2 * (k - extra) / (k * (k + 1))
            entries = np.full(len(nodes), factor), (nodes, owners[starts])
            self.levels.append(
                _Level(keys, sp.coo_array(entries, (len(keys), len(support))) @ weights)
            )

    def _keys(self, nodes: Array, codes: Array) -> Array:
        # Barriers and unseen symbols have the spare code, which no key holds.
        return nodes * (len(self.letters) + 1) + codes

    def _step(self, level: _Level, nodes: Array, codes: Array) -> tuple[Array, Array]:
        """Which of these substrings are still known with one more letter, and their numbers."""
        found = find(level.keys, self._keys(nodes, codes))
        known = np.flatnonzero(found < len(level.keys))
        return known, found[known]

    def _closed(self, sequences: Ragged) -> Array:
        """The codes, with a spare one after each sequence. Symbol i moves on by its owner."""
        return np.insert(
            find(self.letters, sequences.items), sequences.offsets[1:], len(self.letters)
        )

    def by_position(self, sequences: Ragged) -> Array:
        """Each substring's weight, shared equally among its positions."""
        codes, out = self._closed(sequences), np.zeros((len(sequences.items), self.n_outputs))
        starts, nodes, shifts = np.arange(len(out)), _places(sequences), sequences.owners()
        shares = []
        for extra, level in enumerate(self.levels):
            known, nodes = self._step(level, nodes, codes[starts + shifts[starts] + extra])
            shares.append((starts := starts[known], level.values[nodes] / (extra + 1)))
        longer = np.zeros(out.shape)
        for extra, (starts, values) in reversed(list(enumerate(shares))):
            longer[starts] += values
            out[starts + extra] += longer[starts]
        return out

    def changes(self, sequences: Ragged, letters: Array) -> Array:
        """For each position and each letter put there, how much the sum of all weights changes."""
        # A last column weighs the substrings through the symbol that is there.
        codes, width = self._closed(sequences), len(letters) + 1
        new = np.zeros((len(sequences.items), width), np.int64)
        new[:, :-1], new[:, -1] = find(self.letters, letters), find(self.letters, sequences.items)
        out = np.zeros((len(sequences.items) * width, self.n_outputs))
        starts, nodes, shifts = (
            np.arange(len(sequences.items)),
            _places(sequences),
            sequences.owners(),
        )
        # For each substring with a letter put in: its row of `out`, its next code, and its number.
        targets = cursors = changed = np.empty(0, np.int64)
        for extra, level in enumerate(self.levels):
            inside = starts + extra < sequences.offsets[shifts[starts] + 1]
            starts, nodes = starts[inside], nodes[inside]
            last, prefixes = starts + extra, np.append(changed, nodes.repeat(width))
            following = np.append(codes[cursors], new[last])
            known, changed = self._step(level, prefixes, following)
            targets = np.append(targets, last[:, None] * width + np.arange(width))[known]
            cursors = np.append(cursors, (last + shifts[starts]).repeat(width))[known] + 1
            for output, values in enumerate(level.values[changed].T):
                out[:, output] += np.bincount(targets, values, len(out))
            known, nodes = self._step(level, nodes, codes[last + shifts[starts]])
            starts = starts[known]
        through = out.reshape(-1, width, self.n_outputs)
        return through[:, :-1] - through[:, -1:]

    def self_covering(self, sequences: Ragged) -> Array:
        """What the substrings through each position add to k(x, x), if it is no barrier."""
        k, size = self.k, len(sequences.items)
        mirrored = Ragged(sequences.items[::-1], size - sequences.offsets[::-1])
        left, right = _beyond(mirrored)[::-1], _beyond(sequences)
        runs = np.minimum(np.arange(2 * k + 2), k)
        totals = offsets_of(runs * (2 * k + 1 - runs))[1:] / (k * (k + 1))
        left, right = np.minimum(left, k), np.minimum(right, k)
        return totals[left + right + 1] - totals[left] - totals[right]


def _beyond(sequences: Ragged) -> Array:
    """How many symbols follow each one, before a barrier or the end."""
    ends = np.insert(sequences.items, sequences.offsets[1:], BARRIER)
    lengths = clear_lengths(Ragged(ends, np.array([0, len(ends)])))
    return lengths[np.arange(len(sequences.items)) + sequences.owners() + 1]


def by_position(
    score: Callable[[Ragged], Array],
    sequences: Ragged,
    shape: tuple[int, ...],
    resources: Resources,
    size: int = _BATCH,
) -> Array:
    """`score` on runs of `size` symbols, in threads. It gives an array of this shape for each."""
    out, offsets = np.empty((len(sequences.items), *shape)), sequences.offsets
    parts = list(sequences.batches(size))

    def task(number: int) -> None:
        part = parts[number]
        out[offsets[part.start] : offsets[part.stop]] = score(sequences.take(part))

    resources.run(task, len(parts))
    return out


def aligned_explainer(support: Encoded, weights: Array, resources: Resources) -> Explainer:
    """For the weighted degree kernel's encoding, before it is normalised."""
    trie = PlacedTrie(int(support.encoding.kernel.k), support.encoding.sequences, weights)

    def explain(rows: Encoded, resources: Resources) -> Parts:
        sequences = rows.encoding.sequences
        values = by_position(trie.by_position, sequences, weights.shape[1:], resources)
        return Parts("position", values, sequences.offsets)

    return explain
