"""Kernels built from other kernels and from users' code."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gramian.kernels import (
    RBF,
    Convolution,
    Kernel,
    Linear,
    Multitask,
    Normalized,
    OnColumns,
    Pairwise,
    Polynomial,
    Product,
    Scaled,
    Sigmoid,
    Sum,
    check_kernel,
)


def shared_letters(a, b):
    return len(set(a) & set(b))


class Centred(Kernel):
    """A user's kernel that overrides all it may."""

    def __init__(self, mean=None):
        self.mean = mean

    def resolve(self, X):
        return Centred(np.mean(X, axis=0) if self.mean is None else self.mean)

    def gram(self, X, Y):
        return (X - self.mean) @ (Y - self.mean).T

    def diag(self, X):
        return super().diag(X)


X = np.random.default_rng(0).normal(size=(12, 3))
WORDS = ["tree", "", "kernel", "a\0", "a", "é🙂", "trick", "green", "Tree", "ker", "nel", "aaa"]
TASKS = ["a", "b", "c"] * 4
FRAME = pd.DataFrame({"x": X[:, 0], "word": WORDS, "y": X[:, 1], "task": TASKS}, index=WORDS)
LETTERS = Pairwise(shared_letters)
SAME = np.equal.outer(TASKS, TASKS)


@pytest.mark.parametrize(
    ("kernel", "samples"),
    [
        (RBF() + 2 * Linear(), X),
        (RBF() * Polynomial() * Linear(), sp.csr_array(X)),
        (Scaled(RBF(), 0.5), X.tolist()),
        (Normalized(Polynomial(2) + Linear()), X),
        (Normalized(LETTERS), pd.Series(WORDS, index=range(12, 0, -1))),
        (OnColumns(RBF(), ["x", "y"]) + OnColumns(LETTERS, "word"), FRAME),
        (OnColumns(RBF(), [0, 2]), sp.csr_matrix(X)),
        (Multitask(OnColumns(RBF(), "x"), "task"), pl.DataFrame(FRAME.to_dict("list"))),
        (Multitask(LETTERS, 1), list(zip(WORDS, TASKS, strict=True))),
        (Convolution(RBF(), average=True), [X[:i] for i in range(9)]),
        (Convolution(Convolution(Linear())), [[{1, 2}, set()], [], [{3}], [{4, 5}, {1}]]),
        (Convolution(LETTERS, parts=str.split), ["to be", "", "or not to be", "be"]),
        (Centred(), X),
        (Normalized(Centred()) + RBF(), X),
    ],
    ids=lambda value: repr(value)[:40] if isinstance(value, Kernel) else "",
)
def test_conforms(kernel, samples):
    check_kernel(kernel, samples)


def test_operators_follow_the_matrices():
    a, b = RBF(), Polynomial(2)
    assert_allclose((a + b)(X), a(X) + b(X))
    assert_allclose((a * b)(X), a(X) * b(X))
    assert_allclose((np.float64(2) * a + b * 3)(X), 2 * a(X) + 3 * b(X))
    assert_allclose(sum([a, b, a])(X), 2 * a(X) + b(X))
    assert [type(kernel) for kernel in (a + b, a * b, 2 * a)] == [Sum, Product, Scaled]
    with pytest.raises(TypeError):
        a + 1
    with pytest.raises(ValueError, match="factor"):
        (-1 * a)(X)


def test_parts_have_names():
    first = RBF(1.0)
    kernel = first + Linear() + RBF(2.0)
    assert {"rbf-1__gamma", "linear", "rbf-2__gamma"} <= set(kernel.get_params())
    changed = clone(kernel).set_params(**{"rbf-2__gamma": 5.0, "linear": Polynomial(2)})
    changed.set_params(linear__gamma=1.0)
    assert_allclose(changed(X), first(X) + (X @ X.T) ** 2 + RBF(5.0)(X))
    assert Sum([("near", first), Linear()]).get_params()["near__gamma"] == 1.0
    with pytest.raises(ValueError, match="rfb"):
        kernel.set_params(rfb__gamma=1)
    for parts in ([], [("a", first), ("a", first)], [("a__b", first)], ["rbf"], first):
        with pytest.raises(ValueError, match="Sum"):
            Sum(parts)(X)


def test_normalized_is_zero_where_a_diagonal_is():
    values = Normalized(LETTERS)(["ab", "", "b"])
    assert_allclose(values, [[1, 0, 0.5**0.5], [0, 0, 0], [0.5**0.5, 0, 1]])
    with pytest.raises(ValueError, match="negative for sample 0"):
        Normalized(Sigmoid(1, coef0=-5))([[1.0]])
    with pytest.raises(ValueError, match="infinite"):
        Normalized(Linear())([[1.0]], [[1e200]])


@pytest.mark.parametrize(
    "columns",
    [["x", "y"], [0, 2], [0, -2], np.array([True, False, True, False]), slice("x", "y", 2)],
)
@pytest.mark.parametrize("frame", [FRAME, pl.DataFrame(FRAME.to_dict("list"))], ids=["pd", "pl"])
def test_on_columns_selects(columns, frame):
    assert_allclose(OnColumns(RBF(), columns)(frame), RBF()(X[:, :2]))


def test_a_single_column_gives_its_values():
    assert_allclose(OnColumns(Linear(), "x")(FRAME), np.outer(X[:, 0], X[:, 0]))
    assert_allclose(OnColumns(Linear(), 1)(X), np.outer(X[:, 1], X[:, 1]))
    assert_allclose(OnColumns(LETTERS, "word")(FRAME), LETTERS(WORDS))
    assert_allclose(OnColumns(Linear(), "v")(pd.DataFrame({"v": list(X)})), X @ X.T)


@pytest.mark.parametrize(
    ("columns", "samples", "message"),
    [
        ("z", FRAME, "no column named 'z'"),
        ("x", X, "must be a data frame"),
        (3, X, "no column 3"),
        ([], X, "No columns"),
        ([True], X, "mask"),
        (0, WORDS, "list of equally long rows"),
    ],
)
def test_on_columns_explains_a_bad_selection(columns, samples, message):
    with pytest.raises(ValueError, match=message):
        OnColumns(Linear(), columns)(samples)


def test_multitask_doubles_within_a_task():
    expected = RBF()(X[:, :2]) * (1 + SAME)
    assert_allclose(Multitask(RBF(), "task")(FRAME.drop(columns="word")), expected)
    table = np.column_stack([np.arange(12) % 3, X[:, :2]])
    assert_allclose(Multitask(RBF(), 0)(table), expected)
    assert_allclose(Multitask(RBF(), 0)(sp.csr_array(table)), expected)
    assert_allclose(
        Multitask(LETTERS, "task")(FRAME[["task", "word"]]), LETTERS(WORDS) * (1 + SAME)
    )


def test_multitask_compares_tasks_by_value_and_shares_for_missing_ones():
    rows = [(1.0, task) for task in (1, 1.0, "1", None, np.nan, pd.NA)]
    expected = np.ones((6, 6))
    expected[:2, :2] = expected[2, 2] = 2
    assert_array_equal(Multitask(Linear(), 1)(rows), expected)


BAGS = st.lists(st.lists(st.integers(-3, 3), max_size=5), min_size=1, max_size=6)


@given(BAGS, BAGS, st.booleans())
def test_convolution_sums_over_pairs_of_parts(A, B, average):
    def value(a, b):
        total = sum(np.exp(-0.5 * (u - v) ** 2) for u in a for v in b)
        return total / max(len(a) * len(b), 1) if average else total

    expected = np.array([[value(a, b) for b in B] for a in A])
    kernel = Convolution(RBF(0.5), average=average)
    assert_allclose(kernel(A, B), expected, atol=1e-12)
    assert_allclose(
        kernel.matvec(A, B, np.arange(len(B))), expected @ np.arange(len(B)), atol=1e-11
    )
    assert_allclose(kernel.diag(A), [value(a, a) for a in A], atol=1e-12)


def test_convolution_of_large_bags(rng):
    bags = [rng.normal(size=(900, 2)) for _ in range(3)]
    sums = np.array([bag.sum(axis=0) for bag in bags])
    assert_allclose(Convolution(Linear())(bags), sums @ sums.T)
    assert_allclose(Convolution(Linear())([sp.csr_array(bag) for bag in bags]), sums @ sums.T)


def test_objects_reach_a_kernel_untouched():
    objects = [np.eye(2), np.ones((2, 2))]
    assert_array_equal(Pairwise(lambda a, b: (a * b).sum())(objects), [[2, 2], [2, 4]])
    assert_array_equal(Pairwise(str.__eq__)(["a", "a\0"]), np.eye(2))


def test_a_subclass_of_a_built_in_kernel_has_its_own_gram():
    class Shifted(RBF):
        def gram(self, X, Y):
            return super().gram(X, Y) + 1

    assert_allclose(Shifted()(X), RBF()(X) + 1)


def test_bad_samples_and_kernels_are_explained():
    with pytest.raises(ValueError, match="single string"):
        LETTERS("word")
    with pytest.raises(ValueError, match="got set"):
        LETTERS({"a", "b"})
    with pytest.raises(ValueError, match="NoneType for sample 1"):
        Convolution(Linear())([{1}, None])
    with pytest.raises(ValueError, match=r"Pairwise.*real numbers"):
        Pairwise(lambda a, b: None)(WORDS)
    with pytest.raises(NotImplementedError, match="gram"):
        Kernel()(X)
