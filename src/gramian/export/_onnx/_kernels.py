"""Each kernel's formula in standard operators, and the reasons why the others have none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

import gramian.kernels as kernels
from gramian._data import column_positions
from gramian._estimator import is_precomputed
from gramian._runtime import Array
from gramian._solvers.metric import Metric
from gramian.auto import TableKernel
from gramian.export._onnx._graph import Value
from gramian.export._onnx._pairs import Pairs
from gramian.export._onnx._tables import check_numeric, coordinates, table_kernel
from gramian.kernels import spline_pieces

_TINY = float(np.finfo(np.float64).tiny)
_HUGE = 1e300


def operands(kernel: Any) -> list[Any]:
    if isinstance(kernel, kernels.Sum | kernels.Product):
        return [part for _, part in kernel.named_parts()]
    return [kernel.kernel] if type(kernel) in _COMPOSITE else []


def check_expressible(kernel: Any) -> None:
    if is_precomputed(kernel):
        reason = "the model keeps no samples to compare a row with. Fit with the kernel itself"
    elif type(kernel) is kernels.Matern and kernel.nu % 1 != 0.5 and kernel.nu != np.inf:
        reason = "it has no Bessel function. Use nu = 0.5, 1.5, 2.5, ... or infinity"
    elif type(kernel) is TableKernel:
        return check_numeric(kernel)
    elif type(kernel) in _ON_VECTORS or kernel is additive_chi2_kernel:
        return None
    elif type(kernel) in _COMPOSITE:
        for part in operands(kernel):
            check_expressible(part)
        return None
    elif type(kernel).__module__ == "gramian.kernels" and not _holds_code(kernel):
        reason = "its operators work on vectors of numbers, not on strings, trees, graphs or sets"
    else:
        reason = "it runs Python code of your own. Build it from the kernels in gramian.kernels"
    raise ValueError(f"ONNX can't express the kernel {kernel!r:.200}: {reason}.")


def _holds_code(kernel: object) -> bool:
    return isinstance(kernel, kernels.Pairwise | kernels.Blockwise | kernels.Stationary)


def checked(x: Value, positive_only: bool = False) -> Value:
    """x, in a graph that refuses what the kernel does."""
    x = x.finite()
    return x.unless(x.op("Min", 0), "X has negative values") if positive_only else x


def values(kernel: Any, pairs: Pairs) -> Value:
    """The kernel's values on these pairs."""
    if type(kernel) in _COMPOSITE:
        return _COMPOSITE[type(kernel)](kernel, pairs)
    if kernel is additive_chi2_kernel:
        return -replace(pairs, x=checked(pairs.x, True)).over_features(_chi2)
    pairs = replace(pairs, x=checked(pairs.x, kernel.positive_only))
    return _ON_VECTORS[type(kernel)](kernel, pairs)


def _split(scale: Any, each: Callable[[Array], Array]) -> tuple[Any, float]:
    """The factors on the features, and the number that remains if they are all alike."""
    return (1.0, float(scale)) if np.ndim(scale) == 0 else (each(np.asarray(scale, float)), 1.0)


def _rbf(kernel: kernels.RBF, pairs: Pairs) -> Value:
    factors, gamma = _split(kernel.gamma, np.sqrt)
    return (pairs.squared_distance(factors) * -gamma).exp()


def _laplacian(kernel: kernels.Laplacian, pairs: Pairs) -> Value:
    factors, gamma = _split(kernel.gamma, np.asarray)
    if kernel.metric == "euclidean":
        return (pairs.squared_distance(factors).op("Sqrt") * -gamma).exp()
    factors = factors if np.ndim(factors) else None
    return (pairs.over_features(lambda x, y: abs(x - y), factors=factors) * -gamma).exp()


def _matern(kernel: kernels.Matern, pairs: Pairs) -> Value:
    factors, length = _split(kernel.length_scale, np.reciprocal)
    squares = pairs.squared_distance(factors)
    if kernel.nu == np.inf:
        return (squares * (-0.5 / length / length)).exp()
    # The cap keeps the polynomial finite where the exponential is already 0.
    t = (squares.op("Sqrt") * (math.sqrt(2 * kernel.nu) / length)).op("Min", 1e4)
    below = (-t).exp()
    if kernel.nu == 0.5:
        return below
    result = (t + 1) * below
    for order in np.arange(1.5, kernel.nu):
        below, result = result, result + t * t / (4 * order * (order - 1)) * below
    return result


def _rational(kernel: kernels.RationalQuadratic, pairs: Pairs) -> Value:
    factors, length = _split(kernel.length_scale, np.reciprocal)
    z = (pairs.squared_distance(factors) / length / (2 * kernel.alpha * length)).op("Min", _HUGE)
    # ONNX has no log1p. The second term is what the rounding of 1 + z lost.
    rounded = z + 1
    return ((rounded.op("Log") + (z - (rounded - 1)) / rounded) * -kernel.alpha).exp()


def _periodic(kernel: kernels.Periodic, pairs: Pairs) -> Value:
    period, length = (np.asarray(each, float) for each in (kernel.period, kernel.length_scale))

    def wound(x: Value) -> Value:
        halves = x.op("Mod", period, fmod=1) / period * np.pi
        chords = halves.op("Sin") * (2 / length)
        return (chords * (halves + np.pi / 2).op("Sin")).beside(chords * halves.op("Sin"))

    return (pairs.mapped(wound, 2 * pairs.width).squared_distance() * -0.5).exp()


def _spline(kernel: kernels.BSpline, pairs: Pairs) -> Value:
    pieces = spline_pieces(int(kernel.degree))

    def factor(x: Value, y: Value) -> Value:
        inside = (len(pieces) - 1 - abs(x - y) / kernel.width).op("Max", 0)
        start = inside.op("Floor")
        piece = start.cast(np.int64)
        return _series([x.graph.look_up(column, piece) for column in pieces.T], inside - start)

    return pairs.over_features(factor, "Prod")


def _sinc(kernel: kernels.Sinc, pairs: Pairs) -> Value:
    def factor(x: Value, y: Value) -> Value:
        angle = (abs(x - y) / kernel.width * np.pi).clip(1e-100, _HUGE)
        return angle.op("Sin") / angle

    return pairs.over_features(factor, "Prod")


def _chi2(x: Value, y: Value) -> Value:
    return (x - y) * ((x - y) / (x + y).op("Max", _TINY))


def _tanimoto(kernel: kernels.Tanimoto | kernels.MinMax, pairs: Pairs) -> Value:
    def overlap(some: Pairs) -> Value:
        return some.minima() if kernel.positive_only else some.dot()

    (rows, columns), shared = pairs.sides(overlap), overlap(pairs)
    return shared / (rows + columns - shared).op("Max", _TINY)


def _series(coefficients: Sequence[Any], s: Value) -> Value:
    result = s * coefficients[-1] if len(coefficients) > 1 else s * 0.0
    for coefficient in coefficients[-2:0:-1]:
        result = (result + coefficient) * s
    return result + coefficients[0]


def prior_roots(kernel: kernels.ConditionalExpectation, width: int) -> Array:
    return np.sqrt(np.full(width, 1 / width) if kernel.prior is None else kernel.prior)


def _expectation(kernel: kernels.ConditionalExpectation, pairs: Pairs) -> Value:
    return pairs.mapped(lambda x: x * prior_roots(kernel, pairs.width), pairs.width).dot()


def _normalized(kernel: kernels.Normalized, pairs: Pairs) -> Value:
    def scales(side: Pairs) -> Value:
        roots = values(kernel.kernel, side).op("Sqrt")
        roots = roots.finite("The kernel can't be normalised on X")
        return roots.op("Greater", 0).where(roots.op("Reciprocal"), 0)

    rows, columns = pairs.sides(scales)
    return values(kernel.kernel, pairs) * rows * columns


def _multitask(kernel: kernels.Multitask, pairs: Pairs) -> Value:
    task = column_positions(pairs.table, kernel.task_column)
    same = pairs.on_columns(task).over_features(lambda x, y: x.op("Equal", y).cast())
    others = [position for position in range(pairs.width) if position not in task]
    return values(kernel.kernel, pairs.on_columns(others)) * (same + 1)


def _on_table(kernel: TableKernel, pairs: Pairs) -> Value:
    metric = Metric(**kernel.metric)
    width = 2 * (len(metric.offsets) - 1)
    return table_kernel(metric, pairs.mapped(lambda x: coordinates(kernel, x), width))


def _each(kernel: Any, pairs: Pairs) -> list[Value]:
    return [values(part, pairs) for part in operands(kernel)]


Formulas = dict[type, Callable[[Any, Pairs], Any]]

# By exact type, since a subclass may compute anything.
_ON_VECTORS: Formulas = {
    kernels.RBF: _rbf,
    kernels.Laplacian: _laplacian,
    kernels.Matern: _matern,
    kernels.RationalQuadratic: _rational,
    kernels.Periodic: _periodic,
    kernels.BSpline: _spline,
    kernels.Sinc: _sinc,
    kernels.Chi2: lambda k, pairs: (pairs.over_features(_chi2) * -k.gamma).exp(),
    kernels.HistogramIntersection: lambda k, pairs: pairs.minima(),
    kernels.Tanimoto: _tanimoto,
    kernels.MinMax: _tanimoto,
    kernels.Linear: lambda k, pairs: pairs.dot(),
    kernels.Polynomial: lambda k, pairs: (pairs.dot() * k.gamma + k.coef0).op("Pow", k.degree),
    kernels.Sigmoid: lambda k, pairs: (pairs.dot() * k.gamma + k.coef0).op("Tanh"),
    kernels.PowerSeries: lambda k, pairs: _series(list(k.coefficients), pairs.dot()),
    kernels.Vovk: lambda k, pairs: _series([1.0] * k.degree, pairs.dot()),
    kernels.ConditionalExpectation: _expectation,
}
# These leave it to their parts to say which values they refuse.
_COMPOSITE: Formulas = {
    kernels.Sum: lambda k, pairs: sum(_each(k, pairs)),
    kernels.Product: lambda k, pairs: math.prod(_each(k, pairs)),
    kernels.Scaled: lambda k, pairs: values(k.kernel, pairs) * k.factor,
    kernels.Power: lambda k, pairs: values(k.kernel, pairs).op("Pow", k.exponent),
    kernels.Normalized: _normalized,
    kernels.OnColumns: lambda k, pairs: values(
        k.kernel, pairs.on_columns(column_positions(pairs.table, k.columns))
    ),
    kernels.Multitask: _multitask,
    TableKernel: _on_table,
}
