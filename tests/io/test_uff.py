from itertools import product

import numpy as np
import pytest
import pyuff

from rnbench import InputError
from rnbench.io.readers import read_curves
from tests.io.writing import END, PLAIN, levels_of, uff58, uff164, uff1858, write

X = np.array([10.0, 11, 13, 17, 25, 41, 73])
REAL = np.array([-1.0, -1.5, 2.25, -1.0, 1e-7, 3e5, 0.5])


@pytest.fixture(params=product([False, True], repeat=4), ids=lambda p: "-".join(map(str, p)))
def layout(request):
    """The eight layouts of set 58, in ASCII and in binary."""
    is_complex, double, uneven, binary = request.param
    return {
        "y": REAL + 1j * REAL[::-1] if is_complex else REAL,
        "x": X if uneven else None,
        "double": double,
        "binary": binary,
    }


@pytest.fixture
def read(tmp_path):
    return lambda content: read_curves(write(tmp_path / "file.uff", content))


def check(curve, layout):
    np.testing.assert_allclose(curve.y, layout["y"], rtol=1e-6)
    np.testing.assert_allclose(curve.x, 20 + 2 * np.arange(7) if layout["x"] is None else X)


def test_each_layout_is_read_in_both_byte_orders(read, layout):
    curves = read(uff58(**layout) + uff58(**layout, order=">", name="other"))
    assert [curve.name for curve in curves] == ["mic", "other"]
    for curve in curves:
        check(curve, layout)


def test_a_padded_last_row_adds_no_points(read, layout):
    padded = layout | {"y": np.r_[layout["y"], 0], "x": None if layout["x"] is None else np.r_[X, 0]}
    check(read(uff58(**padded, count=7))[0], layout)


def test_fewer_values_than_declared_are_refused(read, layout):
    with pytest.raises(InputError, match="cut short: it declares 70 points and holds 7"):
        read(uff58(**layout, count=70))


def test_a_short_set_does_not_borrow_from_the_next(read, layout):
    with pytest.raises(InputError, match="Set 58 at line 2"):
        read(uff58(**layout, count=9) + uff58(**layout))


def test_a_file_cut_inside_its_last_number_is_refused(read, layout):
    with pytest.raises(InputError, match="cut short"):
        read(uff58(**layout)[: -len(END) - 3])


def test_the_last_set_needs_no_terminator(read, layout):
    curves = read(uff58(**layout) + uff58(**layout, name="last").removesuffix(END))
    assert curves[1].name == "last"
    check(curves[1], layout)


def test_a_newline_may_follow_the_values(read, layout):
    check(read(2 * (uff58(**layout).removesuffix(END) + b"\r\n" + END))[1], layout)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
def test_a_unit_keeps_its_square(read, layout, encoding):
    (curve,) = read(uff58(**layout, unit="g²/Hz", encoding=encoding))
    assert curve.unit == "g²/Hz"
    check(curve, layout)


@pytest.mark.parametrize("padding", ["", "    "], ids=["in bytes", "in characters"])
def test_a_chinese_name_keeps_its_node_and_direction(read, layout, padding):
    (curve,) = read(uff58(**layout, node=123, direction=-3).replace(b"mic       ", f"左前    {padding}".encode()))
    assert (curve.name, curve.aliases[-1]) == ("左前:-Z", "左前 123:-Z")


def test_fortran_exponents_and_windows_line_ends(read, layout):
    content = uff58(**layout | {"binary": False}).replace(b"E+", b"D+").replace(b"E-", b"D-").replace(b"\n", b"\r\n")
    check(read(content)[0], layout)


def test_numbers_that_touch_and_rows_that_start_with_minus_one(read):
    head = uff58(np.zeros(4)).split(b"  0.00000E+00" * 4)[0]
    (curve,) = read(head + b"-1.000000E+00-2.000000E-01\n    -1.5    -1\n" + END)
    assert curve.y.tolist() == [-1, -0.2, -1.5, -1]


def test_binary_values_may_look_like_a_terminator(read):
    y = np.frombuffer(b"\n    -1\n" * 3 + bytes(16), "<f4")
    assert read(uff58(y, binary=True))[0].y.tolist() == y.tolist()


@pytest.mark.parametrize("binary", [0, 1])
@pytest.mark.parametrize("even", [0, 1])
def test_files_written_by_pyuff(tmp_path, binary, even):
    x, y = np.arange(7.0) if even else X, REAL + 2j
    fields = {"func_type": 2, "rsp_node": 4, "rsp_dir": 2, "ref_node": 0, "ref_dir": 0, "abscissa_spacing": even}
    fields["orddenom_spec_data_type"] = 0
    pyuff.UFF(str(tmp_path / "a.uff")).write_sets(pyuff.prepare_58(binary=binary, x=x, data=y, **fields), "add")
    (curve,) = read_curves(tmp_path / "a.uff")
    np.testing.assert_allclose([curve.x, curve.y], [x, y], rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"a,b\n1,2\n", "not a universal file"), (b"", "empty"), (uff164(1, 1), "no measurements")],
)
def test_files_without_functions_say_why(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_names_come_from_the_title_or_node_where_needed(read):
    content = uff58(REAL, name="NONE", title="Driver ear") + uff58(REAL, name="Front left", title="Front left hub")
    content += b"".join(uff58(REAL, name="Root", title="Spectrum", node=node, direction=3) for node in (1, 2))
    assert [curve.name for curve in read(content)] == ["Driver ear", "Front left hub", "Root 1:+Z", "Root 2:+Z"]


def test_set_164_gives_the_unit_where_there_is_no_label(tmp_path):
    inches = uff164(1 / 0.0254, 0.2248089)
    levels = levels_of(tmp_path, ".uff", inches + uff58(np.ones(11), unit="NONE", code=12), **PLAIN)
    np.testing.assert_allclose(levels, 20 * np.log10(0.0254 / 1e-6))
    with pytest.raises(InputError, match="according to its set 164"):
        levels_of(tmp_path, ".uff", inches + uff58(np.ones(11), unit="m/s2", code=12), **PLAIN)


@pytest.mark.parametrize("after", [False, True])
def test_set_1858_belongs_to_its_own_function(read, after):
    pairs = [(uff1858(weighting=1), uff58(REAL)), (uff1858(scaling=2), uff58(REAL, name="b"))]
    curves = read(b"".join(b"".join(pair[::-1] if after else pair) for pair in pairs))
    said = [[fact[:2] for fact in curve.facts if "1858" in fact.origin] for curve in curves]
    assert said == [[("weighting", "A")], [("scaling", "peak")]]


def test_the_zeros_of_set_1858_say_nothing(tmp_path):
    with pytest.raises(InputError, match=r"`spectrum`.*`weighting`.*`scaling`.*`window_correction`"):
        levels_of(tmp_path, ".uff", uff1858() + uff58(np.ones(11), function=2))


@pytest.mark.parametrize("line", [2, 7, 8])
def test_a_header_that_lacks_a_line_is_refused_in_plain_words(read, line):
    lines = uff58(REAL).splitlines(keepends=True)
    with pytest.raises(InputError, match="Set 58 at line 2: It is damaged: a line of its header"):
        read(b"".join(lines[:line] + lines[line + 1 :]))
