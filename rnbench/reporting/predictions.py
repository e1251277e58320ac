"""Predictions and effects as files: tables, and a plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rnbench.reporting.export import Column, Table, as_csv
from rnbench.surrogate.intervals import CONFIDENCE
from rnbench.surrogate.prediction import Prediction
from rnbench.utils.errors import InputError

MOST_PANELS = 12
_REMARKS = {"outside_range": "outside the training range", "trained_on": "trained on"}


def table_file(frame: pd.DataFrame, path: Path) -> bytes:
    """The content of a table's file, in the format that the suffix of `path` names."""
    if path.suffix.lower() == ".parquet":
        return frame.to_parquet(index=False)
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} is not the name of a table. It must end in .csv or .parquet.")
    columns = [Column(str(name), values, "g" if values.dtype.kind == "f" else "") for name, values in frame.items()]
    return as_csv(Table("", columns)).encode()


def prediction_files(prediction: Prediction, out: Path) -> dict[Path, bytes]:
    """The spectra go to `out`, with the levels and the plot beside it."""
    files = {out: table_file(prediction.spectra, out)}
    if len(prediction.levels):
        files[out.with_stem(f"{out.stem}-levels")] = table_file(prediction.levels, out)
    return files | {out.with_name(f"{out.stem}-plot.png"): _plot(prediction)}


def row_names(table: pd.DataFrame) -> "pd.Series[str]":
    """The sample of each row of a prediction's table, with its target if there are several."""
    return table["sample"] + ", " + table["target"] if table["target"].nunique() > 1 else table["sample"]


def remarks(row: Mapping[Any, Any]) -> str:
    """What to say after the name of a predicted sample."""
    said = [text for column, text in _REMARKS.items() if row[column]]
    return f" ({', '.join(said)})" if said else ""


def _plot(prediction: Prediction) -> bytes:
    from rnbench.reporting.html.charts import Axis, Trace, spectra
    from rnbench.reporting.html.figures import sheet
    from rnbench.reporting.html.labels import level_label, short
    from rnbench.reporting.html.styles import INK, Style, nth_style

    names = row_names(prediction.spectra)
    samples = names.unique()
    shown = prediction.spectra[names.isin(samples[:MOST_PANELS])]
    levels = shown.filter(["low", "high", "predicted", "measured"])
    axis, plots = Axis(level_label(prediction.target), span=(levels.min().min(), levels.max().max())), []
    for sample, own in shown.groupby(names, sort=False):
        curves = [Trace("measured", Style(INK, width=0.8), own["measured"].to_numpy())] if "measured" in own else []
        predicted = own[["predicted", "low", "high"]].to_numpy().T
        curves.append(Trace(f"predicted, {CONFIDENCE:.0%} interval", nth_style(0), *predicted))
        plots.append(spectra(own["freq"].to_numpy(), axis, curves, short(sample) + remarks(own.iloc[0].to_dict())))
    cut = [f"The first {len(plots)} of {len(samples):,} spectra"] if len(plots) < len(samples) else []
    return sheet(plots, [short(prediction.title, 150), *cut])
