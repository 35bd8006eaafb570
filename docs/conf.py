"""Sphinx settings. The source folder is the repository's top, so links work in both places."""

project = html_title = "cvx_adagrad"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_external_toc"]
include_patterns = ["*.md", "docs/*.md", "notebooks/*.ipynb"]
external_toc_path = "docs/toc.yml"

html_theme = "furo"
default_role = "literal"
myst_heading_anchors = 3
myst_enable_extensions = ["dollarmath"]
nb_execution_mode = "off"  # notebooks are committed with their outputs, and the tests run them

autodoc_default_options = {"members": True, "inherited-members": "BaseException, tuple, str"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"
