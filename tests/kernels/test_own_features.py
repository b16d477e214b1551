"""Users' subclasses of `FeatureKernel`."""

import pickle
import warnings
from collections import Counter
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from gramian import SVC
from gramian.kernels import (
    FeatureKernel,
    GappedKmer,
    KernelFeatures,
    OnColumns,
    Spectrum,
    WeisfeilerLehman,
    check_kernel,
)


def pairs(text):
    return [text[at : at + 2] for at in range(len(text) - 1)]


def packed(text):
    return np.array([ord(a) * 256 + ord(b) for a, b in pairs(text)], np.int64)


def as_arrays(X):
    keys = np.concatenate(list(map(packed, X)))
    return keys, np.ones(len(keys)), np.cumsum([0, *(len(pairs(text)) for text in X)])


FORMS = {
    "list": pairs,
    "generator": lambda text: (tuple(pair) for pair in pairs(text)),
    "counter": lambda text: Counter(pairs(text)),
    "array": packed,
    "array of strings": lambda text: np.array(pairs(text), str),
    "listed": lambda text: (packed(text), np.ones(len(pairs(text)), np.int32)),
    "counted": lambda text: tuple(a[::-1] for a in np.unique(packed(text), return_counts=True)),
    "mixed": lambda text: packed(text) if len(text) % 2 else Counter(packed(text).tolist()),
}


class Pairs(FeatureKernel):
    def __init__(self, form="list", normalize=True):
        self.form = form
        self.normalize = normalize

    def features(self, text):
        return FORMS[self.form](text)


class BatchOfArrays(FeatureKernel):
    def batch_features(self, X, resources):
        return as_arrays(X)


class BatchAsMatrix(FeatureKernel):
    def batch_features(self, X, resources):
        keys, amounts, offsets = as_arrays(X)
        return sp.csr_array((amounts, keys, offsets), (len(X), 1 << 16))


class Given(FeatureKernel):
    """A sample is its own features."""

    normalize = False

    def __init__(self):
        pass

    def features(self, sample):
        return sample


KERNELS = [*map(Pairs, FORMS), BatchOfArrays(), BatchAsMatrix()]


@pytest.fixture
def texts(rng):
    return ["".join(rng.choice(list("ACGT"), rng.integers(5, 30))) for _ in range(38)] + ["", "A"]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_form_restates_spectrum(kernel, texts):
    y, new = np.arange(40) % 2, ["ACGTNN", "TTTT"]
    check_kernel(kernel, texts)
    assert_allclose(kernel(new, texts), (spectrum := Spectrum(2, ignore=""))(new, texts))
    ours, theirs = (SVC(kernel=k, tol=1e-9).fit(texts, y) for k in (spectrum, kernel))
    loaded = pickle.loads(pickle.dumps(theirs))
    assert_allclose(loaded.decision_function(new), ours.decision_function(new), atol=1e-6)
    features = KernelFeatures(kernel).fit(texts)
    product = features.transform(new) @ features.transform(texts).T
    assert_allclose(product.toarray(), kernel(new, texts))


def test_normalize_is_a_parameter(texts):
    assert_array_equal(BatchOfArrays(normalize=False)(texts), Spectrum(2, normalize=False)(texts))
    GridSearchCV(SVC(kernel=Pairs()), {"kernel__normalize": [True, False]}, cv=2).fit(
        texts, np.arange(40) % 2
    )
    with pytest.raises(ValueError, match="'normalize' parameter"):
        Pairs(normalize="yes")(texts)


def test_a_fit_lists_each_sample_once(texts):
    seen = []

    class Watched(FeatureKernel):
        def features(self, text):
            seen.append(text)
            return pairs(text)

    model = SVC(kernel=Watched()).fit(texts, np.arange(40) % 2)
    assert seen == texts
    model.predict(texts)
    seen.clear()
    model.predict(texts[:3])
    assert seen == texts[:3]


def test_keys_go_by_content():
    assert_array_equal(Given()([[1], [1.0], [True], [np.True_], np.array([1], np.uint8)], [[1]]), 1)
    for key in (1.0, True, np.True_, Fraction(1)):
        assert Given()([[key]], [[1]]) == 1
    keys = [1, "1", b"1", (1,), 1.5, -1, 2**64 - 1, None, frozenset("ab"), np.inf]
    assert_array_equal(Given()([[key] for key in keys]), np.eye(len(keys)))


def test_amounts_are_any_real_numbers():
    X = [{"a": -0.5, "b": Fraction(1, 4)}, {"a": 2, "c": 0}, {}]
    assert_array_equal(Given()(X), [[0.3125, -1, 0], [-1, 4, 0], [0, 0, 0]])


def test_a_function_may_reuse_its_arrays():
    keys, amounts = np.array([9, 0]), np.zeros(2)

    class Reusing(FeatureKernel):
        def features(self, x):
            keys[1], amounts[:] = x, x
            return keys, amounts

    assert_array_equal(Reusing(normalize=False)([1, 2]), [[2, 2], [2, 8]])
    assert keys[0] == 9


def test_feature_names():
    class Unpacked(Pairs):
        def name_features(self, X, keys):
            return [chr(key >> 8) + chr(key & 255) for key in keys]

    def named(kernel):
        features = KernelFeatures(kernel.set_params(normalize=False))
        counts = features.fit_transform(["ACAC"]).toarray()[0]
        return dict(zip(features.get_feature_names_out(), counts, strict=True))

    assert named(Pairs("counter")) == named(Unpacked("array")) == {"AC": 2, "CA": 1}
    assert named(Pairs("array")) == named(BatchOfArrays()) == {"16707": 2, "17217": 1}


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "Got NoneType"),
        ("word", "Got str"),
        ({"a": 1}.items(), "Got dict_items"),
        (pd.Series({"a": 1}), "Got Series"),
        (sp.csr_array([[1]]), "Got csr_array"),
        (([1, 2], [1, 1]), "must be hashable"),
        ([object()], "spell its content"),
        ({"a": "1"}, "real number"),
        ({"a": None}, "real number"),
        ({"a": 1j}, "real number"),
        ({"a": np.nan}, "NaN or infinite"),
        (np.array([0.5]), "must hold integers"),
        ((np.array([0.5]), np.ones(1)), "must hold integers"),
        ((np.array([1, 2]), np.ones(1)), "2 keys and 1 amounts"),
    ],
)
def test_bad_features_are_located(result, message):
    with pytest.raises(ValueError, match=f"sample 1 .*{message}"):
        Given()([["a"], result])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.eye(2), "Got ndarray"),
        (sp.eye_array(3), "3 rows for 2 samples"),
        (([1], [1], [0, 2, 1]), "must ascend"),
        (([1], [1], [0, 1, 2]), "must ascend"),
        (([1], [1], [-1, 0, 1]), "must ascend"),
        (([1], [np.inf], [0, 0, 1]), "sample 1 a NaN"),
    ],
)
def test_bad_batches(result, message):
    class Fixed(FeatureKernel):
        def batch_features(self, X, resources):
            return result

    with pytest.raises(ValueError, match=message):
        Fixed()(["a", "b"])


def test_the_users_errors_pass_as_they_are():
    class Lazy(FeatureKernel):
        def features(self, x):
            yield x + 1

    with pytest.raises(TypeError, match="can only concatenate"):
        Lazy()(["a"])
    with pytest.raises(NotImplementedError, match="must define the method features"):
        FeatureKernel()(["a"])


def test_warns_only_if_nothing_is_shared(texts):
    class Caseless(FeatureKernel):
        def features(self, text):
            return pairs(text.upper())

    model = SVC(kernel=Caseless()).fit(texts, np.arange(40) % 2)
    with warnings.catch_warnings(action="error"):
        model.predict(["acgt"])
    with pytest.warns(UserWarning, match="Nothing to compare"):
        model.predict(["xyz"])


def test_tables(texts):
    class Cells(FeatureKernel):
        def features(self, row):
            return enumerate(row)

    frame = pd.DataFrame({"text": texts, "size": list(map(len, texts))})
    for kernel, X in [(Pairs(), frame[["text"]]), (OnColumns(Pairs(), "text"), frame)]:
        assert_allclose(kernel(X), Spectrum(2)(texts))
    swapped = frame[["size", "text"]]
    model = SVC(kernel=Cells()).fit(frame, np.arange(40) % 2)
    assert_array_equal(model.decision_function(swapped), model.decision_function(frame))
    features = KernelFeatures(Cells()).fit(frame)
    assert_array_equal(features.transform(swapped).toarray(), features.transform(frame).toarray())


def test_a_built_in_kernels_batch_method_can_be_overridden(texts):
    class Caseless(GappedKmer):
        def batch_features(self, X, resources):
            return super().batch_features([text.upper() for text in X], resources)

    lower = [text.lower() for text in texts]
    assert_allclose(Caseless(3, 1)(lower, texts), GappedKmer(3, 1)(texts))
    features = KernelFeatures(Caseless(3, 1)).fit(lower)
    assert len(set(features.get_feature_names_out())) == features.transform(lower).shape[1]


def test_a_model_keeps_what_an_override_reads():
    class Titles(WeisfeilerLehman):
        def batch_features(self, X, resources):
            return as_arrays([graph.name for graph in X])

    graphs = [nx.Graph(name=name) for name in ("aab", "ccd", "aaa", "ccc")]
    assert_array_equal(SVC(kernel=Titles()).fit(graphs, [0, 1, 0, 1]).predict(graphs), [0, 1, 0, 1])


def test_a_helper_named_features_does_not_change_a_built_in_kernel(texts):
    class WithHelper(Spectrum):
        def features(self):
            return "anything"

    assert_array_equal(WithHelper()(texts), Spectrum()(texts))
