"""Prints the band levels that `rnbench predict` has predicted.

A sample is one predicted run, and a target is a predicted channel, usually a microphone. A band is a named frequency
range, such as boom or rumble. `prediction.levels` has a row for each sample, target and band, with the `predicted`
level in dB and its interval from `low` to `high`.
"""

from rnbench.reporting import predictions
from rnbench.reporting.console import print_table, print_text
from rnbench.surrogate.prediction import Prediction

_MAX_ROWS = 40  # About one screen. The option `--out` writes them all to a file.


def print_prediction(prediction: Prediction) -> None:
    """Print a row of band levels for each sample and target, and how many measured levels miss their intervals."""
    print_text(f"{prediction.title}\n")
    if prediction.levels.empty:
        print_text("The target is not in dB, so there are no band levels.")
    else:
        _print_levels(prediction)
    if prediction.coverage.measured:  # The number of measured values, which is zero if the data has no target.
        print_text(str(prediction.coverage))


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
    print_text(f"\nLevels in dB: {', '.join(map(str, prediction.bands))}. ± is the 90 % interval for one measured run.")
    if len(names) > _MAX_ROWS:
        print_text(f"These are the first {_MAX_ROWS} of {len(names):,} rows.")
