"""The intervals of `predict` on unseen builds of the simulator."""

import click
import pandas as pd

from rnbench.inference.fitting import fit
from rnbench.inference.model_file import SPECTRUM, FittedModel
from rnbench.inference.prediction import predict
from rnbench.simulator import Campaign

BUILDS, UNSEEN = 20, 30


def coverage(campaign: Campaign, model: FittedModel) -> pd.Series:
    prediction = predict(model, campaign.dataset(range(BUILDS, BUILDS + UNSEEN)))
    rows = pd.concat([prediction.spectra.assign(band=SPECTRUM), prediction.levels])
    covered = rows["measured"].between(rows["low"], rows["high"]).groupby(rows["band"], sort=False).mean()
    return pd.concat([covered, pd.Series({"flagged as outside": prediction.levels["outside_range"].mean()})])


@click.command(help=__doc__)
@click.option("--preset", type=click.Choice(["einn", "afw"]), default="einn")
@click.option("--first-seed", default=1000)
@click.option("--vehicles", default=20)
@click.option("--model", "name", default="auto")
def main(preset: str, first_seed: int, vehicles: int, name: str) -> None:
    campaigns = (Campaign(preset, seed) for seed in range(first_seed, first_seed + vehicles))
    covered = [coverage(campaign, fit(campaign.dataset(range(BUILDS)), name)) for campaign in campaigns]
    print(pd.DataFrame(covered).agg(["mean", "min", "max"]).round(3).to_string())


if __name__ == "__main__":
    main()
