"""Read words written in smudged digits, where a digit's neighbours help to tell what it is."""

import numpy as np
from sklearn.datasets import load_digits

from gramian import SequenceSVM

rng = np.random.default_rng(0)
images, digits = load_digits(return_X_y=True)
codes = ["0451", "31415", "2718", "86753", "1984", "60221"]


def write(words: np.ndarray, writers: np.ndarray) -> list[np.ndarray]:
    rows = [[rng.choice(writers[digits[writers] == int(d)]) for d in word] for word in words]
    return [images[each] / 16 + rng.normal(0, 0.5, (len(each), 64)) for each in rows]


y, y_test = rng.choice(codes, (2, 200))
X, X_test = write(y, np.arange(1000)), write(y_test, np.arange(1000, len(digits)))

alone = SequenceSVM(C=0.1).fit(np.concatenate(X)[:, None], list("".join(y)))
print(f"one at a time: {alone.score(np.concatenate(X_test)[:, None], list(''.join(y_test))):.1%}")
model = SequenceSVM(C=0.1).fit(X, y)
print(f"as sequences:  {model.score(X_test, y_test):.1%}, after {model.n_iter_} passes")

print(f"\nThe best readings of {y_test[0]}:")
for tags, score in model.predict_nbest(X_test[:1], 3)[0]:
    print(f"  {''.join(tags)}  {score:.2f}")
print("If it must start with 9:", "".join(model.predict(X_test[:1], forced=[{0: "9"}])[0]))
