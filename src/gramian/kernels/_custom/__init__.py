"""Kernels that are made from a user's function."""

from gramian.kernels._custom._blockwise import Blockwise
from gramian.kernels._custom._functions import Pairwise, Stationary
