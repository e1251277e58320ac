"""Writes the small measurement files that the tests read."""

import numpy as np
import yaml
from openpyxl import Workbook

from rnbench.io.campaign.importing import import_campaign

FREQ = np.arange(20.0, 42.0, 2.0)
GRID = {"start": 20, "stop": 40, "step": 2}
PLAIN = {"spectrum": "linear", "scaling": "rms", "weighting": "none", "window_correction": "energy"}
END = b"    -1\n"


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
    """One function. It is uneven if `x` is given."""
    y = np.asarray(y)
    kind = {(False, False): 2, (False, True): 4, (True, False): 5, (True, True): 6}[np.iscomplexobj(y), double]
    columns = [(part, double) for part in ([y.real, y.imag] if np.iscomplexobj(y) else [y])]
    columns = columns if x is None else [(np.asarray(x), False), *columns]
    if binary:
        body = np.rec.fromarrays([part.astype(order + ("f8" if wide else "f4")) for part, wide in columns]).tobytes()
        opening = f"    58b{1 if order == '<' else 2:6}{2:6}{11:12}{len(body):12}{0:6}{0:6}{0:12}{0:12}"
    else:
        fields = [f"{part[i]:20.12E}" if wide else f"{part[i]:13.5E}" for i in range(len(y)) for part, wide in columns]
        across = 3 if kind == 6 and x is not None else 4 if double else 6
        body = "".join("".join(fields[i : i + across]) + "\n" for i in range(0, len(fields), across)).encode()
        opening = "    58"
    x_code, x_unit = (17, "s") if function == 1 else (18, "Hz")
    header = [
        "    -1",
        opening,
        title,
        *["NONE", date, "NONE", "NONE"],
        f"{function:5}{0:10}{0:5}{0:10} {name:10}{node:10}{direction:4} {reference:10}{int(function == 3):10}{0:4}",
        f"{kind:10}{count or len(y):10}{int(x is None):10}{start:13.5E}{step:13.5E}{0:13.5E}",
        *(f"{c:10}{0:5}{0:5}{0:5} {'NONE':20} {u:20}" for c, u in [(x_code, x_unit), (code, unit), *[(0, "NONE")] * 2]),
    ]
    return "\n".join([*header, ""]).encode(encoding) + body + END


def uff164(length, force):
    factors = f"{length:25.17E}{force:25.17E}{1:25.17E}\n{0:25.17E}".replace("E", "D")
    return f"    -1\n   164\n{9:10}USER_DEFINED\n{factors}\n    -1\n".encode()


def uff1858(weighting=0, window=0, scaling=0, normalisation=0, octave=0):
    second = "".join(f"{value:6}" for value in (weighting, window, scaling, normalisation, *[0] * 8))
    zeros = f"{0:15.7E}" * 5 + "\n"
    return f"    -1\n  1858\n{0:12}{octave:12}{f'{0:12}' * 4}\n{second}\n{zeros * 3}NONE  NONE\nNONE\n    -1\n".encode()


def write(path, content):
    """Bytes or text as they are; rows as a workbook or as CSV; a mapping as the sheets of a workbook."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".xlsx" and not isinstance(content, bytes):
        book = Workbook()
        book.remove(book.active)
        for name, rows in (content if isinstance(content, dict) else {"Sheet1": content}).items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(list(row))
        book.save(path)
        return path
    if isinstance(content, list):
        content = "".join(",".join(map(str, row)) + "\n" for row in content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def wide(columns, x=FREQ, axis="Frequency [Hz]"):
    return [[axis, *columns], *np.column_stack(np.broadcast_arrays(x, *columns.values())).tolist()]


def imported(folder, **fields):
    return import_campaign(write(folder / "manifest.yaml", yaml.safe_dump({"frequencies": GRID} | fields)))


def levels_of(folder, name, content, frequencies=GRID, **stated):
    """The levels of the only channel of one file."""
    write(folder / f"B1{name}", content)
    return imported(folder, frequencies=frequencies, runs={"files": "{build}" + name} | stated).dataset.X[0, 0]
