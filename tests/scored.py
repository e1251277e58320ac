"""Results folders with made-up scores, which hold only what a study that is passed on does."""

import json

import numpy as np
import pandas as pd

from rnbench.benchmark.results import parquet
from rnbench.benchmark.results.leaderboard import Results

FAILS, MISSING = "fails", "missing"


def scored(folder, means, *, splits=20, builds=16, unit="dB", scatter=None, gaps=None, protocol="grouped", **suite):
    """`means` is RMSE by model. `gaps` maps a model to `(FAILS or MISSING, its number of first splits)`."""
    rng, rows = np.random.default_rng(0), []
    place = {"suite": "trial", "dataset": "car", "protocol": protocol, "variant": ""}
    for model, mean in means.items():
        kind, count = (gaps or {}).get(model, (None, 0))
        for split in range(count if kind == MISSING else 0, splits):
            failed = split < count
            rmse = np.nan if failed else mean * np.exp(rng.normal(0, (scatter or {}).get(model, 0.02)))
            rows.append(
                place
                | {"model": model, "split": split, "fit_id": f"{model}{split}", "part": "test"}
                | {"status": "diverged" if failed else "ok", "train_builds": builds - 2, "test_builds": 2}
                | {"rmse": rmse, "r2": 1 - rmse**2 / 50, "boom_error": np.nan, "mean_rmse": 2.0}
            )
    about = {"hash": folder.name, "summary": "car", "builds": builds, "simulated": False}
    provenance = {
        "version": 1,
        "datasets": {"car": about | {"target": {"name": "ear", "unit": unit}}},
        "higher_is_better": {"rmse": False, "r2": True, "boom_error": False},
        "suites": [{"name": "trial", "note": "", "data": None} | suite],
        "plan": [place | {"model": model, "splits": splits} for model in means],
    }
    parquet.write(folder / "scores.parquet", pd.DataFrame(rows))
    (folder / "provenance.json").write_text(json.dumps(provenance))
    return Results(folder)
