"""Write a kernel on Python sets, check it, and tune it in a grid search."""

import numpy as np
from sklearn.model_selection import GridSearchCV

from gramian import SVC
from gramian.kernels import Kernel, check_kernel, check_mercer


class Jaccard(Kernel):
    """(|x ∩ y| / |x ∪ y|)^power, on sets that aren't empty."""

    def __init__(self, power=1):
        self.power = power

    def gram(self, X, Y):
        return np.array([[len(x & y) / len(x | y) for y in Y] for x in X]) ** self.power


# Baskets of goods. The label says whether a basket has just one of tea and coffee.
rng = np.random.default_rng(0)
goods = ["tea", "coffee", "milk", "bread", "jam", "rice", "salt", "soap"]
baskets = [set(rng.choice(goods, rng.integers(2, 6))) for _ in range(300)]
labels = [("tea" in basket) != ("coffee" in basket) for basket in baskets]

check_kernel(Jaccard(), baskets[:40])
print(check_mercer(Jaccard(), baskets))

search = GridSearchCV(SVC(kernel=Jaccard()), {"kernel__power": [1, 2, 4], "C": [1, 10]})
search.fit(baskets, labels)
print(f"{search.best_params_}: cross-validated accuracy {search.best_score_:.3f}")
