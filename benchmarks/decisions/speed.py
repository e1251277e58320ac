"""The time of one fit of auto against the number of builds. With --workers, that of `fit` for a network instead."""

import time

import click
import numpy as np
from threadpoolctl import threadpool_limits

from rnbench.benchmark.metrics import rmse
from rnbench.datasets.simulator import simulate
from rnbench.models.auto import auto
from rnbench.surrogate.fitting import fit

UNSEEN = 100


@click.command(help=__doc__)
@click.option("--workers", type=int, multiple=True)
@click.option("--epochs", default=200)
def main(workers: tuple[int, ...], epochs: int) -> None:
    if workers:
        data = simulate(builds=4000)
        for count in workers:
            started = time.perf_counter()
            error = fit(data, "cnn", settings={"epochs": epochs}, workers=count).errors["rmse"].iloc[0]
            print(f"cnn, 4000 builds, {count} workers: {time.perf_counter() - started:.0f} s, {error:.3f} dB")
        return
    for preset, builds in (("einn", 20), ("afw", 20), ("einn", 200), ("einn", 1000), ("einn", 4000)):
        data = simulate(preset, builds=builds + UNSEEN)
        with threadpool_limits(1):
            started = time.process_time()
            model = auto(data.take(np.arange(builds)))
            seconds = time.process_time() - started
        error = rmse(data.y[builds:], model.predict(data)[builds:])
        print(f"auto, {preset}, {builds} builds: {seconds:.2f} core-seconds, {error:.3f} dB")


if __name__ == "__main__":
    main()
