"""Plots as files, drawn without a browser."""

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

COLUMN_MM = 85
_COLUMN_PIXELS = 360  # at which the text is 8 points high
_TIGHTER = 0.75  # than on a page, in height
_SIZE = re.compile(r'width="([\d.]+)" height="([\d.]+)"')
_SVG, _FONT = 'xmlns="http://www.w3.org/2000/svg"', f'font-family="{THEME["font"]}"'
_NO_LETTER = "\U0010fffd"


def figure_files(plots: Mapping[str, tuple[Plot, str]]) -> dict[str, bytes]:
    """Each plot with its stamp as `NAME.svg` and `NAME.pdf`, as wide as a column of a paper."""
    drawings = {name: _column(plot, stamp) for name, (plot, stamp) in plots.items()}
    warn_of_missing_letters(drawings.values())
    files = {f"{name}.svg": _sized(svg, COLUMN_MM, "mm").encode() for name, svg in drawings.items()}
    points = COLUMN_MM * 72 / 25.4  # the converter makes a point of each pixel
    return files | {f"{name}.pdf": vl_convert.svg_to_pdf(_sized(svg, points)) for name, svg in drawings.items()}


def sheet(plots: Sequence[Plot], heading: Sequence[str]) -> bytes:
    """A PNG picture of plots in rows, under some lines of text."""
    across = math.ceil(math.sqrt(len(plots) / 1.5))
    width, top = max(1000 // across, 500), 18 * len(heading) + 12
    panels = [_drawn(plot.spec(width) | {"title": plot.title}) for plot in plots]
    height = 8 + max(float(size[2]) for size in map(_SIZE.search, panels) if size)
    parts = [f'<text x="6" y="{18 * (1 + row)}">{escape(text)}</text>' for row, text in enumerate(heading)]
    for place, svg in enumerate(panels):
        parts.append(f'<g transform="translate({place % across * width} {top + place // across * height})">{svg}</g>')
    size = f'width="{across * width}" height="{top + math.ceil(len(plots) / across) * height}"'
    whole = f'<svg {_SVG} {size} {_FONT} font-size="12"><rect {size} fill="white"/>{"".join(parts)}</svg>'
    warn_of_missing_letters([whole])
    return vl_convert.svg_to_png(whole, scale=1.5)


def _drawn(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(json.dumps(spec | {"config": THEME}), allowed_base_urls=[])


def _column(plot: Plot, stamp: str) -> str:
    spec = replace(plot, height=round(plot.height * _TIGHTER)).spec(_COLUMN_PIXELS)
    place = {"frame": "bounds", "limit": _COLUMN_PIXELS - 12}
    if plot.title:
        spec["title"] = place | {"text": plot.title, "subtitle": stamp}
    elif stamp:
        spec["title"] = place | {"text": stamp, "color": GREY, "fontSize": 11, "fontWeight": "normal"}
    return _drawn(spec)


def _sized(svg: str, width: float, unit: str = "") -> str:
    def scaled(size: re.Match[str]) -> str:
        return f'width="{width:.2f}{unit}" height="{width * float(size[2]) / float(size[1]):.2f}{unit}"'

    return _SIZE.sub(scaled, svg, count=1)


def warn_of_missing_letters(drawings: Iterable[str]) -> None:
    """A letter that no font has is drawn just as one that does not exist."""
    letters = sorted({letter for svg in drawings for letter in svg if letter.isalpha() and not letter.isascii()})
    if letters and (lacking := [letter for letter in letters if _picture(letter) == _picture(_NO_LETTER)]):
        message = "No installed font has %s, so the picture shows boxes there. Install one, such as Noto Sans CJK."
        logging.getLogger(__name__).warning(message, "".join(lacking[:12]))


def _picture(letter: str) -> bytes:
    text = f'<text y="16" font-size="16" {_FONT}>{letter}</text>'
    return vl_convert.svg_to_png(f'<svg {_SVG} width="20" height="20">{text}</svg>')
