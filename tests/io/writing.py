"""Writes small measurement files and manifests, and imports them.

The docstring of `rnbench.io.formats.uff` shows the layout of the universal files (UFF) that are made here.
"""

import numpy as np
import yaml
from openpyxl import Workbook

from rnbench.io.campaign.importing import import_campaign

# The default lines in Hz, as an array and as a manifest states them.
FREQ = np.arange(20.0, 42.0, 2.0)
GRID = {"start": 20, "stop": 40, "step": 2}
# The conventions under which each value of a spectrum is simply the RMS amplitude of its line.
PLAIN = {"spectrum": "linear", "scaling": "rms", "weighting": "none", "window_correction": "energy"}
# The line that ends a set of a universal file.
END = b"    -1\n"

# UFF's code for the type of the values, by whether they are complex and whether they have double precision.
_VALUE_TYPES = {(False, False): 2, (False, True): 4, (True, False): 5, (True, True): 6}
_TIME_FUNCTION = 1
_CROSS_SPECTRUM_FUNCTION = 3


def uff58(
    y,
    x=None,
    *,
    name="mic",
    title="NONE",
    unit="Pa",
    code=15,
    function=12,
    start=20.0,
    step=2.0,
    double=False,
    binary=False,
    order="<",
    count=None,
    encoding="utf-8",
    node=1,
    direction=0,
    reference="NONE",
    date="NONE",
):
    """Return the bytes of one UFF function (set 58 or 58b). By default it is a spectrum of sound pressure.

    Args:
        y: The real or complex values.
        x: An uneven axis. By default the axis is even.
        name: The name of the response point.
        title: The first ID line.
        unit: The unit of the values.
        code: Their quantity code: 15 for pressure, or 12 for acceleration.
        function: The function type: 1 for a time signal, 3 for a cross-spectrum, 9 for a PSD, or 12 for a spectrum.
        start: The start of an even axis.
        step: The step of an even axis.
        double: Whether the values have double precision.
        binary: Whether to write a set 58b.
        order: The byte order of a set 58b, "<" or ">".
        count: The number of points to declare. By default it is the true number.
        encoding: The encoding of the header.
        node: The number of the response point.
        direction: Its direction: 0 for a scalar, or 1 to 3 for X to Z, with a sign.
        reference: The name of the reference point.
        date: The third ID line.
    """
    y = np.asarray(y)
    is_complex = np.iscomplexobj(y)
    # Each column is its numbers, and whether they have double precision.
    columns = [] if x is None else [(np.asarray(x), False)]
    columns.append((y.real, double))
    if is_complex:
        columns.append((y.imag, double))
    if binary:
        body = _binary_numbers(columns, order)
        order_code = 1 if order == "<" else 2
        opening = f"    58b{order_code:6}{2:6}{11:12}{len(body):12}{0:6}{0:6}{0:12}{0:12}"
    else:
        body = _ascii_numbers(columns, double)
        opening = "    58"

    reference_node = int(function == _CROSS_SPECTRUM_FUNCTION)
    is_even = int(x is None)
    header = [
        "    -1",
        opening,
        title,
        "NONE",
        date,
        "NONE",
        "NONE",
        f"{function:5}{0:10}{0:5}{0:10} {name:10}{node:10}{direction:4} {reference:10}{reference_node:10}{0:4}",
        f"{_VALUE_TYPES[is_complex, double]:10}{count or len(y):10}{is_even:10}{start:13.5E}{step:13.5E}{0:13.5E}",
        _axis_record(17, "s") if function == _TIME_FUNCTION else _axis_record(18, "Hz"),
        _axis_record(code, unit),
        _axis_record(0, "NONE"),
        _axis_record(0, "NONE"),
    ]
    return "\n".join([*header, ""]).encode(encoding) + body + END


def _binary_numbers(columns, order):
    arrays = [numbers.astype(order + ("f8" if is_double else "f4")) for numbers, is_double in columns]
    return np.rec.fromarrays(arrays).tobytes()


def _ascii_numbers(columns, has_double_values):
    point_count = len(columns[-1][0])
    fields = []
    for point in range(point_count):
        for numbers, is_double in columns:
            fields.append(f"{numbers[point]:20.12E}" if is_double else f"{numbers[point]:13.5E}")
    if not has_double_values:
        fields_per_row = 6
    elif len(columns) == 3:  # complex values on an uneven axis
        fields_per_row = 3
    else:
        fields_per_row = 4
    rows = ["".join(fields[start : start + fields_per_row]) for start in range(0, len(fields), fields_per_row)]
    return "".join(row + "\n" for row in rows).encode()


def _axis_record(quantity_code, unit):
    return f"{quantity_code:10}{0:5}{0:5}{0:5} {'NONE':20} {unit:20}"


def uff164(length, force):
    """Return the bytes of a set 164, which says how many of the file's units make a metre and a newton."""
    factors = f"{length:25.17E}{force:25.17E}{1:25.17E}\n{0:25.17E}".replace("E", "D")
    return f"    -1\n   164\n{9:10}USER_DEFINED\n{factors}\n    -1\n".encode()


def uff1858(weighting=0, window=0, scaling=0, normalisation=0, octave=0):
    """Return the bytes of a set 1858 with these codes. `octave` is the number of bands in an octave."""
    first_record = "".join(f"{value:12}" for value in (0, octave, 0, 0, 0, 0))
    second_record = "".join(f"{value:6}" for value in (weighting, window, scaling, normalisation, *[0] * 8))
    zeros = f"{0:15.7E}" * 5
    lines = ["    -1", "  1858", first_record, second_record, zeros, zeros, zeros, "NONE  NONE", "NONE", ""]
    return "\n".join(lines).encode() + END


def write(path, content):
    """Write a file, and return its path.

    Bytes and text are written as they are. A list of rows becomes a workbook if the path ends in .xlsx, and CSV
    otherwise. A dict of such lists becomes the worksheets of a workbook.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif path.suffix == ".xlsx":
        _write_workbook(path, content if isinstance(content, dict) else {"Sheet1": content})
    elif isinstance(content, list):
        lines = [",".join(map(str, row)) + "\n" for row in content]
        path.write_bytes("".join(lines).encode())
    else:
        path.write_bytes(content.encode())
    return path


def _write_workbook(path, rows_by_sheet):
    workbook = Workbook()
    workbook.remove(workbook.active)
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    workbook.save(path)


def wide(columns, x=FREQ, axis="Frequency [Hz]"):
    """Return the rows of a table with an axis and a column for each heading in `columns`. One value fills a column."""
    numbers = np.column_stack(np.broadcast_arrays(x, *columns.values()))
    return [[axis, *columns], *numbers.tolist()]


def imported(folder, **fields):
    """Write a manifest with these keys into a folder, and import it. `frequencies` is `GRID` by default."""
    manifest = yaml.safe_dump({"frequencies": GRID} | fields)
    return import_campaign(write(folder / "manifest.yaml", manifest))


def levels_of(folder, name, content, frequencies=GRID, **stated):
    """Write one file, import it with the `stated` conventions, and return the levels of its only channel.

    `name` is what follows the build in the file's name, such as ".csv".
    """
    write(folder / f"B1{name}", content)
    runs = {"files": "{build}" + name} | stated
    return imported(folder, frequencies=frequencies, runs=runs).dataset.X[0, 0]
