"""Kernel sums to a tolerance."""

from gramian._gram.multipole.product import (
    FastGram,
    coordinates,
    fast_product,
    finest_error,
    has_fast_sums,
    product_within,
)
from gramian._gram.multipole.stationary import Stationary
