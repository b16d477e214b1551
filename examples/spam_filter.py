"""One spam filter of fixed size for many users, who disagree on what spam is."""

import pickle

import numpy as np

from gramian import HashedMultitaskClassifier

TOPICS = {
    "work": "meeting agenda budget report deadline draft minutes review",
    "scam": "winner prize claim pills cheap urgent transfer lottery",
    "golf": "golf club tee tournament newsletter course swing offer",
    "shoes": "shoes sale boots discount newsletter leather size offer",
}
FILLER = "the a your for please today new this we now".split()  # noqa: SIM905
rng = np.random.default_rng(0)
# Nobody wants scams, and most users don't want the newsletters either.
unwanted = rng.random((200, len(TOPICS))) < [0, 1, 0.7, 0.7]


def mail(n: int) -> tuple[list[tuple[str, str]], np.ndarray]:
    users, topics = rng.integers(len(unwanted), size=n), rng.integers(len(TOPICS), size=n)
    words = [text.split() for text in TOPICS.values()]
    texts = [" ".join([*rng.choice(words[t], 5), *rng.choice(FILLER, 3)]) for t in topics]
    pairs = [(text, f"user{user}") for text, user in zip(texts, users, strict=True)]
    return pairs, np.where(unwanted[users, topics], "spam", "ham")


(X, y), (X_test, y_test) = mail(8000), mail(2000)
shared = HashedMultitaskClassifier(18, task_weight=0).fit(X, y)
model = HashedMultitaskClassifier(18).fit(X, y)
print(f"errors of one filter for all: {1 - shared.score(X_test, y_test):.1%}")
print(f"errors of personal filters:   {1 - model.score(X_test, y_test):.1%}")
print(f"size: {len(pickle.dumps(model)) / 1e6:.1f} MB")

# A new user starts with the shared model, and rescues a few newsletters from the spam folder.
message = "Golf newsletter: this tournament offer, now!"
print(f"\nP(spam) for a new user: {model.predict_proba([(message, 'kim')])[0, 1]:.2f}")
for text in ("golf club newsletter", "tee offer for the tournament", "golf course offer"):
    model.partial_fit([(text, "kim")], ["ham"])
print(f"after three corrections: {model.predict_proba([(message, 'kim')])[0, 1]:.2f}")
print(f"size: {len(pickle.dumps(model)) / 1e6:.1f} MB\n")

print(f"{'token':12}{'shared':>8}{'personal':>10}")
for token, _, common, own in model.explain(message, "kim")[:4]:
    print(f"{token:12}{common:8.2f}{own:10.2f}")
