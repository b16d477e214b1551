"""Kernel sums to a tolerance."""

from gramian._gram.multipole.plan import Demand
from gramian._gram.multipole.product import FastGram
from gramian._gram.multipole.gaussian import GaussianField
from gramian._gram.multipole.plan import Plan
from gramian._gram.multipole.stationary import Stationary
from gramian._gram.multipole import chebyshev
from gramian._gram.multipole.product import coordinates
from gramian._gram.multipole.product import fast_product
from gramian._gram.multipole.product import finest_error
from gramian._gram.multipole.product import has_fast_sums
from gramian._gram.multipole.product import product_within
