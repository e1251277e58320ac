"""Measure how much prior data helps `fit` on the coupled vehicle, and whether its intervals stay honest.

    python -m benchmarks.decisions.priors

Each vehicle is fitted on its first few random builds, alone and with each kind of prior. Twenty other designs are then
predicted from their parts, and compared with the simulator's truth. A design is one scale factor for each part.

`fit` refuses fewer than five builds without a prior. The baseline "none" is then the same posterior without any
source, and for a single build it is that build's spectrum.
"""

import logging
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd

import rnbench
from benchmarks.decisions.workshop import TEST_BUILDS
from rnbench.benchmark.metrics import rmse
from rnbench.data import Array
from rnbench.data.parts import design_channels
from rnbench.decisions.whatif import CANNOT_TELL, RANKING_FACTORS
from rnbench.simulator import CoupledCampaign
from rnbench.surrogate.designs import Designs
from rnbench.surrogate.history import FEWEST_BUILDS
from rnbench.surrogate.posterior.spectrum import Posterior
from rnbench.surrogate.prior_sources import load_sources, with_sources

BUILD_COUNTS = (1, 2, 4, 8, 16)
PREDECESSOR_BUILDS = 16
CAE_VARIANTS = 40
DRAWN_VARIANTS = 5  # Intervals take time to draw, so they are judged on only so many of the test designs.
UNRELATED_SEED_OFFSET = 500
LARGE_EFFECT_DB = 0.5  # True effects above this should be detected.


@dataclass(frozen=True)
class Vehicle:
    """All simulated data of one vehicle.

    Attributes:
        builds: Its measured builds.
        priors: The sources of each kind of prior.
        test_runs: One run of each test design, without accelerations.
        test_scales: The test designs relative to the first build, [designs, parts].
        test_truth: Their true spectra in dB, [designs, lines].
        true_effects: The true change in dB from the first build, by band, part and scale factor.
    """

    builds: rnbench.Dataset
    priors: dict[str, list[rnbench.Dataset]]
    test_runs: rnbench.Dataset
    test_scales: Array
    test_truth: Array
    true_effects: dict[tuple[str, str, float], float]

    @classmethod
    def simulate(cls, seed: int) -> "Vehicle":
        """Simulate the vehicle with this seed."""
        campaign = CoupledCampaign(seed)
        builds = campaign.dataset(range(max(BUILD_COUNTS)))
        first = campaign.scales(0)
        test_designs = np.array([campaign.scales(build) for build in TEST_BUILDS])
        start = builds.schema.levels(campaign.truth(first)[None])[0]
        true_effects = {}
        for part in campaign.parts:
            for factor in RANKING_FACTORS:
                truth = campaign.truth(first * np.where(np.array(campaign.parts) == part, factor, 1))
                changes = zip(builds.schema.bands, builds.schema.levels(truth[None])[0] - start, strict=True)
                true_effects |= {(band.name, part, factor): change for band, change in changes}
        test_runs = without_sensors(campaign.dataset(TEST_BUILDS[:DRAWN_VARIANTS]))
        test_truth = np.array(list(map(campaign.truth, test_designs)))
        return cls(builds, _priors(campaign), test_runs, test_designs / first, test_truth, true_effects)


def without_sensors(dataset: rnbench.Dataset) -> rnbench.Dataset:
    """Keep only the input channels that describe parts."""
    tables = design_channels(dataset.schema)
    channels = [dataset.channels[index] for index in tables]
    channels = [rnbench.Channel(channel.name, channel.quantity, channel.unit, channel.part) for channel in channels]
    return dataset.rebuild(X=dataset.X[:, tables], channels=channels, cross_spectra=None)


def _priors(campaign: CoupledCampaign) -> dict[str, list[rnbench.Dataset]]:
    """Return useful, useless and misleading priors. `fit` does not use a prior's sensors, so they are left out."""
    builds = range(PREDECESSOR_BUILDS)
    close = without_sensors(campaign.related(distance=1, seed=0).dataset(builds))
    distant = without_sensors(campaign.related(distance=2, seed=1).dataset(builds))
    cae = without_sensors(campaign.related(distance=1, seed=2).cae(CAE_VARIANTS))
    distant_cae = without_sensors(campaign.related(distance=2, seed=3).cae(CAE_VARIANTS))
    unrelated = without_sensors(CoupledCampaign(campaign.seed + UNRELATED_SEED_OFFSET).dataset(builds))
    # Each part has three tables, so every part gets the changes of the part three places before it.
    mean_tables = close.X.mean(axis=0)
    swapped = close.rebuild(X=mean_tables + np.roll(close.X - mean_tables, 9, axis=1))
    reversed_effects = close.rebuild(y=2 * close.y.mean(axis=0) - close.y)
    return {
        "close": [close],
        "distant": [distant],
        "CAE": [cae],
        "distant CAE": [distant_cae],
        "close and CAE": [close, cae],
        "unrelated": [unrelated],
        "parts swapped": [swapped],
        "effects reversed": [reversed_effects],
    }


def load_vehicle(seed: int, cache: Path) -> Vehicle:
    """Simulate a vehicle, or read it from the cache."""
    path = cache / f"{seed}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(vars(Vehicle.simulate(seed))))
    return Vehicle(**pickle.loads(path.read_bytes()))


def _fit(data: rnbench.Dataset, prior: list[rnbench.Dataset], path: Path) -> rnbench.FittedModel:
    """Return the model of `fit`. `auto` never sees the prior, so it is trained only once, and kept at `path`."""
    if not path.exists():
        rnbench.fit(data, prior=prior if len(data.builds) < FEWEST_BUILDS else ()).save(path)
    alone = rnbench.load_model(path)
    return with_sources(alone, load_sources(prior, data), data) if prior else alone


def _rmse_without_sources(vehicle: Vehicle, model: rnbench.FittedModel) -> float:
    """Return the error of the baseline for fewer than five builds, given a model of those builds with any prior."""
    variants = rnbench.Variant(model).variants
    target = variants.of_target(0)
    if len(target.builds) == 1:
        return rmse(vehicle.test_truth, target.measurements.spectra)
    designs = Designs.of_builds(model.history, model.schema).take([0]).changed(20 * np.log10(vehicle.test_scales))
    by_model = model.unbuilt_spectra(variants.samples(designs))[:, 0] if model.predicts_designs else None
    return rmse(vehicle.test_truth, Posterior(target.measurements).mean(target.causes.points(designs), by_model))


def judge(vehicle: Vehicle, model: rnbench.FittedModel) -> dict[str, float]:
    """Return the RMSE of the test designs in dB, the coverage of four kinds of interval, and counts of answers."""
    start = rnbench.Variant(model, build=model.about.builds[0])
    predicted = start.variants.spectra(start.start.changed(20 * np.log10(vehicle.test_scales)))[:, 0]
    variants = [
        rnbench.Variant(model, dict(zip(model.about.parts, scales, strict=True)), build=start.start_name)
        for scales in vehicle.test_scales[:DRAWN_VARIANTS]
    ]
    lines = pd.concat(variant.spectra() for variant in variants)
    lines = lines.assign(true=vehicle.test_truth[:DRAWN_VARIANTS].ravel()).dropna(subset="predicted")
    runs = rnbench.predict(model, vehicle.test_runs)
    effects = start.effects()
    effects["true"] = [vehicle.true_effects[key] for key in effects[["band", "part", "factor"]].itertuples(index=False)]
    is_firm = effects["verdict"] != CANNOT_TELL
    is_right = effects["effect"] * effects["true"] > 0
    is_large = effects["true"].abs() > LARGE_EFFECT_DB

    def coverage(table: pd.DataFrame, column: str) -> float:
        return float(table[column].between(table["low"], table["high"]).mean())

    return {
        "rmse": rmse(vehicle.test_truth, predicted),
        "covers true lines": coverage(lines, "true"),
        "covers effects": coverage(effects.dropna(subset="effect"), "true"),
        "covers run's lines": coverage(runs.spectra, "measured"),
        "covers run's bands": coverage(runs.levels, "measured"),
        "large": is_large.sum(),
        "found": (is_large & is_firm & is_right).sum(),
        "firm": is_firm.sum(),
        "wrong": (is_firm & ~is_right).sum(),
    }


def rows_of_vehicle(
    seed: int, cache: Path, build_counts: tuple[int, ...], kinds: tuple[str, ...]
) -> Iterator[dict[str, object]]:
    """Yield a row for each number of builds and each of these kinds of prior, or for all kinds if none is given."""
    vehicle = load_vehicle(seed, cache)
    for count in build_counts:
        data = vehicle.builds.take(np.arange(count)).rebuild()
        path = cache / f"{seed}-{count}.model"
        for kind in kinds or vehicle.priors:
            model = _fit(data, vehicle.priors[kind], path)
            yield {"prior": kind, "builds": count} | judge(vehicle, model)
        if count < FEWEST_BUILDS:
            yield {"prior": "none", "builds": count, "rmse": _rmse_without_sources(vehicle, model)}
        else:
            yield {"prior": "none", "builds": count} | judge(vehicle, _fit(data, [], path))


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    """Average over the vehicles, and turn the counts into shares."""
    means = rows.groupby(["builds", "prior"], sort=False).mean()
    shares = {"found": means["found"] / means["large"], "firm but wrong": means["wrong"] / means["firm"]}
    return means.drop(columns=["large", "found", "firm", "wrong"]).assign(**shares)


@click.command()
@click.option("--builds", "build_counts", multiple=True, type=click.IntRange(1, 16), default=BUILD_COUNTS)
@click.option("--prior", "kinds", multiple=True, help="A kind of prior, such as close. By default, all kinds.")
@click.option("--first-seed", default=4000, help="Lower seeds were used in development.")
@click.option("--vehicles", default=20)
@click.option("--cache", type=click.Path(path_type=Path), default=Path.home() / ".cache" / "rnbench-priors")
def main(build_counts: tuple[int, ...], kinds: tuple[str, ...], first_seed: int, vehicles: int, cache: Path) -> None:
    """Print the means over the vehicles. Delete the cache after changing how models are trained."""
    logging.disable(logging.WARNING)
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    seeds = range(first_seed, first_seed + vehicles)
    rows = [row for seed in seeds for row in rows_of_vehicle(seed, cache, build_counts, kinds)]
    click.echo(f"Means over {vehicles} simulated vehicles.")
    click.echo(summary(pd.DataFrame(rows)).round(3).to_string())


if __name__ == "__main__":
    main()
