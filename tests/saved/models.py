"""A small fitted model of every public estimator and kernel, and writing them to files.

`python -m tests.saved.models` writes the files of the current format. Run it once for each new
format or public class, and never overwrite the files of a release.
"""

import lzma
import pickle
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import skops.io

import gramian as g
from gramian import kernels as k
from gramian._base import FORMAT_VERSION
from gramian._data import take
from gramian.structured import StructuredModel, image_transforms, shape_context
from tests.catalogue import CASES, NETWORK, NODES, STRINGS, TEXTS, VECTORS

METHODS = ("predict", "decision_function", "predict_proba", "transform", "__call__")
SIZE = 18


class Threshold(StructuredModel):
    def joint_feature(self, x, y):
        return (y - 0.5) * x

    def loss(self, y, other):
        return float(y != other)

    def inference(self, x, w):
        return int(x @ w > 0)

    def loss_augmented_inference(self, x, y, w):
        return int(x @ w + 1 - 2 * y > 0)


def estimators():
    """Each estimator with its X and y."""
    X, three = VECTORS[:SIZE, :9], np.array(["a", "b", "c"] * (SIZE // 3))
    numbers, two = X[:, 0] - X[:, 1], (X[:, 0] > X[:, 1]).astype(int)
    views = [("text", k.Spectrum(2), 0), ("size", k.RBF(), 1)]
    pairs = list(zip(STRINGS, X[:, 0].tolist(), strict=False))
    frame = pd.DataFrame(pairs, columns=["dna", "size"])
    named = [(name, kernel, frame.columns[column]) for name, kernel, column in views]
    mail = [(text, number % 2) for number, text in enumerate(TEXTS[:SIZE])]
    words = [[{"word": word[:2]} for word in text.split()[:4]] for text in TEXTS[:SIZE]]
    tags = [["B-A" if "A" in token["word"] else "O" for token in each] for each in words]
    shapes = [(points, points[::-1] + 0.01) for points in VECTORS[:6].reshape(6, 6, 2)]
    seeded, centres = {"random_state": 0}, {"n_centers": 6, "random_state": 0}
    classifiers = [
        *(g.SVC(probability=True, **seeded), g.NuSVC(), g.RampSVC(), g.KernelPerceptron()),
        *(g.SVCCV(Cs=[1, 10], kernel_grid={"gamma": [0.1, 1]}, cv=2), g.KernelRidgeClassifier()),
        *(g.LinearSVC(loss="logistic", **seeded), g.InvariantSVC(image_transforms(shift=0.3)[:2])),
    ]
    others = [
        *(g.SVR(), g.NuSVR(), g.OneClassSVM(), g.SVRCV(Cs=[1], cv=2), g.LinearSVR(**seeded)),
        *(g.KernelRidge(kernel="rbf", **centres), g.KernelGPRegressor(), g.KernelPCA(2)),
        *(g.KernelGPRegressor(**centres), g.KernelPCA(2, **centres), g.MKLRegressor()),
        g.KernelGPRegressor(k.Matern(length_scale=[1] * 9), optimize=True, solver="cg", **seeded),
        *(g.Nystroem(n_components=4, **seeded), g.PivotedCholesky(n_components=4, **seeded)),
        *(g.RandomFourierFeatures(n_components=6, **seeded), g.MKLOneClass()),
    ]
    return [
        *((model, X, three) for model in classifiers),
        *((model, X, numbers) for model in others),
        (g.SVC(kernel="precomputed"), X @ X.T, two),
        (g.MKLClassifier(views, p=1), pairs, two),
        (g.MKLClassifier(named), frame, two),
        (g.AutoKernelClassifier(), [(text[0], size) for text, size in pairs], three),
        (g.AutoKernelRegressor(), X, numbers),
        (g.KernelFeatures(k.Spectrum(2)), STRINGS[:SIZE], None),
        (g.GraphRegularizedClassifier(NETWORK, loss="logistic"), NODES[:SIZE], two),
        (g.GraphRegularizedRegressor(NETWORK), NODES[:SIZE], numbers),
        (g.MultitaskHasher(6), mail, None),
        (g.HashedMultitaskClassifier(8), mail, three),
        (g.StructuredSVM(Threshold()), X, two),
        (g.SequenceSVM(cost={("O", "B-A"): 2}), words, tags),
        (g.SequenceSVM(kernel="rbf", n_components=5), list(X.reshape(6, 3, 9)), two.reshape(6, 3)),
        (g.SegmentSVM(), words, tags),
        (g.GraphMatchingSVM(descriptor=shape_context), shapes, [np.arange(6)[::-1]] * 6),
        (g.RankingSVM(3), X, np.column_stack([two, np.arange(SIZE) // 6])),
        (g.MultivariateSVC(), X, two),
        (g.KernelDensity(metric="seuclidean", metric_params={"V": X.var(axis=0)}), X, None),
    ]


def outputs(model, X):
    """What each of the model's methods gives, as arrays."""
    X = model.support_vectors_ if X is None else X
    results = {name: getattr(model, name)(X) for name in METHODS if hasattr(model, name)}
    if isinstance(model, g.KernelDensity):
        results["score_samples"] = model.score_samples(X)
    if isinstance(model, g.KernelGPRegressor):
        results["std"] = model.predict(X, return_std=True)[1]
    return {
        name: np.array([repr(np.asarray(each).tolist()) for each in result])
        if isinstance(result, list)
        else getattr(result, "toarray", result.copy)()
        for name, result in results.items()
    }


def entries():
    """A list of [fitted model or kernel, samples, outputs]."""
    fitted = [(model.fit(X, y), X) for model, X, y in estimators()]
    for kernel, X in CASES:
        model = g.SVC(kernel=kernel).fit(take(X, slice(6)), [0, 1] * 3)
        samples = take(X, slice(6, 9))
        if hasattr(X[0], "adj"):
            # The files hold none of networkx's classes.
            samples = model.support_vectors_[:3]
        model.kernel = model.kernel_
        fitted += [(model, samples), (model.kernel_, samples)]
    # skops can't save a bare frame, so a model that was fitted on one is tried on its own rows.
    fitted = [(model, None if isinstance(X, pd.DataFrame) else X) for model, X in fitted]
    return [[model, X, outputs(model, X)] for model, X in fitted]


def write(folder, saved):
    folder.mkdir()
    (folder / "models.pickle.xz").write_bytes(lzma.compress(pickle.dumps(saved, 5)))
    joblib.dump(saved, folder / "models.joblib.xz")
    skops.io.dump(saved, folder / "models.skops", compression=zipfile.ZIP_DEFLATED)


def read(path):
    if path.suffix == ".skops":
        return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    return (
        joblib.load(path)
        if "joblib" in path.name
        else pickle.loads(lzma.decompress(path.read_bytes()))
    )


def check(folder):
    paths = sorted(Path(folder).glob("models.*"))
    assert len(paths) == 3
    for path in paths:
        for model, X, expected in read(path):
            found, where = outputs(model, X), f"{model!r} in {path.name}"
            for name, values in expected.items():
                if values.dtype.kind == "f":
                    np.testing.assert_allclose(found[name], values, 1e-7, 1e-9, err_msg=where)
                else:
                    np.testing.assert_array_equal(found[name], values, where)


if __name__ == "__main__":
    # Under its own name, so that the files can find `Threshold`.
    from tests.saved import models

    name = sys.argv[1] if sys.argv[1:] else f"format-{FORMAT_VERSION}"
    write(Path(__file__).parent / name, models.entries())
