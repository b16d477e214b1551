"""Preconditioned conjugate gradients, on several systems at once."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gramian._runtime import Array


class Systems(Protocol):
    """Positive definite systems A x = b, with the iteration's vectors, which start at x = p = 0.

    r is the residual and z the preconditioned one. Each array has an entry for each system.
    """

    def turn(self, shares: Array) -> Array:
        """Set p = z + shares p, and return pᵀ A p."""

    def advance(self, lengths: Array) -> Array:
        """Add lengths p to x, and return rᵀ z."""


def conjugate_gradients(
    systems: Systems, max_iter: int, unsolved: Callable[[int, Array, Array], Array], width: int
) -> int:
    """Iterate on `width` systems, and return the number of steps.

    `unsolved` gets that number, rᵀ z and twice the last step's fall in ½ xᵀ A x − bᵀ x. It marks
    the systems to go on with. One that meets no curvature stops as well.
    """

    def ratio(top: Array, bottom: Array) -> Array:
        return np.divide(top, bottom, out=np.zeros(width), where=active)

    n_iter, shares = 0, np.zeros(width)
    sizes = systems.advance(shares)
    active = unsolved(0, sizes, shares) & (sizes > 0)
    while active.any() and n_iter < max_iter:
        n_iter += 1
        curvatures = systems.turn(shares)
        active &= curvatures > 0
        lengths = ratio(sizes, curvatures)
        before, sizes = sizes, systems.advance(lengths)
        active &= unsolved(n_iter, sizes, lengths * before) & (sizes > 0)
        shares = ratio(sizes, before)
    return n_iter


class RowSystems:
    """A system for each row of `right`, where A and the preconditioner are functions of rows."""

    def __init__(
        self, apply: Callable[[Array], Array], precondition: Callable[[Array], Array], right: Array
    ) -> None:
        self.apply, self.precondition, self.residual = apply, precondition, right.copy()
        self.solution, self.direction, self.image = (np.zeros(right.shape) for _ in range(3))

    def turn(self, shares: Array) -> Array:
        self.direction *= shares[:, None]
        self.direction += self.scaled
        self.image = self.apply(self.direction)
        return np.einsum("ij,ij->i", self.direction, self.image)

    def advance(self, lengths: Array) -> Array:
        self.solution += lengths[:, None] * self.direction
        self.residual -= lengths[:, None] * self.image
        self.scaled: Array = self.precondition(self.residual)
        return np.einsum("ij,ij->i", self.residual, self.scaled)
