"""The change in a decision value for each substitution in a sequence."""

from collections.abc import Mapping, Set, Sized
from functools import partial
from typing import Any

import numpy as np

from gramian._data import Samples, column_values, each, take
from gramian._estimator import is_precomputed
from gramian._gram import check_finite
from gramian._runtime import Array
from gramian.inspection._changes import Substitutions, changes_of
from gramian.inspection._model import Sums, last_step
from gramian.kernels import (
    Kernel,
    ParseTree,
    Reader,
    SequenceKernel,
    are_nucleotides,
    as_text,
    check_positions,
    parse,
)

# So many support samples tell how the bases are spelt.
_SURVEYED = 256


def variant_effects(model: Any, X: Samples, *, alphabet: Any = None) -> list[Array]:
    """Compute how each decision value changes with each substitution at each position.

    The result is that of scoring every mutant, whose own norm differs too. For the k-mer kernels
    and `WeightedDegree`, and their sums and multiples, only the windows that hold the position are
    looked up again. Under any other kernel on sequences, each mutant is scored.

    Parameters
    ----------
    model
        As in `explain`.
    X : list of str, of bytes or of lists of tokens
        Or a table, if the model reads one of its columns as sequences.
    alphabet : str or list of tokens, default=None
        The symbols to put in. None is for nucleotides, and means "ACGT", with U for T or in lower
        case if the training sequences are written so. If those mix the cases, each position keeps
        its own.

    Returns
    -------
    effects : list of ndarray of shape (length, len(alphabet)) or (length, len(alphabet), n_outputs)
        For each sequence, the mutant's decision value less the sequence's own. It is 0 for the
        symbol that is there already. The outputs are as in `explain`.

    Examples
    --------
    >>> from gramian import SVC, variant_effects
    >>> from gramian.kernels import Spectrum
    >>> model = SVC(kernel=Spectrum(3)).fit(["TGATAC", "AGATAA", "TCCGAC", "ACCGTA"], [1, 1, 0, 0])
    >>> (effects,) = variant_effects(model, ["CGATAC"])
    >>> effects.shape
    (6, 4)
    >>> before, after = model.decision_function(["CGATAC", "CGACAC"])
    >>> bool(abs(effects[3, "ACGT".index("C")] - (after - before)) < 1e-12)
    True
    """
    sums = Sums.of(*last_step(model, X), "variant_effects")
    if is_precomputed(sums.kernel):
        raise ValueError("variant_effects needs sequences, and a precomputed kernel has none.")
    if not len(sums.rows.encoding):
        return []
    column = _column(sums)
    sequences = _sequences(sums.rows.samples, column)
    spellings = _bases(_known(sums, column) or sequences) if alphabet is None else [alphabet]
    wanted = Substitutions.of([one for own in spellings for one in _tokens(own)], sequences, column)
    shape = len(wanted.symbols.items), len(wanted.tokens), sums.n_outputs
    # The values before and after normalising are held at once.
    size, advice = 24 * np.prod(shape, dtype=float), "Pass fewer sequences at a time."
    sums.resources.require(size, f"The effects of {shape[0] * shape[1]:,} substitutions", advice)
    changers = sums.prepared("variants", partial(changes_of, sums.kernel))
    effects = sums.add_up(
        (changer(sums.rows, wanted, False, sums.resources).values, outputs)
        for changer, outputs in changers
    )
    effects[wanted.symbols.items[:, None] == wanted.letters] = 0
    if len(spellings) > 1:
        is_lower = (wanted.symbols.items >= ord("a")) & (wanted.symbols.items <= ord("z"))
        upper, lower = np.split(effects, 2, axis=1)
        effects = np.where(is_lower[:, None, None], lower, upper)
    check_finite(effects, sums.kernel)
    return np.split(effects[..., 0] if sums.is_vector else effects, wanted.symbols.offsets[1:-1])


def _column(sums: Sums) -> int | None:
    """The column of a table that holds the sequences, if they are in one."""
    if not isinstance(sums.kernel, Kernel):
        return None
    samples = sums.rows.samples
    readers = list(sums.kernel.sample_readers(samples))

    def reads_text(reader: Reader) -> bool:
        first = each(_cells(take(samples, slice(1)), _read_by(reader)[0]))[0]
        return isinstance(first, str | bytes) and not isinstance(reader.kernel, ParseTree)

    ours = [reader for reader in readers if isinstance(reader.kernel, SequenceKernel)]
    if not (found := ours or list(filter(reads_text, readers))):
        raise ValueError(f"variant_effects needs a kernel on sequences. Got {sums.kernel!r}.")
    columns = {column for reader in found for column in _read_by(reader)}
    if len(columns) > 1:
        raise ValueError(
            "variant_effects is not supported for a model that reads several columns as sequences."
        )
    return columns.pop()


def _read_by(reader: Reader) -> list[int | None]:
    return [*reader.columns] if reader.columns else [None]


def _cells(samples: Samples, column: int | None) -> Samples:
    return samples if column is None else column_values(samples, column)


def _plain_cells(samples: Samples, column: int | None) -> list[Any]:
    cells = each(_cells(samples, column))
    return [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]


def _sequences(samples: Samples, column: int | None) -> list[Any]:
    return SequenceKernel().check_samples(check_positions(_plain_cells(samples, column)))


def _known(sums: Sums, column: int | None) -> list[Any]:
    """The model's sequences. Its automata, if any, are left out."""
    cells = _plain_cells(sums.support(slice(None)).samples, column) if sums.blocks else []
    return [cell for cell in cells if isinstance(cell, str | bytes | list | tuple)]


def _bases(sequences: list[Any]) -> list[str]:
    """The four bases in each letter case that the sequences have, upper case first."""
    symbols = parse(sequences[:: len(sequences) // _SURVEYED + 1]).items
    if not are_nucleotides(symbols, None):
        raise ValueError(
            "The model's sequences are not nucleotides, so variant_effects needs the symbols to "
            "put in, such as alphabet='ACDEFGHIKLMNPQRSTVWY'."
        )

    def amount(letters: str) -> int:
        return int(np.isin(symbols, list(map(ord, letters))).sum())

    bases = "ACGU" if amount("Uu") > amount("Tt") else "ACGT"
    return [spelling for spelling in (bases, bases.lower()) if amount(spelling)]


def _tokens(alphabet: Any) -> list[Any]:
    if isinstance(alphabet, Set | Mapping) or not isinstance(alphabet, Sized) or not len(alphabet):
        raise ValueError(
            "alphabet must be a non-empty string or list of tokens, whose order is that of the "
            f"result's columns. Got {alphabet!r}."
        )
    try:
        return list(as_text(SequenceKernel().check_samples([alphabet])[0]))
    except ValueError as error:
        raise ValueError(f"alphabet must hold tokens. {error}") from None
