import bz2
import gzip
import lzma
import math
from decimal import Context, Decimal

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.datasets import dump_svmlight_file, load_svmlight_file, load_svmlight_files

from gramian.io import _svmlight_parser, iter_svmlight, parse_file, read_svmlight

CLEAN = "+1 qid:7 1:0.5 3:-2e-3\n-1 qid:7\n2.5 qid:-9 2:1 4:.25\n"
ROWS = [[0.5, 0, -0.002, 0], [0, 0, 0, 0], [0, 1, 0, 0.25]]


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("svmlight")

    def write(content, name="data.svm"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


def assert_same(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        assert type(a) is type(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        for part in ("data", "indices", "indptr") if sp.issparse(a) else ("flat",):
            assert_array_equal(getattr(a, part), getattr(b, part))


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize(
    "options", [{}, {"n_features": 99, "zero_based": True, "query_id": True}, {"zero_based": True}]
)
def test_returns_what_scikit_learn_does(options, base, interface, tmp_path, rng):
    X = sp.random_array((200, 40), density=0.1, rng=rng, data_sampler=rng.standard_cauchy)
    path = str(tmp_path / "data.svm")
    dump_svmlight_file(X, rng.normal(size=200), path, zero_based=not base, query_id=range(200))
    with config_context(sparse_interface=interface):
        assert_same(read_svmlight(path, **options), load_svmlight_file(path, **options))


@pytest.mark.parametrize("text", ["", "# nothing\n", "1\n2\n", "1 3:0\n"])
def test_files_with_little_in_them(text, write):
    path = write(text)
    assert_same(read_svmlight(path, query_id=True), load_svmlight_file(path, query_id=True))


@pytest.mark.parametrize("name", ["w8a/w8a.gz", "svmguide1/svmguide1.gz", "mq2008/S5.txt.gz"])
def test_public_files(data, name):
    path = data / name
    assert_same(read_svmlight(path, query_id=True), load_svmlight_file(path, query_id=True))


def assert_parsed_as_by_float(tokens, write):
    tokens = [token for token in tokens if math.isfinite(float(token))]
    X, y = read_svmlight(write("".join(f"{token} 1:{token}\n" for token in tokens)))
    expected = np.array([float(token) for token in tokens]).view(np.int64)
    assert_array_equal(y.view(np.int64), expected)
    assert_array_equal(X.data.view(np.int64), expected)


def test_numbers_of_every_size_and_length(write, rng):
    numbers = rng.integers(2**64, size=6000, dtype=np.uint64).view(float).tolist()
    numbers += rng.normal(size=3000).tolist()
    formats = ["%r", "%.6g", "%.16g", "%.17g", "%.18e", "%.25E", "%+.3f"]
    assert_parsed_as_by_float([form % x for x in numbers for form in formats], write)


def test_numbers_at_and_beside_ties(write, rng):
    lower = rng.integers(2**63 - 2**53, size=1500).view(float).tolist()
    lower += [0.0, 5e-324, 2.2250738585072009e-308, 2.0**53, 2.0**53 + 2, 1 - 2.0**-53, 1e22, 1e23]
    exact, tokens = Context(prec=1200), ["1.7976931348623157e308", "1e-400", "0e999999999", "-0"]
    for x in lower:
        tie = exact.divide(exact.add(Decimal(x), Decimal(math.nextafter(x, math.inf))), 2)
        for context in [exact, *(Context(prec=digits) for digits in (17, 18, 19, 20, 24))]:
            near = context.plus(tie)
            tokens += map(str, [near, context.next_plus(near), context.next_minus(near)])
    assert_parsed_as_by_float(tokens, write)


@given(st.lists(st.text("0123456789.eE+-_", min_size=1, max_size=7), max_size=12))
def test_accepts_just_what_float_does(write, tokens):
    for token in tokens:
        try:
            valid = math.isfinite(float(token))
        except ValueError:
            valid = False
        if valid:
            assert_parsed_as_by_float([token], write)
        else:
            with pytest.raises(ValueError, match="line 1: the value"):
                read_svmlight(write(f"1 1:{token}"))


VARIANTS = {
    "bom": ("\ufeff" + CLEAN).encode(),
    "joined": CLEAN.replace("\n", "\n\ufeff"),
    "utf-16": CLEAN.encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n \n" + CLEAN.replace("\n", " \n\t\n"),
    "comments": b"# 1 1:1 caf\xe9\n" + CLEAN.replace("\n", "#a:b\n").encode(),
    "tabs": CLEAN.replace(" ", "\t "),
    "no final newline": CLEAN[:-1],
    "unsorted": CLEAN.replace("2:1 4:.25", "4:25E-2 2:+1."),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_clean_result(variant, write):
    path = write(VARIANTS[variant])
    X, y, queries = read_svmlight(str(path), None, "auto", True)
    assert (X.toarray().tolist(), y.tolist(), queries.tolist()) == (ROWS, [1, -1, 2.5], [7, 7, -9])
    assert X.has_canonical_format
    [whole] = parse_file(path)
    for size in range(1, 40):
        blocks = list(parse_file(path, size))
        for part in ("labels", "numbers", "indices", "values"):
            joined = np.concatenate([getattr(block, part) for block in blocks])
            assert_array_equal(joined, getattr(whole, part))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:1 2:3", "index 2 appears twice"),
        ("1 5:1 2:1 5:3", "index 5 appears twice"),
        ("1 2:nan", "'nan' is not a finite number"),
        ("1 2:1e999", "not a finite number"),
        ("inf 2:1", "label 'inf'"),
        ("spam 2:1", "label 'spam'"),
        ("1 2:0,5", "comma"),
        ("1,2 2:1", "only one label"),
        ("2:1 3:1", "where a label is expected"),
        ("1 2: 3", "no value"),
        ("1 2", "expected index:value"),
        ("1 2.0:1", "whole number"),
        ("1 2:1\0", "not a finite number"),
        ("1 -2:1", "negative"),
        ("1 3000000000:1", "above the limit of 2,147,483,645"),
        ("1 18446744073709551617:1", "above the limit"),
        ("1 qid:x 2:1", "query id"),
        ("1 qid:9999999999999999999", "query id"),
        ("1 q", "expected index:value"),
    ],
)
def test_faults_name_the_file_line_and_cause(line, cause, write):
    path = write(f"1 2:1\r\n\n# note\n{line}\n1 1:1\n")
    with pytest.raises(ValueError, match=rf"data\.svm, line 4: .*{cause}"):
        read_svmlight(path)


def test_truncated_archive_and_endless_line(write, monkeypatch):
    with pytest.raises(ValueError, match=r"line \d{4}: the archive is truncated"):
        read_svmlight(write(gzip.compress(CLEAN.encode() * 3000)[:-20]))
    monkeypatch.setattr(_svmlight_parser, "LONGEST_LINE", 100)
    with pytest.raises(ValueError, match="line 2: it has more than 100 characters"):
        list(parse_file(write("1 1:1\n1 " + "1" * 500), 16))


def test_base_and_width(write):
    train, test = write("1 0:1 2:1\n", "train"), write("1 1:1\n0 4:1\n", "test")
    assert_same(read_svmlight([train, test]), load_svmlight_files([train, test]))
    assert read_svmlight(test, 5, True)[0].indices.tolist() == [1, 4]
    with pytest.raises(ValueError, match="train, line 1: it has the index 0"):
        read_svmlight(train, zero_based=False)
    with pytest.raises(ValueError, match="test, line 2: the index 4 is beyond n_features=4"):
        read_svmlight([test, train], 4)
    with pytest.raises(ValueError, match="line 2: it has no qid"):
        read_svmlight(write("1 qid:1\n1 1:1\n"), query_id=True)


def first_batch(*arguments, **options):
    return next(iter_svmlight(*arguments, **options))


@pytest.mark.parametrize("read", [read_svmlight, first_batch])
def test_the_header_gives_the_base_and_a_guess_is_refused(read, tmp_path):
    X, paths = np.array([[0, 1.0, 0, 0], [0, 0, 2, 0]]), {}
    for zero_based in (True, False):
        paths[zero_based] = path = str(tmp_path / str(zero_based))
        dump_svmlight_file(X, [0, 1], path, zero_based=zero_based)
        with pytest.raises(ValueError, match=r"can't tell .* zero_based=True"):
            read(path, 4)
        assert_array_equal(read(path, 4, zero_based)[0].toarray(), X)
        dump_svmlight_file(X, [0, 1], path, zero_based=zero_based, comment="digits")
        assert_array_equal(read(path, 4)[0].toarray(), X)
        assert_array_equal(read(path)[0].toarray(), X[:, :3])
        assert {lines.zero_based for lines in parse_file(path, 8)} == {zero_based}
        with pytest.raises(ValueError, match="its header says"):
            read(path, 4, not zero_based)
    with pytest.raises(ValueError, match=r"False: its header says .* header of .*True"):
        read(list(paths.values()))
    (tmp_path / "full").write_text("1 1:1 4:1\n# Column indices are zero-based\n")
    assert read(tmp_path / "full", 4)[0].indices.tolist() == [0, 3]


@pytest.mark.parametrize("queries", [None, range(60)])
def test_multilabel_files(queries, tmp_path, rng):
    X, path = rng.normal(size=(60, 3)), str(tmp_path / "data.svm")
    dump_svmlight_file(X, rng.random((60, 12)) < 0.1, path, multilabel=True, query_id=queries)
    options = {"multilabel": True, "query_id": queries is not None}
    ours, theirs = read_svmlight(path, **options), load_svmlight_file(path, **options)
    assert_same(ours[::2], theirs[::2])
    assert () in ours[1] == theirs[1]
    batches = iter_svmlight(path, batch_size=7, **options)
    assert [labels for batch in batches for labels in batch[1]] == theirs[1]
    with pytest.raises(ValueError, match="multilabel=True"):
        read_svmlight(path)


def test_odd_sets_of_labels(write):
    assert read_svmlight(write("3,+1#a\n2\n1:1"), multilabel=True)[1] == [(1, 3), (2,), ()]
    assert read_svmlight(write(""), multilabel=True)[1] == []
    for line in ("1,,2 1:1", "1,nan", "a,b 1:1", "1, 2 1:1", "1,2:1", "1:"):
        with pytest.raises(ValueError, match="line 2: "):
            read_svmlight(write(f"1 1:1\n{line}\n"), multilabel=True)


@pytest.mark.parametrize("labels", [[-1, 2**53 + 1, 2**53], [0, 2**64 - 1], [0.5, 2.0**60]])
def test_large_labels_are_exact(labels, write):
    path = write("".join(f"{label} 1:1\n" for label in labels))
    assert read_svmlight(path)[1].tolist() == labels
    assert [y.item() for _, y in iter_svmlight(path, batch_size=1)] == labels


@pytest.mark.parametrize("size", [1, 2, 4, 100])
def test_batches_share_the_base_that_only_the_last_line_shows(size, write):
    paths = [write(CLEAN, "first"), write(CLEAN + "3 qid:1 0:1 8:1", "second")]
    batches = list(iter_svmlight(paths, query_id=True, batch_size=size))
    assert [len(y) for _, y, _ in batches[:-1]] == [size] * (6 // size)
    whole = read_svmlight(paths, query_id=True)
    assert (sp.vstack([X for X, _, _ in batches]) != sp.vstack(whole[::3])).nnz == 0
    for k in (1, 2):
        assert_array_equal(np.concatenate([b[k] for b in batches]), np.concatenate(whole[k::3]))


@pytest.mark.parametrize("options", [{"n_features": 0}, {"zero_based": "yes"}, {"batch_size": 0}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        iter_svmlight("data.svm", **options)
    with pytest.raises(TypeError, match="path"):
        read_svmlight(3)
