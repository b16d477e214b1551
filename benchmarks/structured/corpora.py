"""Sequences for the tagging benchmarks, and generated stand-ins."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from benchmarks.datasets import Split
from gramian.io import read_conll


def ocr_letters(folder: Path, small: bool) -> Split:
    """Handwritten words. `small` trains on fold 1; otherwise it is the test set."""
    table = pd.read_csv(folder / "ocr_letters/letter.data.gz", sep="\t", header=None)
    firsts = np.flatnonzero(table[4] == 1)
    X = np.split(np.ascontiguousarray(table.iloc[:, 6:134], float), firsts[1:])
    y = [tags.tolist() for tags in np.split(table[1].to_numpy(str), firsts[1:])]
    trains = (table[5].to_numpy()[firsts] == 1) == small
    parts = [np.flatnonzero(mask) for mask in (trains, ~trains)]
    return Split(*([items[i] for i in part] for part in parts for items in (X, y)))


def digit_words(n_words: int, seed: int = 0) -> Split:
    """Words from a small lexicon, written in noisy digits. The halves share no image."""
    rng = np.random.default_rng(seed)
    images, digits = load_digits(return_X_y=True)
    lexicon = [rng.integers(10, size=rng.integers(3, 12)).tolist() for _ in range(12)]
    parts: list[Any] = []
    for half in np.array_split(rng.permutation(len(digits)), 2):
        pools = [half[digits[half] == digit] for digit in range(10)]
        y = [lexicon[i] for i in rng.integers(len(lexicon), size=n_words)]
        X = [images[[rng.choice(pools[digit]) for digit in word]] > 8 for word in y]
        parts += [[(x ^ (rng.random(x.shape) < 0.1)).astype(float) for x in X], y]
    return Split(*parts)


def word_features(words: list[str]) -> list[dict[str, Any]]:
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


def ud_ewt(folder: Path) -> Split:
    """Parts of speech, trained on the development set."""
    parts: list[Any] = []
    for name in ("dev", "test"):
        sentences, tags = read_conll(folder / f"ud_ewt/en_ewt-ud-{name}.conllu.gz")
        parts += [list(map(word_features, sentences)), tags]
    return Split(*parts)


def made_up_text(n_sentences: int) -> Split:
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
    return Split(X[:n_sentences], y[:n_sentences], X[n_sentences:], y[n_sentences:])


_CHUNKS = {
    **dict.fromkeys(["DET", "ADJ", "NUM", "NOUN", "PROPN"], "NP"),
    **dict.fromkeys(["AUX", "VERB"], "VP"),
}


def chunk_tags(tags: list[str]) -> list[str]:
    """BIO tags for the runs of nominal and of verbal words. A determiner starts a new run."""
    kinds = [_CHUNKS.get(tag) for tag in tags]
    return [
        f"{'I' if kind == before and tag != 'DET' else 'B'}-{kind}" if kind else "O"
        for tag, kind, before in zip(tags, kinds, [None, *kinds], strict=False)
    ]
