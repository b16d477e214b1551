"""Write two kernels on Python sets, check them, and tune them in a grid search."""

from itertools import combinations

import numpy as np
from sklearn.model_selection import GridSearchCV

from gramian import SVC
from gramian.kernels import FeatureKernel, Kernel, check_kernel, check_mercer


class Subsets(FeatureKernel):
    """Counts the subsets of up to `size` items that two sets share."""

    def __init__(self, size=2):
        self.size = size

    def features(self, items):
        for size in range(1, self.size + 1):
            yield from combinations(sorted(items), size)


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

for kernel, grid in [
    (Subsets(), {"kernel__size": [1, 2, 3]}),
    (Jaccard(), {"kernel__power": [1, 2, 4]}),
]:
    check_kernel(kernel, baskets[:40])
    print(kernel, check_mercer(kernel, baskets))
    search = GridSearchCV(SVC(kernel=kernel), {**grid, "C": [1, 10]}).fit(baskets, labels)
    print(f"{search.best_params_}: cross-validated accuracy {search.best_score_:.3f}")
