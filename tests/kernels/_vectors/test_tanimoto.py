"""Tanimoto and MinMax, against RDKit and against their definitions."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import skops.io
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rdkit import Chem, DataStructs
from rdkit.Chem import rdFingerprintGenerator as generators

from gramian import SVC, AutoKernelClassifier, KernelGPRegressor, MKLClassifier
from gramian._data import frames
from gramian.kernels import (
    RBF,
    Convolution,
    Linear,
    MinMax,
    OnColumns,
    Tanimoto,
    WeisfeilerLehman,
    check_kernel,
)

SMILES = ["CCO", "CCCCO", "c1ccccc1", "C1CCCCC1", "Oc1ccccc1", "CC(=O)Oc1ccccc1C(=O)O", "", "CCN"]
MOLECULES = list(map(Chem.MolFromSmiles, SMILES))
MORGAN = generators.GetMorganGenerator(radius=2, fpSize=1021)
BITS, COUNTS = MORGAN.GetFingerprints(MOLECULES), MORGAN.GetCountFingerprints(MOLECULES)
UNFOLDED = MORGAN.GetSparseCountFingerprints(MOLECULES)
Y = np.arange(8) % 2


def by_hand(kind, length):
    """Keys at both ends of the range, and on either side of its middle."""
    keys = [0, 1, length // 2 - 1, length // 2, length // 2 + 1, length - 2, length - 1]
    vectors = [kind(length) for _ in SMILES]
    for vector, counts in zip(
        vectors, np.random.default_rng(0).integers(0, 4, (8, 7)), strict=True
    ):
        for key, count in zip(keys, counts.tolist(), strict=True):
            vector[key] = count
    return vectors


FINGERPRINTS = {
    "bits": BITS,
    "counts": COUNTS,
    "unfolded bits": MORGAN.GetSparseFingerprints(MOLECULES),
    "unfolded counts": UNFOLDED,
    "torsions": generators.GetTopologicalTorsionGenerator().GetSparseCountFingerprints(MOLECULES),
    "int": by_hand(DataStructs.IntSparseIntVect, 2**31 - 1),
    "uint": by_hand(DataStructs.UIntSparseIntVect, 2**32 - 1),
    "long": by_hand(DataStructs.LongSparseIntVect, 2**63 - 1),
    "ulong": by_hand(DataStructs.ULongSparseIntVect, 2**64 - 1),
}


def bulk(fingerprints):
    return np.array([DataStructs.BulkTanimotoSimilarity(x, [*fingerprints]) for x in fingerprints])


def defined(X, Z, form):
    X, Z = X[:, None].astype(float), Z.astype(float)
    if form == "dot":
        shared, either = (X * Z).sum(-1), (X * X + Z * Z - X * Z).sum(-1)
    else:
        shared, either = np.minimum(X, Z).sum(-1), np.maximum(X, Z).sum(-1)
    return shared / np.where(either > 0, either, 1)


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_equals_rdkit(name):
    fingerprints = list(FINGERPRINTS[name])
    expected, column = bulk(fingerprints), pd.Series(frames.objects(fingerprints))
    for samples in (
        fingerprints,
        tuple(fingerprints),
        column.to_numpy(),
        column,
        column.to_frame(),
    ):
        assert_array_equal(Tanimoto()(samples), expected)
    assert_array_equal(Tanimoto()(pl.Series(fingerprints, dtype=pl.Object)), expected)
    assert_array_equal(MinMax()(fingerprints[:3], fingerprints[2:]), expected[:3, 2:])
    assert_array_equal(MinMax().diag(fingerprints), expected.diagonal())
    assert np.linalg.eigvalsh(expected)[0] > -1e-12


@pytest.mark.parametrize("fingerprints", [BITS, COUNTS])
def test_the_container_does_not_matter(fingerprints):
    rows, expected = np.array([x.ToList() for x in fingerprints], np.uint8), bulk(fingerprints)
    forms = [np.asarray, np.float32, np.int64, np.asfortranarray, list, np.ndarray.tolist]
    mixed = [fingerprints[0], rows[1], sp.csr_array(rows[2:3]), *fingerprints[3:]]
    for samples in [mixed, *(f(rows) for f in [*forms, sp.csc_matrix, sp.coo_array, pd.DataFrame])]:
        assert_array_equal(Tanimoto()(samples, fingerprints), expected)
        assert_array_equal(Tanimoto()(fingerprints, samples), expected)
    assert_allclose(Linear()(fingerprints), rows.astype(float) @ rows.T)


@settings(max_examples=60)
@given(
    st.sampled_from([1, 7, 64, 167, 600, 5001]),
    st.sampled_from([0.0, 0.002, 0.1, 0.6, 1.0]),
    st.tuples(*[st.sampled_from(["bits", "counts", "real"])] * 2),
    st.tuples(*[st.sampled_from([np.asarray, sp.csr_array])] * 2),
    st.sampled_from(["minmax", "dot"]),
)
def test_equals_the_definition(width, density, kinds, containers, form):
    rng = np.random.default_rng(width)

    def rows(size, kind):
        present = rng.random((size, width)) < density
        if kind == "real":
            return present * rng.uniform(-(form == "dot"), 1, present.shape)
        return present if kind == "bits" else present * rng.integers(1, 256, present.shape, "u1")

    X, Z = rows(5, kinds[0]), rows(9, kinds[1])
    actual = Tanimoto(form)(containers[0](X), containers[1](Z))
    assert_allclose(actual, defined(X, Z, form), rtol=1e-12, atol=1e-14)


def test_bits_across_panels_and_tiles(rng):
    X = rng.random((1300, 530)) < rng.random((1300, 1)) * 1.2
    shared = X[:70].astype(float) @ X.T
    either = X[:70].sum(1)[:, None] + X.sum(1) - shared
    assert_array_equal(Tanimoto()(X[:70], X), shared / np.maximum(either, 1))


@pytest.mark.parametrize("kernel", [MinMax(), Tanimoto("dot")], ids=repr)
def test_conforms_in_any_units(kernel, rng):
    X = rng.poisson(0.4, (14, 9))
    X[:5], X[5] = X[:5] > 0, 0
    check_kernel(kernel, X)
    for unit in (1e-100, 1e100):
        assert_allclose(kernel(X * unit), kernel(X), rtol=1e-13)
    for unit in (1e-300, 1e300):
        with pytest.raises(ValueError, match="Scale the data"):
            kernel(X * unit)


@pytest.mark.parametrize("kernel", [Tanimoto(), 2.0 * Tanimoto("dot") + MinMax()], ids=repr)
@pytest.mark.parametrize("largest", [1, 3])
def test_narrow_rows_are_not_widened(kernel, largest, rng):
    X = np.zeros((400, 8192), np.uint8)
    X[:, rng.integers(0, 8192, 40)] = rng.integers(0, largest + 1, (400, 40))
    assert_array_equal(kernel(X[:2], X[:9]), kernel(X[:2] * 1.0, X[:9] * 1.0))
    tracemalloc.start()
    kernel(X[:2], X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([BITS[0], None], "Sample 1 is None.*SMILES"),
        ([None, COUNTS[0]], "Sample 0 is None"),
        ([np.ones(3), None], "Sample 1 is None"),
        (pd.DataFrame({"fp": frames.objects([COUNTS[0], np.nan])}), "Sample 1 is nan"),
        (SMILES, "Sample 0 is the string 'CCO'.*MolFromSmiles"),
        (pd.DataFrame({"smiles": SMILES}), "Sample 0 is the string"),
        (MOLECULES, "Sample 0 is a molecule"),
        (BITS[0], "single one"),
        ([BITS[0], DataStructs.ExplicitBitVect(64)], "Sample 1 has the length 64.*1,021"),
        ([np.ones(3), np.ones(4)], "Sample 1 has the length 4"),
        ([BITS[0], {}], "Sample 1 is neither"),
        ([BITS[0], 1], "Sample 1 is neither"),
        ([[1, 0], [1, -1]], 'Negative values.*sample 1.*form="dot"'),
        ([COUNTS[0], COUNTS[0] - COUNTS[1]], "Negative values.*sample 1"),
        ([[1, np.nan]], "NaN"),
    ],
)
def test_bad_samples(X, message):
    with pytest.raises(ValueError, match=message):
        Tanimoto()(X)


def test_a_column_of_scalar_arrays_holds_numbers():
    assert Linear()([[np.array(2.0)], [np.array(3.0)]])[0, 1] == 6


def test_lengths_must_agree_between_the_sides():
    with pytest.raises(ValueError, match=r"1020 features.*1021"):
        Tanimoto()(np.ones((1, 1020), bool), BITS)


def test_sets_of_fingerprints():
    sets = [list(COUNTS[:3]), list(COUNTS[3:])]
    assert_allclose(Convolution(MinMax())(sets)[0, 1], bulk(COUNTS)[:3, 3:].sum())
    model = SVC(kernel=Convolution(MinMax())).fit(sets, [0, 1])
    assert b"rdkit" not in pickle.dumps(model)
    mixed = [model.support_vectors_[0], sets[1]]
    assert_array_equal(model.decision_function(mixed), model.decision_function(sets))


def test_an_automatic_model_does_not_spell_out_unfolded_fingerprints():
    with pytest.raises(MemoryError, match="8 x 9,223,372,036,854,775,807 cells"):
        AutoKernelClassifier().fit(UNFOLDED, Y)


def test_a_gaussian_process_weighs_the_kernels():
    y = np.array([each.GetNumAtoms() for each in MOLECULES], float)
    kernel = 1.0 * Tanimoto("dot") + 1.0 * MinMax()
    fixed = KernelGPRegressor(kernel).fit(UNFOLDED, y)
    learned = KernelGPRegressor(kernel, optimize=True, random_state=0).fit(UNFOLDED, y)
    assert learned.log_marginal_likelihood_value_ > fixed.log_marginal_likelihood_value_


def test_models_hold_nothing_of_rdkit(tmp_path):
    columns = {"bits": BITS, "counts": UNFOLDED, "mol": MOLECULES}
    frame = pd.DataFrame({name: frames.objects(cells) for name, cells in columns.items()})
    views = [("a", Tanimoto(), "bits"), ("b", MinMax(), "counts"), ("c", WeisfeilerLehman(), "mol")]
    total = sum(OnColumns(kernel, at) for at, (_, kernel, _) in enumerate(views))
    K = bulk(BITS) + bulk(UNFOLDED) + WeisfeilerLehman()(MOLECULES)
    expected = SVC(kernel="precomputed", tol=1e-9).fit(K, Y).decision_function(K)
    cases = [
        (SVC(kernel=total, tol=1e-9), frame),
        (SVC(kernel=total, tol=1e-9), list(zip(*columns.values(), strict=True))),
        (SVC(kernel=OnColumns(Tanimoto() * RBF(0.1), ["bits"])), frame),
        (SVC(kernel=MinMax()), UNFOLDED),
        (SVC(kernel=WeisfeilerLehman()), MOLECULES),
        (MKLClassifier(views), frame),
        (SVC(kernel=Tanimoto()), BITS),
    ]
    for model, X in cases:
        scores = model.fit(X, Y).decision_function(X)
        assert b"rdkit" not in pickle.dumps(model)
        saved = skops.io.dumps(model)
        loaded = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
        assert_array_equal(loaded.decision_function(X), scores)
        if getattr(model, "kernel", None) is total:
            assert_allclose(scores, expected, atol=1e-6)

    rows = np.array([x.ToList() for x in BITS])
    (tmp_path / "saved").write_bytes(pickle.dumps((model, rows, scores)))
    code = (
        "import pickle, sys; model, rows, scores = pickle.load(open(sys.argv[1], 'rb'));"
        "assert (model.decision_function(rows) == scores).all();"
        "assert 'rdkit' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "saved"], check=True)
