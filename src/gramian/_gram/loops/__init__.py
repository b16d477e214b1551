"""Blocks of kernel values between rows of numbers, which are dense, wide or sparse."""

from gramian._gram.loops import forms
from gramian._gram.loops.dense import DenseIndex
from gramian._gram.loops.forms import (
    CALL,
    DECAY,
    DISTANCES,
    IDENTITY,
    Absolute,
    ChiSquared,
    Dot,
    Form,
    Smaller,
    Squared,
    Term,
    add_term,
    apply_link,
)
from gramian._gram.loops.sparse import (
    CANCELLATION,
    SparseIndex,
    WeightTable,
    next_pair,
    self_overlaps,
)
from gramian._gram.loops.tiles import Sink
from gramian._gram.loops.wide import Selection, Table, WideIndex, products_with
