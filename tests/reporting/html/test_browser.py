import re

import numpy as np
import pandas as pd
import pytest

from rnbench.reporting.html.page import SECTIONS


@pytest.fixture
def page(browser, full):
    """Fails the test on any console message, script error or request."""
    page, events, address = browser.new_page(), [], (full.folder / "report.html").as_uri()
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda message: events.append(message))
    page.on("request", lambda request: request.url == address or events.append(request.url))
    page.goto(address)
    yield page
    page.close()
    assert events == []


def test_every_section_shows_with_no_error_and_no_request(page):
    assert page.locator("section").evaluate_all("all => all.map(s => s.id)") == ["answer", *(s.key for s in SECTIONS)]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_names_stay_text(page, hostile_name):
    assert page.locator("img").count() == 0
    assert hostile_name in page.locator("#answer").inner_text()
    assert f"einn ({hostile_name})" in page.locator("#leaderboard tbody th").all_text_contents()
    assert hostile_name[:25] in page.locator("#gates figure > svg").text_content()


def drawn_levels(figure, series):
    """Reads a line of the upper panel against the axis's own grid lines and their labels."""
    ticks = figure.evaluate(
        """figure => [...figure.querySelectorAll('text')].filter(t => t.style.textAnchor == 'end').slice(0, 2).map(
            t => [t.parentNode.parentNode.querySelector('path').getBBox().y, Number(t.textContent)])"""
    )
    path = figure.locator(f'[data-series="{series}"] path').first.get_attribute("d")
    return np.polyval(np.polyfit(*np.transpose(ticks), 1), np.array(re.findall(r"[-\d.]+", path), float)[1::2])


@pytest.mark.parametrize("sample", [3, 16])
def test_choosing_a_build_draws_its_stored_spectra(page, full, sample):
    figure = page.locator("#spectra figure")
    options = figure.locator("option").all_text_contents()
    figure.locator("select").select_option(index=next(i for i, x in enumerate(options) if f"sample {sample} " in x))
    rows = full.predictions.query("protocol == 'grouped' and model == 'afw-cnn'")
    stored = rows[rows["sample"].str.startswith(f"{sample} ")].iloc[0]
    key = figure.locator("label", has_text="afw-cnn")
    assert len(options) == 20
    assert drawn_levels(figure, "measured") == pytest.approx(stored["y_true"], abs=0.15)
    series = key.locator("input").get_attribute("value")
    assert drawn_levels(figure, series) == pytest.approx(stored["y_pred"], abs=0.15, rel=0.005)
    rmse = np.sqrt(np.mean((stored["y_pred"] - stored["y_true"]) ** 2))
    assert key.locator("output").inner_text() == f"{rmse:.2f} dB"


def test_a_tick_shows_its_line_in_that_figure_alone(page):
    box = page.locator("#spectra input:not(:checked)").first
    series = box.get_attribute("value")
    here, elsewhere = (page.locator(f'#{key} [data-series="{series}"]').first for key in ("spectra", "frequency"))
    assert here.is_hidden()
    box.click()
    assert here.is_visible() and elsewhere.is_hidden()


def test_a_table_downloads(page):
    with page.expect_download() as download:
        page.locator("#leaderboard a", has_text="CSV").click()
    assert download.value.suggested_filename == "tiny-leaderboard.csv"
    assert pd.read_csv(download.value.path())["Model"][0] == "ridge"
