"""Kernel sums to a tolerance."""

from gramian._gram.multipole.product import FINEST_SHARE, FastGram, coordinates, product_within
