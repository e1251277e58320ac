"""Prints the held-out errors of the model that `rnbench fit` has trained.

The errors are on builds (prototypes) that were held out of training. A target is a predicted channel, usually a
microphone, and `schema.target` is the first of them. A band is a named frequency range, such as boom or rumble.

A prior is data of an earlier vehicle or from CAE, and `fitted.sources` holds the priors. The new vehicle is the one
that the model is for. `about.by_posterior` is true if `predict` uses the design alone, and no measured inputs.
"""

import pandas as pd

from rnbench.reporting.console import print_table, print_text
from rnbench.surrogate.fitted_model import SPECTRUM, FittedModel
from rnbench.surrogate.history import FEWEST_BUILDS, FEWEST_TO_CROSS_VALIDATE

_HARDLY_BETTER = 0.95  # A model is called hardly better if its RMSE is above this fraction of the training mean's.


def print_fit(fitted: FittedModel) -> None:
    """Print the model's errors beside those of the training mean, what any priors add, and notes on its data."""
    print_text(f"{fitted}\n")
    if fitted.errors["rmse"].isna().all():
        print_text(
            f"The error cannot be measured with fewer than {FEWEST_TO_CROSS_VALIDATE} builds of the new vehicle, nor "
            "how much a prior helps. The intervals allow for a prior that does not fit this vehicle, so they are wide."
        )
    else:
        _print_errors(fitted)
        if fitted.sources:
            _print_gain_from_priors(fitted)
    for note in fitted.about.notes:
        print_text(note)
    for finding in fitted.about.findings:
        print_text(f"Check: {finding}")


def _print_errors(fitted: FittedModel) -> None:
    target = fitted.schema.target
    unit = "dB" if target.in_db else target.unit or "in the unit of the target"
    print_text(f"RMSE on held-out builds, {unit}")
    _print_rmse_table(fitted, fitted.errors.set_axis([fitted.predictor_name, "training mean"], axis=1))
    whole_spectra = _mean_over_spectra(fitted.errors)
    if whole_spectra["rmse"] > _HARDLY_BETTER * whole_spectra["mean_rmse"]:
        print_text(
            "This is hardly better than the training mean, if at all, so its predictions say little about a build."
        )


def _print_gain_from_priors(fitted: FittedModel) -> None:
    errors = fitted.prior_errors
    print_text("\nRMSE on held-out builds of the new vehicle, predicted from design parameters only, dB")
    _print_rmse_table(fitted, errors.rename(columns={"without": "without a prior"}))
    # The columns are: without a prior, with each prior alone and, only if there are several, with all of them.
    without, *with_priors = _mean_over_spectra(errors)
    subjects = [f"The prior {name}" for name in fitted.about.priors] + ["Using all priors"]
    for subject, rmse in zip(subjects, with_priors, strict=False):
        change = "lowers" if rmse < without else "raises"
        amount = f"{100 * abs(rmse / without - 1):.0f} %, from {without:.2f} to {rmse:.2f} dB"
        print_text(f"{subject} {change} the error of the spectrum by {amount}.")
    if len(fitted.about.builds) < FEWEST_BUILDS:
        print_text(f"With only {len(fitted.about.builds)} builds, these errors are rough estimates.")
    if fitted.is_trained and fitted.about.by_posterior:
        print_text(
            f"With the prior data, the design alone predicts a build better than {fitted.about.model} does with its "
            "measured inputs. So `predict` will use the design alone."
        )


def _print_rmse_table(fitted: FittedModel, errors: pd.DataFrame) -> None:
    """Print a table whose index is the band and, if there are several, the target."""
    label_count = errors.index.nlevels
    titled = errors.rename(index={band.name: str(band) for band in fitted.schema.all_bands}, level="band")
    rows = []
    for row in titled.reset_index(allow_duplicates=True).to_numpy():
        rows.append([*row[:label_count], *(f"{rmse:#.3g}" for rmse in row[label_count:])])
    print_table([*[""] * label_count, *errors.columns], rows, text_columns=label_count)


def _mean_over_spectra(errors: pd.DataFrame) -> "pd.Series[float]":
    """Average each column over the targets' rows for all lines together."""
    return errors[errors.index.get_level_values("band") == SPECTRUM].mean()
