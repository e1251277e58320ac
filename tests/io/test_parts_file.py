"""The parts file of `plan`, as people save and type it."""

import pandas as pd
import pytest

from rnbench import InputError
from rnbench.io.parts_file import read_parts
from tests.io.writing import write

HEADER = "Part,Low,High,Unit,Variants\n"
ROWS = [
    ["Part", "Low", "High", "Unit", "Variants"],
    ["Dämpfer", 1200, 2400.5, "Ns/m", ""],
    ["mount", "", "", "kN/mm", "soft=0.8; hard=1.5"],
    ["tyre", "", "", "", "205/55 R16; 225/45 R17"],
]
CLEAN = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
EXPECTED = [
    "Dämpfer [Ns/m] from 1200 to 2400.5",
    "mount [kN/mm]: soft=0.8, hard=1.5",
    "tyre: 205/55 R16=nan, 225/45 R17=nan",
]


def described(source):
    lines = []
    for part in read_parts(source):
        variants = ", ".join(f"{name}={value:g}" for name, value in part.variants)
        lines.append(
            f"{part.heading}: {variants}" if variants else f"{part.heading} from {part.low:g} to {part.high:g}"
        )
    return lines


SPELLINGS = {
    "clean": CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "title, comment and blank rows": "Campaign 7\n\n" + CLEAN.replace("mount", ",,,,\n# rear axle\nmount"),
    "rows in another order": "".join(",".join(map(str, ROWS[row])) + "\n" for row in (0, 3, 1, 2, 1)),
    "german": 'part;LOW;high ;unit;variants\nDämpfer;1.200;2.400,5;Ns/m;\nmount;;;kN/mm;"soft=0,8; hard=1,5"\n'
    "tyre;;;;205/55 R16, 225/45 R17\n",
    "lists without quotes": CLEAN.replace("; ", ","),
    "other columns": "Notes\tVariants\tMax\tMin\tPart\nnew\t-\t2400.5 Ns/m\t1 200 Ns/m\tDämpfer\n"
    "\tsoft (0.8 kN/mm) | hard (1.5 kN/mm)\t-\tn/a\tmount\n\t205/55 R16 / 225/45 R17\t\t\ttyre\n",
    "units in names and headings": "Part,Low [Ns/m],High [Ns/m],Variants\nDämpfer,1200,2400.5,\n"
    'mount [kN/mm],,,"soft: 0.8\nhard: 1.5"\ntyre,,,"205/55 R16\n225/45 R17"\n',
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_parts(tmp_path, spelling):
    path = write(tmp_path / "parts.csv", SPELLINGS[spelling])
    assert described(path) == EXPECTED
    assert [part.is_part for part in read_parts(path)] == [True, True, False]


def test_workbooks_and_tables_give_the_same_parts(tmp_path):
    assert described(write(tmp_path / "parts.xlsx", {"Notes": [["See the next sheet"]], "Parts": ROWS})) == EXPECTED
    frame = pd.read_csv(write(tmp_path / "parts.csv", CLEAN))
    assert described(frame) == described(frame.set_index("Part")) == EXPECTED


def test_the_separator_of_the_lists_is_not_taken_for_that_of_the_file(tmp_path):
    path = write(tmp_path / "parts.csv", HEADER + "a,,,N/mm,300; 450\nb,,,bar,2.1; 2.5\n")
    assert described(path) == ["a [N/mm]: =300, =450", "b [bar]: =2.1, =2.5"]


def test_one_variant_fixes_a_part(tmp_path):
    path = write(tmp_path / "parts.csv", HEADER + "a,,,N/mm,1250.5\nb,,,,205/55 R16\n")
    assert described(path) == ["a [N/mm]: =1250.5", "b: 205/55 R16=nan"]


def test_the_baseline_is_a_name_or_a_value(tmp_path):
    rows = "Part,Low,High,Unit,Variants,Baseline\na,1,3,bar,,2.5\nb,,,N/mm,x=1; y=2,2\nc,,,,x; y,Y\nd,,,,x; y,\n"
    a, b, c, d = read_parts(write(tmp_path / "parts.csv", rows))
    assert (a.baseline.value, b.baseline.name, c.baseline.name, d.baseline) == (2.5, "y", "y", None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        ("Name,From,To\na,1,2\n", "No row has the headings Part.*'Name', 'From', 'To'"),
        (HEADER, "lists no part"),
        (HEADER + "a,300,,N/mm,\n", "Row 2: a needs both Low and High"),
        (HEADER + ",300,400,N/mm,\n", "Row 2: It is blank under Part"),
        (HEADER + "a,soft,hard,,\n", "'soft' is not a number"),
        (HEADER + "a,900,300,N/mm,\n", "Low of a is above its High"),
        (HEADER + "a,0,300,N/mm,\n", "must be above zero"),
        (HEADER + "a,1.200,900,N/mm,\n", "over 100 times"),
        (HEADER + "a,1,1e999,bar,\n", "not a usable number"),
        (HEADER + "a,300 N/mm,1 kN/mm,,\n", "N/mm and kN/mm"),
        (HEADER + "a,110,120,dB re 1 N/m,\n", "linear unit"),
        (HEADER + "a,1,2,N/mm,x; y\n", "both a range and variants"),
        (HEADER + "a,,,N/mm,x=1; y\n", "not all written in the same way"),
        (HEADER + "a,,,N/mm,x=1; y=1\n", "the same value"),
        (HEADER + "a,,,,Soft; soft\n", "twice"),
        (HEADER + "a,,,,x; n/a\n", "means unknown"),
        (HEADER + 'a,,,mm,"20,25"\n', "one variant of a, or several"),
        (HEADER + "a,,,N/mm,300 450 600\n", "one variant of a, or several"),
        (HEADER + "a,,,N/mm,300/450/600\n", "one variant of a, or several"),
        (HEADER + "a,,,,300 - 600 N/mm\n", "one variant of a, or several"),
        (HEADER + "a,,,bar,1,5; 2,6\n", "Row 2: A list of variants is split over several cells"),
        (HEADER + "a,1,2,bar,\nA,1,3,bar,\n", "Rows 2 and 3 both describe"),
        (HEADER + "Date,,,,x; y\n", "its own meaning"),
        (HEADER + "a,,,," + "; ".join(map(str, range(21))) + "\n", "21 variants"),
        (HEADER + "".join(f"p{row},1,2,N/mm,\n" for row in range(51)), "51 parts or more"),
        ("Part,Low,High,Unit\na,1,5,2,5,kN/mm\n", "Row 2 has more cells than the header"),
        ("Part,Low,High,Unit,Notes\na,1,2,5,kN/mm\n", "unit of a is a number"),
        ("Part;Low;High;Unit\na;1.200;2.400;N/mm\n", "decimals or thousands. Leave out"),
        ("Part,Low,High,Baseline\na,1,2,3\n", "baseline of a is 3"),
        ("Part,Variants,Baseline\na,x; y,z\n", "baseline of a: .*'z'"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"parts.csv: .*{message}"):
        read_parts(write(tmp_path / "parts.csv", content))


def test_two_worksheets_of_parts_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="'Old', 'New' each have a table of parts"):
        read_parts(write(tmp_path / "parts.xlsx", {"Old": ROWS, "New": ROWS}))
    with pytest.raises(InputError, match="cannot be read"):
        read_parts(tmp_path / "absent.csv")
