from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnbench
from tests.rig import PARTS, Rig

RIG = Rig(top=70)


@pytest.fixture(scope="module")
def data():
    return RIG.dataset(range(12))


def by_part(table, column, band="boom"):
    return table.query("band == @band").set_index("part")[column][list(PARTS)].to_numpy()


def test_contributions_are_those_of_the_parts_alone(data):
    found, truth = rnbench.paths(data, build="b3"), RIG.true_contributions(3)
    *parts, wind = 10 * np.log10(np.sum(10 ** (truth[:, RIG.freq < 60] / 10), axis=1))
    assert np.abs(by_part(found.bands, "level") - parts).max() < 2
    assert ((by_part(found.bands, "low") < parts) & (parts < by_part(found.bands, "high"))).all()
    loudest_two = np.argsort(parts)[-2:]
    assert (by_part(found.bands, "high") - by_part(found.bands, "low"))[loudest_two].max() < 4
    assert not found.bands["note"].any()
    by_line = found.lines.pivot(index="part", columns="freq", values="level").loc[list(PARTS)]
    assert np.median(np.abs(by_line - truth[:-1])) < 1.5
    total = found.band_totals.iloc[0]
    assert total["unexplained"] == pytest.approx(10 ** ((wind - total["measured"]) / 10), abs=0.03)


def test_multiple_coherence_is_that_of_scipys_cross_spectra(data):
    cross = np.moveaxis(RIG.cross(RIG.signals(3)), 2, 0)
    expected = 1 - 1 / (cross[:, -1, -1] * np.linalg.inv(cross)[:, -1, -1]).real
    np.testing.assert_allclose(rnbench.paths(data, build="B3").line_totals["coherence"], expected, atol=1e-3)


def test_parts_that_always_changed_together_are_not_told_apart():
    found = rnbench.paths(Rig(top=70, tied=True).dataset(range(12))).bands
    notes = ["cannot be separated from front link", "cannot be separated from front arm", "", "", ""]
    assert by_part(found, "note").tolist() == notes
    assert np.isinf(by_part(found, "low")).tolist() == [True, True, False, False, False]


def test_sensors_that_load_no_part_are_paths_of_their_own(data):
    front_parts_only = data.rebuild(X=data.X[:, :14], channels=data.channels[:14])
    assert {"RL", "RR", "front arm"} < set(rnbench.paths(front_parts_only).bands["part"])


def test_the_command(cli):
    data = Rig(top=60, seats=2, seconds=4).dataset(range(6), speeds=(1.0, 2.0))
    rnbench.fit(data, "mean", out="car.model")
    result = cli("paths", "car.model", "--build", "B2", "--at", "speed=120", "--out", "fast.csv")
    assert "seat 1, boom 20 to 60 Hz" in result.output and "Multiple coherence" in result.output
    written, slow = pd.read_csv("fast.csv"), rnbench.paths(data, build="B2", at={"speed": 60}).bands
    assert list(written)[:6] == ["target", "band", "part", "level", "low", "high"]
    np.testing.assert_allclose(written["level"], rnbench.paths(data, build="B2", at={"speed": 120}).bands["level"])
    assert (written["level"] - slow["level"]).mean() == pytest.approx(6, abs=1)
    assert len(pd.read_csv("fast-lines.csv")) == 2 * 6 * 21 and len(pd.read_csv("fast-coherence.csv")) == 2 * (21 + 2)
    assert "No run had speed 90" in cli("paths", "car.model", "--at", "speed=90").output
    assert "'B9'" in cli("paths", "car.model", "--build", "B9").output


def test_a_model_of_levels_alone_is_refused(cli, vehicle_model):
    result = cli("paths", vehicle_model)
    assert result.exit_code == 2 and "has no cross-spectra" in result.output


@pytest.fixture(scope="module")
def coupled():
    return rnbench.simulator.CoupledCampaign(seed=3).dataset(range(8))


def test_parts_are_ranked_where_the_model_fits(data):
    tables = rnbench.paths(data)
    assert tables.bands["ranked"].all() and tables.band_totals["ranked"].all()
    assert tables.band_totals["unassigned"].max() < 0.05
    assert tables.advice() == []


def test_parts_in_series_are_not_ranked_and_the_idle_part_is_not_blamed(coupled):
    tables = rnbench.paths(coupled)
    assert not tables.bands["ranked"].any()
    assert np.isinf(tables.bands.query("part == 'rear bump stop'")["low"]).all()
    assert "force sensors" in tables.advice()[0]
    assert "every mount on the body" in tables.advice()[1]
    assert tables.advice()[0] in repr(tables)


def test_too_few_builds_to_show_a_misfit_are_not_ranked(coupled):
    tables = rnbench.paths(coupled.take(np.arange(4)))
    assert np.isinf(tables.bands["low"]).all() and not tables.bands["ranked"].any()
    assert "Test more builds" in tables.advice()[0]


def test_a_path_without_a_sensor_raises_the_upper_end_until_it_covers_the_part():
    def with_rear_sensors_elsewhere(build, signals):
        signals[6:12] = RIG.signals(build + 100)[6:12]
        return signals

    tables = rnbench.paths(RIG.dataset(range(8), edit=with_rear_sensors_elsewhere), build="B3")
    true_levels = 10 * np.log10(np.sum(10 ** (RIG.true_contributions(3)[:-1, RIG.freq < 60] / 10), axis=1))
    assert by_part(tables.bands, "level")[true_levels.argmax()] < true_levels.max() - 10
    assert (by_part(tables.bands, "high") > true_levels).all()
    assert not tables.band_totals["ranked"].any()
    assert "Add a triaxial accelerometer" in tables.advice()[0]


def test_the_command_and_the_page_decline_to_rank_and_give_advice(cli, coupled):
    rnbench.fit(coupled, "mean", out="car.model")
    output = cli("paths", "car.model", "--out", "paths.csv").output
    first_table = output[output.index("Not ranked") : output.index("Measured")]
    parts = sorted(rnbench.simulator.CoupledCampaign.parts)
    assert sorted(parts, key=first_table.index) == parts
    assert "force sensors" in output
    assert not pd.read_csv("paths.csv")["ranked"].any()
    assert "force sensors" in pd.read_csv("paths-coherence.csv")["advice"][0]

    assert cli("whatif", "car.model", "--out", "review.html").exit_code == 0
    page = Path("review.html").read_text(encoding="utf-8")
    assert "The parts are not ranked in boom" in page and "force sensors" in page
