"""What a measurement file, a folder of them or a dataset holds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnbench.data import Array, Dataset
from rnbench.data.files import load_dataset
from rnbench.io import patterns, size_limits
from rnbench.io.axes import BAND_NUMBERS, may_number_bands
from rnbench.io.campaign.build_sheets import BuildTable, read_sheet
from rnbench.io.cells import text
from rnbench.io.curves import Curve
from rnbench.io.draft.extents import Extent, extent_of, rate_of
from rnbench.io.file_kinds import FileKind, kind_of
from rnbench.io.formats import unsupported
from rnbench.io.problems import placed
from rnbench.io.readers import SUFFIXES, TABLE_SUFFIXES, read_curves
from rnbench.preprocessing.imputation import gap_findings
from rnbench.utils.errors import InputError
from rnbench.utils.names import listed, natural

DATASET_SUFFIXES = (".parquet", ".npz")
_SHOWN = ("spectrum", "scaling", "weighting", "window", "window_correction", "noise_bandwidth", "line_width")


@dataclass
class Survey:
    """One file of a folder. Its curves keep their descriptions, but not their numbers."""

    path: Path
    decimal: str | None = None  # these two are what the file was read with
    encoding: str | None = None
    curves: list[Curve] = field(default_factory=list)
    summaries: list[dict[str, Any]] = field(default_factory=list)  # for each curve
    extents: list[Extent] = field(default_factory=list)  # for each curve
    sheet: BuildTable | None = None
    problem: str = ""

    @property
    def holds(self) -> str:
        if self.sheet:
            return "sheet of runs" if self.sheet.lists_runs else "sheet of builds"
        return ", ".join({curve.kind: None for curve in self.curves})


def inspect(path: str | Path, *, decimal: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    """A row for each curve of a file, column of a build sheet, file of a folder, or channel, condition or factor of
    a dataset.

    `decimal` ("point" or "comma") and `encoding` are for files that do not show them, as in a manifest.
    """
    path = Path(path)
    if path.is_dir():
        return folder_table(path, survey(path, decimal, encoding))
    if kind_of(path) is FileKind.RESULTS_TABLE:
        raise InputError(f"{path} is a table of a results folder. Inspect that folder, or use `rnbench report`.")
    if path.suffix.lower() in DATASET_SUFFIXES:
        return dataset_table(load_dataset(path))
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} is a manifest. Use `rnbench import`, or inspect its folder.")
    found = _survey_file(path, decimal, encoding)
    if found.problem:
        raise InputError(f"{path}: {found.problem}")
    return _sheet_table(found.sheet) if found.sheet else pd.DataFrame(found.summaries)


def _sheet_table(sheet: BuildTable) -> pd.DataFrame:
    columns = {name: [text(cells[i]) for _, cells in sheet.rows] for i, name in enumerate(sheet.header) if name}
    return pd.DataFrame(
        [(name, listed(list(dict.fromkeys(cells)), 5), len(cells)) for name, cells in columns.items()],
        columns=["name", "values", "points"],
    )


def _summary(curve: Curve) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        sizes = np.abs(curve.y * 1.0)
    filled = np.isfinite(sizes)
    x = curve.x
    if x is None and (step := 1 / curve.rate if curve.rate else curve.declared.step):
        x = np.array([0, (len(sizes) - 1) * step])
    x = np.array([np.nan]) if x is None or not np.isfinite(x).any() else x[np.isfinite(x)]
    return {
        "name": curve.name,
        **curve.labels,
        "kind": curve.kind,
        "quantity": curve.quantity,
        "unit": curve.unit,
        "conventions": ", ".join({f"{name} {value}": None for name, value, _ in curve.facts if name in _SHOWN}),
        "remark": BAND_NUMBERS if curve.kind == "spectrum" and may_number_bands(x) else curve.remark,
        "points": len(sizes),
        "blanks": int((~filled).sum()),
        "start": float(x[0]),
        "stop": float(x[-1]),
        "rate": rate_of(curve) or np.nan,
        "max_abs": float(sizes[filled].max(initial=0)),
    }


def _files(folder: Path) -> Iterator[Path]:
    with placed(folder):
        entries = sorted(folder.iterdir(), key=lambda entry: natural(entry.name))
    for entry in entries:
        if patterns.is_hidden(entry):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _files(entry)
        elif entry.is_file() and entry.suffix.lower() in (*SUFFIXES, *unsupported.SUFFIXES):
            yield entry


def survey(folder: Path, decimal: str | None = None, encoding: str | None = None) -> list[Survey]:
    """What each file in a folder and its subfolders holds, or why it cannot be read. One is in memory at a time."""
    paths = list(_files(folder))
    with placed(folder):
        size_limits.check(len(paths), size_limits.FILES, "files", "Inspect a smaller folder.")
        if not paths:
            raise InputError(f"It holds no file that ends in {', '.join(SUFFIXES)}.")
    return [_survey_file(path, decimal, encoding) for path in paths]


def _survey_file(path: Path, decimal: str | None, encoding: str | None) -> Survey:
    found = Survey(path, decimal, encoding)
    try:
        found.curves = read_curves(path, decimal, encoding)
    except InputError as error:
        found.problem = str(error).removeprefix(f"{path}: ")
    has_axis = any(curve.x is not None for curve in found.curves)
    if path.suffix.lower() in TABLE_SUFFIXES and (not has_axis or "build" in found.curves[0].labels):
        with suppress(InputError):
            sheet = read_sheet(path, encoding=encoding)
            # A sheet may have a column in seconds or hertz, but unlike a curve it has one row for each file or build.
            names = [
                text(cells[sheet.build_column if sheet.file_column is None else sheet.file_column])
                for _, cells in sheet.rows
            ]
            if not has_axis or len(set(names)) == len(names):
                return Survey(path, decimal, encoding, sheet=sheet)
    for curve in found.curves:
        found.summaries.append(_summary(curve))
        found.extents.append(extent_of(curve))
        curve.rate = rate_of(curve)
        curve.y, curve.x, curve.rows = np.empty(0), None, None
    return found


def folder_table(folder: Path, files: list[Survey]) -> pd.DataFrame:
    """A row for each file of a `survey` of the folder."""
    return pd.DataFrame(
        {
            "file": each.path.relative_to(folder).as_posix(),
            "holds": each.holds,
            "problem": each.problem,
            "curves": each.summaries,
        }
        for each in files
    )


def dataset_table(dataset: Dataset) -> pd.DataFrame:
    """A row for each target, input, condition and factor of a dataset. Its `attrs` hold sentences on the rest."""
    targets = zip(dataset.targets, dataset.Y.swapaxes(0, 1), strict=True) if dataset.has_target else ()
    roles = {"target": targets, "input": zip(dataset.channels, dataset.X.swapaxes(0, 1), strict=True)}
    channels = [
        {"name": channel.name, "role": role, "quantity": channel.quantity, "unit": channel.unit, "part": channel.part}
        | {"values": "", "points": len(dataset.freq), "min": np.fmin.reduce(levels, None)}
        | {"max": np.fmax.reduce(levels, None), "missing": int(np.isnan(levels[:, 0]).sum())}
        for role, own in roles.items()
        for channel, levels in own
    ]
    table = pd.DataFrame([*channels, *({"quantity": "", "part": ""} | row for row in recorded_rows(dataset))])
    bands = ", ".join(f"{name} {low:g} to {high:g} Hz" for name, (low, high) in dataset.own_bands.items())
    checks = [f"Check: {finding}" for finding in (*gap_findings(dataset), *dataset.findings)]
    remarks = [f"Bands: {bands}."] if bands else []
    if dataset.cross:
        remarks.append(f"Cross-spectra of: {listed([dataset.channels[i].name for i in dataset.cross.channels], 40)}.")
    loads = {channel.part or channel.name: channel.at for channel in dataset.channels if channel.at}
    remarks += [f"{part} is loaded at {listed(list(at), 12)}." for part, at in loads.items()]
    table.attrs = {"summary": str(dataset), "remarks": [*remarks, *checks]}
    return table


def recorded_rows(dataset: Dataset) -> Iterator[dict[str, Any]]:
    """The name, role, unit, values and number of blanks of each condition and factor, the dates and the families."""

    def row(name: str, role: str, values: str, blank: Array, unit: str = "") -> dict[str, Any]:
        return {"name": name, "role": role, "unit": unit, "values": values, "missing": int(blank.sum())}

    set_conditions = dataset.set_conditions
    for index, covariate in enumerate(dataset.schema.covariates):
        own = set_conditions.get(index, dataset.covariates[:, index])
        shown = [covariate.shown(value) for value in np.unique(own[~np.isnan(own)])]
        is_logged = covariate.role == "condition" and index not in set_conditions
        role = f"{'logged' if is_logged else 'set'} condition" if covariate.role == "condition" else covariate.role
        is_range = not covariate.categories and (is_logged or len(shown) > 6)
        values = f"{shown[0]} to {shown[-1]}" if is_range else listed(shown, 6)
        yield row(covariate.name, role, values, np.isnan(own), covariate.unit)
    if not (blank := np.isnat(dataset.date)).all():
        days = dataset.date[~blank].astype("datetime64[D]")
        yield row("Date", "order of testing", f"{days.min()} to {days.max()}", blank)
    if not (blank := dataset.family == "").all():
        yield row("Family", "related builds", listed(sorted(set(dataset.family[~blank]), key=natural), 6), blank)
