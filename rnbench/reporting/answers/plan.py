"""Prints the test plan of `rnbench plan`, and makes the file of its build sheet.

A build is one prototype. The build sheet has a row for each, and a column for each part and design factor.
"""

import io
from pathlib import Path
from typing import Any

import pandas as pd

from rnbench.decisions.plan import Plan
from rnbench.io.cells import text
from rnbench.reporting.console import print_table, print_text
from rnbench.reporting.export import FORMULA_START
from rnbench.reporting.predictions import table_file
from rnbench.utils.errors import InputError

_MAX_PRINTED_BUILDS = 12  # Each has a column, and more would not fit into a terminal.
_COLUMN_MARGIN = 3  # in characters, beside the longest text of a worksheet's column


def check_sheet_name(path: Path) -> None:
    """Refuse a file name whose suffix is not that of a build sheet."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path} is not the name of a build sheet. It must end in .csv or .xlsx.")


def sheet_file(sheet: pd.DataFrame, path: Path) -> bytes:
    """Return the content of the build sheet's file, as CSV or Excel according to the suffix of `path`."""
    check_sheet_name(path)
    return table_file(sheet, path) if path.suffix.lower() == ".csv" else _workbook(sheet)


def _workbook(sheet: pd.DataFrame) -> bytes:
    from openpyxl import Workbook  # The import is slow, and a CSV file does not need it.
    from openpyxl.styles import Font
    from openpyxl.utils import get_column_letter

    workbook = Workbook()
    worksheet = workbook.worksheets[0]
    worksheet.title = "Builds"
    worksheet.freeze_panes = "B2"
    for column, (heading, values) in enumerate(sheet.items(), 1):
        contents: list[Any] = [heading, *values]
        for row, content in enumerate(contents, 1):
            cell = worksheet.cell(row, column, content)
            if isinstance(content, str):
                # Without these, a name that starts with = would be a formula, at once or when someone edits the cell.
                cell.data_type = "s"
                cell.number_format = "@"
        worksheet.cell(1, column).font = Font(bold=True)
        longest = max(len(text(content)) for content in contents)
        worksheet.column_dimensions[get_column_letter(column)].width = longest + _COLUMN_MARGIN
    file = io.BytesIO()
    workbook.save(file)
    return file.getvalue()


def print_plan(plan: Plan, out: Path) -> None:
    """Print which effects the plan can separate, its builds and its notes, given the file that holds its sheet."""
    print_text("\n".join(_verdict(plan)) + "\n")
    builds, *columns = (values for _, values in plan.sheet.items())
    if len(builds) <= _MAX_PRINTED_BUILDS:
        print_table(["", *builds], [[str(values.name), *map(text, values)] for values in columns])
    else:
        rows = [[str(values.name), ", ".join(map(text, sorted(set(values))))] for values in columns]
        print_table(["", "Values and variants that are needed"], rows, text_columns=2)

    sentences = ["Test the builds in this order. It keeps the parts as independent of a steady drift as it can."]
    if plan.baseline:
        sentences.append(f"{' and '.join(plan.baseline)} are the baseline. Their difference shows drift and scatter.")
    sentences += plan.notes
    names = [*plan.sheet.columns, *(cell for values in columns for cell in values if isinstance(cell, str))]
    if out.suffix.lower() == ".csv" and any(map(FORMULA_START.search, names)):
        sentences.append(
            "A spreadsheet would take some names for formulas, so the CSV file gives them an apostrophe. "
            "An .xlsx file keeps them as they are."
        )
    print_text("\n" + "\n".join(sentences))
    print_text(f"\nBuild sheet: {out}")


def _verdict(plan: Plan) -> list[str]:
    """Say which effects can be separated from each other and from drift, and why the others cannot."""
    effects = plan.effects
    separable = effects.loc[effects["separable"], "part"].tolist()
    subject = f"These {len(plan.sheet)} builds"
    if len(separable) == len(effects):
        return [f"{subject} can separate every effect from any one other, and from drift."]
    lines = [f"{subject} can separate these effects from any one other, and from drift: {', '.join(separable)}."]
    if not separable:
        lines = [f"{subject} cannot separate any effect."]
    lines.append('For these, `whatif` will say "cannot tell":')
    return lines + [f"- {row.part} {row.note}." for row in effects[~effects["separable"]].itertuples()]
