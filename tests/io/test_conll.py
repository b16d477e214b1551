import bz2
import gzip
import lzma

import pytest

from gramian.io import read_conll

COLUMNS = """\
-DOCSTART- -X- O

# id = 1
# a remark of many words
Rome NNP B-LOC
# # O

#win NN O
10\u00a0km CD O
"""
SENTENCES = [["Rome", "#"], ["#win", "10\u00a0km"]], [["B-LOC", "O"], ["O", "O"]]
CONLLU = "# text = don't\n" + "".join(
    "\t".join([*fields, *"______"]) + "\n"
    for fields in [
        ("1-2", "don't", "_", "_"),
        ("1", "do", "do", "AUX"),
        ("2", "n't", "not", "PART"),
        ("2.1", "go", "go", "VERB"),
        ("3", "New York", "#", "PROPN"),
    ]
)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "a.conll").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return read_conll(tmp_path / "a.conll", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        "\ufeff" + COLUMNS.replace("\n", "\r\n"),
        COLUMNS.rstrip("\n"),
        "\n" + COLUMNS.replace("\n\n", "\n \t\n\n") + "\n\n",
        COLUMNS.replace(" ", "   ").replace("O\n", "O \n"),
        COLUMNS.replace(" ", "\t"),
        COLUMNS.replace("NN ", "NN\t"),
        *(module.compress(COLUMNS.encode()) for module in (gzip, bz2, lzma)),
    ],
    ids=lambda content: "",
)
def test_columns(read, content):
    assert read(content) == SENTENCES


def test_choosing_columns(read):
    sentences, tags = read(COLUMNS, columns=[0, -1], label=1)
    assert (sentences[0], tags[0]) == ([("Rome", "B-LOC"), ("#", "O")], ["NNP", "#"])
    assert read("") == read("# nothing\n") == ([], [])


def test_conllu(read):
    words, tags = ["do", "n't", "New York"], ["AUX", "PART", "PROPN"]
    assert read(CONLLU + "\n" + CONLLU) == ([words] * 2, [tags] * 2)
    assert read(CONLLU, columns=["form", "UPOS"], label="lemma") == (
        [list(zip(words, tags, strict=True))],
        [["do", "not", "#"]],
    )


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a A\nb\n", {}, "a.conll, line 2: expected 2 columns.*found 1"),
        ("a\tA\nb\t\n", {}, "line 2: expected 2 tab-separated"),
        ("a,A\n", {}, "line 1: expected a token and its tag"),
        (CONLLU + CONLLU, {}, "line 9.*blank line missing"),
        (b"a A\n\xff B\n", {}, "line 2.*0xff"),
        (gzip.compress(COLUMNS.encode())[:-12], {}, "truncated"),
        (COLUMNS, {"label": 3}, "has 3 columns"),
        (COLUMNS, {"label": "upos"}, "Only CoNLL-U"),
        (CONLLU, {"columns": "word"}, "no column 'word'"),
    ],
    ids=lambda value: "",
)
def test_names_the_fault(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_ud_ewt(data):
    sentences, tags = read_conll(data / "ud_ewt/en_ewt-ud-dev.conllu.gz")
    assert (len(sentences), sum(map(len, tags))) == (2001, 25147)
