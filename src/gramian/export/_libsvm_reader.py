"""Reading the model files of LIBSVM's `svm-train`."""

import re
from array import array
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from gramian._runtime import Array
from gramian.export._libsvm_header import KERNELS, LARGEST, MACHINES, Header, parse_numbers
from gramian.export._names import Named
from gramian.io import FilePath, Layout, Lines, file_error, parse_part, read_lines
from gramian.svm import Indexing, Parts, assemble_svm

_N_MARKS = 10
# Fewer lines than this may well end at one index by chance.
_FEW_LINES = 5


class _Body(NamedTuple):
    """The support vectors' coefficients and entries, and the last one's line."""

    coefficients: Array
    blocks: list[Lines]
    last: tuple[int, str]
    edited: bool
    """Whether the lines before it lack the space that LIBSVM writes at their end."""


def _kernel(header: Header) -> Named:
    name, keys = KERNELS[header.choice("kernel_type", list(KERNELS))]
    arguments = {k: (header.integers if k == "degree" else header.numbers)(k).item() for k in keys}
    if arguments.get("gamma", 0) < 0:
        raise header.error("gamma", "gamma is negative.")
    return Named(name, arguments)


def _described(header: Header, machine: str, kernel: Named) -> Parts:
    """All but the support vectors."""
    n_classes, size = (header.integers(key).item() for key in ("nr_class", "total_sv"))
    classifies = machine.endswith("svc")
    if classifies and n_classes < 2:
        raise header.error("nr_class", f"a classifier needs two classes, and has {n_classes}.")
    if not classifies and n_classes != 2:
        raise header.error("nr_class", f"nr_class must be 2 for {machine}, and is {n_classes}.")
    foreign = ["prob_density_marks"] if machine != "one_class" else ["probA"]
    for key in foreign if classifies else [*foreign, "label", "nr_sv", "probB"]:
        if key in header:
            raise header.error(key, f"a model of the type {machine} has no {key}.")
    n_pairs = n_classes * (n_classes - 1) // 2
    intercepts, sigmoids = -header.numbers("rho", n_pairs), np.empty((2, 0))
    if "probA" in header or "probB" in header:
        offsets = header.numbers("probB", n_pairs) if classifies else [0.0]
        sigmoids = np.array([header.numbers("probA", n_pairs), offsets])
    records: dict[str, object] = {"fit_status_": 0, "n_iter_": 0}
    classes, n_support = None, np.array([size])
    if classifies:
        classes = header.integers("label", n_classes, -LARGEST - 1)
        if len(np.unique(classes)) < n_classes:
            raise header.error("label", "a label appears twice.")
        if (total := (n_support := header.integers("nr_sv", n_classes)).sum()) != size:
            raise header.error("nr_sv", f"nr_sv adds up to {total:,}, but total_sv is {size:,}.")
        records |= {"class_weight_": np.ones(n_classes), "n_iter_": np.zeros(n_pairs, np.int64)}
    if "prob_density_marks" in header:
        records["prob_density_marks_"] = marks = header.numbers("prob_density_marks", _N_MARKS)
        if (np.diff(marks) < 0).any():
            raise header.error("prob_density_marks", "the marks are not in ascending order.")
    unread = np.empty((0, 0))
    return Parts(
        kernel.kernel(),
        unread,
        unread,
        n_support,
        unread,
        intercepts,
        records,
        classes,
        sigmoids,
        zero_loses=True,
        couples_by_sweeps=n_classes > 2,
    )


def _body(header: Header, lines: Iterator[tuple[int, str]], size: int, width: int) -> _Body:
    """Read `size` lines that each start with `width` coefficients."""
    path, last, n_read = header.path, (header.end, "\n"), 0
    coefficients, rows = array("d"), []
    spaced = False
    for number, text in lines:
        if not (words := text.split(None, width)):
            rows.append("")
            continue
        last, n_read = (number, text), n_read + 1
        spaced = spaced or text.endswith(" \n")
        if n_read > size:
            raise file_error(path, number, f"there are more support vectors than total_sv={size}.")
        if (found := sum(":" not in word for word in words[:width])) < width:
            cause = f"it has {found} coefficients, where {width} are needed."
            raise file_error(path, number, cause + " The file is cut off." * (text[-1] != "\n"))
        coefficients.extend(parse_numbers(path, number, "the coefficient", words[:width]))
        entries = "".join(words[width:]).rstrip()
        if "#" in entries or "qid" in entries:
            raise file_error(path, number, "only index:value pairs may follow the coefficients.")
        # With a label in front, the rest is a line of svmlight data.
        rows.append("0 " + entries)
    if n_read < size:
        cause = f"the file is cut off: it ends after {n_read:,} of {size:,} support vectors."
        raise file_error(path, last[0], cause)
    blocks = list(parse_part(path, "\n".join(rows), header.end + 1))
    return _Body(
        np.array(coefficients).reshape(size, width).T.copy(), blocks, last, size > 1 and not spaced
    )


def _has_all_digits(word: str, values: Array) -> bool:
    """Whether a value is as long as LIBSVM writes them, in a file that needs no exponents."""
    sizes = abs(values[values != 0])
    return (
        bool(re.fullmatch("[0-9]{8}", word.replace(".", "").lstrip("-0")))
        and bool(((sizes >= 1e-4) & (sizes < 1e8)).all())
        and all(float(f"{size:.8g}") == size for size in sizes[-1000:].tolist())
    )


def _check_ending(path: FilePath, body: _Body) -> None:
    """LIBSVM ends every line, so a last one with no ending must prove in another way to be whole.

    It does if it reaches the index at which most lines end, and that value is complete. An editor
    may drop the ending, so a file that has been through one is doubted only if that line alone
    stops short.
    """
    number, text = body.last
    if text[-1] == "\n":
        return
    tops = np.concatenate(
        [
            np.append(-1, each.indices)[each.indptr[1:] * (np.diff(each.indptr) > 0)]
            for each in body.blocks
        ]
    )
    top, others = tops[-1], tops[:-1]
    if body.edited:
        whole = len(others) < _FEW_LINES or others.min() < others.max() or top >= others[0]
    else:
        whole = top == tops.max() >= 0 and 2 * (others == top).sum() >= len(tops)
        if whole and not text[-1].isspace():
            whole = _has_all_digits(text.rpartition(":")[2], body.blocks[-1].values)
    if not whole:
        cause = "the line has no ending, so the file seems cut off. If it is whole, add one."
        raise file_error(path, number, cause)


def _serial_numbers(path: FilePath, blocks: list[Lines], n_features: int | None) -> Array:
    """The positions of a precomputed kernel's support vectors among the training samples."""
    serials, most = [np.empty(0)], n_features or LARGEST
    for lines in blocks:
        # Where a line has no entry, the one that is added here stands in.
        at = np.where(np.diff(lines.indptr) > 0, lines.indptr[:-1], -1)
        indices, values = np.append(lines.indices, 1)[at], np.append(lines.values, 0)[at]
        if (wrong := (indices != 0) | (values % 1 != 0) | (values < 1) | (values > most)).any():
            cause = f"a precomputed kernel needs 0:n here, with a serial number from 1 to {most:,}."
            raise file_error(path, lines.numbers[wrong.argmax()], cause)
        serials.append(values)
    return np.concatenate(serials).astype(np.intp) - 1


def read_libsvm_model(
    path: FilePath, *, n_features: int | None = None, zero_based: bool | str = "auto"
) -> Any:
    """Read a LIBSVM model file as a fitted `SVC`, `NuSVC`, `OneClassSVM`, `SVR` or `NuSVR`.

    It predicts what `svm-predict` does, ties and probabilities included. `classes_` is sorted
    whatever the file's order, and decision values and probabilities follow it. `predict` goes by
    votes; the labels of `svm-predict -b 1` are the likeliest in `predict_proba`. A file lacks
    `C`, `nu` or `epsilon`, so those have their defaults. Time and memory are linear in its size.

    Parameters
    ----------
    path : path
        Plain, or compressed with gzip, bzip2 or xz.
    n_features : int, default=None
        The width of X, or for a precomputed kernel the number of training samples. A file doesn't
        state it. With None, X may be wider than the support vectors, and sparse X narrower,
        unless that suggests that its columns are shifted.
    zero_based : bool or "auto", default="auto"
        Whether indices start at 0. As in `gramian.io.read_svmlight`, "auto" means that they do if
        an index 0 occurs.

    Returns
    -------
    model : fitted estimator
        Its support vectors are sparse, and it has `zero_based_`. From a file with probabilities,
        a classifier or `OneClassSVM` has `predict_proba`, and a regressor has `probA_`: the scale
        of a Laplace distribution of its errors.

    Raises
    ------
    ValueError
        With the file, the line and the cause, if it is cut off or damaged.

    Examples
    --------
    >>> from pathlib import Path
    >>> from gramian.export import read_libsvm_model
    >>> header = "svm_type nu_svr\\nkernel_type linear\\nnr_class 2\\ntotal_sv 1\\nrho -1\\n"
    >>> _ = Path("line.model").write_text(header + "SV\\n2 1:1 2:0.5\\n")
    >>> read_libsvm_model("line.model").predict([[1, 4]])
    array([7.])
    """
    layout = Layout(n_features, zero_based)
    with closing(read_lines(path, ends=True)) as lines:  # type: ignore[type-var]
        header = Header(path, lines)
        machine, kernel = header.choice("svm_type", list(MACHINES)), _kernel(header)
        parts = _described(header, machine, kernel)
        size = int(parts.n_support.sum())
        body = _body(header, lines, size, max(len(parts.n_support) - 1, 1))
    _check_ending(path, body)
    if kernel.name == "precomputed":
        support, vectors = _serial_numbers(path, body.blocks, n_features), parts.vectors
        width = int(n_features or support.max(initial=0) + 1)
        shape, indexing = (width, width), Indexing(False, True, n_features is not None)
    else:
        blocks = list(layout.checked(path, body.blocks))
        layout.confirm()
        support, vectors = np.arange(size), layout.matrix(blocks)
        # With no entries, there is nothing to shift.
        certain = layout.certain or not vectors.nnz
        shape, indexing = vectors.shape, Indexing(layout.zero_based, certain, bool(n_features))
        vectors.eliminate_zeros()
    parts = parts._replace(
        support=support,
        vectors=vectors,
        coefficients=body.coefficients,
        records={**parts.records, "n_features_in_": shape[1], "shape_fit_": shape},
        indexing=indexing,
    )
    parameters = {"kernel": kernel.name, **kernel.arguments}
    if parts.classes is not None:
        parameters["probability"] = bool(parts.sigmoids.size)
        parts = parts.rearranged(np.argsort(parts.classes), zero_loses=False)
    elif machine == "one_class":
        parts = parts.settling_zero(False)
    return assemble_svm(MACHINES[machine](**parameters), parts)
