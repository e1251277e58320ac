"""Compare the test RMSE of `auto` with that of the best baseline, on spectra that are unlike road noise.

The data is ten made-up kinds of spectra, and simulated null data, whose inputs say nothing about the response. Each
random draw of these is split 5 times by build. Dataset files that are given are split 20 times.

    python benchmarks/decisions/other_spectra.py [DATASET...]
"""

from collections.abc import Iterator

import click
import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

import rnbench
from rnbench import Channel, Dataset, registry
from rnbench.benchmark.metrics import rmse
from rnbench.data.splits import grouped_split

BASELINES = ["mean", "knn", "ridge", "ridge-per-line", "pls", "gp"]
MADE_UP_SPLITS = 5
FILE_SPLITS = 20


def _smooth_curves(rng: Generator, *shape: int) -> np.ndarray:
    """Draw noise of unit variance that is smooth along the last axis."""
    curves = gaussian_filter1d(rng.normal(size=shape), shape[-1] / 25)
    return curves / curves.std()


def _resonance(natural_frequency: np.ndarray, damping_ratio: float, lines: int) -> np.ndarray:
    """Return the amplification of a damped oscillator, [..., lines], at relative frequencies from 0.3 to 2."""
    ratio = np.linspace(0.3, 2, lines) / natural_frequency[..., None]
    return 1 / np.hypot(1 - ratio**2, 2 * damping_ratio * ratio)


def _dataset(name: str, X: np.ndarray, y: np.ndarray, unit: str = "dB", runs_per_build: int = 1) -> Dataset:
    """Wrap inputs, [runs, channels, lines], and responses, [runs, lines], in a dataset."""
    channels = [Channel(str(index), unit=unit) for index in range(X.shape[1])]
    freq = np.geomspace(20, 5000, y.shape[1])
    build = np.arange(len(y)) // runs_per_build
    return Dataset(X, y, freq, build, channels=channels, target=Channel("y", unit=unit), name=name)


def _unrelated_gains(rng: Generator) -> Dataset:
    X = rng.normal(size=(24, 5, 80))
    gains = rng.normal(size=(5, 80))
    y = np.sum(X * gains, axis=1) + rng.normal(0, 0.3, (24, 80))
    return _dataset("unrelated gains, 80 lines", X, y)


def _hidden_causes(rng: Generator) -> Dataset:
    causes = rng.normal(size=(18, 3))
    X = np.tensordot(causes, _smooth_curves(rng, 3, 6, 1000), 1) + rng.normal(size=(18, 6, 1000))
    y = causes @ _smooth_curves(rng, 3, 1000) + rng.normal(0, 0.3, (18, 1000))
    return _dataset("hidden causes, 1,000 lines", X, y)


def _moving_resonance(rng: Generator) -> Dataset:
    tuning = rng.uniform(0.8, 1.2, (25, 2))
    X = 20 * np.log10(_resonance(tuning, 0.1, 120)) + rng.normal(0, 0.3, (25, 2, 120))
    y = 20 * np.log10(_resonance(tuning.prod(axis=1), 0.05, 120)) + rng.normal(0, 0.3, (25, 120))
    return _dataset("moving resonance, 120 lines", X, y)


def _linear_amplitudes(rng: Generator) -> Dataset:
    tuning = rng.uniform(0.7, 1.5, (20, 4))
    X = 1e-6 * _resonance(tuning, 0.05, 200) * rng.lognormal(0, 0.3, (20, 4, 1))
    gains = np.exp(_smooth_curves(rng, 4, 200))
    y = 1e3 * np.sqrt(np.sum((X * gains) ** 2, axis=1)) * rng.lognormal(0, 0.05, (20, 200))
    return _dataset("amplitudes in Pa, 200 lines", X, y, unit="Pa")


def _octave_bands(rng: Generator) -> Dataset:
    X = 70 + 3 * _smooth_curves(rng, 12, 3, 8).repeat(3, axis=0) + rng.normal(0, 0.5, (36, 3, 8))
    gains_db = rng.normal(0, 5, (3, 8))
    y = 10 * np.log10(np.sum(10 ** ((X + gains_db) / 10), axis=1)) + rng.normal(0, 0.5, (36, 8))
    return _dataset("octaves, three runs a build", X, y, runs_per_build=3)


def _few_relevant_channels(rng: Generator) -> Dataset:
    X = 1e7 * _smooth_curves(rng, 40, 60, 50)
    y = np.roll(X[:, 0], 6, axis=1) - 0.5 * X[:, 1] + rng.normal(0, 3e6, (40, 50))
    return _dataset("2 of 60 channels matter, in N/m", X, y, unit="N/m")


def _weak_signal(rng: Generator) -> Dataset:
    X = _smooth_curves(rng, 16, 4, 60)
    y = 0.5 * X[:, 0] + _smooth_curves(rng, 16, 60)
    return _dataset("weak signal, 60 lines", X, y)


def _engine_orders(rng: Generator) -> Dataset:
    load = rng.uniform(0, 1, (15, 1))
    orders = np.exp(-((np.arange(400) % 37 - 18) ** 2) / 3)  # a narrow peak every 37 lines
    source = 20 * load * orders + 2 * _smooth_curves(rng, 15, 400)
    X = 90 + source[:, None] + rng.normal(0, 1, (15, 3, 400))
    y = X.mean(axis=1) + 8 * load**2 * orders + rng.normal(0, 1, (15, 400))
    return _dataset("engine orders, 400 lines", X, y)


def _power_densities(rng: Generator) -> Dataset:
    X = np.exp(2 * _smooth_curves(rng, 30, 2, 31) - np.linspace(0, 12, 31))
    y = (X[:, 0] + 3 * X[:, 1]) * rng.gamma(20, 1 / 20, (30, 31))
    return _dataset("power densities, 31 lines", X, y, unit="g²/Hz")


def _saturation_and_outliers(rng: Generator) -> Dataset:
    X = 5 * _smooth_curves(rng, 60, 8, 16)
    y = np.tanh(X[:, :3].mean(axis=1) / 4) * 10 + rng.standard_t(3, (60, 16))
    return _dataset("saturation and outliers, 16 lines", X, y)


def made_up(seed: int) -> Iterator[Dataset]:
    """Yield one draw of each kind of data. The kinds share a generator, so their order affects the values."""
    rng = np.random.default_rng(seed)
    yield _unrelated_gains(rng)
    yield _hidden_causes(rng)
    yield _moving_resonance(rng)
    yield _linear_amplitudes(rng)
    yield _octave_bands(rng)
    yield _few_relevant_channels(rng)
    yield _weak_signal(rng)
    yield _engine_orders(rng)
    yield _power_densities(rng)
    yield _saturation_and_outliers(rng)
    yield rnbench.simulate(seed=seed, null=True)


def model_errors(dataset: Dataset, splits: int) -> dict[str, float]:
    """Return each model's test RMSE, averaged over the splits."""
    errors = dict.fromkeys(["auto", *BASELINES], 0.0)
    for name in errors:
        fit_model = registry.get(registry.Model, name).factory
        for split in range(splits):
            train_rows, test_rows = grouped_split(dataset.group, split, seed=0)
            predicted = fit_model(dataset.take(train_rows)).predict(dataset.take(test_rows))
            errors[name] += rmse(dataset.y[test_rows], predicted) / splits
    return errors


@click.command(help=__doc__)
@click.argument("files", nargs=-1)
@click.option("--first-seed", default=1000)
@click.option("--draws", default=3)
def main(files: tuple[str, ...], first_seed: int, draws: int) -> None:
    """Print a row for each kind of data and each file."""
    cases = []
    for seed in range(first_seed, first_seed + draws):
        cases += [(dataset, MADE_UP_SPLITS) for dataset in made_up(seed)]
    cases += [(rnbench.load_dataset(file), FILE_SPLITS) for file in files]
    names = [dataset.name for dataset, _ in cases]
    errors = pd.DataFrame([model_errors(dataset, splits) for dataset, splits in cases], index=names)

    ratios = (errors["auto"] / errors[BASELINES].min(axis=1)).groupby(level=0, sort=False)
    means = errors.groupby(level=0, sort=False).mean()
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
