"""The probability of meeting a limit, on data whose errors are known."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import rnbench
from rnbench import Channel, Dataset
from rnbench.decisions.limit_check import LimitCheck

FREQ = np.arange(20.0, 141, 2)


def variant_of(spectra, builds, **options):
    """Fit the mean to `spectra`, [runs, targets, lines], with one part that has no effect."""
    stiffness = 120 + np.random.default_rng(1).normal(0, 2, builds.max() + 1)[builds]
    inputs = stiffness[:, None, None] + FREQ / 300
    channels = [Channel("bush", "stiffness", "dB re 1 N/m", part="bush")]
    targets = [Channel(name, unit="dB re 20 uPa") for name in ("Driver", "Rear")]
    dataset = Dataset(inputs, spectra, FREQ, builds, channels=channels, target=targets, **options)
    return rnbench.Variant(rnbench.fit(dataset, "mean"))


def curve_above_prediction(variant, offset):
    spectra = variant.spectra()
    return pd.DataFrame(
        {"Narrow band": spectra["freq"], "Seat": spectra["target"], "Limit": spectra["predicted"] + offset}
    )


def test_the_table_states_the_weighting_of_its_margin():
    spectra = np.random.default_rng(0).normal(60, 1, (8, 2, len(FREQ)))
    limit = pd.DataFrame({"Band": ["boom", "overall dB(A)"], "Driver": [50, 90], "Rear": [90, 30]})
    table = variant_of(spectra, np.arange(8)).against(limit)
    assert table["worst"].tolist() == ["boom", "overall dB(A)"]
    assert table["weighting"].tolist() == ["none", "A"]


def test_memory_is_at_most_linear_in_the_number_of_conditions():
    peaks = []
    for count in (3, 9):
        speeds = 30 + 10 * np.arange(count)
        spectra = np.random.default_rng(0).normal(60, 1, (6 * count, 2, len(FREQ)))
        variant = variant_of(spectra, np.arange(6).repeat(count), conditions={"speed [km/h]": np.tile(speeds, 6)})
        rows = [(speed, frequency, 70) for speed in speeds for frequency in (20, 140)]
        tracemalloc.start()
        table = variant.against(pd.DataFrame(rows, columns=["Speed", "Narrow band", "Limit"]))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert len(table) == 2 * count
    assert peaks[1] < 3 * peaks[0]


def test_a_seat_that_is_often_missing_has_the_same_probability():
    # Both seats are 1 dB too loud or too quiet in alternate builds, so their errors have the same distribution.
    levels = 60 + np.resize([1.0, -1.0], 48)
    spectra = levels[:, None, None] + np.random.default_rng(0).normal(0, 0.01, (48, 2, len(FREQ)))
    spectra[np.arange(48) % 4 >= 2, 1] = np.nan
    variant = variant_of(spectra, np.arange(48))
    driver, rear = variant.against(curve_above_prediction(variant, 0.7))["probability"]
    assert 0.6 < driver < 0.95
    assert rear == pytest.approx(driver, abs=0.04)


def test_errors_at_high_frequencies_do_not_reach_the_lowest_lines():
    # The lines below 80 Hz scatter by 0.1 dB, and those above by 3 dB.
    rng = np.random.default_rng(0)
    low_error, high_error = rng.normal(0, 1, (2, 24, 2, 1))
    spectra = 60 + np.where(FREQ < 80, 0.1 * low_error, 3 * high_error) + rng.normal(0, 0.001, (24, 2, len(FREQ)))
    variant = variant_of(spectra, np.arange(24))
    limit = curve_above_prediction(variant, 0.6)
    assert (variant.against(limit.query("`Narrow band` < 40"))["probability"] > 0.97).all()
    assert (variant.against(limit.query("`Narrow band` > 120"))["probability"] < 0.65).all()


@pytest.mark.parametrize(("rear_sign", "expected"), [(1, 0.5), (-1, 0.0)])
def test_the_probability_for_all_seats_follows_how_their_errors_go_together(rear_sign, expected):
    rng = np.random.default_rng(0)
    spectra = 60 + rng.normal(0, 1, (24, 1, 1)) * [[1], [rear_sign]] + rng.normal(0, 0.01, (24, 2, len(FREQ)))
    variant = variant_of(spectra, np.arange(24))
    levels = variant.fitted.schema.levels(variant.spectra()["start"].to_numpy().reshape(2, -1))[:, 0]
    check = LimitCheck(variant, pd.DataFrame({"Band": ["boom"], "Driver": levels[0], "Rear": levels[1]}))
    assert check.probability(variant.design) == pytest.approx(expected, abs=0.08)
