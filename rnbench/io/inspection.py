"""Describes a measurement file, a folder of them or a dataset as a table, for `rnbench inspect`.

A survey is what is kept of a folder after each file has been read once: the description of every curve (a signal,
spectrum or column), without its numbers. `rnbench.io.draft` drafts a manifest from it.

A build is one prototype vehicle, and a run is one measurement of it. A build sheet is a table with a row for each
build, and a run sheet has one for each run. A condition, such as the speed, describes a run, and a design factor, such
as the tyre brand, describes a build. A target is a channel to predict. A band is a named frequency range, such as boom
or rumble. A curve's `x` is its axis and `y` its values. Its `facts` are what its file states about those values, such
as their unit, and `declared` is what the file's header says about the axis. A family is a group of related builds.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rnbench.data import Array, Channel, Dataset
from rnbench.data.files import load_dataset
from rnbench.io import patterns, size_limits
from rnbench.io.axes import BAND_NUMBERS_WARNING, may_be_band_numbers
from rnbench.io.campaign.build_sheets import BuildTable, read_sheet
from rnbench.io.cells import text
from rnbench.io.curves import Curve
from rnbench.io.extents import Extent, extent_of, sample_rate
from rnbench.io.file_kinds import FileKind, kind_of
from rnbench.io.formats import unsupported
from rnbench.io.problems import errors_located_at
from rnbench.io.readers import SUFFIXES, TABLE_SUFFIXES, read_curves
from rnbench.preprocessing.imputation import gap_findings
from rnbench.utils.errors import InputError
from rnbench.utils.names import join_names, natural_sort_key

_DATASET_SUFFIXES = (".parquet", ".npz")
# The facts that the column "conventions" lists. The unit and the quantity have columns of their own.
_SHOWN_CONVENTIONS = (
    "spectrum",
    "scaling",
    "weighting",
    "window",
    "window_correction",
    "noise_bandwidth",
    "line_width",
)
# The most items in each list of a table or remark. They keep a cell or a sentence short enough to read.
_MAX_SHEET_VALUES = 5
_MAX_COVARIATE_VALUES = 6
_MAX_LOAD_POINTS = 12
_MAX_CROSS_CHANNELS = 40


@dataclass
class FileSurvey:
    """What one file holds: curves, a build sheet or run sheet, or nothing that can be read.

    Attributes:
        path: The file.
        decimal: The decimal mark that the user gave for reading it, if any.
        encoding: The encoding that the user gave for reading it, if any.
        curves: Its curves, without their numbers.
        summaries: For each curve, its row in the table that `inspect` returns.
        extents: For each curve, the frequencies at which it has usable levels.
        sheet: Its table, if it is a build sheet or a run sheet.
        problem: Why it cannot be read, or an empty string.
    """

    path: Path
    decimal: str | None = None
    encoding: str | None = None
    curves: list[Curve] = field(default_factory=list)
    summaries: list[dict[str, Any]] = field(default_factory=list)
    extents: list[Extent] = field(default_factory=list)
    sheet: BuildTable | None = None
    problem: str = ""

    @property
    def contents(self) -> str:
        """What the file holds, in a few words, such as "time, spectrum"."""
        if self.sheet:
            return "sheet of runs" if self.sheet.is_run_sheet else "sheet of builds"
        return ", ".join(dict.fromkeys(curve.kind for curve in self.curves))

    @property
    def measurements(self) -> list[Curve]:
        """The curves that could become measured channels."""
        return [curve for curve in self.curves if curve.is_measurement]

    @property
    def has_build_column(self) -> bool:
        """Whether the rows of the file say which build every curve is of."""
        return all("build" in curve.labels for curve in self.curves)


def inspect(path: str | Path, *, decimal: str | None = None, encoding: str | None = None) -> pd.DataFrame:
    """Describe a measurement file, a build sheet, a folder or a dataset.

    Args:
        path: The file or folder.
        decimal: "point" or "comma", for tables whose numbers do not show their decimal mark.
        encoding: The encoding of the files' text. By default it is detected.

    Returns:
        A table with a row for each curve of a measurement file, each column of a sheet, each file of a folder, or
        each channel, condition and factor of a dataset.
    """
    path = Path(path)
    if path.is_dir():
        return folder_table(path, survey(path, decimal, encoding))
    if kind_of(path) is FileKind.RESULTS_TABLE:
        raise InputError(f"{path} is a table of a results folder. Inspect that folder, or use `rnbench report`.")
    if path.suffix.lower() in _DATASET_SUFFIXES:
        return _dataset_table(load_dataset(path))
    if path.suffix.lower() in (".yaml", ".yml"):
        raise InputError(f"{path} is a manifest. Use `rnbench import`, or inspect its folder.")
    file = _survey_file(path, decimal, encoding)
    if file.problem:
        raise InputError(f"{path}: {file.problem}")
    return _sheet_table(file.sheet) if file.sheet else pd.DataFrame(file.summaries)


def survey(folder: Path, decimal: str | None = None, encoding: str | None = None) -> list[FileSurvey]:
    """Find what each file in a folder and its subfolders holds. Only one file is in memory at a time.

    Args:
        folder: The folder. It is refused if it holds no file of a known type.
        decimal: "point" or "comma", for tables whose numbers do not show their decimal mark.
        encoding: The encoding of the files' text. By default it is detected.
    """
    paths = list(_files_of_known_types(folder))
    with errors_located_at(folder):
        size_limits.check(len(paths), size_limits.FILES, "files", "Inspect a smaller folder.")
        if not paths:
            raise InputError(f"It holds no file that ends in {', '.join(SUFFIXES)}.")
    return [_survey_file(path, decimal, encoding) for path in paths]


def _files_of_known_types(folder: Path) -> Iterator[Path]:
    with errors_located_at(folder):
        entries = sorted(folder.iterdir(), key=lambda entry: natural_sort_key(entry.name))
    for entry in entries:
        if patterns.is_hidden(entry):
            continue
        if entry.is_dir() and not entry.is_symlink():
            yield from _files_of_known_types(entry)
        elif entry.is_file() and entry.suffix.lower() in (*SUFFIXES, *unsupported.SUFFIXES):
            yield entry


def _survey_file(path: Path, decimal: str | None, encoding: str | None) -> FileSurvey:
    file = FileSurvey(path, decimal, encoding)
    try:
        file.curves = read_curves(path, decimal, encoding)
    except InputError as error:
        file.problem = str(error).removeprefix(f"{path}: ")
    sheet = _as_sheet(file)
    if sheet:
        return FileSurvey(path, decimal, encoding, sheet=sheet)
    for curve in file.curves:
        file.summaries.append(_curve_summary(curve))
        file.extents.append(extent_of(curve))
        # The numbers are dropped to save memory. The sample rate is kept first, because it may follow from the axis.
        curve.rate = sample_rate(curve)
        curve.y = np.empty(0)
        curve.x = None
        curve.rows = None
    return file


def _as_sheet(file: FileSurvey) -> BuildTable | None:
    """Return the file's table if it is a build sheet or a run sheet. Its curves must still have their axes."""
    # Curves with an axis are measurements, unless their table has a column of builds, which a sheet has too.
    has_axis = any(curve.x is not None for curve in file.curves)
    if file.path.suffix.lower() not in TABLE_SUFFIXES or (has_axis and "build" not in file.curves[0].labels):
        return None
    try:
        sheet = read_sheet(file.path, encoding=file.encoding)
    except InputError:
        return None
    # A sheet may have a column in seconds or hertz, but unlike a curve it has one row for each file or build.
    name_column = sheet.build_column if sheet.file_column is None else sheet.file_column
    names = [text(cells[name_column]) for _, cells in sheet.rows]
    return sheet if not has_axis or len(set(names)) == len(names) else None


def _curve_summary(curve: Curve) -> dict[str, Any]:
    with np.errstate(all="ignore"):
        # Multiplying by 1.0 converts integers to floats. The absolute value of the lowest integer would overflow.
        magnitudes = np.abs(curve.y * 1.0)
    is_filled = np.isfinite(magnitudes)
    axis = _finite_axis(curve)
    conventions = [f"{fact.name} {fact.value}" for fact in curve.facts if fact.name in _SHOWN_CONVENTIONS]
    return {
        "name": curve.name,
        **curve.labels,
        "kind": curve.kind,
        "quantity": curve.quantity,
        "unit": curve.unit,
        "conventions": ", ".join(dict.fromkeys(conventions)),
        "remark": BAND_NUMBERS_WARNING if curve.kind == "spectrum" and may_be_band_numbers(axis) else curve.remark,
        "points": len(magnitudes),
        "blanks": int((~is_filled).sum()),
        "start": float(axis[0]),
        "stop": float(axis[-1]),
        "rate": sample_rate(curve) or np.nan,
        "max_abs": float(magnitudes[is_filled].max(initial=0)),
    }


def _finite_axis(curve: Curve) -> Array:
    """Return a curve's axis without blanks, only its two ends if it follows from a step, or else one NaN."""
    axis = curve.x
    if axis is None:
        step = 1 / curve.rate if curve.rate else curve.declared.step
        axis = np.array([0, (len(curve.y) - 1) * step] if step else [])
    finite: Array = axis[np.isfinite(axis)]
    return finite if len(finite) else np.array([np.nan])


def _sheet_table(sheet: BuildTable) -> pd.DataFrame:
    """Return a row for each column of a sheet, with its first distinct values."""
    columns = {heading: index for index, heading in enumerate(sheet.header) if heading}
    rows = []
    for heading, index in columns.items():
        values = dict.fromkeys(text(cells[index]) for _, cells in sheet.rows)
        rows.append((heading, join_names(list(values), _MAX_SHEET_VALUES), len(sheet.rows)))
    return pd.DataFrame(rows, columns=["name", "values", "points"])


def folder_table(folder: Path, files: list[FileSurvey]) -> pd.DataFrame:
    """Return a table with a row for each file in the `survey` of a folder."""
    return pd.DataFrame(
        {
            "file": file.path.relative_to(folder).as_posix(),
            "holds": file.contents,
            "problem": file.problem,
            "curves": file.summaries,
        }
        for file in files
    )


def _dataset_table(dataset: Dataset) -> pd.DataFrame:
    """Return a row for each target, input, condition and factor. The table's `attrs` hold a summary and remarks."""
    rows = []
    # `Y` holds the targets' levels, [runs, targets, lines], and `X` the inputs', [runs, channels, lines].
    if dataset.has_target:
        rows += [_channel_row(target, "target", dataset.Y[:, index]) for index, target in enumerate(dataset.targets)]
    rows += [_channel_row(channel, "input", dataset.X[:, index]) for index, channel in enumerate(dataset.channels)]
    rows += [{"quantity": "", "part": ""} | row for row in covariate_rows(dataset)]
    table = pd.DataFrame(rows)
    table.attrs = {"summary": str(dataset), "remarks": _dataset_remarks(dataset)}
    return table


def _channel_row(channel: Channel, role: str, levels: Array) -> dict[str, Any]:
    """Describe a channel from its levels in dB, [runs, lines], which are NaN in the runs that lack it."""
    return {
        "name": channel.name,
        "role": role,
        "quantity": channel.quantity,
        "unit": channel.unit,
        "part": channel.part,
        "values": "",
        "points": levels.shape[1],
        "min": np.fmin.reduce(levels, None),
        "max": np.fmax.reduce(levels, None),
        "missing": int(np.isnan(levels[:, 0]).sum()),
    }


def _dataset_remarks(dataset: Dataset) -> list[str]:
    """Return sentences on a dataset's bands, its cross-spectra, what loads its parts, and its quality findings."""
    remarks = []
    bands = ", ".join(f"{name} {low:g} to {high:g} Hz" for name, (low, high) in dataset.user_bands.items())
    if bands:
        remarks.append(f"Bands: {bands}.")
    if dataset.cross:
        names = [dataset.channels[index].name for index in dataset.cross.channels]
        remarks.append(f"Cross-spectra of: {join_names(names, _MAX_CROSS_CHANNELS)}.")
    # A part's `at` names the measurement points whose motion loads it.
    points_by_part = {channel.part or channel.name: channel.at for channel in dataset.channels if channel.at}
    for part, points in points_by_part.items():
        remarks.append(f"{part} is loaded at {join_names(list(points), _MAX_LOAD_POINTS)}.")
    remarks += [f"Check: {finding}" for finding in (*gap_findings(dataset), *dataset.findings)]
    return remarks


def covariate_rows(dataset: Dataset) -> Iterator[dict[str, Any]]:
    """Describe each condition and design factor of a dataset, and its dates and families if it has them.

    A condition is "set" if the test plan fixed it at a few values, as it does a speed, and "logged" if it was only
    measured, as a temperature is.

    Yields:
        A row with the keys "name", "role", "unit", "values" (as text) and "missing" (the number of runs without one).
    """
    # For each set condition, by its index, every run's value rounded to the nearest planned one, [runs].
    set_conditions = dataset.set_conditions
    for index, covariate in enumerate(dataset.schema.covariates):
        values = set_conditions.get(index, dataset.covariates[:, index])
        is_missing = np.isnan(values)
        texts = [covariate.format_value(value) for value in np.unique(values[~is_missing])]
        role: str = covariate.role
        if role == "condition":
            role = "set condition" if index in set_conditions else "logged condition"
        is_range = not covariate.categories and (role == "logged condition" or len(texts) > _MAX_COVARIATE_VALUES)
        summary = f"{texts[0]} to {texts[-1]}" if is_range else join_names(texts, _MAX_COVARIATE_VALUES)
        yield _covariate_row(covariate.name, role, summary, is_missing, covariate.unit)
    lacks_date = np.isnat(dataset.date)
    if not lacks_date.all():
        days = dataset.date[~lacks_date].astype("datetime64[D]")
        yield _covariate_row("Date", "order of testing", f"{days.min()} to {days.max()}", lacks_date)
    lacks_family = dataset.family == ""
    if not lacks_family.all():
        families = sorted(set(dataset.family[~lacks_family]), key=natural_sort_key)
        yield _covariate_row("Family", "related builds", join_names(families, _MAX_COVARIATE_VALUES), lacks_family)


def _covariate_row(name: str, role: str, values: str, is_missing: Array, unit: str = "") -> dict[str, Any]:
    return {"name": name, "role": role, "unit": unit, "values": values, "missing": int(is_missing.sum())}
