"""The page of a design review, read in Chromium and checked against the tables."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnbench
from tests.messy import FREQ, campaign
from tests.reporting.html.test_browser import PHONE, draw_everything, labels, rows_of
from tests.rig import Rig

VERSION_1 = Path(__file__).parents[2] / "stored" / "v1" / "ridge.model"


@pytest.fixture(scope="module")
def model():
    return rnbench.fit(campaign(), "ridge-per-line")


@pytest.fixture
def show(visit, tmp_path):
    def show(text, **device):
        (tmp_path / "review.html").write_text(text, encoding="utf-8")
        draw_everything(page := visit(tmp_path / "review.html", **device))
        return page

    return show


def figures(rows, *names, spec="+z.2f"):
    return [[format(value, spec) for value in row] for row in rows[list(names)].to_numpy()]


def drawn(plot):
    """The heights of each line's points, read off the axis."""
    ticks = labels(plot, "y")
    heights = plot.locator(".mark-line path").evaluate_all(
        """all => all.map(line => line.getAttribute('d').match(/,[-\\d.]+/g)
             .map(y => Number(y.slice(1)) + line.getScreenCTM().f))"""
    )
    return [np.polyval(np.polyfit(list(ticks.values()), list(ticks), 1), own) for own in heights]


def test_its_numbers_are_those_of_the_tables(cli, show, model):
    model.save("car.model")
    Path("limit.csv").write_text("Resolution: 1 Hz\nFrequency [Hz],Limit [dB(A)]\n100,52\n300,50\n")
    asked = ["--scale", "mount=0.7", "--set", "Tyre=A", "--build", "V0-2", "--limit", "limit.csv"]
    assert cli("whatif", "car.model", *asked, "--out", "page.html").exit_code == 0
    page = show(Path("page.html").read_text(encoding="utf-8"))
    variant = rnbench.Variant(model, {"mount": 0.7}, set={"Tyre": "A"}, build="V0-2")
    against, effects = variant.against("limit.csv"), variant.effects()

    rows = rows_of(page.locator("#table-limit"))
    assert [row[:3] for row in rows] == [[a, f"{b:g}", c] for a, b, c in against[["target", "speed", "road"]].values]
    assert [row[4:7:2] for row in rows] == figures(against, "start_margin", "margin", spec="+z.1f")
    assert [row[5] for row in rows] == [f"{100 * each:.0f}" for each in against["probability"]]
    assert [row[2:5] for row in rows_of(page.locator("#table-effects"))] == figures(effects, "effect", "low", "high")
    ranking = variant.effects(ranking=True).query("target == 'rear'")
    assert [row[3:6] for row in rows_of(page.locator("#table-ranking-1"))] == figures(ranking, "effect", "low", "high")
    best = rnbench.suggest(model, build="V0-2", limit="limit.csv", change=3)
    assert [row[2:5] for row in rows_of(page.locator("#table-sets"))] == figures(best, "effect", "low", "high")
    assert rows_of(page.locator("#table-costs"))[0] == ["driver, rumble", *np.ravel(figures(best, "driver, rumble"))]
    answer = page.locator("#answer").inner_text()
    for words in ("mount x 0.7, Tyre = A", "V0-2", "chance of passing", f"{effects['effect'].iloc[-1]:+.2f} dB"):
        assert words in answer
    assert "simulated" not in page.locator("main").inner_text() and not page.locator("#paths").count()

    spectra = variant.spectra().query("target == 'rear'")
    start, changed = drawn(page.locator("#chart-spectra .plot").last)
    assert np.abs([start - spectra["start"], changed - spectra["predicted"]]).max() < 0.2
    # Against the limit, a line of 10 Hz is A-weighted and scaled to 1 Hz, at the loudest condition.
    assert page.locator("#chart-limit h4").last.inner_text() == "rear, speed 80 km/h, road rough"
    start, changed, limit = drawn(page.locator("#chart-limit .plot").last)
    loudest = rnbench.Variant(model, build="V0-2", at={"speed": 80, "road": "rough"}).spectra()
    level = loudest.query("target == 'rear' and freq == 100")["start"].item()
    assert start[0] == pytest.approx(level - 19.1 - 10, abs=0.4)
    assert limit == pytest.approx(np.interp(FREQ[FREQ >= 100], [100, 300], [52, 50]), abs=0.2)
    assert (limit - changed).min() == pytest.approx(against.query("target == 'rear'")["margin"].min(), abs=0.2)


def test_on_a_phone_with_paths_twins_and_hostile_names(show, hostile_name):
    data = Rig(top=70, seconds=4, tied=True).dataset(range(10), speeds=(1.0, 2.0))
    channels = [replace(own, part=hostile_name) if own.part == "rear arm" else own for own in data.channels]
    target, builds = replace(data.targets[0], name=f"={hostile_name}"), np.char.add(data.group, hostile_name)
    model = rnbench.fit(data.rebuild(channels=channels, target=target, group=builds, simulated=True), "paths")
    asked = {"build": builds[0], "at": {"speed": 120}}
    limit = pd.DataFrame({"Band": [hostile_name], "Low [Hz]": [30], "High [Hz]": [50], "Limit [dB]": [65]})
    page = show(rnbench.Variant(model, {"front arm": 0.8}, **asked).page(limit), **PHONE)
    assert "cannot be told: not varied on its own" in page.locator("#answer").inner_text()
    assert "cannot tell what the changes do" in page.locator(".headline").inner_text()
    assert hostile_name in page.locator("#answer").inner_text() and page.locator(".badge").inner_text() == "simulated"
    assert "cannot tell the effect of front arm, front link" in page.locator("#ranking").inner_text()
    bands = rnbench.paths(model, **asked).bands
    assert [row[1:3] for row in rows_of(page.locator("#table-paths-bands"))] == [
        [part, f"{level:.1f}"] for part, level in zip(bands["part"], bands["level"], strict=True)
    ]
    assert page.locator("img").count() == 0 and page.evaluate("document.documentElement.scrollWidth") == 390


def test_without_changes_or_a_limit_the_best_set_is_the_answer(model):
    page, best = rnbench.Variant(model).page(), rnbench.suggest(model, change=3).iloc[0]
    assert f'"headline">The best set found is bush x {best["bush"]:.2f}; mount x {best["mount"]:.2f}' in page
    assert "Nothing is changed" in page and 'id="limit"' not in page and 'id="effects"' not in page


def test_a_factor_can_change_where_no_part_can():
    model = rnbench.fit(campaign(parts=np.zeros((16, 3))), "ridge-per-line")
    page = rnbench.Variant(model, set={"Tyre": "B"}).page()
    assert '"headline">Overall, the changes make it louder at driver and rear.' in page
    assert "There is no set to suggest" in page and "cannot tell the effect of bush, mount, idle" in page


def test_a_version_1_model_says_why_it_has_no_spectra():
    part = rnbench.load_model(VERSION_1).about.parts[0]
    variant = rnbench.Variant(VERSION_1, {part: 0.8})
    page = variant.page({"overall dB(A)": 70})
    assert "from an earlier rnbench" in page and 'id="chart-spectra"' not in page and 'id="limit"' not in page
    assert f"{variant.effects()['effect'].iloc[-1]:+z.2f} dB" in page


def test_the_spectra_are_not_lost_to_the_table_of_the_limit(cli):
    result = cli("whatif", VERSION_1, "--limit", "limit.csv", "--out", "a.csv", "--spectra", "a-limit.csv")
    assert result.exit_code == 2 and "the same file" in result.output
