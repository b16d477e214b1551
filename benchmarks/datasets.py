"""The public data sets that benchmarks and tests read, and stand-ins for when they are absent."""

import gzip
import lzma
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_svmlight_files, make_classification, make_friedman1
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, StandardScaler


class Split(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any

    def dense(self) -> "Split":
        return self._replace(X_train=self.X_train.toarray(), X_test=self.X_test.toarray())

    def standardised(self) -> "Split":
        scaler = StandardScaler().fit(self.X_train)
        return self._replace(
            X_train=scaler.transform(self.X_train), X_test=scaler.transform(self.X_test)
        )

    def head(self, n_train: int) -> "Split":
        return self._replace(X_train=self.X_train[:n_train], y_train=self.y_train[:n_train])

    def thinned(self, size: int) -> "Split":
        """At most so many training rows, drawn at random, and as many test rows."""
        rows = np.random.default_rng(0).permutation(len(self.y_train))[:size]
        return Split(self.X_train[rows], self.y_train[rows], *(part[:size] for part in self[2:]))


def _split(X: Any, y: Any, n_train: int, shuffle: bool = True) -> Split:
    order = np.random.default_rng(0).permutation(len(y)) if shuffle else np.arange(len(y))
    train, test = order[:n_train], order[n_train:]
    return Split(X[train], y[train], X[test], y[test])


def svmlight(folder: Path, name: str) -> Split:
    parts = load_svmlight_files([folder / name / f"{name}.gz", folder / name / f"{name}.t.gz"])
    for X in parts[::2]:
        # scikit-learn's SVC refuses the 64-bit indices that its own loader gives.
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return Split(*parts)


def magic04(folder: Path) -> Split:
    table = pd.read_csv(folder / "magic04/magic04.data.gz", header=None)
    y = (table.pop(10) == "g").to_numpy(int)
    return _split(table.to_numpy(float), y, 16_000).standardised()


def letter(folder: Path) -> Split:
    table = pd.read_csv(folder / "letter/letter-recognition.data.gz", header=None)
    y = pd.factorize(table.pop(0), sort=True)[0]
    return _split(table.to_numpy(float), y, 16_000, shuffle=False).standardised()


def usps(folder: Path) -> Split:
    train, test = (np.loadtxt(folder / f"usps/zip.{part}.gz") for part in ("train", "test"))
    return Split(train[:, 1:].copy(), train[:, 0], test[:, 1:].copy(), test[:, 0])


def mnist(folder: Path) -> Split:
    images = gzip.decompress((folder / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / "mnist/t10k-labels-idx1-ubyte.gz").read_bytes())
    X = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / 255
    return _split(X, np.frombuffer(labels, np.uint8, offset=8).astype(int), 8_000)


def california_housing(folder: Path) -> Split:
    """The eight numeric columns of the complete rows, with the target standardised too."""
    table = pd.read_csv(folder / "california_housing/housing.csv.gz").dropna()
    y = table.pop("median_house_value").to_numpy(float)
    X = table.drop(columns="ocean_proximity").to_numpy(float)
    return _split(X, (y - y.mean()) / y.std(), 16_000).standardised()


def reviews(folder: Path) -> Split:
    """Tf-idf of the words in four domains of fdu_mtl."""

    def read(part: str) -> tuple[list[str], Any]:
        lines = []
        for domain in ("books", "dvd", "electronics", "kitchen_housewares"):
            content = (folder / f"fdu_mtl/{domain}.task.{part}.gz").read_bytes()
            lines += gzip.decompress(content).splitlines()
        pairs = [line.decode("latin-1").split("\t", 1) for line in lines]
        return [text for _, text in pairs], np.array([int(label) for label, _ in pairs])

    (train, y_train), (test, y_test) = read("train"), read("test")
    words = TfidfVectorizer().fit(train)
    return Split(
        words.transform(train).sorted_indices(),
        y_train,
        words.transform(test).sorted_indices(),
        y_test,
    )


def digits() -> Split:
    X, y = load_digits(return_X_y=True)
    return _split(X / 16, y, 1_400)


def generated_classes(n_train: int, n_features: int = 20) -> Split:
    X, y = make_classification(
        n_train + n_train // 4, n_features, n_informative=n_features // 2, random_state=0
    )
    return _split(X, y, n_train).standardised()


def generated_regression(n_train: int) -> Split:
    X, y = make_friedman1(n_train + n_train // 4, noise=1.0, random_state=0)
    return _split(X, (y - y.mean()) / y.std(), n_train).standardised()


def generated_text(n_train: int) -> Split:
    """Tf-idf of documents with Zipf-distributed words, labelled by a random linear rule."""
    rng = np.random.default_rng(0)
    documents = rng.zipf(1.2, (n_train + n_train // 4, 120)) % 50_000
    X = TfidfVectorizer(analyzer=list).fit_transform(documents).sorted_indices()
    scores = X @ rng.normal(size=X.shape[1])
    return _split(X, (scores > np.median(scores)).astype(int), n_train)


def ijcnn1(folder: Path) -> Split:
    paths = [folder / f"ijcnn1/ijcnn1.{part}.bz2" for part in ("trn", "tst")]
    return Split(*load_svmlight_files(paths)).dense()


def cod_rna(folder: Path) -> Split:
    """The larger file is for training."""
    with (
        lzma.open(folder / "cod_rna/cod-rna.t.xz") as train,
        lzma.open(folder / "cod_rna/cod-rna.xz") as test,
    ):
        return Split(*load_svmlight_files([train, test])).dense().standardised()


def covtype(folder: Path) -> Split:
    """Class 2 against the rest."""
    table = pd.read_csv(folder / "covtype/covtype_93k.csv.gz")
    y = (table.pop("Cover_Type") == 2).to_numpy(int)
    return _split(table.to_numpy(float), y, 80_000)


def connect_4(folder: Path) -> Split:
    """One-hot, as a dense matrix."""
    table = pd.read_csv(folder / "connect_4/connect_4.tsv.gz", sep="\t")
    y = table.pop("target").to_numpy()
    return _split(OneHotEncoder(sparse_output=False).fit_transform(table), y, 60_000)


def uci_regression(folder: Path, name: str) -> Split:
    """The first split, with the features and the target standardised."""
    table = pd.read_csv(folder / f"uci_regression/{name}.csv.gz", header=None).to_numpy(float)
    mask = pd.read_csv(folder / f"uci_regression/{name}.test_mask.csv.gz", header=None)
    test = mask[0].to_numpy(bool)
    X, y = table[:, :-1], table[:, -1]
    y = (y - y[~test].mean()) / y[~test].std()
    return Split(X[~test], y[~test], X[test], y[test]).standardised()
