"""Writes files in the layouts of acquisition systems."""

import io
import tempfile
from pathlib import Path

import hdf5storage
import numpy as np
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

G = 9.80665


def text(rows, separator="\t", mark="."):
    def cell(value):
        return value if isinstance(value, str) else f"{value:.10g}".replace(".", mark)

    return "".join(separator.join(map(cell, row)) + "\r\n" for row in rows)


def pulse_rows(name, x, y, unit="Pa", **changes):
    """One function of a PULSE export. `changes` replace rows of its header, with underscores for hyphen and space."""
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
    } | {row.replace("_Axis_", "-Axis ").replace("_", " "): value for row, value in changes.items()}
    values = np.c_[np.arange(1, len(x) + 1), x, y.real, *([y.imag] if np.iscomplexobj(y) else [])]
    return [
        *([f"{row}:", value, " "] for row, value in header.items()),
        ["Date:", " ", "31-12-2025"],
        *values.tolist(),
        ["TagsBegin:", " ", " "],
        ["AverageNumber: []", " ", 12],
        ["TagsEnd:", " ", " "],
    ]


def testlab_column(dof, x, y, unit, display="Log (RMS)", **changes):
    """One curve for `testlab_rows`. `changes` replace its properties, with underscores for spaces."""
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
    } | {row.replace("_", " "): value for row, value in changes.items()}
    names = [f"Standard\\All\\{name}" for name in properties]
    left = ["Curve 1", *names, "", properties["X axis unit"], "Linear", *np.asarray(x).tolist()]
    return left, ["", *properties.values(), "", unit, display, *(y + np.zeros(len(x))).tolist()]


def testlab_rows(*columns, pairs=False):
    """The curves on one shared axis, or each on its own."""
    cells = [each for pair in columns for each in pair] if pairs else [columns[0][0], *(y for _, y in columns)]
    return [[each[row] if row < len(each) else "" for each in cells] for row in range(max(map(len, cells)))]


# pytest would collect these two by their names.
testlab_column.__test__ = testlab_rows.__test__ = False


def mat(variables, version="5", compress=True):
    """A MAT file, in which a list is a cell array and a structured array is an array of structs."""
    if version == "5":
        savemat(file := io.BytesIO(), variables, do_compression=compress)
        return file.getvalue()
    with tempfile.TemporaryDirectory() as folder:
        hdf5storage.savemat(f"{folder}/a.mat", variables, store_python_metadata=False)
        return Path(folder, "a.mat").read_bytes()


def structs(*items):
    """An array of structs with the fields of these dicts."""
    return np.array([tuple(item.values()) for item in items], dtype=[(name, object) for name in items[0]])


def simcenter_struct(names, step, values, label, factor, function="Signal", x_label="s", start=0.0):
    """A struct of Testlab's MAT export. `values` is [points, channels], in SI units."""
    axis = {"start_value": start, "increment": step, "number_of_values": len(values), "quantity": {"label": x_label}}
    return {
        "x_values": axis,
        "y_values": {"values": values, "quantity": {"label": label, "unit_transformation": {"factor": factor}}},
        "function_record": {"type": function, "primary_channel": structs(*({"label": name} for name in names))},
    }


def artemis(channels, x, x_unit="s"):
    """The variables of ArtemiS's export of `channels`, each a name, a unit and values."""
    about = structs(*({"szName": name, "szUnit": unit} for name, unit, _ in channels))
    data = np.array([values for *_, values in channels])
    return {"shdf": {"Absc": {"szUnit": x_unit}, "Absc1Data": x, "Chn": about, "Data": data}}


def dewesoft(channels, rate):
    variables = {"Sample_rate": float(rate)}
    for name, _, values in channels:
        variables |= {f"Data1_{name}": values, f"Data1_time_{name}": np.arange(len(values)) / rate}
    return variables


def pulse_recorder(channels, rate):
    variables = {
        "File_Header": {"SampleFrequency": f"{rate},000", "NumberOfSamplesPerChannel": str(len(channels[0][2]))}
    }
    for number, (name, unit, values) in enumerate(channels, 1):
        variables |= {f"Channel_{number}_Header": {"SignalName": name, "Unit": unit}, f"Channel_{number}_Data": values}
    return variables


def tdms(channels, group="Road", **properties):
    file = io.BytesIO()
    with TdmsWriter(file) as writer:
        writer.write_segment(
            [ChannelObject(group, name, values, {"unit_string": unit} | properties) for name, unit, values in channels]
        )
    return file.getvalue()


def lvm(channels, step, x_columns="No", segments=1, separator="\t", mark=".", dimension="Time", start=0.0):
    rows = [
        ["LabVIEW Measurement", ""],
        ["Separator", "Tab" if separator == "\t" else "Comma"],
        ["X_Columns", x_columns],
        ["***End_of_Header***", ""],
    ]
    names, units, signals = zip(*channels, strict=True)

    def spread(cells, between):
        return [cell for each in cells for cell in (each, between)][:-1] if x_columns == "Multi" else list(cells)

    for points in np.array_split(np.arange(len(signals[0])), segments):
        said = {"Samples": len(points), "X_Dimension": dimension, "X0": start + points[0] * step, "Delta_X": step}
        rows += [["", ""], ["Channels", len(names), *spread([""] * len(names), "")]]
        rows += [[name, *spread([value] * len(names), ""), ""] for name, value in said.items()]
        rows += [["Y_Unit_Label", *spread(units, ""), ""], ["***End_of_Header***", ""]]
        rows.append(["X_Value", *spread(names, "X_Value"), "Comment"])
        for point in points:
            x = "" if x_columns == "No" else start + point * step
            rows.append([x, *spread([signal[point] for signal in signals], x)])
    return text(rows, separator, mark)
