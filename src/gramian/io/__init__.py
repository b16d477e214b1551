"""File readers. All take plain or compressed files, and name the file and line of a fault."""

from gramian._base.names import publish
from gramian.io._conll import read_conll
from gramian.io._edge_list import read_edge_list
from gramian.io._sequences import read_fasta, read_trees
from gramian.io._svmlight import iter_svmlight, read_svmlight
from gramian.io._tu import read_tu

__all__ = [
    "iter_svmlight",
    "read_conll",
    "read_edge_list",
    "read_fasta",
    "read_svmlight",
    "read_trees",
    "read_tu",
]
publish(__name__)
