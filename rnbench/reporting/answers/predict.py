"""Prints the band levels that `rnbench predict` has predicted.

A sample is one predicted run, and a target is a predicted channel, usually a microphone. A band is a named frequency
range, such as boom or rumble. `prediction.levels` has a row for each sample, target and band, with the `predicted`
level in dB and its interval from `low` to `high`.
"""

import math
from collections.abc import Mapping
from typing import Any

from rnbench.reporting import predictions
from rnbench.reporting.console import print_table, print_text
from rnbench.surrogate.prediction import Prediction

_MAX_ROWS = 40  # About one screen. The option `--out` writes them all to a file.
_MAX_COMPARED = 12  # A measured spectrum takes a row for each band, so fewer of them are printed.


def print_prediction(prediction: Prediction) -> None:
    """Print the band levels of each sample and target, beside any measured ones."""
    print_text(f"{prediction.title}\n")
    if prediction.levels.empty:
        print_text("The target is not in dB, so there are no band levels.")
    elif prediction.coverage.measured:  # The number of measured values, which is zero if the data has no target.
        _print_comparison(prediction)
    else:
        _print_levels(prediction)


def _print_comparison(prediction: Prediction) -> None:
    """Print a row for each band of each sample and target, with its measured level, its prediction and its error."""
    levels = prediction.levels.assign(name=predictions.row_names(prediction.levels))
    # New builds come first, so that the builds that the model was trained on cannot push them off the screen.
    names = levels.sort_values("trained_on", kind="stable")["name"].unique()
    rows = []
    for name in names[:_MAX_COMPARED]:
        for position, row in enumerate(levels[levels["name"] == name].to_dict("records")):
            label = "" if position else name + predictions.sample_remark(row)
            rows.append([label, row["band"], *_comparison_cells(row)])
    print_table(["sample", "band", "measured", "predicted", "interval", "error", ""], rows, text_columns=2)
    _print_legend(prediction)
    print_text("The error is the prediction minus the measurement.")
    if len(names) > _MAX_COMPARED:
        print_text(f"These are {_MAX_COMPARED} of {len(names):,} spectra. To choose a build, add --build NAME.")


def _comparison_cells(row: Mapping[Any, Any]) -> list[str]:
    margin = row["high"] - row["predicted"]
    predicted = [f"{row['predicted']:.1f}", f"± {margin:.1f}"]
    if math.isnan(row["measured"]):
        return ["", *predicted, "", ""]
    error = row["predicted"] - row["measured"]
    return [f"{row['measured']:.1f}", *predicted, f"{error:+z.1f}", "outside" if abs(error) > margin else ""]


def _print_legend(prediction: Prediction) -> None:
    print_text(f"\nLevels in dB: {', '.join(map(str, prediction.bands))}. ± is the 90 % interval for one measured run.")


def _print_levels(prediction: Prediction) -> None:
    levels = prediction.levels.assign(name=predictions.row_names(prediction.levels))
    names = levels["name"].unique()
    cells_by_label: dict[str, dict[str, str]] = {}
    for row in levels[levels["name"].isin(names[:_MAX_ROWS])].to_dict("records"):
        cell_by_band = cells_by_label.setdefault(row["name"] + predictions.sample_remark(row), {})
        cell_by_band[row["band"]] = f"{row['predicted']:.1f} ± {row['high'] - row['predicted']:.1f}"
    bands = list(levels["band"].unique())
    rows = [[label, *(cells.get(band, "") for band in bands)] for label, cells in cells_by_label.items()]
    print_table(["sample", *bands], rows)
    _print_legend(prediction)
    if len(names) > _MAX_ROWS:
        print_text(f"These are the first {_MAX_ROWS} of {len(names):,} rows.")
