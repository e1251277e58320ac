"""Time one fit of `auto` on one core, for 20 to 4,000 simulated builds, and give its RMSE on 100 further builds.

With `--workers`, time `rnbench.fit` for the network `cnn` on 4,000 builds instead, once for each number of workers.

    python benchmarks/decisions/speed.py [--workers 1 --workers 2]
"""

import time

import click
import numpy as np
from threadpoolctl import threadpool_limits

from rnbench.benchmark.metrics import rmse
from rnbench.datasets.simulator import simulate
from rnbench.models.auto import auto
from rnbench.surrogate.fitting import fit

TEST_BUILDS = 100
NETWORK_BUILDS = 4000
# The simulator's preset, and the number of training builds.
AUTO_CASES = (("einn", 20), ("afw", 20), ("einn", 200), ("einn", 1000), ("einn", 4000))


def time_auto() -> None:
    """Print the processor time and the test RMSE of each case."""
    for preset, builds in AUTO_CASES:
        dataset = simulate(preset, builds=builds + TEST_BUILDS)
        with threadpool_limits(1):
            started = time.process_time()
            model = auto(dataset.take(np.arange(builds)))
            seconds = time.process_time() - started
        error = rmse(dataset.y[builds:], model.predict(dataset)[builds:])
        print(f"auto, {preset}, {builds} builds: {seconds:.2f} core-seconds, {error:.3f} dB")


def time_network(worker_counts: tuple[int, ...], epochs: int) -> None:
    """Print the wall-clock time and the held-out RMSE for each number of workers."""
    dataset = simulate(builds=NETWORK_BUILDS)
    for workers in worker_counts:
        started = time.perf_counter()
        error = fit(dataset, "cnn", settings={"epochs": epochs}, workers=workers).errors["rmse"].iloc[0]
        seconds = time.perf_counter() - started
        print(f"cnn, {NETWORK_BUILDS} builds, {workers} workers: {seconds:.0f} s, {error:.3f} dB")


@click.command(help=__doc__)
@click.option("--workers", type=int, multiple=True)
@click.option("--epochs", default=200)
def main(workers: tuple[int, ...], epochs: int) -> None:
    """Time `auto`, or the network."""
    if workers:
        time_network(workers, epochs)
    else:
        time_auto()


if __name__ == "__main__":
    main()
