"""Times publishing to the tests' loopback server. From the checkout's root:

    python -m benchmarks.speed.publishing RESULTS [--splits N] [--epochs N] [--latency SECONDS]

The folder's first split is repeated, with scatter, into a study of the size asked for.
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


def enlarge(source, folder, splits, epochs):
    def repeated(table):
        return table[table["split"] == 0].drop(columns="split").merge(pd.Series(range(splits), name="split"), "cross")

    scores, curves = repeated(source.scores), repeated(source.curves)
    scores["fit_id"] = scores["fit_id"].str[:15] + scores["split"].map("{:05}".format)
    scores["rmse"] *= np.random.default_rng(0).uniform(0.9, 1.1, len(scores))
    curves["values"] = [np.resize(values, epochs) for values in curves["values"]]
    parquet.write(folder / "scores.parquet", scores)
    parquet.write(folder / "curves.parquet", curves)
    plan = [row | {"splits": splits} for row in source.provenance.model_dump()["plan"]]
    (folder / "provenance.json").write_text(json.dumps(source.provenance.model_dump() | {"plan": plan}))
    return len(plan) * splits


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Results)
    parser.add_argument("--splits", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--latency", type=float, default=0.0, help="added to every request")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Server() as server, pytest.MonkeyPatch.context() as patch:
        fits = enlarge(options.results, Path(folder), options.splits, options.epochs)
        server.connect(patch)
        server.latency = options.latency
        publisher = Publisher("speed")
        for turn in ("first", "again"):
            server.requests.clear()
            began = time.perf_counter()
            publisher.send(folder)
            seconds = time.perf_counter() - began
            steps = sum(len(run.lines) for run in server.runs.values())
            print(
                f"{turn}: {fits:,} fits, {len(server.runs)} runs, {steps:,} steps, "
                f"{len(server.requests):,} requests, {seconds:.1f} s"
            )


if __name__ == "__main__":
    main()
