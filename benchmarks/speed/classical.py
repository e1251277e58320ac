"""Time one fit of `ridge` and of `gp` on 20, 200 and 2,000 simulated builds, in processor seconds on one core.

`gp` is Gaussian process regression. A build is one configuration of a vehicle, and gives one training row.

Run it with `python -m benchmarks.speed.classical`.
"""

import time
import timeit
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

import rnbench
from rnbench.models.baselines import gaussian_process, ridge

MODELS = {"ridge": ridge, "gp": gaussian_process}


def main():
    """Print the seconds, with a row for each model and a column for each number of builds."""
    seconds = {}
    for builds in (20, 200, 2000):
        dataset = rnbench.simulate(builds=builds)
        with threadpool_limits(1):
            seconds[builds] = {
                name: timeit.timeit(partial(fit_model, dataset), number=1, timer=time.process_time)
                for name, fit_model in MODELS.items()
            }
    print(pd.DataFrame(seconds).round(3))


if __name__ == "__main__":
    main()
