"""Kernels on ordered, labelled trees."""

from gramian.kernels._trees._parse_tree import ParseTree
