"""Makes the output files of `rnbench predict`: its tables and a plot. `table_file` also serves the other commands.

A sample is one predicted run, and a target is a predicted channel, usually a microphone. A band is a named frequency
range, such as boom or rumble. The functions return the files' contents, and the commands write them.

A prediction has two tables: `spectra` has a row for each sample, target and frequency, and `levels` has one for each
sample, target and band. Both have the `predicted` value, its interval from `low` to `high`, and the `measured` value if
there is one.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rnbench.reporting.export import as_csv
from rnbench.reporting.table import Column, Table
from rnbench.surrogate.intervals import CONFIDENCE
from rnbench.surrogate.prediction import Prediction
from rnbench.utils.errors import InputError

# The most spectra in the plot, and the most characters in its title. More would be too small to read.
_MAX_PANELS = 12
_MAX_TITLE_CHARACTERS = 150
# The remark on a sample, by the Boolean column of a prediction's table that calls for it.
_REMARK_BY_COLUMN = {"outside_range": "outside the training range", "trained_on": "trained on"}


def table_file(frame: pd.DataFrame, path: Path) -> bytes:
    """Return the content of a table's file, as CSV or Parquet according to the suffix of `path`."""
    if path.suffix.lower() == ".parquet":
        return frame.to_parquet(index=False)
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} is not the name of a table. It must end in .csv or .parquet.")
    columns = []
    for name, values in frame.items():
        # `Column` treats its values as numbers if it has a format, and otherwise as text. CSV keeps all their digits.
        number_format = "g" if values.dtype.kind == "f" else ""
        columns.append(Column(str(name), values, number_format))
    return as_csv(Table("", columns)).encode()


def prediction_files(prediction: Prediction, out: Path) -> dict[Path, bytes]:
    """Return the content of each output file: the spectra at `out`, with the band levels and the plot beside it."""
    files = {out: table_file(prediction.spectra, out)}
    # A target that is not in dB has no band levels.
    if len(prediction.levels):
        files[out.with_stem(f"{out.stem}-levels")] = table_file(prediction.levels, out)
    files[out.with_name(f"{out.stem}-plot.png")] = _spectra_png(prediction)
    return files


def row_names(table: pd.DataFrame) -> "pd.Series[str]":
    """Name each row of a prediction's table by its sample, and also by its target if there are several."""
    if table["target"].nunique() > 1:
        return table["sample"] + ", " + table["target"]
    return table["sample"]


def sample_remark(row: Mapping[Any, Any]) -> str:
    """Return the text that follows a sample's name, such as " (trained on)", from its row of a prediction's table."""
    texts = [text for column, text in _REMARK_BY_COLUMN.items() if row[column]]
    return f" ({', '.join(texts)})" if texts else ""


def _spectra_png(prediction: Prediction) -> bytes:
    """Plot each predicted spectrum with its interval and any measurement, in panels that share one level axis."""
    from rnbench.reporting.html.charts import Axis, Trace, spectrum_plot
    from rnbench.reporting.html.figures import png_sheet
    from rnbench.reporting.html.labels import level_label, shorten
    from rnbench.reporting.html.styles import INK, Style, nth_style

    name_of_row = row_names(prediction.spectra)
    names = name_of_row.unique()
    plotted_rows = prediction.spectra[name_of_row.isin(names[:_MAX_PANELS])]
    levels = plotted_rows.filter(["low", "high", "predicted", "measured"])
    level_axis = Axis(level_label(prediction.target), span=(levels.min().min(), levels.max().max()))

    panels = []
    for name, spectrum in plotted_rows.groupby(name_of_row, sort=False):
        traces = []
        if "measured" in spectrum:
            traces.append(Trace("measured", Style(INK, width=0.8), spectrum["measured"].to_numpy()))
        predicted, low, high = spectrum[["predicted", "low", "high"]].to_numpy().T
        traces.append(Trace(f"predicted, {CONFIDENCE:.0%} interval", nth_style(0), predicted, low, high))
        panel_title = shorten(name) + sample_remark(spectrum.iloc[0].to_dict())
        panels.append(spectrum_plot(spectrum["freq"].to_numpy(), level_axis, traces, panel_title))

    title_lines = [shorten(prediction.title, _MAX_TITLE_CHARACTERS)]
    if len(panels) < len(names):
        title_lines.append(f"The first {len(panels)} of {len(names):,} spectra")
    return png_sheet(panels, title_lines)
