import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import cross_val_score

from gramian import SegmentSVM
from gramian._runtime import SERIAL
from gramian.structured import SegmentSettings, prepare
from tests.structured import corpora
from tests.structured.exhaustive import SemiMarkov, assert_solves, constraints
from tests.structured.test_sequence import SEEDS, random_model


def shape(x, start, end):
    return [x[start, 0] * x[end - 1, 1], x[start:end].max()]


def examples(rng, naive, lengths, n_features):
    """Random segmentations, after a first that shows every label."""
    X = [rng.normal(size=(length, n_features)) for length in [naive.n_labels, *lengths]]
    outputs = [naive.outputs(x) for x in X[1:]]
    y = [[(k, k + 1, k) for k in range(naive.n_labels)]]
    y += [each[rng.integers(len(each))] for each in outputs]
    return X, y, [[span for span in each if span[2]] for each in y]


@given(SEEDS, st.integers(0, 5), st.integers(1, 3), st.sampled_from([2, 70]), st.booleans())
def test_inference_equals_exhaustive_search(seed, length, max_length, n_features, own):
    rng, naive = np.random.default_rng(seed), SemiMarkov(3, max_length, shape if own else None)
    X, y, spans = examples(rng, naive, [length], n_features)
    model = SegmentSVM(max_length=max_length, segment_features=naive.own)
    problem, w = random_model(rng, model, X, spans)
    groups = [constraints(naive, *pair) for pair in zip(X, y, strict=True)]
    assert problem.risk(w) == pytest.approx(
        sum(max(b + A @ naive.weights(model)) for b, A in groups)
    )
    best = naive.inference(X[1], naive.weights(model))
    assert model.predict(X)[1] == [span for span in best if span[2]]


@pytest.mark.parametrize("solver", ["frank-wolfe", "cutting-plane"])
@pytest.mark.parametrize("own", [None, shape])
def test_reaches_the_optimum(rng, solver, own):
    naive = SemiMarkov(3, 2, own)
    X, y, spans = examples(rng, naive, [4, 0, 3, 1], 2)
    model = SegmentSVM(0.2, max_length=2, segment_features=own, solver=solver, tol=1e-6)
    groups = [constraints(naive, *pair) for pair in zip(X, y, strict=True)]
    assert_solves(model.fit(X, spans), naive.weights(model), groups, 0.2)


def test_tags_and_spans_are_one_problem():
    X = [np.eye(5), np.empty((0, 5))]
    tags, spans = (
        [["I-a", "I-a", "O", "B-b", "B-b"], []],
        [[(4, 5, "b"), (0, 2, "a"), (3, 4, "b")], []],
    )
    tagged, spanned = SegmentSVM().fit(X, tags), SegmentSVM().fit(X, spans)
    np.testing.assert_array_equal(tagged.coef_, spanned.coef_)
    assert tagged.predict(X) == [["B-a", "I-a", "O", "B-b", "B-b"], []]
    assert spanned.predict(X) == [sorted(spans[0]), []]
    assert tagged.score(X, [[(0, 2, "a"), (3, 5, "new")], []]) == pytest.approx(2 / 5)
    assert spanned.score(X, tags) == 1
    assert spanned.predict([[]]) == [[]]


def test_segment_features_find_the_words_of_a_lexicon(rng):
    lexicon = ["ab", "cab", "dd", "bca"]
    texts = [rng.choice(lexicon, 3) for _ in range(20)]
    X = [[{"letter": letter} for letter in "".join(words)] for words in texts]
    y = [["I" if t else "B" for word in words for t in range(len(word))] for words in texts]

    def word(x, start, end):
        return {"word": "".join(token["letter"] for token in x[start:end])}

    model = SegmentSVM(segment_features=word).fit(X[:15], y[:15])
    assert model.predict(X[15:]) == y[15:]
    assert "O" not in model.predict([[{"letter": "?"}]])[0]
    assert "word:cab" in model.segment_feature_names_


def test_cross_validates():
    X, y, _, _ = corpora.made_up_text(150)
    assert cross_val_score(SegmentSVM(0.1), X, list(map(corpora.chunk_tags, y)), cv=2).min() > 0.5


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([(0, 3, "a")], {"max_length": 2}, "span of 3 tokens"),
        ([(0, 2, "a"), (1, 3, "a")], {}, "overlapping"),
        ([(1, 1, "a")], {}, "exclusive"),
        ([(1, 4, "a")], {}, "end ≤ 3"),
        ([(0, 1)], {}, r"\(start, end, label\)"),
        ([0, 1, 1], {}, r"\(start, end, label\)"),
        (["B-a", "E-a", "O"], {}, r"y\[0\]\[1\] is 'E-a'"),
        (["B-a"], {}, "3 tokens"),
        ([(0, 1, "a")], {"rescaling": "slack"}, "not available"),
        (
            [(0, 2, "a")],
            {"segment_features": lambda x, a, b: x[a:b]},
            r"X\[0\], 0, 2\) must give 3",
        ),
    ],
)
def test_names_what_is_wrong(y, options, message):
    with pytest.raises(ValueError, match=message):
        SegmentSVM(**options).fit([np.eye(3)], [y])


def test_a_merged_layout_holds_the_callers_function_and_not_a_workers_copy():
    settings = SegmentSettings.of(SegmentSVM(segment_features=lambda x, start, end: [end - start]))
    remote = SegmentSettings.of(SegmentSVM(segment_features=lambda x, start, end: [end - start]))
    layout = prepare(remote, [np.eye(2)], [["B", "O"]], None, SERIAL).layout
    assert settings.merge([layout]).own.function is settings.segment_features
