import re
from dataclasses import replace

import numpy as np
import pytest

import rnbench
from rnbench.datasets.simulator.programme import with_gaps
from rnbench.preprocessing import suitability
from rnbench.preprocessing.quality import check_quality
from tests.io import campaigns
from tests.io.writing import imported, wide, write


@pytest.fixture
def data():
    return rnbench.simulate("einn", builds=12, runs=3)


def findings(data):
    return check_quality(data).findings["message"].tolist()


def test_a_sound_campaign_has_no_findings(data):
    assert findings(data) == []


def test_repeatability_is_the_scatter_within_builds():
    rng = np.random.default_rng(0)
    y = 60 + 5 * rng.normal(size=(40, 200)).repeat(2, axis=0) + 0.7 * rng.normal(size=(80, 200))
    data = rnbench.Dataset(y[:, None], y, np.arange(200), np.arange(40).repeat(2))
    assert check_quality(data).repeatability == pytest.approx(0.7, abs=0.02)
    assert np.isnan(check_quality(rnbench.simulate()).repeatability)


@pytest.mark.parametrize(("offset", "hint"), [(3.01, "peak taken for RMS"), (-19.83, "g taken for m/s²")])
def test_a_run_that_is_off(data, offset, hint):
    data.X[4, :6] += offset
    (message,) = findings(data)
    assert message.startswith("Run B02-2 is") and hint in message


@pytest.mark.parametrize("noise", [0.1, 0.6])
def test_the_sound_run_is_not_blamed_for_faults_in_both_of_its_repeats(noise):
    y = np.random.default_rng(0).normal(60, noise, (18, 80))
    y[1, :20] += 12
    y[2, 60:] += 12
    X = np.random.default_rng(1).normal(100, 0.1, (18, 1, 80))
    outliers = check_quality(rnbench.Dataset(X, y, np.arange(20, 180, 2), np.arange(6).repeat(3))).outliers
    rows = outliers.sort_values("name")[["name", "from_hz", "to_hz"]]
    assert rows.to_numpy().tolist() == [["Run 1", 20, 58], ["Run 2", 140, 178]]


def test_a_whole_build_that_is_off(data):
    data.X[3:6, 0] += 19.83
    (message,) = findings(data)
    assert message.startswith("Build B02 is") and "above the other builds in left front knuckle x" in message


def test_dead_channels(data):
    data.X[:, 1] -= 60
    data.X[7, 2] -= 50
    table = check_quality(data).findings
    assert table["check"].tolist() == ["dead", "dead"]
    assert "left front knuckle y is" in table["message"][0] and "Run B03-2" in table["message"][1]


def test_duplicated_channels_and_runs(data):
    data.X[:, 1] = data.X[:, 0] + 0.5
    data.y[1] = data.y[0]
    channels, runs = findings(data)
    assert channels.startswith("left front knuckle x and left front knuckle y hold the same spectrum in B01-1")
    assert runs == "Runs B01-1 and B01-2 hold the same spectrum for driver's ear."


def test_parts_that_never_vary_or_vary_together(data):
    data.X[:, 6:9] = data.X[0, 6:9]
    data.X[:, 9:12] = 200 - data.X[:, 12:15]
    never, together = findings(data)
    assert never.startswith("front lower arm front bushing is the same in every build")
    assert together.startswith("front lower arm rear bushing and front strut always change together")


@pytest.mark.parametrize("unit", ["N/mm", ""])
def test_parts_are_checked_if_their_tables_are_linear_or_have_no_unit(data, unit):
    data.X[:, 6:9] = data.X[0, 6:9]
    data.X[:, 9:12] = 200 - data.X[:, 12:15]
    expected = findings(data)
    channels = list(data.channels)
    for index in range(6, 15):
        channels[index] = replace(channels[index], quantity="stiffness", unit=unit)
    if unit:
        data.X[:, 6:15] = 10 ** (data.X[:, 6:15] / 20) / 1000
    assert len(expected) == 2
    assert findings(data.rebuild(channels=channels)) == expected


@pytest.fixture(scope="module", params=["simulated", "made up"])
def programme(request):
    return campaigns.made_up(0) if request.param == "made up" else rnbench.simulate("campaign", gaps=False)


def test_clean_campaigns_with_gaps_seldom_raise_a_warning():
    assert sum(bool(findings(with_gaps(campaigns.made_up(seed), seed))) for seed in range(20)) <= 2
    assert findings(rnbench.simulate("campaign", builds=8)) == []


@pytest.mark.parametrize("scope", ["run", "build", "all"])
@pytest.mark.parametrize("fault", list(campaigns.FAULTS)[:-1])
def test_a_fault_in_part_of_the_spectrum(programme, fault, scope):
    faulty, channel, who = campaigns.planted(programme, fault, scope)
    messages = set(findings(faulty)) - set(findings(programme))
    assert messages and all(channel in message and who in message for message in messages)


def test_a_finding_says_where_the_fault_is_and_how_large():
    data = campaigns.made_up(0)
    data.Y[10:12, 1, data.freq < 100] += 15
    (message,) = set(findings(data)) - set(findings(campaigns.made_up(0)))
    size = re.fullmatch(r"Runs P1-asphalt-50-0 and P1-asphalt-50-1 are (\S+) dB above .* 7, from 20 to 98 Hz.", message)
    assert float(size[1]) == pytest.approx(15, abs=1.5)


def test_repeats_are_runs_at_the_same_set_conditions():
    data, truth = campaigns.made_up(0), np.sqrt(campaigns.SCATTER**2 + 2 * campaigns.GAINS**2)
    data.Y[:] += 0.3 * np.array(data.conditions["air [°C]"])[:, None, None]
    assert check_quality(with_gaps(data, seed=0)).repeatability == pytest.approx(truth, rel=0.05)


def test_a_factor_that_changes_with_a_part(data):
    stiff = np.arange(len(data)) < 18
    data.X[:, 6:9] = data.X[0, 6:9] + 3 * stiff[:, None, None]
    (message,) = findings(data.rebuild(factors={"Tyre": np.where(stiff, "X", "Y")}))
    assert message.startswith("front lower arm front bushing and Tyre always change together")


def test_decibels_read_as_pascals(data):
    data.y[:] = 20 * np.log10(data.y / 2e-5)
    assert "unlike a vehicle" in findings(data)[0]


def test_building_every_design_twice_does_not_confound_its_parts():
    data = rnbench.simulate("einn", builds=16, runs=2)
    names = [f"B{row // 2 + 1}{'ab'[row % 2]}" for row in range(32)]
    assert findings(data.rebuild(group=names, sample=names)) == []


def test_parts_that_all_change_together_get_one_finding(data):
    is_stiff = np.arange(len(data)) < 18
    data.X[:, 6:15] = data.X[0, 6:15] + 3 * is_stiff[:, None, None]
    (message,) = findings(data)
    assert message.startswith("front lower arm front bushing, front lower arm rear bushing and front strut always")


def test_a_part_that_changes_only_in_shape_is_not_called_constant(data):
    slopes = np.repeat(np.arange(12), 3)[:, None, None]
    data.X[:, 6:9] = data.X[0, 6:9] + slopes * np.linspace(-0.5, 0.5, len(data.freq))
    assert findings(data) == []


@pytest.mark.parametrize(("tone", "step", "is_hum"), [(50, 2, True), (50, 4, True), (60, 4, True), (54, 4, False)])
def test_only_a_tone_at_a_mains_frequency_is_called_hum(tmp_path, tone, step, is_hum):
    time = np.arange(8192) / 1024
    samples = np.random.default_rng(0).normal(0, 0.1, len(time)) + np.sin(2 * np.pi * tone * time)
    write(tmp_path / "B1.csv", wide({"ear [Pa]": samples}, time, "Time [s]"))
    result = imported(tmp_path, frequencies={"start": 20, "stop": 200, "step": step}, runs={"files": "{build}.csv"})
    assert [f"a tone at {tone} Hz" in message for message in result.dataset.findings] == [True] * is_hum


def test_the_modes_of_a_measured_plate_are_neither_hum_nor_a_gain_step(shared_data):
    messages = findings(rnbench.load_dataset(shared_data / "measured" / "plate.parquet"))
    assert len(messages) <= 5
    assert not [message for message in messages if message.startswith("In most runs")]


def test_the_faults_of_a_rotor_rig_give_a_handful_of_findings(shared_data):
    rotor = rnbench.load_dataset(shared_data / "measured" / "rotor.parquet")
    assert 1 <= len(findings(rotor)) <= 5
    assert len(rotor.findings) == 31
    assert len(suitability.findings(rotor)) == 2


def test_many_runs_with_one_fault_get_one_finding_and_are_all_on_the_page(data, tmp_path):
    rows = [0, 4, 8, 9, 13, 17]
    data.X[rows, 0] += 19.83
    (message,) = findings(data)
    assert message.startswith("6 runs differ from their peers over the whole spectrum") and "g taken for" in message
    outliers = check_quality(data).outliers
    assert set(outliers["name"]) == {f"Run {name}" for name in data.sample[rows]}
    np.testing.assert_allclose(outliers["deviation"], 19.83, atol=1.5)
    rnbench.write_quality_page(data, tmp_path / "quality.html")
    section = (tmp_path / "quality.html").read_text(encoding="utf-8").partition("Outlying runs and builds")[2]
    assert all(name in section for name in outliers["name"])


def test_outliers_do_not_depend_on_the_order_of_the_runs():
    data = campaigns.made_up(0)
    data.Y[::19, 0] += np.arange(1, 7)[:, None]
    outliers = check_quality(data).outliers
    shuffled = check_quality(data.take(np.random.default_rng(0).permutation(len(data)))).outliers
    assert 0 < len(outliers) < 6
    np.testing.assert_allclose(shuffled["deviation"], outliers["deviation"])
