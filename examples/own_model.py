"""A structured model of your own: find the one burst in a noisy recording."""

import numpy as np

from gramian.structured import StructuredModel, StructuredSVM


class Burst(StructuredModel):
    """x has a row for each time, and y = (start, end). The loss counts misplaced times."""

    def joint_feature(self, x, y):
        return np.append(x[y[0] : y[1]].sum(axis=0), y[1] - y[0])

    def loss(self, y, other):
        return len(set(range(*y)) ^ set(range(*other)))

    def inference(self, x, w):
        return best_stretch(x @ w[:-1] + w[-1])

    def loss_augmented_inference(self, x, y, w):
        # Taking in a time adds to the loss outside the true burst, and lowers it inside.
        change = np.ones(len(x))
        change[y[0] : y[1]] = -1
        return best_stretch(x @ w[:-1] + w[-1] + change)


def best_stretch(scores):
    sums = np.append(0, np.cumsum(scores))
    end = int(np.argmax(sums - np.minimum.accumulate(sums)))
    return int(np.argmin(sums[: end + 1])), end


rng = np.random.default_rng(0)
y = [(start, start + rng.integers(4, 12)) for start in rng.integers(25, size=80)]
X = rng.normal(size=(80, 40, 4))
for x, (start, end) in zip(X, y, strict=True):
    x[start:end] += [1.5, 0, -1, 0]

for solver in ("frank-wolfe", "cutting-plane"):
    learner = StructuredSVM(Burst(), C=0.1, solver=solver).fit(X[:40], y[:40])
    print(
        f"{solver}: objective {learner.objective_:.2f} after {learner.n_iter_} passes, "
        f"{-learner.score(X[40:], y[40:]):.1f} of 40 times misplaced"
    )
print("weights:", learner.coef_.round(2))
