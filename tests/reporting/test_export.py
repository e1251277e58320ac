import csv
import io
import math
import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rnbench.reporting.export import as_csv, as_markdown
from rnbench.reporting.table import Column, Table

NAMES = ["=1+1", "+x", "-x", "@x", " =x", "\t=x", "a;=x", "<img src=x>", "a|b", "a\\|b", "[x](y)", "*x*", "`x`", "&lt;"]


def table_of(names):
    return Table(names[0], [Column(names[0], names), Column("RMSE", [-1.23456] * len(names), ".2f", "Test")])


def test_csv_keeps_every_digit_and_leaves_gaps_empty():
    text = as_csv(Table("t", [Column("Model", ["前悬", "a,b"]), Column("RMSE", [-1.23456, math.nan], ".2f", "Test")]))
    assert text == '\ufeff"Model","Test RMSE"\r\n"前悬",-1.23456\r\n"a,b",""\r\n'


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("name", NAMES)
def test_no_csv_cell_is_a_formula(name, separator):
    rows = csv.reader(io.StringIO(as_csv(table_of(["x", name])) + as_csv(table_of([name]))), delimiter=separator)
    cells = [cell.strip(' "\ufeff') for row in rows for cell in row]
    assert [cell for cell in cells if cell.startswith(tuple("=+-@")) and cell != "-1.23456"] == []


@given(st.lists(st.sampled_from(NAMES) | st.from_regex(r"x[ -~前悬]*x", fullmatch=True), min_size=1, max_size=5))
def test_markdown_renders_names_as_typed(names):
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(as_markdown(table_of(["x", *names])))
    assert set(re.findall(r"<(\w+)", page)) == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    cells = [unescape(cell) for cell in re.findall(r"<td[^>]*>(.*?)</td>", page)]
    assert cells[2::2] == [name.strip() for name in names]
    assert set(cells[1::2]) == {"-1.23"}


def test_markdown_keeps_the_caption_and_the_warnings():
    text = as_markdown(Table("t", [Column("Model", ["a"])], "Under `grouped`.", ["It *leaks*.", ""]))
    assert text.endswith("| a |\n\nNote: Under grouped. It \\*leaks\\*.\n")
