"""OpenFst's text format."""

import gzip
from math import exp, inf

import pytest
from numpy.testing import assert_allclose

from gramian import KernelFeatures
from gramian.io import read_fst
from gramian.kernels import Rational, Spectrum


@pytest.fixture
def write(tmp_path):
    def write(text, name="lattice.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def counts(automaton):
    features = KernelFeatures(Spectrum(1, normalize=False))
    row = features.fit_transform([automaton]).toarray()[0]
    return dict(zip(features.get_feature_names_out(), row, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "0 1 a 0.5\n1 2 <eps>\n2 3 b\n3 0.5\n",
        "0 1 a 1\n1 2 b 0\n2\n",
        "0\t1\tx\ta\t2\r\n1\t2\ty\t<EPSILON>\r\n\r\n2 3  <eps> b -1e0\r\n3",
        "0 1 x a\n1 2 y b\n2 7\n2 1\n",
        f"\ufeffutt1 \n# note\n7 {10**30} a 1.0\n{10**30} 0 b\n7 0 c Infinity\n0\n",
        "5 Infinity\n1 2 b\n5 1 a\n2 3 ε 1\n3\n8 8 c -1\n",
        gzip.compress(b"0 1 a\n1 2 b\n2 1\n", mtime=0),
    ],
)
def test_ways_to_write_one_path(write, text):
    assert counts(read_fst(write(text))) == pytest.approx({"a": exp(-1), "b": exp(-1)})


@pytest.mark.parametrize(
    ("text", "options", "symbols"),
    [
        ("0 1 5\n1 2 0\n2", {}, (5,)),
        ("0 1 5\n1 2 0\n2", {"numbers": False}, ("5", "0")),
        ("0 1 <eps>\n1 2 0\n2", {}, ("0",)),
        ("0 1 3 3\n1 2 4 4\n2", {}, (3, 4)),
        ("0 1 3 0.5\n1 2 4 1\n2", {}, (3, 4)),
        ("0 1 3 5\n1", {"acceptor": True}, (3,)),
        ("0 1 3 5\n1", {"acceptor": False}, (5,)),
        ("0 1 3 5\n1", {"transducer": True}, (3, 5)),
        ("0 1 eps\n1 2 -\n2", {"epsilon": "-"}, ("eps",)),
        ("0 1 a\n1 2 0\n2", {"epsilon": "0"}, ("a",)),
        ("0 1 a\n1 2 0\n2", {"numbers": False}, ("a", "0")),
        ("0 1 one 1\n1 2 two 2\n2 3 um <eps>\n3", {}, ("1", "2")),
        ("0 1 #\n1 2 \xa0\n2", {}, ("#", "\xa0")),
    ],
)
def test_labels(write, text, options, symbols):
    assert read_fst(write(text), **options).symbols == symbols


def test_symbol_tables(write):
    table = write("- 0\nyes 1\n1 2\n", "words.txt")
    assert read_fst(write("0 1 1\n1 2 0\n2"), symbols=table).symbols == ("yes",)
    assert read_fst(write("0 1 yes\n1 2 -\n2 3 1\n3"), symbols=table).symbols == ("yes", "1")
    with pytest.raises(ValueError, match=r"line 1: 1 is both.*numbers="):
        read_fst(write("0 1 1\n1"), symbols=table)
    with pytest.raises(ValueError, match="line 2: the label '9' is not in"):
        read_fst(write("0 1 1\n1 2 9\n2"), symbols=table)
    with pytest.raises(ValueError, match=r"words.txt, line 1: expected a symbol"):
        read_fst(write("0 1 1\n1"), symbols=write("yes\n", "words.txt"))


def test_a_transducer_keeps_both_sides(write):
    path = write("0 0 a x\n0 0 b x 1\n0 0 c <eps>\n0\n")
    kernel = Rational(read_fst(path, transducer=True), normalize=False)
    assert_allclose(kernel(["ab"], ["cbcb", "a"]), [[exp(-3), 0]])
    with pytest.raises(ValueError, match=r"line 1.*converge.*transducer=True"):
        read_fst(path)
    with pytest.raises(ValueError, match=r"no input side.*transducer=True"):
        Rational(read_fst(write("0 1 a x\n1")))(["a"])


def test_no_paths(write):
    assert read_fst(write("0 Infinity")).total_cost == inf
    assert read_fst(write("3 2.5")).total_cost == pytest.approx(2.5)
    with pytest.warns(UserWarning, match="no final state"):
        assert read_fst(write("0 1 a")).total_cost == inf
    with pytest.warns(UserWarning, match="no final state can be reached"):
        assert read_fst(write("0 1 a\n2")).total_cost == inf


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1: the file has no arcs or states"),
        ("# note\n\n", "no arcs or states"),
        ("0 1 3 5\n1 2 4 0\n2", "line 1: .*acceptor=True or acceptor=False"),
        ("0 1 a 0.5\n1 2 b O.5\n2", "line 2: .*acceptor=True"),
        ("0 1 a\n1 2 b b 1\n2", "line 2: an arc of an acceptor"),
        ("0 1 a\n1 2 b nan\n2", "line 2: the cost 'nan'"),
        ("0 1 a -Infinity\n1", "line 1: the cost"),
        ("0 1 a 0,5\n1", "line 1: .*decimal comma"),
        ("utt1\n0 1 12 4.5,-31.2,1_2_2\n1 0,0,\n", "comma.*Kaldi.*lattice-to-fst"),
        ("utt1\n0 1 7 12 4.5,31.2\n1\n", "line 2: .*Kaldi"),
        ("utt1\n0 1 a\n1\n\nutt2\n0 1 b\n1", "line 5: .*archive"),
        ("1001\n0 1 a\n1", "line 1: the start state 1001"),
        ("0,1,a\n1,2,b\n2", "line 1: expected an arc"),
        ("-1 1 a\n1 2 b\n2", "line 1: expected an arc"),
        ("0\t1\t \t0.5\n1", "line 1: a label is blank"),
        ("0\t1\t\t0.5\n1", "line 1: a label is blank"),
        ("0 1 new york 0.5\n1 2 city 0.1\n2", "line 1: .*can't contain spaces"),
        ("0 1 a 1\n1 2 b 2\n2 3 c l\n3", "line 3: .*acceptor=True"),
        ("0 1 a 1/2\n0 1 b 1/2\n1", "line 1: .*acceptor=True"),
        ("0 1 a \u22120.5\n1", "line 1: .*acceptor=True"),
        ("0 1 a/0.5\n1", "line 1: .*a label and a cost"),
        ("0,1,a\n1 2 b\n2", "line 1: expected an arc"),
        ("2\n0 1 a\n1 2 b\n2", "line 1: the start state 2"),
        ("0 1 a\n1 2 0\n2", "line 2: .*epsilon='0'"),
        ("0 1 <eps> 1 2\n1 2 0 0\n2", "line 2: .*numbers=False"),
        ("0 1 eps\n1", "line 1: .*epsilon='eps'"),
        ("0 4 a\n4 6 b 2\n6 4 <eps> -2\n6", "line 2: .*states 4, 6 don't converge"),
    ],
)
def test_faults_name_the_line_and_the_cause(write, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_fst(write(text))
