"""A decision value, split among the parts of a sample or the terms of a kernel."""

from itertools import chain
from typing import Any

import numpy as np

from gramian._data import Samples, count, dense
from gramian._estimator import encode, is_precomputed
from gramian._gram import Expansion, WeightedSum, check_finite
from gramian._runtime import Array, Resources
from gramian.inspection._model import Sums, last_step
from gramian.kernels import (
    Encoded,
    Kernel,
    NoParts,
    Sum,
    feature_parts,
    overrides,
    require_features,
)
from gramian.linear import BaseLinear
from gramian.mkl import BaseMKL, check_matrix, read_matrices

_ADVICE = "gramian.top_support(model, X) gives the support samples that contribute most"


def explain(model: Any, X: Samples, *, by: str = "auto") -> list[Array]:
    """Split each decision value among the parts of its sample.

    For each sample, `parts.sum(axis=0) + model.intercept_` is the decision value, or a regressor's
    prediction, to rounding. A feature's weight in the model, times its amount in the normalised
    sample, goes to the parts that hold it. That costs a small multiple of a prediction.

    ==============================================  ================================================
    Kernel                                          Parts
    ==============================================  ================================================
    k-mer kernels, `WeightedDegree`                 positions, which share a substring equally
    `SuffixArray`                                   positions, with the substrings that start there
    `BagOfWords`, `FuzzyWords`                      words
    `WeisfeilerLehman`, `Propagation`               nodes, in the graph's order
    `ShortestPath`                                  nodes, with the paths that start there
    `ParseTree`                                     nodes as written, with the fragments from there
    `Linear`, and `LinearSVC` and `LinearSVR`       features
    `Scaled`, `Normalized`, `OnColumns`, `Sum`      those of the kernels inside, if they agree
    your own                                        see `Kernel.contributions`
    ==============================================  ================================================

    Parameters
    ----------
    model : fitted estimator
        A support vector machine, perceptron, ridge model, Gaussian process or MKL model, or a
        Pipeline or search that ends in one. The parts are those that the last step sees.
    X : samples, as for `predict`
    by : {"auto", "part", "kernel"}, default="auto"
        "kernel" gives an entry for each term of a `Sum`, or for each of an MKL model's `weights_`,
        whatever those kernels are. "auto" is "kernel" for MKL models, and "part" for others.

    Returns
    -------
    parts : list of ndarray of shape (n_parts,) or (n_parts, n_outputs)
        An array for each sample. It has columns if the decision values do: one for each target or
        class, except that one-against-one classifiers such as `SVC` have one for each pair of
        classes, as with `decision_function_shape="ovo"`, positive for the first of the pair.

    Raises
    ------
    ValueError
        If the kernel has no parts. `top_support` works with any kernel.

    Examples
    --------
    >>> from gramian import SVC, explain
    >>> from gramian.kernels import BagOfWords
    >>> texts = ["a good film", "a bad film", "a good book", "a bad book"]
    >>> model = SVC(kernel=BagOfWords(), C=10).fit(texts, [1, 0, 1, 0])
    >>> (parts,) = explain(model, ["good not bad good"])
    >>> parts.round(1)
    array([ 0.7,  0. , -0.7,  0.7])
    """
    if not isinstance(by, str) or by not in ("auto", "part", "kernel"):
        raise ValueError(f"by must be 'auto', 'part' or 'kernel'. Got {by!r}.")
    model, X = last_step(model, X)
    if isinstance(model, BaseLinear):
        if by == "kernel":
            raise ValueError(f"by='kernel' needs a sum of kernels, and {model!r} has none.")
        return _by_feature(model, X)
    sums = Sums.of(model, X, "explain")
    if by == "kernel" or (by == "auto" and isinstance(model, BaseMKL)):
        values = _by_kernel(model, X, sums)
        return list(values[..., 0] if sums.is_vector else values)
    try:
        return _by_part(sums)
    except NoParts as error:
        terms = ", and by='kernel' the share of each term" if isinstance(sums.kernel, Sum) else ""
        raise ValueError(f"{error} {_ADVICE}{terms}.") from None


def _by_feature(model: BaseLinear, X: Samples) -> list[Array]:
    vectors, coef = model.checked_vectors(X), model.coef_.reshape(-1, model.n_features_in_).T
    require_features(count(vectors), coef.shape[0], coef.shape[1], Resources.of())
    return feature_parts(dense(vectors), dense(coef)).split(coef.shape[1] == 1)


def _by_part(sums: Sums) -> list[Array]:
    if not isinstance(kernel := sums.kernel, Kernel):
        what = "a precomputed kernel" if is_precomputed(kernel) else f"the function {kernel!r}"
        raise NoParts(f"Explaining {what} is not supported: its samples have no known parts.")
    if not len(sums.rows.encoding):
        return []
    (explainer, outputs), *others = sums.prepared("parts", kernel.explainer)
    first = explainer(sums.rows, sums.resources)
    rest = ((other(sums.rows, sums.resources).values, own) for other, own in others)
    values = sums.add_up(chain([(first.values, outputs)], rest))
    return first._replace(values=check_finite(values, kernel)).split(sums.is_vector)


def _by_kernel(model: Any, X: Samples, sums: Sums) -> Array:
    """Shape (n_samples, n_kernels, n_outputs)."""
    kernel, rows = sums.kernel, sums.rows.encoding
    if isinstance(model, BaseMKL):
        # The learned kernel leaves out those of weight 0.
        factors = model.weights_ * model.kernel_scales_
        used, n_kernels = np.flatnonzero(factors), len(factors)
        if is_precomputed(kernel):
            matrices = read_matrices(X, model.n_features_in_, n_kernels)
            terms = [encode(kernel, check_matrix(matrices[j]), sums.resources) for j in used]
            rows = WeightedSum(kernel, terms, factors[used].tolist())
    elif isinstance(kernel, Sum) and not overrides(kernel, "gram"):
        used = np.arange(n_kernels := len(kernel.kernels))
    else:
        raise ValueError(f"by='kernel' needs an MKL model or a Sum as the kernel. Got {kernel!r}.")
    out = np.zeros((len(rows), n_kernels, sums.n_outputs))
    if not len(rows) or not sums.blocks:
        return out

    def expand(support: Encoded, weights: Array, resources: Resources) -> list[Expansion]:
        own = [support.encoding] * len(used) if is_precomputed(kernel) else support.encoding.parts
        return [Expansion(term, weights) for term in own]

    for expansions, outputs in sums.prepared("kernels", expand):
        for j, expansion, term, factor in zip(
            used, expansions, rows.parts, rows.factors, strict=True
        ):
            out[:, j, outputs] += factor * expansion(term, sums.resources)
    return out
