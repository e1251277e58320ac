"""What-if answers for a campaign that has microphones and design factors, but no parts or sensors."""

import numpy as np
import pytest

import rnbench

FREQ = np.arange(20.0, 301, 10)
TYRE = np.array(list("ABCBCACABACB"))
PRESSURE = np.array([2.2, 2.4, 2.6, 2.6, 2.2, 2.4, 2.4, 2.6, 2.2, 2.2, 2.6, 2.4])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Tyre B is 3 dB louder than the others, and the pressure does nothing."""
    y = np.random.default_rng(0).normal(55, 0.5, (12, len(FREQ))) + 3 * (TYRE == "B")[:, None]
    path = tmp_path_factory.mktemp("tyres") / "tyres.model"
    rnbench.fit(rnbench.Dataset(None, y, FREQ, range(12), factors={"Tyre": TYRE, "Pressure [bar]": PRESSURE}), out=path)
    return path


def test_a_change_of_tyre_has_its_known_effect(model):
    table = rnbench.whatif(model, build="0", set={"Tyre": "B"})
    np.testing.assert_allclose(table["effect"], 3, atol=0.4)
    assert set(table["verdict"]) == {"louder"} and ((table["low"] < 3) & (table["high"] > 3)).all()


def test_without_changes_the_design_factors_are_ranked(model):
    verdicts = rnbench.whatif(model, build="1").query("band == 'rumble'").set_index("part")["verdict"]
    assert verdicts.to_dict() == {
        "Tyre = A": "quieter",
        "Tyre = C": "quieter",
        "Pressure = 2.2 bar": "cannot tell",
        "Pressure = 2.6 bar": "cannot tell",
    }


def test_spectra_and_limits_follow_the_tyre(model):
    variant = rnbench.Variant(model, build="1", set={"Tyre": "A"})
    assert variant.spectra()["predicted"].mean() == pytest.approx(55, abs=0.3)
    (row,) = variant.against({"rumble": 66.5}).to_dict("records")  # Ten lines of 55 dB make 65 dB.
    assert row["probability"] > 0.95 and row["start_probability"] < 0.05


def test_the_commands(model, cli):
    assert "Tyre = B" in cli("whatif", model, "--out", "review.html").stdout
    assert "What each design factor would do" in rnbench.Variant(model, set={"Tyre": "C"}).page({"rumble": 66})
    assert "this model has none" in cli("suggest", model).stderr
