"""Models whose options, inputs or way of fitting change what is saved, and checkpoints.

`python -m tests.saved.variants` writes them for the current format, beside those of `models.py`.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn import kernel_ridge, svm
from sklearn.datasets import dump_svmlight_file

import gramian as g
from gramian import kernels as k
from gramian.approximation import reduce_set
from gramian.export import from_sklearn, read_libsvm_model
from tests.catalogue import NETWORK, NODES, STRINGS, TEXTS, VECTORS
from tests.saved import models

X = VECTORS[:24, :5]
NUMBERS = 50 + 10 * (X[:, 0] - X[:, 1])
TWO = (X[:, 0] > X[:, 1]).astype(int)
THREE = np.array(["a", "b", "c"] * 8)
SEEDED = {"random_state": 0}

# A model that streams, and the targets of its file.
STREAMS = {
    "two-classes": (g.LinearSVC(loss="hinge", **SEEDED), TWO),
    "three-classes": (g.LinearSVC(class_weight="balanced", **SEEDED), np.arange(24) % 3),
    "regression": (g.LinearSVR(epsilon=0.1, **SEEDED), NUMBERS),
}

# LIBSVM's files, with unsorted labels, either base, and each kind of probability.
LIBSVM_FILES = [
    "svm_type c_svc\nkernel_type rbf\ngamma 0.5\nnr_class 3\ntotal_sv 3\nrho 0.2 -0.2 0.2\n"
    "label 5 -1 2\nprobA -2 -3 -1.5\nprobB 0.1 0.2 -0.3\nnr_sv 1 1 1\n"
    "SV\n1 1 1:0.5 5:1\n-1 1 2:1\n-1 -1 3:0.75\n",
    "svm_type one_class\nkernel_type rbf\ngamma 0.5\nnr_class 2\ntotal_sv 1\nrho 0.5\n"
    "prob_density_marks -0.4 -0.3 -0.2 -0.1 0 0.05 0.1 0.2 0.3 0.4\nSV\n1 0:0.5 2:0.5\n",
    "svm_type nu_svr\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho -1\nprobA 0.25\n"
    "SV\n2 1:1 5:0.5\n-2 2:1\n",
]


def _imported():
    theirs = [
        (svm.SVC(probability=True, **SEEDED), THREE),
        (svm.OneClassSVM(), None),
        (svm.LinearSVC(**SEEDED), TWO),
        (kernel_ridge.KernelRidge(kernel="rbf"), NUMBERS),
    ]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        imported = [from_sklearn(model.fit(X, y)) for model, y in theirs]
    with tempfile.TemporaryDirectory() as folder:
        for text in LIBSVM_FILES:
            (path := Path(folder, "model")).write_text(text)
            imported.append(read_libsvm_model(path))
    return imported


def _fitted():
    """Each fitted model with samples to try it on."""
    sparse, both = sp.csr_matrix(X * (X > 0.3)), np.column_stack([NUMBERS, 1e3 * X[:, 2]])
    frame = pd.DataFrame({"dna": STRINGS[:24], "size": X[:, 0], "kind": pd.Categorical(THREE)})
    tokens = [text.split() for text in TEXTS[:24]]
    stack = np.dstack([k.RBF(1.0)(X), k.Linear()(X)])
    centres = {"n_centers": 8, **SEEDED}
    cases = [
        (g.SVC(probability=True, class_weight="balanced", **SEEDED), X, TWO),
        (g.SVC(kernel="linear"), sparse, THREE),
        (g.SVC(kernel="poly", degree=2, decision_function_shape="ovo"), X, THREE),
        (g.SVC(kernel=k.Spectrum(1)), tokens, TWO),
        (g.SVC(kernel=k.OnColumns(k.Spectrum(2), "dna")), frame, TWO),
        (g.NuSVC(nu=0.3, probability=True, **SEEDED), X, THREE),
        (g.SVR(kernel="linear"), sparse, NUMBERS),
        (g.SVR(epsilon=100), X, NUMBERS),
        (g.SVRCV(cv=2), X, NUMBERS),
        (g.SVCCV(k.Spectrum(), kernel_grid={"k": [2, 3]}, Cs=[1], cv=2), STRINGS[:24], TWO),
        (g.KernelRidge(), X, both),
        (g.KernelRidge(kernel="rbf", kernel_params={"gamma": 40}), X, NUMBERS),
        (g.KernelRidge(kernel="precomputed"), X @ X.T, NUMBERS),
        (g.KernelRidgeClassifier(**centres), X, TWO),
        (g.KernelGPRegressor(normalize_y=True), X, NUMBERS),
        (g.KernelGPRegressor(normalize_y=True), X, both),
        (g.KernelGPRegressor(normalize_y=True, **centres), X, both),
        (g.KernelGPRegressor(noise=0.1), X, both),
        (g.KernelPCA(2, kernel="rbf", fit_inverse_transform=True), X, None),
        (g.KernelPCA(2, kernel="precomputed"), X @ X.T, None),
        (g.Nystroem(n_components=4, landmarks="kmeans", **SEEDED), X, None),
        (g.LinearSVC(multi_class="crammer_singer", **SEEDED), X, THREE),
        (g.LinearSVC(penalty="l1", **SEEDED), sparse, TWO),
        (g.LinearSVR(**SEEDED), X, NUMBERS),
        (g.MKLClassifier("precomputed"), stack, THREE),
        (g.MultivariateSVC(pos_label="ok"), X, np.array(["fraud", "ok"])[TWO]),
        (g.GraphRegularizedClassifier(NETWORK), NODES[:24], THREE),
        (g.HashedMultitaskClassifier(8, task_column=None), TEXTS[:24], TWO),
    ]
    fitted = [(model.fit(X, y), None if X is frame else X) for model, X, y in cases]
    fitted.append((reduce_set(g.SVC().fit(X, THREE), n_vectors=9), X))
    with tempfile.TemporaryDirectory() as folder:
        dump_svmlight_file(X, TWO, path := f"{folder}/train.svm", zero_based=False)
        fitted.append((g.LinearSVC(**SEEDED).fit_stream(path, zero_based=False), X))
    return fitted + [(model, X) for model in _imported()]


def entries():
    return [[model, X, models.outputs(model, X)] for model, X in _fitted()]


def write(folder):
    models.write(folder, entries())
    for name, (model, y) in STREAMS.items():
        dump_svmlight_file(X, y, path := str(folder / f"{name}.svm"), zero_based=False)
        with warnings.catch_warnings(action="ignore"):
            unfinished = type(model)(**{**model.get_params(), "max_iter": 1, "tol": 1e-12})
            unfinished.fit_stream(path, zero_based=False, checkpoint=folder / f"{name}.npz")


if __name__ == "__main__":
    write(Path(__file__).parent / f"format-{models.FORMAT_VERSION}-variants")
