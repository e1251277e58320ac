"""Plots as files, drawn without a browser."""

import json
import logging
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import vl_convert

from rnbench.reporting.html.plot import THEME, Plot

COLUMN_MM = 85
_COLUMN_PIXELS = 360  # at which the text is 8 points high
_NO_LETTER = "\U0010fffd"


def figure_files(plots: Mapping[str, tuple[Plot, str]]) -> dict[str, bytes]:
    """Each plot with its stamp as `NAME.svg` and `NAME.pdf`, as wide as a column of a paper."""
    drawings = {name: _column(plot, stamp) for name, (plot, stamp) in plots.items()}
    warn_of_missing_letters(drawings.values())
    files = {f"{name}.svg": svg.encode() for name, svg in drawings.items()}
    return files | {f"{name}.pdf": vl_convert.svg_to_pdf(svg) for name, svg in drawings.items()}


def as_svg(spec: dict[str, Any]) -> str:
    return vl_convert.vegalite_to_svg(json.dumps(spec | {"config": THEME}), allowed_base_urls=[])


def _column(plot: Plot, stamp: str) -> str:
    spec = plot.spec(_COLUMN_PIXELS)
    if plot.title or stamp:
        heading = {"text": textwrap.wrap(plot.title, 50), "subtitle": textwrap.wrap(stamp, 60)}
        spec["title"] = heading | {"frame": "bounds", "limit": _COLUMN_PIXELS - 12}

    def in_millimetres(size: re.Match[str]) -> str:
        return f'width="{COLUMN_MM}mm" height="{COLUMN_MM * float(size[2]) / float(size[1]):.2f}mm"'

    return re.sub(r'width="([\d.]+)" height="([\d.]+)"', in_millimetres, as_svg(spec), count=1)


def warn_of_missing_letters(drawings: Iterable[str]) -> None:
    """A letter that no font has is drawn just as one that does not exist."""
    letters = sorted({letter for svg in drawings for letter in svg if letter.isalpha() and not letter.isascii()})
    if letters and (lacking := [letter for letter in letters if _picture(letter) == _picture(_NO_LETTER)]):
        message = "No installed font has %s, so the picture shows boxes there. Install one, such as Noto Sans CJK."
        logging.getLogger(__name__).warning(message, "".join(lacking[:12]))


def _picture(letter: str) -> bytes:
    text = f'<text y="16" font-size="16" font-family="{THEME["font"]}">{letter}</text>'
    return vl_convert.svg_to_png(f'<svg xmlns="http://www.w3.org/2000/svg" width="20" height="20">{text}</svg>')
