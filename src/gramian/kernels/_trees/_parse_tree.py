"""The kernel on parse trees."""

import math
from typing import Self

import numpy as np

from gramian._arrays import SparseRows, count_keys, locate
from gramian._base import BOOLEAN, NON_NEGATIVE, one_of
from gramian._data import Copier, Samples, as_list
from gramian._gram import Encoding
from gramian._runtime import Array, Resources
from gramian.kernels._features import FeatureKernel
from gramian.kernels._parts import Encoded, Explainer, PartFeatures, equal_keys
from gramian.kernels._strings import DECAY
from gramian.kernels._trees._brackets import (
    ARITY,
    N_LEAVES,
    SIZE,
    SUBTREE,
    bracketed,
    parse_trees,
    spell_subtree,
)
from gramian.kernels._trees._by_node import as_written, fragment_explainer
from gramian.kernels._trees._fragments import Fragments, Rule


class ParseTree(FeatureKernel):
    """k(x, y) = Σ Δ(u, v) over the nodes u of x and v of y: the fragments that two trees share.

    With λ for `decay`, Δ depends on the kind of fragment:

    - "subset" (Collins and Duffy): λ Π_i (1 + Δ(u_i, v_i)) over the children, if u and v have the
      same production. A fragment keeps all of a node's children or none.
    - "subtree": λ^(number of inner nodes), if everything from u down equals that from v down.
    - "partial" (Moschitti): mu (λ² + Σ λ^gaps Π_i Δ(u_i, v_i)) over the pairs of equally long
      subsequences of children, if u and v have the same label. A fragment keeps any children.

    Subtrees take linear time, and a fitted model collapses to one table of them. The others visit
    only the pairs of nodes with equal productions or labels. They refuse a tree that has more
    than 10⁹ such pairs within itself, as a chain of 32,000 equal labels does. The normalised values
    are finite even where the raw ones overflow.

    A sample is a bracketed string such as "(NP (D a) (N dog))", a nested tuple such as
    ("NP", ("D", "a"), ("N", "dog")), or an nltk tree. Leaves may be bracketed too, an unlabelled
    outer bracket is dropped, and labels are compared as text.

    Parameters
    ----------
    decay : float, default=0.4
        In (0, 1]. The smaller it is, the less large fragments count.
    fragments : {"subset", "subtree", "partial"}, default="subset"
    binary : bool, default=False
        For subtrees: whether each distinct one counts once, however often it occurs.
    count_leaves : bool, default=False
        Whether each pair of equal leaves adds λ, which mixes in a bag of words. Their parents' Δ
        stays the same. In partial trees leaves always count.
    mu : float, default=0.4
        For partial trees: the factor for each node of a fragment, in (0, 1].
    terminal_factor : float, default=1.0
        For partial trees: the extra factor for two equal leaves. A leaf and an inner node with
        the same label get its square root, which keeps the kernel positive semi-definite.
    normalize : bool, default=True
        Whether to divide by √(k(x, x) k(y, y)).

    Examples
    --------
    >>> from gramian.kernels import ParseTree
    >>> trees = ["(NP (D a) (N dog))", ("NP", ("D", "a"), ("N", "cat"))]
    >>> ParseTree(1.0, normalize=False)(trees)
    array([[6., 3.],
           [3., 6.]])
    """

    _constraints = {
        "decay": [DECAY],
        "fragments": [one_of("subset", "subtree", "partial")],
        "binary": [BOOLEAN],
        "count_leaves": [BOOLEAN],
        "mu": [DECAY],
        "terminal_factor": [NON_NEGATIVE],
    }

    def __init__(
        self,
        decay: float = 0.4,
        *,
        fragments: str = "subset",
        binary: bool = False,
        count_leaves: bool = False,
        mu: float = 0.4,
        terminal_factor: float = 1.0,
        normalize: bool = True,
    ) -> None:
        self.decay = decay
        self.fragments = fragments
        self.binary = binary
        self.count_leaves = count_leaves
        self.mu = mu
        self.terminal_factor = terminal_factor
        self.normalize = normalize

    def _validate_params(self) -> None:
        super()._validate_params()
        if self.binary and self.fragments != "subtree":
            raise ValueError(
                f"ParseTree's binary=True needs fragments='subtree'. Got {self.fragments!r}."
            )

    def check_samples(self, X: object) -> Samples:
        # Text can be pickled at any depth, which nested tuples can't.
        return bracketed(as_list(X, "trees"))

    def _copier(self, readers: list[Self]) -> Copier:
        return lambda tree: bracketed([tree])[0]

    def _encode(self, X: Samples, resources: Resources) -> Encoding:
        if self.fragments == "subtree":
            return super()._encode(X, resources)
        decay, mu = float(self.decay), float(self.mu)
        if self.fragments == "subset":
            rule = Rule(False, decay, 1.0, decay if self.count_leaves else 0.0, 0.0)
        else:
            alone, factor = mu * decay**2, float(self.terminal_factor)
            rule = Rule(True, decay, mu, alone * factor, alone * math.sqrt(factor))
        return Fragments.of(self, rule, parse_trees(X), self.normalize)

    def batch_features(self, X: Samples, resources: Resources) -> SparseRows:
        if self.fragments != "subtree":
            raise ValueError(
                f"The kernel {self!r} has too many features to list: a tree has exponentially many "
                f"{self.fragments} trees. Use fragments='subtree', or approximate with Nystroem."
            )
        forest = parse_trees(X)
        if not self.count_leaves:
            forest = forest.where(forest.items[:, ARITY] > 0)
        nodes = forest.items
        rows = count_keys(nodes[:, SUBTREE].copy(), forest.offsets, self._amounts(nodes))
        if self.binary:
            rows.values[:] /= count_keys(nodes[:, SUBTREE].copy(), forest.offsets).values
        return rows

    def _amounts(self, nodes: Array) -> Array:
        with np.errstate(under="ignore"):
            return self.decay ** (np.maximum(nodes[:, SIZE] - nodes[:, N_LEAVES], 1) / 2)

    def _explainer(self, support: Encoded, weights: Array, resources: Resources) -> Explainer:
        if self.fragments == "subtree":
            return super()._explainer(support, weights, resources)
        return fragment_explainer(support.encoding, weights)

    def _part_features(self, X: Samples, resources: Resources) -> PartFeatures:
        forest = parse_trees(X)
        nodes = forest.items[as_written(forest)]
        keys = nodes[:, SUBTREE].copy()
        amounts = self._amounts(nodes) * (self.count_leaves | (nodes[:, ARITY] > 0))
        if self.binary:
            numbers, counts = equal_keys(keys, forest.offsets)
            amounts /= counts[numbers]
        return PartFeatures("node", keys, amounts, np.arange(len(keys) + 1), forest.offsets)

    def name_features(self, X: Samples, keys: Array) -> list[str]:
        forest = parse_trees(X)
        nodes, owners = forest.items, forest.owners()
        return [
            spell_subtree(X[owners[root]], nodes[root + 1 - nodes[root, SIZE] : root + 1])
            for root in locate(nodes[:, SUBTREE], keys)
        ]
