import numpy as np
import pytest

from rnbench import InputError
from rnbench.data.spectra import power_sum
from rnbench.io.readers import read_curves
from tests.io.vendors import pulse_rows, text
from tests.io.writing import imported, levels_of, write

HALF_HERTZ = np.arange(801) / 2
EAR = pulse_rows("Ear", HALF_HERTZ, 4e-6)


@pytest.mark.parametrize(("mark", "encoding"), [(".", "cp1252"), (",", "utf-8")])
def test_an_autospectrum_needs_nothing_stated(tmp_path, mark, encoding):
    """Four lines of 4e-6 Pa² make 2 Hz, and each holds the power of 1.5 lines."""
    content = text(pulse_rows("Ear", HALF_HERTZ, 4e-6, Decimal_Symbol=mark), mark=mark).encode(encoding)
    np.testing.assert_allclose(levels_of(tmp_path, ".txt", content), 44.26, atol=0.005)
    (curve,) = read_curves(tmp_path / "B1.txt")
    assert (curve.name, curve.x[0], curve.x[-1]) == ("Ear", 0, 400)


def test_the_headers_bandwidth_is_believed_and_a_window_that_contradicts_it_is_refused(tmp_path):
    content = text(pulse_rows("Ear", HALF_HERTZ, 4e-6, NBW=3.77))
    expected = 10 * np.log10(16e-6 / 3.77 / 4e-10)
    np.testing.assert_allclose(levels_of(tmp_path, ".txt", content, window="flattop"), expected, atol=0.005)
    with pytest.raises(InputError, match=r"bandwidth is 3\.77 according to its header, but 1\.5"):
        levels_of(tmp_path, ".txt", content, window="hann")
    np.testing.assert_allclose(levels_of(tmp_path, ".txt", content, window="hann", override=True), 44.26, atol=0.005)


def test_third_octaves_keep_their_power(tmp_path):
    centres = 10 ** (np.arange(13, 26) / 10)
    content = text(pulse_rows("Ear", centres, 4e-4, X_Axis_type="Logarithmic", X_Axis_delta=1.2589))
    np.testing.assert_allclose(levels_of(tmp_path, ".txt", content, centres.tolist()), 60, atol=1e-6)
    narrow = levels_of(tmp_path, ".txt", content, {"start": 18, "stop": 354, "step": 0.5})
    assert power_sum(narrow) == pytest.approx(60 + 10 * np.log10(13), abs=0.01)


def test_functions_follow_one_another_and_an_frf_is_named_as_left_out(tmp_path):
    frf = pulse_rows("Ear", HALF_HERTZ, 1 + 2j, "Pa/N", Function="Frequency Response H1", Power="False")
    write(tmp_path / "B1.txt", text([*EAR, *frf, *pulse_rows("Hub", HALF_HERTZ, 0.375, "m/s²")]))
    curves = read_curves(tmp_path / "B1.txt")
    assert [(curve.name, curve.kind) for curve in curves] == [("Ear", "spectrum"), ("Ear", "FRF"), ("Hub", "spectrum")]
    assert curves[1].y[0] == 1 + 2j
    result = imported(tmp_path, runs="{build}.txt", target="Ear")
    np.testing.assert_allclose(result.dataset.X, 120)
    assert "left out: Ear (FRF)." in result.notes[0]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (EAR[:500], "declares 801 points, but it holds 483"),
        (EAR[:100] + EAR[101:], "index jumps at row 101"),
        ([*EAR[:100], ["overload"], *EAR[100:]], "Row 102 has no PULSE header"),
        (EAR + EAR[:10], "cut short"),
        (pulse_rows("Ear", HALF_HERTZ, 1, X_Axis_delta=1), "step of 1, but its axis has one of 0.5"),
        (pulse_rows("Ear", HALF_HERTZ, 1, X_Axis_first_value=10), "start at 10, but its axis starts at 0"),
        (pulse_rows("Ear", HALF_HERTZ, 1j, Data_Type="Real"), "has 4 numbers, where PULSE writes 3"),
        (pulse_rows("Ear", HALF_HERTZ, 1, Weight=1), "`weighting`"),
        (pulse_rows("Ear", HALF_HERTZ, 1, PowerUnit="Pa²s/Hz"), "`unit`"),
        (pulse_rows("Ear", HALF_HERTZ, 1, Z_Axis_size=40), "a series of 40 spectra"),
        (pulse_rows("Ear", HALF_HERTZ, 1, X_Axis_unit="Order"), "function of Order"),
    ],
    ids=range(11),
)
def test_what_the_header_does_not_bear_out_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        levels_of(tmp_path, ".txt", text(rows))
