"""Kernels that are built from other kernels."""

from gramian.kernels._compose._columns import Multitask, OnColumns
from gramian.kernels._compose._convolution import Convolution
from gramian.kernels._compose._normalized import Normalized
from gramian.kernels._compose._power import Power
