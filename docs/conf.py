"""Sphinx's settings."""

import inspect
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

from sphinx.ext.napoleon.docstring import GoogleDocstring
from sphinx.util.docutils import SphinxDirective

import cupyops

sys.path.insert(0, str(Path(__file__).parents[1]))
from tools.figures import draw_charts

draw_charts(Path(__file__).parent / "_generated")

project = "cupyops"
release = cupyops.__version__
copyright = "2026, the cupyops authors"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_generated"]
default_role = "literal"
myst_heading_anchors = 3
html_theme = "furo"
html_title = f"cupyops {release}"
autodoc_mock_imports = ["cupy"]  # for the base class of cupyops.ndarray
autodoc_typehints = "none"
autodoc_member_order = "bysource"


class Docstring(SphinxDirective):
    """The text of a docstring under cupyops. autodoc would show a callable object as its class."""

    required_arguments = 1

    def run(self) -> list[Any]:
        text = inspect.getdoc(attrgetter(self.arguments[0])(cupyops)) or ""
        return self.parse_text_to_nodes(str(GoogleDocstring(text, self.config)))


def setup(app: Any) -> None:
    app.add_directive("docstring", Docstring)
