"""The rules of the layout that import-linter and ruff don't check."""

import re
from collections import Counter
from pathlib import Path

import gramian

SOURCES = sorted(Path(gramian.__file__).parent.rglob("*.py"))


def matching(paths, pattern):
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    return [path for path, text in texts.items() for _ in re.findall(pattern, text, re.M)]


def test_no_folder_has_more_than_18_modules():
    folder, size = Counter(path.parent for path in SOURCES).most_common(1)[0]
    assert size <= 18, folder


def test_reads_of_private_attributes_are_few_and_explained():
    assert len(matching(SOURCES, r"noqa:.*SLF001")) <= 10
    assert not matching(SOURCES, r"noqa:.*SLF001$")


def test_only_resources_ask_the_machine():
    askers = matching(SOURCES, r"\b(thread_count|memory_limit|set_num_threads)\(")
    assert {path.parent.name for path in askers} == {"_runtime"}


def test_tests_import_no_benchmarks():
    assert not matching(Path(__file__).parent.rglob("*.py"), r"^\s*(from|import) benchmarks")
