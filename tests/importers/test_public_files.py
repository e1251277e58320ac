import numpy as np
import pytest
import pyuff

from rnbench import InputError, load_dataset
from rnbench.data.spectra import power_sum
from rnbench.importers.readers import read_curves
from tests.importers.writing import imported

REFUSED = {"testlab_geometry_only.uff": "no measurements", "dataset_milestone_in_header.uff": "cut short"}


def test_gearbox_signals_give_the_published_dataset(shared_data, tmp_path):
    runs = {"files": f"{shared_data}/gearbox/signals/*30hz{{build}}.csv", "unit": "m/s2", "rate": 1024}
    dataset = imported(tmp_path, frequencies={"start": 2, "stop": 400, "step": 2}, runs=runs, target="a1").dataset
    expected = load_dataset(shared_data / "gearbox" / "gearbox.npz")
    assert dataset.sample.tolist() == expected.sample.tolist()
    assert [f"load{build}" for build in dataset.group] == expected.group.tolist()
    np.testing.assert_allclose(dataset.X, expected.X, atol=1e-4)
    np.testing.assert_allclose(dataset.y, expected.y, atol=1e-4)


def test_each_uff_file_agrees_with_pyuff_or_is_refused_with_its_cause(shared_data):
    paths = list(shared_data.glob("uff/*/*.u*"))
    assert len(paths) == 21
    for path in paths:
        if path.name in REFUSED:
            with pytest.raises(InputError, match=REFUSED[path.name]):
                read_curves(path)
        elif path.name != "dataset58_case6_binary.unv":  # which pyuff misreads
            file = pyuff.UFF(str(path))
            expected = file.read_sets(list(file.get_set_types()).index(58))
            (curve,) = read_curves(path)
            np.testing.assert_array_equal(curve.y, expected["data"][: expected["num_pts"]])


def test_ascii_and_binary_twins_agree(shared_data):
    twins = [
        (path, path.with_name(path.name.replace("ascii", "binary"))) for path in shared_data.glob("uff/*/*ascii.unv")
    ]
    twins.append(tuple(shared_data.glob("uff/pyuff/Sample_UFF58*")))
    assert len(twins) == 5
    for paths in twins:
        (one,), (other,) = map(read_curves, paths)
        np.testing.assert_allclose(one.y, other.y, rtol=1e-5)
        np.testing.assert_allclose(one.rate or one.x, other.rate or other.x, rtol=1e-5)


def test_cabin_spectra_add_up_to_the_level_in_their_headers(shared_data, tmp_path):
    """They hold 1/48-octave bands at 96 points an octave, so a plain sum would be 3 dB high."""
    runs = {"files": f"{shared_data}/cabin-spl/{{build}}.txt", "db_reference": "20 uPa", "line_width": "1/48 octave"}
    runs |= {"spectrum": "power", "scaling": "rms", "weighting": "none"}
    dataset = imported(tmp_path, frequencies={"start": 24, "stop": 22000, "step": 4}, runs=runs).dataset
    np.testing.assert_allclose(power_sum(dataset.X[:, 0]), [92.7, 92.6], atol=0.2)
