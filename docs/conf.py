"""The manual as a site: `sphinx-build -W docs build/html`."""

import inspect
import re
from functools import partial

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
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
toc_object_entries_show_parents = "hide"


def _skip_borrowed(app, what, name, member, skip, options):
    """scikit-learn documents its own methods, with links that lead nowhere here."""
    origin = getattr(inspect.unwrap(member), "__module__", None) or "gramian"
    return (
        skip
        or name in ("kernel", "set_params")
        or name.endswith("_request")
        or not origin.startswith("gramian")
    )


def _end_lists(app, what, name, member, options, lines):
    """After a blank line, a paragraph is no longer an entry in a list of parameters."""
    for at in range(len(lines) - 1, 0, -1):
        if lines[at][:1].strip() and not lines[at - 1]:
            lines.insert(at, "")


def _escape(pattern, app, what, name, member, options, lines):
    """Formulas such as |x| and names such as coef_ are plain text, except in code."""
    in_example = False
    for at, line in enumerate(lines):
        in_example = line.lstrip().startswith(">>>") or (in_example and bool(line))
        if not in_example:
            lines[at] = re.sub(f"(`+[^`]*`+)|({pattern})", lambda m: m[1] or "\\" + m[2], line)


def setup(app):
    app.connect("autodoc-skip-member", _skip_borrowed)
    # napoleon, which turns the sections into markup, has the priority 500.
    app.connect("autodoc-process-docstring", _end_lists, priority=400)
    app.connect("autodoc-process-docstring", partial(_escape, r"[|*]"), priority=400)
    app.connect("autodoc-process-docstring", partial(_escape, r"(?<!\\)_(?![^\W_])"), priority=600)
