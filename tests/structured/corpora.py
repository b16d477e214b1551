"""Data for the tests. Sequences come as X and y for training, then X and y for testing."""

import tarfile

import numpy as np
import pandas as pd
from scipy.spatial import Delaunay
from sklearn.datasets import load_digits, load_svmlight_files

from gramian import Graph


def ocr_letters(folder, small):
    """Handwritten words. `small` trains on fold 1; otherwise it is the test set."""
    table = pd.read_csv(folder / "ocr_letters/letter.data.gz", sep="\t", header=None)
    firsts = np.flatnonzero(table[4] == 1)
    X = np.split(np.ascontiguousarray(table.iloc[:, 6:134], float), firsts[1:])
    y = [tags.tolist() for tags in np.split(table[1].to_numpy(str), firsts[1:])]
    trains = (table[5].to_numpy()[firsts] == 1) == small
    parts = [np.flatnonzero(mask) for mask in (trains, ~trains)]
    return [[items[i] for i in part] for part in parts for items in (X, y)]


def digit_words(n_words, seed=0):
    """Words from a small lexicon, written in noisy digits. The halves share no image."""
    rng = np.random.default_rng(seed)
    images, digits = load_digits(return_X_y=True)
    lexicon = [rng.integers(10, size=rng.integers(3, 12)).tolist() for _ in range(12)]
    parts = []
    for half in np.array_split(rng.permutation(len(digits)), 2):
        pools = [half[digits[half] == digit] for digit in range(10)]
        y = [lexicon[i] for i in rng.integers(len(lexicon), size=n_words)]
        X = [images[[rng.choice(pools[digit]) for digit in word]] > 8 for word in y]
        parts += [[(x ^ (rng.random(x.shape) < 0.1)).astype(float) for x in X], y]
    return parts


def word_features(words):
    padded = ["<s>", *(word.lower() for word in words), "</s>"]
    return [
        {
            "bias": 1.0,
            "word": lower,
            **{f"suffix{n}": lower[-n:] for n in (1, 2, 3)},
            "prefix": lower[:2],
            "title": word.istitle(),
            "upper": word.isupper(),
            "digit": any(map(str.isdigit, word)),
            "before": before,
            "after": after,
        }
        for word, before, lower, after in zip(words, padded, padded[1:], padded[2:], strict=False)
    ]


def made_up_text(n_sentences):
    """Words whose endings hint at their parts of speech, which follow a Markov chain."""
    rng = np.random.default_rng(0)
    names = ["DET", "ADJ", "NOUN", "PROPN", "VERB", "AUX", "ADP"]
    follows = rng.dirichlet(np.full(len(names), 0.5), len(names))
    X, y = [], []
    for _ in range(2 * n_sentences):
        tags = [0]
        for _ in range(rng.integers(4, 16)):
            tags.append(rng.choice(len(names), p=follows[tags[-1]]))
        endings = np.where(rng.random(len(tags)) < 0.7, tags, rng.integers(7, size=len(tags)))
        X.append(word_features([f"w{rng.integers(50)}{'aeiouyn'[k]}" for k in endings]))
        y.append([names[tag] for tag in tags])
    return X[:n_sentences], y[:n_sentences], X[n_sentences:], y[n_sentences:]


_CHUNKS = {
    **dict.fromkeys(["DET", "ADJ", "NUM", "NOUN", "PROPN"], "NP"),
    **dict.fromkeys(["AUX", "VERB"], "VP"),
}


def chunk_tags(tags):
    """BIO tags for the runs of nominal and of verbal words. A determiner starts a new run."""
    kinds = [_CHUNKS.get(tag) for tag in tags]
    return [
        f"{'I' if kind == before and tag != 'DET' else 'B'}-{kind}" if kind else "O"
        for tag, kind, before in zip(tags, kinds, [None, *kinds], strict=False)
    ]


def house(folder):
    """Each frame's landmarks and the shape contexts that come with them, in matching order."""
    with tarfile.open(folder / "cmu_house/house.tar.gz") as archive:
        files = {
            each.name: archive.extractfile(each).readlines() for each in archive if each.isfile()
        }
    return [
        (np.loadtxt(files[f"house/label/house{i}"]), np.loadtxt(files[f"house/house{i:03}.scf"]))
        for i in range(1, 112)
    ]


def shuffled_pairs(frames, gap, seed=0):
    """Delaunay graphs with shape contexts on the nodes and relative lengths on the edges."""
    rng = np.random.default_rng(seed)

    def graph(frame, order):
        points, contexts = (part[order] for part in frames[frame])
        sides = Delaunay(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        edges = np.unique(np.sort(sides), axis=0)
        lengths = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
        return Graph.from_edges(edges, weights=lengths / lengths.mean(), node_attributes=contexts)

    X, y = [], []
    for frame in range(len(frames) - gap):
        first, second = rng.permutation(30), rng.permutation(30)
        X.append((graph(frame, first), graph(frame + gap, second)))
        y.append(np.argsort(second)[first])
    return X, y


def mq2008(folder):
    """The training and test sets of fold 1, as X, y and qid."""
    read = load_svmlight_files([folder / f"mq2008/S{i}.txt.gz" for i in range(1, 6)], query_id=True)
    parts = [(read[i].toarray(), *read[i + 1 : i + 3]) for i in range(0, 15, 3)]
    return list(map(np.concatenate, zip(*parts[:3], strict=True))), parts[4]
