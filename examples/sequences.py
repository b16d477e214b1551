"""Find a motif in DNA: compare string kernels, then ask the model which k-mers decide."""

import numpy as np
from sklearn.model_selection import GridSearchCV, train_test_split

from gramian import SVC
from gramian.kernels import GappedKmer, KernelFeatures, Mismatch, Spectrum, SuffixArray

MOTIF = "TGACGTCA"
rng = np.random.default_rng(0)


def sequence(bound: bool) -> str:
    bases = rng.choice(list("ACGT"), 50)
    if bound:
        # Real sites are seldom exact, so one base of each copy is left to chance.
        kept = rng.permutation(len(MOTIF))[1:]
        bases[rng.integers(len(bases) - len(MOTIF)) + kept] = np.array(list(MOTIF))[kept]
    return "".join(bases)


y = np.arange(800) % 2
X_train, X_test, y_train, y_test = train_test_split(list(map(sequence, y)), y, random_state=0)

kernels = [Spectrum(5), Mismatch(7, 1), GappedKmer(8, 2), SuffixArray(min_length=4)]
search = GridSearchCV(SVC(), {"kernel": kernels}, scoring="roc_auc", cv=3).fit(X_train, y_train)
for kernel, score in zip(kernels, search.cv_results_["mean_test_score"], strict=True):
    print(f"cross-validated AUC {score:.3f}  {kernel}")
print(f"test AUC of the best: {search.score(X_test, y_test):.3f}")

# The model is linear in the kernel's features, with weights summed over its support vectors.
model = search.best_estimator_
features = KernelFeatures(model.kernel_)
weights = model.dual_coef_[0] @ features.fit_transform(model.support_vectors_)
print(f"planted {MOTIF}, found", *features.get_feature_names_out()[np.argsort(-weights)[:5]])
