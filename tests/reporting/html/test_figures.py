import io
import re
from pathlib import Path
from xml.etree import ElementTree

import altair
import numpy as np
import pytest
from PIL import Image

from rnbench.reporting.html.charts import Axis, Trace, spectrum_plot
from rnbench.reporting.html.figures import figure_files, png_sheet, warn_of_missing_letters
from rnbench.reporting.html.report.page import Report
from rnbench.reporting.html.styles import Style


def texts(svg):
    return [element.text or "" for element in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_each_figure_is_a_pdf_and_an_svg_of_a_columns_width_marked_as_simulated(cli, reference):
    assert "Figures: figures" in cli("report", reference.folder, "--figures", "figures").output
    names = {path.stem for path in Path("figures").iterdir()}
    assert len(names) == (reference.folder / "report.html").read_text(encoding="utf-8").count('class="plot"')
    for name in names:
        svg, pdf = (Path("figures", f"{name}.{suffix}").read_bytes() for suffix in ("svg", "pdf"))
        assert ElementTree.fromstring(svg).get("width") == "85.00mm" and b"/FontFile" in pdf
        assert float(re.search(rb"/MediaBox \[0 0 ([\d.]+)", pdf)[1]) == pytest.approx(85 / 25.4 * 72, abs=0.1)
        assert any(text.startswith("Simulated data.") for text in texts(svg))
    assert "Simulated data. The paper protocol leaks." in texts(Path("figures/side-protocols.svg").read_bytes())
    assert {"measured", "auto", "Pressure, dB re 20 µPa"} <= set(texts(Path("figures/main-spectra-a.svg").read_bytes()))


def test_a_users_own_figure_is_left_alone(cli, reference):
    Path("figures").mkdir()
    Path("figures/main-cost.svg").write_text("mine")
    assert "left alone" in cli("report", reference.folder, "--figures", "figures").stderr
    assert [path.read_text() for path in Path("figures").iterdir()] == ["mine"]


def test_figures_are_valid_and_names_stay_text_and_measured_data_is_not_called_simulated(full, hostile_name):
    figures = Report(full).figures()
    for name in ("tiny-leaderboard", "tiny-pairs", "tiny-spectra-a", "tiny-cost", "tiny-learning", "tiny-frequency"):
        altair.Root.validate(figures[name][0].spec(360))
    drawings = [svg for name, svg in figure_files(figures).items() if name.endswith(".svg")]
    tags = {element.tag.partition("}")[2] for svg in drawings for element in ElementTree.fromstring(svg).iter()}
    assert tags <= {"svg", "g", "path", "rect", "line", "text", "defs", "clipPath"}
    words = np.concatenate(list(map(texts, drawings)))
    assert any(hostile_name[:12] in text for text in words) and not any("imulated" in text for text in words)


def test_a_sheet_has_each_plot_in_a_place_of_its_own(hostile_name):
    colours = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    curves = [Trace("", Style(f"rgb{colour}", width=4), np.arange(9.0)) for colour in colours]
    plots = [spectrum_plot(np.arange(9.0), Axis(""), [curve], hostile_name) for curve in curves]
    pixels = np.array(Image.open(io.BytesIO(png_sheet(plots, [hostile_name]))).convert("RGB"))
    places = [np.argwhere((pixels == colour).all(axis=2)).mean(axis=0) * 2 // pixels.shape[:2] for colour in colours]
    assert np.array_equal(places, [[0, 0], [0, 1], [1, 0]])


def test_letters_that_no_font_has_are_reported(caplog):
    warn_of_missing_letters(["µé"])
    assert not caplog.text
    warn_of_missing_letters(["é\N{TANGUT COMPONENT-001}"])
    assert "No installed font has \N{TANGUT COMPONENT-001}," in caplog.text
