import math
import random
import re
import shutil
import subprocess

import pytest

from rnbench.reporting.conclusions import report, report_tables
from rnbench.reporting.latex import as_latex
from rnbench.reporting.table import Column, Table

pytestmark = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="pdflatex or pdftotext is not on PATH"
)


def typeset(folder):
    """The text of each .tex file in an A4 article, by its name and without spaces. Anything that overflows fails."""
    names = sorted(path.stem for path in folder.glob("*.tex"))
    body = "".join(rf"NEXTFILE\clearpage\input{{{name}}}\clearpage " for name in names)
    article = rf"\documentclass[a4paper]{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    (folder / "article.ltx").write_text(article)
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "article.ltx"], cwd=folder, capture_output=True)
    log = (folder / "article.log").read_text(errors="replace")
    assert re.findall(r"^!.*|Overfull.*|.*Float too large.*", log, re.MULTILINE) == [] and done.returncode == 0
    text = subprocess.check_output(["pdftotext", "-raw", "article.pdf", "-"], cwd=folder, encoding="utf-8")
    return dict(zip(names, "".join(text.split()).replace("\N{MINUS SIGN}", "-").split("NEXTFILE")[1:], strict=True))


def test_every_export_fits_and_keeps_its_caption_warnings_and_words(reference, tmp_path):
    report(reference.folder, tmp_path / "tables")
    texts, tables = typeset(tmp_path / "tables"), report_tables(reference.folder)
    assert texts.keys() == tables.keys() and all("(simulated)" in text for text in texts.values())
    board = texts["main-leaderboard"]
    assert "Skillistheshare" in board and "Twoepochstrainnonetwork." in board and "Simulateddata." in board
    assert all(
        f"{row[0]}{row[1]:.2f}{row[2]:.2f}{row[3]:.2f}{row[4]}" in board for row in tables["main-leaderboard"].values
    )
    assert "Thepaperprotocolleaks." in texts["side-protocols"] and "arenotatarget" in texts["published-afw"]
    pair = tables["main-pairs"].query("Model == 'auto' and Against == 'mean'").iloc[0]
    assert f"automeanbetter{pair['RMSE, dB difference']:.2f}" in texts["main-pairs"]


def test_a_table_of_any_shape_fits_and_loses_no_number(tmp_path):
    rng, numbers = random.Random(0), {}

    def words(most):
        letters = rng.choice(["WM@%", "il.", "abcdefghm  -", "ABC012_&#", "rear left ", "²µ°é"])
        return "".join(rng.choices(letters, k=rng.randint(1, most)))

    for index, (rows, count) in enumerate([(700, 2), (60, 30), (3, 60), *[(25, 9)] * 12]):
        groups = sorted(rng.choices(["", words(15), words(50)], k=count))
        columns = [Column(words(30), [words(rng.choice([8, 80])) for _ in range(rows)])]
        for group in groups:
            if rng.random() < 0.2:
                columns.append(Column(words(20), [words(120) for _ in range(rows)], group=group))
            else:
                values = [rng.uniform(-1, 1) * 10 ** rng.randint(0, 5) for _ in range(rows)]
                columns.append(Column(words(30), values, "+.3f", group))
        numbers[f"t{index}"] = [cell for column in columns if column.spec for cell in column.cells]
        (tmp_path / f"t{index}.tex").write_text(as_latex(Table(words(150), columns, words(400))), encoding="utf-8")
    for name, text in typeset(tmp_path).items():
        assert [cell for cell in numbers[name] if cell not in text] == []


def test_no_name_runs_a_command(tmp_path):
    names = [r"\input{a}", "[1]^^5c~\n", "*x", "50% $x&y#", r"\\", "a--b"]
    table = Table(names[0], [Column(names[1], names, group=names[3]), Column("R", [math.nan] * 6, ".1f")], names[0])
    (tmp_path / "names.tex").write_text(as_latex(table))
    text = typeset(tmp_path)["names"]
    assert text.count(r"\input{a}") == 3 and all(part in text for part in ("[1]", "5c", "*x", "x&y#", "a--b"))
