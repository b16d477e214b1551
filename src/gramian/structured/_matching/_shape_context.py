"""Describing each point of a shape by where the other points lie."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_scalar

from gramian._runtime import Array

_BLOCK = 1 << 18
# Points on a grid fall exactly on the bins' borders, where rounding would otherwise decide.
_NUDGE = 1e-9


def shape_context(
    points: ArrayLike,
    *,
    n_radii: int = 5,
    n_angles: int = 12,
    inner_radius: float = 0.125,
    outer_radius: float = 2.0,
    rotation_invariant: bool = False,
) -> Array:
    """Describe each point by a log-polar histogram of the others (Belongie et al., 2002).

    Distances are in units of the mean distance between two points, so moving or resizing the shape
    changes nothing. It takes O(n_points²) time, and memory for the result only.

    Parameters
    ----------
    points : array-like of shape (n_points, 2)
    n_radii : int, default=5
        The number of rings, whose outer radii are spaced evenly on a log scale.
    n_angles : int, default=12
        The number of sectors.
    inner_radius : float, default=0.125
        The radius of the innermost ring, which is a disc.
    outer_radius : float, default=2.0
        Points beyond this are not counted.
    rotation_invariant : bool, default=False
        Measure angles from the direction of the centroid, and not from the first axis.

    Returns
    -------
    ndarray of shape (n_points, n_radii * n_angles)
        The share of the other points in each bin, ring by ring from the inside.

    Examples
    --------
    >>> from gramian.structured import shape_context
    >>> shape_context([[0, 0], [1, 0], [0, 1]], n_radii=1, n_angles=4)[0]
    array([0.5, 0.5, 0. , 0. ])
    """
    check_scalar(n_radii, "n_radii", Integral, min_val=1)
    check_scalar(n_angles, "n_angles", Integral, min_val=1)
    check_scalar(inner_radius, "inner_radius", Real)
    check_scalar(outer_radius, "outer_radius", Real)
    if not 0 < inner_radius < outer_radius < np.inf:
        raise ValueError(
            "The radii must satisfy 0 < inner_radius < outer_radius < inf. "
            f"Got {inner_radius} and {outer_radius}."
        )
    n_bins = n_radii * n_angles
    if np.shape(points)[:1] == (0,):
        return np.zeros((0, n_bins))
    if np.shape(points)[1:] != (2,):
        raise ValueError(f"points must have the shape (n_points, 2). Got {np.shape(points)}.")
    z = check_array(points, dtype=np.float64, input_name="points") @ np.array([1, 1j])
    n, z = len(z), z - z.mean()
    step = max(_BLOCK // n, 1)
    blocks = [slice(start, start + step) for start in range(0, n, step)]
    unit = sum(np.abs(z - z[block, None]).sum() for block in blocks) / max(n * (n - 1), 1)
    borders = np.geomspace(outer_radius, inner_radius, n_radii)[::-1] * unit * (1 + _NUDGE)
    counts = np.zeros((n, n_bins))
    for block in blocks:
        offsets = z - z[block, None]
        angles = np.angle(offsets)
        if rotation_invariant:
            angles -= np.angle(-z[block, None])
        sectors = np.floor(angles * (n_angles / (2 * np.pi)) + _NUDGE).astype(np.intp) % n_angles
        rings = np.searchsorted(borders, np.abs(offsets))
        bins = np.arange(len(offsets))[:, None] * n_bins + rings * n_angles + sectors
        # A point at the same place lies in no direction.
        counted = bins[(rings < n_radii) & (offsets != 0)]
        counts[block] = np.bincount(counted, minlength=len(offsets) * n_bins).reshape(-1, n_bins)
    return counts / max(n - 1, 1)
