"""All that a solver sees of a kernel and its training data."""

from typing import Protocol

from gramian._gram.nearby import NearGram
from gramian._runtime import Array


class GramOperator(Protocol):
    """A symmetric matrix K, which need not be held. `ids` and `rows` are positions of samples.

    One solver uses it at a time. Sums over its values are float64, whatever `dtype` is.
    """

    dtype: type
    """The precision of its values, and of the blocks that it fills."""

    def __len__(self) -> int: ...

    def diag(self) -> Array: ...

    def block(self, ids: Array, out: Array) -> None:
        """Set `out` to K[ids][:, ids]."""

    def product(self, ids: Array, weights: Array, rows: Array | None = None) -> Array:
        """K[rows][:, ids] @ weights, where None means all the rows."""

    @property
    def spread(self) -> float:
        """How much its values typically differ, which tolerances are relative to."""

    @property
    def savings(self) -> "Savings | None":
        """The ways to save work that it leaves to the solver, if any."""


class Savings(Protocol):
    """Coarser values, and a cache for fewer rows. Only the solver knows when either is safe."""

    error: float
    """The typical absolute error that float32 now adds to a value, or 0."""

    def use_single(self, allowed_error: float) -> None:
        """Move to float32 if its error is allowed, unless it has proved too coarse before."""

    def use_double(self) -> None: ...

    def exact_product(self, ids: Array, weights: Array, rows: Array) -> Array:
        """`product`, from float64 values."""

    def features(self, most: int) -> Array | None:
        """Rows F with F Fᵀ = K, if at most so many columns do."""

    def near(self) -> NearGram | None:
        """The same matrix by neighbourhoods, if its samples are points in space."""

    @property
    def caches_all(self) -> bool:
        """Whether no value need be computed twice, so that a narrower focus would gain nothing."""

    @property
    def has_dear_rounds(self) -> bool:
        """Whether a product costs much however few its `ids`, so that larger rounds pay."""

    @property
    def has_dear_blocks(self) -> bool:
        """Whether a block costs more than a product, so that smaller rounds pay."""

    def focus(self, rows: Array | None) -> None:
        """Expect blocks within these ascending rows, and products with this array as `rows`."""
