"""A model's sums of kernel values, with each linear term collapsed to its weights."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

import gramian.kernels as kernels
from gramian._data import Samples, column_positions, count, dense, take, take_table
from gramian._estimator import Formula
from gramian._runtime import Array
from gramian.export._onnx._graph import Value
from gramian.export._onnx._kernels import checked, operands, prior_roots, values
from gramian.export._onnx._pairs import AllPairs
from gramian.export._onnx._samples import as_numbers
from gramian.svm import all_pairs, linear_weights


def _terms(
    kernel: Any, factor: float, x: Value, samples: Samples
) -> Iterator[tuple[Any, float, Value, Samples]]:
    """The kernels that this one adds up, each with its factor and its columns of both sides."""
    if type(kernel) is kernels.OnColumns:
        positions = column_positions(samples, kernel.columns)
        yield from _terms(kernel.kernel, factor, x.take(positions), take_table(samples, positions))
    elif type(kernel) in (kernels.Sum, kernels.Scaled):
        for part in operands(kernel):
            yield from _terms(part, factor * getattr(kernel, "factor", 1.0), x, samples)
    else:
        yield kernel, factor, x, samples


def _affine(kernel: Any) -> tuple[float, float] | None:
    """a and b, if the kernel is a + b ⟨x, y⟩."""
    if type(kernel) in (kernels.Linear, kernels.ConditionalExpectation):
        return 0.0, 1.0
    if type(kernel) is kernels.Polynomial and kernel.degree == 1:
        return kernel.coef0, float(kernel.gamma)
    if type(kernel) is kernels.Vovk and kernel.degree <= 2:
        return 1.0, kernel.degree - 1.0
    if type(kernel) is kernels.PowerSeries:
        constant, slope, *rest = np.append(kernel.coefficients, 0.0)
        return None if any(rest) else (constant, slope)
    return None


def _weighted(formula: Formula, block: Value) -> Value:
    coefficients, n_classes = formula.coefficients, len(formula.n_support)
    if n_classes <= 2:
        return block @ coefficients.T
    # A column of weights for each pair would be nearly all zeros.
    first, *others = (
        block.between([start], [stop]) @ coefficients[:, start:stop].T
        if stop > start
        else block.zeros(n_classes - 1)
        for start, stop in pairwise([0, *np.cumsum(formula.n_support)])
    )
    by_class, (i, j) = first.beside(*others), all_pairs(n_classes)
    return by_class.take(i * (n_classes - 1) + j - 1) + by_class.take(j * (n_classes - 1) + i)


def _linear(
    formula: Formula, kernel: Any, x: Value, rows: Any, origin: tuple[Array, Array] | None
) -> Value:
    """The sums of inner products."""
    x, (size, width) = checked(x, kernel.positive_only), rows.shape
    if type(kernel) is kernels.ConditionalExpectation:
        roots = prior_roots(kernel, width)
        x, rows = x * roots, rows @ sp.diags_array(roots)
    if origin is not None:
        point = sp.csr_array((origin[1], origin[0], [0, len(origin[0])]), (1, width))
        x = x - dense(point)
        rows = rows - (point[np.zeros(size, np.intp)] if sp.issparse(rows) else dense(point))
    if n_outputs(formula) > size:
        return _weighted(formula, x @ x.graph.matrix(rows.T))
    x.graph.check_room(8 * n_outputs(formula) * width)
    return x @ dense(linear_weights(rows, formula.coefficients, formula.n_support)).T


def n_outputs(formula: Formula) -> int:
    n_classes = len(formula.n_support)
    return n_classes * (n_classes - 1) // 2 if n_classes > 2 else len(formula.coefficients)


def evaluate(formula: Formula, x: Value) -> Value:
    """The formula's values, in a column for each output."""
    if not formula.coefficients.size:
        return x.finite().reduce("Max", 1) * np.zeros(n_outputs(formula)) + formula.intercepts
    origins, size = iter(formula.origin or []), count(formula.samples)
    sums: list[Value] = []
    blocks: list[Value] = []
    intercepts = formula.intercepts
    for kernel, factor, columns, samples in _terms(formula.kernel, 1.0, x, formula.samples):
        rows = as_numbers(samples, "The model's training data").astype(np.float64, copy=False)
        if affine := _affine(kernel):
            linear = _linear(formula, kernel, columns, rows, next(origins, None))
            sums.append(linear * (factor * affine[1]))
            totals = linear_weights(np.ones((size, 1)), formula.coefficients, formula.n_support)
            intercepts = intercepts + factor * affine[0] * totals[:, 0]
        else:
            pairs = AllPairs.of(columns, rows, take(samples, slice(0, 1)))
            blocks.append(values(kernel, pairs) * factor)
    if blocks:
        sums.append(_weighted(formula, sum(blocks[1:], blocks[0])))
    total = sum(sums[1:], sums[0]).finite("The kernel gave NaN or infinite values")
    return total + intercepts
