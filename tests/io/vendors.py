"""Makes the content of files in the layouts of acquisition systems.

Where a function takes `channels`, each channel is a tuple of its name, its unit and its values. The docstrings of the
readers in `rnbench.io.formats` show the layouts.
"""

import io
import tempfile
from itertools import zip_longest
from pathlib import Path

import hdf5storage
import numpy as np
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

G = 9.80665  # standard gravity in m/s²


def text(rows, separator="\t", mark="."):
    """Return rows of cells as text with Windows line breaks. `mark` is the decimal mark."""
    lines = []
    for row in rows:
        cells = [cell if isinstance(cell, str) else f"{cell:.10g}".replace(".", mark) for cell in row]
        lines.append(separator.join(cells) + "\r\n")
    return "".join(lines)


def pulse_rows(name, x, y, unit="Pa", **changes):
    """Return the rows of one function of a PULSE ASCII export.

    `y` may be one value for all points. `changes` replace rows of the header: `X_Axis_size=3` sets "X-Axis size".
    """
    y = np.asarray(y) + np.zeros(len(x))
    header = {
        "Header Size": 20,
        "Pulse Version": 80,
        "Decimal Symbol": ".",
        "Data Type": "Complex" if np.iscomplexobj(y) else "Real",
        "X-Axis type": "Linear",
        "X-Axis size": len(x),
        "X-Axis unit": "Hz",
        "X-Axis first value": x[0],
        "X-Axis delta": x[1] - x[0],
        "AmplitudeUnit": unit,
        "Function": "Autospectrum",
        "NBW": 1.5,
        "Power": "True",
        "PowerUnit": f"({unit})²" if "/" in unit else f"{unit}²",
        "Signal": name,
        "Weight": 0,
    }
    for keyword, value in changes.items():
        header[keyword.replace("_Axis_", "-Axis ").replace("_", " ")] = value
    columns = [np.arange(1, len(x) + 1), x, y.real]
    if np.iscomplexobj(y):
        columns.append(y.imag)
    return [
        *([f"{row_name}:", value, " "] for row_name, value in header.items()),
        ["Date:", " ", "31-12-2025"],
        *np.column_stack(columns).tolist(),
        ["TagsBegin:", " ", " "],
        ["AverageNumber: []", " ", 12],
        ["TagsEnd:", " ", " "],
    ]


def testlab_column(dof, x, y, unit, display="Log (RMS)", **changes):
    """Return the X column and the Y column of one curve, for `testlab_rows`.

    `dof` is a point with an optional direction, such as "Hub:+Z". `y` may be one value for all points. `changes`
    replace properties: `Function_class="PSD"` sets "Function class".
    """
    point, _, direction = dof.partition(":")
    properties = {
        "Channel name": "C7",
        "DOF id": dof,
        "Dataset name": "coast 1",
        "Frequency resolution": f"{x[1] - x[0]:g} Hz",
        "Function class": "AutoPower",
        "Number of lines": str(len(x)),
        "Point direction": direction or "None",
        "Point id": point,
        "Spectrum format": "linear",
        "Spectrum scaling": "RMS",
        "Weighting": "Linear",
        "Window correction mode": "energy",
        "Window type": "Hanning",
        "X axis": f"{x[0]:g}-{x[-1]:g} Hz",
        "X axis increment": f"{x[1] - x[0]:g} Hz",
        "X axis quantity": "Frequency",
        "X axis unit": "Hz",
        "Y axis unit": unit,
    }
    for keyword, value in changes.items():
        properties[keyword.replace("_", " ")] = value
    names = [f"Standard\\All\\{name}" for name in properties]
    x_column = ["Curve 1", *names, "", properties["X axis unit"], "Linear", *np.asarray(x).tolist()]
    y_column = ["", *properties.values(), "", unit, display, *(y + np.zeros(len(x))).tolist()]
    return x_column, y_column


def testlab_rows(*curves, pairs=False):
    """Return the rows of a Testlab export. The curves share the first one's axis, unless they are X/Y `pairs`."""
    columns = []
    for x_column, y_column in curves:
        if pairs or not columns:
            columns.append(x_column)
        columns.append(y_column)
    return [list(row) for row in zip_longest(*columns, fillvalue="")]


# pytest would collect these two by their names.
testlab_column.__test__ = False
testlab_rows.__test__ = False


def mat(variables, version="5", compress=True):
    """Return the bytes of a MAT file. A list becomes a cell array, and a structured array an array of structs."""
    if version == "5":
        file = io.BytesIO()
        savemat(file, variables, do_compression=compress)
        return file.getvalue()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.mat")
        hdf5storage.savemat(str(path), variables, store_python_metadata=False)
        return path.read_bytes()


def structs(*items):
    """Return a MATLAB array of structs, given a dict of fields for each struct."""
    fields = [(name, object) for name in items[0]]
    return np.array([tuple(item.values()) for item in items], dtype=fields)


def simcenter_struct(names, step, values, label, factor, function="Signal", x_label="s", start=0.0):
    """Return a struct of Testlab's MAT export.

    `values` is [points, channels], in SI units. `factor` converts them to the unit in `label`.
    """
    axis = {"start_value": start, "increment": step, "number_of_values": len(values), "quantity": {"label": x_label}}
    channels = structs(*({"label": name} for name in names))
    return {
        "x_values": axis,
        "y_values": {"values": values, "quantity": {"label": label, "unit_transformation": {"factor": factor}}},
        "function_record": {"type": function, "primary_channel": channels},
    }


def artemis(channels, x, x_unit="s"):
    """Return the variables of ArtemiS's MAT export."""
    descriptions = structs(*({"szName": name, "szUnit": unit} for name, unit, _ in channels))
    matrix = np.array([values for _, _, values in channels])
    return {"shdf": {"Absc": {"szUnit": x_unit}, "Absc1Data": x, "Chn": descriptions, "Data": matrix}}


def dewesoft(channels, rate):
    """Return the variables of Dewesoft's MAT export, which has no units."""
    variables = {"Sample_rate": float(rate)}
    for name, _, values in channels:
        variables[f"Data1_{name}"] = values
        variables[f"Data1_time_{name}"] = np.arange(len(values)) / rate
    return variables


def pulse_recorder(channels, rate):
    """Return the variables of the PULSE recorder's MAT export, as a computer with decimal commas writes them."""
    _, _, first_values = channels[0]
    file_header = {"SampleFrequency": f"{rate},000", "NumberOfSamplesPerChannel": str(len(first_values))}
    variables = {"File_Header": file_header}
    for number, (name, unit, values) in enumerate(channels, 1):
        variables[f"Channel_{number}_Header"] = {"SignalName": name, "Unit": unit}
        variables[f"Channel_{number}_Data"] = values
    return variables


def tdms(channels, group="Road", **properties):
    """Return the bytes of a TDMS file with one segment. Every channel gets the `properties`."""
    channel_objects = [
        ChannelObject(group, name, values, {"unit_string": unit} | properties) for name, unit, values in channels
    ]
    file = io.BytesIO()
    with TdmsWriter(file) as writer:
        writer.write_segment(channel_objects)
    return file.getvalue()


def lvm(channels, step, x_columns="No", segments=1, separator="\t", mark=".", dimension="Time", start=0.0):
    """Return the text of an LVM file.

    `x_columns` is "No" for a blank X column, "One" for a shared one, or "Multi" for one before each channel.
    """
    names, units, signals = zip(*channels, strict=True)

    def with_x_cells(channel_cells, x_cell=""):
        """Return one cell for each channel, with `x_cell` in the X columns that stand between channels."""
        cells = []
        for cell in channel_cells:
            if cells and x_columns == "Multi":
                cells.append(x_cell)
            cells.append(cell)
        return cells

    rows = [
        ["LabVIEW Measurement", ""],
        ["Separator", "Tab" if separator == "\t" else "Comma"],
        ["X_Columns", x_columns],
        ["***End_of_Header***", ""],
    ]
    for points in np.array_split(np.arange(len(signals[0])), segments):
        rows.append(["", ""])
        rows.append(["Channels", len(names), *with_x_cells([""] * len(names))])
        properties = {"Samples": len(points), "X_Dimension": dimension, "X0": start + points[0] * step, "Delta_X": step}
        for name, value in properties.items():
            rows.append([name, *with_x_cells([value] * len(names)), ""])
        rows.append(["Y_Unit_Label", *with_x_cells(units), ""])
        rows.append(["***End_of_Header***", ""])
        rows.append(["X_Value", *with_x_cells(names, "X_Value"), "Comment"])
        for point in points:
            x = "" if x_columns == "No" else start + point * step
            rows.append([x, *with_x_cells([signal[point] for signal in signals], x)])
    return text(rows, separator, mark)
