"""Each kernel's graph gives the kernel's values."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gramian import SVC, SVR, KernelRidge
from gramian import kernels as k
from gramian.export import to_onnx
from tests.export._onnx.common import CODES, NEW, X, Y, assert_same, run, session

EACH = [0.5, 2.0, 1.0, 3.0]
KERNELS = [
    k.RBF(EACH),
    k.Laplacian(),
    k.Laplacian(EACH) + k.Laplacian(EACH, metric="euclidean"),
    k.Matern(0.5) + k.Matern(2.5, length_scale=EACH),
    k.Matern(4.5) * k.Matern(np.inf, length_scale=2.0),
    k.RationalQuadratic(1e9, length_scale=EACH) + k.RationalQuadratic(0.5, length_scale=0.3),
    k.Periodic(EACH, length_scale=1.5),
    k.BSpline(5, width=0.3),
    k.Sinc(0.7),
    k.Chi2(0.5) + k.HistogramIntersection(),
    k.Tanimoto(form="dot") + k.MinMax(),
    k.Polynomial(2.5, coef0=1.0) + k.Polynomial(1, gamma=0.3, coef0=2.0),
    k.Sigmoid(0.1, coef0=0.5),
    k.PowerSeries([1, 0, 0.5]) + k.PowerSeries([2, 3]) + k.Vovk(4) + k.Vovk(1),
    k.ConditionalExpectation(EACH) + k.ConditionalExpectation() * k.Linear(),
    k.Power(k.Normalized(k.Linear() + k.RBF() + k.HistogramIntersection()), 3),
    2.0 * k.OnColumns(k.RBF(), [3, 0]) + k.OnColumns(k.Linear(), 1) * k.OnColumns(k.RBF(), [0, 2]),
    (1 + 1e-8) * k.RBF(),
    "additive_chi2",
]


def identity_on(kernel, rows):
    """A model whose predictions are the kernel's values against these rows."""
    model = KernelRidge(kernel=k.RBF()).fit(rows, np.eye(rows.shape[0]))
    model.kernel_, model.dual_coef_ = kernel.resolve(rows), np.eye(rows.shape[0])
    return model


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: repr(kernel)[:30])
def test_values(kernel):
    rows = np.vstack([NEW, X[:3], np.zeros((1, 4))])
    model = SVR(kernel=kernel).fit(X, Y) if isinstance(kernel, str) else identity_on(kernel, X[:20])
    assert_same(model, rows, 1e-12)


def test_fingerprints_take_a_byte_for_each_bit(rng):
    bits = rng.random((40, 512)) < 0.1
    bits[0] = False
    model = identity_on(k.Tanimoto(), bits)
    assert assert_same(model, bits).ByteSize() < 4 * bits.size
    assert_same(model, bits * rng.random(bits.shape) * 3)


def test_tasks_that_are_new_or_missing():
    rows = np.column_stack([X, CODES])
    model = SVR(kernel=k.Normalized(k.Multitask(k.RBF(), 4))).fit(rows, Y)
    rows[:2, 4] = 9, np.nan
    assert_same(model, rows)


@settings(max_examples=15)
@given(
    st.sampled_from([1, 3, 20]),
    st.sampled_from([0, 1e8]),
    st.sampled_from([0, 1e3, 1e9]),
    st.sampled_from([1e-40, 1.0, 1e40]),
)
def test_distances_are_those_of_subtraction(width, shift, gap, unit):
    """Two clusters and an outlier, with rows on and right beside the support vectors."""
    rng = np.random.default_rng(width)
    support = rng.normal(size=(16, width)) + shift + gap * (np.arange(16) % 2)[:, None]
    support[0] = 1e12
    rows = np.vstack([support + step * rng.normal(size=support.shape) for step in (0, 1e-6, 1)])
    rows, support = np.vstack([rows * unit, np.full((1, width), 1e200)]), support * unit
    model = identity_on(k.Laplacian(0.3 / unit, metric="euclidean"), support)
    found = run(to_onnx(model, support), rows)["prediction"]
    assert_allclose(found, np.exp(-0.3 / unit * cdist(rows, support)), rtol=0, atol=1e-11)


@pytest.mark.parametrize("kernel", [k.RBF(), k.Laplacian()], ids=repr)
def test_any_number_of_rows(kernel, rng):
    model = SVC(kernel=kernel, probability=True, random_state=0).fit(X, CODES)
    graph, rows = session(to_onnx(model, X)), np.vstack([rng.random((5000, 4)), X, X[:1]])
    for some in (rows, rows[:1]):
        assert_allclose(graph.run(["scores"], {"X": some})[0], model.decision_function(some))
    assert [each.shape for each in graph.run(None, {"X": rows[:0]})] == [(0,), (0, 4), (0, 4)]


@pytest.mark.parametrize(
    ("kernel", "value", "cause"),
    [
        (k.RBF(), np.nan, "NaN or infinity"),
        (k.RBF(), np.inf, "NaN or infinity"),
        (k.Linear(), np.nan, "NaN or infinity"),
        (k.Chi2(), -0.1, "negative values"),
        (k.Polynomial(), 1e200, "kernel gave NaN or infinite"),
    ],
)
def test_a_row_that_the_model_refuses_fails_the_run(kernel, value, cause):
    graph, rows = session(to_onnx(SVC(kernel=kernel).fit(X, CODES), X)), NEW.copy()
    rows[7, 2] = value
    with pytest.raises(Exception, match=cause):
        graph.run(["label"], {"X": rows})


def test_columns_by_name_and_gaps_in_one_that_is_not_read():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(b=np.nan)
    kernel = k.OnColumns(k.Linear(), "c") + k.Normalized(k.OnColumns(k.RBF(), ["d", "a"]))
    assert_same(SVC(kernel=kernel).fit(frame, CODES), frame)


class Doubled(k.RBF):
    def gram(self, X, Y):
        return 2 * k.RBF(1.0)(X, Y)


@pytest.mark.parametrize(
    ("kernel", "rows", "reason"),
    [
        (k.Spectrum(2), ["abc", "abd", "xyz", "xyw"], "Spectrum.*vectors of numbers"),
        ("precomputed", np.eye(4), "keeps no samples"),
        (lambda A, B: A @ B.T, X[:4], "code of your own"),
        (Doubled(), X[:4], "code of your own"),
        (k.Linear() + k.Matern(1.2), X[:4], "Bessel"),
        (k.OnColumns(k.RBF(), "a"), pd.DataFrame({"a": Y[:4], "b": list("1234")}), "'b' has '1'"),
    ],
)
def test_refusals_give_the_reason(kernel, rows, reason):
    with pytest.raises(ValueError, match=reason):
        to_onnx(SVC(kernel=kernel).fit(rows, [0, 0, 1, 1]), rows)


def test_a_model_over_two_gigabytes_is_refused_before_it_is_made_dense():
    rows = sp.eye_array(1000, 300_000, format="csr")
    with pytest.raises(ValueError, match="at most 2 GB"):
        to_onnx(SVC().fit(rows, np.arange(1000) % 2), rows[:1])
