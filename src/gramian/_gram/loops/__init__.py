"""Blocks of kernel values between rows of numbers, which are dense, wide or sparse."""

from gramian._gram.loops.forms import Absolute
from gramian._gram.loops.forms import CALL
from gramian._gram.loops.sparse import CANCELLATION
from gramian._gram.loops.forms import ChiSquared
from gramian._gram.loops.forms import DECAY
from gramian._gram.loops.forms import DISTANCES
from gramian._gram.loops.dense import DenseIndex
from gramian._gram.loops.forms import Dot
from gramian._gram.loops.forms import Form
from gramian._gram.loops.forms import IDENTITY
from gramian._gram.loops.wide import Selection
from gramian._gram.loops.tiles import Sink
from gramian._gram.loops.forms import Smaller
from gramian._gram.loops.sparse import SparseIndex
from gramian._gram.loops.forms import Squared
from gramian._gram.loops.wide import Table
from gramian._gram.loops.forms import Term
from gramian._gram.loops.sparse import WeightTable
from gramian._gram.loops.wide import WideIndex
from gramian._gram.loops.forms import add_term
from gramian._gram.loops.forms import apply_link
from gramian._gram.loops import forms
from gramian._gram.loops.sparse import next_pair
from gramian._gram.loops.wide import products_with
from gramian._gram.loops.sparse import self_overlaps
