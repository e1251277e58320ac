"""Reads the curves of any measurement file, by choosing the reader in `rnbench.io.formats` that fits it.

A curve is one signal, spectrum or column, as its file holds it. A new format's reader is registered here.

A build sheet is a table with a row for each prototype vehicle, and a run sheet has one for each measurement. Neither
holds curves. PULSE and Testlab are the measurement programs of Brüel & Kjær and of Siemens.

UFF is the Universal File Format of vibration testing. TDMS and LVM are the binary and the text format of LabVIEW. In
this module, `mark` is the decimal mark, "." or ",", or None if it is to be detected.
"""

from pathlib import Path

import numpy as np

from rnbench.io import size_limits, truncation
from rnbench.io.campaign.build_sheets import as_build_table
from rnbench.io.cells import DECIMAL_MARKS, is_number, text, text_at
from rnbench.io.curves import Curve
from rnbench.io.formats import pulse, testlab, unsupported
from rnbench.io.formats.lvm import read_lvm
from rnbench.io.formats.mat import read_mat
from rnbench.io.formats.table import table_curves
from rnbench.io.formats.tdms import read_tdms
from rnbench.io.formats.uff import read_uff
from rnbench.io.formats.wav import read_wav
from rnbench.io.problems import errors_located_at
from rnbench.io.tables import EXCEL_SUFFIXES, TEXT_SUFFIXES, RawTable, read_tables
from rnbench.utils.errors import InputError

_UFF_SUFFIXES = (".uff", ".unv", ".bunv", ".ufb", ".uff58")
_BINARY_READERS = {".mat": read_mat, ".wav": read_wav, ".tdms": read_tdms}
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES)
SUFFIXES = (*_UFF_SUFFIXES, *_BINARY_READERS, ".lvm", *TABLE_SUFFIXES)
_OPENING_BYTES = 256  # enough for the signatures by which formats are recognised
_MAX_QUOTED_CHARACTERS = 40  # of a cell in a message, which keeps the message on one line
_NO_NUMBERS = "It holds no rows of plain numbers under a header."


def read_curves(path: Path, decimal: str | None = None, encoding: str | None = None) -> list[Curve]:
    """Read every curve in a file, as it is stored.

    Args:
        path: The file.
        decimal: "point" or "comma", for tables whose numbers do not show their decimal mark.
        encoding: The encoding of the file's text. By default it is detected.

    Raises:
        InputError: The file cannot be read, for whatever reason. The message names the file.
    """
    with errors_located_at(path), np.errstate(all="ignore"):
        curves = _read(path, DECIMAL_MARKS.get(decimal or ""), encoding)
        size_limits.check(len(curves), size_limits.CURVES, "curves")
        if not curves:
            raise InputError(_NO_NUMBERS)
        for curve in curves:
            # This refuses a curve whose length or axis contradicts its file's header.
            curve.declared.check(curve.x, len(curve.y))
    return curves


def _read(path: Path, mark: str | None, encoding: str | None) -> list[Curve]:
    suffix = path.suffix.lower()
    size = path.stat().st_size
    with path.open("rb") as file:
        opening = file.read(_OPENING_BYTES)
    unsupported.refuse_unsupported_format(suffix, opening)
    if suffix not in SUFFIXES:
        raise InputError(f"Its type is not one that can be read. Export one of {', '.join(SUFFIXES)}.")
    if not size:
        raise InputError("It is empty. Export it again.")
    # LabVIEW users give its text files any suffix.
    if suffix == ".lvm" or opening.startswith(b"LabVIEW Measurement"):
        return read_lvm(path, encoding)
    if suffix in TABLE_SUFFIXES:
        tables = read_tables(path, encoding)
        curves = [curve for table in tables for curve in _read_table(table, mark)]
        if tables and not curves:
            raise InputError(_explain_missing_numbers(path, tables[0]))
        return curves
    size_limits.check(size, size_limits.FILE_BYTES, "bytes")
    return read_uff(path, encoding) if suffix in _UFF_SUFFIXES else _BINARY_READERS[suffix](path)


def _explain_missing_numbers(path: Path, table: RawTable) -> str:
    """Say why a table holds no curves. A faulty row of a build sheet or run sheet is refused with its number."""
    if as_build_table(path, table):
        return f"{_NO_NUMBERS} It has a column of builds, so it may be a `build_sheet` or a `run_sheet`."
    # `head` holds the first rows, each as (number, cells). A row with a single filled cell is taken for a title.
    rows = [row for row in table.head if sum(bool(text(cell)) for cell in row[1]) > 1]
    if len(table.head) == 1 and rows and all(text(cell).isprintable() for cell in rows[0][1]):
        return f"{_NO_NUMBERS} It has only one row. Export it again."
    if len(rows) > 1:
        header = rows[0][1]
        number, cells = rows[1]
        for column, cell in enumerate(map(text, cells)):
            if cell and cell.isprintable() and not is_number(cell):
                heading = text_at(header, column)[:_MAX_QUOTED_CHARACTERS] or f"column {column + 1}"
                value = cell[:_MAX_QUOTED_CHARACTERS]
                return (
                    f"{_NO_NUMBERS} Row {number} holds {value!r} under {heading!r}. If that column names builds, "
                    f"head it Build, or state `column: {heading}` for the sheet in the manifest. "
                    "In a table of measurements, units belong in the header."
                )
    return f"{_NO_NUMBERS} It may be binary, or text that needs its `encoding` stated."


def _read_table(table: RawTable, mark: str | None) -> list[Curve]:
    """Read a table with its vendor's reader, which trusts the header, or else with the general reader."""
    with errors_located_at(f"sheet {table.sheet!r}" if table.sheet else ""):
        is_pulse = pulse.is_pulse(table)
        # PULSE ends its last row with a line break, so a file without one is refused unless its last number is clearly
        # whole.
        truncation.check_last_number(table.unterminated_column, require_proof=is_pulse)
        if is_pulse:
            curves = pulse.pulse_curves(table, mark)
        elif testlab.is_testlab(table):
            curves = testlab.testlab_curves(table, mark)
        else:
            curves = table_curves(table, mark)
    if table.sheet:
        for curve in curves:
            curve.labels = curve.labels | {"sheet": table.sheet}
    return curves
