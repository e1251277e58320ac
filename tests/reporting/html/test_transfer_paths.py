"""The report's section on transfer paths."""

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench.reporting.html.figures import figure_files
from rnbench.reporting.html.report import transfer_paths
from rnbench.reporting.html.report.page import Report
from tests import studies
from tests.messy import campaign
from tests.reporting.html.test_browser import draw_everything, labels, rows_of
from tests.rig import Rig


@pytest.fixture(scope="module")
def data():
    return Rig(top=60, seats=2, seconds=4, tied=True).dataset(range(10), speeds=(1.0, 2.0))


@pytest.fixture(scope="module")
def study(tmp_path_factory, data):
    return studies.run(tmp_path_factory.mktemp("paths"), data, models=["mean"])


@pytest.fixture(scope="module")
def found(data):
    return rnbench.paths(data)


def test_bars_and_colours_show_the_numbers_of_the_tables(visit, study, found):
    page = visit(study.folder / "report.html")
    draw_everything(page)
    boom = found.bands.query("target == 'seat 1' and band == 'boom'")
    plot = page.locator("#chart-rig-paths-seat-1-bands .plot").first
    ticks = labels(plot, "x")
    ends = (
        plot.locator(".mark-rule.role-mark")
        .first.locator("line")
        .evaluate_all("all => all.map(x => x.getBoundingClientRect())")
    )
    read = np.polyval(np.polyfit(list(ticks.values()), list(ticks), 1), [each["right"] for each in ends])
    # The wind is loud at the higher speed, so the band is not ranked, and its bars are in the order of the names.
    assert not boom["ranked"].any() and "Hz, not ranked" in page.locator("#paths").text_content()
    assert read == pytest.approx(boom.sort_values("part")["level"], abs=0.2)
    assert [row[1:3] for row in rows_of(page.locator("#table-rig-paths-seat-1-bands"))[: len(boom)]] == [
        [part, f"{level:.1f}"] for part, level in zip(boom["part"], boom["level"], strict=True)
    ]

    colours = page.locator("#chart-rig-paths-seat-1-map .mark-rect.role-mark path").evaluate_all(
        "all => all.map(each => Number(each.getAttribute('fill').match(/\\d+/g)[1]))"
    )
    parts = found.bands.query("target == 'seat 1' and band == 'overall dB(A)'")["part"]
    levels = found.lines.query("target == 'seat 1'").pivot(index="part", columns="freq", values="level").loc[parts]
    measured = found.line_totals.query("target == 'seat 1'")["measured"]
    assert np.corrcoef(colours, np.vstack([measured, levels]).ravel())[0, 1] > 0.98  # green rises along the scale
    text = page.locator("#paths").text_content()
    assert "front arm cannot be separated from front link" in text and "No real car has tested" in text
    assert "Add a triaxial accelerometer" in text
    assert "Pressure, dB re 20 µPa" in page.locator("#chart-rig-paths-seat-1-map .role-legend").text_content()


def test_exports_have_the_numbers_and_the_caveat(study, found, tmp_path):

    rnbench.report(study.folder, tables=tmp_path / "tables")
    table, own = pd.read_csv(tmp_path / "tables/rig-paths-seat-0-bands.csv"), found.bands.query("target == 'seat 0'")
    np.testing.assert_allclose(table["Level, dB"], own["level"], atol=1e-3)
    assert table["90 % interval from"].isna().tolist() == np.isinf(own["low"]).tolist() and np.isinf(own["low"]).any()
    totals = pd.read_csv(tmp_path / "tables/rig-paths-seat-0-coherence.csv")
    np.testing.assert_allclose(totals["Unexplained, %"], 100 * found.band_totals["unexplained"][:2], atol=0.01)
    assert "No real car" in (tmp_path / "tables/rig-paths-seat-0-bands.md").read_text()
    figures = Report(study).figures()
    files = figure_files({name: figures[name] for name in ("rig-paths-seat-1-map", "rig-paths-seat-1-bands-a")})
    for name in [name for name in files if name.endswith(".svg")]:
        assert all(words in files[name].decode() for words in ("seat 1", "rear beam", "No real car"))


def test_a_large_dataset_is_cut_and_says_so(study, monkeypatch):

    monkeypatch.setattr(transfer_paths, "_MAX_SPECTRAL_VALUES", 100)
    page = Report(study).page()
    assert "16 of the 20 runs" in page and "Only 1 of the 2 targets" in page and "rig-paths-seat-1" not in page


def test_chosen_runs_are_spread_over_builds_and_conditions():
    data = campaign(speeds=(50, 50, 80))
    chosen = data.take(transfer_paths.balanced_runs(data, np.arange(len(data)), 32))
    assert set(np.unique(chosen.group, return_counts=True)[1]) == {2} and set(np.bincount(chosen.setting)) == {8}
    assert len(set(zip(chosen.group, chosen.setting, strict=True))) == 32
