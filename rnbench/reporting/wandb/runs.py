"""Logs each series of fits as a run. A run's summary lists what it holds, so nothing is logged twice."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

import pandas as pd

from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Series

_AT_ONCE = 8  # opening and closing a run is mostly waiting


def log_runs(client: Client, series: Sequence[Series], curves: Mapping[tuple[str, ...], pd.DataFrame]) -> None:
    """Gives up at the first failure, so that an outage is waited for once and not once a run."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        for logged in as_completed([pool.submit(_log, client, one, curves.get(one.label)) for one in series]):
            logged.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _log(client: Client, series: Series, curves: pd.DataFrame | None) -> None:
    config = series.config
    group, job_type = f"{config['suite'][:100]}/{config['protocol']}", config["model"][:64]
    with client.run(series.id, name=series.name, group=group, job_type=job_type, config=config) as run:
        # No summaries of their own: the last split's score would pass for the model's.
        run.define_metric("split", hidden=True, summary="none")
        run.define_metric("epoch", hidden=True, summary="none")
        run.define_metric("by_split/*", step_metric="split", summary="none")
        run.define_metric("by_epoch/*", step_metric="epoch", summary="none")
        logged = set(run.summary.get("fit_ids", "").split())
        new = series.splits[~series.splits["fit_id"].isin(logged)].drop(columns="fit_id")
        for split, scores in new.add_prefix("by_split/").iterrows():
            run.log({"split": split, **scores.dropna().to_dict()})
        summary = series.splits.drop(columns="fit_id").mean().to_dict() | series.counts
        summary["fit_ids"] = " ".join(sorted(logged.union(series.splits["fit_id"])))
        if curves is not None and not run.summary.get("epochs_logged"):
            for epoch, values in enumerate(curves.add_prefix("by_epoch/").to_dict("records"), start=1):
                run.log({"epoch": epoch, **values})
            summary["epochs_logged"] = len(curves)
        run.summary.update(summary)
