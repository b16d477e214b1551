"""Kernels that compare the k-mers of two sequences, wherever they stand."""

from gramian.kernels._kmers._base import KmerKernel
from gramian.kernels._kmers._by_position import window_values
from gramian.kernels._kmers._gapped import GappedKmer
from gramian.kernels._kmers._gkm import GKM
from gramian.kernels._kmers._mismatch import Mismatch
from gramian.kernels._kmers._spectrum import Spectrum
from gramian.kernels._kmers._strands import strands
from gramian.kernels._kmers._window_table import PlaceScore
