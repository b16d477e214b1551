"""Kernel density estimation."""

from gramian._base import publish
from gramian.density._estimator import KernelDensity

__all__ = ["KernelDensity"]
publish(__name__)
