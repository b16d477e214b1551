"""Estimators for raw tables, which learn their own kernel."""

from gramian._base import publish
from gramian.auto._estimators import AutoKernelClassifier, AutoKernelRegressor
from gramian.auto._kernel import TableKernel

__all__ = ["AutoKernelClassifier", "AutoKernelRegressor", "TableKernel"]

publish(__name__)
