"""Train an exact linear SVM from a file, with a tenth of it in memory at a time."""

import tempfile
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file

from gramian import LinearSVC
from gramian.io import iter_svmlight, read_svmlight

rng = np.random.default_rng(0)
X = sp.random_array((24_000, 200), density=0.1, format="csr", rng=rng)
y = (X @ rng.normal(size=200) > 0) ^ (rng.random(24_000) < 0.02)

with tempfile.TemporaryDirectory() as name:
    train, test = Path(name, "train.svm"), Path(name, "test.svm")
    dump_svmlight_file(X[:20_000], y[:20_000], str(train))
    dump_svmlight_file(X[20_000:], y[20_000:], str(test))

    # If this were killed, the same call would go on from the checkpoint.
    model = LinearSVC(loss="hinge", C=0.3, cache_size=0.6, verbose=1)
    model.fit_stream(train, checkpoint=Path(name, "progress.npz"))

    batches = iter_svmlight(test, model.n_features_in_, model.zero_based_, batch_size=1000)
    accuracy = np.mean([model.score(*batch) for batch in batches])
    in_memory = LinearSVC(loss="hinge", C=0.3).fit(*read_svmlight(train))

print(f"objective {model.objective_:.1f} from the file, {in_memory.objective_:.1f} in memory")
print(f"test accuracy {accuracy:.1%}")
