import gzip
import math
import pickle
import re
from collections import Counter
from functools import partial
from itertools import combinations, product

import nltk
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from gramian import SVC
from gramian.kernels import ParseTree, check_kernel
from gramian.kernels._trees import _fragments
from tests.kernels._strings.naive import assert_matches, gram

# Here a tree is (label, *children), and a leaf is (label,). "A" labels leaves and inner nodes.
TREES = st.recursive(
    st.sampled_from([("a",), ("b",), ("A",)]),
    lambda trees: st.builds(
        lambda label, children: (label, *children),
        st.sampled_from("AB"),
        st.lists(trees, min_size=1, max_size=3),
    ),
    max_leaves=6,
)
FORESTS = st.lists(TREES, min_size=1, max_size=4)
KINDS = ["subset", "subtree", "partial"]


def nodes(tree):
    return [tree, *(node for child in tree[1:] for node in nodes(child))]


def size(fragment):
    """The number of nodes that are expanded. A bare label is not."""
    return 0 if isinstance(fragment, str) else 1 + sum(map(size, fragment[1:]))


def subset_trees(node, count_leaves=False):
    if len(node) == 1 and not count_leaves:
        return []
    options = [[child[0], *subset_trees(child)] for child in node[1:]]
    return [(node[0], *choice) for choice in product(*options)]


def partial_trees(node, decay, mu, terminal):
    """Each fragment that starts at the node, with its feature's value."""
    found = Counter({node[:1]: math.sqrt(mu * (terminal if len(node) == 1 else 1)) * decay})
    below = [partial_trees(child, decay, mu, terminal).items() for child in node[1:]]
    for n in range(1, len(node)):
        for kept in combinations(range(len(below)), n):
            for choice in product(*(below[at] for at in kept)):
                fragments, values = zip(*choice, strict=True)
                gaps = kept[-1] - kept[0] + 1 - n
                found[node[0], *fragments] += math.sqrt(mu) * decay**gaps * math.prod(values)
    return found


def random_tree(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return str(rng.choice(list("abc")))
    children = [random_tree(rng, depth - 1) for _ in range(rng.integers(1, 4))]
    return f"({rng.choice(list('AB'))} {' '.join(children)})"


@given(FORESTS, FORESTS, st.floats(0.1, 1), st.booleans())
def test_subset_trees_match_enumeration(X, Y, decay, count_leaves):
    def features(tree):
        return Counter(f for node in nodes(tree) for f in subset_trees(node, count_leaves))

    pairs = partial(gram, features, weight=lambda fragment: decay ** size(fragment))
    assert_matches(ParseTree(decay, count_leaves=count_leaves), pairs, X, Y)


@given(FORESTS, FORESTS, st.floats(0.1, 1), st.booleans(), st.booleans())
def test_subtrees_match_enumeration(X, Y, decay, count_leaves, binary):
    def counted(tree):
        return [node for node in nodes(tree) if count_leaves or len(node) > 1]

    def features(tree):
        return Counter(set(counted(tree)) if binary else counted(tree))

    kernel = ParseTree(decay, fragments="subtree", count_leaves=count_leaves, binary=binary)
    assert_matches(
        kernel,
        partial(
            gram, features, weight=lambda f: decay ** max(sum(len(n) > 1 for n in nodes(f)), 1)
        ),
        X,
        Y,
    )


@given(FORESTS, FORESTS, st.floats(0.1, 1), st.floats(0.1, 1), st.sampled_from([0.0, 1.0, 5.0]))
def test_partial_trees_match_enumeration(X, Y, decay, mu, terminal):
    def features(tree):
        return sum((partial_trees(node, decay, mu, terminal) for node in nodes(tree)), Counter())

    kernel = ParseTree(decay, fragments="partial", mu=mu, terminal_factor=terminal)
    assert_matches(kernel, partial(gram, features), X, Y)


@pytest.mark.parametrize("fragments", KINDS)
@pytest.mark.parametrize("normalize", [True, False])
def test_conforms_in_small_steps(rng, monkeypatch, fragments, normalize):
    X = ["", "(a)", *(random_tree(rng) for _ in range(70))]
    kernel = ParseTree(fragments=fragments, normalize=normalize)
    expected = kernel(X)
    monkeypatch.setattr(_fragments, "_LONGEST_CALL", 500)
    monkeypatch.setattr(_fragments, "_DIAGONAL_NODES", 100)
    np.testing.assert_allclose(kernel(X), expected)
    check_kernel(kernel, X)
    assert kernel([], X).shape == (0, len(X))
    assert not kernel(["", " "]).any()


@pytest.mark.parametrize("fragments", KINDS)
def test_every_form_of_a_tree_is_the_same(fragments):
    text = "(S (NP (D the) (N 7)) (VP barks))"
    forms = [
        text,
        text.encode(),
        f"( {text} )",
        "(S(NP(D(the))(N(7)))(VP(barks)))",
        "\n( S\t(NP (D the)\r\n  (N 7) ) (VP barks) )\n",
        ("S", ("NP", ("D", "the"), ("N", 7)), ("VP", "barks")),
        ["", ["S", ["NP", ["D", ["the"]], ["N", "7"]], ["VP", "barks"]]],
        nltk.Tree.fromstring(text),
        nltk.ParentedTree.fromstring(f"({text})"),
    ]
    kernel = ParseTree(fragments=fragments, normalize=False)
    np.testing.assert_allclose(kernel(forms), kernel([text])[0, 0])
    np.testing.assert_allclose(kernel(pd.Series(forms)), kernel([text])[0, 0])


def test_labels_keep_their_brackets_spaces_and_case():
    X = [
        ("A", "b c"),
        ("A", "b", "c"),
        ("A", "(b)"),
        ("A", "b"),
        ("A", "B"),
        ("A", "b\0"),
        "(A é😀)",
    ]
    np.testing.assert_allclose(ParseTree()(X), np.eye(len(X)))


@pytest.mark.parametrize("fragments", KINDS)
def test_depth_is_no_limit(fragments):
    nested = "x"
    for level in range(10_000):
        nested = (f"N{level % 50}", nested)
    text = "".join(f"(N{level % 50} " for level in reversed(range(10_000))) + "x" + ")" * 10_000
    model = SVC(kernel=ParseTree(fragments=fragments)).fit([nested, "(A b)"], [0, 1])
    assert pickle.loads(pickle.dumps(model)).predict([text]) == 0
    assert model.kernel_([nested], [text]) == pytest.approx(1)


def test_a_deep_tree_of_one_production_that_overflows():
    tree = "(S (A a) " * 2000 + "x" + ")" * 2000
    np.testing.assert_allclose(ParseTree(1.0)([tree, "(B b)"]), np.eye(2))


def test_overflowing_subset_trees_are_normalised_exactly():
    def bush(n_changed):
        return ("S", *[("A", "b")] * n_changed, *[("A", "a")] * (2000 - n_changed))

    # The root has 2**2000 fragments, and each changed word halves the number that are shared.
    expected = [[1, 2**-3, 0], [2**-3, 1, 0], [0, 0, 1]]
    np.testing.assert_allclose(ParseTree(1.0)([bush(0), bush(3), "(A a)"]), expected, atol=1e-12)
    with pytest.raises(ValueError, match=r"ParseTree.* infinite"):
        ParseTree(1.0, normalize=False)([bush(0)])
    assert ParseTree(1.0, normalize=False)([bush(0)], ["(A a)"]) == 2000


def test_overflowing_partial_trees_are_normalised_exactly():
    def value(n, m):
        return math.comb(n + m, n) + n * m

    kernel = ParseTree(1.0, fragments="partial", mu=1.0)
    expected = math.sqrt(value(600, 590) ** 2 / (value(600, 600) * value(590, 590)))
    assert kernel([("S", *"a" * 600)], [("S", *"a" * 590)]) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("(A b)", "a single string"),
        (["(A b)", None], "Sample 1 is None"),
        (["(A b)", np.nan], "Sample 1 is nan"),
        (["", "(A (B c)"], r"Sample 1 .* '\(' at character 0 is never closed"),
        (["(A b))"], r"Sample 0 .* '\)' at character 5 closes nothing"),
        (["(A b) (C d)"], "goes on at character 6"),
        (["a plain sentence"], "Sample 0 is not a tree"),
        ([("A", None)], "Sample 0 has None"),
    ],
)
def test_bad_samples_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        ParseTree()(X)


def test_binary_is_for_subtrees():
    with pytest.raises(ValueError, match="needs fragments='subtree'"):
        ParseTree(binary=True)(["(A b)"])


def test_learns_in_a_search(rng):
    y = np.arange(40) % 2
    X = [f"(S ({'QP'[label]} (W x) (W y)) {random_tree(rng, 1)})" for label in y]
    grid = {"svc__kernel__fragments": KINDS}
    search = GridSearchCV(make_pipeline(SVC(kernel=ParseTree(), C=10)), grid, cv=2).fit(X, y)
    assert search.cv_results_["mean_test_score"].min() > 0.9


def questions(data, name):
    with gzip.open(data / f"qc_trees/{name}.coarse.klp.gz", "rt", encoding="utf-8") as file:
        found = [re.match(r"(\w+) .*?\|BT:grct\|(.*?)\|ET\|", line).groups() for line in file]
    return [tree for _, tree in found], [label for label, _ in found]


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("sstk", ParseTree(count_leaves=True)),
        ("ptk", ParseTree(fragments="partial", terminal_factor=5)),
    ],
)
def test_equals_kelp(data, name, kernel):
    expected = np.loadtxt(data / f"qc_trees/{name}_scores.txt")
    np.testing.assert_allclose(
        kernel(questions(data, "TREC_10")[0]).diagonal(1), expected, atol=1e-6, rtol=0
    )


def test_classifies_questions(data):
    # KeLP's own settings: one class against the rest, balanced, with C = 3.
    machine = SVC(kernel=ParseTree(count_leaves=True), C=3, class_weight="balanced")
    model = OneVsRestClassifier(machine).fit(*questions(data, "train_5500"))
    assert model.score(*questions(data, "TREC_10")) >= 0.9
