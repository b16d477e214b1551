"""Learn which columns of a table matter: a text, two measurements, and a useless number."""

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, train_test_split

from gramian import SVC, MKLClassifier
from gramian.kernels import RBF, Spectrum

PRAISE = ["works perfectly", "really sturdy", "lovely finish", "would buy again"]
BLAME = ["broke at once", "rather flimsy", "poor finish", "never again"]
FILLER = ["arrived on Monday", "bought as a gift", "came in a box", "my second order"]


def orders(rng, size):
    """An order tends to come back if its review is bad, or if it is dear for its weight."""
    happy = rng.random(size) < 0.5
    reviews = [f"{rng.choice(FILLER)}, {rng.choice(PRAISE if glad else BLAME)}" for glad in happy]
    price, weight, shelf = rng.normal(size=(3, size))
    returned = price - weight + np.where(happy, -1.2, 1.2) + 0.4 * rng.normal(size=size) > 0
    frame = pd.DataFrame({"review": reviews, "price": price, "weight": weight, "shelf": shelf})
    return frame, returned


X_train, X_test, y_train, y_test = train_test_split(
    *orders(np.random.default_rng(0), 600), random_state=0
)
kernels = [
    ("text", Spectrum(), "review"),
    ("sizes", RBF(), ["price", "weight"]),
    ("shelf", RBF(), "shelf"),
]
search = GridSearchCV(MKLClassifier(kernels), {"p": [1, 2], "text__k": [3, 5]}, cv=3)
model = search.fit(X_train, y_train).best_estimator_

print(f"{search.best_params_}: test accuracy {model.score(X_test, y_test):.1%}\n")
print("kernel  weight  accuracy alone")
for name, kernel, columns in model.kernels:
    alone = MKLClassifier([(name, kernel, columns)]).fit(X_train, y_train).score(X_test, y_test)
    print(f"{name:6}  {model.named_weights_[name]:6.2f}  {alone:6.1%}")

reused = SVC(kernel=model.kernel_).fit(X_train, y_train)
print(f"\nA plain SVC on the learned kernel: {reused.score(X_test, y_test):.1%}")
