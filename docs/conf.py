"""Sphinx settings. Build with `python -m sphinx -W docs docs/_build`."""

from importlib import metadata

project = "pmbandit"
release = metadata.version(project)

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3

default_role = "code"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]  # It allows several names on a line.
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
html_theme_options = {"light_css_variables": {"code-font-size": "72%"}}  # Fits 100 columns.
