"""Writing model files for LIBSVM's `svm-predict`."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted
from xopen import xopen

from gramian._runtime import Array
from gramian.export._libsvm_header import KERNELS, LARGEST, MACHINES
from gramian.export._machines import portable_parts
from gramian.export._names import Named, named
from gramian.export._shared import WrongKindError, best_of, kind_of, plain_rows
from gramian.io import FilePath
from gramian.svm import SVCCV, SVRCV, Parts, RampSVC

_TYPES = {kind: name for name, kind in MACHINES.items()} | {RampSVC: "c_svc"}


def _spelt(number: float) -> str:
    """The shortest text that gives the same float back."""
    return repr(number).removesuffix(".0")


def _labels(classes: Array) -> list[int]:
    for label in classes.tolist():
        whole = classes.dtype.kind in "biufO" and isinstance(label, Real) and label % 1 == 0
        if not (whole and -LARGEST - 1 <= label <= LARGEST):
            raise ValueError(
                f"A LIBSVM file holds only labels that are 32-bit integers, and not {label!r}. Fit "
                "the model on codes, such as those of LabelEncoder."
            )
    return list(map(int, classes.tolist()))


def _header(machine: str, kernel: Named, parts: Parts) -> Iterator[str]:
    name, keys = next((name, keys) for name, (ours, keys) in KERNELS.items() if ours == kernel.name)
    entries: dict[str, Any] = {key: kernel.arguments[key] for key in keys} | {
        "nr_class": max(len(parts.n_support), 2),
        "total_sv": len(parts.support),
        "rho": 0.0 - parts.intercepts,
        "label": [] if parts.classes is None else _labels(parts.classes),
        "probA": parts.sigmoids[0],
        "probB": [] if parts.classes is None else parts.sigmoids[1],
        "prob_density_marks": parts.records.get("prob_density_marks_", []),
        "nr_sv": [] if parts.classes is None else parts.n_support,
    }
    yield f"svm_type {machine}\nkernel_type {name}\n"
    for key, values in entries.items():
        if np.size(values):
            yield f"{key} {' '.join(map(_spelt, np.ravel(values).tolist()))}\n"
    yield "SV\n"


def _entries(vectors: Any, zero_based: bool) -> Iterator[str]:
    rows, base = sp.csr_array(plain_rows(vectors)), int(not zero_based)
    # The file has no other way to tell a reader its base and its width. LIBSVM computes the same.
    ends = {rows.shape[1] - 1, 0} if zero_based else {rows.shape[1] - 1}
    unused = sorted(end for end in ends if not (rows.indices == end).any())
    for row in range(rows.shape[0]):
        own = slice(*rows.indptr[row : row + 2])
        pairs = list(zip(rows.indices[own].tolist(), rows.data[own].tolist(), strict=True))
        if row == 0:
            pairs = sorted(pairs + [(end, 0.0) for end in unused])
        yield "".join(f"{index + base}:{_spelt(value)} " for index, value in pairs)


def _replace(path: Path, lines: Iterable[str]) -> None:
    """Write beside the file and then take its place, so that a failure leaves it as it was."""
    if path.exists():
        # This fails for a folder or a protected file, as writing to it would.
        with open(path, "a", encoding="ascii", newline="") as file:
            if not path.is_file():
                return file.writelines(lines)
    real = path.resolve()
    partial = real.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with xopen(partial, "wb", threads=0) as packed:
            packed.writelines(line.encode() for line in lines)
        if real.exists():
            shutil.copymode(real, partial)
        os.replace(partial, real)
    except OSError as error:
        if error.filename:
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_libsvm_model(model: Any, path: FilePath, *, zero_based: bool | str = "auto") -> None:
    """Write a fitted support vector machine as a LIBSVM model file.

    `svm-predict` gives the model's predictions from it, ties included, and numbers keep all their
    digits. Probabilities have the same sigmoids, but with more than two classes LIBSVM stops
    coupling them some thousandths short of the solution. Time is linear in the model's size.

    Parameters
    ----------
    model : fitted estimator
        `SVC`, `NuSVC`, `RampSVC`, `OneClassSVM`, `SVR` or `NuSVR`, or a search over one. Its kernel
        is "precomputed", or a multiple of the linear, polynomial, Gaussian or sigmoid kernel.
    path : path
        A file that exists is replaced only once the new one is whole. A suffix such as ".gz"
        compresses it.
    zero_based : bool or "auto", default="auto"
        Whether the first feature has the index 0, as in data from scikit-learn's
        `dump_svmlight_file`. "auto" means 1, as in LIBSVM, unless the model is from a file that
        starts at 0.

    Raises
    ------
    ValueError
        Before anything is written, for what the format can't hold: another kernel, labels that are
        not 32-bit integers, or `break_ties`.

    Examples
    --------
    >>> from gramian import SVC
    >>> from gramian.export import read_libsvm_model, write_libsvm_model
    >>> write_libsvm_model(SVC().fit([[0], [1], [4], [5]], [7, 7, 9, 9]), "small.model")
    >>> read_libsvm_model("small.model").predict([[3]])
    array([9])
    """
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto'. Got {zero_based!r}.")
    if type(model := best_of(model)) not in (*_TYPES, SVCCV, SVRCV):
        raise WrongKindError(
            "A LIBSVM file holds one of gramian's SVC, NuSVC, OneClassSVM, SVR and NuSVR, with no "
            f"other steps. Got {kind_of(model)}. For scikit-learn's, call from_sklearn first."
        )
    check_is_fitted(model)
    if not ((kernel := named(model.kernel_)) and kernel.in_libsvm):
        raise ValueError(
            f"A LIBSVM file can't hold the kernel {model.kernel_!r}. It has the linear, Gaussian "
            "and sigmoid kernels, polynomials of a whole degree, and 'precomputed'."
        )
    machine, parts = _TYPES[type(model)], portable_parts(model, kernel, "LIBSVM")
    if parts.classes is not None:
        if model.break_ties and len(parts.classes) > 2:
            raise ValueError(
                "LIBSVM gives a tied vote to the first class, and not by confidence. To write "
                "that model, call set_params(break_ties=False)."
            )
        order = np.arange(len(parts.classes)) if parts.class_order is None else parts.class_order
        parts = parts.rearranged(order, zero_loses=True)
    elif machine == "one_class":
        parts = parts.settling_zero(True)
    header = list(_header(machine, kernel, parts))
    if zero_based == "auto":
        zero_based = bool(parts.indexing and parts.indexing.zero_based)
    entries: Iterable[str] = (f"0:{position + 1} " for position in parts.support.tolist())
    if kernel.name != "precomputed":
        entries = _entries(parts.vectors, bool(zero_based))
    rows = (
        f"{' '.join(map(_spelt, (column + 0.0).tolist()))} {text}\n"
        for column, text in zip(parts.coefficients.T, entries, strict=True)
    )
    _replace(Path(path).expanduser(), chain(header, rows))
