"""MultivariateSVC and InvariantSVC, and the contract that RankingSVM shares with them."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from sklearn.utils import estimator_checks

from gramian import InvariantSVC, MultivariateSVC, RankingSVM
from gramian.kernels import RBF
from gramian.structured import ImageTransform, image_transforms
from tests.structured import exhaustive, outputs

MEASURES = pytest.mark.parametrize("measure", ["f1", "roc_auc", "precision_at_k"])


@pytest.mark.filterwarnings("ignore:No qid", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "model",
    [MultivariateSVC("roc_auc"), InvariantSVC(), RankingSVM()],
    ids=lambda m: type(m).__name__,
)
def test_check_estimator(model):
    reason = "It wants seven digits from an iterative solver. Weights have their own tests."
    expected = {f"check_sample_weight_equivalence_on_{x}_data": reason for x in ("dense", "sparse")}
    estimator_checks.check_estimator(model, on_skip=None, expected_failed_checks=expected)
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize(
    "model", [MultivariateSVC(), InvariantSVC(image_transforms(cost=0.2)), RankingSVM()]
)
def test_saved_models_name_public_classes_only(model, rng):
    X, y = rng.normal(size=(10, 9)), np.arange(10) % 2
    model = clone(model).fit(X, y, **({"qid": [0] * 10} if isinstance(model, RankingSVM) else {}))
    saved = skops.io.dumps(model)
    trusted = skops.io.get_untrusted_types(data=saved)
    assert not any("._" in name for name in trusted)
    for copy in (skops.io.loads(saved, trusted), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))


def rare(n=3000, separation=1.0):
    return make_classification(
        n, 10, n_informative=6, weights=[0.94], class_sep=separation, random_state=1
    )


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane"])
@MEASURES
def test_solves_the_programme_over_all_labellings(measure, solver, rng):
    y = np.arange(7) < 3
    X = rng.normal(size=(7, 2)) + 5 * y[:, None]
    every = {
        # The classes are separable, so that F = 1 and both count the same.
        "f1": outputs.f1_labellings(3, 4, 1.0),
        "roc_auc": outputs.pair_labellings(3, 4),
        "precision_at_k": outputs.top_choices(3, 4, 2),
    }[measure]
    losses, leads = map(np.array, zip(*every, strict=True))
    rows = np.column_stack([X - X.mean(axis=0), np.full(7, X.var(axis=0).sum() ** 0.5)])
    k = 2 if measure == "precision_at_k" else None
    model = MultivariateSVC(measure, C=0.01, k=k, solver=solver, tol=1e-7).fit(X, y)
    best = exhaustive.optimum([(losses, -leads @ rows)], 0.01)
    assert model.objective_ == pytest.approx(best, rel=1e-4)
    assert model.duality_gap_ <= 1e-7


@MEASURES
def test_labels_sparsity_and_origin_do_not_matter(measure):
    X, y = rare(400, 2.0)
    expected = MultivariateSVC(measure, C=0.1, tol=1e-7).fit(X, y)
    names, scores = np.array(["usual", "rare"])[y], expected.decision_function(X)
    for given in (X + 1e6, sp.csr_array(X)):
        model = MultivariateSVC(measure, C=0.1, tol=1e-7, pos_label="rare").fit(given, names)
        assert_allclose(model.decision_function(given), -scores, atol=0.02)
        assert_array_equal(model.predict(given) == "rare", expected.predict(X))
        assert model.score(given, names) == pytest.approx(expected.score(X, y), abs=1e-3)


def test_scores_and_thresholds():
    X, y = rare(600, 2.0)
    model = MultivariateSVC("f1").fit(X, y)
    precision, recall, _ = precision_recall_curve(y, model.decision_function(X))
    best = np.max(2 * precision * recall / (precision + recall))
    assert model.score(X, y) == f1_score(y, model.predict(X)) == pytest.approx(best)
    model = MultivariateSVC("roc_auc").fit(X, y)
    assert model.score(X, y) == roc_auc_score(y, model.decision_function(X))
    assert min(model.predict(X)[y == 1].mean(), 1 - model.predict(X)[y == 0].mean()) > 0.75
    for k, count in [(None, y.sum()), (10, 10), (0.2, 120), (10**6, 600)]:
        model = MultivariateSVC("precision_at_k", k=k).fit(X, y)
        assert model.predict(X).sum() == count
        assert model.score(X, y) == pytest.approx(y[model.predict(X) == 1].mean())
    model.set_params(k=2)
    assert model.score(np.zeros((4, 10)), [1, 1, 0, 0]) == 0.5
    counts = np.arange(600) % 3
    repeated = model.set_params(k=40).score(X.repeat(counts, axis=0), y.repeat(counts))
    assert model.score(X, y, sample_weight=counts) == pytest.approx(repeated)


@pytest.mark.parametrize(("measure", "k"), [("f1", None), ("precision_at_k", 20)])
def test_overlapping_classes_do_not_collapse_to_zero(measure, k):
    X, y = rare(separation=0.5)
    found = MultivariateSVC(measure, k=k).fit(X, y).decision_function(X)
    assert (
        roc_auc_score(y, found)
        > roc_auc_score(y, LinearSVC().fit(X, y).decision_function(X)) - 0.05
    )


@MEASURES
def test_constant_features_give_a_finite_model(measure):
    model = MultivariateSVC(measure).fit(np.ones((6, 2)), [0, 1, 0, 0, 1, 0])
    assert np.isfinite(model.decision_function([[1, 1]])).all()


def test_bad_labels_are_named():
    with pytest.raises(ValueError, match=r"pos_label='c' is not one of the classes"):
        MultivariateSVC(pos_label="c").fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="the label 2"):
        MultivariateSVC().fit([[0], [1]], [0, 1]).score([[0], [1]], [0, 2])


def mirror(X):
    X[:, 0] *= -1
    return X


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane", "subgradient"])
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_solves_the_programme_with_one_slack_a_sample(solver, form, rng):
    y, weights = np.arange(12) % 3, rng.integers(1, 4, 12)
    X = rng.normal(size=(12, 4)) + np.eye(4)[y]
    shift = ImageTransform(shift=(0, 0.5), cost=0.3)
    tol = 0.01 if solver == "subgradient" else 1e-6
    model = InvariantSVC(
        [shift, (lambda X: 0.5 * X, 0.1)], C=0.2, kernel=None, solver=solver, tol=tol
    )
    model.fit(form(X), y, sample_weight=weights)
    groups = []
    for i in range(12):
        losses, rows = [], []
        for copy, cost in [(X, 0), (shift(X), 0.3), (0.5 * X, 0.1)]:
            losses += [(c != y[i]) - cost for c in range(3)]
            rows += [np.kron(c - np.eye(3)[y[i]], [*copy[i], 1]) for c in np.eye(3)]
        groups.append((np.array(losses), np.array(rows)))
    w = np.column_stack([model.coef_, model.intercept_]).ravel()
    exhaustive.assert_solves(model, w, groups, 0.2 * weights)


def test_a_function_removes_a_spurious_feature_and_leaves_the_input_alone(rng):
    y = np.arange(40) % 2
    X = rng.normal(size=(40, 2)) + np.outer(2 * y - 1, [3, 1])
    before = X.copy()
    coef = InvariantSVC([mirror], kernel="linear", C=1, tol=1e-6).fit(X, y).coef_[0]
    assert abs(coef[0]) < 0.01 * coef[1]
    assert_array_equal(X, before)


def test_weights_and_kernels(rng):
    y, counts = np.arange(18) % 3, rng.integers(3, size=18)
    X = rng.normal(size=(18, 3)) + 2 * np.eye(3)[y]
    model = InvariantSVC([mirror], C=1, class_weight="balanced", tol=1e-9)
    expected = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts)).decision_function(X)
    assert_allclose(model.fit(X, y, counts).decision_function(X), expected, atol=1e-3)
    gamma = model.feature_map_.kernel_.gamma
    for kernel in (RBF(), lambda A, B: rbf_kernel(A, B, gamma=gamma)):
        model.set_params(kernel=kernel).fit(X, y, counts)
        assert_allclose(model.decision_function(X), expected, atol=1e-3)
    model = InvariantSVC().fit(X, y, sample_weight=y != 1)
    assert model.decision_function(X).shape == (18, 3)
    assert_array_equal(model.predict(X), InvariantSVC().fit(X[y != 1], y[y != 1]).predict(X))
    with pytest.raises(ValueError, match="no effect beside the kernel"):
        InvariantSVC(kernel=RBF(), gamma=1).fit(X, y)


def test_invariances_help_on_displaced_digits():
    X, y = load_digits(return_X_y=True)
    moved = np.vstack([ImageTransform(shift=to)(X[500:700]) for to in [(0, 1), (-1, 0)]])
    search = GridSearchCV(
        InvariantSVC(n_components=300),
        {"transforms": [None, image_transforms()]},
        cv=[(np.arange(100), np.arange(100, 500))],
        refit=False,
    ).fit(np.r_[X[:100], moved], np.r_[y[:100], y[500:700], y[500:700]])
    plain, invariant = search.cv_results_["mean_test_score"]
    assert invariant > plain + 0.1


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        ("shift", r"transforms\[0\] must be a function"),
        ((mirror, -1), "the cost -1"),
        (lambda X: X[0], "same shape"),
        (lambda X: X * np.nan, r"transforms\[0\] gave unusable values"),
        (ImageTransform(), "no square image"),
        (ImageTransform((2, 2)), "has 4 values, but X has 2"),
        (ImageTransform((1, 2), shift=(1,)), "two numbers"),
        (ImageTransform((1, 2), size=0), "'size' parameter"),
    ],
)
def test_bad_transforms_are_named(transform, message):
    with pytest.raises(ValueError, match=message):
        InvariantSVC([transform]).fit(np.eye(2), [0, 1])


def test_geometry_equals_scipys(rng):
    image, options = rng.random((7, 9, 2)), {"order": 1, "mode": "grid-constant", "cval": -1}
    slope = np.tan(np.radians(20))
    for change, expected in [
        ({}, image),
        ({"shift": (1.5, -2)}, ndimage.shift(image, (1.5, -2, 0), **options)),
        ({"rotation": 25}, ndimage.rotate(image, 25, reshape=False, **options)),
        (
            {"size": 2},
            ndimage.affine_transform(image, np.diag([0.5, 0.5, 1]), (1.5, 2, 0), **options),
        ),
        (
            {"slant": 20},
            ndimage.affine_transform(
                image, [[1, 0, 0], [slope, 1, 0], [0, 0, 1]], (0, -3 * slope, 0), **options
            ),
        ),
    ]:
        found = ImageTransform(image.shape, background=-1, **change)(image.reshape(1, -1))
        assert_allclose(found.reshape(image.shape), expected, atol=1e-12)


@pytest.mark.parametrize(("paper", "ink"), [(0, 1), (-1, 1), (255, 0)])
def test_strokes_thicken_and_paper_comes_in_whatever_their_shades(paper, ink):
    def stroke(*profile):
        return paper + (ink - paper) * np.tile(profile, (1, 9))

    bar = stroke(0, 0, 0, 1, 1, 1, 0, 0, 0)
    assert_allclose(ImageTransform(thickness=1.5)(bar), stroke(0, 0.5, 1, 1, 1, 1, 1, 0.5, 0))
    assert_allclose(ImageTransform(thickness=-1)(bar), stroke(0, 0, 0, 0, 1, 0, 0, 0, 0))
    assert_allclose(ImageTransform(shift=(0, 4))(bar), stroke(0, 0, 0, 0, 0, 0, 0, 1, 1))
