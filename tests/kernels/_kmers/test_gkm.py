"""GKM, beside the papers' definitions and LS-GKM itself."""

import math
import os
import shutil
import subprocess
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gramian import SVC
from gramian._runtime import SERIAL
from gramian.kernels import GKM, GappedKmer, Mismatch, Spectrum, check_kernel
from tests.kernels._kmers.methods import using
from tests.kernels._strings import naive


@cache
def window_products(k, m, estimate):
    """Each k-mer's number, and the inner products of their features, from explicit matrices."""
    words = ["".join(word) for word in product("ACGT", repeat=k)]
    letters = np.array(list(map(list, words)))
    same = letters[:, None] == letters
    shared = sum(same[..., list(kept)].all(axis=2) for kept in combinations(range(k), k - m)) * 1.0
    distances, products = k - same.sum(axis=2), shared
    if estimate:
        spread = np.linalg.pinv(shared, 1e-10, hermitian=True) @ shared
        if estimate == "truncated":
            spread[distances >= distances[spread < 1e-12].min(initial=k + 1)] = 0
        products = spread @ spread
    return {word: at for at, word in enumerate(words)}, products, distances


def raw_values(kernel, X, Y):
    k = kernel.k
    numbers, products, distances = window_products(k, kernel.m, kernel.estimate)
    if kernel.max_mismatches is not None:
        products = products * (distances <= kernel.max_mismatches)

    def counts(x, both_strands):
        out, words = np.zeros(4**k), naive.kmers(x.upper(), k)
        for place, word in enumerate(words):
            away, peak, weight = abs(place - len(words) // 2), kernel.peak, 1
            if kernel.half_life:
                weight = min(math.floor(peak * 0.5 ** (away / kernel.half_life) + 1), peak) / peak
            if "N" not in word:
                out[numbers[word]] += weight
                out[numbers[word[::-1].translate(naive.COMPLEMENT)]] += weight * both_strands
        return out

    right = np.array([counts(y, kernel.reverse_complement) for y in Y])
    return np.array([counts(x, False) for x in X]) @ products @ right.T


@given(
    naive.texts("ACGTacgtN", 90),
    naive.texts("ACGTACGTn", 90),
    st.sampled_from([(1, 0), (3, 1), (4, 1), (4, 2), (3, 3)]),
    st.fixed_dictionaries(
        {
            "estimate": st.sampled_from([None, "full", "truncated"]),
            "max_mismatches": st.sampled_from([None, 0, 2]),
            "half_life": st.sampled_from([None, math.pi]),
            "reverse_complement": st.booleans(),
        }
    ),
    st.sampled_from(["scan", "masks", "buckets", "table"]),
)
def test_it_matches_its_definition(X, Y, shape, parameters, method):
    kernel = GKM(*shape, normalize=False, **parameters)
    expected, V = raw_values(kernel, X, Y), np.linspace(-1, 2, len(Y))
    with using(method, 4000):
        np.testing.assert_allclose(kernel(X, Y), expected, atol=1e-9)
        np.testing.assert_allclose(kernel.diag(X), raw_values(kernel, X, X).diagonal(), atol=1e-9)
        np.testing.assert_allclose(kernel.matvec(X, Y, V), expected @ V, atol=1e-9)


@pytest.mark.parametrize("parameters", [{}, {"half_life": 9, "peak": 7}, {"gamma": 2.0}], ids=str)
def test_conforms(rng, parameters):
    X = ["", "A", "naïve", "N" * 30, *naive.random_texts(rng, 40, 0, 200)]
    check_kernel(GKM(6, 2, max_mismatches=None, **parameters), X)


def test_gamma_gives_a_gaussian_of_the_normalised_kernel(rng):
    X = naive.random_texts(rng, 6, 20, 60)
    np.testing.assert_allclose(GKM(gamma=2.0)(X), np.exp(2 * (GKM()(X) - 1)))


def test_letter_case_rna_and_the_strand_do_not_matter(rng):
    (x,) = naive.random_texts(rng, 1, 50, 50)
    others = [x.lower(), x.replace("T", "U"), x[::-1].translate(naive.COMPLEMENT)]
    np.testing.assert_allclose(GKM()(others * 4, [x]), 1)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (GKM(3, 4), "needs m <= k"),
        (GKM(gamma=1.0, normalize=False), "needs normalize=True"),
        (GKM(peak=9), "Give half_life too"),
        (GKM(estimate="half"), "'estimate' parameter"),
    ],
)
def test_bad_parameters_are_named(kernel, message):
    with pytest.raises(ValueError, match=message):
        kernel(["ACGT"])


@pytest.mark.parametrize(
    "kernel",
    [
        Spectrum(2, reverse_complement=True),
        GappedKmer(4, 2, reverse_complement=True),
        Mismatch(4, 1),
        GKM(5, 2, half_life=6),
    ],
    ids=repr,
)
def test_the_scores_of_single_windows_add_up_to_the_kernel(rng, kernel):
    X = naive.random_texts(rng, 5, 0, 40, "ACGT" * 5 + "N")
    kernel = kernel.resolve(X).set_params(normalize=False)
    sequences = kernel.symbols(X)
    starts, weights = kernel.weighted_windows(sequences)
    score = kernel.window_scorer(sequences, np.eye(5), SERIAL)
    scores = weights[:, None] * score(sequences.items[starts.items[:, None] + np.arange(kernel.k)])
    np.testing.assert_allclose(np.eye(5)[starts.owners()].T @ scores, kernel(X), atol=1e-9)


@pytest.mark.parametrize(
    ("options", "parameters"),
    [
        ("-t 0", {"estimate": None}),
        ("-t 1 -R", {"estimate": "full", "reverse_complement": False}),
        ("-t 2", {}),
        ("-t 3 -g 2", {"gamma": 2.0}),
        ("-t 4 -M 20 -H 8", {"half_life": 8, "peak": 20}),
        ("-t 5", {"half_life": 50, "gamma": 1.0}),
    ],
)
def test_decision_values_are_those_of_ls_gkm(rng, tmp_path, options, parameters):
    train, predict = (
        shutil.which(name, path=os.environ.get("LSGKM")) for name in ("gkmtrain", "gkmpredict")
    )
    if not (train and predict):
        pytest.skip("needs LS-GKM's programs on PATH, or their folder in LSGKM")
    files = {name: naive.random_texts(rng, 12, 30, 70) for name in ("yes", "no", "test")}
    for name, X in files.items():
        (tmp_path / name).write_text("".join(f">{name}{i}\n{x}\n" for i, x in enumerate(X)))
    arguments = f"-v 0 -l 7 -k 4 -d 2 -e 1e-7 {options} yes no out".split()
    subprocess.run([train, *arguments], cwd=tmp_path, check=True)
    subprocess.run(
        [predict, "-v", "0", "test", "out.model.txt", "scores"], cwd=tmp_path, check=True
    )
    model = SVC(kernel=GKM(7, 3, max_mismatches=2, **parameters), tol=1e-7)
    model.fit(files["yes"] + files["no"], [1] * 12 + [0] * 12)
    expected = np.loadtxt(tmp_path / "scores", usecols=1)
    np.testing.assert_allclose(model.decision_function(files["test"]), expected, atol=1e-5)
