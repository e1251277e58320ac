"""From a path to its curves, and from any failure to a message that names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from rnbench.errors import InputError
from rnbench.importers import limits
from rnbench.importers.curves import Curve
from rnbench.importers.layouts import table_curves
from rnbench.importers.mat import read_mat
from rnbench.importers.tables import EXCEL_SUFFIXES, TEXT_SUFFIXES, read_tables
from rnbench.importers.uff import read_uff
from rnbench.importers.wav import read_wav

_READERS = dict.fromkeys((".uff", ".unv", ".bunv", ".ufb", ".uff58"), read_uff) | {".mat": read_mat, ".wav": read_wav}
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES)
SUFFIXES = (*_READERS, *TABLE_SUFFIXES)
MARKS = {"point": ".", "comma": ","}


@contextmanager
def placed(place: object) -> Iterator[None]:
    """Says where a problem lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from error
    except OSError as error:
        raise InputError(f"{place}: It cannot be read: {error.strerror}.") from error
    except MemoryError as error:
        raise InputError(f"{place}: It needs more memory than there is. Export less, or split the file.") from error


def sheet_place(sheet: str) -> str:
    return f"sheet {sheet!r}" if sheet else ""


def read_curves(path: Path, decimal: str | None = None) -> list[Curve]:
    """Every curve in a file, as it is stored."""
    suffix = path.suffix.lower()
    with placed(path), np.errstate(all="ignore"):
        size = path.stat().st_size
        if suffix not in SUFFIXES:
            raise InputError(f"Its type is not one that can be read. Export one of {', '.join(SUFFIXES)}.")
        if not size:
            raise InputError("It is empty. Export it again.")
        if suffix in _READERS:
            limits.check(size, limits.FILE_BYTES, "bytes")
            curves = _READERS[suffix](path)
        else:
            curves = []
            for table in read_tables(path):
                with placed(sheet_place(table.sheet)):
                    curves += table_curves(table, MARKS.get(decimal or ""))
        limits.check(len(curves), limits.CURVES, "curves")
        if not curves:
            raise InputError(
                "It holds no rows of plain numbers under a header. Units belong in the header, not the cells."
            )
    return curves
