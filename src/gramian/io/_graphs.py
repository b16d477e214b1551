"""Readers of graphs."""

from gramian.io._edge_list import read_edge_list
from gramian.io._tu import read_tu

__all__ = ["read_edge_list", "read_tu"]
