"""Rank each query's documents, with C chosen by cross-validation over whole queries."""

import numpy as np
import sklearn
from sklearn.linear_model import Ridge
from sklearn.metrics import ndcg_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gramian import RankingSVM

# This lets scikit-learn pass qid on to both fit and score.
sklearn.set_config(enable_metadata_routing=True)

rng = np.random.default_rng(0)
qid = np.arange(200).repeat(30)
match, noise = rng.normal(size=(2, len(qid)))
# A popular query has more relevant documents, but popularity says nothing of which they are.
popularity = rng.normal(size=200)[qid]
X = np.column_stack([match, popularity + 0.7 * rng.normal(size=len(qid))])
y = np.digitize(0.5 * match + popularity + 0.3 * noise, [0, 1, 2])
train, test = qid < 100, qid >= 100

search = GridSearchCV(
    make_pipeline(StandardScaler(), RankingSVM(k=10)),
    {"rankingsvm__C": [0.1, 1, 10]},
    cv=GroupKFold(3),
).fit(X[train], y[train], qid=qid[train], groups=qid[train])
print(f"NDCG@10 {search.score(X[test], y[test], qid=qid[test]):.3f}  RankingSVM")

scores = Ridge().fit(X[train], y[train]).predict(X[test]).reshape(-1, 30)
print(f"NDCG@10 {ndcg_score(2 ** y[test].reshape(-1, 30) - 1, scores, k=10):.3f}  regression")
