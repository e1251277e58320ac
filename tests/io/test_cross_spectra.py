from itertools import combinations

import numpy as np
import pytest
from scipy import signal

import rnbench
from rnbench.data import cross_spectra
from rnbench.io.campaign.cross_power import signal_cross_spectra
from rnbench.io.draft.loads import proposed_points
from tests.io.writing import FREQ, PLAIN, imported, uff58, write

RATE, NAMES = 256, ["a", "b", "c", "mic"]
THREE = np.arange(3)


def signals(seed=0):
    noise = np.random.default_rng(seed).normal(size=(4, 8 * RATE))
    return noise + np.array([np.roll(noise[0], delay) for delay in (0, 2, 5, 9)])


def function(name, values, **fields):
    unit, code = ("Pa", 15) if name == "mic" else ("m/s2", 12)
    return uff58(values, **{"name": name, "unit": unit, "code": code, "binary": True, "double": True} | fields)


def recording(rows=range(4), seed=0, **fields):
    timing = {"function": 1, "start": 0.0, "step": 1 / RATE} | fields
    return b"".join(function(NAMES[row], signals(seed)[row], **timing) for row in rows)


def scipy_cross(seed=0):
    freq, density = signal.csd(signals(seed)[:, None], signals(seed)[None], RATE, nperseg=RATE // 2)
    return 2 * np.moveaxis(density[..., np.isin(freq, FREQ)], 2, 0)


def assert_as_scipy(found, row=0, seed=0):
    power = np.einsum("laa->la", scipy_cross(seed)).real
    expected = scipy_cross(seed) / np.sqrt(power[:, None] * power[..., None])
    np.testing.assert_allclose(found.coherency_matrix(row, THREE), expected[:, :3, :3], atol=1e-6)
    np.testing.assert_allclose(found.target_coherency(row, THREE), expected[:, :3, 3], atol=1e-6)


def campaign(folder, *contents, **fields):
    for build, content in enumerate(contents):
        write(folder / f"B{build}.uff", content)
    return imported(folder, **{"runs": {"files": "{build}.uff"}, "target": "mic"} | fields)


def test_cross_spectra_and_coherence_match_scipy(tmp_path):
    np.testing.assert_allclose(signal_cross_spectra(list(signals()), [RATE] * 4, FREQ), scipy_cross(), rtol=1e-10)
    found = campaign(tmp_path, recording(), recording([3, 2, 0, 1], seed=1)).dataset.cross
    assert_as_scipy(found, row=1, seed=1)
    freq, expected = signal.coherence(signals()[:3], signals()[3], RATE, nperseg=RATE // 2)
    np.testing.assert_allclose(
        np.abs(found.target_coherency(0, THREE).T) ** 2, expected[:, np.isin(freq, FREQ)], atol=1e-6
    )


def test_a_microphone_at_a_higher_rate_is_still_simultaneous(tmp_path):
    fast = function("mic", signal.resample(signals()[3], 32 * RATE), function=1, start=0.0, step=1 / (4 * RATE))
    own, same = (campaign(tmp_path, each).dataset.cross for each in (recording(THREE) + fast, recording()))
    np.testing.assert_allclose(own.with_targets, same.with_targets, atol=1e-3)


def test_a_reversed_direction_is_turned_back(tmp_path):
    turned = function("a", -signals()[0], function=1, start=0.0, step=1 / RATE, direction=-3)
    assert_as_scipy(campaign(tmp_path, turned + recording([1, 2, 3]), channels=NAMES[:3]).dataset.cross)


def test_files_are_never_taken_as_simultaneous(tmp_path):
    for name, rows in (("one", [0, 1]), ("two", [2, 3])):
        write(tmp_path / name / "B1_1.uff", recording(rows))
    runs = [{"files": name + "/{build}_{run}.uff"} for name in ("one", "two")]
    result = imported(tmp_path, runs=runs, target="mic")
    assert result.dataset.cross.channels.tolist() == [2]
    assert "These were not recorded with the others, and have no cross-spectra: a, b." in result.notes


@pytest.mark.parametrize("apart", [{"start": 20.0}, {"date": "03-Mar-26 10:00:00"}])
def test_signals_of_one_file_that_start_apart_are_not_simultaneous(tmp_path, apart):
    result = campaign(tmp_path, recording(THREE) + recording([3], **apart))
    assert result.dataset.cross is None and any("no target recorded with an input" in note for note in result.notes)


def test_runs_with_gaps(tmp_path):
    silent = function("b", np.zeros(8 * RATE), function=1, start=0.0, step=1 / RATE)
    contents = recording(), recording([0, 2, 3], seed=1) + silent, recording(THREE, seed=2), recording(seed=3)
    found = campaign(tmp_path, *contents).dataset.cross
    assert np.argwhere(~found.recorded).tolist() == [[1, 1]] and np.argwhere(~found.heard).tolist() == [[2, 0]]
    assert np.isfinite(found.pairs).all() and np.isfinite(found.with_targets).all()


@pytest.mark.parametrize("fields", [{"cross_spectra": False}, {"version": 1}])
def test_they_can_be_left_out(tmp_path, fields):
    assert campaign(tmp_path, recording(), **fields).dataset.cross is None


def exports(pairs, gain=1.0, unit="NONE"):
    matrices = scipy_cross()
    autos = [function(name, matrices[:, index, index].real) for index, name in enumerate(NAMES)]
    crosses = [
        function(NAMES[b], gain * matrices[:, a, b], function=3, reference=NAMES[a], unit=unit) for a, b in pairs
    ]
    return b"".join(autos + crosses)


POWERS = {"runs": {"files": "{build}.uff"} | PLAIN | {"spectrum": "power"}}
PAIRS = [(0, 1), (2, 0), (0, 3), (1, 2), (3, 1), (2, 3)]


def test_complete_exported_cross_spectra_are_read(tmp_path):
    assert_as_scipy(campaign(tmp_path, exports(PAIRS), **POWERS).dataset.cross)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (exports(PAIRS[1:]), "lacking that of a and b"),
        (exports(PAIRS, gain=2), "do not fit their autopowers"),
        (exports(combinations(range(4), 2), gain=0.1, unit="g*Pa"), "units"),
    ],
    ids=["incomplete", "scaled", "units"],
)
def test_other_exported_cross_spectra_are_left_out_with_the_reason(tmp_path, content, reason):
    result = campaign(tmp_path, content, **POWERS)
    assert result.dataset.cross is None and any(reason in note for note in result.notes)


@pytest.mark.parametrize("signals_first", [True, False])
def test_unusable_exported_cross_spectra_do_not_displace_a_recording(tmp_path, signals_first):
    write(tmp_path / "signals" / "B1_1.uff", recording([0, 3]))
    autopowers = b"".join(function(name, np.ones(len(FREQ))) for name in ("b", "c", "seat"))
    incomplete = function("b", np.full(len(FREQ), 0.1j), function=3, reference="c", unit="NONE")
    write(tmp_path / "powers" / "B1_1.uff", autopowers + incomplete)
    runs = [{"files": "signals/{build}_{run}.uff"}, POWERS["runs"] | {"files": "powers/{build}_{run}.uff"}]
    result = imported(tmp_path, runs=runs if signals_first else runs[::-1], target=["mic", "seat"])
    assert [result.dataset.channels[index].name for index in result.dataset.cross.channels] == ["a"]


@pytest.mark.parametrize(("limit", "kept"), [(18, [0, 1, 2]), (17, [0, 2]), (8, None)])
def test_past_the_limit_they_are_reduced_and_then_left_out(tmp_path, monkeypatch, limit, kept):
    monkeypatch.setattr(cross_spectra, "MAX_COHERENCIES", limit * len(FREQ))
    write(tmp_path / "builds.csv", [["Build", "bush [N/mm]"], ["B0", 100], ["B1", 200], ["B2", 300]])
    parts = {"build_sheet": "builds.csv", "parts": [{"name": "bush", "at": ["a", "c"]}]}
    result = campaign(tmp_path, *(recording(seed=seed) for seed in range(3)), **parts)
    assert (result.dataset.cross and result.dataset.cross.channels.tolist()) == kept
    assert any("would hold over" in note for note in result.notes) == (limit < 18)
    if kept:
        expected = cross_spectra.coherency(scipy_cross())[:, kept, 3]
        np.testing.assert_allclose(result.dataset.cross.target_coherency(0, np.array(kept)), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("part", "points"),
    [
        ("front arm rear bush", ["FL", "FR"]),
        ("Rear left damper", ["RL"]),
        ("Querlenker hinten", ["RL", "RR"]),
        ("engine mount", []),
    ],
)
def test_the_draft_proposes_what_loads_a_part(part, points):
    assert proposed_points(part, ["FL_x", "FL_z", "FR_z", "RL:+Z", "RR z", "floor"]) == points


def test_simulated_signals_import_as_the_simulated_dataset(tmp_path):
    simulated = rnbench.write_exports(tmp_path, "paths", builds=2)
    dataset = rnbench.import_campaign(write(tmp_path / "car.yaml", rnbench.draft_manifest(tmp_path))).dataset
    order = np.array([[each.name for each in dataset.channels].index(own.name) for own in simulated.channels[:12]])
    np.testing.assert_allclose(dataset.y, simulated.y, atol=1e-3)
    np.testing.assert_allclose(
        dataset.cross.coherency_matrix(1, order), simulated.cross.coherency_matrix(1, np.arange(12)), atol=1e-5
    )
    assert dataset.channels[-1].at == ("left rear knuckle", "right rear knuckle")
