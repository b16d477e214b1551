"""File readers. All take plain or compressed files, and name the file and line of a fault."""

from gramian._base import publish
from gramian.io._conll import read_conll
from gramian.io._edge_list import read_edge_list
from gramian.io._labels import EXACT as EXACT
from gramian.io._labels import join_classes as join_classes
from gramian.io._labels import join_labels as join_labels
from gramian.io._sequences import read_fasta, read_trees
from gramian.io._svmlight import Layout as Layout
from gramian.io._svmlight import as_paths as as_paths
from gramian.io._svmlight import iter_svmlight, read_svmlight
from gramian.io._svmlight_parser import Lines as Lines
from gramian.io._svmlight_parser import parse_file as parse_file
from gramian.io._text import FilePath as FilePath
from gramian.io._text import file_error as file_error
from gramian.io._text import read_lines as read_lines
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
