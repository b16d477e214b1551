"""Kernel sums to a tolerance."""

from gramian._gram.multipole.product import product_within
