"""Tell who chases whom. The words are the same in both classes, so only structure can decide."""

import numpy as np
from sklearn.model_selection import cross_val_score

from gramian import SVC
from gramian.kernels import BagOfWords, ParseTree

rng = np.random.default_rng(0)


def noun_phrase(noun: str) -> tuple:
    adjectives = [("JJ", word) for word in rng.choice(["old", "small", "grey"], rng.integers(3))]
    return ("NP", ("DT", rng.choice(["the", "a"])), *adjectives, ("NN", noun))


def sentence(dog_first: bool) -> tuple:
    other = rng.choice(["cat", "fox", "goose"])
    first, second = ("dog", other) if dog_first else (other, "dog")
    verb = ("VBZ", rng.choice(["chases", "follows"]))
    return ("S", noun_phrase(first), ("VP", verb, noun_phrase(second)))


def words(tree: tuple | str) -> list[str]:
    return [tree] if isinstance(tree, str) else [w for child in tree[1:] for w in words(child)]


y = np.arange(300) % 2
trees = list(map(sentence, y))

# A complete subtree says who is the subject only if it is a whole verb phrase seen before.
for name, kernel, X in [
    ("words alone", BagOfWords(), list(map(words, trees))),
    ("subtrees", ParseTree(fragments="subtree"), trees),
    ("subset trees", ParseTree(), trees),
    ("partial trees", ParseTree(fragments="partial", mu=0.8), trees),
]:
    print(f"accuracy {cross_val_score(SVC(kernel=kernel, C=100), X, y).mean():.2f}  {name}")
