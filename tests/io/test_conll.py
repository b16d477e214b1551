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


ROME = [["Rome", "fell"], ["Why"]], [["B-LOC", "O"], ["O"]]


@pytest.mark.parametrize(
    "content",
    [
        "# text = a\tb\nRome\tB-LOC\nfell\tO\n\n#text = c\td\nWhy\tO\n",
        "# newdoc\nRome B-LOC\nfell O\n\n# newpar\n# sent_id=2\nWhy O\n",
        "# Corrected\nRome B-LOC\n# check\nfell O\n\n# 2\nWhy O\n",
        "# sentence 1\nRome NNP B-LOC\nfell VBD O\n\n# by NLTK\nWhy WRB O\n",
        "1 Rome B-LOC\n2 fell O\n\n1 Why O\n",
        "0\tRome\tB-LOC\n1\tfell\tO\n\n#\tsource\t2009\n2\tWhy\tO\n",
        "1-2 Romefell _\n1 Rome B-LOC\n2 fell O\n\n1 Why O\n",
        "# global.columns = ID FORM NER\n1-2\tx\t_\n1\tRome\tB-LOC\n2\tfell\tO\n\n1\tWhy\tO\n",
        "# global.columns = UPOS FORM\nB-LOC\tRome\nO\tfell\n\nO\tWhy\n",
        "#begin document (a); part 000\na 0 0 Rome * B-LOC\na 0 1 fell * O\n\n"
        "a 0 0 Why (V*) * O\n#end document\n",
        "Rome NNP B-LOC\nfell VBD O\n\nWhy WRB O\n",
        "Word\tTag\nRome\tB-LOC\nfell\tO\n\nWhy\tO\n",
        "My news corpus\n\nword tag\nRome B-LOC\nfell O\n\nWhy O\n",
        "Our corpus\t\n\t\nRome\tB-LOC\nfell\tO\n\nWhy\tO\n",
        '"Rome"\t"B-LOC"\n"fell"\t"O"\n""\t""\n"Why"\t"O"\n',
        "pos token label\nNNP Rome B-LOC\nVBD fell O\n\nWRB Why O\n",
    ],
)
def test_what_is_not_a_token(read, content):
    assert read(content) == ROME


@pytest.mark.parametrize("gap", [" ", "\t"])
@pytest.mark.parametrize("word", ["#", "##", "#win:", "#a=b", "#1", " ", "1", "=", "\u3000"])
@pytest.mark.parametrize("tag", ["O", "SYM", "#"])
def test_odd_tokens_stay(read, gap, word, tag):
    words, tags = [word, "a", word, "b"], [tag, "O", tag, "O"]
    content = "".join(f"{w}{gap}{t}\n" for w, t in zip(words, tags, strict=True))
    assert read(content + "\n" + content) == ([words] * 2, [tags] * 2)


def test_numbers_that_do_not_count_are_words(read):
    assert read("1 CD O\nday NN O\n\n7 CD O\n")[0] == [["1", "day"], ["7"]]
    assert read("1 Rome B-LOC\n") == ([["Rome"]], [["B-LOC"]])
    assert read("1 Rome B-LOC\n", columns=0)[0] == [["1"]]


def test_named_columns(read):
    content = "# global.columns = ID FORM PARSEME:MWE UPOS\n1\t#\t*\tSYM\n"
    assert read(content) == ([["#"]], [["SYM"]])
    assert read(content, label="parseme:mwe")[1] == [["*"]]
    assert read("Wort Art\nRom N\n", header=True, label="Art") == ([["Rom"]], [["N"]])
    assert read("word tag\nRom N\n", header=False)[0] == [["word", "Rom"]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 a A\n2 b B\n3 c B\n1 d C\n2 e C\n", "line 4: .*blank line missing"),
        ("a\t\tA\n\tB\tA\n", "line 2: expected 3"),
        ("1\ta\tA\n2\t\tA\n", "line 2: column 1 is empty"),
        ("a N O\n#b N\n", "line 2: expected 3"),
        ("a N O\nb V O\nc V O\n\nd N\ne V\n", "line 5: .*lack its tags"),
        ("a O\nb O\n\nNew York B\n", "line 4: expected 2"),
        ("My corpus\n\na O\n", "line 1: .*header=True"),
        ("# checked\nRome noun\n", "line 1: .*comment or a token"),
    ],
)
def test_what_is_ambiguous_is_refused(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_ud_ewt(data):
    sentences, tags = read_conll(data / "ud_ewt/en_ewt-ud-dev.conllu.gz")
    assert (len(sentences), sum(map(len, tags))) == (2001, 25147)
