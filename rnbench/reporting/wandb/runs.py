"""Logs each series of fits as a run. A run's summary lists what it holds, so nothing is logged twice."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from typing import Any

import pandas as pd

from rnbench.reporting.wandb.client import Client
from rnbench.reporting.wandb.contents import Series, digest

_AT_ONCE = 8  # opening and closing a run is mostly waiting
_TURNS = 10  # under a rate limit, other runs may use up one minute's requests after another


def log_runs(client: Client, series: Sequence[Series], curves: Mapping[tuple[str, ...], pd.DataFrame]) -> None:
    """Gives up at the first failure, or when no run gets through, so that an outage is waited for only once."""
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        waiting = {pool.submit(_log, client, one, curves.get(one.label)) for one in series}
        while waiting:
            done, waiting = wait(waiting, client.patience, FIRST_COMPLETED)
            if not done:
                raise TimeoutError(f"W&B has taken no run for {client.patience:.0f} s.")
            for logged in done:
                logged.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _log(client: Client, series: Series, curves: pd.DataFrame | None) -> None:
    means = series.scores | series.counts
    steps, known = _steps(series, curves), client.finished.get(series.id, {})
    if known.get("means_digest") == digest(means) and steps.keys() <= set(_held(known)):
        return  # opening a run costs requests, which W&B rations
    config = series.config
    group, job_type = f"{config['suite'][:100]}/{config['protocol']}", config["model"][:64]
    with client.run(series.id, turns=_TURNS, name=series.name, group=group, job_type=job_type, config=config) as run:
        # No summaries of their own: the last split's score would pass for the model's.
        run.define_metric("split", hidden=True, summary="none")
        run.define_metric("epoch", hidden=True, summary="none")
        run.define_metric("by_split/*", step_metric="split", summary="none")
        run.define_metric("by_epoch/*", step_metric="epoch", summary="none")
        run.define_metric("steps_logged", hidden=True)
        held = _held(dict(run.summary.items()))
        for id in held:
            steps.pop(id, None)
        run.summary.update(means | {"means_digest": digest(means), "step_ids": " ".join([*held, *steps])})
        for count, step in enumerate(steps.values(), start=len(held) + 1):
            run.log(step | {"steps_logged": count})


def _held(summary: Mapping[str, Any]) -> list[str]:
    """The list is written ahead of the steps and cut to those that arrived, so an interruption loses nothing."""
    return str(summary.get("step_ids", "")).split()[: summary.get("steps_logged", 0)]


def _steps(series: Series, curves: pd.DataFrame | None) -> dict[str, dict[str, Any]]:
    steps = {
        row["fit_id"]: {"split": split, **_prefixed("by_split", row)}
        for split, row in series.splits.to_dict("index").items()
    }
    for epoch, row in enumerate([] if curves is None else curves.to_dict("records"), start=1):
        steps[f"epoch{epoch}"] = {"epoch": epoch, **_prefixed("by_epoch", row)}
    return steps


def _prefixed(prefix: str, row: dict[Any, Any]) -> dict[str, Any]:
    return {f"{prefix}/{name}": value for name, value in row.items() if name != "fit_id" and pd.notna(value)}
