"""Small changes to an image that leave its class alone."""

import math
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy import ndimage

from gramian._base import NON_NEGATIVE, POSITIVE, REAL, Saved
from gramian._data import as_vectors, dense
from gramian._runtime import Array

_PAIR = [tuple, list]


class ImageTransform(Saved):
    """A shift, rotation, slant, resizing or change of stroke thickness, for `InvariantSVC`.

    Call it on a matrix with one flattened image in each row. Changes that are set together are
    applied in the order thickness, size, slant, rotation, shift, about the image's centre and with
    one bilinear interpolation, in O(pixels).

    Parameters
    ----------
    shape : (height, width) or (height, width, channels), default=None
        By default, square with one channel.
    shift : (down, right), default=(0, 0)
        In pixels, which may be fractions.
    rotation : float, default=0
        In degrees, anticlockwise.
    slant : float, default=0
        In degrees. Positive leans upright strokes to the right.
    size : float, default=1
        The factor of enlargement.
    thickness : float, default=0
        The pixels added to each side of a stroke, or taken from it if negative. Strokes may be
        lighter or darker than the background.
    background : float, default=None
        The value that comes in from outside. By default, the median of each image's border.
    cost : float, default=0
        How much less margin a transformed image needs. The full margin is 1.

    Examples
    --------
    >>> from gramian.structured import ImageTransform
    >>> ImageTransform(shift=(0, 1))([[0, 0, 0, 0, 9, 0, 0, 0, 0]]).reshape(3, 3)
    array([[0., 0., 0.],
           [0., 0., 9.],
           [0., 0., 0.]])
    """

    _constraints = {
        "shape": [*_PAIR, None],
        "shift": _PAIR,
        "rotation": [REAL],
        "slant": [REAL],
        "size": [POSITIVE],
        "thickness": [REAL],
        "background": [REAL, None],
        "cost": [NON_NEGATIVE],
    }

    def __init__(
        self,
        shape: tuple[int, ...] | None = None,
        *,
        shift: tuple[float, float] = (0, 0),
        rotation: float = 0,
        slant: float = 0,
        size: float = 1,
        thickness: float = 0,
        background: float | None = None,
        cost: float = 0,
    ) -> None:
        self.shape = shape
        self.shift = shift
        self.rotation = rotation
        self.slant = slant
        self.size = size
        self.thickness = thickness
        self.background = background
        self.cost = cost

    def __call__(self, X: Any) -> Array:
        """Return the transformed images, as rows of the same length."""
        self._validate_params()
        if len(self.shift) != 2 or not np.isfinite(self.shift).all():
            raise ValueError(f"shift must be two numbers, (down, right). Got {self.shift!r}.")
        if abs(self.slant) >= 90:
            raise ValueError(f"slant must be between -90 and 90 degrees. Got {self.slant}.")
        rows = dense(as_vectors(X))
        height, width = self._sides(rows.shape[1])
        # Each channel is an image of its own from here on.
        planes = np.moveaxis(rows.reshape(len(rows), height, width, -1), 3, 1)
        background: Any = self.background
        if background is None:
            border = np.ones((height, width), bool)
            border[1:-1, 1:-1] = False
            background = np.median(planes[:, :, border], axis=2)[:, :, None, None]
        ink = _thicken(planes - background, self.thickness).reshape(-1, height * width)
        moved = (ink @ self._interpolation(height, width)).reshape(planes.shape) + background
        return np.moveaxis(moved, 1, 3).reshape(rows.shape)

    def _sides(self, n_features: int) -> tuple[int, int]:
        if self.shape is None:
            if (side := math.isqrt(n_features)) ** 2 != n_features:
                raise ValueError(
                    f"X has {n_features} features, which is no square image. "
                    "Pass shape=(height, width) or (height, width, channels)."
                )
            return side, side
        sides = self.shape
        if len(sides) not in (2, 3) or not all(isinstance(n, Integral) and n > 0 for n in sides):
            raise ValueError(f"shape must be two or three positive integers. Got {sides!r}.")
        if math.prod(sides) != n_features:
            raise ValueError(
                f"shape={sides!r} has {math.prod(sides)} values, but X has {n_features} features."
            )
        return sides[0], sides[1]

    def _interpolation(self, height: int, width: int) -> sp.csr_array:
        """The share of each old pixel (a row) in each new one (a column)."""
        cos, sin = math.cos(math.radians(self.rotation)), math.sin(math.radians(self.rotation))
        lean = np.array([[1, 0], [-math.tan(math.radians(self.slant)), 1]])
        forward = np.array([[cos, -sin], [sin, cos]]) @ lean * self.size
        sides = np.array([[height], [width]])
        centre = (sides - 1) / 2
        pixels = np.indices((height, width)).reshape(2, -1)
        moved = pixels - centre - np.reshape(self.shift, (2, 1))
        sources = np.linalg.solve(forward, moved) + centre
        old, new, shares = [], [], []
        for corner in np.ndindex(2, 2):
            at = np.floor(sources) + np.reshape(corner, (2, 1))
            inside = np.flatnonzero(((at >= 0) & (at < sides)).all(axis=0))
            old.append((at[0, inside] * width + at[1, inside]).astype(np.intp))
            new.append(inside)
            shares.append((1 - np.abs(sources - at)).prod(axis=0)[inside])
        entries = np.concatenate(shares), (np.concatenate(old), np.concatenate(new))
        return sp.csr_array(entries, shape=(height * width,) * 2)


def _thicken(ink: Array, amount: float) -> Array:
    """Grey-level dilation or erosion. A fraction of a pixel is a blend."""
    if amount == 0:
        return ink
    sign = np.where(ink.sum(axis=(2, 3), keepdims=True) < 0, -1.0, 1.0) * np.sign(amount)
    cross = ndimage.generate_binary_structure(2, 1)[None, None]
    ink, left = ink * sign, min(abs(amount), sum(ink.shape[2:]))
    while left > 0:
        ink += min(left, 1) * (ndimage.maximum_filter(ink, footprint=cross, mode="nearest") - ink)
        left -= 1
    return ink * sign


def image_transforms(
    shape: tuple[int, ...] | None = None,
    *,
    shift: float = 1,
    rotation: float = 10,
    slant: float = 10,
    size: float = 1.1,
    thickness: float = 0.3,
    background: float | None = None,
    cost: float = 0,
) -> list[ImageTransform]:
    """List the usual invariances of handwriting, each in both directions.

    The defaults suit images of 16 to 32 pixels a side. An amount of 0 (for `size`, 1) leaves that
    kind out.

    Parameters
    ----------
    shape : (height, width) or (height, width, channels), default=None
    shift : float, default=1
        Up, down, left and right, in pixels.
    rotation, slant : float, default=10
        In degrees.
    size : float, default=1.1
        Larger and smaller by this factor.
    thickness : float, default=0.3
        In pixels.
    background : float, default=None
    cost : float, default=0
        All as in `ImageTransform`.

    Returns
    -------
    list of ImageTransform

    Examples
    --------
    >>> from gramian.structured import image_transforms
    >>> len(image_transforms())
    12
    >>> image_transforms(shift=0, slant=0, size=1, thickness=0)
    [ImageTransform(rotation=10), ImageTransform(rotation=-10)]
    """
    if not size > 0:
        raise ValueError(f"size must be positive. Got {size}.")
    changes: list[dict[str, Any]] = []
    if shift:
        changes += [{"shift": to} for to in [(shift, 0), (-shift, 0), (0, shift), (0, -shift)]]
    for name, amount in [("rotation", rotation), ("slant", slant), ("thickness", thickness)]:
        if amount:
            changes += [{name: amount}, {name: -amount}]
    if size != 1:
        changes += [{"size": size}, {"size": 1 / size}]
    return [ImageTransform(shape, background=background, cost=cost, **kind) for kind in changes]
