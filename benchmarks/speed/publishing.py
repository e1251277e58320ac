"""Time publishing a study to Weights & Biases, against the tests' mock server on loopback.

The first split of an existing results folder is repeated, with scatter, to make a study of the size asked for. That is
published twice; the second time shows the cost when nothing has changed. From the root of the repository:

    python -m benchmarks.speed.publishing RESULTS [--splits N] [--epochs N] [--latency SECONDS]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.leaderboard import Results
from rnbench.reporting.wandb import Publisher
from tests.reporting.wandb.server import Server


def repeat_first_split(table, splits):
    """Return the rows of split 0, once for each of so many splits."""
    first_split = table[table["split"] == 0].drop(columns="split")
    return first_split.merge(pd.Series(range(splits), name="split"), "cross")


def write_enlarged_study(results, folder, splits, epochs):
    """Write a copy of the results with so many splits and epochs into `folder`, and return its number of fits."""
    scores = repeat_first_split(results.scores, splits)
    scores["fit_id"] = scores["fit_id"].str[:15] + scores["split"].map("{:05}".format)  # unique again
    scores["rmse"] *= np.random.default_rng(0).uniform(0.9, 1.1, len(scores))
    parquet.write(folder / "scores.parquet", scores)

    curves = repeat_first_split(results.curves, splits)
    curves["values"] = [np.resize(values, epochs) for values in curves["values"]]
    parquet.write(folder / "curves.parquet", curves)

    provenance = results.provenance.model_dump()
    # Each row of the plan gives one fit for every split.
    provenance["plan"] = [row | {"splits": splits} for row in provenance["plan"]]
    (folder / "provenance.json").write_text(json.dumps(provenance))
    return len(provenance["plan"]) * splits


def main():
    """Print the time and the number of requests for each of the two publications."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Results)
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--latency", type=float, default=0.0, help="added to every request")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server() as server, pytest.MonkeyPatch.context() as patch:
        fit_count = write_enlarged_study(options.results, Path(folder), options.splits, options.epochs)
        server.connect(patch)
        server.latency = options.latency
        publisher = Publisher("speed")
        for label in ("first", "again"):
            server.requests.clear()
            started = time.perf_counter()
            publisher.send(folder)
            seconds = time.perf_counter() - started
            # A run is one W&B run. Its `lines` are its logged history, with one line for each step.
            steps = sum(len(run.lines) for run in server.runs.values())
            print(
                f"{label}: {fit_count:,} fits, {len(server.runs)} runs, {steps:,} steps, "
                f"{len(server.requests):,} requests, {seconds:.1f} s"
            )


if __name__ == "__main__":
    main()
