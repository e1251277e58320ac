"""Measure what the prior data of `rnbench run --prior` does to each model, on simulated coupled vehicles.

Each model is trained on the first builds of a vehicle, without a prior and with each of five sources, exactly as a fit
of `run` is. It is tested on ten further builds: with their measured accelerations against their measured spectra, and
from their design parameters only against the truth.

    python -m benchmarks.priors.simulated_runs --models ridge,auto --vehicles 10 --builds 4,8
"""

import logging
import time
from collections.abc import Iterator, Sequence

import click
import numpy as np
import pandas as pd

from rnbench.benchmark.metrics import rmse
from rnbench.benchmark.planning.priors import usable_sources
from rnbench.data import Dataset
from rnbench.fits.fit import Fit
from rnbench.fits.prior_data import load_priors
from rnbench.fits.protocols import Split
from rnbench.fits.recipes import make_recipe
from rnbench.fits.suite import Entry, Suite, load_suites
from rnbench.models.design_only.responses import ResponseModel
from rnbench.models.predictors import predictions
from rnbench.registry import RANKING_PROTOCOL
from rnbench.simulator import CoupledCampaign

TEST_BUILDS = range(100, 110)
SOURCE_BUILDS = 16
CAE_VARIANTS = 40
ALONE = "alone"


def sources_for(campaign: CoupledCampaign) -> dict[str, Dataset]:
    """Return a close and a distant predecessor, simulation results, an unrelated vehicle, and a misleading source.

    The last is the close predecessor with every effect on the microphone reversed.
    """
    close = campaign.related(1.0).dataset(range(SOURCE_BUILDS))
    return {
        "close": close,
        "distant": campaign.related(3.0, seed=1).dataset(range(SOURCE_BUILDS)),
        "cae": campaign.related(seed=2).cae(CAE_VARIANTS),
        "unrelated": CoupledCampaign(campaign.seed + 500).dataset(range(SOURCE_BUILDS)),
        "misleading": close.rebuild(y=2 * close.y.mean(axis=0) - close.y),
    }


def errors(seed: int, suite: Suite, models: Sequence[str], sizes: Sequence[int]) -> Iterator[dict[str, object]]:
    """Yield the test errors in dB on one vehicle, for each model, number of training builds and source."""
    campaign = CoupledCampaign(seed)
    builds = campaign.dataset(range(max(sizes)))
    test = campaign.dataset(TEST_BUILDS)
    truth = np.array([campaign.truth(campaign.scales(build)) for build in TEST_BUILDS])
    priors = {name: load_priors(source, builds) for name, source in sources_for(campaign).items()}
    split = Split(RANKING_PROTOCOL, 0, seed, holds_out=False)
    for size in sizes:
        train = builds.take(np.arange(size))
        unbuilt = ResponseModel.fit(train)(test)
        for model in models:
            recipe = make_recipe(suite, model, {})
            for name, prior in {ALONE: [], **priors}.items():
                sources = usable_sources(Entry(model=model), prior)
                if prior and not sources:
                    continue
                task = Fit(train.fingerprint, recipe, split, sources).task(train)
                [trained] = recipe.learner.fit_to_completion([task])
                yield {
                    "vehicle": seed,
                    "model": model,
                    "builds": size,
                    "prior": name,
                    "measured": rmse(test.y, predictions(trained.predictor, test)[:, 0]),
                    "design only": rmse(truth, predictions(trained.predictor, unbuilt)[:, 0]),
                }


@click.command()
@click.option("--models", default="auto,ridge", help="Names, separated by commas.")
@click.option("--builds", default="4,8", help="Numbers of training builds, separated by commas.")
@click.option("--vehicles", default=10)
@click.option("--first-seed", default=3000)
@click.option("--epochs", default=200, help="Of each stage of a network's training.")
def main(models: str, builds: str, vehicles: int, first_seed: int, epochs: int) -> None:
    """Print the mean RMSE over the vehicles, with a column for each source."""
    logging.disable(logging.WARNING)
    _, [suite] = load_suites({"extends": "standard", "settings": {"epochs": epochs}})
    sizes = [int(size) for size in builds.split(",")]
    seeds = range(first_seed, first_seed + vehicles)
    table = pd.DataFrame(row for seed in seeds for row in errors(seed, suite, models.split(","), sizes))
    for inputs in ("measured", "design only"):
        means = table.pivot_table(values=inputs, index=["model", "builds"], columns="prior", sort=False)
        click.echo(f"\nRMSE in dB, {inputs}\n{means.round(2).to_string()}")
    click.echo(f"\n{time.process_time():.0f} s of CPU time")


if __name__ == "__main__":
    main()
