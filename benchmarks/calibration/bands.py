"""Measure how often the 90 % prediction intervals of `rnbench predict` contain the measured value.

A model is fitted on a made-up campaign of 16 builds, and predicts 80 further builds. Coverage is counted for spectral
lines and for band levels, leaving out the runs that `predict` flags as outside the tested range.

    python -m benchmarks.calibration.bands
"""

import logging
from typing import NamedTuple

import click
import pandas as pd

import rnbench
from benchmarks.calibration.made_up import Vehicle

FURTHER_BUILDS = 80


class Case(NamedTuple):
    """A kind of campaign, and how the predicted builds differ from the measured ones."""

    kind: str  # one of `made_up.KINDS`
    new_families: bool = False  # whether they derive from donor vehicles (families) that were not measured
    later: bool = False  # whether they are dated after the campaign
    undeclared: tuple[str, ...] = ()  # the dataset's columns that the user leaves out


CASES = {
    "no families, no drift": Case("plain"),
    "the same families": Case("families"),
    "new families": Case("families", new_families=True),
    "new families, never declared": Case("families", new_families=True, undeclared=("family",)),
    "later, under drift": Case("drift", later=True),
    "the same, without dates": Case("drift", later=True, undeclared=("date",)),
}


def coverage(model: str, seed: int, case: Case) -> dict[str, float]:
    """Return the fraction of flagged predictions on one campaign, and the coverage of the others."""
    vehicle = Vehicle(case.kind, seed)
    removed_columns = dict.fromkeys(case.undeclared)  # `rebuild` drops a column that is set to None
    train = vehicle.measured().rebuild(**removed_columns)
    test = vehicle.further(FURTHER_BUILDS, case.new_families, case.later).rebuild(**removed_columns)
    prediction = rnbench.predict(rnbench.fit(train, model), test)
    fractions = {"flagged": prediction.levels["outside_range"].mean()}
    for name, table in (("lines", prediction.spectra), ("levels", prediction.levels)):
        unflagged = table[~table["outside_range"]]
        fractions[name] = unflagged["measured"].between(unflagged["low"], unflagged["high"]).mean()
    return fractions


@click.command(help=__doc__)
@click.option("--model", default="auto", show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--campaigns", default=60, show_default=True)
def main(model: str, first_seed: int, campaigns: int) -> None:
    """Print the mean coverage in each case."""
    logging.disable(logging.WARNING)
    seeds = range(first_seed, first_seed + campaigns)
    rows = {}
    for name, case in CASES.items():
        rows[name] = pd.DataFrame(coverage(model, seed, case) for seed in seeds).mean()
    click.echo(f"{model} on {campaigns} made-up campaigns of 16 builds. Percentages.")
    click.echo((100 * pd.DataFrame(rows).T).round(1).to_string())


if __name__ == "__main__":
    main()
