"""Kernels on ordered, labelled trees."""

from gramian.kernels._trees._by_node import Outline
from gramian.kernels._trees._parse_tree import ParseTree
