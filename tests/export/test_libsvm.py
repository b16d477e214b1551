"""LIBSVM's model files, against LIBSVM itself."""

import gzip
import pickle
import tarfile
from ctypes import c_double

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from libsvm import svm as c
from libsvm import svmutil
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from threadpoolctl import ThreadpoolController

from gramian import SVC, SVCCV, SVR, LinearSVC, NuSVC, NuSVR, OneClassSVM
from gramian import kernels as k
from gramian._data import dense
from gramian.export import (
    _libsvm_writer,
    from_sklearn,
    read_libsvm_model,
    to_sklearn,
    write_libsvm_model,
)
from gramian.io import read_svmlight

pytestmark = pytest.mark.filterwarnings("ignore:The kernel .* is indefinite")

RNG = np.random.default_rng(0)
X, TEST = RNG.normal(size=(2, 60, 4)) * (RNG.random((2, 60, 4)) < 0.8)
REAL = X[:, 0] + X[:, 1] ** 2
# These labels are noise, so that votes are often tied, and they come in no order.
FIVE = np.tile([30, -4, 7, 2**31 - 1, 0], 12)
TWO = np.where(np.median(REAL) < REAL, 1, -1)
KERNELS = ["linear", "poly", "rbf", "sigmoid", "precomputed"]

SMALL = """\
svm_type c_svc
kernel_type rbf
gamma 0.5
nr_class 3
total_sv 4
rho 0.25 -0.125 0.5
label 5 -1 2
probA -2 -3 -1.5
probB 0.1 0.2 -0.3
nr_sv 2 1 1
SV
1 0.5 1:0.5 3:1.25
0.5 0.5 2:-1
-1.5 1 1:2 2:1.5
-1 -1 1:-1 2:0.75 3:2.25
""".replace("\n", " \n")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def nodes(samples, precomputed):
    if precomputed:
        return [dict(enumerate([at + 1, *row])) for at, row in enumerate(samples.tolist())]
    return samples.tolist()


# LIBSVM's threads add up a decision value in an order that changes from call to call.
@ThreadpoolController().wrap(limits=1, user_api="openmp")
def in_libsvm(path, samples):
    """Its labels, predictions, decisions and probabilities."""
    model = svmutil.svm_load_model(str(path))
    size, precomputed = model.get_nr_class(), model.param.kernel_type == 4
    predictions, decisions, probabilities = [], [], []
    for row in nodes(samples, precomputed):
        row, _ = c.gen_svm_nodearray(row, isKernel=precomputed)
        values, shares = (c_double * (size * (size - 1) // 2))(), (c_double * size)()
        predictions.append(c.libsvm.svm_predict_values(model, row, values))
        c.libsvm.svm_predict_probability(model, row, shares)
        decisions.append(values[:])
        probabilities.append(shares[:])
    return np.array(model.get_labels()), *map(np.array, (predictions, decisions, probabilities))


def assert_as_libsvm(model, path, samples, coupling=1e-12):
    labels, predictions, decisions, probabilities = in_libsvm(path, samples)
    assert_allclose(model.predict(samples), predictions, rtol=0, atol=1e-9)
    order = np.argsort(labels) if hasattr(model, "classes_") else [1, 0]
    if hasattr(model, "classes_"):
        pairs = np.triu_indices(len(labels), 1)
        square = np.zeros((len(samples), len(labels), len(labels)))
        square[:, *pairs] = decisions
        decisions = (square - square.transpose(0, 2, 1))[:, order[pairs[0]], order[pairs[1]]]
        decisions *= -1 if len(labels) == 2 else 1
        model.set_params(decision_function_shape="ovo")
        assert_array_equal(model.classes_, labels[order])
    if hasattr(model, "decision_function"):
        assert_allclose(model.decision_function(samples), decisions.squeeze(), rtol=0, atol=1e-9)
    if hasattr(model, "predict_proba"):
        assert_allclose(
            model.predict_proba(samples), probabilities[:, order], rtol=0, atol=coupling
        )


def train(path, samples, y, options):
    precomputed = "-t 4" in options
    problem = svmutil.svm_problem(y.tolist(), nodes(samples, precomputed), isKernel=precomputed)
    svmutil.svm_save_model(str(path), svmutil.svm_train(problem, f"-q {options}"))


def samples_for(kernel):
    return (k.RBF(0.3)(X), k.RBF(0.3)(TEST, X)) if kernel == "precomputed" else (X, TEST)


def test_the_recorded_predictions(data, tmp_path):
    with tarfile.open(data / "libsvm_models" / "models.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    paths = sorted(tmp_path.rglob("*.libsvm"))
    assert len(paths) == 66
    for path in paths:
        model, recorded = read_libsvm_model(path), path.with_suffix(".libsvm-predicted")
        if not recorded.exists():
            # These two have no predictions, and LIBSVM itself stands in.
            samples = np.random.default_rng(0).random((5, model.n_features_in_))
            rows = [dict(enumerate(row)) for row in samples.tolist()]
            expected = svmutil.svm_predict([], rows, svmutil.svm_load_model(str(path)), "-q")[0]
            assert_array_equal(model.predict(samples), expected)
            continue
        samples = read_svmlight(path.with_name("problem.in"))[0]
        expected = np.loadtxt(recorded, comments="labels")
        if expected.ndim == 2:
            assert_allclose(found := model.predict_proba(samples), expected[:, 1:], rtol=1e-5)
            assert_array_equal(model.classes_[found.argmax(axis=1)], expected[:, 0])
        else:
            assert_allclose(model.predict(samples), expected, rtol=1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("machine", "y"), [(0, TWO), (0, FIVE), (1, FIVE), (2, TWO), (3, REAL), (4, REAL)]
)
def test_files_of_libsvm(machine, y, kernel, path):
    samples, test = samples_for(kernel)
    train(path, samples, y, f"-s {machine} -t {KERNELS.index(kernel)} -r 0.5 -n 0.95 -b 1")
    model = pickle.loads(pickle.dumps(read_libsvm_model(path)))
    assert type(model) is [SVC, NuSVC, OneClassSVM, SVR, NuSVR][machine]
    assert hasattr(model, "probA_" if machine > 2 else "predict_proba") or (
        machine == 2 and "marks" not in path.read_text()
    )
    assert_as_libsvm(model, path, test)
    write_libsvm_model(model, again := path.with_name("again"))
    for before, after in zip(in_libsvm(path, test), in_libsvm(again, test), strict=True):
        assert_allclose(after, before, rtol=0, atol=1e-9 if kernel == "linear" else 0)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (SVC(probability=True, random_state=0), TWO * 1.0),
        (SVC(probability=True, random_state=0), FIVE),
        (NuSVC(nu=0.9), FIVE),
        (OneClassSVM(), TWO),
        (SVR(), REAL),
        (SVR(epsilon=100), REAL),
        (NuSVR(), REAL),
    ],
    ids=lambda value: type(value).__name__,
)
def test_our_files(model, y, kernel, path):
    samples, test = samples_for(kernel)
    model.set_params(kernel=kernel, coef0=0.5).fit(samples, y, np.arange(60) % 7 > 0)
    write_libsvm_model(model, path)
    # With more than two classes, LIBSVM stops short in coupling the same sigmoids.
    assert_as_libsvm(model, path, test, 0.01 if y is FIVE else 1e-7)
    assert_as_libsvm(back := read_libsvm_model(path), path, test)
    for name in ("dual_coef_", "intercept_", "n_support_", "probA_", "probB_"):
        assert_array_equal(dense(getattr(back, name, 0)), dense(getattr(model, name, 0)))
    if len(model.support_):
        assert_array_equal(dense(back.support_vectors_), model.support_vectors_)


def test_tied_votes_go_by_the_file_s_order(path):
    train(path, X, FIVE, "")
    model, test = read_libsvm_model(path), np.random.default_rng(1).normal(size=(300, 4))
    votes = model.decision_function(test).round()
    assert (model.classes_[votes.argmax(axis=1)] != model.predict(test)).any()
    with pytest.raises(ValueError, match="tied vote"):
        to_sklearn(model)
    exported = to_sklearn(model.set_params(break_ties=True))
    assert_array_equal(exported.predict(test), model.predict(test))
    assert_as_libsvm(model.set_params(break_ties=False), path, test)
    assert_array_equal(model.fit(X, FIVE).predict(test), SVC(gamma=0.25).fit(X, FIVE).predict(test))


@settings(max_examples=12)
@given(labels=st.permutations([3, 1, 2, 4]), size=st.integers(2, 4), start=st.integers(-3, 0))
def test_decisions_of_exactly_zero(labels, size, start, tmp_path_factory):
    path, grid = tmp_path_factory.getbasetemp() / "zero", np.c_[-4.0:8]
    samples, y = start + np.c_[0.0 : 2 * size : 2], np.array(labels[:size])
    train(path, samples, y, "-t 0")
    assert (in_libsvm(path, grid)[2] == 0).any()
    assert_as_libsvm(read_libsvm_model(path), path, grid)
    write_libsvm_model(ours := SVC(kernel="linear").fit(samples, y), path)
    assert_as_libsvm(ours, path, grid)


def test_a_sample_on_a_one_class_boundary(path):
    grid = np.c_[0.0:5]
    path.write_text(
        "svm_type one_class\nkernel_type linear\nnr_class 2\ntotal_sv 1\nrho 2\nSV\n1 1:1\n"
    )
    assert read_libsvm_model(path).predict(grid).tolist() == [-1, -1, -1, 1, 1]
    write_libsvm_model(ours := OneClassSVM(kernel="linear", nu=1).fit([[2.0]] * 2), path)
    assert_as_libsvm(ours, path, grid)


@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel=3 * k.RBF()),
        SVC(class_weight={7: 0, 30: 0}, probability=True, random_state=0),
        SVC(kernel="linear"),
        SVCCV(cv=2, Cs=[1]),
    ],
    ids=repr,
)
def test_other_models_that_a_file_can_hold(model, path):
    write_libsvm_model(model.fit(sp.csr_array(X + 1e4), FIVE), path)
    assert_as_libsvm(getattr(model, "best_estimator_", model), path, TEST + 1e4, 0.01)


def test_a_model_of_scikit_learn_s(path):
    write_libsvm_model(from_sklearn(original := svm.SVC().fit(X, FIVE)), path)
    assert_as_libsvm(original, path, TEST)


@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_rows_of_another_width(kernel, form, path):
    train(path, X, REAL, f"-s 3 -t {kernel}")
    model = read_libsvm_model(path, zero_based=False)
    for width in (5, 4, 7, 5):
        test = np.hstack([TEST, X])[:, :width]
        assert_allclose(model.predict(form(test)), in_libsvm(path, test)[1], rtol=0, atol=1e-9)
    narrow = TEST[:, :2]
    assert_allclose(model.predict(sp.csr_array(narrow)), in_libsvm(path, narrow)[1], atol=1e-9)
    with pytest.raises(ValueError, match="X has 2 features"):
        model.predict(narrow)
    with pytest.raises(ValueError, match="expecting 6 features"):
        read_libsvm_model(path, n_features=6, zero_based=False).predict(form(TEST))


def test_columns_never_shift_silently(path):
    path.write_text(SMALL)
    with pytest.raises(ValueError, match="every column is shifted"):
        read_libsvm_model(path).predict(TEST)
    with pytest.warns(UserWarning, match="every column is shifted"):
        read_libsvm_model(path).predict(np.hstack([TEST, X]))
    with pytest.raises(ValueError, match="can't tell whether"):
        read_libsvm_model(path, n_features=4)
    with pytest.raises(ValueError, match="line 12: the index 3 is beyond n_features=2"):
        read_libsvm_model(path, n_features=2)
    assert read_libsvm_model(path, zero_based=True).n_features_in_ == 4

    # No support vector uses the first column or the last, and the file still tells of them.
    padded = np.pad(X, [(0, 0), (1, 1)])
    for zero_based in (False, True):
        write_libsvm_model(model := SVR().fit(padded, REAL), path, zero_based=zero_based)
        back = read_libsvm_model(path)
        assert (back.n_features_in_, back.zero_based_) == (6, zero_based)
        assert_allclose(back.predict(padded + 1), model.predict(padded + 1))
    with pytest.raises(ValueError, match="n_features=6 and zero_based=True"):
        back.predict(sp.csr_array(padded[:, 1:]))
    with pytest.raises(ValueError, match="it has the index 0"):
        read_libsvm_model(path, zero_based=False)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csr_matrix])
def test_a_first_column_in_use_settles_the_base(form, path):
    train(path, X, REAL, "-s 3")
    model, wider = read_libsvm_model(path), np.column_stack([TEST, np.arange(60) == 7])
    assert_allclose(model.predict(form(wider)), in_libsvm(path, wider)[1], rtol=0, atol=1e-9)
    with pytest.raises(ValueError, match="every column is shifted"):
        model.predict(form(wider[:, ::-1]))
    with pytest.warns(UserWarning, match="every column is shifted"):
        model.predict(form(np.column_stack([np.arange(60), TEST])))


@pytest.mark.parametrize("end", [" \n", "\n"])
def test_a_dense_file_s_last_line(end, path):
    train(path, np.vstack([X[:9] + 9, [[1, 2, 3, 1 / 3]]]), REAL[:10], "-s 3 -p 0")
    text, expected = path.read_text().replace(" \n", end), pickle.dumps(read_libsvm_model(path))
    path.write_text(text := text.rstrip())
    assert pickle.dumps(read_libsvm_model(path)) == expected
    # With no spaces at the ends, a shorter last value could be the true one.
    for size in range(text.rindex("\n"), len(text) if end == " \n" else text.rindex(":") + 2):
        path.write_text(text[:size])
        with pytest.raises(ValueError, match=r"model, line \d+: "):
            read_libsvm_model(path)


def test_serial_numbers(path):
    gram, test = samples_for("precomputed")
    write_libsvm_model(model := SVR(kernel="precomputed").fit(gram, REAL), path)
    assert_array_equal(read_libsvm_model(path).support_, model.support_)
    with pytest.raises(ValueError, match="serial numbers"):
        read_libsvm_model(path).predict(np.column_stack([np.arange(1, 61), test]))
    with pytest.raises(ValueError, match="from 1 to 9"):
        read_libsvm_model(path, n_features=9)
    head = path.read_text().rpartition("0:")[0]
    for entry in ("0:0", "0:1.5", "1:3", "", "0:3e9"):
        path.write_text(f"{head}{entry}\n")
        with pytest.raises(ValueError, match=f"line {len(head.splitlines())}: a precomputed"):
            read_libsvm_model(path)


@pytest.mark.parametrize(
    "content",
    [
        SMALL.replace("\n", "\r\n").encode("utf-8-sig"),
        SMALL.replace("\n", "\r").encode(),
        ("\n" + SMALL.replace("\n", "\n\t\n\n")).encode("utf-16"),
        SMALL.replace(" \n", "\n").replace(" ", "\t").upper().encode(),
        SMALL.replace(" \n", "\n").strip().encode(),
        gzip.compress(SMALL.encode()),
    ],
    ids=range(6),
)
def test_ways_of_saving_change_nothing(content, path):
    path.write_text(SMALL)
    expected = pickle.dumps(read_libsvm_model(path))
    path.write_bytes(content)
    assert pickle.dumps(read_libsvm_model(path)) == expected


def test_a_file_cut_off_anywhere(path):
    for size in range(len(SMALL) - 1):
        path.write_text(SMALL[:size])
        line = max(len(SMALL[:size].splitlines()), 1)
        with pytest.raises(ValueError, match=f"model, line {line}: "):
            read_libsvm_model(path)
    write_libsvm_model(SVR().fit(X + 9, REAL), path)
    path.write_text(path.read_text()[:-1])
    assert read_libsvm_model(path).n_features_in_ == 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("svm_type c_svc", "solver_type L2R_LR", "1: .* LIBLINEAR"),
        ("c_svc", "svc", "1: svm_type is 'svc'"),
        ("c_svc", "nu_svr", "4: nr_class must be 2"),
        ("rbf", "laplace", "2: kernel_type is 'laplace'"),
        ("rbf", "sigmoid", "11: .* no line for coef0"),
        ("gamma 0.5", "gamma 0,5", "3: .* decimal mark"),
        ("gamma 0.5", "gamma -1", "3: gamma is negative"),
        ("nr_class 3", "gamma 3", "4: gamma was given on line 3"),
        ("nr_class 3", "nr_class 1", "4: a classifier needs two"),
        ("nr_class 3", "nr_class 2000000000", "6: rho has 3 values"),
        ("total_sv 4", "total_sv " + "9" * 5000, "5: .* not a whole number"),
        ("total_sv 4", "total_sv 2000000000", "10: nr_sv adds up to 4"),
        ("-0.125", "nan", "6: in rho, 'nan' is not a finite"),
        ("5 -1 2", "5 -1 5", "7: a label appears twice"),
        ("5 -1 2", "5 -1 2.5", "7: in label, '2.5'"),
        ("probB 0.1 0.2 -0.3", "", "11: .* no line for probB"),
        ("probB", "prob_density_marks", "9: a model of the type c_svc has no"),
        ("2 1 1", "6 -1 -1", "10: in nr_sv, '-1'"),
        ("SV", "", "12: .* is no line of a LIBSVM model"),
        ("0.5 0.5 2", "\n0.5 2", "14: it has 1 coefficients, where 2"),
        ("0.5 0.5 2", "\n\n0.5 0.5 0.5 2", "15: expected index:value"),
        ("-1.5 1 1", "1_5 1 1", "14: the coefficient '1_5'"),
        ("2:-1", "2:inf", "13: the value 'inf'"),
        ("2:-1", "2:1 2:1", "13: the index 2 appears twice"),
        ("1:2 2:1.5", "7:2 2:1.5", "14: the index 2 follows 7"),
        ("2:-1", "3000000000:1", "13: .* above the limit"),
        ("2:-1", "2:1 #3:1", "13: only index:value"),
        ("2.25", "2.25\n1 1 1:1", "16: there are more support vectors"),
    ],
    ids=lambda text: text[:20],
)
def test_damaged_files(old, new, message, path):
    assert SMALL.count(old) == 1
    path.write_text(SMALL.replace(old, new))
    with pytest.raises(ValueError, match=f"model, line {message}"):
        read_libsvm_model(path)


def test_a_large_index_takes_no_memory(path):
    path.write_text(SMALL.replace("2:-1", "2000000000:1"))
    assert read_libsvm_model(path).predict(sp.csr_array(TEST)).shape == (60,)


@pytest.mark.parametrize(
    ("model", "y", "reason"),
    [
        (SVC(), TWO.astype(str), "32-bit integers, and not '-1'"),
        (SVC(), TWO * 2**31, "32-bit integers, and not 2147483648"),
        (SVC(break_ties=True), FIVE, "tied vote"),
        (SVC(kernel="laplacian"), TWO, "can't hold the kernel Laplacian"),
        (SVC(kernel=k.Polynomial(1.5, coef0=9)), TWO, "can't hold the kernel Polynomial"),
        (SVC(kernel=lambda A, B: A @ B.T), TWO, "can't hold the kernel"),
        (LinearSVC(), TWO, "Got gramian.linear.LinearSVC"),
        (make_pipeline(SVC()), TWO, "no other steps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_leave_the_file_alone(model, y, reason, path):
    path.write_text("earlier")
    with pytest.raises(ValueError, match=reason):
        write_libsvm_model(model.fit(X, y), path)
    assert path.read_text() == "earlier"


def test_writing_replaces_a_file_only_when_done(path, monkeypatch):
    with pytest.raises(NotFittedError):
        write_libsvm_model(SVCCV(), path)
    model = SVR().fit(X, REAL)
    with pytest.raises(FileNotFoundError, match=r"missing.model"):
        write_libsvm_model(model, path / "missing" / "model")
    write_libsvm_model(model, str(path))
    write_libsvm_model(model, packed := path.with_suffix(".gz"))
    assert gzip.decompress(packed.read_bytes()) == (before := path.read_bytes())

    def failing(*_):
        yield "1:1 "
        raise OSError("No space left on device")

    monkeypatch.setattr(_libsvm_writer, "_entries", failing)
    with pytest.raises(OSError, match="No space"):
        write_libsvm_model(model, path)
    assert path.read_bytes() == before
    assert set(path.parent.iterdir()) == {path, packed}
