import bz2
import gzip
import lzma
import os
import shutil
import threading

import pytest

from gramian.io import read_fasta, read_lines, read_trees

FASTA = ">one é|id:7\nACGT\nacg\n>empty\n>one é|id:7\nMK-*\n"
RECORDS = (["ACGTACG", "", "MK-*"], ["one é|id:7", "empty", "one é|id:7"])
BRACKETS = "(S (NP é) (# #))\n( (S (A b)\n     (C d)\n  ))\n(A b) (C d)\n"
TREES = ["(S (NP é) (# #))", "( (S (A b) (C d)))", "(A b)", "(C d)"]
VARIANTS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-32": lambda text: text.encode("utf-32"),
    "packed utf-16": lambda text: gzip.compress(("\ufeff" + text).encode("utf-16-be")),
    "joined": lambda text: gzip.compress(text[:9].encode()) + gzip.compress(text[9:].encode()),
    "title": lambda text: f"Our samples, May 2020\n\n{text}".encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "comments": lambda text: f"# a (note\n; another)\n{text}# end\n".encode(),
    "tabs": lambda text: text.replace("\n", "\t\n\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "gz": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "bz2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
}


@pytest.fixture
def write(tmp_path):
    def write(content):
        path = tmp_path / "sample"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant_reads_as_the_clean_file(write, variant):
    assert read_fasta(write(VARIANTS[variant](FASTA))) == RECORDS
    assert read_trees(str(write(VARIANTS[variant](BRACKETS)))) == TREES


def test_case_can_be_kept_and_spaces_are_dropped(write):
    assert read_fasta(write(">a\nAC gt\tN\n"), upper=False) == (["ACgtN"], ["a"])


def test_empty_files_hold_nothing(write):
    assert read_fasta(write("")) == ([], [])
    assert read_trees(write("\n")) == []


def test_a_deep_tree_is_read(write):
    tree = "(A " * 10_000 + "x" + ")" * 10_000
    assert read_trees(write(tree)) == [tree]


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_fasta, "\nACGT\n", "line 2: expected a header"),
        (read_fasta, "ACGT acgt\n>a\nAC\n", "line 1: expected a header"),
        (read_fasta, "a lost header\nACGT\n>a\nAC\n", "line 1: expected a header"),
        (read_fasta, ">a\nAC\n".encode("utf-16-le"), "line 1: .*name its encoding"),
        (read_trees, "no trees\n", "line 1: 'no trees' is outside"),
        (read_fasta, "@read\nACGT\n+\nIIII\n", "line 1: .*FASTQ"),
        (read_fasta, ">a\nACGT>b\nAC\n", "line 2: .*header must start its own line"),
        (read_fasta, ">a\nAC\n61 GT\n", "line 3: '6' can't be part"),
        (read_fasta, b">a\nAC\n>caf\xe9\n", "line 3: byte 0xe9 is not valid utf-8"),
        (read_fasta, b"PK\x03\x04", "line 1: this is a zip archive"),
        (read_trees, "(A b)\n(A (B c)\n(A b)\n", "line 2: unbalanced brackets"),
        (read_trees, "(A b)\n(A b))\n", "line 2: unbalanced brackets"),
        (read_trees, "(A b)\nNUM (A b)\n", "line 2: 'NUM' is outside"),
        (read_trees, "(A b) c\n", "line 1: 'c' is outside"),
    ],
)
def test_errors_give_file_line_and_cause(write, reader, content, message):
    with pytest.raises(ValueError, match=f"sample, {message}"):
        reader(write(content))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_truncated_archive_is_refused(write, module):
    with pytest.raises(ValueError, match=r"sample, line \d+: the archive is truncated"):
        read_fasta(write(module.compress(FASTA.encode() * 50)[:-12]))


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_an_archive_cut_or_damaged_anywhere_is_refused(write, module):
    packed = module.compress(FASTA.encode())
    for cut in range(6, len(packed)):
        with pytest.raises(ValueError, match="archive is truncated"):
            read_fasta(write(packed[:cut]))
    with pytest.raises(ValueError, match="archive is truncated or damaged"):
        read_fasta(write(packed[:12] + b"\xff" * 30 + packed[42:]))


@pytest.mark.parametrize("variant", ["clean", "gz", "xz"])
def test_content_decides_and_not_the_suffix(tmp_path, variant):
    (path := tmp_path / "a.fa.gz").write_bytes(VARIANTS[variant](FASTA))
    assert read_fasta(path) == RECORDS


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("variant", ["clean", "gz", "bz2", "xz"])
def test_a_pipe_is_read(tmp_path, variant):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_bytes, args=[VARIANTS[variant](FASTA)])
    writer.start()
    assert read_fasta(path) == RECORDS
    writer.join()


def test_a_zip_archive_is_refused(tmp_path, write):
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, write(FASTA).name)
    with pytest.raises(ValueError, match=r"zip archive\. Extract"):
        read_fasta(archive)


def test_a_comment_inside_a_tree_is_no_leaf(write):
    assert read_trees(write("(S (A\n#\n)\n# check this\n(B c))\n")) == ["(S (A #) (B c))"]


def test_another_encoding_can_be_named(write):
    assert read_fasta(write(FASTA.encode("latin-1")), encoding="latin-1") == RECORDS


def test_a_line_without_end_is_refused(write):
    with pytest.raises(ValueError, match="line 2: it has more than 100 characters"):
        list(read_lines(write("a" * 100 + "\n" + "a" * 101), longest=100))


def test_public_files(data):
    assert len(read_trees(data / "sst/dev.txt.gz")) == 1101
    assert len(read_fasta(data / "scop/1.1.train.fasta.gz")[0]) == 2339
