"""Prints the held-out errors of the model that `rnbench fit` has trained.

The errors are on builds (prototypes) that were held out of training. A target is a predicted channel, usually a
microphone, and `schema.target` is the first of them. A band is a named frequency range, such as boom or rumble.
"""

from rnbench.reporting.console import print_table, print_text
from rnbench.surrogate.fitted_model import SPECTRUM, FittedModel

_HARDLY_BETTER = 0.95  # A model is called hardly better if its RMSE is above this fraction of the training mean's.


def print_fit(fitted: FittedModel) -> None:
    """Print the model's errors beside those of the training mean, and the notes and findings about its data."""
    target = fitted.schema.target
    unit = "dB" if target.in_db else target.unit or "in the unit of the target"
    print_text(f"{fitted}\n\nRMSE on held-out builds, {unit}")
    # Each target has a row for each band, and one named `SPECTRUM` for all lines together. `mean_rmse` is the RMSE of
    # predicting the training mean.
    errors = fitted.errors.reset_index()
    label_count = fitted.errors.index.nlevels  # The labels are the band and, if there are several, the target.
    titled = errors.assign(band=errors["band"].replace({band.name: str(band) for band in fitted.schema.all_bands}))
    rows = [[*labels, f"{rmse:#.3g}", f"{mean_rmse:#.3g}"] for *labels, rmse, mean_rmse in titled.to_numpy()]
    print_table([*[""] * label_count, fitted.about.model, "training mean"], rows, text_columns=label_count)
    whole_spectra = errors[errors["band"] == SPECTRUM]
    if whole_spectra["rmse"].mean() > _HARDLY_BETTER * whole_spectra["mean_rmse"].mean():
        print_text(
            "This is hardly better than the training mean, if at all, so its predictions say little about a build."
        )
    for note in fitted.about.notes:
        print_text(note)
    for finding in fitted.about.findings:
        print_text(f"Check: {finding}")
