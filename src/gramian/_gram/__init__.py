"""Where kernels meet solvers: encodings, the Gram operator, and what makes them fast."""

from gramian._gram import evaluate
from gramian._gram.cache import RowCache
from gramian._gram.combined import (
    Bags,
    Exponential,
    Multiplied,
    Raised,
    UnitLength,
    WeightedSum,
    inverse_roots,
)
from gramian._gram.distances import squared_distances
from gramian._gram.encoding import SINGLE_RANGE, SINGLE_ROUNDING, Encoding, Fill, Score
from gramian._gram.evaluate import (
    Expansion,
    check_finite,
    check_symmetric,
    diagonal,
    fill_checked,
    negligible,
    split_rows,
)
from gramian._gram.features import count_features, explicit_features
from gramian._gram.lazy import LazyGram
from gramian._gram.loops import (
    CANCELLATION,
    Absolute,
    ChiSquared,
    Dot,
    Form,
    Smaller,
    Squared,
    Term,
    WeightTable,
    WideIndex,
    add_term,
    forms,
    next_pair,
    self_overlaps,
)
from gramian._gram.matrix import Matrix
from gramian._gram.multipole import (
    Demand,
    FastGram,
    GaussianField,
    Plan,
    Stationary,
    chebyshev,
    coordinates,
    fast_product,
    finest_error,
    has_fast_sums,
    product_within,
)
from gramian._gram.nearby import NearGram, Radial, Region, Sources, sort_in_space
from gramian._gram.operator import GramOperator
from gramian._gram.origin import Origin, brought_near, centred, far_point, moved
from gramian._gram.projection import Projection, empty_features, split_finely, tiles
from gramian._gram.triangle import TriangleCache
from gramian._gram.units import kernel_order, kernel_spread, order_of, probes, target_scale
from gramian._gram.vectors import WIDE, Vectors, WideVectors, came_in_single, check_same_width
