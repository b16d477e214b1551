"""Reading a Gaussian process's samples, targets, kernel and bounds."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import Kernel as ProcessKernel

from gramian._base import warn
from gramian._data import is_table
from gramian._estimator import TrainingSet
from gramian._gram import Origin
from gramian._runtime import Array, Resources
from gramian._solvers.lowrank import Problem
from gramian._solvers.process import Range
from gramian.approximation._process._converting import Converted, Limits, convert
from gramian.approximation._process._family import KernelFamily, read_limits
from gramian.approximation._steps import Reader, Seed, centre, check_outputs, warn_unused
from gramian.kernels import Kernel, Parameter, numbers, trace

_EPS = float(np.finfo(np.float64).eps)


class Settings(NamedTuple):
    kernel: object
    optimize: bool
    bounds: dict[str, Any] | None
    noise: ArrayLike | None
    scale: ArrayLike | None
    mean: ArrayLike | None
    normalize_y: bool
    n_centers: int | None
    solver: str
    tol: float | None
    max_iter: int
    random_state: Seed


class Units(NamedTuple):
    """The solver sees (y − offsets) / sizes."""

    offsets: Array
    sizes: Array
    is_vector: bool


class Prepared(NamedTuple):
    """The `problem` has a scale or a noise only if that is fixed."""

    data: TrainingSet
    problem: Problem
    units: Units
    origin: Origin
    family: KernelFamily
    scale: Range
    noise: Range


def prepare(
    reader: Reader, settings: Settings, X: object, y: object, resources: Resources
) -> Prepared:
    if settings.n_centers is not None and settings.solver != "auto":
        warn_unused("solver", settings.solver, "with n_centers")
    inputs, converted = reader.read(X), None
    if isinstance(kernel := reader.kernel, ProcessKernel):
        on_vectors = kernel.requires_vector_input and is_table(inputs.samples)
        converted = convert(kernel, inputs.samples.shape[1] if on_vectors else None)
        inputs = reader._replace(kernel=converted.kernel).read(X)
    given = check_outputs(reader.owner, y, len(inputs))
    data, targets = inputs.encode(np.ones(len(given)), resources), given.reshape(len(given), -1)
    mean = _for_each_target("mean", settings.mean, targets.shape[1])
    if mean is None and len(targets) == 1 and not settings.normalize_y:
        # A learned mean would use up the one value, and leave none for the error bars.
        mean = np.zeros(targets.shape[1])
    fit_mean = mean is None and not settings.normalize_y
    offsets = _average(targets) if mean is None else mean
    sizes = _spread(targets) if settings.normalize_y else np.ones(len(offsets))
    samples, origin = centre(data) if fit_mean else (data.encoded, [])
    targets = (targets - offsets) / sizes

    scale, noise = _variances(settings, converted, targets.shape[1])
    fixed = (each.low if (each.low == each.high).all() else None for each in (noise, scale))
    problem = Problem(samples, targets, fit_mean, next(fixed), next(fixed), resources)
    parameters, limits = _parameters(settings, converted, data, resources)
    # Constant targets, or one, would be likeliest under a kernel that tells nothing apart.
    informative = len(targets) > 1 + fit_mean and np.ptp(targets, axis=0).any()
    family = KernelFamily(
        data, samples, parameters if informative else {}, limits, fit_mean, resources
    )
    if family.parameters:
        variances = np.square(targets).mean(axis=0)
        height = 1.0 if problem.scale is None else float((variances / problem.scale).mean())
        family.add_starts(targets[:, np.ptp(targets, axis=0).argmax()], height)
    units = Units(offsets, sizes, given.ndim == 1)
    return Prepared(data, problem, units, origin, family, scale, noise)


def _range(name: str, settings: Settings, n_targets: int) -> Range:
    """A value alone is fixed. With bounds, it is where the search starts."""
    value = _for_each_target(name, getattr(settings, name), n_targets)
    default = (0, np.inf) if value is None else "fixed"
    limits = read_limits(name, (settings.bounds or {}).get(name, default), value, (n_targets,))
    return Range(np.full(n_targets, np.nan) if value is None else value, *limits)


def _variances(
    settings: Settings, converted: Converted | None, n_targets: int
) -> tuple[Range, Range]:
    """The scale and the noise, which one of scikit-learn's kernels may hold itself."""
    scale, noise = (_range(name, settings, n_targets) for name in ("scale", "noise"))
    if converted is None:
        return scale, noise
    white = converted.white
    if scale.is_open and (converted.has_height if settings.optimize else white is not None):
        scale = Range(*np.ones((3, n_targets)))
    if white is not None:
        if "noise" in (settings.bounds or {}):
            raise ValueError(
                "The kernel has a WhiteKernel, so bound the noise there, not in bounds."
            )
        # A given noise is added, as scikit-learn's alpha is.
        rows = white if settings.optimize else white[[0, 0, 0]]
        noise = Range(*(rows[:, None] + np.nan_to_num(noise.start)))
    return scale, noise


def _parameters(
    settings: Settings, converted: Converted | None, data: TrainingSet, resources: Resources
) -> tuple[dict[str, Parameter], dict[str, Limits]]:
    """The kernel's parameters that are to be learned, and the bounds of those that have any."""
    bounds = {k: v for k, v in (settings.bounds or {}).items() if k not in ("scale", "noise")}
    if not settings.optimize:
        if bounds:
            warn_unused("bounds", bounds, "without optimize=True")
        return {}, {}
    kernel = data.kernel
    found = (
        trace(kernel, data.samples, resources).parameters() if isinstance(kernel, Kernel) else {}
    )
    if converted is not None:
        if bounds:
            raise ValueError(
                f"bounds has {[*bounds]}, but one of scikit-learn's kernels has its own bounds."
            )
        for part in converted.unlearned:
            warn(
                f"The parameters of {part!r} are not learned, since no kernel of gramian's has its "
                "values on this data. For a period in several features, use Periodic."
            )
        return found, converted.limits
    prefix = "" if isinstance(settings.kernel, str) else "kernel__"
    names, limits = {prefix + name: name for name in found}, {}
    for key, given in bounds.items():
        if key not in names:
            raise ValueError(
                f"bounds has {key!r}, which is not learned. "
                f"The names are {[*names, 'scale', 'noise']}."
            )
        value = found[names[key]].value
        limits[names[key]] = read_limits(key, given, value, value.shape)
    return found, limits


def _for_each_target(name: str, value: ArrayLike | None, n_targets: int) -> Array | None:
    if value is None:
        return None
    if len(values := numbers(np.atleast_1d(value), name)) not in (1, n_targets):
        raise ValueError(
            f"{name} must be one number, or one for each of the {n_targets} targets. Got "
            f"{len(values)} numbers."
        )
    if name != "mean" and (values <= 0).any():
        raise ValueError(f"{name} must be positive. Got {value!r}.")
    return np.broadcast_to(values, n_targets)


def _average(targets: Array) -> Array:
    """Far from 0, a second pass recovers what summing has rounded away."""
    first = targets.mean(axis=0)
    return first + (targets - first).mean(axis=0)


def _spread(targets: Array) -> Array:
    """Each column's standard deviation, or 1 if it is constant."""
    std = targets.std(axis=0)
    return np.where(std > 16 * _EPS * np.abs(targets.mean(axis=0)), std, 1.0)
