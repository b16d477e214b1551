"""Kernels that are built from other kernels."""

from gramian.kernels._compose._algebra import Normalized, Product, Scaled, Sum, with_names
from gramian.kernels._compose._columns import Multitask, OnColumns
from gramian.kernels._compose._convolution import Convolution
