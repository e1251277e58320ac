"""auto against the best baseline, on made-up spectra of other kinds, on null data, and on any dataset files given."""

from collections.abc import Iterator
from itertools import product

import click
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

import rnbench
from rnbench import Channel, Dataset, registry
from rnbench.benchmark.metrics import rmse
from rnbench.data.splits import grouped_split

BASELINES = ["mean", "knn", "ridge", "ridge-per-line", "pls", "gp"]


def made_up(seed: int) -> Iterator[Dataset]:
    rng = np.random.default_rng(seed)

    def smooth(*shape: int) -> np.ndarray:
        values = gaussian_filter1d(rng.normal(size=shape), shape[-1] / 25)
        return values / values.std()

    def dataset(name: str, X: np.ndarray, y: np.ndarray, unit: str = "dB", runs: int = 1) -> Dataset:
        channels = [Channel(str(index), unit=unit) for index in range(X.shape[1])]
        freq, group = np.geomspace(20, 5000, y.shape[1]), np.arange(len(y)) // runs
        return Dataset(X, y, freq, group, channels=channels, target=Channel("y", unit=unit), name=name)

    def resonance(centre: np.ndarray, damping: float, lines: int) -> np.ndarray:
        ratio = np.linspace(0.3, 2, lines) / centre[..., None]
        return 1 / np.hypot(1 - ratio**2, 2 * damping * ratio)

    noise = rng.normal
    X = noise(size=(24, 5, 80))
    yield dataset("unrelated gains, 80 lines", X, np.sum(X * noise(size=(5, 80)), axis=1) + noise(0, 0.3, (24, 80)))
    causes = noise(size=(18, 3))
    X = np.tensordot(causes, smooth(3, 6, 1000), 1) + noise(size=(18, 6, 1000))
    yield dataset("hidden causes, 1,000 lines", X, causes @ smooth(3, 1000) + noise(0, 0.3, (18, 1000)))
    tuning = rng.uniform(0.8, 1.2, (25, 2))
    X = 20 * np.log10(resonance(tuning, 0.1, 120)) + noise(0, 0.3, (25, 2, 120))
    y = 20 * np.log10(resonance(tuning.prod(axis=1), 0.05, 120)) + noise(0, 0.3, (25, 120))
    yield dataset("moving resonance, 120 lines", X, y)
    X = 1e-6 * resonance(rng.uniform(0.7, 1.5, (20, 4)), 0.05, 200) * rng.lognormal(0, 0.3, (20, 4, 1))
    y = 1e3 * np.sqrt(np.sum((X * np.exp(smooth(4, 200))) ** 2, axis=1)) * rng.lognormal(0, 0.05, (20, 200))
    yield dataset("amplitudes in Pa, 200 lines", X, y, unit="Pa")
    X = 70 + 3 * smooth(12, 3, 8).repeat(3, axis=0) + noise(0, 0.5, (36, 3, 8))
    y = 10 * np.log10(np.sum(10 ** ((X + noise(0, 5, (3, 8))) / 10), axis=1)) + noise(0, 0.5, (36, 8))
    yield dataset("octaves, three runs a build", X, y, runs=3)
    X = 1e7 * smooth(40, 60, 50)
    y = np.roll(X[:, 0], 6, axis=1) - 0.5 * X[:, 1] + noise(0, 3e6, (40, 50))
    yield dataset("2 of 60 channels matter, in N/m", X, y, unit="N/m")
    X = smooth(16, 4, 60)
    yield dataset("weak signal, 60 lines", X, 0.5 * X[:, 0] + smooth(16, 60))
    load = rng.uniform(0, 1, (15, 1))
    orders = np.exp(-((np.arange(400) % 37 - 18) ** 2) / 3)
    X = 90 + (20 * load * orders + 2 * smooth(15, 400))[:, None] + noise(0, 1, (15, 3, 400))
    yield dataset("engine orders, 400 lines", X, X.mean(axis=1) + 8 * load**2 * orders + noise(0, 1, (15, 400)))
    X = np.exp(2 * smooth(30, 2, 31) - np.linspace(0, 12, 31))
    y = (X[:, 0] + 3 * X[:, 1]) * rng.gamma(20, 1 / 20, (30, 31))
    yield dataset("power densities, 31 lines", X, y, unit="g²/Hz")
    X = 5 * smooth(60, 8, 16)
    y = np.tanh(X[:, :3].mean(axis=1) / 4) * 10 + rng.standard_t(3, (60, 16))
    yield dataset("saturation and outliers, 16 lines", X, y)
    yield rnbench.simulate(seed=seed, null=True)


def errors(dataset: Dataset, splits: int) -> dict[str, float]:
    found = dict.fromkeys(["auto", *BASELINES], 0.0)
    for name, split in product(found, range(splits)):
        train, test = grouped_split(dataset.group, split, seed=0)
        model = registry.get(registry.Model, name).factory(dataset.take(train))
        found[name] += rmse(dataset.y[test], model.predict(dataset.take(test))) / splits
    return found


@click.command(help=__doc__)
@click.argument("files", nargs=-1)
@click.option("--first-seed", default=1000)
@click.option("--draws", default=3)
def main(files: tuple[str, ...], first_seed: int, draws: int) -> None:
    drawn = [(dataset, 5) for seed in range(first_seed, first_seed + draws) for dataset in made_up(seed)]
    cases = drawn + [(rnbench.load_dataset(file), 20) for file in files]
    table = pd.DataFrame([errors(*case) for case in cases], index=[dataset.name for dataset, _ in cases])
    ratios = (table["auto"] / table[BASELINES].min(axis=1)).groupby(level=0, sort=False)
    means = table.groupby(level=0, sort=False).mean()
    summary = {
        "auto": means["auto"].map("{:.3g}".format),
        "best baseline": means[BASELINES].idxmin(axis=1),
        "auto / best": ratios.mean(),
        "worst draw": ratios.max(),
        "auto / mean": means["auto"] / means["mean"],
    }
    print(pd.DataFrame(summary).round(3).to_string())


if __name__ == "__main__":
    main()
