"""Classify the bundled digits with gramian's SVC and with scikit-learn's."""

import time

import sklearn.svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from gramian import SVC

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

print("Warming up. The first run after installing compiles for a few seconds.")
for name, model in [("gramian", SVC(C=10)), ("scikit-learn", sklearn.svm.SVC(C=10))]:
    model.fit(X_train, y_train).predict(X_test)
    start = time.perf_counter()
    model.fit(X_train, y_train)
    fitted = time.perf_counter()
    predictions = model.predict(X_test)
    predicted = time.perf_counter()
    print(
        f"{name:>12}: accuracy {(predictions == y_test).mean():.4f}, "
        f"fit {1e3 * (fitted - start):5.1f} ms, predict {1e3 * (predicted - fitted):5.1f} ms"
    )
