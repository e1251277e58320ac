"""Write results folders with made-up scores, to test rankings and reports without training anything.

Such a folder holds only `scores.parquet` and `provenance.json`, which is the least that a user can pass on.
"""

import json

import numpy as np
import pandas as pd

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.leaderboard import Results

# The two ways in which a split can lack a score.
FAILS = "fails"  # the fit diverged
MISSING = "missing"  # the fit has not been run
DEFAULT_SCATTER = 0.02  # standard deviation of log(RMSE) between splits
TEST_BUILDS = 2


def scored(folder, means, *, splits=20, builds=16, unit="dB", scatter=None, gaps=None, protocol="grouped", **suite):
    """Write a study with the given errors, and return its results.

    Args:
        folder: The results folder.
        means: The typical RMSE of each model, by name.
        splits: The number of planned splits.
        builds: The number of builds in the dataset.
        unit: The unit of the microphone's channel.
        scatter: The standard deviation of log(RMSE) between splits, for the models that differ from the default.
        gaps: Maps a model to `(FAILS or MISSING, count)`. Its first `count` splits then have no score.
        protocol: The name of the protocol that made the splits.
        **suite: Entries of the suite in the provenance.
    """
    scatter = scatter or {}
    gaps = gaps or {}
    rng = np.random.default_rng(0)
    labels = {"suite": "trial", "dataset": "car", "protocol": protocol, "variant": ""}
    rows = []
    for model, mean in means.items():
        gap_kind, gap_count = gaps.get(model, (None, 0))
        first_split = gap_count if gap_kind == MISSING else 0
        for split in range(first_split, splits):
            failed = split < gap_count
            rmse = np.nan if failed else mean * np.exp(rng.normal(0, scatter.get(model, DEFAULT_SCATTER)))
            rows.append(
                {
                    **labels,
                    "model": model,
                    "split": split,
                    "fit_id": f"{model}{split}",
                    "part": "test",
                    "status": "diverged" if failed else "ok",
                    "train_builds": builds - TEST_BUILDS,
                    "test_builds": TEST_BUILDS,
                    "rmse": rmse,
                    "r2": 1 - rmse**2 / 50,
                    "boom_error": np.nan,
                    "mean_rmse": 2.0,
                }
            )
    dataset = {
        "hash": folder.name,
        "summary": "car",
        "builds": builds,
        "simulated": False,
        "target": {"name": "ear", "unit": unit},
    }
    provenance = {
        "version": 1,
        "datasets": {"car": dataset},
        "higher_is_better": {"rmse": False, "r2": True, "boom_error": False},
        "suites": [{"name": "trial", "note": "", "data": None} | suite],
        "plan": [labels | {"model": model, "splits": splits} for model in means],
    }
    parquet.write(folder / "scores.parquet", pd.DataFrame(rows))
    (folder / "provenance.json").write_text(json.dumps(provenance))
    return Results(folder)
