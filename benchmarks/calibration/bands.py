"""How often `predict`'s 90 % intervals cover unflagged samples: `python -m benchmarks.calibration.bands`."""

import logging

import click
import pandas as pd

import rnbench
from benchmarks.calibration.made_up import Vehicle

# The kind of campaign, which further builds are predicted, and the columns that the user leaves out.
CASES = {
    "no families, no drift": ("plain", {}, ()),
    "the same families": ("families", {}, ()),
    "new families": ("families", {"new_families": True}, ()),
    "new families, never declared": ("families", {"new_families": True}, ("family",)),
    "later, under drift": ("drift", {"later": True}, ()),
    "the same, without dates": ("drift", {"later": True}, ("date",)),
}


def coverage(model: str, seed: int, kind: str, which: dict[str, bool], left_out: tuple[str, ...]) -> dict[str, float]:
    vehicle = Vehicle(kind, seed)
    measured, further = (
        own.rebuild(**dict.fromkeys(left_out)) for own in (vehicle.measured(), vehicle.further(80, **which))
    )
    prediction = rnbench.predict(rnbench.fit(measured, model), further)
    found = {"flagged": prediction.levels["outside_range"].mean()}
    for name, table in (("lines", prediction.spectra), ("levels", prediction.levels)):
        rows = table[~table["outside_range"]]
        found[name] = rows["measured"].between(rows["low"], rows["high"]).mean()
    return found


@click.command(help=__doc__)
@click.option("--model", default="auto", show_default=True)
@click.option("--first-seed", default=1000, show_default=True)
@click.option("--campaigns", default=60, show_default=True)
def main(model: str, first_seed: int, campaigns: int) -> None:
    logging.disable(logging.WARNING)
    seeds = range(first_seed, first_seed + campaigns)
    rows = {name: pd.DataFrame(coverage(model, seed, *case) for seed in seeds).mean() for name, case in CASES.items()}
    click.echo(f"{model} on {campaigns} made-up campaigns of 16 builds. Percentages.")
    click.echo((100 * pd.DataFrame(rows).T).round(1).to_string())


if __name__ == "__main__":
    main()
