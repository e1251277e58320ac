"""Render a page as one self-contained HTML file.

The file holds its styles, its scripts and the chart library, so it needs no network. `templates/frame.html` is the
frame that all pages share. Each page extends it with a template of its own, which gives the title and the answer, which
is the main conclusion at the top. The pages are the benchmark report, the design review and the data quality page.
"""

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
from rnbench.reporting.table import Table, group_columns
from rnbench.utils.names import printable

# A table on a page is cut after this many rows. More rows make the file larger and slower to open.
MAX_TABLE_ROWS = 400
# page.js draws the charts and filters tables, and viewer.js is the interactive spectrum viewer. They are joined into
# one JavaScript module, in this order, so viewer.js can call the functions of page.js.
_SCRIPT_TEMPLATES = ("page.js", "viewer.js")


def render_page(package: str, template: str, sections: Sequence[Section], **variables: Any) -> str:
    """Return the HTML of a page.

    Args:
        package: The name of the Python package whose folder holds the template.
        template: The file name of a Jinja template that extends `frame.html`.
        sections: The sections below the answer, in order.
        **variables: Further variables of the template.
    """
    environment = _jinja_environment(package)
    page_script = "".join(environment.get_template(name).render() for name in _SCRIPT_TEMPLATES)
    library_script = library.load_script().result()  # Waits for the chart library, which loads in the background.
    # The page's Content Security Policy allows only the scripts whose digests it lists.
    digest_by_script = {Markup(script): library.digest(script) for script in (library_script, page_script)}
    return environment.get_template(template).render(sections=sections, digest_by_script=digest_by_script, **variables)


def _jinja_environment(package: str) -> jinja2.Environment:
    """Return an environment that escapes every value, and finds templates in `package` and in `templates/`."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package, "."), jinja2.PackageLoader(__package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=_remove_control_characters,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False, "ensure_ascii": False}
    environment.filters |= {"backticks_to_code": _backticks_to_code, "download_urls": _download_urls}
    environment.globals |= {"theme": THEME, "max_table_rows": MAX_TABLE_ROWS, "group_columns": group_columns}
    return environment


def _remove_control_characters(value: Any) -> Any:
    # `Markup`, a subclass of str, is finished HTML and must pass unchanged.
    return printable(value) if type(value) is str else value


def _backticks_to_code(text: str) -> Markup:
    """Escape a text for HTML, and put `words in backticks` into code elements."""
    escaped = str(escape(printable(text)))
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))


def _download_urls(table: Table) -> dict[str, str]:
    """Return the table in each export format as a data URL, by file suffix.

    A table that is cut has no downloads, because they would put all its rows into the page, once for each format.
    """
    if len(table) > MAX_TABLE_ROWS:
        return {}
    urls = {}
    for suffix, export in FORMATS.items():
        content = base64.b64encode(export(table).encode()).decode()
        urls[suffix] = f"data:text/plain;charset=utf-8;base64,{content}"
    return urls
