"""Kernel sums to a tolerance."""

from gramian._gram.multipole import chebyshev
from gramian._gram.multipole.gaussian import GaussianField
from gramian._gram.multipole.plan import Demand, Plan
from gramian._gram.multipole.product import (
    FastGram,
    coordinates,
    fast_product,
    finest_error,
    has_fast_sums,
    product_within,
)
from gramian._gram.multipole.stationary import Stationary
