"""The manual as a site: `sphinx-build -W docs build/html`."""

import inspect

import gramian

project = "gramian"
release = gramian.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"gramian {release}"
html_show_copyright = False
default_role = "code"
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_execution_in_temp = True
autodoc_typehints = "none"
autodoc_default_options = {"members": True, "inherited-members": True}
napoleon_use_ivar = True
napoleon_use_param = False
toc_object_entries_show_parents = "hide"


def _skip_borrowed(app, what, name, member, skip, options):
    """scikit-learn documents its own methods, with links that lead nowhere here."""
    origin = getattr(inspect.unwrap(member), "__module__", None) or "gramian"
    return skip or name.endswith("_request") or not origin.startswith("gramian")


def _end_lists(app, what, name, member, options, lines):
    """After a blank line, a paragraph is no longer an entry in a list of parameters."""
    for at in range(len(lines) - 1, 0, -1):
        if lines[at][:1].strip() and not lines[at - 1]:
            lines.insert(at, "")


def setup(app):
    app.connect("autodoc-skip-member", _skip_borrowed)
    app.connect("autodoc-process-docstring", _end_lists, priority=400)
