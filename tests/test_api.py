"""What must hold for every public name, and for the docs."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import gramian

ROOT = Path(__file__).parent.parent
PACKAGES = [
    importlib.import_module(f"gramian.{module.name}")
    for module in pkgutil.iter_modules(gramian.__path__)
    if not module.name.startswith("_")
]
PUBLIC = {name: getattr(package, name) for package in PACKAGES for name in package.__all__}
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("name", PUBLIC)
def test_goes_by_a_public_path(name):
    path = PUBLIC[name].__module__
    assert not any(part.startswith("_") for part in path.split("."))
    assert getattr(importlib.import_module(path), name) is PUBLIC[name]


@pytest.mark.parametrize("name", PUBLIC)
def test_source_can_be_shown(name):
    assert re.search(rf"^(class|def) {name}\b", inspect.getsource(PUBLIC[name]), re.M)


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if isinstance(item, type)])
def test_a_wrong_argument_names_the_public_class(name):
    with pytest.raises(TypeError, match=rf"^{name}\b"):
        PUBLIC[name](foo=1)


def test_a_star_import_brings_no_modules():
    names = {}
    exec("from gramian import *", names)
    assert "SVC" in names
    assert not any(map(inspect.ismodule, names.values()))


def test_nothing_private_is_imported_from_scikit_learn():
    for path in Path(gramian.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sklearn"):
                parts = [*node.module.split("."), *(alias.name for alias in node.names)]
                assert not any(part.startswith("_") for part in parts), path


@pytest.mark.parametrize("name", [name for name, item in PUBLIC.items() if hasattr(item, "fit")])
def test_estimators_are_at_the_top_level(name):
    assert name in gramian.__all__
    assert getattr(gramian, name) is PUBLIC[name]


@pytest.mark.parametrize("name", sorted(set(PUBLIC) - {"MercerReport"}))
def test_docstring_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_snippets_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.S | re.M)), {"__name__": "page"})
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()
