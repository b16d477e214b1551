"""Checking a kernel, and comparing Gram matrices."""

from gramian.kernels._checks._conformance import check_kernel
from gramian.kernels._checks._mercer import MercerReport, check_mercer
from gramian.kernels._checks._target_alignment import alignment
