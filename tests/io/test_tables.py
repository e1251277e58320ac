import numpy as np
import pytest

from rnbench import InputError
from rnbench.io.readers import read_curves
from rnbench.io.tables import read_tables
from tests.io.writing import PLAIN, levels_of, write

CLEAN = "Frequency [Hz],Ohr außen [dB re 20 µPa],hub [m/s²]\n20,61.5,1200.25\n22,62.25,-0.5\n24,63,0.001\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "thousands": EUROPEAN.replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "separator line": "sep=;\n" + EUROPEAN,
    "title rows": "Road test, day 2\nSpeed,60,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "a row of NUL padding": CLEAN.replace("22,", "\0\0\n22,"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "comments": CLEAN.replace("22,", "# checked,1,2\n22,"),
    "totals": CLEAN + "Total,186.75,1199.751\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "dashes for units": CLEAN.replace("\n", "\n-,-,-\n", 1),
    "full-width digits": CLEAN.replace("61.5", "\uff16\uff11\uff0e\uff15"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    **{name: CLEAN.replace("\n", "\r\n").encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    curves = read_curves(write(tmp_path / "a.csv", content))
    assert [(curve.name, curve.unit, curve.x.tolist(), curve.y.tolist()) for curve in curves] == [
        ("Ohr außen", "dB re 20 µPa", [20, 22, 24], [61.5, 62.25, 63]),
        ("hub", "m/s²", [20, 22, 24], [1200.25, -0.5, 0.001]),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
def test_chinese_names(tmp_path, encoding):
    (curve,) = read_curves(write(tmp_path / "a.csv", "频率,驾驶员右耳 [Pa]\n20,1\n22,2\n".encode(encoding)))
    assert (curve.name, curve.kind) == ("驾驶员右耳", "spectrum")


@pytest.mark.parametrize(
    ("rows", "decimal"), [("Hz;k\n10;1.200\n20;1.250\n", "comma"), ("Hz\tk\n10\t1,200\n20\t1,250\n", "point")]
)
def test_a_mark_that_may_group_thousands_is_not_guessed(tmp_path, rows, decimal):
    with pytest.raises(InputError, match=r"Row 2 holds 1.200.*`decimal: comma`"):
        read_curves(write(tmp_path / "a.csv", rows))
    assert read_curves(tmp_path / "a.csv", decimal)[0].y.tolist() == [1200, 1250]


def test_decimal_commas_between_commas_are_refused(tmp_path):
    with pytest.raises(InputError, match="Row 2 has more columns of numbers than row 1 has names"):
        read_curves(write(tmp_path / "a.csv", "Hz,mic\n20,61,5\n22,62,25\n"))


def test_channels_may_be_numbered_or_named_like_units(tmp_path):
    curves = read_curves(write(tmp_path / "a.xlsx", [["Hz", 101, 102, 103, 104, "G"], *np.eye(6)[:3].tolist()]))
    assert [curve.name for curve in curves] == ["101", "102", "103", "104", "G"]


def test_a_signal_with_an_empty_row_of_cells_inside_keeps_its_place(tmp_path):
    (curve,) = read_curves(write(tmp_path / "a.csv", "mic\n0.5\n0.25\nNaN\n0.75\n"))
    np.testing.assert_array_equal(curve.y, [0.5, 0.25, np.nan, 0.75])


def test_a_long_table_in_any_order_of_columns(tmp_path):
    rows = "Unit,Value,Frequency,Channel\nPa,1,22,mic\ng,3,20,hub\nPa,2,20,MIC\ng,4,22,hub\n,10,84,Total\n"
    curves = read_curves(write(tmp_path / "a.csv", rows))
    assert [(c.name, c.unit, c.y.tolist()) for c in curves] == [("mic", "Pa", [2, 1]), ("hub", "g", [3, 4])]


@pytest.mark.parametrize("first_row", ["n/a,1", ",1", "20,about 1"])
def test_a_faulty_first_row_is_not_taken_for_the_header(tmp_path, first_row):
    with pytest.raises(InputError, match="'mic': Its row 2 is blank or not a number"):
        levels_of(tmp_path, ".csv", f"Hz,mic [Pa]\n{first_row}\n22,1\n24,1\n", [20, 22, 24], **PLAIN)


@pytest.mark.parametrize("last_note", ["", '"checked"'])
def test_an_unclosed_quote_does_not_hide_the_rows_below_it(tmp_path, last_note):
    with pytest.raises(InputError, match=r"Row 3 cannot be read.*unclosed quote"):
        read_curves(write(tmp_path / "a.csv", f'Hz,mic,Note\n20,5,\n22,2,"wet\n24,3,\n26,9,{last_note}\n'))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "rows",
    [
        'B2,",2\nB3,",3\nB4,hard,4\n',
        'B2,hard,"\nB3,soft,"\nB4,hard,4\n',
        'B2,hard," \r\nB3,soft,3\r\nB4,hard,"\r\n',
        'B2,",2\nB3,soft,17"\n',
        'B2,","\nB3,hard,3\n',
        'B2,",2\n',
    ],
    ids=["middle column", "last column", "rows apart", "inch mark", "one row", "last row"],
)
def test_ditto_marks_do_not_merge_rows_or_cells(tmp_path, rows, separator):
    content = f"Build,Mount,Tyre\nB1,soft,1\n{rows}".replace(",", separator)
    (table,) = read_tables(write(tmp_path / "builds.csv", content))
    with pytest.raises(InputError, match=r"Row 3 .*ditto mark"):
        list(table.rows())


def test_ditto_marks_do_not_merge_rows_that_spaces_separate(tmp_path):
    (table,) = read_tables(write(tmp_path / "a.txt", 'Hz mic hub\n20 5 1\n22 2 "\n24 3 "\n26 4 2\n28 4 3\n'))
    with pytest.raises(InputError, match=r"Row 3 .*ditto mark"):
        list(table.rows())


@pytest.mark.parametrize("note", [",", ", as before", "\nwet", "wet,\ncold,", '"'])
def test_a_cell_in_quotes_is_not_taken_for_ditto_marks(tmp_path, note):
    quoted = note.replace('"', '""')
    (table,) = read_tables(write(tmp_path / "a.csv", f'Build,Note,Speed\nB1,"{quoted}",50\nB2,,80\n'))
    assert [cells for _, cells in table.rows()][1:] == [["B1", note, "50"], ["B2", "", "80"]]


def test_a_cell_in_quotes_may_span_lines(tmp_path):
    mic, _ = read_curves(write(tmp_path / "a.csv", 'Hz,mic,Note\n20,5,"wet\nroad"\n22,2,"dry" road\n24,3,\n'))
    assert mic.y.tolist() == [5, 2, 3]


def test_numbers_with_one_space_between_them_stay_apart_in_a_row_with_text(tmp_path):
    rows = "Hz  ear  hub\n20  1.0  2.0\n22  NaN -3.0\n24  1.5 -4.0\n26  1.0  5.0\n"
    ear, hub = read_curves(write(tmp_path / "a.txt", rows))
    np.testing.assert_array_equal([ear.y, hub.y], [[1, np.nan, 1.5, 1], [2, -3, -4, 5]])


@pytest.mark.parametrize(
    "rows",
    [
        "Channel Hz Value\near 20 1.5\near 22 -2\nhub 20 3\nhub 22 7\n",
        "Channel  Hz  Value [Pa]\near      20  1.5\near      22 -2.0\nhub      20  3.0\nhub      22  7.0\n",
    ],
)
def test_a_table_with_spaces_may_have_a_column_of_text(tmp_path, rows):
    curves = read_curves(write(tmp_path / "a.txt", rows))
    assert [(curve.name, curve.y.tolist()) for curve in curves] == [("ear", [1.5, -2]), ("hub", [3, 7])]


@pytest.mark.parametrize(
    "rows", ["Build name\nProto 1\nProto 2\n", "Build  Front  Rear\nB1     300    400\nB2            500\n"]
)
def test_spaces_do_not_separate_cells_if_the_columns_are_unclear(tmp_path, rows):
    (table,) = read_tables(write(tmp_path / "a.txt", rows))
    assert [cells for _, cells in table.rows()] == [[line] for line in rows.splitlines()]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_cells_are_counted_whatever_ends_the_lines(tmp_path, monkeypatch, line_end):
    monkeypatch.setattr("rnbench.io.size_limits.CELLS", 10)
    with pytest.raises(InputError, match="It has 12 cells"):
        read_tables(write(tmp_path / "a.csv", f"1,2{line_end}".encode() * 6))
