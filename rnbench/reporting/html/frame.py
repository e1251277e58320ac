"""One HTML file that needs nothing else: its sections, its styles, and the library that draws its charts."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup, escape

from rnbench.reporting.export import FORMATS
from rnbench.reporting.html import library
from rnbench.reporting.html.blocks import Section
from rnbench.reporting.html.plot import THEME
from rnbench.reporting.table import Table, grouped
from rnbench.utils.names import printable

MOST_ROWS = 400  # of a table on a page


def render_page(package: str, template: str, sections: Sequence[Section], **values: Any) -> str:
    """A page from a `template` in a `package`, which extends `frame.html` and is given the `values`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package, "."), jinja2.PackageLoader(__package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    environment.filters |= {"prose": _prose, "downloads": _downloads}
    environment.globals |= {"theme": THEME, "most_rows": MOST_ROWS, "grouped": grouped}
    own = "".join(environment.get_template(name).render() for name in ("page.js", "viewer.js"))
    scripts = {Markup(script): library.digest(script) for script in (library.script().result(), own)}
    return environment.get_template(template).render(sections=sections, scripts=scripts, **values)


def _prose(text: str) -> Markup:
    """Sets `words in backticks` as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def _downloads(table: Table) -> dict[str, str]:
    """By suffix, addresses that hold the file itself."""
    if len(table) > MOST_ROWS:
        return {}
    files = {suffix: base64.b64encode(write(table).encode()).decode() for suffix, write in FORMATS.items()}
    return {suffix: f"data:text/plain;charset=utf-8;base64,{content}" for suffix, content in files.items()}
