"""Kernels between the nodes of one graph."""
