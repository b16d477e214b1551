"""Kernel sums over tiles of neighbouring rows, which leave out what is too far to matter."""

from gramian._gram.nearby.gram import NearGram, Region, Sources
from gramian._gram.nearby.order import sort_in_space
from gramian._gram.nearby.space import Radial, tiled_scorer
