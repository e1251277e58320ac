"""Draw plots into image files without a browser: SVG and PDF figures for papers, and PNG overview sheets.

vl-convert turns each Vega-Lite chart into SVG, and the SVG into the other formats.
"""

import json
import logging
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from html import escape
from typing import Any

import vl_convert

from rnbench.reporting.html.plot import THEME, Plot
from rnbench.reporting.html.styles import GREY

log = logging.getLogger(__name__)

# The width of a figure in mm, which is one column of a two-column paper.
_FIGURE_WIDTH_MM = 85
# The same width in points, of which an inch (25.4 mm) has 72.
_FIGURE_WIDTH_POINTS = _FIGURE_WIDTH_MM * 72 / 25.4
# The width in pixels at which a figure is laid out. The theme's text is then 8 points high on paper.
_FIGURE_WIDTH_PIXELS = 360
# The height of a figure, as a fraction of the plot's height on a page.
_FIGURE_HEIGHT_RATIO = 0.75

# The layout of a sheet, which trades the size of the picture against its legibility. Lengths are in pixels.
_SHEET_ROWS_PER_COLUMN = 1.5
_SHEET_WIDTH = 1000
_MIN_PANEL_WIDTH = 500
_PANEL_GAP = 8
_HEADING_LINE_HEIGHT = 18
_HEADING_GAP = 12

_SVG_SIZE = re.compile(r'width="([\d.]+)" height="([\d.]+)"')
_SVG_NAMESPACE = 'xmlns="http://www.w3.org/2000/svg"'
_SVG_FONT = f'font-family="{THEME["font"]}"'
# A private-use code point. Fonts have no glyph for it, so it is drawn as the box that marks a missing letter.
_UNDEFINED_LETTER = "\U0010fffd"
# Keeps the warning about missing letters short.
_MAX_LETTERS_IN_WARNING = 12


def figure_files(plots: Mapping[str, tuple[Plot, str]]) -> dict[str, bytes]:
    """Draw each plot as an SVG file and a PDF file, as wide as one column of a paper.

    Args:
        plots: By name, a plot and the caveat to print on it, such as "Simulated data.".

    Returns:
        The contents of `NAME.svg` and `NAME.pdf`, by file name.
    """
    svg_by_name = {name: _draw_figure(plot, caveat) for name, (plot, caveat) in plots.items()}
    warn_of_missing_letters(svg_by_name.values())
    files = {}
    for name, svg in svg_by_name.items():
        files[f"{name}.svg"] = _resize(svg, _FIGURE_WIDTH_MM, "mm").encode()
    for name, svg in svg_by_name.items():
        # The converter turns each pixel into one point.
        files[f"{name}.pdf"] = vl_convert.svg_to_pdf(_resize(svg, _FIGURE_WIDTH_POINTS))
    return files


def png_sheet(plots: Sequence[Plot], heading: Sequence[str]) -> bytes:
    """Return a PNG picture with the plots in a grid, below the lines of text in `heading`."""
    # This gives a grid with about `_SHEET_ROWS_PER_COLUMN` times as many rows as columns.
    column_count = math.ceil(math.sqrt(len(plots) / _SHEET_ROWS_PER_COLUMN))
    row_count = math.ceil(len(plots) / column_count)
    panel_width = max(_SHEET_WIDTH // column_count, _MIN_PANEL_WIDTH)
    # `spec` returns the Vega-Lite specification for a width in pixels.
    panels = [_to_svg(plot.spec(panel_width) | {"title": plot.title}) for plot in plots]
    panel_height = _PANEL_GAP + max(_svg_size(panel)[1] for panel in panels)
    heading_height = _HEADING_LINE_HEIGHT * len(heading) + _HEADING_GAP

    size = f'width="{column_count * panel_width}" height="{heading_height + row_count * panel_height}"'
    elements = [f'<rect {size} fill="white"/>']
    for line_number, text in enumerate(heading, start=1):
        elements.append(f'<text x="6" y="{_HEADING_LINE_HEIGHT * line_number}">{escape(text)}</text>')
    for index, panel in enumerate(panels):
        row, column = divmod(index, column_count)
        left = column * panel_width
        top = heading_height + row * panel_height
        elements.append(f'<g transform="translate({left} {top})">{panel}</g>')
    svg = f'<svg {_SVG_NAMESPACE} {size} {_SVG_FONT} font-size="12">{"".join(elements)}</svg>'
    warn_of_missing_letters([svg])
    return vl_convert.svg_to_png(svg, scale=1.5)  # The picture has 1.5 pixels for each pixel of the layout.


def warn_of_missing_letters(svgs: Iterable[str]) -> None:
    """Log a warning if the drawings have letters that no installed font has.

    Such a letter is recognised by drawing it: its picture equals that of a letter that does not exist.
    """
    characters = set("".join(svgs))
    letters = sorted(character for character in characters if character.isalpha() and not character.isascii())
    if not letters:
        return
    missing_letter_picture = _draw_letter(_UNDEFINED_LETTER)
    missing = [letter for letter in letters if _draw_letter(letter) == missing_letter_picture]
    if missing:
        message = "No installed font has %s, so the picture shows boxes there. Install one, such as Noto Sans CJK."
        log.warning(message, "".join(missing[:_MAX_LETTERS_IN_WARNING]))


def _draw_letter(letter: str) -> bytes:
    text = f'<text y="16" font-size="16" {_SVG_FONT}>{letter}</text>'
    return vl_convert.svg_to_png(f'<svg {_SVG_NAMESPACE} width="20" height="20">{text}</svg>')


def _draw_figure(plot: Plot, caveat: str) -> str:
    """Return the SVG of a plot, with its title and the caveat above it."""
    height = round(plot.height * _FIGURE_HEIGHT_RATIO)
    spec = replace(plot, height=height).spec(_FIGURE_WIDTH_PIXELS)
    # The title may span the whole figure, including its axes, and is cut just short of that width.
    title_layout = {"frame": "bounds", "limit": _FIGURE_WIDTH_PIXELS - 12}
    if plot.title:
        spec["title"] = title_layout | {"text": plot.title, "subtitle": caveat}
    elif caveat:
        spec["title"] = title_layout | {"text": caveat, "color": GREY, "fontSize": 11, "fontWeight": "normal"}
    return _to_svg(spec)


def _to_svg(spec: dict[str, Any]) -> str:
    """Draw a Vega-Lite specification in the common theme. The converter may not load any URL."""
    return vl_convert.vegalite_to_svg(json.dumps(spec | {"config": THEME}), allowed_base_urls=[])


def _svg_size(svg: str) -> tuple[float, float]:
    """Return the width and the height of a drawing from vl-convert, in pixels."""
    width, height = _SVG_SIZE.findall(svg)[0]
    return float(width), float(height)


def _resize(svg: str, width: float, unit: str = "") -> str:
    """Scale a drawing to a width, keeping its aspect ratio."""
    old_width, old_height = _svg_size(svg)
    height = width * old_height / old_width
    return _SVG_SIZE.sub(f'width="{width:.2f}{unit}" height="{height:.2f}{unit}"', svg, count=1)
