"""The jobs that readers come to the pages for, done in Chromium."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench.reporting.conclusions import report_tables
from rnbench.reporting.html.report.sections import SECTIONS

expect = pytest.importorskip("playwright.sync_api").expect

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
ALL_DRAWN = "() => [...document.querySelectorAll('.plot')].every(plot => plot.querySelector('svg'))"
# From the table of IEC 61672-1.
A_WEIGHTS = {50: -30.2, 100: -19.1}


@pytest.fixture
def page(visit, reference):
    return visit(reference.folder / "report.html")


def shown(viewer):
    viewer.scroll_into_view_if_needed()
    expect(viewer.locator("output")).to_contain_text("Hz")
    return viewer


def spectra(page, build="B7", run="B7-2"):
    viewer = shown(page.locator("#viewer-main-spectra"))
    viewer.get_by_label("Build").select_option(build)
    viewer.locator(".choice").nth(1).select_option(run)
    return viewer


def draw_everything(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.set_viewport_size({"width": page.viewport_size["width"], "height": 40_000})
    page.wait_for_function(ALL_DRAWN)


def labels(plot, axis):
    """Each tick's value, and where it lies on the screen."""
    ticks = plot.evaluate(
        """(plot, axis) => [...plot.querySelectorAll('.role-axis')]
            .filter(each => each.querySelector('text') && each.querySelector('.role-axis-tick line'))
            .flatMap(each => [...each.querySelectorAll('.role-axis-label text')].map((text, place) => {
              const box = each.querySelectorAll('.role-axis-tick line')[place].getBoundingClientRect();
              return (box.width > box.height) == (axis == 'y') ? [text.textContent, box[axis]] : null;
            })).filter(Boolean)""",
        axis,
    )
    return {float(text.replace("\N{MINUS SIGN}", "-")): place for text, place in ticks}


def place_of(plot, hertz):
    """Read off the axis, as a person would."""
    plot.scroll_into_view_if_needed()
    ticks, box = labels(plot, "x"), plot.bounding_box()
    return np.interp(hertz, list(ticks), list(ticks.values())), box["y"] + 100


def reading(viewer, name, cell=0):
    return viewer.locator(".readout tbody tr", has=viewer.page.get_by_text(name, exact=True)).locator("td").nth(cell)


def stored(results, model, sample="B7-2"):
    return results.predictions.query("suite == 'main' and model == @model and sample == @sample").iloc[0]


def rows_of(table):
    return [[cell.strip() for cell in row.split("\t")] for row in table.locator("tbody tr:visible").all_inner_texts()]


def downloaded(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, pd.read_csv(download.value.path())


def test_pointing_at_a_peak_gives_its_frequency_and_every_level(page, reference):
    viewer = spectra(page)
    page.mouse.move(*place_of(viewer.locator(".plot").first, 100))
    expect(viewer.locator("output")).to_have_text("100 Hz")
    for model in ("auto", "ridge", "mean"):
        row = stored(reference, model)
        assert float(reading(viewer, "measured").inner_text()) == pytest.approx(row["y_true"][40], abs=0.006)
        figures = [float(reading(viewer, model, cell).inner_text()) for cell in range(3)]
        error = row["y_pred"] - row["y_true"]
        assert figures == pytest.approx([row["y_pred"][40], error[40], np.sqrt(np.mean(error**2))], abs=0.006)


def test_the_error_panel_shows_the_largest_error(page, reference):
    viewer = spectra(page)
    for model in ("ridge", "mean", "lstm", "afw-lstm"):
        viewer.get_by_label(model, exact=True).uncheck()
    panel, row = viewer.locator(".plot").last, stored(reference, "auto")
    expect(panel.locator(".mark-line path")).to_have_count(2)
    ticks = labels(panel, "y")
    bottom = panel.locator(".mark-line path").last.evaluate("line => line.getBoundingClientRect().bottom")
    depth = np.polyval(np.polyfit(list(ticks.values()), list(ticks), 1), bottom)
    assert depth == pytest.approx((row["y_pred"] - row["y_true"]).min(), abs=0.4) and min(ticks) < depth < -18


def test_dragging_or_typing_zooms_both_panels(page):
    viewer = spectra(page)
    upper, lower = viewer.locator(".plot").all()
    page.mouse.move(*place_of(upper, 40))
    page.mouse.down()
    page.mouse.move(*place_of(upper, 60), steps=3)
    page.mouse.up()
    expect(viewer.locator("[name=to]")).to_have_value("60")
    assert [(min(own), max(own)) for own in (labels(upper, "x"), labels(lower, "x"))] == [(40, 60)] * 2
    viewer.locator("[name=to]").fill("120")
    page.keyboard.press("Enter")
    assert max(labels(upper, "x")) == 120
    viewer.get_by_text("Whole range").click()
    assert (min(labels(lower, "x")), max(labels(lower, "x"))) == (20, 140)


def test_each_view_downloads_as_csv(page, reference, car):
    viewer, tables = spectra(page), {}
    for view in viewer.locator("[name=view] option").all_text_contents():
        viewer.locator("[name=view]").select_option(view)
        name, table = downloaded(page, viewer.get_by_text("CSV"))
        tables[view] = table.set_index("Frequency, Hz")
        assert "B7-2" in name and "Simulated" in name
        assert table.columns[1].removeprefix("measured: ") in viewer.locator(".plot").first.text_content()
    narrow, thirds, weighted, weighted_thirds = (
        tables[name].iloc[:, 0]
        for name in ("Narrow band", "Third octaves", "Narrow band, A-weighted", "Third octaves, A-weighted")
    )
    assert list(narrow) == pytest.approx(car.y[13], abs=0.001)
    assert list(tables["Narrow band"].filter(like="ridge").iloc[:, 0]) == pytest.approx(
        stored(reference, "ridge")["y_pred"], abs=0.001
    )
    assert (weighted - narrow)[list(A_WEIGHTS)].to_dict() == pytest.approx(A_WEIGHTS, abs=0.1)
    assert list(thirds.index) == [25, 31.5, 40, 50, 63, 80, 100]
    # The band from 89.13 to 112.20 Hz holds the lines from 90 to 112 Hz, less a share of the two at its ends.
    power = 10 ** (narrow.loc[90:112] / 10) * [0.937, *[1] * 10, 0.601]
    assert thirds[100] == pytest.approx(10 * np.log10(power.sum()), abs=0.01)
    assert weighted_thirds[100] - thirds[100] == pytest.approx(A_WEIGHTS[100], abs=0.2)


def test_the_top_gives_one_answer_and_says_what_the_side_study_compared(page):
    assert "mean" in page.locator(".side summary").inner_text() and page.locator(".side ul").is_hidden()
    page.locator(".side summary").click()
    answer, side = page.locator(".answer:not(.side)"), page.locator(".answer.side").inner_text()
    assert answer.count() == 1 and answer.locator(".headline").inner_text().startswith("auto ")
    assert "auto is rnbench's own model" in answer.inner_text()
    assert "compares only mean, ridge, lstm and afw-lstm" in side and "best model" not in side


def test_a_pair_has_one_verdict_on_one_dataset_from_all_its_splits_and_at_the_peaks_too(page, reference):
    page.locator("#pairs summary", has_text="Pairs: suite side").click()
    found = []
    for lookup in page.locator(".lookup").all():
        lookup.get_by_label("Model").first.select_option("lstm")
        (row,) = (row for row in rows_of(lookup) if row[0] == "afw-lstm")
        found.append([cell for cell in row if cell])
    rmse, peaks = (
        reference.comparisons.query("metric == @name and model_a == 'lstm' and model_b == 'afw-lstm'").iloc[0]
        for name in ("rmse", "mpe")
    )
    words = {"a": "better", "b": "worse"}
    assert found[0][:-1] == found[1] and found[0][-1] == "10"
    for pair, cells in ((rmse, found[1][1:5]), (peaks, found[1][-4:])):
        figures = [f"{pair[name]:+z.2f}" for name in ("difference", "ci_low", "ci_high")]
        assert cells == [words.get(pair["verdict"], pair["verdict"]), *figures]


def test_the_worst_builds_are_ranked_with_their_frequencies_and_open_in_the_viewer(page, reference):
    table, tests = page.locator("#table-main-worst-builds"), reference.predictions.query("model == 'auto'")
    squares = (tests["y_pred"] - tests["y_true"]).map(lambda error: np.mean(error**2))
    ranked = np.sqrt(squares.groupby(tests["group"]).mean()).sort_values(ascending=False)
    rows, row = rows_of(table), stored(reference, "auto")
    assert [row[:2] for row in rows] == [[build, f"{rmse:.2f}"] for build, rmse in ranked[:8].items()]
    assert rows[0][3].startswith(f"100 Hz ({(row['y_pred'] - row['y_true'])[40]:+.1f})") and rows[0][-1] == "B7-2"
    table.get_by_role("button", name="B7").click()
    expect(reading(page.locator("#viewer-main-spectra"), "auto", 2)).to_have_text(rows[0][-2])


def test_a_phone_has_legible_charts_and_row_names_that_stay_and_reads_by_touch(visit, reference):
    page = visit(reference.folder / "report.html", **PHONE)
    viewer = spectra(page)
    page.touchscreen.tap(*place_of(viewer.locator(".plot").first, 100))
    expect(viewer.locator("output")).to_have_text("100 Hz")
    scroller = page.locator(".lookup .scroll").first
    name = scroller.locator("tbody tr:visible th").first
    before = name.bounding_box()["x"]
    assert scroller.evaluate("each => { each.scrollLeft = 999; return each.scrollLeft }") > 100
    assert name.bounding_box()["x"] == pytest.approx(before, abs=1)
    draw_everything(page)
    sizes, cut = page.evaluate(
        """() => {
          const texts = [...document.querySelectorAll('.plot text')].filter(x => x.getAttribute('opacity') != '0');
          const size = x => parseFloat(getComputedStyle(x).fontSize) * x.ownerSVGElement.getScreenCTM().a;
          const beyond = (a, b) => a.left < b.left - 2 || a.right > b.right + 2 || a.bottom > b.bottom + 2;
          const cut = x => x.textContent && beyond(...[x, x.ownerSVGElement].map(y => y.getBoundingClientRect()));
          return [texts.map(size), texts.filter(cut).map(x => x.textContent)];
        }"""
    )
    assert min(sizes) > 11 and cut == [] and page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_keyboard_alone_chooses_a_build_and_reads_a_line(page, car):
    viewer = spectra(page, "B1", "B1-1")
    viewer.get_by_label("Build").focus()
    page.keyboard.press("ArrowDown")
    while not page.evaluate("document.activeElement.matches('[type=range], #frequency *')"):
        page.keyboard.press("Tab")
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(viewer.locator("output")).to_have_text("24 Hz")
    assert float(reading(viewer, "measured").inner_text()) == pytest.approx(car.y[2, 2], abs=0.006)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_print_has_folded_tables_every_chart_and_whole_captions(page, reference, tmp_path):
    captions = page.locator(":not(.lookup) > .caption > :first-child:not(:has(.hint))").all_text_contents()
    page.pdf(path=tmp_path / "page.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", "-raw", tmp_path / "page.pdf", "-"], encoding="utf-8")
    pages = ["".join(each.split()) for each in text.split("\f")]
    assert [caption for caption in captions if not any("".join(caption.split()) in each for each in pages)] == []
    for pair in report_tables(reference.folder)["side-pairs"].to_dict("records"):
        assert "".join(f"{pair[f'RMSE, dB {name}']:+z.2f}" for name in ("difference", "from", "to")) in "".join(pages)
    assert text.count("Frequency, Hz") == page.locator("#spectra .plot, #frequency .plot, #data .plot").count()
    assert "Training time of one fit, s" in text and page.locator("details[open]").count() == 0


def test_every_section_is_drawn_and_names_stay_text(visit, full, hostile_name):
    page = visit(full.folder / "report.html")
    draw_everything(page)
    keys = page.locator("section").evaluate_all("all => all.map(each => each.id)")
    assert keys == ["answer", *(each.anchor for each in SECTIONS if each.anchor not in ("next", "paths", "prior"))]
    assert hostile_name in page.locator("#answer").inner_text()
    assert f"einn ({hostile_name})" in page.locator("#leaderboard tbody th").all_text_contents()
    assert hostile_name[:12] in page.locator("#gates .plot").text_content()
    assert "ridge (__proto__)" in page.locator("#cost .plot").text_content()
    page.locator("#pairs .mark-rect path").nth(1).hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text(" less ")
    page.evaluate("scrollTo(0, 0)")
    _, table = downloaded(page, page.locator("#spectra").get_by_role("button", name="CSV"))
    assert any(heading.startswith(f"einn ({hostile_name}): ") for heading in table)
    name, table = downloaded(page, page.locator("#leaderboard a", has_text="CSV"))
    assert name == "tiny-leaderboard.csv" and table["Model"][0] == "ridge"
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_quality_page_shows_any_builds_repeats_by_name(visit, car, tmp_path):
    rnbench.write_quality_page(car.rebuild(sample=["=1+1", *car.sample[1:]]), tmp_path / "quality.html")
    page = visit(tmp_path / "quality.html")
    viewer = shown(page.locator(".viewer"))
    assert viewer.get_by_label("Build").input_value() == rows_of(page.locator("#repeats .scroll"))[0][0] == "B7"
    assert viewer.locator(".choice option").all_text_contents() == [f"B{build}" for build in range(1, 13)]
    viewer.get_by_label("Build").select_option("B12")
    page.mouse.move(*place_of(viewer.locator(".plot").first, 60))
    expect(viewer.locator("output")).to_have_text("60 Hz")
    levels = [float(reading(viewer, run).inner_text()) for run in ("B12-1", "B12-2")]
    assert levels == pytest.approx(car.y[22:, 20], abs=0.006)
    viewer.get_by_label("Build").select_option("B1")
    assert downloaded(page, viewer.get_by_role("button", name="CSV"))[1].columns[2].startswith("'=1+1: ")


def test_a_run_without_a_repeat_shows_no_deviation(visit, car, tmp_path):
    y = car.y.copy()
    y[22] = np.nan
    rnbench.write_quality_page(car.rebuild(y=y), tmp_path / "quality.html")
    viewer = shown(visit(tmp_path / "quality.html").locator(".viewer"))
    viewer.get_by_label("Build").select_option("B12")
    cells = viewer.locator("tbody tr", has_text="B12-2").locator("td")
    expect(cells).to_have_text([re.compile(r"^\d+\.\d\d$"), "", ""])


def test_the_colours_of_the_levels_agree_with_their_numbers(visit, car, tmp_path):
    y = car.y.copy()
    y[0], y[2] = car.y.mean(axis=0) - 1, car.y.mean(axis=0) + 3
    y[0, 5] += 40  # the loudest run, though nearly all its lines are quiet
    y[2, 10:20] -= 25  # and a quiet one, though most of its lines are loud
    rnbench.write_quality_page(car.rebuild(y=y), tmp_path / "quality.html")
    cells = visit(tmp_path / "quality.html").locator("#levels tbody td:nth-child(2)")
    levels = np.array(cells.all_inner_texts(), dtype=float)[1:]
    colours = cells.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")[1:]
    red, _, blue, strength = np.array([[*re.findall(r"[\d.]+", each), 1][:4] for each in colours], dtype=float).T
    assert levels == pytest.approx(10 * np.log10(np.sum(10 ** (y / 10), axis=1)), abs=0.006) and levels.argmax() == 0
    assert np.sign(red - blue) * strength == pytest.approx(((levels - np.median(levels)) / 6).clip(-1, 1), abs=0.02)
