"""A model's weight for each window of a sequence, and the share of it that each position gets."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gramian._arrays import Ragged, SparseRows
from gramian._gram import Dot, Encoding, Form, UnitLength, Vectors, inverse_roots
from gramian._runtime import Array, Resources
from gramian.kernels._kmers._window_table import PlaceScore, table_scorer
from gramian.kernels._parts import Encoded, Explainer, NoParts, Parts
from gramian.kernels._strings import by_position, check_positions

_BATCH = 1 << 16


def scales_of(kernel: Any, samples: Encoded, sequences: Ragged, resources: Resources) -> Array:
    """The factor that a k-mer kernel puts on each sample."""
    if not kernel.normalize:
        return np.ones(len(sequences))
    if isinstance(samples.encoding, UnitLength):
        return samples.encoding.scales
    return inverse_roots(kernel.encode_symbols(sequences, resources).diag())


def form_scorer(kernel: Any, support: Encoded, weights: Array, resources: Resources) -> PlaceScore:
    """For any kernel that has a `WindowForm`."""
    sequences = kernel.symbols(support.samples)
    scaled = weights * scales_of(kernel, support, sequences, resources)[:, None]
    other = partial(_cutting_scorer, kernel, sequences, scaled, resources)
    return table_scorer(kernel, sequences, scaled, other, resources)


def _cutting_scorer(
    kernel: Any, support: Ragged, weights: Array, resources: Resources
) -> PlaceScore:
    """Hands the windows themselves to the kernel's `window_scorer`."""
    # Callers split the sequences among their own threads.
    score_kmers = kernel.window_scorer(support, weights, resources.serial())

    def score(sequences: Ragged, starts: Array) -> Array:
        out = np.empty((len(starts), weights.shape[1]))
        for first in range(0, len(starts), _BATCH):
            kmers = sliding_window_view(sequences.items, int(kernel.k))
            out[first : first + _BATCH] = score_kmers(kmers[starts[first : first + _BATCH]])
        return out

    return score


def keyed_scorer(
    keys_of: Callable[[Ragged, Array], Array], support: Encoding, weights: Array
) -> PlaceScore:
    """For a kernel whose features are its windows."""
    score_rows = support.scorer(weights)

    def score(sequences: Ragged, starts: Array) -> Array:
        ends = np.arange(len(starts) + 1)
        rows = SparseRows(ends[:-1], ends[1:], keys_of(sequences, starts), np.ones(len(starts)))
        return score_rows(Vectors.from_rows(support.kernel, Form(Dot()), rows, None))

    return score


def window_values(kernel: Any, score: PlaceScore, sequences: Ragged) -> Array:
    """What the window that starts at each place adds, before the sequence is normalised."""
    starts, factors = kernel.weighted_windows(sequences)
    values = score(sequences, starts.items)
    out = np.zeros((len(sequences.items), values.shape[1]))
    out[starts.items] = values * factors[:, None]
    return out


def window_explainer(
    kernel: Any, support: Encoded, weights: Array, resources: Resources
) -> Explainer:
    if not kernel.sums_windows:
        raise NoParts(
            f"Explaining the kernel {kernel!r} is not supported: it is no sum over k-mers."
        )
    score, k = kernel.place_scorer(support, weights, resources), int(kernel.k)

    def shares(sequences: Ragged) -> Array:
        values = window_values(kernel, score, sequences) / k
        out = values.copy()
        for shift in range(1, min(k, len(out))):
            out[shift:] += values[:-shift]
        return out

    def explain(rows: Encoded, resources: Resources) -> Parts:
        sequences = kernel.symbols(check_positions(rows.samples))
        values = by_position(shares, sequences, weights.shape[1:], resources)
        parts = Parts("position", values, sequences.offsets)
        return parts.scaled(scales_of(kernel, rows, sequences, resources))

    return explain
