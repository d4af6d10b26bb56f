"""Sphinx settings. `make docs` builds the manual."""

import sklearn_semvis

project = "sklearn-semvis"
release = sklearn_semvis.__version__
copyright = "2027, the sklearn-semvis developers"

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "measured"]  # The measured tables are included by the pages.
autodoc_default_options = {"members": True, "inherited-members": "BaseException,tuple"}
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "abort_on_example_error": True,
}

html_theme = "furo"
html_title = project
html_show_sourcelink = False


def skip_foreign_members(app, what, name, member, skip, options):
    """Those of scikit-learn and of `str` are documented there, and would not build here."""
    module, own_name = (getattr(member, key, None) or "" for key in ("__module__", "__qualname__"))
    return skip or module.startswith("sklearn.") or own_name.startswith("str.") or None


def add_command(app, path, page, content):
    """Under each measured table, say how to measure it again."""
    if path.parent.name == "measured":
        content[0] += f"\nFrom `python -m benchmarks {path.stem}`.\n"


def setup(app):
    app.connect("include-read", add_command)
    app.connect("autodoc-skip-member", skip_foreign_members)
